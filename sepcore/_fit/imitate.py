"""A grid that imitates a model of the class probabilities.

A few hundred rows cannot fill thousands of cells, but the model can label any number of made-up ones.
"""

from __future__ import annotations

import numpy as np

from sepcore._fit.bottleneck import bottleneck
from sepcore._fit.cuts import cost, quantile_grid, recut_all, with_best_axis
from sepcore._fit.directions import Cloud, distinct
from sepcore._fit.frames import whitening
from sepcore._fit.grid import Grid, Limits, prune
from sepcore._fit.polish import polish
from sepcore._fit.sample import Sample, squared_distances, unit

JITTER = (0.1, 0.6)
N_NEIGHBOURS = 24
MOST_LEVELS = 8
SEARCH_ROWS = 6000


def rows_like(points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """New rows: old ones, each moved by part of the difference between some of its neighbours."""
    others = points[:1000]
    n_neighbours = min(N_NEIGHBOURS, len(others))
    neighbours = np.argpartition(squared_distances(points, others), n_neighbours - 1, axis=1)
    rows = rng.choice(len(points), count, p=weights / weights.sum())
    ends = neighbours[rows, rng.integers(n_neighbours, size=(4, count))]
    moves = others[ends[0]] - others[ends[1]] + others[ends[2]] - others[ends[3]]
    made = points[rows] + rng.uniform(*JITTER, (count, 1)) * moves
    for column, values in zip(made.T, points.T, strict=True):
        levels = np.unique(values)
        if len(levels) <= min(MOST_LEVELS, len(points) // 8):
            column[:] = levels[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, column)]
    return made


def lesson(points: np.ndarray, probabilities: np.ndarray) -> Sample:
    """Each row with its likeliest class, weighted by what the second likeliest would lose."""
    top = np.partition(probabilities, -2, axis=1)
    weights = top[:, -1] - top[:, -2] + 1e-3
    return Sample(
        points, probabilities.argmax(axis=1).astype(np.intc), weights / weights.mean(), top.shape[1]
    )


def imitate(sample: Sample, hints: np.ndarray, limits: Limits, rng: np.random.Generator) -> Grid:
    """A grid for the rows of a `lesson`; `hints` are directions that are likely to be of use."""
    if limits.fixed:
        return _finished(_coarse(np.eye(sample.n_features), sample, limits), sample, limits)
    matrix = whitening(sample.take(slice(SEARCH_ROWS)))
    sample = sample.at(sample.points @ matrix)
    inverse = np.linalg.pinv(matrix)
    pool = unit(np.vstack([hints, np.eye(len(matrix))]) @ inverse.T)
    grids = [_grown(sample.take(slice(SEARCH_ROWS)), pool, limits)]
    if sample.n_features > limits.axes:
        # Growing is greedy, and overlooks directions that are of use only together.
        basis = bottleneck(sample, limits.axes, rng)
        narrow = sample.take(slice(2 * SEARCH_ROWS))
        grids.append(_grown(narrow.at(narrow.points @ basis), unit(pool @ basis), limits).before(basis))
    grids = [_finished(grid, sample, limits) for grid in grids]
    return min(grids, key=lambda grid: grid.errors(sample) + grid.n_cells / 8).before(matrix)


def _coarse(directions: np.ndarray, sample: Sample, limits: Limits) -> Grid:
    size = max(int(min(limits.cells, 256) ** (1 / len(directions))), 1)
    return recut_all(quantile_grid(directions, (size,) * len(directions), sample), sample, limits, 32)


def _grown(sample: Sample, pool: np.ndarray, limits: Limits) -> Grid:
    grid = Grid.uncut(pool[:0])
    for _ in range(limits.axes):
        larger = _improved(_with_next_axis(grid, sample, pool, limits), sample, limits, 2)
        if cost(larger, sample) > 0.98 * cost(grid, sample):
            break
        grid = larger
    return grid


def _with_next_axis(grid: Grid, sample: Sample, pool: np.ndarray, limits: Limits) -> Grid:
    cloud = Cloud(sample, grid.cells(grid.project(sample.points)))
    own = np.vstack([cloud.mean_directions(2), cloud.spread_directions(2)])
    directions = np.vstack([own[:3], cloud.most_telling(np.vstack([own, pool]), 0.2, 4)])
    return with_best_axis(grid, distinct(directions, 7), sample, limits)


def _improved(grid: Grid, sample: Sample, limits: Limits, rounds: int) -> Grid:
    price = cost(grid, sample)
    for _ in range(rounds):
        trial = recut_all(grid if limits.fixed else polish(grid, sample, 3), sample, limits, 48)
        trial_price = cost(trial, sample)
        if trial_price < price:
            grid = trial
        if trial_price > 0.99 * price:
            break
        price = trial_price
    return grid


def _finished(grid: Grid, sample: Sample, limits: Limits) -> Grid:
    return prune(_improved(grid, sample, limits, 4), sample, limits.cells, 1e-4 * sample.total)
