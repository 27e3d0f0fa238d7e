"""From the first lines of a text file: its delimiter, its header, and where its rows start."""

from __future__ import annotations

import collections
import contextlib
import itertools
import re
from dataclasses import dataclass

from sepcore._tables.numbers import is_missing, is_number
from sepcore._tables.stream import PIECE_BYTES
from sepcore._tables.table import Hints, TableError, name_key, numbered_columns
from sepcore._tables.text.records import QuoteError, Record, split_records

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}

_SAMPLE_RECORDS = 1000
_SAMPLE_CELLS = 400_000
_JUDGED_ROWS = 20
_DECLARATION = re.compile(r'"?sep=([^\r\n\w"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_COMMENT = re.compile(r"#[\s#]|```")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)?")


@dataclass(frozen=True)
class Dialect:
    """How to read a file. `rows` are its first few records of data, none if it has none."""

    delimiter: str
    columns: list[str]
    header: Record | None
    rows: list[Record]


def detect(text: str, hints: Hints, name: str) -> Dialect:
    """The dialect of the file that starts with `text`, which ends with a whole line."""
    offset, line = 0, 1
    while line <= hints.skip_lines and offset < len(text):
        offset, line = _LINE.match(text, offset).end(), line + 1  # type: ignore[union-attr]
    delimiter = hints.delimiter
    if declared := _DECLARATION.match(text, offset):
        delimiter, offset, line = delimiter or declared[1], declared.end(), line + 1
        if not delimiter.isascii():
            raise TableError(f"{name}, line {line - 1}: {delimiter!r} cannot be the delimiter")

    def reading(delimiter: str) -> Dialect:
        return _lay_out(_sample(text, offset, line, delimiter, name), delimiter, hints)

    candidates = [delimiter] if delimiter else [mark for mark in DELIMITERS if mark in text] or [","]
    readings = sorted(map(reading, candidates), key=lambda dialect: _merit(dialect, hints), reverse=True)
    best = readings[0]
    if not delimiter and best.delimiter == "," and _is_one_column(single := reading(";"), hints):
        return single
    if not best.columns:
        for _ in split_records(text, best.delimiter, name, line, offset):
            pass  # Raises if a bad quote hid the records.
        cause = "is empty" if len(text) < PIECE_BYTES else "starts with megabytes of blank rows"
        raise TableError(f"{name}: the file {cause}")
    if len(readings) > 1 and len(best.columns) > 1 and _merit(best, hints) == _merit(readings[1], hints):
        first, second = DELIMITERS[best.delimiter], DELIMITERS[readings[1].delimiter]
        raise TableError(
            f"{name}, line {(best.header or best.rows[0]).line}: either {first} or {second} could "
            "separate the columns; say which with --delimiter"
        )
    if hints.header is None and _may_be_numbered_header(best):
        raise TableError(
            f"{name}, line {best.rows[0].line}: 0, 1, ... could be column names or the first row; "
            "say which with --header yes or --header no"
        )
    return best


def _sample(text: str, offset: int, line: int, delimiter: str, name: str) -> list[Record]:
    records, cells = [], 0
    # A bad quote may only mean the wrong delimiter. With the right one, the reader reports it.
    with contextlib.suppress(QuoteError):
        for record in split_records(text, delimiter, name, line, offset):
            if any(record.cells) or len(record.cells) == 1:
                records.append(record)
                cells += len(record.cells)
            if len(records) == _SAMPLE_RECORDS or cells > _SAMPLE_CELLS:
                break
    return records


def _lay_out(records: list[Record], delimiter: str, hints: Hints) -> Dialect:
    """Split records into titles, a header and rows. Every record below a header is a row."""
    if not records:
        return Dialect(delimiter, [], None, [])
    position = None
    if hints.header is not False:
        position = _header_by_names(records, hints.names)
        if position is None:
            position = _header_by_shape(records)
    if position is None:
        start = next((i for i, record in enumerate(records) if _is_data(record)), 0)
        if hints.header:
            position = start
        else:
            rows = records[start : start + _JUDGED_ROWS]
            return Dialect(delimiter, numbered_columns(max(1, *map(_width, _like_first(rows)))), None, rows)
    header, rows = records[position], records[position + 1 : position + 1 + _JUDGED_ROWS]
    width = min(len(header.cells), max(map(_width, [header, *rows])))
    columns = [re.sub(r"^#\s+", "", header.cells[0]), *header.cells[1:width]]
    return Dialect(delimiter, columns, header, rows)


def _header_by_names(records: list[Record], names: tuple[str, ...]) -> int | None:
    """The fullest record that holds all the names, above the first that starts like a row."""
    keys = set(map(name_key, names))
    matches: list[int] = []
    widest_row = 0
    for position, record in enumerate(records if keys else []):
        if keys <= set(map(name_key, record.cells)) and _filled(record) > widest_row:
            matches.append(position)
        elif matches and _has_number(record) and _width(record) >= _width(records[matches[-1]]):
            break
        if is_number(record.cells[0]):
            widest_row = max(widest_row, _filled(record))
    return max(matches, key=lambda i: (not _is_comment(records[i]), _filled(records[i])), default=None)


def _header_by_shape(records: list[Record]) -> int | None:
    """The fullest record of text above the first row of numbers, if it is as wide as that row."""
    usual = collections.Counter(map(_filled, records[-_JUDGED_ROWS:])).most_common(1)[0][0]
    rows = (
        position
        for position, record in enumerate(records)
        if _is_data(record) and (is_number(record.cells[0]) or _filled(record) >= usual)
    )
    first_row = next(rows, len(records))
    names = [i for i in range(first_row) if not _is_data(records[i]) and not _is_comment(records[i])]
    if first_row < len(records):
        row = records[first_row]
        # A header that does not fit the rows is still a header, and the rows are then reported.
        fitting = [i for i in names if _width(records[i]) <= len(row.cells) and _filled(records[i]) > 1]
        names = fitting or [
            i for i in names if _filled(records[i]) >= min(2, _width(row) - (not records[i].cells[0]))
        ]
    return max(names, key=lambda i: _filled(records[i]), default=None)


def _merit(dialect: Dialect, hints: Hints) -> tuple[float, ...]:
    """Orders the readings of one file: the most convincing has the largest merit."""
    width = len(dialect.columns)
    named = dialect.header is not None and {*map(name_key, hints.names)} <= {*map(name_key, dialect.columns)}
    fitting = [row for row in dialect.rows if _width(row) <= width <= len(row.cells)]
    cells = [cell for row in fitting for cell in row.cells[:width] if cell]
    numbers = sum(map(is_number, cells))
    return (
        width > 0,
        bool(hints.names) and named,
        # A wrong delimiter may cut out some numbers too, but seldom a header that fits them.
        numbers * (3 if dialect.header and width > 1 else 1),
        numbers / max(1, len(cells)),
        width if not numbers else 0,
    )


def _is_one_column(dialect: Dialect, hints: Hints) -> bool:
    """Whether the commas are decimal marks, in a file with no delimiter at all."""
    cells = [row.cells[0] for row in dialect.rows if not is_missing(row.cells[0])]
    if len(dialect.columns) != 1 or not all(map(is_number, cells)):
        return False
    if hints.decimal == ",":
        return hints.width in (None, 1)
    header = dialect.header
    has_one_name = header is not None and "," not in header.cells[0]
    return has_one_name and hints.width in (None, 1) and 2 * sum("," in cell for cell in cells) > len(cells)


def _may_be_numbered_header(dialect: Dialect) -> bool:
    """pandas writes 0, 1, ... above a table whose columns have no names."""
    if dialect.header is not None or len(dialect.rows) < 2:
        return False
    first = list(itertools.dropwhile(lambda cell: not cell, dialect.rows[0].cells))
    counts_up = len(first) > 1 and first == [str(number) for number in range(len(first))]
    return counts_up and any(not cell.lstrip("-").isdigit() for cell in dialect.rows[1].cells)


def _like_first(rows: list[Record]) -> list[Record]:
    return [row for row in rows if len(row.cells) == len(rows[0].cells)]


def _is_data(record: Record) -> bool:
    return not _is_comment(record) and (_has_number(record) or _filled(record) == 0)


def _is_comment(record: Record) -> bool:
    return _COMMENT.match(record.cells[0]) is not None


def _has_number(record: Record) -> bool:
    return any(map(is_number, record.cells))


def _filled(record: Record) -> int:
    return sum(not is_missing(cell) for cell in record.cells)


def _width(record: Record) -> int:
    """The number of cells, without empty ones at the end."""
    width = len(record.cells)
    while width and not record.cells[width - 1]:
        width -= 1
    return width
