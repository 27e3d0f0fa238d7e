"""Columns that say when or where a row was recorded. A rule that leans on one fails on later rows.

The command line uses these tests too, so this module needs only NumPy.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

# Fewer rows are evenly spaced, or in one range, too often by chance. More than the most tell nothing new.
LEAST_ROWS, MOST_ROWS = 20, 2**16
YEARS = (1900, 2040)
# Seconds since 1970, from 1989 to 2039, and the units that clocks count them in.
UNIX_TIMES, TICKS_PER_SECOND = (6e8, 2.2e9), (1, 1e3, 1e6, 1e9)
# Twenty years. A column that covers more of that range is likelier a measurement that happens to lie in it.
LONGEST_RECORDING = 6.3e8
# Evenly strewn values exceed this statistic once in a hundred times.
KOLMOGOROV = 1.63
# A clock jitters, and rows get dropped. So a column is even if this share of its steps are within this share
# of the median step. Of the gaps between random readings, a sixth are.
EVEN_STEPS, JITTER = 0.6, 0.25
_NAMES = {
    "a year": r"(.*[\W_])?year",
    "a date": r"(.*[\W_])?(date|datetime|timestamp)",
    "a row number": r"(.*[\W_])?id|index|row([\W_]?(no|number))?",
}
_COUNTER_WORDS = {"id", "idx", "index", "row", "time", "timestamp", "elapsed", "date", "datetime", "unnamed"}


def rises_evenly(column: np.ndarray) -> bool:
    """Do the values rise from row to row in about equal steps, as those of a counter or a clock do?"""
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.diff(np.asarray(column[:MOST_ROWS], float))
        if len(steps) < LEAST_ROWS - 1 or not (steps > 0).all():
            return False
        usual = np.median(steps)
        return bool(np.mean(np.abs(steps - usual) <= JITTER * usual) >= EVEN_STEPS)


def names_a_counter(name: str | None) -> bool:
    """Is the name that of a counter or a clock, such as ``id`` or ``Time (s)``, or no name at all?"""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name or "")
    return not (name or "").strip() or not _COUNTER_WORDS.isdisjoint(map(str.lower, words))


def resemblances(points: np.ndarray, names: Sequence[str] | None) -> list[str | None]:
    """What each column looks like, if anything. Where all that vary look alike, they are the measurements."""
    points = points[:MOST_ROWS]
    varying = (points != points[0]).any(axis=0)
    named = list(map(names_a_counter, names)) if names else [False] * points.shape[1]
    found = [
        _by_values(*pair) if len(points) >= LEAST_ROWS else None for pair in zip(points.T, named, strict=True)
    ]
    kinds = [kind for kind, varies in zip(found, varying, strict=True) if varies]
    if len(set(kinds)) <= 1 or (len(kinds) > 4 and kinds.count(None) < len(kinds) / 2):
        found = [None] * points.shape[1]
    if names and len(names) > 1:
        found = [kind or _by_name(name) for kind, name in zip(found, names, strict=True)]
    return found


def _by_name(name: str) -> str | None:
    return next(
        (kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, name, re.IGNORECASE)), None
    )


def _by_values(column: np.ndarray, is_named: bool) -> str | None:
    in_order, column = (column[1:] >= column[:-1]).all(), np.sort(column)
    low, high = float(column[0]), float(column[-1])
    for first, last in ((low / ticks, high / ticks) for ticks in TICKS_PER_SECOND):
        if UNIX_TIMES[0] <= first and last <= min(UNIX_TIMES[1], first + LONGEST_RECORDING):
            # Shuffled times fill their range evenly, by Kolmogorov's test. Readings crowd round their levels.
            misfit = np.abs(column - np.linspace(low, high, len(column))).max()
            if in_order or is_named or misfit * len(column) ** 0.5 < KOLMOGOROV * (high - low):
                return "a date"
    whole = low >= 0 and (column == np.rint(column)).all()
    if whole and YEARS[0] <= low and high <= YEARS[1]:
        return "a year"
    if whole and YEARS[0] * 1e4 <= low and high <= YEARS[1] * 1e4 and (column % 1e4 <= 1231).all():
        return "a date"
    # A clock may pause, but so may sorted readings that lie in levels. Only a name tells those apart.
    if rises_evenly(column) and (
        is_named or high / 2 - low / 2 < 0.75 * len(column) * np.median(np.diff(column))
    ):
        return "a row number" if whole and high - low < 2 * len(column) else "a counter or clock"
    return None
