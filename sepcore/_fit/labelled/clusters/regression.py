"""The linear map from rows to their classes' points, by ridge regression with a leave-one-out ridge."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepcore._fit.common.grids.coordinates import NULL_VARIANCE
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.progress import still_working

# In units of the features' mean variance. The first is as good as none.
RIDGES = np.append(1e-12, np.geomspace(1e-5, 1e2, 22))
# The ridge of least error is given up for one whose shrinkage must be undone if that gains this many rows'
# worth of squared error.
UNDOING = 20


@dataclass(frozen=True)
class LinearMap:
    """`x @ weights + offset`, and where it put each row when that row was left out."""

    weights: np.ndarray
    offset: np.ndarray
    held_out: np.ndarray

    def then(self, matrix: np.ndarray, shift: np.ndarray | float = 0.0) -> LinearMap:
        return LinearMap(self.weights @ matrix, self.offset @ matrix + shift, self.held_out @ matrix + shift)

    def pull_back(self, grid: Grid) -> Grid:
        """A grid of this map's outputs, as a grid of its inputs."""
        cuts = tuple(map(np.subtract, grid.cuts, grid.directions @ self.offset))
        return Grid(grid.directions @ self.weights.T, cuts, grid.labels)


class Ridge:
    """Real or complex rows on their principal axes, from where any targets and ridge cost little."""

    def __init__(self, points: np.ndarray, weights: np.ndarray) -> None:
        still_working()
        self.shares = weights / weights.sum()
        # Of a row that was seen many times, one sighting is left out.
        self.left_out = np.minimum(weights, 1) / weights.sum()
        self.centre = self.shares @ points
        centred = points - self.centre
        scaled = centred * np.sqrt(self.shares)[:, None]
        if len(points) > points.shape[1]:
            variances, axes = np.linalg.eigh(scaled.conj().T @ scaled)
        else:
            _, sizes, rows = np.linalg.svd(scaled, full_matrices=False)
            variances, axes = sizes**2, rows.conj().T
        still_working()
        kept = variances > NULL_VARIANCE * variances.max()
        self.variances, self.axes = variances[kept], axes[:, kept]
        self.scores = centred @ self.axes

    @cached_property
    def _ridges(self) -> tuple[np.ndarray, np.ndarray]:
        """For each ridge: its inverse variances, and what leaving a row out divides its residual by."""
        inverses = 1 / (self.variances + RIDGES[:, None] * self.variances.sum() / len(self.axes))
        leverages = self.left_out * (1 + inverses @ (np.abs(self.scores) ** 2).T)
        return inverses, np.maximum(1 - leverages, 1e-12)

    def fit(self, targets: np.ndarray) -> LinearMap:
        mean = self.shares @ targets
        moments = ((targets - mean).conj().T * self.shares @ self.scores).conj()
        inverses, divisors = self._ridges
        if len(targets) <= targets.shape[1] + 2:
            # Each of so few rows is needed to place the others, so they are taken at their word.
            inverses, divisors = inverses[:1], np.ones((1, len(targets)))
        slopes = inverses[:, None] * moments
        fitted = (slopes.reshape(-1, len(self.variances)) @ self.scores.T).reshape(*slopes.shape[:2], -1)
        wanted = (targets - mean).T
        held_out = wanted - (wanted - fitted) / divisors[:, None]
        losses = (np.abs(held_out - wanted) ** 2 @ self.shares).sum(axis=1)
        # A strong ridge also shrinks the outputs, which can be undone if enough rows show by how much.
        agreement = np.maximum(((held_out * wanted.conj()).real @ self.shares).sum(axis=1), 0)
        sizes = (np.abs(held_out) ** 2 @ self.shares).sum(axis=1)
        undone = (np.abs(wanted) ** 2 @ self.shares).sum() - agreement**2 / np.maximum(sizes, 1e-300)
        clearly = undone.min() < (1 - UNDOING / len(targets)) * undone[losses.argmin()]
        best = (undone if clearly and len(targets) > UNDOING else losses).argmin()
        weights = self.axes @ slopes[best].T
        return LinearMap(weights, mean - self.centre @ weights, mean + held_out[best].T)


class Regression:
    """Maps standardised rows, whose features had the spreads `units`, to points."""

    def __init__(self, sample: Sample, units: np.ndarray) -> None:
        self.sample, self.units, self.ridge = sample, units, Ridge(sample.points, sample.weights)

    def onto(self, points: np.ndarray) -> LinearMap:
        """The map that puts each class, on average, at its row of `points`."""
        targets = points[self.sample.labels]
        maps = [self.ridge.fit(targets)]
        if points.shape[1] == 2 and self.sample.n_features % 2 == 0 and np.isfinite(self.units).all():
            maps += [self._complex(targets, mirror) for mirror in (np.eye(2), np.diag([1.0, -1.0]))]
        maps = [self._unshrunk(found, targets) for found in maps]
        return min(maps, key=lambda found: self.ridge.shares @ ((found.held_out - targets) ** 2).sum(axis=1))

    def _unshrunk(self, found: LinearMap, targets: np.ndarray) -> LinearMap:
        """Regression draws its outputs towards their mean, which would crowd the outer classes inwards."""
        shares = self.ridge.shares
        mean = shares @ targets
        reached = np.vdot((targets - mean).T * shares, (found.held_out - mean).T)
        stretch = shares @ ((targets - mean) ** 2).sum(axis=1) / reached if reached > 0 else 1.0
        return found.then(stretch * np.eye(len(mean)), (1 - stretch) * mean)

    @cached_property
    def _paired(self) -> tuple[Ridge, np.ndarray]:
        """Neighbouring features as complex numbers, and the factors that put both parts on one scale."""
        scales = self.units / np.repeat(np.maximum(self.units[::2], self.units[1::2]), 2)
        pairs = np.ascontiguousarray(self.sample.points * scales).view(complex)
        return Ridge(pairs, self.sample.weights), scales

    def _complex(self, targets: np.ndarray, mirror: np.ndarray) -> LinearMap:
        """One complex tap for each pair of features: half as many numbers to learn, where that is enough."""
        ridge, scales = self._paired
        found = ridge.fit((targets @ mirror).view(complex))
        taps = np.hstack([found.weights, 1j * found.weights]).reshape(-1, 1).view(float)
        return LinearMap(taps * scales[:, None], found.offset.view(float), found.held_out.view(float)).then(
            mirror
        )
