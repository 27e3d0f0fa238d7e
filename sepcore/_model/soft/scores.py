"""Ways to score the components, each with a bound on its error. src_c/soft/primitives.h has the formulas.

A bound counts the roundings of each term: as a feature, as a parameter, and in every sum that it passes.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, FloatArray
from sepcore._model.soft.gaussians import Gaussians, Wide

ROUNDOFFS = {FLOAT32: 2.0**-24, FLOAT64: 2.0**-53}
ROUNDOFF = ROUNDOFFS[FLOAT64]
TINY = {FLOAT32: 2.0**-126, FLOAT64: 2.0**-1022}
# No feature weighs less in a row's size. That covers parameters that underflow, and rows that overflow.
LEAST_WEIGHT = {FLOAT32: 2.0**-80, FLOAT64: TINY[FLOAT64]}
# A noise scale is rounded, inverted and multiplied in, and may add a term.
GAIN_ROUNDINGS = 4


class Coordinates(NamedTuple):
    """As in `sepcore_stage`."""

    weights: FloatArray | None
    origins: FloatArray | None
    size_weights: FloatArray
    least_size: float
    has_long_rows: bool


class Bound(NamedTuple):
    root_error: float = 0
    gain_error: float = 1
    depth_error: float = 0
    error: float = 0
    shallowest: float = 0


class Scores(NamedTuple):
    """Each factor has a row of parameters for each component, or for each level of an axis."""

    form: str
    dtype: np.dtype[Any]
    coordinates: Coordinates
    bound: Bound
    factors: list[NDArray[Any]]
    whiteners: NDArray[Any] | None = None
    kinds: NDArray[np.int32] | None = None

    def error_near(self, g: Gaussians) -> float:
        """For linear scores: the bound at the means, if they are also the rows."""
        _, _, weights, least, _ = self.coordinates
        return least + (float((np.abs(g.means) @ weights).max()) if g.is_plain else least)


def shallowest(n_components: int) -> float:
    return 2 * math.log2(n_components) + 2


def coordinates_of(
    g: Gaussians,
    dtype: np.dtype[Any],
    sizes: FloatArray,
    least_size: float,
    weights: FloatArray | None = None,
    origins: FloatArray | None = None,
) -> Coordinates:
    """`sizes` and any `weights` are on the mixture's own coordinates."""
    sizes = sizes + LEAST_WEIGHT[dtype]
    least_size += TINY[dtype] * (1 + sum(sizes.tolist()))
    return on_features(g, dtype, Coordinates(weights, origins, sizes, least_size, False))


def on_features(g: Gaussians, dtype: np.dtype[Any], own: Coordinates) -> Coordinates:
    if g.is_plain:
        return own
    weights, origins, sizes, least_size, _ = own
    weights = g.projections if weights is None else weights @ g.projections
    origins = np.zeros(len(weights)) if origins is None else origins
    sizes = sizes @ np.abs(g.projections) + LEAST_WEIGHT[dtype]
    return Coordinates(weights, origins, sizes, least_size + TINY[dtype] * float(sizes.sum()), True)


def quadratic_scores(g: Gaussians, dtype: np.dtype[Any], later: int = 0) -> Scores:
    """For any covariances. The error grows with the distance from the mean, not from the origin."""
    r, roundoff = g.means.shape[1], ROUNDOFFS[dtype]
    parameters = np.column_stack([g.log2_peaks, g.means]).astype(dtype, "C")
    whiteners = np.ascontiguousarray(g.log2_whiteners[:, np.tri(r, dtype=bool)], dtype)
    # As floats, both the coordinate and the mean are rounded once more.
    shift = g.projection_error + (2 * roundoff if dtype == FLOAT32 else 0)
    steepest = np.sqrt((g.log2_whiteners**2).sum(axis=1)).max(axis=0).astype(float)
    relative = ((3 * r + 8 + GAIN_ROUNDINGS) * g.amplification + later) * roundoff + g.whitener_error
    is_finite = np.isfinite(parameters).all() and np.isfinite(whiteners).all()
    bound = Bound(1, 0, relative, g.peak_error if is_finite else math.inf, shallowest(len(parameters)))
    coordinates = coordinates_of(g, dtype, 2 * shift * steepest, 4 * TINY[dtype] * float(steepest.sum()))
    return Scores("quadratic", dtype, coordinates, bound, [parameters], whiteners, g.kinds)


class Lines(NamedTuple):
    """``peaks + gain * (offsets + slopes @ z)``. The errors are of each of the three."""

    peaks: FloatArray
    offsets: FloatArray
    slopes: FloatArray
    error: float
    offset_error: float
    slope_errors: FloatArray

    def scores(self, g: Gaussians, dtype: np.dtype[Any], has_gain: bool, later: int = 0) -> Scores:
        """The method adds the error of so many `later` roundings."""
        roundings = g.means.shape[1] + 4 + has_gain * GAIN_ROUNDINGS + later
        rounding = roundings * ROUNDOFFS[dtype] + g.projection_error
        columns = (
            [self.peaks, self.slopes, self.offsets] if has_gain else [self.peaks + self.offsets, self.slopes]
        )
        parameters = np.ascontiguousarray(np.column_stack(columns), dtype)
        steepest = np.abs(self.slopes).max(axis=0)
        least_size = self.offset_error + rounding * float(np.abs(self.offsets).max())
        coordinates = coordinates_of(g, dtype, self.slope_errors + rounding * steepest, least_size)
        error = self.error + rounding * float(np.abs(self.peaks).max()) + TINY[dtype] * float(steepest.sum())
        bound = Bound(error=error if np.isfinite(parameters).all() else math.inf)
        return Scores("linear", dtype, coordinates, bound, [parameters])


def lines_of(g: Gaussians) -> Lines:
    """With one covariance the squares cancel."""
    whitener: Wide = g.log2_whiteners[0]
    centre = g.means.mean(axis=0, dtype=np.longdouble)
    points = g.means - centre
    if g.is_diagonal:
        points *= whitener.diagonal()
    else:
        points = points @ whitener.T
    squares = np.einsum("kr,kr->k", points, points)
    slopes = (
        np.multiply(points, 2 * whitener.diagonal(), out=points) if g.is_diagonal else points @ (2 * whitener)
    )
    slope_errors = 2 * g.whitener_error * np.sqrt(squares.max() * (whitener**2).sum(axis=0))
    offset_error = float(slope_errors @ np.abs(centre) + g.whitener_error * squares.max())
    offsets = -squares - slopes @ centre
    return Lines(
        g.log2_peaks,
        offsets.astype(float),
        slopes.astype(float),
        g.peak_error,
        offset_error,
        slope_errors.astype(float),
    )
