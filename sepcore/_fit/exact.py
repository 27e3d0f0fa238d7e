"""Simple exact separations that a statistical search overlooks: few rows, thin slabs, parity."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import entr, gammaln

from sepcore._fit.cuts import TIE
from sepcore._fit.grid import Grid, Limits, prune
from sepcore._fit.margin import least_gaps
from sepcore._fit.sample import Sample, unit

# So few rows cannot show that their labels are noise, and are taken at their word.
FEW_ROWS = 16
MOST_LEVELS = 16
# The most projected values that the search for whole-number directions may look at.
LATTICE_BUDGET = 2**21
SCREENED_ROWS = 1024


def simplest_exact(sample: Sample, directions: np.ndarray, limits: Limits) -> Grid | None:
    """The smallest believable grid with no error along one of `directions`, or along all the features."""
    grids = [grid for grid in _exact_grids(sample, directions, limits) if grid.n_cells <= limits.cells]
    return min(grids, key=lambda grid: (grid.n_cells, -least_gaps(grid, sample.points).min()), default=None)


def _exact_grids(sample: Sample, directions: np.ndarray, limits: Limits) -> Iterator[Grid]:
    few = max(sample.n_classes, 4 if len(sample) <= FEW_ROWS else 0)
    if not limits.fixed:
        for direction in _lattice_directions(sample):
            if (grid := _runs(sample, direction)) and grid.n_cells <= max(few, sample.n_features + 1):
                yield grid
    if not limits.fixed or sample.n_features == 1:
        for direction in _with_fewest_changes(directions, sample):
            if (grid := _runs(sample, direction)) and (grid.n_cells <= few or _compresses(grid, sample)):
                yield grid
    if 1 < sample.n_features <= limits.axes and (grid := _every_level(sample)) and grid.n_cells <= few:
        yield grid if limits.fixed else grid.without_idle_axes()


def _with_fewest_changes(directions: np.ndarray, sample: Sample) -> np.ndarray:
    head = sample.take(slice(8 * SCREENED_ROWS if len(directions) < 8 else SCREENED_ROWS))
    labels = head.labels[np.argsort(directions @ head.points.T)]
    changes = np.count_nonzero(np.diff(labels), axis=1)
    fewest = np.argsort(changes, kind="stable")[:4]
    return directions[fewest[changes[fewest] <= max(len(head) / 4, sample.n_classes, FEW_ROWS)]]


def _runs(sample: Sample, direction: np.ndarray) -> Grid | None:
    """One interval for each run of equal labels, unless rows with different labels coincide."""
    z = sample.points @ direction
    order = np.argsort(z)
    z, labels = z[order], sample.labels[order]
    above = np.flatnonzero(np.diff(labels)) + 1
    if (z[above] - z[above - 1] <= TIE * (1 + np.abs(z[above]))).any():
        return None
    return Grid(direction[None], (z[above - 1] / 2 + z[above] / 2,), labels[np.append(0, above)])


def _compresses(grid: Grid, sample: Sample) -> bool:
    """Are the runs far fewer than chance would give, and is none of them a stray row?"""
    n_rows, n_cuts = len(sample), grid.n_cuts
    places = gammaln(n_rows) - gammaln(n_cuts + 1) - gammaln(n_rows - n_cuts)
    length = places + n_cuts * math.log(sample.n_classes - 1) + math.log(sample.n_features)
    if length > 0.7 * n_rows * entr(sample.class_weights / sample.total).sum():
        return False
    z = np.sort(grid.project(sample.points)[0])
    above = np.searchsorted(z, grid.cuts[0])
    wide = np.pad(z[above] - z[above - 1] > 10 * np.median(np.diff(z)), 1, constant_values=True)
    return bool(((grid.counts(sample).sum(axis=1) >= 2) | (wide[:-1] & wide[1:])).all())


def _levels(sample: Sample) -> list[np.ndarray] | None:
    """The values of each feature, if every feature has only a few."""
    levels = []
    for column in sample.points.T:
        levels.append(np.unique(column))
        if len(levels[-1]) > MOST_LEVELS:
            return None
    return levels


def _every_level(sample: Sample) -> Grid | None:
    levels = _levels(sample)
    if levels is None or math.prod(map(len, levels)) > 1024:
        return None
    finest = Grid(np.eye(len(levels)), tuple(values[:-1] / 2 + values[1:] / 2 for values in levels))
    grid = prune(finest, sample, finest.n_cells)
    return None if grid.errors(sample) else grid


def _lattice_directions(sample: Sample) -> np.ndarray:
    """Where features take a few evenly spaced values: the sums and differences that best decide the label."""
    head = sample.take(slice(SCREENED_ROWS))
    levels = _levels(head)
    if levels is None:
        return np.empty((0, sample.n_features))
    steps = np.array([np.diff(values).min(initial=np.inf) for values in levels])
    varying = np.isfinite(steps) & (steps > 1e-6)
    terms = _small_terms(int(varying.sum()), LATTICE_BUDGET // len(head))
    directions = np.zeros((len(terms), len(steps)))
    directions[:, varying] = terms / steps[varying]
    # With the label as the last digit, one sort shows both the runs and the rows that clash.
    sums = np.rint(directions @ (head.points - head.points[0]).T)
    sums, labels = np.divmod(
        np.sort(np.clip(sums, -1e9, 1e9).astype(np.int64) * head.n_classes + head.labels), head.n_classes
    )
    changes = np.diff(labels) != 0
    clean = np.flatnonzero(~(changes & (np.diff(sums) == 0)).any(axis=1))
    return unit(directions[clean[np.argsort(changes[clean].sum(axis=1), kind="stable")[:4]]])


def _small_terms(size: int, most: int) -> np.ndarray:
    """Vectors of 0 and ±1: all of them, or the non-negative ones, or just the plain sum, as `most` allows."""
    for values in ((0, 1, -1), (0, 1)):
        if len(values) ** size <= most:
            return np.array(list(itertools.product(values, repeat=size)), float)[1:].reshape(
                -1, max(size, 1)
            )[:, :size]
    return np.ones((1, size))
