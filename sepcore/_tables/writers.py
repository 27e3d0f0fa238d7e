"""Answers to a file: CSV or TSV (also gzipped), Parquet or .npy."""

from __future__ import annotations

import contextlib
import dataclasses
import gzip
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import numpy as np
import pyarrow as pa

from sepcore._base.atomic import atomic_file
from sepcore._base.text import label_text, printable
from sepcore._tables import arrays
from sepcore._tables.numbers import ANY_SPELLING, BLANKS, trimmed

# A spreadsheet runs a cell that starts with one of these as a formula. A signed number is none.
_FORMULA = r"^[\s\x00]*[-=+@＝＋＠－]"
_SIGNED_NUMBER = rf"^[-+]([0-9.,]+([eE][-+]?[0-9]+)?%?)?$|{ANY_SPELLING}"
_PADDED = f"|^[{BLANKS}]|[{BLANKS}]$"
_ROW_GROUP_BYTES = 1 << 25
_ROW_GROUP_ROWS = 1 << 19


@dataclasses.dataclass
class Answers:
    """Consecutive rows: the position of each among the classes, -1 for a row with a missing value."""

    positions: np.ndarray
    outputs: np.ndarray | None
    kept: list[pa.Array]
    skipped: int
    fraction_done: float | None


@dataclasses.dataclass
class Layout:
    """The columns of the output: the label, then any outputs or probabilities, then the kept columns."""

    classes: np.ndarray
    names: list[str]
    n_outputs: int
    # What the outputs are called in a .npy record.
    outputs_field: str
    kept_types: list[pa.DataType]
    may_be_missing: bool

    def label_texts(self) -> list[str]:
        """The classes as text, then the empty label."""
        return [*map(label_text, self.classes.tolist()), ""]

    def other_columns(self, answers: Answers) -> list[pa.Array]:
        if answers.outputs is None:
            return answers.kept
        valid = answers.positions >= 0 if answers.skipped else None
        return [arrays.from_numpy(column, valid) for column in answers.outputs.T] + answers.kept


def write_answers(path: str | None, kind: str, layout: Layout, batches: Iterable[Answers]) -> None:
    """Write to `path`, which appears only when complete, or to standard output. `kind` is an extension."""
    with contextlib.ExitStack() as stack:
        # The header of a .npy file is written again at the end, with the number of rows.
        file = sys.stdout.buffer if path is None else stack.enter_context(atomic_file(path, kind == ".npy"))
        if kind.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 4, file, mtime=0))  # type: ignore[arg-type]
        if kind == ".parquet":
            _write_parquet(file, layout, batches)
        elif kind == ".npy":
            _write_npy(file, layout, batches)
        else:
            _write_text(file, layout, batches, "\t" if kind.startswith(".tsv") else ",")


def _write_text(file: IO[bytes], layout: Layout, batches: Iterable[Answers], delimiter: str) -> None:
    import pyarrow.compute as pc

    on_terminal = file.isatty()

    def fields(cells: pa.Array) -> pa.Array:
        return _as_fields(cells, on_terminal)

    header = (delimiter.join(fields(arrays.from_texts(layout.names)).to_pylist()) + "\n").encode()
    labels = fields(arrays.from_texts(layout.label_texts())).to_pylist()
    alone = len(layout.names) == 1
    # A line with nothing on it would be skipped by whatever reads the file next.
    labels = arrays.from_texts([(label or '""') + "\n" for label in labels] if alone else labels)
    nothing, separator, line_end = map(arrays.text_scalar, ("", delimiter, "\n"))
    for answers in batches:
        # The position -1 of a row with a missing value wraps around to the empty label.
        positions = answers.positions % len(labels) if answers.skipped else answers.positions
        lines = labels.take(arrays.from_numpy(positions))
        if not alone:
            lines = pc.binary_join_element_wise(lines, *map(fields, layout.other_columns(answers)), separator)
            lines = pc.binary_join_element_wise(lines, nothing, line_end)
        # The header waits for the first rows, so that a file which fails at once prints nothing.
        file.writelines([header, arrays.text_bytes(lines)])
        header = b""
    file.write(header)


