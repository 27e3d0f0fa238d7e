"""Answers to a file: CSV or TSV (also gzipped), Parquet or .npy."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import gzip
import io
import shutil
import sys
import tempfile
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
# Each column of a row group has a fixed cost, so a wide one grows towards this many rows, up to these bytes.
_FEWEST_GROUP_ROWS, _LARGEST_GROUP_BYTES = 2048, 96 << 20


@dataclasses.dataclass
class Answers:
    """Consecutive rows: the position of each among the classes, or -1 for an empty label.

    A row with a missing value has outputs of NaN. `doubts` counts these and other doubtful rows by cause.
    """

    positions: np.ndarray
    outputs: np.ndarray | None
    kept: list[pa.Array]
    doubts: collections.Counter[str]
    fraction_done: float | None


@dataclasses.dataclass
class Layout:
    """The columns of the output: the label, then any outputs or probabilities, then the kept columns.

    With several `files`, the last kept column names each row's.
    """

    classes: np.ndarray
    names: list[str]
    n_outputs: int
    # What the outputs are called in a .npy record.
    outputs_field: str
    kept_types: list[pa.DataType]
    may_be_empty: bool
    files: list[str] = dataclasses.field(default_factory=list)

    def label_texts(self) -> list[str]:
        """The classes as text, then the empty label."""
        return [*map(label_text, self.classes.tolist()), ""]


def write_answers(path: str | None, kind: str, layout: Layout, batches: Iterable[Answers]) -> None:
    """Write to `path`, which appears only when complete, or to standard output. `kind` is an extension."""
    with contextlib.ExitStack() as stack:
        # A pipe waits for the last of several files, and for the number of rows that starts a .npy file.
        waits = bool(layout.files) or kind == ".npy"
        file = sys.stdout.buffer if path is None else stack.enter_context(atomic_file(path, waits))
        on_terminal = file.isatty()
        if path is None and waits:
            file = stack.enter_context(_held_back(file))
        if kind.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 4, file, mtime=0))  # type: ignore[arg-type]
        if kind == ".parquet":
            _write_parquet(file, layout, batches)
        elif kind == ".npy":
            _write_npy(file, layout, batches)
        else:
            _write_text(file, layout, batches, "\t" if kind.startswith(".tsv") else ",", on_terminal)


@contextlib.contextmanager
def _held_back(target: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, target)


def _write_text(
    file: IO[bytes], layout: Layout, batches: Iterable[Answers], delimiter: str, on_terminal: bool
) -> None:
    import pyarrow.compute as pc

    def fields(cells: pa.Array) -> pa.Array:
        return _as_fields(cells, on_terminal)

    header = (delimiter.join(fields(arrays.from_texts(layout.names)).to_pylist()) + "\n").encode()
    labels = fields(arrays.from_texts(layout.label_texts())).to_pylist()
    alone = len(layout.names) == 1
    # A line with nothing on it would be skipped by whatever reads the file next.
    labels = arrays.from_texts([(label or '""') + "\n" for label in labels] if alone else labels)
    nothing, separator, line_end = map(arrays.text_scalar, ("", delimiter, "\n"))
    for answers in batches:
        # The position -1 wraps around to the empty label.
        positions = answers.positions % len(labels) if answers.doubts else answers.positions
        lines = labels.take(arrays.from_numpy(positions))
        if not alone:
            columns = [*map(fields, answers.kept)]
            if answers.outputs is not None:  # As one column, since there may be very many.
                starts = np.arange(len(positions) + 1, dtype=np.int32) * layout.n_outputs
                cells = fields(_with_nulls(answers.outputs.reshape(-1)))
                columns.insert(
                    0, pc.binary_join(pa.ListArray.from_arrays(arrays.from_numpy(starts), cells), separator)
                )
            lines = pc.binary_join_element_wise(lines, *columns, separator)
            lines = pc.binary_join_element_wise(lines, nothing, line_end)
        # The header waits for the first rows, so that a file which fails at once prints nothing.
        file.writelines([header, arrays.text_bytes(lines)])
        header = b""
    file.write(header)


def _with_nulls(outputs: np.ndarray) -> pa.Array:
    gaps = np.isnan(outputs)
    return arrays.from_numpy(outputs, ~gaps if gaps.any() else None)


def _as_fields(cells: pa.Array, on_terminal: bool) -> pa.Array:
    """Cells as CSV fields, which neither a spreadsheet nor a terminal takes for instructions."""
    import pyarrow.compute as pc

    kind, nothing = cells.type, arrays.text_scalar("")
    try:
        if pa.types.is_duration(kind):
            raise pa.ArrowInvalid("its number would lose its unit")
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
    types = [labels(np.empty(0, np.int32)).type, *[pa.float64()] * layout.n_outputs, *layout.kept_types]
    schema = pa.schema(zip(layout.names, types, strict=True))
    repetitive = [layout.names[0], *layout.names[1 + layout.n_outputs :]]

    def as_table(group: list[Answers]) -> pa.Table:
        columns = [pa.chunked_array([labels(answers.positions) for answers in group])]
        if layout.n_outputs:
            size = len(columns[0])
            outputs = np.empty((layout.n_outputs, size))
            np.concatenate([answers.outputs for answers in group], out=outputs.T)  # type: ignore[misc]
            cells = _with_nulls(outputs.reshape(-1))
            columns += [cells.slice(start, size) for start in range(0, len(cells), size)]
        columns += map(pa.chunked_array, zip(*(answers.kept for answers in group), strict=True))
        group.clear()
        return pa.Table.from_arrays(columns, schema=schema)

    options = {"use_dictionary": repetitive, "write_statistics": repetitive, "store_schema": store_schema}
    # Encoding takes as long as all the rest, so one row group is written while the next is computed.
    with pq.ParquetWriter(file, schema, **options) as writer, ThreadPoolExecutor(1) as behind:
        writing = behind.submit(lambda: None)
        for group in _row_groups(batches, layout):
            writing.result()
            writing = behind.submit(writer.write_table, as_table(group), row_group_size=2 * _ROW_GROUP_ROWS)
        writing.result()


def _row_groups(batches: Iterable[Answers], layout: Layout) -> Iterator[list[Answers]]:
    row_bytes = 8 * layout.n_outputs + max(map(len, layout.label_texts()))
    most_bytes = max(_ROW_GROUP_BYTES, min(_FEWEST_GROUP_ROWS * 8 * layout.n_outputs, _LARGEST_GROUP_BYTES))
    group, rows, kept_bytes = [], 0, 0
    for answers in batches:
        group.append(answers)
        rows, kept_bytes = (
            rows + len(answers.positions),
            kept_bytes + sum(cells.nbytes for cells in answers.kept),
        )
        if rows >= _ROW_GROUP_ROWS or rows * row_bytes + kept_bytes >= most_bytes:
            yield group
            group, rows, kept_bytes = [], 0, 0
    if rows:
        yield group


def _label_column(layout: Layout, as_dictionary: bool) -> Callable[[np.ndarray], pa.Array]:
    """A function from positions to their labels, with null for the empty label."""
    is_text = layout.classes.dtype.kind in "SUO"
    texts = arrays.from_numpy(layout.classes)

    def labels(positions: np.ndarray) -> pa.Array:
        values = positions if is_text else layout.classes.take(positions)
        column = arrays.from_numpy(values, positions >= 0 if positions.min(initial=0) < 0 else None)
        if not is_text:
            return column
        return (
            pa.DictionaryArray.from_arrays(column, texts, safe=False) if as_dictionary else texts.take(column)
        )

    return labels


def _write_npy(file: IO[bytes], layout: Layout, batches: Iterable[Answers]) -> None:
    """An array of labels or of records. Only text has an empty label, so gaps make it text."""
    as_text = layout.may_be_empty or layout.classes.dtype.kind == "O"
    classes = np.array(layout.label_texts()) if as_text else layout.classes
    fields: list[tuple] = [(layout.outputs_field, np.float64, (layout.n_outputs,))] * bool(layout.n_outputs)
    fields += [("file", np.array(layout.files).dtype)] * bool(layout.files)
    dtype = np.dtype([("label", classes.dtype), *fields]) if fields else classes.dtype
    file.write(_npy_header(dtype, 0))
    total = 0
    for answers in batches:
        rows = classes.take(answers.positions)
        if fields:
            labels, rows = rows, np.empty(len(rows), dtype)
            rows["label"] = labels
        if layout.n_outputs:
            rows[layout.outputs_field] = answers.outputs
        if layout.files:
            rows["file"] = answers.kept[-1][0].as_py()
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
