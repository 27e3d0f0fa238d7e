"""Are the classes what a nearest-mean rule assumes: Gaussian clusters of one width?"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.problem import FALSE_ALARMS
from sepcore._fit.common.grids.sample import Sample, group_means

# Normal noise has a kurtosis of 3, and uniform noise 1.8. Above this it counts as bell-shaped...
BELL_KURTOSIS = 2.6
# ...and n normal rows fall short of 3·exp(−this / √n) less than once in a hundred times.
KURTOSIS_CHANCE = 3.4
# Classes differ in width only if by more than this share.
ALIKE = 0.1


@dataclass(frozen=True)
class Diagnosis:
    abrupt: bool  # the classes end at edges, or overlap far less than Gaussians would
    unequal: bool  # they differ in width
    excess: bool  # the rule errs more often than Gaussians would

    @classmethod
    def of(cls, grid: Grid, typical: Sample, errors: float, expected: float) -> Diagnosis:
        """`typical` are the rows but strays. The rule makes `errors`, and Gaussians `expected` ones."""
        projected = typical.at(grid.project(typical.points).T)
        # Three standard deviations of a count, and what a slight misfit would make of many rows.
        allowed = 3 * np.sqrt(expected) + expected / 4
        abrupt = _has_edges(projected, errors == 0 and grid.n_cuts > 1) or errors < expected - allowed
        return cls(abrupt, _is_unequal(projected), errors > expected + allowed + 2)


def _residuals(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    means = group_means(sample.labels, sample.n_classes, sample.weights, sample.points)
    return means, sample.points - means[sample.labels]


def _has_edges(sample: Sample, in_doubt: bool) -> bool:
    """Where many edges would each rest on a few rows, the means get the benefit of the doubt."""
    squares = _residuals(sample)[1] ** 2
    variances = np.average(squares, axis=0, weights=sample.weights)
    if not (variances > 1e-20).all():
        return len(sample) > sample.n_classes  # A class that is one point has no edge but its mean.
    kurtosis = np.mean(np.average(squares**2, axis=0, weights=sample.weights) / variances**2)
    doubtful = 3 * np.exp(-KURTOSIS_CHANCE / np.sqrt(sample.total * sample.n_features))
    return bool(kurtosis < (min(BELL_KURTOSIS, doubtful) if in_doubt else BELL_KURTOSIS))


def _is_unequal(sample: Sample) -> bool:
    """Levene's test, along each feature."""
    widths, deviations = _residuals(sample.at(np.abs(_residuals(sample)[1])))
    mean = sample.class_weights @ widths / sample.total
    differences = sample.class_weights @ (widths - mean) ** 2
    chance = np.average(deviations**2, axis=0, weights=sample.weights) * sample.total
    chance *= chdtri(sample.n_classes - 1, FALSE_ALARMS) / max(sample.total - 2 * sample.n_classes, 1)
    return bool((differences > chance + sample.total * (ALIKE * mean) ** 2 + 1e-20).any())
