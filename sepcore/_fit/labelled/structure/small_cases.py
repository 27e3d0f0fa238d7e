"""Simple exact separations that a statistical search overlooks: few rows, thin slabs, parity."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import entr, gammaln

from sepcore._fit.common.grids.grid import Grid, Limits, cut_savings
from sepcore._fit.common.grids.problem import FEW, FEW_ROWS, MANY, SEARCHED_ROWS
from sepcore._fit.common.grids.sample import Sample, unit
from sepcore._fit.common.weights import MOST_LEVELS
from sepcore._fit.labelled.structure.exact import exact_grid

# Runs of labels are believed if they describe the labels in this share of the nats that chance needs.
COMPRESSION = 0.7
# The most projected values that the search for whole-number directions may look at.
LATTICE_BUDGET = 2**21
SCREENED_ROWS = 1024
# Each cut must put right this many rows, to the power of the axes, since every axis offers a stray row one
# more way to be fenced off. A gap this many times the usual one needs no such proof.
ROWS_PER_CUT, WIDE_GAP = 2, 10


def along_features(sample: Sample, found: Grid, directions: np.ndarray, limits: Limits) -> Iterator[Grid]:
    """A believable grid with no error whose axes are all the features."""
    if (grid := exact_grid(sample, limits.cells)) and _is_believable(grid, sample):
        yield grid


def in_any_direction(sample: Sample, found: Grid, directions: np.ndarray, limits: Limits) -> Iterator[Grid]:
    """Believable grids with no error: along sums of features, one of `directions`, or a few features."""
    for direction in _lattice_directions(sample):
        grid = _along(direction[None], sample, max(_few_cells(sample), sample.n_features + 1))
        if grid:
            yield grid
    for direction in _with_fewest_changes(directions, sample):
        if (grid := _along(direction[None], sample, limits.cells)) and _is_believable(grid, sample):
            yield grid
    for features in _likely_features(found, sample, limits):
        axes = np.eye(sample.n_features)[features]
        # A few rows rule out most features cheaply.
        hopeful = _along(axes, sample.take(slice(SCREENED_ROWS)), min(limits.cells, MANY))
        if hopeful and (grid := _along(axes, sample, limits.cells)) and _is_believable(grid, sample):
            yield grid


def _likely_features(found: Grid, sample: Sample, limits: Limits) -> list[np.ndarray]:
    """Sets of features to try as axes: all of a few, or else those on which the grid `found` leans most."""
    most = min(limits.axes, FEW)
    if sample.n_features <= most:
        return [np.arange(sample.n_features)]
    order = np.argsort(-np.abs(unit(found.directions)).sum(axis=0), kind="stable")
    return [np.sort(order[:size]) for size in range(2, most + 1) if found.n_axes]


def _along(directions: np.ndarray, sample: Sample, max_cells: int) -> Grid | None:
    grid = exact_grid(sample.at(sample.points @ directions.T), max_cells)
    return grid and Grid(directions, grid.cuts, grid.labels).without_idle_axes()


def _few_cells(sample: Sample) -> int:
    """So few cells need no further evidence: one for each class, or the four of an exclusive or."""
    return max(sample.n_classes, 4 if len(sample) <= FEW_ROWS else 0)


def _with_fewest_changes(directions: np.ndarray, sample: Sample) -> np.ndarray:
    head = sample.take(slice(SEARCHED_ROWS))
    labels = head.labels[np.argsort(directions @ head.points.T)]
    changes = np.count_nonzero(np.diff(labels), axis=1)
    fewest = np.argsort(changes, kind="stable")[:FEW]
    return directions[fewest[changes[fewest] <= max(len(head) / 4, sample.n_classes, FEW_ROWS)]]


def _is_believable(grid: Grid, sample: Sample) -> bool:
    """Are the cells far fewer than chance would need, and is no cut there for a stray row?"""
    if grid.n_cells <= _few_cells(sample):
        return True
    n_rows, sizes = len(sample), np.array(grid.shape)
    places = np.sum(gammaln(n_rows) - gammaln(sizes) - gammaln(n_rows - sizes + 1))
    # Along one axis each label differs from the last, which leaves one class fewer to name.
    n_axes = np.count_nonzero(sizes > 1)
    choices = sample.n_classes - (n_axes == 1)
    length = places + (grid.n_cells - 1) * math.log(choices) + math.log(sample.n_features)
    if length > COMPRESSION * sample.total * entr(sample.class_weights / sample.total).sum():
        return False
    counts = grid.counts(sample)
    for axis, z in enumerate(np.sort(grid.project(sample.points))):
        above = np.searchsorted(z, grid.cuts[axis])
        wide = z[above] - z[above - 1] > WIDE_GAP * np.median(np.diff(np.unique(z)) if len(above) else 0)
        if not (wide | (cut_savings(counts, axis) >= ROWS_PER_CUT**n_axes)).all():
            return False
    return True


def _lattice_directions(sample: Sample) -> np.ndarray:
    """Where features take a few evenly spaced values: the sums and differences that best decide the label."""
    head = sample.take(slice(SCREENED_ROWS))
    levels = [np.unique(column) for column in head.points.T]
    if max(map(len, levels)) > MOST_LEVELS:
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
    return unit(directions[clean[np.argsort(changes[clean].sum(axis=1), kind="stable")[:FEW]]])


def _small_terms(size: int, most: int) -> np.ndarray:
    """Vectors of 0 and ±1: all of them, or the non-negative ones, or just the plain sum, as `most` allows."""
    for values in ((0, 1, -1), (0, 1)):
        if len(values) ** size <= most:
            return np.array(list(itertools.product(values, repeat=size)), float)[1:]
    return np.ones((1, size))
