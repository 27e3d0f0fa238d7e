"""A mixture whose components form a grid, which is scored one axis at a time."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64
from sepcore._kernels.axis import Locator
from sepcore._kernels.cells import Cells
from sepcore._kernels.soft import Levels
from sepcore._kernels.soft_grids import Lattice
from sepcore._model.soft.gaussians import Gaussians
from sepcore._model.soft.scores import (
    GAIN_ROUNDINGS,
    LEAST_WEIGHT,
    ROUNDOFF,
    ROUNDOFFS,
    TINY,
    Bound,
    Coordinates,
    Scores,
    coordinates_of,
    shallowest,
)

# For each type: its roundoff, its least normal number, and the least and the largest weight on a feature.
PRECISIONS = {
    dtype: (ROUNDOFFS[dtype], TINY[dtype], LEAST_WEIGHT[dtype], largest)
    for dtype, largest in ((FLOAT32, 1e36), (FLOAT64, 1e300))
}
# Axes that are less square than this are left to the general bound.
LARGEST_SKEW = 0.01
# Ratios near a level, in nats, for which each type has room to spare.
UNITS = {FLOAT32: (1e-15, 1e15), FLOAT64: (1e-120, 1e120)}
LN_2 = math.log(2)
# An axis's number, the columns that depend on it, and a byte for each level and column with its bit. Then, if
# each column's ratio is an odd or an even function of the coordinate, which are odd.
Axis = tuple[int, tuple[int, ...], bytes, list[bool] | None]


class Grid(Lattice):
    """A level scores as its peak less a squared distance."""

    def _coordinates(self, axes: list[int], dtype: np.dtype[Any]) -> Coordinates:
        least_size = self.offset + self.radius
        return coordinates_of(self.g, dtype, self.norms, least_size, self.weights[axes], self.origins[axes])

    def scores(self, axes: list[int], dtype: np.dtype[Any], later: int) -> Scores:
        """Moving a coordinate or a level by e changes a score by about 2 e √(gain * depth)."""
        roundoff = ROUNDOFFS[dtype]
        relative, root = (4 + GAIN_ROUNDINGS + later) * roundoff, 2.1 * self.coordinate_error(roundoff)
        most = max(len(self.levels[axis]) for axis in axes)
        misfit, n, least_size = self.misfit, len(axes), self.offset + self.radius
        # The misfit grows with the grid, and in a large one passes float64's tolerance. But if the axes span
        # all dimensions, it too acts through a row's distance from a point, whose square is under n depths.
        if dtype == FLOAT64 and n == len(self.norms):
            stray, skew = self._distortion()
            if skew < LARGEST_SKEW:
                root, relative = root + 2.1 * math.sqrt(n) * stray / least_size, relative + 1.1 * n * skew
                misfit = 2 * stray**2 / least_size
        bound = Bound(root, misfit, relative, self.peak_misfit, shallowest(most))
        factors = [self.levels[axis].astype(dtype) for axis in axes]
        return Scores("distance", dtype, self._coordinates(axes, dtype), bound, factors)

    def _distortion(self) -> tuple[float, float]:
        """How far a mean's coordinates can be from its levels, and the noise in them from white."""
        weights, means, noise = self.weights, self.g.means, 2 * LN_2 * self.g.covariances[0]
        rounding, sizes = (2 * len(weights) + 8) * ROUNDOFF, np.abs(weights)
        levels = np.column_stack(
            [each[places, 1] for each, places in zip(self.levels, self.places, strict=False)]
        )
        strays = np.abs(means @ weights.T + self.origins - levels)
        strays += rounding * (np.abs(means) @ sizes.T + np.abs(self.origins))
        skews = (
            np.abs(weights @ noise @ weights.T - np.eye(len(weights)))
            + rounding * sizes @ np.abs(noise) @ sizes.T
        )
        return math.hypot(*strays.max(axis=0)), float(np.linalg.norm(skews))

    def nearest_levels(self, backend: str) -> Levels:
        """For classes with one component each."""
        axes = list(range(len(self.levels)))
        winners = np.empty([len(levels) for levels in self.levels], np.int32)
        winners[tuple(self.places[axes])] = self.g.classes
        locators = []
        for axis, levels in enumerate(self.levels):
            leaders, cuts = _upper_envelope(*levels.T.tolist())
            winners = winners.take(leaders, axis)
            locators.append(Locator(np.array(cuts), backend))
        # At a distance t from its cut a level leads by 2 gap t, and two scores can each be off by the misfit.
        gap = min(self.gaps)
        relative = 2 * (self.coordinate_error(ROUNDOFF) + self.misfit / gap)
        scores = Scores("distance", FLOAT64, self._coordinates(axes, FLOAT64), Bound(), [])
        return Levels(scores, tuple(locators), winners, relative, 2 * self.peak_misfit / gap)


def find_grid(g: Gaussians) -> Grid | None:
    if len(g.covariances) > 1 or len(g.means) < 2:
        return None
    grid = Grid(g)
    return grid if grid.n_axes else None


def cells_of_line(g: Gaussians, backend: str) -> tuple[Cells, NDArray[np.int32]]:
    """The intervals of one feature in which each class leads, and those classes. No float is misplaced."""
    order, scale = g.means[:, 0].argsort(), 2 * Fraction(g.covariances.item())
    peaks, places = ([*map(Fraction, each[order].tolist())] for each in (g.peaks, g.means[:, 0]))
    leaders, cuts = _upper_envelope([scale * peak for peak in peaks], places, _rounded_up)
    ends = np.array([-math.inf, *cuts, math.inf])
    return Cells(g.projections, (ends,), np.zeros(1), backend), g.classes[order[leaders]]


def _rounded_up(cut: Fraction) -> float:
    largest = Fraction(sys.float_info.max)
    nearest = float(min(max(cut, -largest), largest))
    return math.nextafter(nearest, math.inf) if nearest < cut else nearest


def _upper_envelope(
    peaks: list[Any], places: list[Any], rounded: Callable[[Any], float] = float
) -> tuple[list[int], list[float]]:
    """The levels that lead somewhere, and where the lead changes."""

    def border(low: int, high: int) -> float:
        shift = (peaks[low] - peaks[high]) / (places[high] - places[low])
        return rounded((places[low] + places[high] + shift) / 2)

    leaders, cuts = [0], [-math.inf]
    for level in range(1, len(places)):
        while (cut := border(leaders[-1], level)) <= cuts[-1]:
            del leaders[-1], cuts[-1]
        if cut < math.inf:
            leaders.append(level)
            cuts.append(cut)
    return leaders, cuts[1:]
