"""Columns that say when or where a row was recorded. A rule that leans on one fails on later rows."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

# Fewer rows are evenly spaced, or in one range, too often by chance.
LEAST_ROWS = 20
YEARS = (1900, 2040)
# Seconds since 1970, from 1989 to 2039, and the units that clocks count them in.
UNIX_TIMES, TICKS_PER_SECOND = (6e8, 2.2e9), (1, 1e3, 1e6, 1e9)
# Twenty years. A column that covers more of that range is likelier a measurement that happens to lie in it.
LONGEST_RECORDING = 6.3e8
# Row numbers fill at least this share of their range, even after some rows were dropped.
DENSE = 0.5
_NAMES = {
    "a year": r"(.*[\W_])?year",
    "a date": r"(.*[\W_])?(date|datetime|timestamp)",
    "a row number": r"(.*[\W_])?id|index|row([\W_]?(no|number))?",
}


def resemblances(points: np.ndarray, names: Sequence[str] | None) -> list[str | None]:
    """What each column looks like, if anything. Where all look alike, they are the measurements."""
    found = [_by_values(column) for column in points.T] if len(points) >= LEAST_ROWS else []
    if len(set(found)) <= 1 or (len(found) > 4 and found.count(None) < len(found) / 2):
        found = [None] * points.shape[1]
    if names and len(names) > 1:
        found = [kind or _by_name(name) for kind, name in zip(found, names, strict=True)]
    return found


def _by_name(name: str) -> str | None:
    return next(
        (kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, name, re.IGNORECASE)), None
    )


def _by_values(column: np.ndarray) -> str | None:
    low, high = float(column.min()), float(column.max())
    for first, last in ((low / ticks, high / ticks) for ticks in TICKS_PER_SECOND):
        if UNIX_TIMES[0] <= first and last <= min(UNIX_TIMES[1], first + LONGEST_RECORDING):
            return "a date"
    if low < 0 or (column != np.rint(column)).any():
        return None
    if YEARS[0] <= low and high <= YEARS[1]:
        return "a year"
    if YEARS[0] * 1e4 <= low and high <= YEARS[1] * 1e4 and (column % 1e4 <= 1231).all():
        return "a date"
    dense = DENSE * (high - low) < len(column) <= high - low + 1
    return "a row number" if dense and len(np.unique(column)) == len(column) else None
