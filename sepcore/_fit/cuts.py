"""The cost of a grid, and the cheapest cuts along one of its axes.

The cost is a description length in nats: the labels under a Dirichlet-multinomial model in each cell, and
a price for each cut and each direction.
"""

from __future__ import annotations

import functools
import math

import numpy as np
from scipy.special import gammaln

from sepcore._fit.grid import Grid, Limits, sides
from sepcore._fit.sample import Sample
from sepcore._kernels.fit.cutting import cheapest_cuts

PRIOR_PER_CELL = 0.6
PRICE_PER_WEIGHT = 1.5
CANDIDATE_GAPS = 128
MOST_CANDIDATES = 8192
# Standardised projections closer than this differ by rounding alone, and no cut may part them.
TIE = 1e-12


def cut_price(sample: Sample) -> float:
    return 0.8 * math.log(1 + min(sample.total, 4 * len(sample)))


def label_cost(counts: np.ndarray) -> float:
    prior = PRIOR_PER_CELL / counts.shape[-1]
    cells = gammaln(counts.sum(axis=-1) + PRIOR_PER_CELL) - gammaln(PRIOR_PER_CELL)
    return float(cells.sum() - (gammaln(counts[counts > 0] + prior) - gammaln(prior)).sum())


def cost(grid: Grid, sample: Sample) -> float:
    free_weights = sum(map(bool, map(len, grid.cuts))) * (sample.n_features - 1)
    return label_cost(grid.counts(sample)) + grid.n_cuts * cut_price(sample) + PRICE_PER_WEIGHT * free_weights


@functools.lru_cache(maxsize=8)
def _log_rising_factorials(prior: float) -> np.ndarray:
    return gammaln(prior + np.arange(2**15)) - gammaln(prior)


def _widest_gaps(gaps: np.ndarray, count: int) -> np.ndarray:
    """The widest gap in each of about `count` equal runs of gaps."""
    run = max(len(gaps) // count, 1)
    padded = np.concatenate([gaps, np.zeros(-len(gaps) % run)]).reshape(-1, run)
    return padded.argmax(axis=1) + run * np.arange(len(padded))


def _candidates(z: np.ndarray, labels: np.ndarray, cuts: np.ndarray, count: int) -> np.ndarray:
    """The gaps worth trying in sorted z; gap i lies between rows i and i + 1."""
    gaps = np.diff(z)
    usable = gaps > TIE * (1 + np.abs(z[1:]))
    if np.count_nonzero(usable) <= 2 * count:
        return np.flatnonzero(usable)
    present = np.clip(np.searchsorted(z, cuts) - 1, 0, len(gaps) - 1)
    chosen = [_widest_gaps(gaps, count), present]
    changes = np.flatnonzero(labels[1:] != labels[:-1])
    if len(changes) <= min(len(z) // 8, MOST_CANDIDATES, max(count, len(z) // 64)):
        chosen.append(changes)
    merged = np.unique(np.concatenate(chosen))
    return merged[usable[merged]]


def recut(grid: Grid, axis: int, sample: Sample, max_cells: int, n_gaps: int = CANDIDATE_GAPS) -> Grid:
    """Choose an axis's cuts afresh, given the cells of the other axes."""
    projected = grid.project(sample.points)
    order = np.argsort(projected[axis])
    z = projected[axis][order]
    n_gaps = min(max(n_gaps, 4 * grid.shape[axis]), MOST_CANDIDATES)
    gaps = _candidates(z, sample.labels[order], grid.cuts[axis], n_gaps)
    edges = np.concatenate([[0], gaps + 1, [len(z)]])
    groups, n_groups = grid.cells(projected, without=axis), grid.n_cells // grid.shape[axis]
    prior = PRIOR_PER_CELL / sample.n_classes
    tables = _log_rising_factorials(prior), _log_rising_factorials(PRIOR_PER_CELL)
    price = cut_price(sample)
    while True:
        previous = cheapest_cuts(
            order,
            edges,
            groups,
            sample.labels,
            sample.weights,
            n_groups,
            sample.n_classes,
            prior,
            *tables,
            price,
        )
        starts = [previous[-1]]
        while starts[-1]:
            starts.append(previous[starts[-1]])
        if len(starts) == 1 or len(starts) * n_groups <= max_cells:
            break
        price *= 2
    above = edges[starts[-2::-1]]
    return grid.with_axis(axis, grid.directions[axis], z[above - 1] / 2 + z[above] / 2)


def recut_all(grid: Grid, sample: Sample, limits: Limits, n_gaps: int = CANDIDATE_GAPS) -> Grid:
    """Recut each axis in turn, the newest first, and drop those left without a cut."""
    for axis in reversed(range(grid.n_axes)):
        grid = recut(grid, axis, sample, limits.cells, n_gaps)
    return grid if limits.fixed else grid.without_idle_axes()


def quantile_grid(directions: np.ndarray, shape: tuple[int, ...], sample: Sample) -> Grid:
    """Intervals with equally many rows: a neutral start from which `recut` can see a checkerboard."""
    cuts = []
    for z, size in zip(np.sort(directions @ sample.points.T), shape, strict=True):
        cuts.append(np.unique(z[len(z) * np.arange(1, size) // size]) - TIE)
    return Grid(directions, tuple(cuts))


def at_fewest_errors(grid: Grid, sample: Sample) -> Grid:
    """Slide each cut of a labelled grid to the nearby gap with the fewest errors; of equals, the widest."""
    projected = grid.project(sample.points)
    for axis, z in enumerate(projected):
        if len(grid.cuts[axis]):
            nearest, side = sides(grid, axis, projected, sample.labels)
            order = np.argsort(z)
            z, nearest = z[order], nearest[order]
            gaps = np.flatnonzero((np.diff(z) > TIE * (1 + np.abs(z[1:]))) & (np.diff(nearest) == 0))
            errors = np.cumsum((side * sample.weights)[order])[gaps].round(6)
            gaps = gaps[np.lexsort((z[gaps] - z[gaps + 1], errors, nearest[gaps]))]
            moved, best = np.unique(nearest[gaps], return_index=True)
            cuts = grid.cuts[axis].copy()
            cuts[moved] = z[gaps[best]] / 2 + z[gaps[best] + 1] / 2
            grid = grid.with_axis(axis, grid.directions[axis], cuts)
    return grid


def with_best_axis(grid: Grid, directions: np.ndarray, sample: Sample, limits: Limits) -> Grid:
    """The grid with one more axis, roughly cut, along whichever of `directions` makes it cheapest."""
    larger = [grid.with_axis(grid.n_axes, direction, np.empty(0)) for direction in directions]
    larger = [recut(option, grid.n_axes, sample, limits.cells, 32) for option in larger]
    return min(larger, key=lambda option: cost(option, sample), default=grid)
