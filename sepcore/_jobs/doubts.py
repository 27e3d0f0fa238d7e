"""The rows whose label is in doubt, and why."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from sepcore._model.base import Model, classifier_of, outputs_of
from sepcore._model.partition import Partition

MISSING = "with a missing value"
FAR = "far outside the training range"
IN_MARGIN = "within a margin"
# Only a partition made by hand ends anywhere.
UNSUPPORTED = "within a margin or beyond the outer boundaries"
UNSURE = "below the minimum probability"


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
            inside = cells.contains(matrix, workers=workers, nan_policy="propagate")
            found[UNSUPPORTED if has_ends else IN_MARGIN] = ~inside
        if self.min_probability is not None and (outputs := outputs_of(model)):
            probabilities = outputs.evaluate(matrix, workers=workers, nan_policy="propagate")
            found[UNSURE] = probabilities.max(axis=1) < self.min_probability
        return found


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
