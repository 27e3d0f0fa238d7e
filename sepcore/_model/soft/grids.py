"""A mixture whose components form a grid, which is scored one axis at a time."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT64, FloatArray
from sepcore._kernels.axis import Locator
from sepcore._kernels.soft import Levels
from sepcore._kernels.soft_grids import Lattice
from sepcore._model.soft.gaussians import Gaussians
from sepcore._model.soft.scores import (
    GAIN_ROUNDINGS,
    ROUNDOFF,
    ROUNDOFFS,
    Bound,
    Coordinates,
    Lines,
    Scores,
    coordinates_of,
    projection_error,
    shallowest,
)

# Means and weights that were rounded to float32 still make a grid. Beyond this share, a misfit is real.
LARGEST_MISFIT = 1e-5
# Grids whose whitened size is out of this range are left to the general stages, so nothing here overflows.
RADII = 1e-50, 1e50
LN_2 = math.log(2)


class Axis(NamedTuple):
    """An axis of the grid, the columns that depend on it, and their bits at each level."""

    number: int
    columns: list[int]
    ones: NDArray[np.bool_]


class Grid:
    """Along axis a the coordinate is ``weights[a] @ z + origins[a]``, and a level scores as a distance.

    A row's whitened distance from the centre is at most its size, ``norms @ |z| + offset``. The axes' scores
    add up to a component's within ``gain * misfit * (size + radius) + peak_misfit``.
    """

    def __init__(self, g: Gaussians, lattice: Lattice, whitener: FloatArray, centre: FloatArray) -> None:
        n, radius = lattice.n_axes, lattice.radius
        self.g, self.lattice, self.levels, self.radius = g, lattice, lattice.levels, radius
        self.weights = lattice.directions[:n] @ whitener
        self.origins = -(self.weights @ centre)
        self.norms = np.sqrt((whitener * whitener).sum(axis=0))
        self.offset = float(self.norms @ np.abs(centre))
        # Rounding moved the points, and may have hidden some of the misfit.
        rounding = 2 * g.whitener_error + 4 * (len(centre) + n + 2) * ROUNDOFF * (g.amplification + 1)
        self.misfit = max(2 * lattice.misfit, lattice.square_misfit / radius) + rounding * radius
        self.peak_misfit = lattice.peak_misfit + (n + 1) * g.peak_error

    def coordinate_error(self, dtype: np.dtype[Any]) -> float:
        """Relative to the size."""
        r = len(self.norms)
        return (r + 3) * (ROUNDOFFS[dtype] + ROUNDOFF) + projection_error(self.g)

    def _coordinates(self, axes: list[int], dtype: np.dtype[Any]) -> Coordinates:
        least_size = self.offset + self.radius
        return coordinates_of(self.g, dtype, self.norms, least_size, self.weights[axes], self.origins[axes])

    def scores(self, axes: list[int], dtype: np.dtype[Any], later: int) -> Scores:
        """Moving a coordinate or a level by e changes a score by about 2 e √(gain * depth)."""
        relative, most = (
            (4 + GAIN_ROUNDINGS + later) * ROUNDOFFS[dtype],
            max(len(self.levels[axis]) for axis in axes),
        )
        bound = Bound(
            2.1 * self.coordinate_error(dtype), self.misfit, relative, self.peak_misfit, shallowest(most)
        )
        factors = [self.levels[axis].astype(dtype) for axis in axes]
        return Scores("distance", dtype, self._coordinates(axes, dtype), bound, factors)

    def axes_of(self, ones: NDArray[np.bool_]) -> list[Axis] | None:
        """The axes that have bits, if each of the components' bits varies along one axis alone."""
        axes = [
            Axis(number, columns, ones.take(self.lattice.components[number], 0).take(columns, 1))
            for number, columns in enumerate(self.lattice.columns(ones))
            if columns
        ]
        return axes if sum(len(axis.columns) for axis in axes) == ones.shape[1] else None

    def lines(self, with_bits: list[Axis]) -> Lines:
        """The ratios themselves, if these axes have two levels each."""
        by_column = {
            column: (a.number, a.ones[0, at]) for a in with_bits for at, column in enumerate(a.columns)
        }
        axes, starts_with_one = map(
            list, zip(*map(by_column.__getitem__, range(len(by_column))), strict=True)
        )
        (low_peaks, lows), (high_peaks, highs) = np.array([self.levels[axis] for axis in axes]).transpose(
            1, 2, 0
        )
        factors = np.where(starts_with_one, LN_2, -LN_2)
        slopes, error = 2 * (highs - lows) * factors, 2 * self.misfit
        return Lines(
            (high_peaks - low_peaks) * factors,
            slopes * (self.origins[axes] - (lows + highs) / 2),
            slopes[:, None] * self.weights[axes],
            2 * self.peak_misfit,
            error * (self.offset + self.radius),
            error * self.norms,
        )

    def nearest_levels(self, backend: str) -> Levels:
        """For classes with one component each."""
        axes = list(range(len(self.levels)))
        winners = np.empty([len(levels) for levels in self.levels], np.int32)
        winners[tuple(self.lattice.places[axes])] = self.g.classes
        locators = []
        for axis, levels in enumerate(self.levels):
            leaders, cuts = _upper_envelope(levels)
            winners = winners.take(leaders, axis)
            locators.append(Locator(np.array(cuts), backend))
        # At a distance t from its cut a level leads by 2 gap t, and two scores can each be off by the misfit.
        gap = min(float(np.diff(levels[:, 1]).min()) for levels in self.levels)
        relative = 2 * (self.coordinate_error(FLOAT64) + self.misfit / gap)
        scores = Scores("distance", FLOAT64, self._coordinates(axes, FLOAT64), Bound(), [])
        return Levels(scores, tuple(locators), winners, relative, 2 * self.peak_misfit / gap)


def find_grid(g: Gaussians) -> Grid | None:
    if len(g.covariances) > 1 or len(g.means) < 2:
        return None
    whitener, centre = g.log2_whiteners[0].astype(float), g.weights @ g.means
    lattice = Lattice((g.means - centre) @ whitener.T, g.log2_peaks)
    fits = lattice.misfit <= LARGEST_MISFIT * lattice.radius and lattice.peak_misfit <= LARGEST_MISFIT
    is_grid = lattice.n_axes and RADII[0] < lattice.radius < RADII[1] and fits
    return Grid(g, lattice, whitener, centre) if is_grid else None


def _upper_envelope(levels: NDArray[Any]) -> tuple[list[int], list[float]]:
    """Of rows (peak, place): the levels that lead somewhere, and where the lead changes."""
    peaks, places = levels.T.tolist()

    def border(low: int, high: int) -> float:
        return (places[low] + places[high] + (peaks[low] - peaks[high]) / (places[high] - places[low])) / 2

    leaders, cuts = [0], [-math.inf]
    for level in range(1, len(places)):
        while (cut := border(leaders[-1], level)) <= cuts[-1]:
            del leaders[-1], cuts[-1]
        leaders.append(level)
        cuts.append(cut)
    return leaders, cuts[1:]
