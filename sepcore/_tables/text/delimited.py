"""CSV, TSV and their relatives.

Each chunk is parsed alone, with fixed types, in the first of three ways that suits it: by Arrow straight to
numbers; by Arrow to text, for missing values and unusual spellings; or record by record, for ragged rows and
irregular quotes. All three give the same result.
"""

from __future__ import annotations

import codecs
import functools
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sepcore._tables import arrays
from sepcore._tables.numbers import Numbers, is_number, trimmed
from sepcore._tables.stream import ByteStream
from sepcore._tables.table import Block, Hints, TableError
from sepcore._tables.text.chunks import (
    Chunk,
    Lines,
    empty_lines,
    whole_lines,
    whole_records,
    without_quoted_text,
)
from sepcore._tables.text.dialect import detect
from sepcore._tables.text.encoding import utf8_pieces
from sepcore._tables.text.record_table import RecordTable
from sepcore._tables.text.records import count_lines
from sepcore._tables.text.wide import parse_wide

_SAMPLE_LINES = 30
_SAMPLE_BYTES = 8 << 20
_PIECE_BYTES_A_COLUMN = 2048
_WIDE_PIECE_BYTES = 6 << 20
_WIDE_COLUMNS = 1000
# One in nine random bytes is a control code that text has no use for.
_CONTROL_CODE = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1f\x7f-\x9f]")
_MOST_CONTROL_CODES = 0.04


