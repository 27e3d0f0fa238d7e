"""Changes of coordinates: features on one scale, and features made uncorrelated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import Sample, group_means, scatter
from sepcore._fit.common.regression import principal_axes

# A value further than this many spreads from its column's centre is moved in, so that squares stay finite.
FARTHEST = 1e15
# Values this many floats apart or fewer, as 0.3 and 0.1 + 0.2 are, differ by rounding.
ROUNDING_STEPS = 4
# Relative to the largest variance, less than this is rounding.
NULL_VARIANCE = 1e-14
# Each step of the direction search is cubic in the dimension, so wider rows are reduced first.
SEARCHED_DIMENSIONS = 192


@dataclass(frozen=True)
class Standardiser:
    """x ↦ (x − centre) / spread, with a weight of zero on constant columns."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> Standardiser:
        """Centre on the median, and scale by a standard deviation that outliers cannot swamp."""
        columns = np.ascontiguousarray(sample.points.T)
        centre = np.sort(columns)[:, len(sample) // 2].copy()
        with np.errstate(over="ignore"):
            distances = np.minimum(np.abs(columns - centre[:, None]), np.finfo(float).max)
            # Nine in ten of the distances that are not zero are no larger.
            further = np.ceil(0.1 * (np.count_nonzero(distances, axis=1) - 1)).astype(int)
            usual = np.sort(distances)[np.arange(len(columns)), -1 - further]
            usual[usual == 0] = np.inf
            squares = np.minimum(distances / usual[:, None], 4) ** 2 @ sample.weights / sample.total
        spread = usual * np.where(squares > 0, np.sqrt(np.minimum(squares, 1)), 1)
        spread = np.where(spread > 0, spread, usual)
        # A column that varies by rounding alone is constant, unless nothing else varies.
        rounding = distances.max(axis=1) <= ROUNDING_STEPS * np.spacing(np.abs(centre))
        return cls(centre, spread if rounding.all() else np.where(rounding, np.inf, spread))

    def apply(self, sample: Sample) -> Sample:
        with np.errstate(over="ignore", invalid="ignore"):
            points = sample.points - self.centre
            points /= self.spread
        points[:, np.isinf(self.spread)] = 0
        return sample.at(np.clip(points, -FARTHEST, FARTHEST, out=points))

    def resolution(self) -> float:
        """A spread of standardised rows that is safely more than their rounding to float64."""
        with np.errstate(over="ignore"):
            return float(min(1e-12 * (1 + np.max(np.abs(self.centre) / self.spread)), NULL_VARIANCE**0.5))

    def metric(self) -> np.ndarray:
        """What turns a direction's standardised weights into the user's, up to one common factor."""
        return self.spread.min() / self.spread

    def restore(self, grid: Grid) -> Grid:
        """The same grid in the user's features, with unit directions."""
        directions, cuts = np.zeros_like(grid.directions), []
        for axis, standard in enumerate(grid.directions):
            # Dividing by the least spread in use keeps every weight finite.
            used = (standard != 0) & np.isfinite(self.spread)
            least = self.spread[used].min(initial=np.finfo(float).max)
            directions[axis, used] = standard[used] * (least / self.spread[used])
            length = np.hypot.reduce(directions[axis], initial=0) or 1.0
            directions[axis] /= length
            with np.errstate(over="ignore", invalid="ignore"):
                cuts.append(grid.cuts[axis] / length * least + directions[axis] @ self.centre)
        return Grid(directions, tuple(cuts), grid.labels)


def inlier_weights(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weights that let no centred row count as further out than about 1.5 times the usual distance."""
    squares = np.einsum("ij,ij->i", points, points)
    limit = max(2 * np.median(squares), np.quantile(squares, 0.8)) + 4
    return weights * (limit / np.maximum(squares, limit))


def whitening(sample: Sample, resolution: float = NULL_VARIANCE**0.5) -> np.ndarray:
    """A matrix (d, rank) after which standardised rows, heavy tails aside, have unit covariance.

    Directions whose spread is under `resolution` times the widest are dropped.
    """
    matrix = _promising_subspace(sample)
    points = sample.points @ matrix
    weights = inlier_weights(points, sample.weights)
    for _ in range(4):
        points = points - np.average(points, axis=0, weights=weights)
        variances, axes = principal_axes(points.T * np.sqrt(weights / weights.sum()))
        kept = variances > resolution**2 * variances.max(initial=0)
        step = axes[:, kept] / np.sqrt(variances[kept])
        matrix, points = matrix @ step, points @ step
        earlier, weights = weights, inlier_weights(points, sample.weights)
        if np.allclose(earlier, weights, rtol=0.05):
            break
    return matrix


def _promising_subspace(sample: Sample) -> np.ndarray:
    """Every feature; of very many, the leading components and those that say most about the class."""
    if sample.n_features <= SEARCHED_DIMENSIONS:
        return np.eye(sample.n_features)
    third = SEARCHED_DIMENSIONS // 3
    weights = inlier_weights(sample.points, sample.weights)
    points = sample.points - np.average(sample.points, axis=0, weights=weights)
    means = group_means(sample.labels, sample.n_classes, weights, points)
    informative = np.argsort(sample.class_weights @ means**2)[-third:]
    span = np.linalg.qr(points.T)[0] if len(points) < sample.n_features else np.eye(sample.n_features)
    variances, axes = np.linalg.eigh(scatter(points @ span, weights))
    axes = span @ axes
    discriminants = axes @ (axes.T @ means[:third].T / (variances + 1e-3 * variances.mean() + 1e-12)[:, None])
    return np.linalg.qr(np.hstack([discriminants, np.eye(len(axes))[:, informative], axes[:, -third:]]))[0]
