"""What every learner puts on its model besides the rule: the features' names, range and units."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.common.grids.sample import Sample
from sepcore._model.features import as_feature_names
from sepcore._runner.rows import as_rows, column_names

# A glitch lies beyond a gap that is this many times as wide as all the values on the near side.
GAP = 2.0
# At most this share of a column's distinct values, at each end, can be glitches; or two, if that is more.
MOST_GLITCHES = 0.05
# So many distinct values close together are a level, however far away. A no-data code is one value.
LEAST_LEVEL = 5
# The bulk of a column is found on this many rows.
SAMPLED_ROWS = 2**14


def remembered(
    X: Any, points: FloatArray, weights: FloatArray | None = None, labels: np.ndarray | None = None
) -> dict[str, Any]:
    """The keywords for a model that was fitted to X, whose rows are `points`. See `feature_range`."""
    return {
        "feature_names": as_feature_names(column_names(X), points.shape[1]),
        "feature_range": feature_range(points, weights, labels),
        "units": as_rows(X).units,
    }


def feature_range(
    points: np.ndarray, weights: FloatArray | None = None, labels: np.ndarray | None = None
) -> FloatArray:
    """Each feature's least and greatest value, shape (d, 2), glitches and no-data codes aside.

    Rows of weight 0 are no rows. `labels` number the classes: a class that lies far out is no glitch.
    """
    kept = slice(None) if weights is None or weights.all() else weights > 0
    labels = None if labels is None else labels[kept]
    return np.array([_column_range(np.ascontiguousarray(column[kept], float), labels) for column in points.T])


def within(points: np.ndarray, ranges: FloatArray) -> np.ndarray:
    """Which rows lie in a `feature_range`; of the rows that it came from, those that are not glitches."""
    inside = np.ones(len(points), bool)
    for column, (low, high) in zip(points.T, ranges, strict=True):
        inside &= (low <= column) & (column <= high)
    return inside


def without_glitches(sample: Sample) -> Sample:
    sound = within(sample.points, feature_range(sample.points, labels=sample.labels))
    return sample.take(sound) if sound.any() and not sound.all() else sample


def _column_range(column: FloatArray, labels: np.ndarray | None) -> tuple[float, float]:
    least, greatest = float(column.min()), float(column.max())
    # An odd stride, since rows often come in cycles whose length is a power of two.
    values = np.unique(column[:: len(column) // SAMPLED_ROWS | 1])
    trimmed = max(int(MOST_GLITCHES * len(values)), min(len(values) // 5, 2))
    low, high = float(values[trimmed]), float(values[-1 - trimmed])
    if not trimmed or max(greatest - high, low - least) <= GAP * (high - low):
        return least, greatest
    top = _last_real(column, labels, low, high)
    return -_last_real(-column, labels, -top, -low), top


def _last_real(column: FloatArray, labels: np.ndarray | None, low: float, high: float) -> float:
    """Walk up from `high`, across each gap that is narrow or has a level or a class just beyond it."""
    beyond = column > high
    values = np.append(high, np.unique(column[beyond]))
    with np.errstate(over="ignore"):
        gaps = np.diff(values)
        starts = np.flatnonzero(gaps > GAP * (values[:-1] - low)) + 1
    for start, stop in zip(starts, [*starts[1:], len(values)], strict=False):
        group = values[start:stop]
        # Glitches scatter about as widely as they are far away.
        if len(group) >= LEAST_LEVEL and GAP * (group[len(group) * 3 // 4] - group[0]) < gaps[start - 1]:
            continue
        if labels is not None:
            rows = np.bincount(labels)
            far = np.bincount(labels[column >= group[0]], minlength=len(rows))
            here = np.bincount(labels[(column >= group[0]) & (column <= group[-1])], minlength=len(rows))
            if ((here > 1) & (2 * far > rows)).any():
                continue
        return float(values[start - 1])
    return float(values[-1])