class DelimitedTable(RecordTable):
    def __init__(self, stream: ByteStream, hints: Hints) -> None:
        self._stream = stream
        self._assumptions: list[str] = []
        lines = whole_lines(utf8_pieces(stream, hints.encoding, self._assumptions.append), stream.name)
        text = _first_lines(lines, stream, hints)
        super().__init__(stream.name, dialect := detect(text, hints, stream.name), hints)
        top = dialect.header or dialect.rows[0]
        start = [top, *dialect.units][-1].end if dialect.header else top.start
        line, under_header = (1 + count_lines(text[:end]) for end in (start, top.end))
        self._lines = itertools.chain([Lines(text[start:].encode(), line, 1 + count_lines(text))], lines)
        self._pass_units(range(under_header, line))
        # Each column of a chunk has a fixed cost, so a wide file needs larger chunks to spread it over.
        stream.piece_bytes = max(
            stream.piece_bytes, min(_PIECE_BYTES_A_COLUMN * len(self.columns), _WIDE_PIECE_BYTES)
        )

    def advice(self, *, wants_one_column: bool = False) -> str:
        first = self._dialect.rows[0].cells if self._dialect.rows else []
        if len(first) == 1 and " " in first[0] and any(map(is_number, first[0].split())):
            return "; if spaces separate the columns, pass --delimiter space"
        if wants_one_column and self._dialect.delimiter == "," and is_number(",".join(first)):
            return "; if the comma is a decimal mark, pass --decimal ,"
        return ""

    def _chunks(self) -> Iterator[Chunk]:
        return whole_records(self._lines, self._dialect.delimiter, self.name)

    def _block(self, chunk: Chunk, numbers: Sequence[int], cells: Sequence[int]) -> Block:
        block = self._plain_block(chunk, numbers, cells) or self._text_block(chunk, numbers, cells)
        block = block or super()._block(chunk, numbers, cells)
        block.fraction_read = self._stream.fraction_read()
        return block

    def _report(self) -> None:
        for assumption in self._assumptions:
            warnings.warn(assumption, stacklevel=1)
        super()._report()

    def _plain_block(self, chunk: Chunk, numbers: Sequence[int], cells: Sequence[int]) -> Block | None:
        """The quick way, for numbers that are all present and plainly written."""
        if not numbers or set(numbers) & set(cells) or any(self.notations.settled.values()):
            return None
        shows_point = self._decimal is None and b"." in chunk.data
        if (shows_point and not self._commas_separate) or (
            not self._decimal and self._may_hold_commas(chunk)
        ):
            return None
        types = dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(cells, pa.string())
        columns = self._parse(chunk, types)
        if columns is None:
            return None
        values = [arrays.to_numpy(columns[column]) for column in numbers]
        if np.isnan(np.concatenate(values)).any():
            return None
        if shows_point:
            if not any((column != np.floor(column)).any() for column in values):
                return None
            self._decimal = "."
        self.notations.settled.update(dict.fromkeys(numbers))
        return self._arrow_block(chunk, len(values[0]), [*map(Numbers, values)], columns, cells)

    def _arrow_block(
        self,
        chunk: Chunk,
        size: int,
        numbers: list[Numbers],
        parsed: dict[int, pa.Array],
        cells: Sequence[int],
    ) -> Block:
        """The block for a chunk that Arrow parsed. Arrow skips empty lines, and forgets what was quoted."""
        if size != chunk.stop - chunk.line:
            self._passed.add("blank", empty_lines(chunk))
        kept = {column: trimmed(parsed[column]) for column in cells}
        padded = [column for column in cells if _size(kept[column]) < _size(parsed[column])]
        if padded and b'"' in chunk.data:
            import pyarrow.compute as pc

            hidden = self._parse(without_quoted_text(chunk), dict.fromkeys(padded, pa.string())) or {}
            for column in padded:
                unquoted = pc.equal(hidden[column], parsed[column])
                kept[column] = pc.if_else(unquoted, kept[column], parsed[column])
        return Block(size, numbers, [kept[column] for column in cells], self._locator(chunk))

    def _text_block(self, chunk: Chunk, numbers: Sequence[int], cells: Sequence[int]) -> Block | None:
        parsed = self._parse(chunk, dict.fromkeys([*numbers, *cells], pa.string())) or {}
        columns = {column: trimmed(parsed[column]) for column in parsed}
        if not columns or _has_empty_row(columns.values()):
            return None
        block = self._arrow_block(chunk, len(next(iter(columns.values()))), [], parsed, cells)
        self._read_numbers(block, numbers, [columns[column] for column in numbers])
        return block

    def _parse(self, chunk: Chunk, types: dict[int, pa.DataType]) -> dict[int, pa.Array] | None:
        """The chunk's columns as Arrow reads them, or None if it cannot or might read them differently."""
        if chunk.records is not None or not chunk.data:
            return None
        fields = self._dialect.fields
        surplus = dict.fromkeys(range(len(self.columns), fields), pa.string())
        if fields > _WIDE_COLUMNS:
            columns = parse_wide(
                chunk.data, self._dialect.delimiter[0], fields, types | surplus, self._decimal or "."
            )
        else:
            columns = self._parse_narrow(chunk, types | surplus)
        if not columns:
            return None
        size = len(next(iter(columns.values())))
        for column in (column for column in types if column >= fields):
            if types[column] != pa.string():
                return None
            columns[column] = pa.repeat(arrays.text_scalar(""), size)
        return None if sum(_size(columns.pop(column)) for column in surplus) else columns

    def _parse_narrow(self, chunk: Chunk, types: dict[int, pa.DataType]) -> dict[int, pa.Array] | None:
        fields, named = self._dialect.fields, {str(column): kind for column, kind in types.items()}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(chunk.data),
                pyarrow.csv.ReadOptions(
                    column_names=[*map(str, range(fields))],
                    block_size=len(chunk.data) + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=self._dialect.delimiter[0], newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=named,
                    include_columns=list(named),
                    include_missing_columns=True,
                    null_values=[],
                    decimal_point=self._decimal or ".",
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        skips_rows = self._hints.keep_empty_rows and len(self.columns) == 1
        if not table.num_rows or (skips_rows and table.num_rows < chunk.stop - chunk.line):
            return None
        return dict(zip(types, map(arrays.whole, table.columns), strict=True))

    def _may_hold_commas(self, chunk: Chunk) -> bool:
        return (b'"' if self._dialect.delimiter == "," else b",") in chunk.data


def _first_lines(lines: Iterator[Lines], stream: ByteStream, hints: Hints) -> str:
    sample = b""
    try:
        for data, _, stop in lines:
            sample += data
            if stop > hints.skip_lines + _SAMPLE_LINES or len(sample) > _SAMPLE_BYTES:
                break
    except TableError:
        if not stream.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            _refuse_binary(stream.start.decode("ascii", "replace"), stream.name, hints)
        raise
    text = sample.decode()
    _refuse_binary(text, stream.name, hints)
    return text


def _refuse_binary(text: str, name: str, hints: Hints) -> None:
    start = (text.rstrip("\0\n") or text)[:4096].replace(hints.delimiter or ",", ",")
    # Zeros count apart, since some writers pad cells with them.
    many_codes = len(_CONTROL_CODE.findall(start)) > max(3, _MOST_CONTROL_CODES * len(start))
    no_table = len(start) > 256 and not start.isascii() and not re.search(r"[0-9,;\t]", start)
    if many_codes or no_table or start[:1024].count("\0") > 256:
        raise TableError(
            f"{name}: this is binary data, not a text file; convert it to .npy, CSV or Parquet, "
            "as numpy.save('samples.npy', numpy.fromfile(FILE, DTYPE)) does for raw samples"
        )


def _size(cells: pa.Array) -> int:
    return len(arrays.text_bytes(cells))


def _has_empty_row(columns: Iterable[pa.Array]) -> bool:
    import pyarrow.compute as pc

    return not functools.reduce(np.add, (arrays.to_numpy(pc.binary_length(cells)) for cells in columns)).all()
