"""Delimited text as records. This is the definition; Arrow's parser stands in only where it must agree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepcore._tables.numbers import BLANKS
from sepcore._tables.table import MAX_COLUMNS, TableError, too_wide

# The delimiter of aligned columns: any run of spaces, and none at either end of a line.
SPACES = "  "

_LINE_WITHOUT_QUOTES = re.compile(r'([^\r\n"]*)(?:\r\n?|\n|\Z)')
_QUOTES = re.compile('"+')


class Record(NamedTuple):
    """The trimmed cells of `text[start:end]`, which begins on `line`. A blank line has none.

    `quoted` has, by column, those cells whose quotes hold blanks that the trimming took away.
    """

    line: int
    start: int
    end: int
    cells: list[str]
    quoted: dict[int, str]

    @property
    def width(self) -> int:
        """The number of cells, without empty ones at the end."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width


class QuoteError(TableError):
    """A quote that opens a cell and swallows the following lines. More text may mend one that `is_open`."""

    def __init__(self, name: str, record: Record, is_open: bool) -> None:
        super().__init__(
            f"{name}, line {record.line:,}, column {len(record.cells) + 1}: "
            "a quote opens this cell and no quote ends it"
        )
        self.record, self.is_open = record, is_open


def split_records(text: str, delimiter: str, name: str, line: int = 1, position: int = 0) -> Iterator[Record]:
    """Yield the records from `position` on, which lies on `line`.

    >>> [(record.line, record.cells) for record in split_records('a; "b;c"\\n\\n1;2', ";", "f.csv")]
    [(1, ['a', 'b;c']), (2, []), (3, ['1', '2'])]
    """
    mark = re.escape(delimiter[0])
    padding = re.escape(" \t".replace(delimiter[0], ""))
    ending = (
        r"(?:( +)(?![ \r\n]|\Z)| *(?:\r\n?|\n|\Z))" if delimiter == SPACES else rf"(?:({mark})|\r\n?|\n|\Z)"
    )
    indent = " *" * (delimiter == SPACES)
    opening = re.compile(rf'{indent}[{padding}]*"')
    closing = re.compile(rf'"[{padding}]*{ending}')
    unquoted = re.compile(rf"{indent}([^\r\n{mark}]*){ending}")
    while position < len(text):
        if simple := _LINE_WITHOUT_QUOTES.match(text, position):
            plain = re.sub("  +", " ", simple[1].strip(" ")) if indent else simple[1]
            cells = [cell.strip(BLANKS) for cell in plain.split(delimiter[0], MAX_COLUMNS)]
            if len(cells) > MAX_COLUMNS:
                raise too_wide(f"{name}, line {line:,}")
            yield Record(line, position, simple.end(), cells if cells != [""] else [], {})
            position, line = simple.end(), line + 1
            continue
        record, goes_on = Record(line, position, position, [], {}), True
        while goes_on:
            if len(record.cells) == MAX_COLUMNS:
                raise too_wide(f"{name}, line {record.line:,}")
            if opened := opening.match(text, position):
                stop = _closing_quote(text, opened.end())
                inside = text[opened.end() : stop]
                breaks = count_lines(inside)
                if closed := closing.match(text, stop):
                    inside = inside.replace('""', '"')
                    if inside != inside.strip(BLANKS):
                        record.quoted[len(record.cells)] = inside
                    record.cells.append(inside.strip(BLANKS))
                    position, goes_on, line = closed.end(), bool(closed[1]), line + breaks
                    continue
                if breaks or stop == len(text):
                    raise QuoteError(name, record, is_open=stop == len(text))
            # Quotes that do not enclose the whole cell are part of its text.
            cell = unquoted.match(text, position)
            assert cell
            record.cells.append(cell[1].strip(BLANKS))
            position, goes_on = cell.end(), bool(cell[2])
        yield record._replace(end=position)
        line += 1


def _closing_quote(text: str, start: int) -> int:
    """The position of the first quote that is not doubled, or the end of the text."""
    for run in _QUOTES.finditer(text, start):
        if (run.end() - run.start()) % 2:
            return run.end() - 1
    return len(text)


def count_lines(text: str | bytes) -> int:
    """The number of line ends, of any kind."""
    if isinstance(text, str):
        return text.count("\n") + text.count("\r") - text.count("\r\n")
    codes = np.frombuffer(text, np.uint8)
    feeds = codes == ord("\n")
    count = np.count_nonzero(feeds)
    if b"\r" in text:
        returns = codes == ord("\r")
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:])
    return int(count)


def is_standard(data: bytes, delimiter: str) -> bool:
    """Whether every quote is placed as RFC 4180 has it, so that all parsers see the same cells."""
    if b"\0" in data:
        return False
    if b'"' not in data:
        return True
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    is_edge = np.zeros(256, bool)
    is_edge[list(f'{delimiter}\r\n"'.encode())] = True
    before_opening, after_closing = codes.take(quotes[0::2] - 1), codes.take(quotes[1::2] + 1)
    return bool(
        len(quotes) % 2 == 0 and is_edge.take(before_opening).all() and is_edge.take(after_closing).all()
    )
