"""Three ways to score the components, each with a bound on its error. src_c/soft_types.h has the formulas.

A score is the base-2 logarithm of a component's weight times its density, up to a term that all share.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT64, FloatArray
from sepcore._model.soft.factoring import find_levels
from sepcore._model.soft.gaussians import WIDE_ROUNDOFF, Gaussians, Wide

ROUNDOFF = 2.0**-53
LOG2_E = 1 / np.log(np.longdouble(2))
# Means that were rounded to float32 still make a grid. Beyond this share of the scores, a misfit is real.
LARGEST_MISFIT = 1e-5
# Grids with larger scores are left to the general methods, which spares their tables from overflow.
LARGEST_SCORE = 1e100


class Factor(NamedTuple):
    """One row of parameters for each component, or for each level of an axis."""

    parameters: NDArray[Any]
    n_dims: int


@dataclass(frozen=True)
class Scores:
    """A component's score adds one score from each factor. The factors take the projections in turn."""

    projections: FloatArray
    factors: tuple[Factor, ...]
    # For each factor, the row of its parameters that each component uses.
    levels: NDArray[np.intp]
    is_quadratic: bool
    # A row's own error is ``error_weights @ abs(x)``.
    error_weights: FloatArray
    error: float


class Sides(NamedTuple):
    """As `sepcore_bits`. `ones` has the same bits, by level."""

    columns: NDArray[np.int32]
    n_zeros: NDArray[np.int32]
    components: NDArray[np.int32]
    ones: NDArray[np.bool_]


def sides_of(scores: Scores, ones: NDArray[np.bool_]) -> list[Sides]:
    """For each factor, the bits that depend on it alone."""
    sides = []
    for levels, factor in zip(scores.levels, scores.factors, strict=True):
        by_level = np.empty((len(factor.parameters), ones.shape[1]), bool)
        by_level[levels] = ones
        columns = np.flatnonzero((by_level[levels] == ones).all(axis=0))
        own = by_level[:, columns]
        components = np.array([np.argsort(bit, kind="stable").astype(np.int32) for bit in own.T], np.int32)
        sides.append(
            Sides(columns.astype(np.int32), (~own).sum(axis=0, dtype=np.int32), components.ravel(), own)
        )
    return sides


def _doubles(values: Wide | FloatArray) -> FloatArray:
    return np.ascontiguousarray(values, np.float64)


def _one_factor(
    g: Gaussians, parameters: Wide, dtype: np.dtype[Any], is_quadratic: bool, weights: Wide, error: float
) -> Scores:
    rounded = np.ascontiguousarray(parameters, dtype)
    # This covers parameters that underflow, and makes the error large wherever a projection overflows.
    weights = weights + np.finfo(dtype).tiny * (1 + np.abs(g.projections).sum(axis=0))
    factor, levels = Factor(rounded, g.means.shape[1]), np.arange(len(parameters))[None]
    error = error if np.isfinite(rounded).all() else np.inf
    return Scores(_doubles(g.projections), (factor,), levels, is_quadratic, _doubles(weights), error)


def quadratic_scores(g: Gaussians, dtype: np.dtype[Any]) -> Scores:
    """For any covariances. The error grows with the distance from the mean, not from the origin."""
    (r, d), roundoff = g.projections.shape, float(np.finfo(dtype).eps) / 2
    whiteners = g.whiteners * np.sqrt(LOG2_E / 2)
    rows, columns = np.tril_indices(r)
    parameters = np.column_stack([g.peaks * LOG2_E, g.means, whiteners[:, rows, columns][g.kinds]])
    sizes = np.abs(g.projections)
    is_plain = (np.count_nonzero(sizes, axis=1) == 1) & (sizes.max(axis=1) == 1)
    # As floats, both the coordinate and the mean are rounded once more.
    shifts = np.where(is_plain, 0, (d + 1) * ROUNDOFF) + (2 * roundoff if roundoff > ROUNDOFF else 0)
    steepest = np.sqrt((whiteners**2).sum(axis=1)).max(axis=0)
    error = (3 * r + 8) * roundoff * g.amplification + _wide_error(g)
    return _one_factor(g, parameters, dtype, True, 2 * shifts * steepest @ sizes, error)


