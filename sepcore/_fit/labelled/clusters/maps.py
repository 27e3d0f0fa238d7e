"""The affine map that takes rows to their classes' points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sepcore._fit.common.grids.coordinates import Standardiser
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.regression import least_squares, regress


@dataclass(frozen=True)
class LinearMap:
    """`x @ slopes + offset`, and where it put each row when that row was left out."""

    slopes: np.ndarray
    offset: np.ndarray
    held_out: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ self.slopes + self.offset

    def then(self, matrix: np.ndarray, shift: np.ndarray | float = 0.0) -> LinearMap:
        return LinearMap(self.slopes @ matrix, self.offset @ matrix + shift, self.held_out @ matrix + shift)

    def pull_back(self, grid: Grid) -> Grid:
        """A grid of this map's outputs, as a grid of its inputs."""
        cuts = tuple(map(np.subtract, grid.cuts, grid.directions @ self.offset))
        return Grid(grid.directions @ self.slopes.T, cuts, grid.labels)


def inliers(sample: Sample, points: np.ndarray) -> np.ndarray:
    """Which rows are neither glitches nor mislabelled, if enough differ to learn a map from."""
    found = regress(sample.points, points[sample.labels], sample.weights, groups=sample.labels, shrink=True)
    kept = found.weights >= sample.weights / 2
    differ = kept.any() and np.ptp(sample.labels[kept]) and np.ptp(sample.points[kept], axis=0).any()
    return kept | (not differ)


def onto(sample: Sample, points: np.ndarray, standardiser: Standardiser, *known: LinearMap) -> LinearMap:
    """The map that puts each class, on average, at its row of `points`; or a `known` one, if no worse.

    Of maps that do equally well on rows left out, the one with the fewest numbers to learn wins.
    """
    targets, shares = points[sample.labels], sample.weights / sample.total
    maps = [*_complex_maps(sample, targets, standardiser.spread), _fitted(sample.points, targets, sample)]
    maps = [*known, *(_unshrunk(found, targets, shares) for found in maps)]
    # Rows along one line leave a real map blind across it.
    ranks = [np.linalg.matrix_rank(found.slopes, 1e-9 * np.abs(found.slopes).max()) for found in maps]
    losses = np.array([shares @ ((found.held_out - targets) ** 2).sum(axis=1) for found in maps])
    losses[np.less(ranks, max(ranks)) | np.isnan(losses)] = np.inf
    return maps[int(np.argmax(losses <= losses.min() * (1 + 1e-6) + 1e-20))]


def _fitted(inputs: np.ndarray, targets: np.ndarray, sample: Sample) -> LinearMap:
    # Each of so few rows is needed to place the others, so they are fitted without regularisation.
    spare = len(targets) > targets.shape[1] + 2
    found = least_squares(inputs, targets, sample.weights, shrink=spare)
    return LinearMap(found.slopes, found.offset, targets - (found.held_out if spare else found.residuals))


def _complex_maps(sample: Sample, targets: np.ndarray, spreads: np.ndarray) -> Iterator[LinearMap]:
    """One complex tap for each pair of features, with or without a mirror: half as many numbers to learn."""
    if targets.shape[1] != 2 or sample.n_features % 2 or np.isinf(spreads).any():
        return
    # The two parts of a pair get one scale again.
    scales = spreads / np.repeat(np.maximum(spreads[::2], spreads[1::2]), 2)
    pairs = np.ascontiguousarray(sample.points * scales).view(complex)
    for mirror in (np.eye(2), np.diag([1.0, -1.0])):
        found = _fitted(pairs, (targets @ mirror).view(complex), sample)
        taps = np.hstack([found.slopes, 1j * found.slopes]).reshape(-1, 1).view(float) * scales[:, None]
        held_out = np.ascontiguousarray(found.held_out).view(float)
        yield LinearMap(taps, found.offset.view(float), held_out).then(mirror)


def _unshrunk(found: LinearMap, targets: np.ndarray, shares: np.ndarray) -> LinearMap:
    """Regression draws its outputs towards their mean, which would crowd the outer classes inwards."""
    mean = shares @ targets
    reached = np.vdot((targets - mean).T * shares, (found.held_out - mean).T)
    stretch = shares @ ((targets - mean) ** 2).sum(axis=1) / reached if reached > 0 else 1.0
    return found.then(stretch * np.eye(len(mean)), (1 - stretch) * mean)
