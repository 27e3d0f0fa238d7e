"""From the first lines of a text file: its delimiter, its header, and where its rows start."""

from __future__ import annotations

import collections
import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sepcore._base.text import shortened
from sepcore._tables.numbers import is_missing, is_number
from sepcore._tables.stream import PIECE_BYTES
from sepcore._tables.table import Hints, TableError, name_key, numbered_columns
from sepcore._tables.text import header as headers
from sepcore._tables.text.footer import is_footer
from sepcore._tables.text.header import JUDGED_ROWS
from sepcore._tables.text.records import SPACES, QuoteError, Record, split_records

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}

_SAMPLE_RECORDS = 1000
_SAMPLE_CELLS = 400_000
_DECLARATION = re.compile(r'"?sep=([^\r\n\w"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)?")


@dataclass(frozen=True)
class Dialect:
    """How to read a file. `rows` are its first few records of data, none if it has none.

    Most rows have `fields` cells: more than there are columns if they end in separators, and fewer if they
    leave empty columns off. In the columns that have `notations`, `rows` hold the bare numbers.
    """

    delimiter: str
    columns: list[str]
    header: Record | None
    rows: list[Record]
    fields: int = 0
    units: tuple[Record, ...] = ()
    notations: dict[int, str] = field(default_factory=dict)

    def fits(self, row: Record) -> bool:
        return row.width <= len(self.columns) and len(row.cells) >= min(self.fields, len(self.columns))

    def has_names(self, names: tuple[str, ...]) -> bool:
        return bool(names and self.header) and {*map(name_key, names)} <= {*map(name_key, self.columns)}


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
        return lay_out(split_records(text, delimiter, name, line, offset), delimiter, hints, text)

    candidates = [delimiter] if delimiter else [mark for mark in DELIMITERS if mark in text] or [","]
    readings = [*map(reading, candidates)]
    if len(readings) > 1:
        readings.sort(key=lambda dialect: _merit(dialect, hints), reverse=True)
    may_be_one = not delimiter and readings[0].delimiter == ","
    may_be_one &= any(is_number(",".join(row.cells)) for row in readings[0].rows)
    if may_be_one and _is_one_column(single := reading(";"), hints):
        if not hints.decimal and _starts_with_row_names(readings[0].rows, 1, ",", text):
            _refuse_commas(readings[0], name)
        readings = [single]
    best = readings[0]
    # Many cells have a space in them, so runs of spaces are only a second thought.
    if delimiter in (None, " ") and _may_be_aligned(text, best):
        spaced = reading(SPACES)
        if _is_table(spaced) and _spaces_separate(spaced, best, hints, name):
            readings = [best := spaced]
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
    if not delimiter and not hints.decimal and _may_be_fractions(best, hints):
        _refuse_commas(best, name)
    refuse_numbered_header(best, hints, f"{name}, line")
    return best


def _refuse_commas(dialect: Dialect, name: str) -> None:
    row = dialect.rows[0]
    raise TableError(
        f"{name}, line {row.line}: {shortened(','.join(row.cells), 40)!r} could be one number or two "
        "columns; pass --decimal , for one, or else --delimiter ,"
    )


def _sample(source: Iterator[Record], delimiter: str, hints: Hints) -> list[Record]:
    records, cells = [], 0
    # A bad quote may only mean the wrong delimiter. With the right one, the reader reports it.
    with contextlib.suppress(QuoteError):
        for record in source:
            if delimiter == SPACES and record.cells[:1] in (["#"], ["##"]):
                record = record._replace(cells=[" ".join(record.cells)])
            if any(record.cells) or len(record.cells) == 1 or (record.cells and hints.header is False):
                records.append(record)
                cells += len(record.cells)
            if len(records) == _SAMPLE_RECORDS or cells > _SAMPLE_CELLS:
                break
    return records


def lay_out(source: Iterator[Record], delimiter: str, hints: Hints, text: str = "") -> Dialect:
    """Split the first records into titles, a header, units and rows. With --header no, all are rows."""
    written = _sample(source, delimiter, hints)
    if not written:
        return Dialect(delimiter, [], None, [])
    if hints.header is not False:
        while len(written) > 1 and is_footer(written[-1], _rows_among(written[-JUDGED_ROWS:-1])):
            written.pop()
    records, notations = headers.with_bare_numbers(written)
    position, start = None, 0
    if hints.header is not False:
        records = [*map(headers.with_names_apart, records, records[1:]), records[-1]]
        position = headers.by_names(records, hints.names)
        if position is None:
            position = headers.by_shape(records)
        is_row = (headers.is_data(record) or headers.is_error_code(record) for record in records)
        start = next(itertools.compress(itertools.count(), is_row), 0)
        if position is None and start == 1 and all(_starts_quoted(record, text) for record in records):
            position = 0 if _starts_with_row_names(records[1:], 1, delimiter, text) else None
    if position is None and not hints.header:
        rows = records[start : start + JUDGED_ROWS]
        # With --header no, a title comes first, and is the one line that does not fit.
        fields = _usual_fields(rows) if hints.header is False else len(rows[0].cells)
        width = max(1, *(row.width for row in rows if len(row.cells) == fields))
        return Dialect(delimiter, numbered_columns(width), None, rows, fields, (), notations)
    header, *below = records[start if position is None else position :]
    n_units = headers.count_units(below)
    rows = below[n_units : n_units + JUDGED_ROWS]
    width = min(len(header.cells), max(record.width for record in [header, *rows]))
    columns = [re.sub(r"^#\s+", "", header.cells[0]), *header.cells[1:width]]
    fields = _usual_fields(rows) or width
    # A short row has left off the last columns only if no row has a number there. Between runs of spaces,
    # the empty cell could be any.
    if delimiter == SPACES or any(is_number(cell) for row in rows for cell in row.cells[fields:]):
        fields = max(fields, width)
    if not n_units and _starts_with_row_names(rows, len(header.cells), delimiter, text):
        columns = ["", *columns]
    return Dialect(delimiter, columns, header, rows, fields, tuple(below[:n_units]), notations)


def _rows_among(records: list[Record]) -> list[Record]:
    """Those that look like data, and are not the earlier lines of a footer."""
    data = [record for record in headers.with_bare_numbers(records)[0] if headers.is_data(record)]
    return [record for at, record in enumerate(data) if not is_footer(record, data[: min(at, 3)])]


def _starts_quoted(record: Record, text: str) -> bool:
    return text.startswith('"', record.start)


def _starts_with_row_names(rows: list[Record], n_names: int, delimiter: str, text: str) -> bool:
    """R's write.table leaves the column of row names out of the header."""
    first = [row.cells[0] for row in rows]
    is_one_wider = all(len(row.cells) == n_names + 1 for row in rows) and any(row.cells[-1] for row in rows)
    if not is_one_wider or len(set(first)) < len(first):
        return False
    if not all(cell.isdecimal() and len(cell) < 19 for cell in first):
        return not any(map(is_number, first))
    if all(_starts_quoted(row, text) for row in rows):
        return True
    # The extra field could also come from a decimal comma, or be a last column that lacks its name.
    numbers = [*map(int, first)]
    if delimiter == "," and not any("." in cell for row in rows for cell in row.cells if is_number(cell)):
        return len(rows) > 2 and numbers == [*range(1, len(rows) + 1)]
    return numbers[0] > 0


def _has_row_names(dialect: Dialect) -> bool:
    return dialect.header is not None and len(dialect.columns) > len(dialect.header.cells)


def _usual_fields(rows: list[Record]) -> int:
    counts = collections.Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda fields: (counts[fields], fields), default=0)


