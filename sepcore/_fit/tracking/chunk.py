"""What every part of `refit` works on: a chunk of rows, a partition's geometry, and a move of it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._base.once import cached_property
from sepcore._fit.common.regions import (
    are_even,
    cells_are_clusters,
    faces_of,
    group_medians,
    nominal_levels,
    regions_of,
)
from sepcore._kernels.fit.cutting import locate
from sepcore._model.base import Model, class_positions_of, classifier_of
from sepcore._model.partition import Partition, cell_classes
from sepcore._model.soft.gaussians import independent_rows

# Fewer rows than this cannot show a better projection, nor without labels that anything has moved.
LEAST_ROWS = 16
# With fewer rows, chance alone can make the levels look lost.
ROWS_TO_REFUSE = 150
# Two Gaussians whose means are fewer standard deviations apart than this are one lump.
RESOLVED = 2.2
# Up to so many states, as of a qubit's readout, are followed as Gaussians even with no valleys between them.
FEW_STATES = 4
# A class or a level with under this share of the average rows is unseen.
UNSEEN = 0.1
# A grid whose intervals are alike to within this factor has a cluster in each cell by design.
DESIGNED = 1.1
# So many points, spread evenly, measure where the classes of a partition with oblique cuts lie.
PROBES = 8192
# A row is an outlier if it is so many times as far from its group's median as the third quartile is.
OUTLYING = 4.0
# A group with fewer rows cannot outvote a glitch.
LEAST_GROUP = 5
# The distances between this many rows and cells are held at once.
BLOCK_PAIRS = 2**20
# A value is a code if it has so many times the rows of the nearest other value. So many columns are searched.
SPIKE, SEARCHED_COLUMNS = 10, 8
# Where the counts on both sides are flat, so many times are enough.
SPIKE_ON_FLAT = 3
# If this share of the faces between cells part two classes, every cell is taken to hold a cluster.
MOSTLY_BORDERS = 0.85

IDLE = "many rows lie in one lump on a border, as idle rows would"
NO_VALLEYS = "the cuts lie in no valleys (a Mixture can follow levels that overlap so much)"


class Chunk(NamedTuple):
    points: FloatArray  # (n, d)
    weights: FloatArray  # positive, and in rows
    classes: np.ndarray | None

    def take(self, kept: np.ndarray) -> Chunk:
        return Chunk(
            self.points[kept], self.weights[kept], None if self.classes is None else self.classes[kept]
        )


class Move(NamedTuple):
    """Rows z are read as ``z @ slopes + offset``, which is then compared with `cuts`."""

    slopes: FloatArray
    offset: FloatArray
    cuts: tuple[FloatArray, ...]

    def __call__(self, z: FloatArray) -> FloatArray:
        return z @ self.slopes + self.offset

    def then(self, other: Move) -> Move:
        return Move(self.slopes @ other.slopes, other(self.offset), other.cuts)


class Geometry:
    """The axes of a partition that have cuts, as functions of r independent projections."""

    def __init__(self, p: Partition) -> None:
        self.axes = [axis for axis, size in enumerate(p.shape) if size > 1]
        self.cuts = tuple(np.array(p.boundaries[axis][1:-1]) for axis in self.axes)
        self.classes = cell_classes(p).reshape([p.shape[axis] for axis in self.axes])
        self.costs = np.ones(len(p.classes)) if p.class_costs is None else p.class_costs.clip(1e-12)
        directions, self.feature_range = p.projections[self.axes], p.feature_range
        self.lengths = np.hypot.reduce(directions, axis=1, initial=0)
        units = directions / self.lengths[:, None]
        if len(units) == 1 or np.linalg.det(units @ units.T) > 1e-3:
            self.kept, self.mixing = list(range(len(units))), np.eye(len(units))
        else:
            self.kept, self.mixing = independent_rows(directions)
        self.basis, self.r = directions[self.kept].T, len(self.kept)
        self.independent = self.r == len(self.axes)
        self.is_even = all(are_even(cuts, DESIGNED) for cuts in self.cuts)
        self.still = Move(np.eye(self.r), np.zeros(self.r), self.cuts)
        self.reading = self.still._replace(slopes=self.basis)

    def levels(self, z: FloatArray, cuts: tuple[FloatArray, ...] | None = None) -> list[np.ndarray]:
        return list(map(locate, cuts or self.cuts, self.mixing @ z.T))

    def cells(self, z: FloatArray, cuts: tuple[FloatArray, ...] | None = None) -> np.ndarray:
        return np.ravel_multi_index(self.levels(z, cuts), self.classes.shape)

    def decide(self, z: FloatArray, cuts: tuple[FloatArray, ...] | None = None) -> np.ndarray:
        return self.classes.take(self.cells(z, cuts))

    @cached_property
    def regions(self) -> np.ndarray:
        return regions_of(self.classes)

    @cached_property
    def share_of_borders(self) -> float:
        """The share of the faces between cells that part two classes."""
        if np.bincount(self.classes.ravel()).max() == 1:
            return 1.0
        lower, upper = faces_of(self.classes.shape)
        return float(np.mean(self.classes.flat[lower] != self.classes.flat[upper]))

    @cached_property
    def spacings(self) -> FloatArray:
        """The usual distance between levels along each axis. An axis with one cut borrows the others'."""
        own = np.array([(cuts[-1] - cuts[0]) / max(len(cuts) - 1, 1) for cuts in self.cuts])
        borrowed = (own / self.lengths).max() * self.lengths
        if not own.any() and self.feature_range is not None:
            borrowed = lengths_of(self.feature_range, self.basis @ self.mixing.T) / 2
        return np.where(own > 0, own, np.where(borrowed > 0, borrowed, 2 * self.lengths))

    @cached_property
    def centre(self) -> FloatArray:
        middles = np.array([cuts[0] / 2 + cuts[-1] / 2 for cuts in self.cuts])
        if self.independent:
            return middles
        return np.linalg.lstsq(self.mixing / self.lengths[:, None], middles / self.lengths, rcond=None)[0]

    @cached_property
    def sites(self) -> FloatArray:
        """Roughly where each class lies: the middle of its cells, if the outer ones end as inner ones do."""
        if self.independent:
            levels = map(nominal_levels, self.cuts, self.spacings / 2)
            places = np.stack(np.meshgrid(*levels, indexing="ij"), axis=-1).reshape(-1, self.r)
            classes = self.classes.ravel()
        else:
            reach = np.array([cuts[-1] - cuts[0] for cuts in self.cuts]) / 2 + self.spacings
            # An oblique axis may have only a few cuts near the middle, which say nothing of the whole.
            reach = np.minimum((reach / self.lengths).max() * self.lengths, 4 * reach)
            # Roberts' sequence, whose steps are powers of a generalised golden ratio.
            ratio = np.roots([1, *[0] * (self.r - 1), -1, -1]).real.max()
            unit = (np.arange(PROBES)[:, None] / ratio ** np.arange(1, self.r + 1)) % 1
            offsets = (2 * unit - 1) * reach[self.kept]
            inside = (np.abs(offsets @ self.mixing.T) <= reach).all(axis=1)
            places = self.centre + (offsets[inside] if inside.mean() > 0.1 else offsets)
            classes = self.decide(places)
        counts = np.bincount(classes, minlength=len(self.costs))[:, None]
        sums = np.column_stack([np.bincount(classes, column, len(self.costs)) for column in places.T])
        return np.where(counts > 0, sums / counts.clip(1), np.nan)

    def margins(self, projected: FloatArray, cells: np.ndarray, cuts: tuple[FloatArray, ...]) -> FloatArray:
        """Along each axis, how far each row is from a cell of another class. The shape is (axes, n)."""
        found = np.empty_like(projected)
        for axis, along in enumerate(projected):
            is_border = np.diff(self.classes.swapaxes(axis, -1), prepend=-1, append=-1) != 0
            edges = np.concatenate([[-np.inf], cuts[axis], [np.inf]])
            below = np.maximum.accumulate(np.where(is_border, edges, -np.inf), axis=-1)[..., :-1]
            above = np.minimum.accumulate(np.where(is_border, edges, np.inf)[..., ::-1], axis=-1)[..., -2::-1]
            below, above = (each.swapaxes(axis, -1).take(cells) for each in (below, above))
            found[axis] = np.minimum(along - below, above - along)
        return found

    def class_counts(self, z: FloatArray, weights: FloatArray, move: Move) -> FloatArray:
        """Of the classes that have cells."""
        counts: np.ndarray = np.bincount(self.decide(move(z), move.cuts), weights, len(self.costs))
        return counts[np.unique(self.classes)]

    def has_levels(self, z: FloatArray, weights: FloatArray) -> bool:
        """Can each axis be followed by itself, since each cell holds a cluster?"""
        if not self.independent or self.r == 1 or self.share_of_borders >= MOSTLY_BORDERS:
            return self.independent
        cells = self.cells(z)
        kept = inliers(z, cells)
        z, weights, cells = z[kept], weights[kept], cells[kept]
        floor = np.diag(1e-6 * z.var(axis=0) + 1e-300)
        return cells_are_clusters(z, weights, cells, self.regions[cells], floor)

    def nearest_cells(self, z: FloatArray, classes: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Of the nearest cell that has each row's class, the entry in `keys`."""
        labels, cells = self.classes.ravel(), self.cells(z)
        wrong, first = labels[cells] != classes, np.zeros(len(self.costs), np.intp)
        first[labels] = np.arange(labels.size)
        cells[wrong] = first[classes[wrong]]
        split = np.bincount(labels, keys != keys[first[labels]], len(first)) > 0
        projected = self.mixing @ z.T
        for label in np.unique(classes[wrong & split[classes]]):
            lost, own = np.flatnonzero(wrong & (classes == label)), np.flatnonzero(labels == label)
            for rows in np.array_split(lost, len(lost) * len(own) // BLOCK_PAIRS + 1):
                distances = np.zeros((len(rows), len(own)))
                for axis, level in enumerate(np.unravel_index(own, self.classes.shape)):
                    edges, along = np.r_[-np.inf, self.cuts[axis], np.inf], projected[axis, rows, None]
                    outside = np.abs(along - along.clip(edges[level], edges[level + 1]))
                    distances += outside / self.spacings[axis]
                cells[rows] = own[distances.argmin(axis=1)]
        return keys[cells]


def lengths_of(ends: FloatArray, basis: FloatArray) -> FloatArray:
    """Of the ellipse within a range, along each projection."""
    return np.hypot.reduce(np.diff(ends) * basis, axis=0, initial=0)


def inliers(z: FloatArray, groups: np.ndarray, otherwise: np.ndarray | bool = True) -> np.ndarray:
    """The rows that lie with their group. Of a group that is too small to tell, `otherwise` says it."""
    sizes = np.bincount(groups)
    offsets = np.abs(z - group_medians(z, groups)[groups])
    large = sizes[groups] >= LEAST_GROUP
    if not large.any():
        return large | otherwise
    # Whole numbers may mostly equal their median, so the scale is read from those that do not.
    pooled = [np.quantile(column[column > 0], 0.75) if column.any() else 0 for column in offsets[large].T]
    scales = np.maximum(1.7 * group_medians(offsets, groups), pooled)
    return np.where(large, (offsets <= OUTLYING * scales[groups]).all(axis=1), otherwise)


def are_all_seen(counts: np.ndarray) -> bool:
    return bool(counts.min() > UNSEEN * counts.mean())


def without_codes(model: Model, chunk: Chunk) -> Chunk:
    """Drop the spikes at 0 and at either end of a column: dropouts, rails and no-data codes.

    A level may well be one value. So a spike stays if its class has no other rows, or only a tail beside it.
    """
    for axis in range(min(chunk.points.shape[1], SEARCHED_COLUMNS)):
        column = np.ascontiguousarray(chunk.points[:, axis])
        for value in {column.min(), column.max(), 0.0}:
            points, weights, classes = chunk
            spike = column == value
            if (rows := weights[spike].sum()) < SPIKE or spike.all():
                continue
            distances = np.unique(np.abs(column[~spike] - value))
            # A flag's commonest value is no code.
            if len(distances) < FEW_STATES:
                continue
            sides = 1 + (column.min() < value < column.max())
            nearest, second = (weights @ (np.abs(column - value) == each) / sides for each in distances[:2])
            if rows < (SPIKE_ON_FLAT if sides == 2 and 2 * second > nearest else SPIKE) * nearest:
                continue
            is_apart = len(distances) > SPIKE and distances[0] > distances[SPIKE] - distances[0]
            decided = class_positions_of(classifier_of(model), points, 1) if classes is None else classes
            spikes, others = (np.bincount(decided, weights * each) for each in (spike, ~spike))
            tails = np.minimum(spikes / 20, others.sum() / len(model.classes) / 4).clip(LEAST_GROUP)
            kept = ~spike | (others < (1 if is_apart else tails))[decided]
            chunk, column = chunk.take(kept), column[kept]
    return chunk
