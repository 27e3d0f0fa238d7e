"""Directions worth cutting along: where to start looking, and how to climb from there."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sepcore._fit.common.grids.coordinates import inlier_weights
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.problem import FEW, FEW_ROWS
from sepcore._fit.common.grids.sample import MEDIAN_ROWS, Sample, group_means, scatter, unit
from sepcore._fit.common.progress import still_working
from sepcore._kernels.fit.density import log_density_slopes, log_likelihoods

# Bandwidths, in standard deviations: wide ones reach far, and narrow ones see thin gaps. A climb takes a few
# steps at each of a stretch of them.
COARSE, MEDIUM, FINE = sliding_window_view(np.geomspace(0.3, 0.01, 7), 3)[::2]
# Bandwidths that show every gap, and none.
SHARP, BLURRED = FINE[1], COARSE[1]
# Directions with a larger cosine count as one. But a slight turn can open a gap.
SAME_DIRECTION, SAME_GAPS = 0.99, 0.9999
# The most standard deviations that a row may lie from the median.
FARTHEST_ROW = 1e3
# The kurtosis ignores how far a row lies beyond this many standard deviations.
KURTOSIS_REACH = 2.6
# The descent of kurtosis has two phases. For the first share of its steps it also follows a hint, with
# this weight, and rolls with momentum at a fast rate. Then it settles at a slow one.
GUIDED_STEPS, GUIDED_SHARE, GUIDE_WEIGHT = 28, 0.75, 0.6
MOMENTUM, FAST_RATE, SLOW_RATE = 0.8, 1.5, 0.8
# A density has at least this many rows everywhere, so that no single row can rule a direction out.
FLOOR_ROWS = 0.5
# Floors that keep a Newton step short where the density is flat: on its curvature, and on the share of the
# stiffness that the pull along the direction itself may leave. And the longest step, in bandwidths.
LEAST_BEND, LEAST_STIFFNESS, LONGEST_STEP = 0.5, 0.15, 2
# The density kernel's table ends at 4 standard deviations.
DENSITY_REACH = 3.99


def distinct(directions: np.ndarray, count: int, cosine: float = SAME_DIRECTION) -> np.ndarray:
    """The first `count` unit directions that repeat no earlier one."""
    close = np.abs(directions @ directions.T) > cosine
    wanted = np.count_nonzero(directions, axis=1) > 0
    for index in range(len(directions)):
        if wanted[index]:
            wanted[index + 1 :] &= ~close[index, index + 1 :]
    return directions[wanted][:count]


def mixtures_of(directions: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return unit(rng.standard_normal((count, len(directions))) @ directions)


def _leading(matrix: np.ndarray, count: int) -> np.ndarray:
    return np.linalg.eigh(matrix)[1].T[::-1][:count].astype(float)


class Cloud:
    """Whitened rows in groups: by class, or by class within the cells of the axes found so far."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, cells: np.ndarray, groups: np.ndarray
    ) -> None:
        self.points, self.weights, self.cells = points, weights, cells
        self.groups, self.n_groups = groups.astype(np.intc), int(groups.max()) + 1
        self.residuals = self._about_means(self.groups)
        self.spreads, self.spread_axes = np.linalg.eigh(scatter(self.residuals, self.weights))

    @classmethod
    def of(cls, sample: Sample, grid: Grid) -> Cloud:
        centred = sample.points - np.median(sample.points[:MEDIAN_ROWS], axis=0)
        weights = inlier_weights(centred, sample.weights)
        centred -= np.average(centred, axis=0, weights=weights)
        points, cells = (
            np.clip(centred, -FARTHEST_ROW, FARTHEST_ROW).astype(np.float32),
            grid.cells(grid.project(sample.points)),
        )
        groups = np.unique(cells * sample.n_classes + sample.labels, return_inverse=True)[1]
        return cls(points, (weights / weights.sum()).astype(np.float32), cells, groups)

    def without_labels(self) -> Cloud:
        return Cloud(self.points, self.weights, self.cells, self.cells)

    def _about_means(self, groups: np.ndarray) -> np.ndarray:
        return self.points - group_means(groups, int(groups.max()) + 1, self.weights, self.points)[groups]

    def _project(self, directions: np.ndarray) -> np.ndarray:
        still_working()
        return directions.astype(np.float32) @ self.points.T

    def mean_directions(self, count: int) -> np.ndarray:
        """Along which the classes' means differ most within a cell."""
        return _leading(scatter(self._about_means(self.cells) - self.residuals, self.weights), count)

    def spread_directions(self, count: int) -> np.ndarray:
        """Along which the classes' covariances differ most within a cell."""
        points = self._about_means(self.cells)
        differences = np.zeros((points.shape[1],) * 2)
        for cell in np.argsort(-np.bincount(self.cells))[: FEW**2]:
            inside = np.flatnonzero(self.cells == cell)
            if len(inside) > FEW_ROWS:
                pooled = scatter(points[inside], self.weights[inside])
                for group in np.unique(self.groups[inside])[: FEW**2]:
                    rows = inside[self.groups[inside] == group]
                    difference = scatter(points[rows], self.weights[rows]) - pooled
                    differences += self.weights[rows].sum() * difference @ difference
        return _leading(differences, count)

    def low_kurtosis_directions(self, count: int, size: int, rng: np.random.Generator) -> np.ndarray:
        """Descend from about `count` mixtures of `size` directions along which the tails seem short.

        Among a hundred dimensions that sign is lost in noise, and so is the sign that one class is narrower
        or wider than the rest. Their sum still shows.
        """
        near = self._standard_scores(-np.einsum("ij,ij->i", self.points, self.points))
        tails = (self.points.T * (near * self.weights)) @ self.points
        matrices = [tails]
        for group in np.argsort(-np.bincount(self.groups, self.weights))[: min(self.n_groups - 1, 2)]:
            members = self._standard_scores(self.groups == group)
            widths = (self.points.T * (members * self.weights)) @ self.points
            matrices += [tails + widths, tails - widths]
        starts = [mixtures_of(_leading(matrix, size), count // len(matrices), rng) for matrix in matrices]
        pairs = zip(starts, matrices, strict=True)
        return np.vstack([self.descend_kurtosis(start, GUIDED_STEPS, matrix) for start, matrix in pairs])

    def _standard_scores(self, values: np.ndarray) -> np.ndarray:
        values = values - values @ self.weights
        return values / max(np.sqrt(values**2 @ self.weights), 1e-9)

    def _kurtosis_gradient(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of a fourth moment that outliers cannot swamp, and the variance that goes with it."""
        z = self._project(directions)
        np.clip(z, -KURTOSIS_REACH, KURTOSIS_REACH, out=z)
        weighted_squares = z * z
        weighted_squares *= self.weights
        z *= weighted_squares
        return z @ self.points, weighted_squares.sum(axis=1, keepdims=True)

    def descend_kurtosis(
        self, directions: np.ndarray, steps: int, quadratic: np.ndarray | None = None
    ) -> np.ndarray:
        """Descend towards short tails, which a row of slabs has, and first also up the form `quadratic`."""
        velocity = np.zeros_like(directions)
        for step in range(steps):
            gradient = self._kurtosis_gradient(directions)[0]
            early = quadratic is not None and step < GUIDED_SHARE * steps
            if early:
                gradient = gradient - GUIDE_WEIGHT * directions @ quadratic
            gradient = gradient - np.einsum("ij,ij->i", gradient, directions)[:, None] * directions
            velocity = MOMENTUM * velocity - FAST_RATE * gradient if early else -SLOW_RATE * gradient
            directions = unit(directions + velocity)
        return directions

    def independent_components(self, directions: np.ndarray, steps: int) -> np.ndarray:
        """Symmetric FastICA from the orthonormal `directions`."""
        for _ in range(steps):
            gradient, variances = self._kurtosis_gradient(directions)
            left, _, right = np.linalg.svd(unit(3 * variances * directions - gradient))
            earlier, directions = directions, left @ right
            if np.abs(np.einsum("ij,ij->i", earlier, directions)).min() > SAME_GAPS:
                break
        return directions

    def climb(self, directions: np.ndarray, bandwidths: np.ndarray) -> np.ndarray:
        """Ascend the sum of log p(z | group), which rewards empty gaps as well as classes that lie apart."""
        floor = FLOOR_ROWS / len(self.points)
        for bandwidth in np.repeat(bandwidths, FEW):
            z = self._project(directions)
            bends = log_density_slopes(z, self.groups, self.weights, self.n_groups, bandwidth, floor)
            gradient = z @ self.residuals
            radial = np.einsum("ij,ij->i", gradient, directions)[:, None]
            gradient = gradient - radial * directions
            stiffness = np.maximum(bends, LEAST_BEND)[:, None] * (self.spreads + bandwidth**2)
            stiffness = np.maximum(stiffness + radial, LEAST_STIFFNESS * stiffness)
            step = (gradient @ self.spread_axes / stiffness) @ self.spread_axes.T
            length = np.linalg.norm(step, axis=1, keepdims=True)
            directions = unit(directions + step / np.maximum(1, length / (LONGEST_STEP * bandwidth)))
        return directions

    def likelihoods(self, directions: np.ndarray, bandwidth: float, grouped: bool = True) -> np.ndarray:
        groups, n_groups = (self.groups, self.n_groups) if grouped else (np.zeros_like(self.groups), 1)
        z = self._project(directions)
        np.clip(z, -DENSITY_REACH, DENSITY_REACH, out=z)
        return log_likelihoods(z, groups, self.weights, n_groups, bandwidth, FLOOR_ROWS / len(self.points))

    def ranked(self, directions: np.ndarray, count: int, cosine: float = SAME_DIRECTION) -> np.ndarray:
        """The best distinct directions, by what the groups and the fine detail add to a blurred density."""
        gain = self.likelihoods(directions, SHARP) - self.likelihoods(directions, BLURRED, grouped=False)
        return distinct(directions[np.argsort(-gain, kind="stable")], count, cosine)

    def local_maxima(self, directions: np.ndarray) -> np.ndarray:
        """Climb from each direction, and all the way from the most promising."""
        directions = self.climb(distinct(directions, len(directions), SAME_GAPS), MEDIUM)
        best = self.ranked(directions, len(directions))
        return np.vstack([self.climb(best[: 2 * FEW], FINE), best[2 * FEW :]])

    def most_informative(self, directions: np.ndarray, bandwidth: float, count: int) -> np.ndarray:
        """The distinct directions that say most about the class, given the cell."""
        told = self.likelihoods(directions, bandwidth)
        told -= self.without_labels().likelihoods(directions, bandwidth)
        return distinct(directions[np.argsort(-told, kind="stable")], count)
