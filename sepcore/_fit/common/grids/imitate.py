"""A grid that imitates a model of the class probabilities.

A few hundred rows cannot fill thousands of cells, but the model can label any number of made-up ones.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sepcore._fit.common.grids.bottleneck import bottleneck
from sepcore._fit.common.grids.coordinates import whitening
from sepcore._fit.common.grids.costs import LabelCost
from sepcore._fit.common.grids.cuts import ROUGH_GAPS, quantile_grid, recut_all, with_best_axis
from sepcore._fit.common.grids.directions import Cloud, distinct
from sepcore._fit.common.grids.grid import Grid, Limits, prune
from sepcore._fit.common.grids.polish import polish
from sepcore._fit.common.grids.sample import Sample, squared_distances, unit

# Made-up rows move by these shares of the steps between near neighbours, and so stay where the data is.
JITTER, N_NEIGHBOURS = (0.1, 0.6), 24
# A feature with so few values is discrete, and made-up rows keep to them.
MOST_LEVELS = 8
# Axes are grown on part of the rows, for speed, while each leaves under this share of the cost.
GROWN_ROWS, WORTH_AN_AXIS = 6000, 0.98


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


def from_soft_labels(points: np.ndarray, probabilities: np.ndarray) -> Sample:
    """Each row with its likeliest class, weighted by what the second likeliest would lose."""
    top = np.partition(probabilities, -2, axis=1)
    weights = top[:, -1] - top[:, -2] + 1e-3
    labels = probabilities.argmax(axis=1).astype(np.intc)
    return Sample(points, labels, weights / weights.mean(), top.shape[1])


def _supported(limits: Limits, sample: Sample) -> Limits:
    """A cell needs about six rows for its label."""
    return replace(limits, cells=min(limits.cells, max(len(sample) // 6, 2)))


def imitate_along_features(sample: Sample, limits: Limits) -> Grid:
    limits = _supported(limits, sample)
    size = max(int(min(limits.cells, 256) ** (1 / sample.n_features)), 1)
    grid = quantile_grid(np.eye(sample.n_features), (size,) * sample.n_features, sample)
    return _finished(recut_all(grid, LabelCost(sample), limits.cells, ROUGH_GAPS), sample, limits, _recut)


def imitate(sample: Sample, hints: np.ndarray, limits: Limits, rng: np.random.Generator) -> Grid:
    """A grid for rows made by `from_soft_labels`; `hints` are directions that are likely to be of use."""
    limits = _supported(limits, sample)
    matrix = whitening(sample.take(slice(GROWN_ROWS)))
    sample = sample.at(sample.points @ matrix)
    inverse = np.linalg.pinv(matrix)
    pool = unit(np.vstack([hints, np.eye(len(matrix))]) @ inverse.T)
    grids = [_grown(sample.take(slice(GROWN_ROWS)), pool, limits)]
    if sample.n_features > (width := min(limits.axes, 4)):
        # Growing is greedy, and overlooks directions that are of use only together.
        basis = bottleneck(sample, width, rng)
        narrow = sample.take(slice(2 * GROWN_ROWS))
        grids.append(_grown(narrow.at(narrow.points @ basis), unit(pool @ basis), limits).before(basis))
    grids = [_finished(grid, sample, limits, _turn) for grid in grids]
    return min(grids, key=lambda grid: grid.errors(sample) + grid.n_cells / 8).before(matrix)


def _grown(sample: Sample, pool: np.ndarray, limits: Limits) -> Grid:
    grid, cost = Grid.uncut(pool[:0]), LabelCost(sample)
    for _ in range(limits.axes):
        larger = _improved(_with_next_axis(grid, sample, pool, limits), cost, limits, _turn, 2)
        if cost(larger) > WORTH_AN_AXIS * cost(grid):
            break
        grid = larger
    return grid


def _with_next_axis(grid: Grid, sample: Sample, pool: np.ndarray, limits: Limits) -> Grid:
    cloud = Cloud.of(sample, grid)
    own = np.vstack([cloud.mean_directions(2), cloud.spread_directions(2)])
    directions = np.vstack([own[:3], cloud.most_informative(np.vstack([own, pool]), 0.2, 4)])
    return with_best_axis(grid, distinct(directions, 7), LabelCost(sample), limits.cells)


def _recut(grid: Grid, cost: LabelCost, max_cells: int) -> Grid:
    return recut_all(grid, cost, max_cells, 48)


def _turn(grid: Grid, cost: LabelCost, max_cells: int) -> Grid:
    return _recut(polish(grid, cost.sample, 3), cost, max_cells).without_idle_axes()


def _improved(grid: Grid, cost: LabelCost, limits: Limits, step: Callable[..., Grid], rounds: int) -> Grid:
    price = cost(grid)
    for _ in range(rounds):
        trial = step(grid, cost, limits.cells)
        if (trial_price := cost(trial)) < price:
            grid = trial
        if trial_price > 0.99 * price:
            break
        price = trial_price
    return grid


def _finished(grid: Grid, sample: Sample, limits: Limits, step: Callable[..., Grid]) -> Grid:
    return prune(
        _improved(grid, LabelCost(sample), limits, step, 4), sample, limits.cells, 1e-4 * sample.total
    )
