"""The nearest-point rule as a grid. Its borders bisect pairs of points, and parallel ones share an axis."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree, Voronoi

from sepcore._fit.common.grids.grid import Grid, Limits, nearest_filled
from sepcore._fit.common.grids.sample import BLOCK_ROWS, unit
from sepcore._fit.common.progress import still_working

# Points are often typed to a few digits. Angles and shares of a spacing below this are taken for rounding.
ROUNDING = 2e-3
# Past this many dimensions a Voronoi diagram is too large to build.
MOST_VORONOI_DIMENSIONS = 4


@dataclass(frozen=True)
class NearestPoint:
    """The Bayes rule for round Gaussian noise about `points`, one for each class."""

    points: np.ndarray
    log_priors: np.ndarray  # with the costs of errors; only their differences matter
    noise: float = 1.0  # the standard deviation of each coordinate

    @property
    def offsets(self) -> np.ndarray:
        """A class with a larger one pushes its borders away."""
        return self.noise**2 * self.log_priors

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The logarithms of the posteriors, times the noise's variance, but for a constant in each row."""
        centre = self.points.mean(axis=0)
        points = self.points - centre
        return (rows - centre) @ points.T + (self.offsets - (points**2).sum(axis=1) / 2)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        still_working()
        blocks = range(0, len(rows), BLOCK_ROWS)
        return np.concatenate([self.scores(rows[at : at + BLOCK_ROWS]).argmax(axis=1) for at in blocks])

    def exact(self, limits: Limits, pairs: np.ndarray) -> Grid | None:
        """The rule with a border between each of `pairs`, if it is within the limits."""
        steps = self.points[pairs[:, 1]] - self.points[pairs[:, 0]]
        axes = border_directions(steps, limits.axes + 1)
        if not 0 < len(axes) <= limits.axes:
            return None
        along = steps @ axes.T
        owners, cuts = np.abs(along).argmax(axis=1), []
        lowest, highest = np.zeros((2, len(self.points), len(axes)), int)
        for axis, z in enumerate(axes @ self.points.T):
            own = owners == axis
            below, above = np.where(along[own, axis, None] > 0, pairs[own], pairs[own, ::-1]).T
            middles, gaps = z[below] / 2 + z[above] / 2, z[above] - z[below]
            # Borders that differ by rounding share a cut, and move together.
            order = np.argsort(middles)
            runs = np.empty(len(order), int)
            runs[order] = np.cumsum(np.diff(middles[order], prepend=-np.inf) > ROUNDING * gaps[order]) - 1
            shifted = middles + (self.offsets[below] - self.offsets[above]) / gaps
            shifted = np.bincount(runs, shifted) / np.bincount(runs)
            ranks = np.argsort(np.argsort(shifted))
            if self.points.shape[1] == 1 and (np.diff(ranks) < 0).any():
                return self._without(above[runs == np.diff(ranks).argmin()][0], limits)
            cuts.append(np.sort(shifted))
            highest[:, axis] = len(shifted)
            np.minimum.at(highest[:, axis], below, ranks[runs])
            np.maximum.at(lowest[:, axis], above, ranks[runs] + 1)
        shape = tuple(len(along) + 1 for along in cuts)
        if math.prod(shape) > limits.cells:
            return None
        # Each region is a box of intervals. No row can reach a cell that is in none of them.
        labels = np.full(shape, -1)
        for label in np.argsort(self.log_priors, kind="stable"):
            labels[tuple(map(slice, lowest[label], highest[label] + 1))] = label
        return Grid(axes, tuple(cuts), nearest_filled(labels, labels < 0))

    def _without(self, lost: int, limits: Limits) -> Grid | None:
        """On a line, a rare class between two common ones may be nowhere the likeliest."""
        kept = np.delete(np.arange(len(self.points)), lost)
        rest = NearestPoint(self.points[kept], self.log_priors[kept], self.noise)
        grid = rest.exact(limits, facing_pairs(rest.points))
        return grid and Grid(grid.directions, grid.cuts, kept[grid.labels])


def border_directions(steps: np.ndarray, most: int) -> np.ndarray:
    """The distinct directions among the steps between points, up to the `most`."""
    axes: list[np.ndarray] = []
    steps = steps[np.argsort(-np.linalg.norm(steps, axis=1), kind="stable")]
    steps = steps[steps.any(axis=1)]
    while len(steps) and len(axes) < most:
        cosines = unit(steps) @ unit(steps[0])
        parallel = np.abs(cosines) > math.cos(ROUNDING)
        axes.append(unit(np.sign(cosines[parallel]) @ steps[parallel]))
        steps = steps[~parallel]
    return np.array(axes)


def all_pairs(count: int) -> np.ndarray:
    return np.column_stack(np.triu_indices(count, 1))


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
    diagram = Voronoi(np.vstack([points, corners]), qhull_options="Qbb Qc Qz Q12")
    inner = np.flatnonzero(diagram.ridge_points.max(axis=1) < len(points))
    middles = np.array([diagram.vertices[diagram.ridge_vertices[ridge]].mean(axis=0) for ridge in inner])
    return _witnessed(points, diagram.ridge_points[inner], middles, ROUNDING)


def _witnessed(points: np.ndarray, pairs: np.ndarray, places: np.ndarray, clearance: float) -> np.ndarray:
    """The pairs that are clearly the two nearest points to their own row of `places`.

    The clearance is measured against the shortest side of their triangle with the third nearest, since
    levels may come in close pairs.
    """
    if len(points) < 3:
        return pairs
    own = np.linalg.norm(points[pairs] - places[:, None], axis=2).max(axis=1)
    distances, thirds = KDTree(points).query(places, [3])
    corners = points[np.column_stack([pairs, thirds])]
    shortest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).min(axis=1)
    foreign = (pairs != thirds).all(axis=1)
    return pairs[foreign & (distances[:, 0] ** 2 - own**2 > clearance * shortest**2)]
