"""The last resort: scores in whole numbers of any size, for rows that float64 cannot answer.

These are rows so far out, or with so little noise, that the scores which matter agree in their first digits.
"""

from __future__ import annotations

from fractions import Fraction
from math import lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._model.soft.gaussians import Gaussians

# Scores are natural logarithms, in units of 1 / ONE.
ONE = 2**64
# So far below the best score, the exponential is zero in float64.
NEGLIGIBLE = 800 * ONE
Integers = NDArray[np.object_]


def _integers(values: NDArray[Any]) -> tuple[Integers, int]:
    """Floats or fractions as numerators over one denominator."""
    ratios = [value.as_integer_ratio() for value in values.ravel().tolist()]
    common = lcm(*{denominator for _, denominator in ratios})
    numerators = [numerator * (common // denominator) for numerator, denominator in ratios]
    return np.array(numerators, object).reshape(values.shape), common


def _inverse(covariance: FloatArray) -> tuple[Integers, int]:
    """By Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix."""
    r = len(covariance)
    rows = np.array(
        [[Fraction(value) for value in row] for row in np.hstack([covariance, np.eye(r)]).tolist()]
    )
    for j in range(r):
        pivot = rows[j] / rows[j, j]
        rows -= np.outer(rows[:, j], pivot)
        rows[j] = pivot
    return _integers(rows[:, r:])


def _terms(scores: Integers) -> FloatArray:
    """The exponentials, scaled so that the largest is 1."""
    return np.exp(np.maximum(scores - scores.max(), -NEGLIGIBLE).astype(float) / float(ONE))


class Exact:
    """Each method takes one finite row."""

    def __init__(self, g: Gaussians) -> None:
        self.g = g
        self.projections, self.projection_scale = _integers(g.projections)
        self.means, self.mean_scale = _integers(g.means)
        inverses, scales = zip(*map(_inverse, g.covariances), strict=True)
        self.inverses, self.inverse_scales = np.array(inverses)[g.kinds], np.array(scales, object)[g.kinds]
        self.peaks = np.array([int(peak * ONE) for peak in g.peaks.astype(float).tolist()], object)

    def _scores(self, x: FloatArray) -> Integers:
        numerators, scale = _integers(x)
        scale *= self.projection_scale
        offsets = (self.projections @ numerators) * self.mean_scale - self.means * scale
        squares = ((self.inverses * offsets[:, None, :]).sum(axis=2) * offsets).sum(axis=1)
        return self.peaks - squares * ONE // (self.inverse_scales * (2 * (scale * self.mean_scale) ** 2))

    def posteriors(self, x: FloatArray) -> FloatArray:
        sums = np.bincount(self.g.classes, _terms(self._scores(x)), self.g.n_classes)
        return sums / sums.sum()

    def log_ratios(
        self, x: FloatArray, ones: NDArray[np.bool_], max_log: bool, largest: float
    ) -> list[float]:
        """`ones` (q, b) has each component's bits. A ratio beyond ±`largest` becomes that."""
        scores, limit, ratios = self._scores(x), int(largest) * ONE, []
        for is_one in ones.T:
            zero, one = scores[~is_one], scores[is_one]
            gap = min(max(zero.max() - one.max(), -limit), limit) / ONE
            ratios.append(gap if max_log else gap + np.log(_terms(zero).sum() / _terms(one).sum()))
        return ratios
