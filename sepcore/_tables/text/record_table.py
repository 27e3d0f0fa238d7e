"""A table that people laid out, in a text file or on a sheet: titles, a header, units, rows and a footer."""

from __future__ import annotations

import abc
import collections
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from sepcore._base.text import Note, counted, listed, shortened
from sepcore._tables import arrays
from sepcore._tables.notation import as_written
from sepcore._tables.numbers import decimal_evidence, is_missing, is_number, may_be_grouped, read_numbers
from sepcore._tables.table import Block, Hints, Table, TableError
from sepcore._tables.text.chunks import Chunk, records_of, split_tail
from sepcore._tables.text.dialect import Dialect
from sepcore._tables.text.footer import is_footer
from sepcore._tables.text.header import stated_units
from sepcore._tables.text.passed import PassedLines
from sepcore._tables.text.records import Record, count_lines

_EVIDENCE_ROWS = 1000
# Blank lines wait in memory until it shows whether rows follow them, but no more chunks of them than this.
_MOST_HELD_CHUNKS = 32


class RecordTable(Table):
    # What messages call the place of a record, and a record with empty cells.
    _line, _empty_row = "line", "rows of nothing but separators"

    def __init__(self, name: str, dialect: Dialect, hints: Hints) -> None:
        super().__init__(name, dialect.columns, dialect.header is not None)
        self._dialect, self._hints, self._decimal = dialect, hints, hints.decimal
        self._passed = PassedLines()
        self._passed.add("named by --skip-lines", range(1, hints.skip_lines + 1))
        above = "above the header" if dialect.header else "above the first row"
        self._passed.add(above, range(hints.skip_lines + 1, (dialect.header or dialect.rows[0]).line))
        if dialect.units:
            self.units.update(stated_units(dialect.units[0]))

    @abc.abstractmethod
    def _chunks(self) -> Iterator[Chunk]:
        """All that follows the header and the units."""

    def _pass_units(self, lines: range) -> None:
        if self._dialect.units:
            self._passed.add(f"taken for units ({listed(self._dialect.units[0].cells, 4)})", lines)

    def holds_numbers(self, column: int) -> bool:
        cells = [row.cells[column] for row in self._dialect.rows if column < len(row.cells)]
        is_plain = column < self._dialect.fields and column not in self._dialect.notations
        return is_plain and (any(map(is_number, cells)) or all(map(is_missing, cells)))

    def why_no_number(self, cell: str, column: int) -> str:
        if is_number(cell) and not self.notations.settled.get(column):
            return f"is not a number where the decimal mark is {self._decimal!r} (--decimal sets it)"
        is_first = self.has_header and any(cell in row.cells for row in self._dialect.rows[:1])
        advice = "; if it is a unit, put it in brackets" if is_first and cell.isalpha() else self.advice()
        return super().why_no_number(cell, column) + advice

    def blocks(self, numbers: Sequence[int], cells: Sequence[int]) -> Iterator[Block]:
        for chunk in self._without_footer(self._chunks()):
            block = self._block(chunk, numbers, cells)
            if block.size:
                yield block
        self._report()

    def _without_footer(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Hold back the empty lines and the footers at the end of each chunk, until rows follow them."""
        held: list[Chunk] = []
        for chunk in chunks:
            head, tail = split_tail(chunk, self._dialect.delimiter, self.name, self._is_footer)
            if head or len(held) == _MOST_HELD_CHUNKS:
                yield from held
                held.clear()
            if head:
                yield head
            if tail:
                held.append(tail)
        for chunk in held:
            if rows := self._rows(chunk, self._passed, is_last=True):  # As with --header no.
                yield chunk._replace(records=rows)

    def _is_footer(self, record: Record) -> bool:
        return self._hints.header is not False and is_footer(record, self._dialect.rows)

    def _report(self) -> None:
        """Say what was assumed and passed over. This waits for the end, so that an error stands alone."""
        header, notes = self._dialect.header, []
        if header and self._hints.header is None and not self._dialect.has_names(self._hints.names):
            notes.append(f"taken for the header ({listed(self.columns, 4)}); --header yes or no settles it")
        if left_off := self.columns[self._dialect.fields :]:
            notes.append(f"rows end before {listed(left_off)}, which is taken to be empty")
        for note in notes:
            warnings.warn(f"{self.name}, {self._line} {header and header.line}: {note}", Note, stacklevel=1)
        self._passed.report(self.name, self._line)

    def _block(self, chunk: Chunk, numbers: Sequence[int], cells: Sequence[int]) -> Block:
        """The block for a chunk, record by record."""
        rows = self._rows(chunk, self._passed)
        kept = [arrays.from_texts([row.quoted.get(i) or row.cells[i] for row in rows]) for i in cells]
        block = Block(len(rows), [], kept, self._locator(chunk))
        self._read_numbers(block, numbers, [self._number_texts(rows, column) for column in numbers])
        return block

    def _number_texts(self, rows: list[Record], column: int) -> pa.Array:
        return arrays.from_texts([row.cells[column] for row in rows])

    def _read_numbers(self, block: Block, columns: Sequence[int], texts: list[pa.Array]) -> None:
        bare = [*map(self.notations.bare, columns, texts)]
        self._decimal = self._decimal or self._choose_decimal(block, columns, bare)
        numbers = (read_numbers(cells, self._decimal or ".") for cells in bare)
        block.numbers = [*map(as_written, numbers, texts)]

    def _rows(self, chunk: Chunk, passed: PassedLines, is_last: bool = False) -> list[Record]:
        """The chunk's rows. Any other record is entered in `passed`, or is an error."""
        width, rows = len(self.columns), []
        others: dict[str, list[int]] = collections.defaultdict(list)
        keeps_empty = self._hints.keep_empty_rows and not is_last
        for record in records_of(chunk, self._dialect.delimiter, self.name):
            cells, reason = record.cells, None
            if not cells:
                reason = None if keeps_empty and width == 1 else "blank"
            elif self._hints.header is not False and not any(cells) and (width > 1 or len(cells) > 1):
                reason = None if keeps_empty else self._empty_row
            elif is_last and any(cells):
                reason = "below the table"
            elif len(cells) != width and not self._dialect.fits(record):
                raise self._wrong_width(record)
            if reason:
                breaks = sum(map(count_lines, record.quoted.values())) if record.end else 0
                others[reason] += range(record.line, record.line + breaks + 1)
            else:
                cells += [""] * (width - len(cells))
                rows.append(record)
        for reason, lines in others.items():
            passed.add(reason, lines)
        return rows

    def _wrong_width(self, record: Record) -> TableError:
        delimiter, width = self._dialect.delimiter[0], len(self.columns)
        first = self._dialect.header or next(filter(self._dialect.fits, self._dialect.rows))
        shown, advice = shortened(delimiter.join(record.cells), 40), ""
        if delimiter == "," and len(record.cells) > width and all(map(is_number, record.cells[-2:])):
            advice = "; if commas are decimal marks, " + (
                "pass --decimal ," if width == 1 else "quote the numbers or separate them with semicolons"
            )
        return TableError(
            f"{self.name}, {self._line} {record.line:,}: {counted(len(record.cells), 'field')} where "
            f"{self._line} {first.line:,} has {width:,}: {shown!r}{advice}"
        )

    def _locator(self, chunk: Chunk) -> Callable[[int], str]:
        lines = functools.cache(lambda: [row.line for row in self._rows(chunk, PassedLines())])
        return lambda row: f"{self.name}, {self._line} {lines()[row]:,}"

    @property
    def _commas_separate(self) -> bool:
        """Only then is 1.234 taken at its word: those who group digits by points separate by others."""
        return self._dialect.delimiter == "," and len(self.columns) > 1

    def _choose_decimal(self, block: Block, columns: Sequence[int], texts: list[pa.Array]) -> str | None:
        """The decimal mark that these cells show, or None if none of them has one."""
        for rows in (_EVIDENCE_ROWS, block.size):
            votes, doubts = decimal_evidence([text[:rows] for text in texts])
            if self._commas_separate and "." in doubts:
                votes["."] += 1
            if any(votes.values()):
                return max(votes, key=votes.__getitem__)
        if not doubts:
            return None
        mark = "," if "," in doubts else "."
        grouped = [(at, row) for at, row in doubts[mark] if may_be_grouped(texts[at])]
        position, row = (grouped or doubts[mark])[0]
        cell = texts[position][row].as_py()
        doubt = f"{cell!r} could be {cell.replace(mark, '.')} or {cell.replace(mark, '')}"
        if mark == "," or self._dialect.delimiter == ";" or grouped:
            raise self.fault(block, row, columns[position], f"{doubt}; pass --decimal . or --decimal ,")
        if self._dialect.delimiter != ",":
            assumed = f"{doubt}; the point is read as the decimal mark unless you pass --decimal ,"
            warnings.warn(str(self.fault(block, row, columns[position], assumed)), stacklevel=1)
        return "."
