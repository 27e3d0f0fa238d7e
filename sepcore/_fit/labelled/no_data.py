"""No-data codes, like 9.9e37 or −999, and wild glitches. They shape a rule only if they tell the class."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri, rel_entr

from sepcore._base.checks import FloatArray
from sepcore._fit.common.grids.problem import FALSE_ALARMS, ROWS_PER_PARAMETER
from sepcore._fit.common.grids.sample import Sample

# No heavy tail lies this many times its width beyond a feature's range.
WILD = 30


def without_codes(
    rows: Sample, ranges: FloatArray, rng: np.random.Generator
) -> tuple[Sample, np.ndarray, np.ndarray]:
    """The rows to learn from; which of them have no code; and which of `rows` had one that tells nothing.

    The latter are left out. If too few would remain, of all rows or of a class, a code is replaced instead by
    the reading of another row of its class (hot-deck imputation).
    """
    telling, spoilt = np.zeros((2, len(rows)), bool)
    idle = {}
    for at in np.flatnonzero(
        (rows.points.min(axis=0) < ranges[:, 0]) | (rows.points.max(axis=0) > ranges[:, 1])
    ):
        if (coded := _codes(rows.points[:, at], *ranges[at])).any():
            if _tell_the_class(coded, rows):
                telling |= coded
            else:
                spoilt, idle[at] = spoilt | coded, coded
    if not idle:
        return rows, ~telling, spoilt
    left = np.bincount(rows.labels[~spoilt], minlength=rows.n_classes)
    scarce = left.sum() < np.clip(len(rows) / 2, rows.n_features, ROWS_PER_PARAMETER * rows.n_features)
    kept = ~spoilt | scarce | (left == 0)[rows.labels]
    sound = rows.take(kept)
    for at, coded in idle.items():
        for label in np.unique(rows.labels[coded & kept]):
            own = rows.labels == label
            donors = rows.points[~coded & own if (~coded & own).any() else ~coded, at]
            gaps = (coded & own)[kept]
            sound.points[gaps, at] = rng.choice(donors, np.count_nonzero(gaps))
    return sound, ~telling[kept], spoilt


def _codes(column: FloatArray, low: float, high: float) -> np.ndarray:
    """Of the values outside the range, those that are wild, or that rows which otherwise differ share."""
    coded = (column < low) | (column > high)
    values, places, counts = np.unique(column[coded], return_inverse=True, return_counts=True)
    with np.errstate(over="ignore"):
        wild = np.maximum(low - values, values - high) > WILD * (high - low)
    coded[coded] = (wild | (counts > 1))[places]
    return coded


def _tell_the_class(coded: np.ndarray, rows: Sample) -> bool:
    """By the G-test; or because the classes that have them have nothing else."""
    table = np.bincount(2 * rows.labels + coded, rows.counted.weights, 2 * rows.n_classes).reshape(-1, 2)
    statistic = 2 * rel_entr(table, np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()).sum()
    return (
        statistic > chdtri(max(len(table) - 1, 1), FALSE_ALARMS / rows.n_features) or not table.prod(1).any()
    )