def _merit(dialect: Dialect, hints: Hints) -> tuple[float, ...]:
    """Orders the readings of one file: the most convincing has the largest merit."""
    width = len(dialect.columns)
    cells = _cells(dialect)
    numbers = sum(map(is_number, cells))
    return (
        width > 0,
        dialect.has_names(hints.names),
        # A wrong delimiter may cut out some numbers too, but seldom a header that fits them.
        numbers * (3 if dialect.header and width > 1 else 1),
        numbers / max(1, len(cells)),
        width if not numbers else 0,
    )


def _cells(dialect: Dialect) -> list[str]:
    """The cells of the rows that fit, without the empty ones."""
    return [cell for row in dialect.rows if dialect.fits(row) for cell in row.cells if cell]


def _only_numbers(dialect: Dialect) -> bool:
    return all(is_number(cell) or is_missing(cell) for row in dialect.rows for cell in row.cells)


def _may_be_aligned(text: str, dialect: Dialect) -> bool:
    """Whether runs of spaces would cut the first lines in other places than the dialect's delimiter does."""
    lines = [text[record.start : record.end] for record in [dialect.header, *dialect.rows] if record]
    return any("  " in f" {line}" if dialect.delimiter == " " else " " in line.strip() for line in lines)


def _is_table(dialect: Dialect) -> bool:
    """Whether most rows have the same several columns, with some numbers."""
    regular = 2 * sum(map(dialect.fits, dialect.rows)) > len(dialect.rows)
    return regular and min(len(dialect.columns), dialect.fields) > 1 and any(map(is_number, _cells(dialect)))