def _wide_error(g: Gaussians) -> float:
    """The relative error of what is derived from a covariance, before it is rounded to float64."""
    return 4 * (g.means.shape[1] + 2) * WIDE_ROUNDOFF * g.amplification**2


class Lines:
    """With one covariance the squares cancel, which leaves ``offsets + slopes @ projections @ x``."""

    def __init__(self, g: Gaussians) -> None:
        self.g, whitener = g, g.whiteners[0]
        centre = g.means.mean(axis=0, dtype=np.longdouble)
        self.points = (g.means - centre) @ whitener.T
        squares = (self.points**2).sum(axis=1)
        self.slopes = self.points @ whitener * LOG2_E
        self.offsets = (g.peaks - squares / 2) * LOG2_E - self.slopes @ centre
        slope_errors = _wide_error(g) * np.sqrt(squares.max() * (whitener**2).sum(axis=0))
        self.error_weights = slope_errors @ np.abs(g.projections)
        self.error = slope_errors @ np.abs(centre) + _wide_error(g) * (squares - g.peaks).max()

    def _rounding(self, dtype: np.dtype[Any]) -> float:
        """Of a term: in its projection, as a parameter, and in the score."""
        r, d = self.g.projections.shape
        return (d + 1) * ROUNDOFF + (r + 3) * float(np.finfo(dtype).eps) / 2

    def scores(self, dtype: np.dtype[Any]) -> Scores:
        sizes = np.abs(self.slopes).max(axis=0) @ np.abs(self.g.projections)
        weights = self.error_weights + self._rounding(dtype) * sizes
        error = float(self.error + self._rounding(dtype) * np.abs(self.offsets).max())
        return _one_factor(self.g, np.column_stack([self.offsets, self.slopes]), dtype, False, weights, error)

    def factored(self) -> Scores | None:
        """One factor for each axis, if the components form a grid. What does not fit counts as error."""
        levels = find_levels(_doubles(self.points))
        if levels is None:
            return None
        axes = [self._axis(along) for along in levels]
        directions = np.array([direction for direction, _ in axes])
        projections = _doubles(directions @ self.g.projections)
        misfit, sizes = np.column_stack([self.offsets - self.offsets.mean(), self.slopes]), 0
        for along, (direction, parameters) in zip(levels, axes, strict=True):
            terms = np.column_stack([parameters[:, 0], parameters[:, 1:] * direction])
            misfit, sizes = misfit - terms[along], sizes + np.abs(terms).max(axis=0)
        misfit = np.abs(misfit).max(axis=0)
        reach = np.r_[1, np.abs(self.g.means).max(axis=0)]
        rising = all((np.diff(parameters[:, 1]) > 0).all() for _, parameters in axes)
        if not (rising and misfit @ reach <= LARGEST_MISFIT * (1 + sizes @ reach) < LARGEST_SCORE):
            return None
        errors = misfit + self._rounding(FLOAT64) * sizes
        weights = self.error_weights + errors[1:] @ np.abs(self.g.projections) + np.finfo(float).tiny
        factors = tuple(Factor(parameters, 1) for _, parameters in axes)
        return Scores(projections, factors, levels, False, _doubles(weights), float(self.error + errors[0]))

    def _axis(self, along: NDArray[np.intp]) -> tuple[Wide, FloatArray]:
        """A direction, and the offset and the slope of each level: the averages over the other axes."""
        by_level = np.argsort(along, kind="stable").reshape(along.max() + 1, -1)
        offsets = self.offsets[by_level].mean(axis=1) - self.offsets.mean()
        slopes = self.slopes[by_level].mean(axis=1)
        direction = slopes[-1] - slopes[0]
        # Lengths are taken in units of the noise, so that the units of the coordinates do not matter.
        dual = self.g.covariances[0] @ direction
        return direction, _doubles(np.column_stack([offsets, slopes @ dual / (direction @ dual)]))
