"""A grid that imitates a model of the class probabilities.

A few hundred rows cannot fill thousands of cells, but the model can label any number of made-up ones.
"""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.coordinates import whitening
from sepcore._fit.common.grids.costs import LabelCost
from sepcore._fit.common.grids.cuts import ROUGH_GAPS, USUAL_GAPS, quantile_grid, recut_all, with_best_axis
from sepcore._fit.common.grids.directions import BLURRED, Cloud, distinct
from sepcore._fit.common.grids.grid import Grid, Limits, prune
from sepcore._fit.common.grids.polish import polish
from sepcore._fit.common.grids.problem import FEW, NEGLIGIBLE, SEARCHED_ROWS
from sepcore._fit.common.grids.sample import Sample, squared_distances, unit
from sepcore._fit.common.weights import MOST_LEVELS

# Made-up rows move by these shares of the steps between near neighbours, and so stay where the data is.
JITTER, N_NEIGHBOURS = (0.1, 0.6), 24
# The rows that a cell needs for its label.
ROWS_PER_CELL = 6
# A cut that puts right less than this share of the rows goes.
IDLE = 1e-4


def rows_like(points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """New rows: old ones, each moved by part of the difference between some of its neighbours."""
    others = points[:1000]
    n_neighbours = min(N_NEIGHBOURS, len(others))
    neighbours = np.argpartition(squared_distances(points, others), n_neighbours - 1, axis=1)
    rows = rng.choice(len(points), count, p=weights / weights.sum())
    ends = neighbours[rows, rng.integers(n_neighbours, size=(4, count))]
    moves = others[ends[0]] - others[ends[1]] + others[ends[2]] - others[ends[3]]
    made = points[rows] + rng.uniform(*JITTER, (count, 1)) * moves
    # A discrete feature keeps to its values.
    for column, values in zip(made.T, points.T, strict=True):
        levels = np.unique(values)
        if len(levels) <= min(MOST_LEVELS, len(points) // ROWS_PER_CELL):
            column[:] = levels[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, column)]
    return made


def from_soft_labels(points: np.ndarray, probabilities: np.ndarray) -> Sample:
    """Each row with its likeliest class, weighted by what the second likeliest would lose."""
    top = np.partition(probabilities, -2, axis=1)
    weights = top[:, -1] - top[:, -2] + IDLE
    labels = probabilities.argmax(axis=1).astype(np.intc)
    return Sample(points, labels, weights / weights.mean(), top.shape[1])


def imitate_along_features(sample: Sample, limits: Limits) -> Grid:
    max_cells = min(limits.cells, max(len(sample) // ROWS_PER_CELL, 2))
    size = max(int(min(max_cells, USUAL_GAPS) ** (1 / sample.n_features)), 1)
    grid = quantile_grid(np.eye(sample.n_features), (size,) * sample.n_features, sample)
    for _ in range(FEW):
        grid = recut_all(grid, LabelCost(sample), max_cells, ROUGH_GAPS)
    return prune(grid, sample, max_cells, IDLE * sample.total)


def imitate(sample: Sample, hints: np.ndarray, limits: Limits) -> Grid:
    """A grid for rows made by `from_soft_labels`; `hints` are directions that are likely to be of use."""
    max_cells = min(limits.cells, max(len(sample) // ROWS_PER_CELL, 2))
    matrix = whitening(sample.take(slice(SEARCHED_ROWS)))
    sample = sample.at(sample.points @ matrix)
    pool = unit(np.vstack([hints, np.eye(len(matrix))]) @ np.linalg.pinv(matrix).T)
    grid, cost = Grid.uncut(pool[:0]), LabelCost(sample.take(slice(SEARCHED_ROWS)))
    for _ in range(limits.axes):
        cloud = Cloud.of(cost.sample, grid)
        own = np.vstack([cloud.mean_directions(2), cloud.spread_directions(2)])
        directions = distinct(np.vstack([own, cloud.most_informative(pool, BLURRED, FEW)]), 2 * FEW)
        larger = _turned(with_best_axis(grid, directions, cost, max_cells), cost, max_cells, 2)
        if cost(larger) > (1 - NEGLIGIBLE) * cost(grid):
            break
        grid = larger
    grid = _turned(grid, LabelCost(sample), max_cells, FEW)
    return prune(grid, sample, max_cells, IDLE * sample.total).before(matrix)


def _turned(grid: Grid, cost: LabelCost, max_cells: int, rounds: int) -> Grid:
    for _ in range(rounds):
        trial = recut_all(polish(grid, cost.sample), cost, max_cells, ROUGH_GAPS).without_idle_axes()
        price, trial_price = cost(grid), cost(trial)
        grid = trial if trial_price < price else grid
        if trial_price > (1 - NEGLIGIBLE) * price:
            break
    return grid
