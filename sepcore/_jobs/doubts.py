"""The rows whose label is in doubt, and why."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from sepcore._model.base import Model, classifier_of, outputs_of
from sepcore._model.partition import Partition, cell_classes

MISSING = "with a missing value"
FAR = "far outside the training range"
IN_MARGIN = "within a margin"
# Only a partition made by hand ends anywhere.
UNSUPPORTED = "within a margin or beyond the outer boundaries"
UNSURE = "below the minimum probability"

# A row within the margins of k cuts touches 2^k cells. Past so many cuts it is doubtful without a look.
_MOST_NEAR_CUTS = 8
_ROWS_AT_ONCE = 1 << 13


def cells_of(model: Model) -> Partition | None:
    """The partition that gives the model's labels. A mixture has none."""
    classifier = classifier_of(model)
    return classifier if isinstance(classifier, Partition) else None


@dataclasses.dataclass(frozen=True)
class NoCalls:
    """Which rows get no label: with `doubtful`, those far outside or within a margin; and the unsure."""

    doubtful: bool = False
    min_probability: float | None = None

    def find(self, model: Model, matrix: np.ndarray, workers: int | None = None) -> dict[str, np.ndarray]:
        """The rows of each cause, which may overlap. Those far outside are always found."""
        found = {}
        if (far := _far_outside(classifier_of(model), matrix)) is not None:
            found[FAR] = far
        if self.doubtful and (cells := cells_of(model)):
            has_ends = any(np.isfinite(axis[[0, -1]]).any() for axis in cells.boundaries)
            found[UNSUPPORTED if has_ends else IN_MARGIN] = _near_another_label(cells, matrix, workers)
        if self.min_probability is not None and (outputs := outputs_of(model)):
            probabilities = outputs.evaluate(matrix, workers=workers, nan_policy="propagate")
            found[UNSURE] = probabilities.max(axis=1) < self.min_probability
        return found


def _near_another_label(partition: Partition, matrix: np.ndarray, workers: int | None) -> np.ndarray:
    """The rows outside the support, except where only cells of their own label meet.

    A cut runs through the whole space, so one that parts two clusters may pass through a third.
    """
    doubtful = ~partition.contains(matrix, workers=workers, nan_policy="propagate")
    suspects = np.flatnonzero(doubtful)
    suspects = suspects[np.isfinite(matrix[suspects]).all(axis=1)]
    for start in range(0, len(suspects), _ROWS_AT_ONCE):
        rows = suspects[start : start + _ROWS_AT_ONCE]
        doubtful[rows] = _touches_another_label(partition, matrix[rows])
    return doubtful


def _touches_another_label(partition: Partition, X: np.ndarray) -> np.ndarray:
    own, classes = partition.assign(X).astype(np.intp), cell_classes(partition)
    intervals = np.array(np.unravel_index(own, partition.shape))
    # Along each axis, -1 or 1 towards a cut whose margin holds the row.
    steps = np.zeros_like(intervals)
    with np.errstate(all="ignore"):
        for axis, z in enumerate(partition.projections @ X.T):
            edges, margin, at = partition.boundaries[axis], partition.margin[axis], intervals[axis]
            steps[axis] = np.select([z <= edges[at] + margin, z >= edges[at + 1] - margin], [-1, 1])
    beyond, n_near = intervals + steps, np.count_nonzero(steps, axis=0)
    # A row that rounding has left near no cut keeps the exact verdict.
    touches = (n_near == 0) | (n_near > _MOST_NEAR_CUTS)
    touches |= ((beyond < 0) | (beyond == np.array(partition.shape)[:, None])).any(axis=0)
    rows = np.flatnonzero(~touches)
    cells, stride = own[rows], partition.labels.size
    for axis, size in enumerate(partition.shape):
        stride, near = stride // size, steps[axis, rows] != 0
        cells = np.concatenate([cells, cells[near] + stride * steps[axis, rows[near]]])
        rows = np.concatenate([rows, rows[near]])
    touches[rows[classes[cells] != classes[own[rows]]]] = True
    return touches


def _far_outside(classifier: Any, matrix: np.ndarray) -> np.ndarray | None:
    """The rows, if any, beyond the training range by more than its width, in a feature that is used."""
    if classifier.feature_range is None:
        return None
    low, high = classifier.feature_range.T
    with np.errstate(over="ignore"):
        low, high = low - (high - low), high + (high - low)
    suspect = (np.fmin.reduce(matrix) < low) | (np.fmax.reduce(matrix) > high)
    if (projections := classifier.projections) is not None:
        cells = cells_of(classifier)
        suspect &= projections[np.array(cells.shape) > 1 if cells else slice(None)].any(axis=0)
    if not suspect.any():
        return None
    values = matrix[:, suspect]
    return ((values < low[suspect]) | (values > high[suspect])).any(axis=1)
