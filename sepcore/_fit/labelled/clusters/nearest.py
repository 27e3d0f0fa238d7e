"""The nearest-point rule as a grid. Its borders bisect pairs of points, and parallel ones share an axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree, Voronoi

from sepcore._fit.common.grids.costs import LabelCost
from sepcore._fit.common.grids.cuts import recut_all
from sepcore._fit.common.grids.grid import Grid, Limits, majority, nearest_filled, prune
from sepcore._fit.common.grids.polish import polish
from sepcore._fit.common.grids.sample import Sample, unit
from sepcore._fit.common.progress import still_working

# Points are often typed to a few digits. Angles and shares of a spacing below this are taken for rounding.
ROUNDING = 2e-3
# Past this many dimensions a Voronoi diagram is too large to build.
MOST_VORONOI_DIMENSIONS = 4
# An inexact grid is fitted to this many made-up rows, whose noise is this share of the points' spacing.
MADE_UP_ROWS, MADE_UP_NOISE = 40_000, 0.3
MOST_TRIED_NORMALS = 256


def in_their_span(points: np.ndarray) -> np.ndarray:
    """An orthonormal basis (r, rank) for the differences between the points."""
    _, sizes, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    kept = sizes > 1e-6 * sizes[0]
    return np.eye(points.shape[1]) if kept.sum() == points.shape[1] else axes[kept].T


def facing_pairs(points: np.ndarray, clearance: float = ROUNDING) -> np.ndarray:
    """The pairs (m, 2) whose midpoint is nearer to them than to any other point, by the share `clearance`."""
    if points.shape[1] == 1:
        order = np.argsort(points[:, 0])
        return np.column_stack([order[:-1], order[1:]])
    near = KDTree(points).query(points, min(len(points), 16 * points.shape[1]))[1]
    pairs = np.column_stack([np.repeat(np.arange(len(points)), near.shape[1]), near.ravel()])
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    return _witnessed(points, pairs, points[pairs].mean(axis=1), clearance)


def bordering_pairs(points: np.ndarray) -> np.ndarray:
    """The pairs (m, 2) whose regions share a border, and more than a corner. The points span their space."""
    if not 1 < points.shape[1] <= MOST_VORONOI_DIMENSIONS:
        return facing_pairs(points)
    # Far corners close the outer regions, so that every border has a middle.
    corners = np.array(list(itertools.product([-10, 10], repeat=points.shape[1])))
    centre, size = points.mean(axis=0), np.ptp(points, axis=0).max()
    points = (points - centre) / size
    diagram = Voronoi(np.vstack([points, corners]), qhull_options="Qbb QJ")
    inner = np.flatnonzero(diagram.ridge_points.max(axis=1) < len(points))
    middles = np.array([diagram.vertices[diagram.ridge_vertices[ridge]].mean(axis=0) for ridge in inner])
    return _witnessed(points, diagram.ridge_points[inner], middles, ROUNDING)


def _witnessed(points: np.ndarray, pairs: np.ndarray, places: np.ndarray, clearance: float) -> np.ndarray:
    """The pairs that are clearly the two nearest points to their own row of `places`."""
    own = np.linalg.norm(points[pairs] - places[:, None], axis=2).max(axis=1)
    third = KDTree(points).query(places, [3])[0][:, 0]
    spacing = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    return pairs[third**2 - own**2 > clearance * spacing**2]


class Borders:
    """The borders between `pairs` of points. A class with a larger `pull` pushes its borders away.

    A pull is the noise's variance times the logarithm of what the class's errors cost.
    """

    def __init__(self, points: np.ndarray, pairs: np.ndarray, pulls: np.ndarray) -> None:
        self.points, self.pairs, self.pulls = points, pairs, pulls
        self.steps = points[pairs[:, 1]] - points[pairs[:, 0]]
        self.lengths = np.linalg.norm(self.steps, axis=1)

    def exact(self, limits: Limits) -> Grid | None:
        """The rule itself, if it is within the limits."""
        normals = unit(self.steps)
        axes: list[np.ndarray] = []
        while len(normals) and len(axes) < limits.axes:
            cosines = normals @ normals[0]
            parallel = np.abs(cosines) > math.cos(ROUNDING)
            axes.append(unit(np.sign(cosines[parallel]) @ normals[parallel]))
            normals = normals[~parallel]
        if len(normals):
            return None
        grid, lowest, highest = self._cut(np.array(axes), ROUNDING)
        if grid.n_cells > limits.cells:
            return None
        # Each region is a box of intervals. No row can reach a cell that is in none of them.
        labels = np.full(grid.shape, -1)
        for label, box in enumerate(zip(lowest, highest + 1, strict=True)):
            labels[tuple(map(slice, *box))] = label
        return Grid(grid.directions, grid.cuts, nearest_filled(labels, labels < 0))

    def _cut(self, axes: np.ndarray, reach: float) -> tuple[Grid, np.ndarray, np.ndarray]:
        """Part each pair on the axis that suits it best; borders within `reach` of a spacing share a cut.

        Returns the grid, and each class's lowest and highest interval on each axis.
        """
        along = self.steps @ axes.T
        owners, all_cuts = np.abs(along).argmax(axis=1), []
        lowest, highest = np.zeros((2, len(self.points), len(axes)), int)
        for axis, z in enumerate(axes @ self.points.T):
            own = owners == axis
            below, above = np.where(along[own, axis, None] > 0, self.pairs[own], self.pairs[own, ::-1]).T
            middles, gaps = z[below] / 2 + z[above] / 2, z[above] - z[below]
            order = np.argsort(middles)
            runs = np.empty(len(order), int)
            runs[order] = np.cumsum(np.diff(middles[order], prepend=-np.inf) > reach * gaps[order]) - 1
            shifted = middles + (self.pulls[below] - self.pulls[above]) / gaps
            all_cuts.append(np.sort(np.bincount(runs, shifted) / np.bincount(runs)))
            highest[:, axis] = len(all_cuts[-1])
            np.minimum.at(highest[:, axis], below, runs)
            np.maximum.at(lowest[:, axis], above, runs + 1)
        return Grid(axes, tuple(all_cuts)), lowest, highest

    def approximations(self, limits: Limits, rng: np.random.Generator) -> Iterator[Grid]:
        """Grids within the limits, ever closer to the rule on rows made up around the points, and larger."""
        labels = np.arange(MADE_UP_ROWS) % len(self.points)
        noise = MADE_UP_NOISE * np.quantile(self.lengths, 0.25)
        rows = self.points[labels] + noise * rng.standard_normal((len(labels), self.points.shape[1]))
        # One more coordinate, the larger the weaker a class's pull, lets a plain search honour the pulls.
        lifted = np.column_stack([self.points, np.sqrt(2 * (self.pulls.max() - self.pulls))])
        nearest = KDTree(lifted).query(np.pad(rows, ((0, 0), (0, 1))))[1]
        made_up = Sample(rows, nearest.astype(np.intc), np.ones(len(rows)), len(self.points))
        axes = self._best_axes(limits.axes, noise)
        grid = self._cut(axes, 0.1)[0]
        # Counting needs a table of cells by classes, so the busiest axis is thinned until that is affordable.
        while grid.n_cells > 4 * limits.cells:
            axis = int(np.argmax(grid.shape))
            crowded = np.diff(grid.cuts[axis], prepend=-np.inf).argmin()
            grid = grid.with_axis(axis, grid.directions[axis], np.delete(grid.cuts[axis], crowded))
        grid = prune(grid, made_up, limits.cells).without_idle_axes()
        while True:
            yield grid
            still_working()
            trial = recut_all(polish(grid, made_up), LabelCost(made_up), limits.cells).without_idle_axes()
            trial = Grid(trial.directions, trial.cuts, majority(trial.counts(made_up)))
            if trial.errors(made_up) >= 0.98 * grid.errors(made_up):
                return
            grid = trial

    def _best_axes(self, count: int, noise: float) -> np.ndarray:
        """Normals, taken one by one, along which the pairs are least often confused."""
        normals = unit(self.steps[np.argsort(self.lengths)[:MOST_TRIED_NORMALS]])
        confusions = np.exp(-((normals @ self.steps.T / noise) ** 2) / 8)
        chosen: list[int] = []
        # After the first round each choice is made again, in view of the later ones.
        for _ in range(3 * count):
            chosen = chosen[len(chosen) == count :]
            left = confusions[chosen].min(axis=0, initial=1)
            chosen.append(int(np.minimum(confusions, left).sum(axis=1).argmin()))
        return normals[np.unique(chosen)]
