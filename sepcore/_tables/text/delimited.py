"""CSV, TSV and their relatives.

Each chunk is parsed alone, with fixed types, in the first of three ways that suits it: by Arrow straight to
numbers; by Arrow to text, for missing values and unusual spellings; or record by record, for ragged rows and
irregular quotes. All three give the same result.
"""

from __future__ import annotations

import codecs
import collections
import functools
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sepcore._base.text import Note, counted, listed, shortened
from sepcore._tables import arrays
from sepcore._tables.numbers import decimal_evidence, is_missing, is_number, read_numbers, trimmed
from sepcore._tables.stream import ByteStream
from sepcore._tables.table import Block, Hints, Numbers, Table, TableError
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
from sepcore._tables.text.passed import PassedLines
from sepcore._tables.text.records import Record, count_lines, split_records

_SAMPLE_LINES = 30
_SAMPLE_BYTES = 8 << 20
_PIECE_BYTES_A_COLUMN = 2048
_WIDE_PIECE_BYTES = 32 << 20
_EVIDENCE_ROWS = 1000
# One in nine random bytes is a control code that text has no use for.
_CONTROL_CODE = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1f\x7f-\x9f]")
_MOST_CONTROL_CODES = 0.04


class DelimitedTable(Table):
    def __init__(self, stream: ByteStream, hints: Hints) -> None:
        self.name, self._stream, self._decimal = stream.name, stream, hints.decimal
        self._hints, self._passed = hints, PassedLines()
        self._assumptions: list[str] = []
        lines = whole_lines(utf8_pieces(stream, hints.encoding, self._assumptions.append), self.name)
        text = self._first_lines(lines)
        self._dialect = dialect = detect(text, hints, self.name)
        self.columns, self.has_header = dialect.columns, dialect.header is not None
        top = dialect.header or dialect.rows[0]
        start = [top, *dialect.units][-1].end if dialect.header else top.start
        line, under_header = (1 + count_lines(text[:end]) for end in (start, top.end))
        self._lines = itertools.chain([Lines(text[start:].encode(), line, 1 + count_lines(text))], lines)
        self._passed.add("named by --skip-lines", range(1, hints.skip_lines + 1))
        above = "above the header" if dialect.header else "above the first row"
        self._passed.add(above, range(hints.skip_lines + 1, top.line))
        if dialect.units:
            self._passed.add(
                f"taken for units ({listed(dialect.units[0].cells, 4)})", range(under_header, line)
            )
        # Each column of a chunk has a fixed cost, so a wide file needs larger chunks to spread it over.
        stream.piece_bytes = max(
            stream.piece_bytes, min(_PIECE_BYTES_A_COLUMN * len(self.columns), _WIDE_PIECE_BYTES)
        )

    def _first_lines(self, lines: Iterator[Lines]) -> str:
        sample = b""
        try:
            for data, _, stop in lines:
                sample += data
                if stop > self._hints.skip_lines + _SAMPLE_LINES or len(sample) > _SAMPLE_BYTES:
                    break
        except TableError:
            if not self._stream.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                self._refuse_binary(self._stream.start.decode("ascii", "replace"))
            raise
        text = sample.decode()
        self._refuse_binary(text)
        return text

    def _refuse_binary(self, text: str) -> None:
        start = text[:4096].replace(self._hints.delimiter or ",", ",")
        # Zeros count apart, since some writers pad cells with them.
        many_codes = len(_CONTROL_CODE.findall(start)) > max(3, _MOST_CONTROL_CODES * len(start))
        no_table = len(start) > 256 and not start.isascii() and not re.search(r"[0-9,;\t]", start)
        if many_codes or no_table or start[:1024].count("\0") > 256:
            raise TableError(
                f"{self.name}: this is binary data, not a text file; convert it to .npy, CSV or Parquet, "
                "as numpy.save('samples.npy', numpy.fromfile(FILE, DTYPE)) does for raw samples"
            )

    def holds_numbers(self, column: int) -> bool:
        cells = [row.cells[column] for row in self._dialect.rows if column < len(row.cells)]
        return column < self._dialect.fields and (any(map(is_number, cells)) or all(map(is_missing, cells)))

    def why_no_number(self, cell: str) -> str:
        if is_number(cell):
            return f"is not a number where the decimal mark is {self._decimal!r} (--decimal sets it)"
        return super().why_no_number(cell) + self.advice()

    def advice(self) -> str:
        first = self._dialect.rows[0].cells if self._dialect.rows else []
        if len(first) == 1 and " " in first[0] and any(map(is_number, first[0].split())):
            return "; if spaces separate the columns, pass --delimiter space"
        if self._dialect.delimiter == "," and len(self.columns) == 2 and is_number(",".join(first)):
            return "; if the comma is a decimal mark, pass --decimal ,"
        return ""

    def blocks(self, numbers: Sequence[int], cells: Sequence[int]) -> Iterator[Block]:
        for chunk in whole_records(self._lines, self._dialect.delimiter, self.name):
            block = self._plain_block(chunk, numbers, cells) or self._text_block(chunk, numbers, cells)
            if block.size:
                block.fraction_read = self._stream.fraction_read()
                yield block
        self._report()

    def _report(self) -> None:
        """Say what was assumed and passed over. This waits for the end, so that an error stands alone."""
        for assumption in self._assumptions:
            warnings.warn(assumption, stacklevel=1)
        header, notes = self._dialect.header, []
        if header and self._hints.header is None and not self._dialect.has_names(self._hints.names):
            notes.append(f"taken for the header ({listed(self.columns, 4)}); --header yes or no settles it")
        if left_off := self.columns[self._dialect.fields :]:
            notes.append(f"rows end before {listed(left_off)}, which is taken to be empty")
        for note in notes:
            warnings.warn(f"{self.name}, line {header and header.line}: {note}", Note, stacklevel=1)
        self._passed.report(self.name)

    def _plain_block(self, chunk: Chunk, numbers: Sequence[int], cells: Sequence[int]) -> Block | None:
        """The quick way, for numbers that are all present and plainly written."""
        if not numbers or set(numbers) & set(cells):
            return None
        shows_point = self._decimal is None and b"." in chunk.data
        # Only between commas can 1.234 be taken at its word.
        if (shows_point and self._dialect.delimiter != ",") or (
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

    def _text_block(self, chunk: Chunk, numbers: Sequence[int], cells: Sequence[int]) -> Block:
        parsed = self._parse(chunk, dict.fromkeys([*numbers, *cells], pa.string())) or {}
        columns = {column: trimmed(parsed[column]) for column in parsed}
        if columns and not _has_empty_row(columns.values()):
            texts = [columns[column] for column in numbers]
            block = self._arrow_block(chunk, len(next(iter(columns.values()))), [], parsed, cells)
        else:
            rows = self._rows(chunk, self._passed)
            texts = [arrays.from_texts([row.cells[column] for row in rows]) for column in numbers]
            kept = [arrays.from_texts([row.quoted.get(i) or row.cells[i] for row in rows]) for i in cells]
            block = Block(len(rows), [], kept, self._locator(chunk))
        self._decimal = self._decimal or self._choose_decimal(block, numbers, texts)
        block.numbers = [read_numbers(text, self._decimal or ".") for text in texts]
        return block

    def _parse(self, chunk: Chunk, types: dict[int, pa.DataType]) -> dict[int, pa.Array] | None:
        """The chunk's columns as Arrow reads them, or None if it cannot or might read them differently."""
        if chunk.records is not None or not chunk.data:
            return None
        fields = self._dialect.fields
        surplus = dict.fromkeys(range(len(self.columns), fields), pa.string())
        named = {str(column): kind for column, kind in (types | surplus).items()}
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
        if not table.num_rows:
            return None
        columns = {int(name): _whole(column) for name, column in zip(named, table.columns, strict=True)}
        for column in (column for column in types if column >= fields):
            if types[column] != pa.string():
                return None
            columns[column] = pa.repeat(arrays.text_scalar(""), table.num_rows)
        return None if sum(_size(columns.pop(column)) for column in surplus) else columns

    def _rows(self, chunk: Chunk, passed: PassedLines) -> list[Record]:
        """The chunk's rows. Any other record is entered in `passed`, or is an error."""
        records: Iterable[Record] | None = chunk.records
        if records is None:
            records = split_records(chunk.data.decode(), self._dialect.delimiter, self.name, chunk.line)
        width, rows, others = len(self.columns), [], collections.defaultdict(list)
        for record in records:
            cells = record.cells
            bare = not any(cells) and (width > 1 or len(cells) > 1)
            if not cells:
                others["blank"].append(record.line)
            elif self._hints.header is not False and (bare or (cells == ["```"] and width > 1)):
                reason = "rows of nothing but separators" if bare else "the end of a Markdown block"
                breaks = sum(map(count_lines, record.quoted.values()))
                others[reason] += range(record.line, record.line + breaks + 1)
            elif len(cells) == width or self._dialect.fits(record):
                cells += [""] * (width - len(cells))
                rows.append(record)
            else:
                raise self._wrong_width(record)
        for reason, lines in others.items():
            passed.add(reason, lines)
        return rows

    def _wrong_width(self, record: Record) -> TableError:
        delimiter, width = self._dialect.delimiter[0], len(self.columns)
        first = self._dialect.header or next(filter(self._dialect.fits, self._dialect.rows))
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
        lines = functools.cache(lambda: [row.line for row in self._rows(chunk, PassedLines())])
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


def _size(cells: pa.Array) -> int:
    return len(arrays.text_bytes(cells))


def _has_empty_row(columns: Iterable[pa.Array]) -> bool:
    import pyarrow.compute as pc

    return not functools.reduce(np.add, (arrays.to_numpy(pc.binary_length(cells)) for cells in columns)).all()
