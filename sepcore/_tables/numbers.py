"""Numbers as people write them: either decimal mark, thousands separators, and the words for "missing"."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sepcore._tables import arrays

# What is trimmed from both ends of a cell: white space, and the padding and marks that exports leave.
BLANKS = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "+nan", "null", "none", "?", "\\n"}
)
OTHER_MARK = {".": ",", ",": "."}

_ENOUGH_VOTES = 5000
_GROUP_SPACES = " '’\xa0\u2009\u202f"


@dataclass
class Numbers:
    """One column of a block, as numbers that float64 holds. A cell that is missing, or holds text, is NaN."""

    values: np.ndarray
    first_text: tuple[int, str] | None = None


def _spelling(decimal: str) -> str:
    """The pattern of a number with this decimal mark, in the syntax that Python and Arrow share."""
    grouped = [f"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+" for marks in (OTHER_MARK[decimal], _GROUP_SPACES)]
    plain = f"(?:[0-9]+(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+−]?[0-9]+)?"
    return f"^[-+−]?(?:{plain}|(?:{'|'.join(grouped)})(?:[{decimal}][0-9]*)?|(?i:inf|infinity))$"


SPELLING = {decimal: _spelling(decimal) for decimal in ".,"}
ANY_SPELLING = "|".join(SPELLING.values())
_is_number = re.compile(ANY_SPELLING).match


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return _is_number(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def missing_cells(cells: pa.Array) -> np.ndarray:
    import pyarrow.compute as pc

    return arrays.to_numpy(pc.is_in(pc.ascii_lower(cells), _missing_words())) | ~arrays.is_valid(cells)


def trimmed(cells: pa.Array) -> pa.Array:
    codes = np.frombuffer(arrays.text_bytes(cells), np.int8)
    if codes.min(initial=127) > ord(" "):  # As signed bytes, all that is not ASCII is negative.
        return cells
    import pyarrow.compute as pc

    return pc.utf8_trim(cells, BLANKS)


def read_numbers(cells: pa.Array, decimal: str) -> Numbers:
    """Read trimmed text. Each number becomes the float64 nearest to it."""
    if (values := plain_numbers(cells, decimal)) is not None:
        return Numbers(values)
    present = ~missing_cells(cells)
    numeric = present
    if (found := plain_numbers(cells.filter(arrays.from_numpy(present)), decimal)) is None:
        numeric = _matches(cells, SPELLING[decimal])
        found = _spelt_numbers(cells.filter(arrays.from_numpy(numeric)), decimal)
    values = np.full(len(cells), np.nan)
    values[numeric] = found
    text = present & ~numeric
    row = int(text.argmax()) if text.any() else None
    return Numbers(values, None if row is None else (row, cells[row].as_py()))


def plain_numbers(cells: pa.Array, decimal: str) -> np.ndarray | None:
    """The values, if all cells are numbers with no thousands separators. That spares matching each one."""
    present = bytes(arrays.text_bytes(cells))
    if cells.null_count or OTHER_MARK[decimal].encode() in present:
        return None
    try:
        # Arrow words an error for every bad cell, so a few are tried first: they may all be text.
        _with_points(cells[:16], decimal).cast(pa.float64())
        values = arrays.to_numpy(_with_points(cells, decimal).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return None if np.isnan(values).any() else values


def _with_points(cells: pa.Array, decimal: str) -> pa.Array:
    return cells if decimal == "." else _replaced(cells, [(",", ".")])


def _spelt_numbers(cells: pa.Array, decimal: str) -> np.ndarray:
    """The values of cells that match `SPELLING[decimal]`."""
    bare = _replaced(cells, [("−", "-"), *((mark, "") for mark in OTHER_MARK[decimal] + _GROUP_SPACES)])
    return arrays.to_numpy(_with_points(bare, decimal).cast(pa.float64()))


def _replaced(cells: pa.Array, replacements: list[tuple[str, str]]) -> pa.Array:
    import pyarrow.compute as pc

    present = bytes(arrays.text_bytes(cells))
    for old, new in replacements:
        if old.encode() in present:
            cells = pc.replace_substring(cells, old, new)
    return cells


def decimal_evidence(columns: Sequence[pa.Array]) -> tuple[dict[str, int], dict[str, list[tuple[int, int]]]]:
    """What the cells say about the decimal mark.

    Returns, for each mark, how many cells are numbers only with that mark; and each column's first
    (column, row) such as 1.234, in which the mark may be either a decimal mark or a thousands separator.
    """
    votes = dict.fromkeys(SPELLING, 0)
    doubts: dict[str, list[tuple[int, int]]] = {}
    for column, cells in enumerate(columns):
        if max(votes.values()) >= _ENOUGH_VOTES:
            break
        present = bytes(arrays.text_bytes(cells))
        marks = [mark for mark in SPELLING if mark.encode() in present]
        if not marks:
            continue
        point, comma = _matches(cells, SPELLING["."]), _matches(cells, SPELLING[","])
        votes["."] += int(np.count_nonzero(point & ~comma))
        votes[","] += int(np.count_nonzero(comma & ~point))
        for mark in marks:
            doubtful = point & comma & _matches(cells, f"[{mark}]")
            if doubtful.any():
                doubts.setdefault(mark, []).append((column, int(doubtful.argmax())))
    return votes, doubts


def may_be_grouped(cells: pa.Array) -> bool:
    """Whether the whole numbers beside a cell such as 1.234 are all too small to group their digits."""
    return bool(
        _matches(cells, "^[-+−]?[0-9]{1,3}$").any() and not _matches(cells, "^[-+−]?[0-9]{4,}$").any()
    )


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    import pyarrow.compute as pc

    return arrays.to_numpy(pc.match_substring_regex(cells, pattern)) & arrays.is_valid(cells)


@functools.cache
def _missing_words() -> pa.Array:
    return arrays.from_texts(MISSING)