def _as_fields(cells: pa.Array, on_terminal: bool) -> pa.Array:
    """Cells as CSV fields, which neither a spreadsheet nor a terminal takes for instructions."""
    import pyarrow.compute as pc

    kind, nothing = cells.type, arrays.text_scalar("")
    try:
        texts = pc.coalesce(cells.cast(pa.string()), nothing)
    except pa.ArrowException:
        raise ValueError(f"a kept column of type {kind} cannot be written as text; write Parquet") from None
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return texts
    if on_terminal:
        texts = arrays.from_texts(map(printable, texts.to_pylist()))

    def enclosed(where: pa.Array, before: str, inside: pa.Array, after: str) -> pa.Array:
        pieces = arrays.text_scalar(before), inside, arrays.text_scalar(after)
        return pc.if_else(where, pc.binary_join_element_wise(*pieces, nothing), texts)

    present = bytes(arrays.text_bytes(texts))
    if any(mark in present for mark in (b"=", b"+", b"@", b"-", b"\xef\xbc")):
        signed = pc.match_substring_regex(texts, _FORMULA)
        numbers = pc.match_substring_regex(pc.utf8_trim(texts, " "), _SIGNED_NUMBER)
        texts = enclosed(pc.and_not(signed, numbers), "'", texts, "")
    # A spreadsheet may split at any of these, whichever one the file uses. Readers trim what is not quoted.
    padded = len(arrays.text_bytes(trimmed(texts))) < len(arrays.text_bytes(texts))
    if padded or any(mark in present for mark in b',;\t"\r\n'):
        special = pc.match_substring_regex(texts, '[,;\t"\r\n]' + (_PADDED if padded else ""))
        texts = enclosed(special, '"', pc.replace_substring(texts, '"', '""'), '"')
    return texts


def _write_parquet(file: IO[bytes], layout: Layout, batches: Iterable[Answers]) -> None:
    import pyarrow.parquet as pq

    # Text is written fastest as a dictionary, and reads back as plain text if Arrow's schema is not stored.
    # Kept columns may need that schema, for a time zone for instance.
    store_schema = bool(layout.kept_types)
    labels = _label_column(layout, as_dictionary=not store_schema)
    types = [
        labels(Answers(np.empty(0, np.int32), None, [], 0, None)).type,
        *[pa.float64()] * layout.n_outputs,
        *layout.kept_types,
    ]
    schema = pa.schema(zip(layout.names, types, strict=True))
    batches_of_columns = (
        pa.RecordBatch.from_arrays([labels(answers), *layout.other_columns(answers)], schema=schema)
        for answers in batches
    )
    repetitive = [layout.names[0], *layout.names[1 + layout.n_outputs :]]
    # Encoding takes as long as all the rest, so one row group is written while the next is computed.
    with (
        pq.ParquetWriter(file, schema, use_dictionary=repetitive, store_schema=store_schema) as writer,
        ThreadPoolExecutor(1) as behind,
    ):
        writing = behind.submit(lambda: None)
        for group in _row_groups(batches_of_columns):
            writing.result()
            writing = behind.submit(writer.write_table, group, row_group_size=group.num_rows)
        writing.result()


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group, rows, size = [], 0, 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= _ROW_GROUP_ROWS or size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(group)


def _label_column(layout: Layout, as_dictionary: bool) -> Callable[[Answers], pa.Array]:
    """A function from answers to their labels, with null for the empty label."""
    is_text = layout.classes.dtype.kind in "SUO"
    texts = arrays.from_numpy(layout.classes)

    def labels(answers: Answers) -> pa.Array:
        values = answers.positions if is_text else layout.classes.take(answers.positions)
        column = arrays.from_numpy(values, answers.positions >= 0 if answers.skipped else None)
        if not is_text:
            return column
        return (
            pa.DictionaryArray.from_arrays(column, texts, safe=False) if as_dictionary else texts.take(column)
        )

    return labels


def _write_npy(file: IO[bytes], layout: Layout, batches: Iterable[Answers]) -> None:
    """An array of labels or, with outputs, of records. Only text has an empty label, so gaps make it text."""
    as_text = layout.may_be_missing or layout.classes.dtype.kind == "O"
    classes = np.array(layout.label_texts()) if as_text else layout.classes
    dtype = classes.dtype
    if layout.n_outputs:
        dtype = np.dtype([("label", dtype), (layout.outputs_field, np.float64, (layout.n_outputs,))])
    file.write(_npy_header(dtype, 0))
    total = 0
    for answers in batches:
        rows = classes.take(answers.positions)
        if layout.n_outputs:
            labels, rows = rows, np.empty(len(rows), dtype)
            rows["label"], rows[layout.outputs_field] = labels, answers.outputs
        file.write(rows.tobytes())
        total += len(rows)
    file.seek(0)
    file.write(_npy_header(dtype, total))


def _npy_header(dtype: np.dtype, rows: int) -> bytes:
    """NumPy pads a header so that its length does not change as the number of rows grows."""
    header = io.BytesIO()
    fields = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": (rows,)}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()
