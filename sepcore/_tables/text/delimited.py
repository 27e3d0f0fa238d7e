"""CSV, TSV and their relatives.

Each chunk is parsed alone, with fixed types, in the first of three ways that suits it: by Arrow straight to
numbers; by Arrow to text, for missing values and unusual spellings; or record by record, for ragged rows and
irregular quotes. All three give the same result.
"""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sepcore._base.text import counted, shortened
from sepcore._tables import arrays
from sepcore._tables.numbers import decimal_evidence, is_missing, is_number, read_numbers, trimmed
from sepcore._tables.stream import ByteStream
from sepcore._tables.table import Block, Hints, Numbers, Table, TableError
from sepcore._tables.text.chunks import Chunk, Lines, whole_lines, whole_records
from sepcore._tables.text.dialect import detect
from sepcore._tables.text.encoding import utf8_pieces
from sepcore._tables.text.records import Record, count_lines, split_records

_SAMPLE_LINES = 30
_SAMPLE_BYTES = 8 << 20
_WIDE_PIECE_BYTES = 8 << 20
_EVIDENCE_ROWS = 1000


class DelimitedTable(Table):
    def __init__(self, stream: ByteStream, hints: Hints) -> None:
        self.name, self._stream, self._decimal = stream.name, stream, hints.decimal
        lines = whole_lines(utf8_pieces(stream, hints.encoding), self.name)
        sample = b""
        for data, _ in lines:
            sample += data
            if count_lines(sample) > hints.skip_lines + _SAMPLE_LINES or len(sample) > _SAMPLE_BYTES:
                break
        if sample[:1024].count(0) > 256:
            raise TableError(f"{self.name}: this is not a text file; if it is one, name its --encoding")
        text = sample.decode()
        self._dialect = dialect = detect(text, hints, self.name)
        self.columns, self.has_header = dialect.columns, dialect.header is not None
        start = dialect.header.end if dialect.header else dialect.rows[0].start
        self._lines = itertools.chain([Lines(text[start:].encode(), 1 + count_lines(text[:start]))], lines)
        self._stored_width = max(len(self.columns), len(dialect.rows[0].cells) if dialect.rows else 0)
        # Each column of a chunk has a fixed cost, so a wide file needs larger chunks to spread it over.
        stream.piece_bytes = max(stream.piece_bytes, min(1024 * len(self.columns), _WIDE_PIECE_BYTES))
        self._first_bare_line: int | None = None

    def holds_numbers(self, column: int) -> bool:
        cells = [row.cells[column] for row in self._dialect.rows if column < len(row.cells)]
        return any(map(is_number, cells)) or all(map(is_missing, cells))

    def why_no_number(self, cell: str) -> str:
        if is_number(cell):
            return f"is not a number where the decimal mark is {self._decimal!r} (--decimal sets it)"
        first = self._dialect.rows[0].cells if self._dialect.rows else []
        if self.has_header and len(first) > 1 and cell in first and not any(map(is_number, first)):
            return "is not a number; if this line holds units or a second header, delete it"
        return super().why_no_number(cell) + self.advice()

    def advice(self) -> str:
        first = self._dialect.rows[0].cells if self._dialect.rows else []
        if len(first) == 1 and " " in first[0] and any(map(is_number, first[0].split())):
            return "; if spaces separate the columns, pass --delimiter space"
        if self._dialect.delimiter == "," and len(self.columns) == 2 and is_number(",".join(first)):
            return "; if the comma is a decimal mark, pass --decimal ,"
        return ""

    def blocks(self, numbers: Sequence[int], cells: Sequence[int]) -> Iterator[Block]:
        last = None
        for chunk in whole_records(self._lines, self._dialect.delimiter, self.name):
            block = self._plain_block(chunk, numbers, cells) or self._text_block(chunk, numbers, cells)
            if block.size:
                block.fraction_read, last = self._stream.fraction_read(), chunk
                yield block
        # Between rows, bare separators may have been meant as a row of missing values.
        if self._first_bare_line and last and self._first_bare_line < self._rows(last)[-1].line:
            warnings.warn(
                f"{self.name}, line {self._first_bare_line:,}: rows of nothing but separators are skipped",
                stacklevel=1,
            )

    def _plain_block(self, chunk: Chunk, numbers: Sequence[int], cells: Sequence[int]) -> Block | None:
        """The quick way, for numbers that are all present and plainly written."""
        if not numbers or set(numbers) & set(cells):
            return None
        if self._decimal is None and (b"." in chunk.data or self._may_hold_commas(chunk)):
            return None
        types = dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(cells, pa.string())
        columns = self._parse(chunk, types)
        if columns is None:
            return None
        values = [arrays.to_numpy(columns[column]) for column in numbers]
        if any(np.isnan(column).any() for column in values):
            return None
        texts = [trimmed(columns[column]) for column in cells]
        return Block(len(values[0]), [*map(Numbers, values)], texts, self._locator(chunk))

    def _text_block(self, chunk: Chunk, numbers: Sequence[int], cells: Sequence[int]) -> Block:
        wanted = dict.fromkeys([*numbers, *cells], pa.string())
        columns = self._parse(chunk, wanted)
        if columns is not None:
            columns = {column: trimmed(columns[column]) for column in wanted}
        if columns is None or _has_empty_row(columns.values()):
            rows = self._rows(chunk)
            columns = {column: arrays.from_texts([row.cells[column] for row in rows]) for column in wanted}
        size = len(next(iter(columns.values())))
        block = Block(size, [], [columns[column] for column in cells], self._locator(chunk))
        texts = [columns[column] for column in numbers]
        self._decimal = self._decimal or self._choose_decimal(block, numbers, texts)
        block.numbers = [read_numbers(text, self._decimal or ".") for text in texts]
        return block

    def _parse(self, chunk: Chunk, types: dict[int, pa.DataType]) -> dict[int, pa.Array] | None:
        """The chunk's columns as Arrow reads them, or None if it cannot or might read them differently."""
        if chunk.records is not None or not chunk.data:
            return None
        surplus = range(len(self.columns), self._stored_width)
        named = {str(column): kind for column, kind in (types | dict.fromkeys(surplus, pa.string())).items()}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(chunk.data),
                pyarrow.csv.ReadOptions(
                    column_names=[*map(str, range(self._stored_width))],
                    block_size=len(chunk.data) + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=self._dialect.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=named,
                    include_columns=list(named),
                    null_values=[],
                    decimal_point=self._decimal or ".",
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if not table.num_rows:
            return None
        columns = {int(name): _whole(column) for name, column in zip(named, table.columns, strict=True)}
        return None if any(len(arrays.text_bytes(columns[column])) for column in surplus) else columns

    def _rows(self, chunk: Chunk) -> list[Record]:
        """The chunk's records, without rows of bare separators. One of another width is an error."""
        records: Iterable[Record] | None = chunk.records
        if records is None:
            records = split_records(chunk.data.decode(), self._dialect.delimiter, self.name, chunk.line)
        width, rows = len(self.columns), []
        for record in records:
            if not any(record.cells) and (width > 1 or len(record.cells) > 1):
                self._first_bare_line = self._first_bare_line or record.line
            elif len(record.cells) == width or (len(record.cells) > width and not any(record.cells[width:])):
                rows.append(record)
            elif record.cells != ["```"]:  # The end of a table that was copied from Markdown.
                raise self._wrong_width(record)
        return rows

    def _wrong_width(self, record: Record) -> TableError:
        delimiter, width = self._dialect.delimiter, len(self.columns)
        first = self._dialect.header or self._dialect.rows[0]
        advice = ""
        if delimiter == "," and len(record.cells) > width and all(map(is_number, record.cells[-2:])):
            advice = "; if commas are decimal marks, " + (
                "pass --decimal ," if width == 1 else "quote the numbers or separate them with semicolons"
            )
        return TableError(
            f"{self.name}, line {record.line:,}: {counted(len(record.cells), 'field')} where line "
            f"{first.line:,} has {width:,}: {shortened(delimiter.join(record.cells), 40)!r}{advice}"
        )

    def _locator(self, chunk: Chunk) -> Callable[[int], str]:
        lines = functools.cache(lambda: [row.line for row in self._rows(chunk)])
        return lambda row: f"{self.name}, line {lines()[row]:,}"

    def _may_hold_commas(self, chunk: Chunk) -> bool:
        return (b'"' if self._dialect.delimiter == "," else b",") in chunk.data

    def _choose_decimal(self, block: Block, columns: Sequence[int], texts: list[pa.Array]) -> str | None:
        """The decimal mark that these cells show, or None if none of them has one."""
        for rows in (_EVIDENCE_ROWS, block.size):
            votes, doubts = decimal_evidence([text[:rows] for text in texts])
            if self._dialect.delimiter == "," and "." in doubts:
                votes["."] += 1
            if any(votes.values()):
                return max(votes, key=votes.__getitem__)
        if not doubts:
            return None
        mark = "," if "," in doubts else "."
        position, row = doubts[mark]
        cell = texts[position][row].as_py()
        doubt = f"{cell!r} could be {cell.replace(mark, '.')} or {cell.replace(mark, '')}"
        if mark == "," or self._dialect.delimiter == ";":
            raise self.fault(block, row, columns[position], f"{doubt}; pass --decimal . or --decimal ,")
        assumed = f"{doubt}; the point is read as the decimal mark unless you pass --decimal ,"
        warnings.warn(str(self.fault(block, row, columns[position], assumed)), stacklevel=1)
        return "."


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)


def _has_empty_row(columns: Iterable[pa.Array]) -> bool:
    import pyarrow.compute as pc

    return not functools.reduce(np.add, (arrays.to_numpy(pc.binary_length(cells)) for cells in columns)).all()
