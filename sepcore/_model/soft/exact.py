"""The last resort: scores in decimals with as many digits as they need, for rows that float64 cannot answer.

These are rows so far out, or with so little noise, that the scores which matter agree in their first digits.
"""

from __future__ import annotations

import math
from decimal import MAX_PREC, Context, Decimal, localcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._model.soft.gaussians import Gaussians

# Beyond a score's whole part: 20 digits for the worst covariance that is not singular, and 16 for the result.
SPARE_DIGITS = 36
FEWEST_DIGITS = 64
Decimals = NDArray[np.object_]


def _context(digits: int) -> Any:
    return localcontext(Context(digits, "ROUND_HALF_EVEN", -999_999, 999_999, traps=[]))


def _decimals(values: NDArray[Any]) -> Decimals:
    return np.array([Decimal.from_float(value) for value in values.ravel().tolist()]).reshape(values.shape)


def _terms(scores: Decimals) -> FloatArray:
    """The exponentials, scaled so that the largest is 1."""
    return np.exp((scores - scores.max()).astype(float))


class Exact:
    """Each method takes one finite row and its noise scale."""

    def __init__(self, g: Gaussians) -> None:
        self.g, self.means, self.peaks = g, _decimals(g.means), _decimals(g.peaks)
        self.projections = None if g.is_plain else _decimals(g.projections)
        self.factors: dict[int, Decimals] = {}

    def _factors(self, digits: int) -> Decimals:
        """Each covariance as L D Lᵀ, with D on the diagonal and L below it."""
        if digits not in self.factors:
            factors = _decimals(self.g.covariances)
            for j in range(0 if self.g.is_diagonal else factors.shape[1]):
                weighted = factors[:, j, :j] * factors.diagonal(0, 1, 2)[:, :j]
                factors[:, j:, j] -= (factors[:, j:, :j] * weighted[:, None]).sum(axis=2)
                factors[:, j + 1 :, j] /= factors[:, j, j, None]
            self.factors[digits] = factors
        return self.factors[digits]

    def _scores(self, x: FloatArray, noise_scale: float) -> Decimals:
        """Natural logarithms, less the largest."""
        with _context(MAX_PREC):
            offsets = (
                _decimals(x) if self.projections is None else self.projections @ _decimals(x)
            ) - self.means
        digits, kinds = FEWEST_DIGITS, self.g.kinds
        while True:
            with _context(digits):
                factors, white = self._factors(digits), +offsets
                for j in range(1, 0 if self.g.is_diagonal else white.shape[1]):
                    white[:, j] -= (factors[kinds, j, :j] * white[:, :j]).sum(axis=1)
                squares = (white * white / factors.diagonal(0, 1, 2)[kinds]).sum(axis=1) / (
                    2 * Decimal(noise_scale)
                )
                needed = squares.max().adjusted() + SPARE_DIGITS if squares.max() else 0
                if needed <= digits:
                    return self.peaks - squares - (self.peaks - squares).max()
            digits = 1 << needed.bit_length()

    def posteriors(self, x: FloatArray, noise_scale: float) -> FloatArray:
        sums = np.bincount(
            self.g.classes, np.exp(self._scores(x, noise_scale).astype(float)), self.g.n_classes
        )
        return sums / sums.sum()

    def log_ratios(
        self, x: FloatArray, noise_scale: float, ones: NDArray[np.bool_], max_log: bool, scale: float
    ) -> list[float]:
        """`ones` has each component's bits. One side holds the largest score, 0, so nothing cancels."""
        scores, ratios = self._scores(x, noise_scale), []
        with _context(FEWEST_DIGITS):
            for is_one in ones.T:
                zero, one = scores[~is_one], scores[is_one]
                rest = 0 if max_log else math.log(_terms(zero).sum() / _terms(one).sum())
                ratios.append(float((zero.max() - one.max() + Decimal(rest)) * Decimal(scale)))
        return ratios