def _spaces_separate(spaced: Dialect, other: Dialect, hints: Hints, name: str) -> bool:
    """Whether to read a file as `spaced`, with runs of spaces between its columns, and not as `other`."""
    regular = all(map(spaced.fits, spaced.rows))
    if other.delimiter == " ":
        return regular
    if regular and not any(map(is_number, _cells(other))) and (not other.rows or _has_row_names(spaced)):
        return True
    all_numbers = _only_numbers(other)
    if other.fields > 1:
        # Only decimal commas can make a table of aligned columns look like another.
        split_names = other.header is not None and len(other.header.cells) == other.fields
        marks = other.delimiter == "," and not any(cell.endswith(",") for cell in _cells(spaced))
        return marks and _only_numbers(spaced) and not all_numbers and not split_names
    if spaced.has_names(hints.names):
        return True
    if other.notations and hints.width in (None, 1) and not _has_row_names(spaced):
        return False
    if other.has_names(hints.names) or (other.header and " " not in "".join(other.header.cells)):
        return False
    if not other.rows or not all_numbers or (hints.width or 1) > 1:
        return True
    if regular:
        row = other.rows[0]
        raise TableError(
            f"{name}, line {row.line}: {shortened(row.cells[0], 40)!r} is ambiguous: it could be one number "
            f"or {len(spaced.columns)} columns; pass --delimiter , for one, or else --delimiter space"
        )
    return False


def _is_one_column(dialect: Dialect, hints: Hints) -> bool:
    """Whether the commas are decimal marks, in a file with no delimiter at all."""
    cells = [row.cells[0] for row in dialect.rows if not is_missing(row.cells[0])]
    if len(dialect.columns) != 1 or not all(map(is_number, cells)):
        return False
    if hints.decimal == ",":
        return hints.width in (None, 1)
    header = dialect.header
    has_one_name = header is not None and not any("," in line.cells[0] for line in [header, *dialect.units])
    return has_one_name and hints.width in (None, 1) and 2 * sum("," in cell for cell in cells) > len(cells)


def _may_be_fractions(dialect: Dialect, hints: Hints) -> bool:
    """Whether two columns of digits with no header could be one of numbers with a decimal comma."""
    lines = [",".join(row.cells) for row in dialect.rows]
    if (
        dialect.header
        or dialect.delimiter != ","
        or not all(re.fullmatch("-?[0-9]+,[0-9]+", x) for x in lines)
    ):
        return False
    if len(dialect.columns) != 2 or dialect.notations:
        return False
    fractions = [row.cells[-1] for row in dialect.rows]
    if any(len(digits) > 1 and digits[0] == "0" for digits in fractions):
        return True
    # A writer of fractions keeps either a fixed number of places, or no zero at the end.
    is_regular = len({*map(len, fractions)}) == 1 or not any(re.search(".0$", digits) for digits in fractions)
    return is_regular and hints.width in (None, 1) and "column2" not in hints.names


def refuse_numbered_header(dialect: Dialect, hints: Hints, place: str) -> None:
    """pandas writes 0, 1, ... above a table whose columns have no names, and 0 above a series."""
    if hints.header is not None or dialect.header is not None or len(dialect.rows) < 2:
        return
    first = list(itertools.dropwhile(lambda cell: not cell, dialect.rows[0].cells))
    counts_up = first and first == [str(number) for number in range(len(first))] and not dialect.notations
    if counts_up and any(not cell.lstrip("-").isdigit() for cell in dialect.rows[1].cells):
        raise TableError(
            f"{place} {dialect.rows[0].line}: {shortened(', '.join(first), 20)} could be column names or the "
            "first row; say which with --header yes or --header no"
        )
