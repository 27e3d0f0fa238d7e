"""A mixture whose components form a grid, which is scored one axis at a time."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64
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
    Scores,
    coordinates_of,
    projection_error,
    shallowest,
)

# Means and weights that were rounded to float32 still make a grid. Beyond this share, a misfit is real.
LARGEST_MISFIT = 1e-5
# Grids whose whitened size is out of this range are left to the general stages, so nothing here overflows.
RADII = 1e-50, 1e50
# A coordinate's weight on a feature must fit the type.
LARGEST_WEIGHT = {FLOAT32: 1e36, FLOAT64: 1e300}
# Ratios near a level, in nats, for which each type has room to spare.
UNITS = {FLOAT32: (1e-15, 1e15), FLOAT64: (1e-120, 1e120)}
LN_2 = math.log(2)
# An axis, the place on it that becomes 0, and the length that becomes 1.
Unit = tuple[int, float, float]


class Axis(NamedTuple):
    """An axis of the grid, the columns that depend on it, and their bits at each level."""

    number: int
    columns: list[int]
    ones: NDArray[np.bool_]
    # If each column's ratio is an odd or an even function of the coordinate, which are odd.
    odd: list[bool] | None


class Grid(Lattice):
    """A level scores as its peak less a squared distance.

    With a row's size as ``norms @ |z| + offset``, the axes' scores add up to a component's within
    ``gain * misfit * (size + radius) + peak_misfit``.
    """

    def __init__(self, g: Gaussians) -> None:
        super().__init__(np.ascontiguousarray(g.means), g.log2_whiteners[0].astype(float, "C"), g.log2_peaks)
        self.g, n, radius = g, self.n_axes, self.radius
        fits = self.stray <= LARGEST_MISFIT * radius and self.peak_stray <= LARGEST_MISFIT
        self.is_found = n and fits and RADII[0] < radius < RADII[1]
        # Rounding moved the points, and may have hidden some of the misfit.
        rounding = 2 * g.whitener_error + 4 * (len(self.norms) + n + 2) * ROUNDOFF * (g.amplification + 1)
        self.misfit = max(2 * self.stray, self.square_stray / max(radius, RADII[0])) + rounding * radius
        self.peak_misfit = self.peak_stray + (n + 1) * g.peak_error

    def coordinate_error(self, dtype: np.dtype[Any]) -> float:
        """Relative to the size."""
        r = len(self.norms)
        return (r + 3) * (ROUNDOFFS[dtype] + ROUNDOFF) + projection_error(self.g)

    def _coordinates(self, axes: list[int], dtype: np.dtype[Any]) -> Coordinates:
        least_size = self.offset + self.radius
        return coordinates_of(self.g, dtype, self.norms, least_size, self.weights[axes], self.origins[axes])

    def scores(self, axes: list[int], dtype: np.dtype[Any], later: int) -> Scores:
        """Moving a coordinate or a level by e changes a score by about 2 e √(gain * depth)."""
        relative, root = (4 + GAIN_ROUNDINGS + later) * ROUNDOFFS[dtype], 2.1 * self.coordinate_error(dtype)
        most = max(len(self.levels[axis]) for axis in axes)
        bound = Bound(root, self.misfit, relative, self.peak_misfit, shallowest(most))
        factors = [self.levels[axis].astype(dtype) for axis in axes]
        return Scores("distance", dtype, self._coordinates(axes, dtype), bound, factors)

    def axes_of(self, ones: NDArray[np.bool_]) -> list[Axis] | None:
        """The axes that have bits, if each of the components' bits varies along one axis alone."""
        axes = [Axis(number, *self.bits_along(number, ones)) for number in range(self.n_axes)]
        found = sum([len(axis.columns) for axis in axes]) == ones.shape[1]
        return [axis for axis in axes if axis.columns] if found else None

    def in_units(
        self, units: list[Unit], dtype: np.dtype[Any], slope: float, error: float, limit: float
    ) -> Coordinates | None:
        """The coordinates in these units.

        A row's size is then the error of a ratio with this `slope`, and `error` more. None if that would pass
        `limit` even among the levels.
        """
        _, middles, widths = zip(*units, strict=True)
        steepness, misfit = slope * self.coordinate_error(dtype), 2 * LN_2 * self.misfit
        error += steepness * (self.offset + max(map(abs, middles))) + misfit * (self.offset + self.radius)
        if not error + (steepness + misfit) * (self.offset + 2 * self.radius) < limit:
            return None
        if max(self.norms.tolist()) > LARGEST_WEIGHT[dtype] * min(map(abs, widths)):
            return None
        rows, starts = self.weights.tolist(), self.origins.tolist()
        weights = np.array([[weight / width for weight in rows[number]] for number, _, width in units])
        origins = np.array([(starts[number] - middle) / width for number, middle, width in units])
        return coordinates_of(self.g, dtype, (steepness + misfit) * self.norms, error, weights, origins)

    def nearest_levels(self, backend: str) -> Levels:
        """For classes with one component each."""
        axes = list(range(len(self.levels)))
        winners = np.empty([len(levels) for levels in self.levels], np.int32)
        winners[tuple(self.places[axes])] = self.g.classes
        locators = []
        for axis, levels in enumerate(self.levels):
            leaders, cuts = _upper_envelope(levels)
            winners = winners.take(leaders, axis)
            locators.append(Locator(np.array(cuts), backend))
        # At a distance t from its cut a level leads by 2 gap t, and two scores can each be off by the misfit.
        gap = min(self.gaps)
        relative = 2 * (self.coordinate_error(FLOAT64) + self.misfit / gap)
        scores = Scores("distance", FLOAT64, self._coordinates(axes, FLOAT64), Bound(), [])
        return Levels(scores, tuple(locators), winners, relative, 2 * self.peak_misfit / gap)


def find_grid(g: Gaussians) -> Grid | None:
    if len(g.covariances) > 1 or len(g.means) < 2:
        return None
    grid = Grid(g)
    return grid if grid.is_found else None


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
