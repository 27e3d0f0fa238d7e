"""Simple exact separations that a statistical search overlooks: few rows, thin slabs, parity."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import entr, gammaln

from sepcore._fit.grids.cuts import TIE
from sepcore._fit.grids.grid import Grid, Limits, prune
from sepcore._fit.grids.problem import FEW_ROWS
from sepcore._fit.grids.sample import Sample, unit

# A feature with more distinct values than this is treated as continuous.
MOST_LEVELS = 16
# Runs of labels are believed if they describe the labels in this share of the nats that chance needs.
COMPRESSION = 0.7
# The most projected values that the search for whole-number directions may look at.
LATTICE_BUDGET = 2**21
SCREENED_ROWS = 1024


def along_features(sample: Sample, directions: np.ndarray, limits: Limits) -> Iterator[Grid]:
    """Believable grids with no error whose axes are all the features."""
    return _slabs(sample, directions) if sample.n_features == 1 else _every_level(sample, limits)


def in_any_direction(sample: Sample, directions: np.ndarray, limits: Limits) -> Iterator[Grid]:
    """Believable grids with no error: along sums of features, one of `directions`, or the features."""
    for direction in _lattice_directions(sample):
        if (grid := _runs(sample, direction)) and grid.n_cells <= max(
            _few_cells(sample), sample.n_features + 1
        ):
            yield grid
    yield from _slabs(sample, directions)
    yield from map(Grid.without_idle_axes, _every_level(sample, limits))


def _few_cells(sample: Sample) -> int:
    """So few cells need no further evidence: one for each class, or the four of an exclusive or."""
    return max(sample.n_classes, 4 if len(sample) <= FEW_ROWS else 0)


def _slabs(sample: Sample, directions: np.ndarray) -> Iterator[Grid]:
    for direction in _with_fewest_changes(directions, sample):
        if (grid := _runs(sample, direction)) and (
            grid.n_cells <= _few_cells(sample) or _compresses(grid, sample)
        ):
            yield grid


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
    if length > COMPRESSION * n_rows * entr(sample.class_weights / sample.total).sum():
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


def _every_level(sample: Sample, limits: Limits) -> Iterator[Grid]:
    levels = _levels(sample) if 1 < sample.n_features <= limits.axes else None
    if levels and math.prod(map(len, levels)) <= 1024:
        finest = Grid(np.eye(len(levels)), tuple(values[:-1] / 2 + values[1:] / 2 for values in levels))
        grid = prune(finest, sample, finest.n_cells)
        if not grid.errors(sample) and grid.n_cells <= _few_cells(sample):
            yield grid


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
            return np.array(list(itertools.product(values, repeat=size)), float)[1:]
    return np.ones((1, size))
