"""A partition in the making, and what can be read from its counts."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from sepcore._fit.common.grids.sample import BLOCK_ROWS, Sample
from sepcore._kernels.fit.cutting import locate


@dataclass(frozen=True)
class Limits:
    """What the caller allows."""

    axes: int
    cells: int
    given: bool = False  # by the user, and not just the caps


@dataclass(frozen=True)
class Grid:
    """Directions (n, d), the inner cuts along each, and the class number of each cell once it is known."""

    directions: np.ndarray
    cuts: tuple[np.ndarray, ...]
    labels: np.ndarray | None = None

    @classmethod
    def uncut(cls, directions: np.ndarray) -> Grid:
        return cls(directions, (np.empty(0),) * len(directions))

    @property
    def n_axes(self) -> int:
        return len(self.cuts)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(cuts) + 1 for cuts in self.cuts)

    @property
    def n_cells(self) -> int:
        return math.prod(self.shape)

    @property
    def n_cuts(self) -> int:
        return sum(map(len, self.cuts))

    @property
    def n_weights(self) -> int:
        """The free numbers in the directions that have a cut."""
        return sum(size > 1 for size in self.shape) * (self.directions.shape[1] - 1)

    def project(self, points: np.ndarray) -> np.ndarray:
        return self.directions @ points.T

    def cells(self, projected: np.ndarray, without: int | None = None) -> np.ndarray:
        """Each row's flat cell index, in the grid that lacks the axis `without`."""
        cells = np.zeros(projected.shape[1], np.intp)
        for axis, cuts in enumerate(self.cuts):
            if axis != without:
                cells *= len(cuts) + 1
                cells += locate(cuts, projected[axis])
        return cells

    def counts(self, sample: Sample) -> np.ndarray:
        """The weight in each cell and class, shape `shape + (c,)`."""
        return tally(self.cells(self.project(sample.points)), self.shape, sample)

    def labelled(self, sample: Sample) -> Grid:
        return Grid(self.directions, self.cuts, majority(self.counts(sample)))

    def predict(self, points: np.ndarray) -> np.ndarray:
        assert self.labels is not None
        block = 16 * BLOCK_ROWS
        if len(points) <= block:
            return self.labels.ravel()[self.cells(self.project(points))]
        return np.concatenate([self.predict(points[at : at + block]) for at in range(0, len(points), block)])

    def errors(self, sample: Sample) -> float:
        return float(sample.weights[self.predict(sample.points) != sample.labels].sum())

    def with_axis(self, axis: int, direction: np.ndarray, cuts: np.ndarray) -> Grid:
        """Replace an axis, or add one if `axis` is `n_axes`. The labels stay if the shape does."""
        directions = np.vstack([self.directions[:axis], direction, self.directions[axis + 1 :]])
        same_shape = axis < self.n_axes and len(cuts) == len(self.cuts[axis])
        all_cuts = (*self.cuts[:axis], cuts, *self.cuts[axis + 1 :])
        return Grid(directions, all_cuts, self.labels if same_shape else None)

    def without_axis(self, axis: int) -> Grid:
        return Grid(np.delete(self.directions, axis, axis=0), self.cuts[:axis] + self.cuts[axis + 1 :])

    def without_idle_axes(self) -> Grid:
        busy = [axis for axis, cuts in enumerate(self.cuts) if len(cuts)]
        labels = None if self.labels is None else self.labels.squeeze()
        return Grid(self.directions[busy], tuple(self.cuts[axis] for axis in busy), labels)

    def without_idle_cuts(self) -> Grid:
        """The same rule without the cuts that have the same labels on both sides."""
        assert self.labels is not None
        labels, cuts = self.labels, list(self.cuts)
        for axis in range(self.n_axes):
            parting = np.moveaxis(np.diff(labels, axis=axis), axis, 0).any(axis=tuple(range(1, self.n_axes)))
            labels, cuts[axis] = labels.compress(np.append(True, parting), axis), cuts[axis][parting]
        return Grid(self.directions, tuple(cuts), labels)

    def without_null_axes(self) -> Grid:
        """The same rule without the axes whose direction is zero, on which all rows share an interval."""
        assert self.labels is not None
        null = np.count_nonzero(self.directions, axis=1) == 0
        cell = [
            np.searchsorted(cuts, 0.0, "right") if at else slice(None)
            for at, cuts in zip(null, self.cuts, strict=True)
        ]
        cuts = tuple(self.cuts[axis] for axis in np.flatnonzero(~null))
        return Grid(self.directions[~null], cuts, self.labels[(*cell, ...)])

    def oriented(self, metric: np.ndarray | float = 1.0) -> Grid:
        """The same labelled cells, each direction turned so that its largest weight is positive."""
        assert self.labels is not None
        weights = self.directions * metric
        signs = np.where(weights.max(axis=1) >= -weights.min(axis=1), 1, -1)
        cuts = tuple(sign * cuts[::sign] for sign, cuts in zip(signs, self.cuts, strict=True))
        labels = np.flip(self.labels, tuple(np.flatnonzero(signs < 0)))
        return Grid(self.directions * signs[:, None] + 0.0, cuts, labels)

    def before(self, matrix: np.ndarray) -> Grid:
        """This grid of the points `x @ matrix`, as a grid of the points x."""
        return Grid(self.directions @ matrix.T, self.cuts, self.labels)


