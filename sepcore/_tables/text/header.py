"""Which of a file's first records is its header, and which hold units."""

from __future__ import annotations

import collections
import itertools
import math
import re
import unicodedata

from sepcore._tables.notation import bare_cell, is_unit, notation_of
from sepcore._tables.numbers import is_missing, is_number
from sepcore._tables.table import name_key
from sepcore._tables.text.records import Record

JUDGED_ROWS = 20

_COMMENT = re.compile(r"#[\s#]|```")
# What instruments and spreadsheets write for a failed number, such as -1.#J, >999 and #DIV/0!.
_FAILED_NUMBER = re.compile(r"[-+−<>.]*(?!1/)[0-9]|#\w")
_FAULT = re.compile(
    r"\W*(ov(ld|f|l|r|rng)?|o\.?l|(over|under|out.of)[-_ ]?(load|flow|range)?|err(or)?[-_ 0-9]*|fail(ed)?|"
    r"fault|bad|invalid|timeout|sat(urated)?|clip(ped)?|open|short|n\.?d|[bl]?lo[dq]|undet(ermined)?|"
    r"no (data|signal))\W*|\W*(error|invalid|overload|failed|timeout)\b.*",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"\((.+)\)|\[(.+)\]")
_NO_UNIT = re.compile(r"[-–—]+|\[[-–— ]*\]|\([-–— ]*\)")
_PROCESSING = re.compile(r"avg|average|mean|max|min|smp|tot|std|rms|sum|med|wvc", re.IGNORECASE)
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
    """The fullest record of names above the first row of numbers; of several, the nearest to that row."""
    last = records[-JUDGED_ROWS:]
    usual = collections.Counter(map(_filled, last)).most_common(1)[0][0]
    # Where the rows start with a number, a line such as "Record Length,10000" is a setting.
    rows = [record for record in last if is_data(record)]
    least = math.inf if 2 * sum(is_number(row.cells[0]) for row in rows) > len(rows) else usual
    starts = (
        position
        for position, record in enumerate(records)
        if is_data(record) and (is_number(record.cells[0]) or _filled(record) >= least)
    )
    first_row = next(starts, len(records))
    names = [i for i in range(first_row) if not is_data(records[i]) and not _is_comment(records[i])]
    if first_row == len(records):
        return max(names, key=lambda i: _filled(records[i]), default=None)
    row = records[first_row]
    least = min(2, len(row.cells))
    fitting = [i for i in names if records[i].width <= len(row.cells) and _filled(records[i]) >= least]
    # A header that does not fit the rows is still a header, and the rows are then reported.
    names = fitting or [
        i for i in names if _filled(records[i]) >= min(2, row.width - (not records[i].cells[0]))
    ]
    # Under the first candidate, units and failed readings are no names. The first needs a plainer sign.
    names = [i for i in names if not (is_error_code if i == names[0] else _lacks_names)(records[i])]
    return max(reversed(names), key=lambda i: _filled(records[i]), default=None)


def is_error_code(record: Record) -> bool:
    codes = (cell for cell in record.cells if not is_missing(cell))
    return all(
        re.search(r"\.#|^#.*[!?]$", cell) or (cell.isupper() and _FAULT.fullmatch(cell)) for cell in codes
    )


def _lacks_names(record: Record) -> bool:
    cells = [cell for cell in record.cells if cell]
    others = sum(
        bool(_unit_in(cell) or _PROCESSING.fullmatch(cell) or _NO_UNIT.fullmatch(cell)) for cell in cells
    )
    return 2 * others > len(cells) or not any(map(_may_be_name, cells))


def _may_be_name(cell: str) -> bool:
    return any(map(str.isalnum, cell)) and not is_failed_reading(cell) and not is_missing(cell)


def count_units(below: list[Record]) -> int:
    """How many of the records `below` a header hold units where the later ones have numbers."""
    later = below[min(_MOST_UNIT_LINES, len(below) - 1) : JUDGED_ROWS]
    for count, record in enumerate(below[:_MOST_UNIT_LINES]):
        numeric = [
            any(is_number(row.cells[column]) for row in later if column < len(row.cells))
            for column in range(len(record.cells))
        ]
        cells = [cell for cell, is_numeric in zip(record.cells, numeric, strict=True) if cell and is_numeric]
        # Dashes alone could be failed readings, unless the line also lacks the names that rows have.
        names = [at for at, cell in enumerate(later[-1].cells[: len(numeric)]) if cell and not numeric[at]]
        is_nameless = bool(names) and not any(record.cells[at] for at in names)
        if any(map(is_number, cells)):
            return count
        shows_units = any(
            _unit_in(cell)
            or (count and _PROCESSING.fullmatch(cell))
            or (is_nameless and _NO_UNIT.fullmatch(cell))
            for cell in cells
        )
        if not shows_units or any(map(_may_be_reading, cells)):
            return count
    return min(len(below), _MOST_UNIT_LINES)


def stated_units(record: Record) -> dict[int, str]:
    """By column, the units on a line of them."""
    cells = {
        column: cell for column, cell in enumerate(record.cells) if cell and not _NO_UNIT.fullmatch(cell)
    }
    return {column: _unit_in(cell) or cell for column, cell in cells.items()}


def _unit_in(cell: str) -> str | None:
    """A known unit, or whatever stands in brackets."""
    if bracketed := _BRACKETED.fullmatch(cell):
        return (bracketed[1] or bracketed[2]).strip()
    return cell if is_unit(cell) else None


def _may_be_reading(cell: str) -> bool:
    """A cell that holds a number in any spelling is a damaged reading, and must not be passed over."""
    plain = unicodedata.normalize("NFKC", cell)
    has_number = is_number(cell) or any(map(is_number, re.findall(r"[^\s()~≈$€£]+", plain)))
    return cell != "nA" and (is_missing(cell) or has_number or is_failed_reading(plain))


def is_failed_reading(cell: str) -> bool:
    return bool(_FAILED_NUMBER.match(cell) or _FAULT.fullmatch(cell))


def with_bare_numbers(records: list[Record]) -> tuple[list[Record], dict[int, str]]:
    """The records with 0.98 for 0.98 V and 1 for True, and the notation of each column that has one."""
    last, notations = records[-min(JUDGED_ROWS, max(len(records) - 1, 1)) :], {}
    for column, cell in enumerate(last[len(last) // 2].cells):
        if is_number(cell):
            continue
        cells = [row.cells[column] for row in last if column < len(row.cells)]
        # Titles and names above the first such cell do not count against it.
        cells = [*itertools.dropwhile(lambda cell: not notation_of([cell]), cells)] or cells
        if notation := notation_of([cell for cell in cells if not is_missing(cell)]):
            notations[column] = notation
    if not notations:
        return records, notations

    def bare(record: Record) -> Record:
        cells = [
            bare_cell(cell, notations[at]) if at in notations else cell
            for at, cell in enumerate(record.cells)
        ]
        return record._replace(cells=cells)

    return [*map(bare, records)], notations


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
