"""Which of a file's first records is its header, and which hold units."""

from __future__ import annotations

import collections
import re
import unicodedata

from sepcore._tables.numbers import is_missing, is_number
from sepcore._tables.table import name_key
from sepcore._tables.text.records import Record

JUDGED_ROWS = 20

_COMMENT = re.compile(r"#[\s#]|```")
# What instruments and spreadsheets write for a failed number, such as -1.#J, >999 and #DIV/0!.
_FAILED_NUMBER = re.compile(r"[-+−<>.]*(?!1/)[0-9]|#\w")
# Data loggers add a line such as "Avg, Max" under the units.
_MOST_UNIT_LINES = 2


def by_names(records: list[Record], names: tuple[str, ...]) -> int | None:
    """The fullest record that holds all the names, above the first that starts like a row."""
    keys = set(map(name_key, names))
    matches: list[int] = []
    widest_row = 0
    for position, record in enumerate(records if keys else []):
        if _filled(record) > widest_row and keys <= set(map(name_key, record.cells)):
            matches.append(position)
        elif matches and _has_number(record) and record.width >= records[matches[-1]].width:
            break
        if is_number(record.cells[0]):
            widest_row = max(widest_row, _filled(record))
    return max(matches, key=lambda i: (not _is_comment(records[i]), _filled(records[i])), default=None)


def by_shape(records: list[Record]) -> int | None:
    """The fullest record of text above the first row of numbers, if it is as wide as that row."""
    usual = collections.Counter(map(_filled, records[-JUDGED_ROWS:])).most_common(1)[0][0]
    rows = (
        position
        for position, record in enumerate(records)
        if is_data(record) and (is_number(record.cells[0]) or _filled(record) >= usual)
    )
    first_row = next(rows, len(records))
    names = [i for i in range(first_row) if not is_data(records[i]) and not _is_comment(records[i])]
    if first_row < len(records):
        row = records[first_row]
        # A header that does not fit the rows is still a header, and the rows are then reported.
        fitting = [i for i in names if records[i].width <= len(row.cells) and _filled(records[i]) > 1]
        names = fitting or [
            i for i in names if _filled(records[i]) >= min(2, row.width - (not records[i].cells[0]))
        ]
    return max(names, key=lambda i: _filled(records[i]), default=None)


def count_units(below: list[Record]) -> int:
    """How many of the records `below` a header hold words where the later ones have numbers."""
    later = below[min(_MOST_UNIT_LINES, len(below) - 1) : JUDGED_ROWS]
    for count, record in enumerate(below[: _MOST_UNIT_LINES + 1]):
        cells = [
            cell
            for column, cell in enumerate(record.cells)
            if cell and any(is_number(row.cells[column]) for row in later if column < len(row.cells))
        ]
        if not cells or not all(map(_may_be_unit, cells)):
            return count
    return 0


def _may_be_unit(cell: str) -> bool:
    """A cell that holds a number in any spelling is a damaged reading, and must not be passed over."""
    plain = unicodedata.normalize("NFKC", cell)
    has_number = is_number(cell) or any(map(is_number, re.findall(r"[^\s()~≈$€£]+", plain)))
    return cell == "nA" or not (is_missing(cell) or has_number or _FAILED_NUMBER.match(plain))


def with_names_apart(record: Record, following: Record) -> Record:
    """numpy.savetxt writes its `header` as a comment, without a thought for the delimiter."""
    if len(record.cells) > 1 or not _is_comment(record) or not is_data(following):
        return record
    first, *others = re.split("[, ]+", record.cells[0].lstrip("# "))
    fits = 1 + len(others) == len(following.cells)
    return record._replace(cells=[f"# {first}", *others]) if fits else record


def is_data(record: Record) -> bool:
    return not _is_comment(record) and (_has_number(record) or _filled(record) == 0)


def _is_comment(record: Record) -> bool:
    return _COMMENT.match(record.cells[0]) is not None


def _has_number(record: Record) -> bool:
    return any(map(is_number, record.cells))


def _filled(record: Record) -> int:
    return sum(not is_missing(cell) for cell in record.cells)