def tally(cells: np.ndarray, shape: tuple[int, ...], sample: Sample) -> np.ndarray:
    pairs = cells * sample.n_classes + sample.labels
    size = math.prod(shape) * sample.n_classes
    return np.bincount(pairs, sample.weights, size).reshape(*shape, sample.n_classes)


def majority(counts: np.ndarray) -> np.ndarray:
    """The heaviest class of each cell; an empty cell takes that of the nearest cell with rows."""
    return nearest_filled(np.asarray(counts.argmax(axis=-1)), np.asarray(~counts.any(axis=-1)))


def nearest_filled(labels: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """`labels`, with that of the nearest other cell in each one that is `empty`."""
    if not empty.any() or empty.all():
        return labels
    return labels[tuple(distance_transform_edt(empty, return_distances=False, return_indices=True))]


def cut_savings(counts: np.ndarray, axis: int) -> np.ndarray:
    """The errors that each cut of an axis prevents."""
    slices = np.moveaxis(counts, axis, 0).reshape(counts.shape[axis], -1, counts.shape[-1])
    right = slices.max(axis=2)
    return (right[:-1] + right[1:] - (slices[:-1] + slices[1:]).max(axis=2)).sum(axis=1)


def prune(grid: Grid, sample: Sample, max_cells: int, tolerance: float = 0.0, share: float = 0.0) -> Grid:
    """Remove cuts, least useful first, while cells are too many or one prevents too few errors.

    Too few is at most `tolerance`, plus `share` of the weight of an average interval of its axis.
    """
    counts = grid.counts(sample)
    cuts = list(grid.cuts)
    tolerance += 1e-9 * sample.weights.min()
    while any(map(len, cuts)):
        savings = [
            cut_savings(counts, axis) - share * sample.total / counts.shape[axis]
            for axis in range(grid.n_axes)
        ]
        axis = int(np.argmin([saving.min(initial=np.inf) for saving in savings]))
        cut = int(savings[axis].argmin())
        if savings[axis][cut] > tolerance and counts[..., 0].size <= max_cells:
            break
        counts = np.add.reduceat(counts, np.delete(np.arange(counts.shape[axis]), cut + 1), axis=axis)
        cuts[axis] = np.delete(cuts[axis], cut)
    return Grid(grid.directions, tuple(cuts), majority(counts))


def nearest_cuts(cuts: np.ndarray, z: np.ndarray) -> np.ndarray:
    return locate(cuts[:-1] / 2 + cuts[1:] / 2, z)


def distances_to_cuts(cuts: np.ndarray, z: np.ndarray) -> np.ndarray:
    distances = cuts[nearest_cuts(cuts, z)]
    distances -= z
    return np.abs(distances, out=distances)


def sides(grid: Grid, axis: int, projected: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest cut on an axis, and which side has the row's label: −1, +1, or 0 for a tie."""
    assert grid.labels is not None
    nearest = nearest_cuts(grid.cuts[axis], projected[axis])
    table = np.moveaxis(grid.labels, axis, -1).ravel()
    below = grid.cells(projected, without=axis) * grid.shape[axis] + nearest
    return nearest, (table[below + 1] == labels).astype(np.int8) - (table[below] == labels)
