"""Whether a column is quantised, and with what step. Ties say nothing until their cause is known."""

from __future__ import annotations

import math

import numpy as np
from scipy.ndimage import grey_opening

# Values this close, relative to their usual size, differ by floating-point rounding alone.
ROUNDING = 1e-12
# After a subtraction, errors are taken for rounding if the last decimal place is so many times as large.
CANCELLATION = 500
# Gaps within this factor may be one step that was rounded again. Of a continuum's neighbouring gaps, under
# a quarter are so alike.
ALIKE = 1.6
# A gap of fewer steps than this holds at most two missing codes, and so belongs to the quantiser.
MISSING_CODES = 3.5
# Values so many steps apart are not neighbouring codes on a meter's coarser range.
FAR_CODES = 10
# The steps of a column are read from this many of its rows.
SAMPLED_ROWS = 2**14


def distinct_values(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and the weight of each."""
    if weights is None:
        weights = np.ones(len(values))
    if (values[1:] > values[:-1]).all():
        return values, weights
    heavy = np.flatnonzero(weights != 1)
    if len(heavy) > len(values) / 8 or weights.min() < 1:
        order = np.argsort(values)
        values = values[order]
        return _merged(values, weights[order], values[1:] != values[:-1])
    # Values sort several times faster without their weights.
    ordered = np.sort(values)
    ordered, counts = _merged(ordered, np.ones(len(values)), ordered[1:] != ordered[:-1])
    np.add.at(counts, np.searchsorted(ordered, values[heavy]), weights[heavy] - 1)
    return ordered, counts


def without_rounding(
    values: np.ndarray, weights: np.ndarray, one: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Merge distinct values that differ only as 0.3 and 0.1 + 0.2 do, or as differences of timestamps.

    `one` is what the user's 1 has become in their units.
    """
    low, high = values[len(values) // 4], values[3 * len(values) // 4]
    # Rows with a large offset may differ in nothing but their last digits.
    tolerance = min(ROUNDING * max(abs(low), abs(high)), 1e-6 * high - 1e-6 * low)
    values, weights = _merged(values, weights, values[1:] > values[:-1] + tolerance)
    # Subtraction leaves the last bits of larger floats: a short binary fraction, far below the last decimal.
    least = float(np.diff(values).min()) / one if 2 < len(values) < weights.sum() else 0.0
    if 1e-20 < least < 1 and (64 * math.frexp(least)[0]).is_integer():
        for step in one / 10.0 ** np.arange(-math.log10(least * CANCELLATION)):
            if all(
                np.abs((some / step + 0.5) % 1 - 0.5).max() < 1 / CANCELLATION
                for some in (values[:64], values)
            ):
                rounded = np.rint(values / step) * step
                return _merged(rounded, weights, rounded[1:] > rounded[:-1])
    return values, weights


def _merged(values: np.ndarray, weights: np.ndarray, apart: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if apart.all():
        return values, weights
    firsts = np.flatnonzero(np.r_[True, apart])
    return values[firsts], np.add.reduceat(weights, firsts)


def column_steps(points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each column's usual step, or zero if it is no quantised reading.

    A continuum has no step, even with copied rows. Nor has a column of one or two values, such as a flag.
    """
    rows = slice(None, None, len(points) // SAMPLED_ROWS + 1)
    found = np.zeros(points.shape[1])
    for at, column in enumerate(points[rows].T):
        values, counts = without_rounding(
            *distinct_values(column, None if weights is None else weights[rows])
        )
        steps = steps_between(values, counts) if len(values) > 2 else None
        if steps is not None:
            filled = np.cumsum(counts[1:])
            found[at] = steps[np.searchsorted(filled, filled[-1] / 2)]
    return found


def steps_between(values: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """The quantiser's step at each gap between distinct values, or None if they are those of a continuum."""
    with np.errstate(all="ignore"):
        gaps = np.diff(values)
        if _are_quiet_levels(gaps):
            return np.full(len(gaps), gaps.min())
        # A gap tells of the step as far as both of its values are well filled.
        trust = np.minimum(counts[:-1], counts[1:])
        trust = trust / trust.sum()
        # A step recurs, so the very least gaps are passed over: a mean may have been put between two codes.
        rank = min(max(len(gaps) // 8, 1), len(gaps) - 1)
        is_whole = gaps.min() == 1 and (values == np.rint(values)).all()
        least = 1.0 if is_whole else np.partition(gaps, rank)[rank]
        steps = np.maximum(least, _last_digits(values))
        multiples = gaps / steps
        on_lattice = np.abs(gaps / least - np.rint(gaps / least).clip(1)) < 0.02
        is_lattice = trust @ on_lattice > 0.9 and trust @ (multiples < MISSING_CODES) > 1 / 3
        # Codes that were rounded again, or put on a curved scale, have gaps much like their neighbours'.
        steady = np.maximum(gaps[:-1], gaps[1:]) < ALIKE * np.minimum(gaps[:-1], gaps[1:])
        if is_lattice or np.minimum(trust[:-1], trust[1:]) @ (2.0 * steady - 1) > 0:
            # The step may change along the scale, as when a meter switches its range.
            return np.maximum(steps, grey_opening(gaps, 5, mode="mirror"))
    return None


def _are_quiet_levels(gaps: np.ndarray) -> bool:
    """Are the values on a lattice, and far apart but for more neighbouring codes than chance would give?

    Levels whose noise is less than a step look so. Most take one code, and some take two.
    """
    multiples = gaps / gaps.min()
    is_wide = multiples > FAR_CODES
    if not is_wide.any() or np.abs(multiples - np.rint(multiples)).max() > 1e-3:
        return False
    beside_wide = np.count_nonzero(
        (multiples < 1.5) & (np.r_[is_wide[1:], False] | np.r_[False, is_wide[:-1]])
    )
    return bool(beside_wide > max(1, 4 * len(gaps) / np.median(multiples[is_wide])))


def _last_digits(values: np.ndarray) -> np.ndarray | float:
    """At each gap, the worth of the last place, if the values have few significant digits."""
    sizes = np.abs(values).clip(1e-290)
    leading = 10 ** np.floor(np.log10(sizes) + 1e-7)
    for places in range(1, 7):
        digits = (sizes / leading)[:: len(sizes) // SAMPLED_ROWS + 1] * 10**places
        # Single precision holds decimals only to its own last bit.
        if (np.abs(digits - np.rint(digits)) <= (1e-7 * digits).clip(max=0.01)).all():
            worth = np.minimum(leading[:-1], leading[1:]) / 10**places
            # Readings close around a large round number all pass for that number.
            return worth if (np.diff(values) > worth / 2).all() else 0.0
    return 0.0
