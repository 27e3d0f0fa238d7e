"""The cheapest cuts along the axes of a grid, under any `Cost`."""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.costs import Cost
from sepcore._fit.common.grids.grid import Grid, sides
from sepcore._fit.common.grids.problem import MANY
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.progress import still_working
from sepcore._kernels.fit.cutting import cheapest_cuts

# The gaps tried on an axis. Time grows as their square, so rough cuts get fewer, and there is a ceiling.
ROUGH_GAPS, USUAL_GAPS, MOST_GAPS = 32, 128, 8192
# Standardised projections closer than this differ by rounding alone, and no cut may part them.
TIE = 1e-12


def _widest_gaps(gaps: np.ndarray, count: int) -> np.ndarray:
    """The widest gap in each of about `count` equal runs of gaps."""
    run = max(len(gaps) // count, 1)
    padded = np.concatenate([gaps, np.zeros(-len(gaps) % run)]).reshape(-1, run)
    return padded.argmax(axis=1) + run * np.arange(len(padded))


def _gaps_to_try(z: np.ndarray, likely: np.ndarray, cuts: np.ndarray, count: int) -> np.ndarray:
    """The gaps worth trying in sorted z; gap i lies between rows i and i + 1."""
    gaps = np.diff(z)
    usable = gaps > TIE * (1 + np.abs(z[1:]))
    if np.count_nonzero(usable) <= 2 * count:
        return np.flatnonzero(usable)
    present = np.clip(np.searchsorted(z, cuts) - 1, 0, len(gaps) - 1)
    chosen = [_widest_gaps(gaps, count), present]
    # Where most gaps are likely ones, as among overlapping classes, they say nothing.
    if len(likely) <= min(MOST_GAPS, max(count, len(z) // MANY)):
        chosen.append(likely)
    merged = np.unique(np.concatenate(chosen))
    return merged[usable[merged]]


def recut(grid: Grid, axis: int, cost: Cost, max_cells: int, n_gaps: int = USUAL_GAPS) -> Grid:
    """Choose an axis's cuts afresh, given the cells of the other axes."""
    still_working()
    projected = grid.project(cost.points)
    order = np.argsort(projected[axis])
    z = projected[axis][order]
    n_gaps = min(max(n_gaps, 4 * grid.shape[axis]), MOST_GAPS)
    edges = np.concatenate(
        [[0], _gaps_to_try(z, cost.likely_gaps(order), grid.cuts[axis], n_gaps) + 1, [len(z)]]
    )
    n_groups, price = grid.n_cells // grid.shape[axis], cost.cut_price
    intervals = cost.of_bins(order, edges, grid.cells(projected, without=axis), n_groups)
    while len(above := edges[cheapest_cuts(intervals, price)]) and (len(above) + 1) * n_groups > max_cells:
        price *= 2
    return grid.with_axis(axis, grid.directions[axis], z[above - 1] / 2 + z[above] / 2)


def recut_all(grid: Grid, cost: Cost, max_cells: int, n_gaps: int = USUAL_GAPS) -> Grid:
    """Recut each axis in turn, the newest first. Some may be left without a cut."""
    for axis in reversed(range(grid.n_axes)):
        grid = recut(grid, axis, cost, max_cells, n_gaps)
    return grid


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
            # Up to a constant for each cut, the errors if it had so many rows below it.
            errors = np.append(0, np.cumsum((side * sample.weights)[order])).round(6)
            gaps = gaps[np.lexsort((z[gaps] - z[gaps + 1], errors[gaps + 1], nearest[gaps]))]
            moved, best = np.unique(nearest[gaps], return_index=True)
            cuts, best = grid.cuts[axis].copy(), gaps[best]
            is_worse = errors[best + 1] > errors[np.searchsorted(z, cuts[moved])]
            cuts[moved] = np.where(is_worse, cuts[moved], z[best] / 2 + z[best + 1] / 2)
            grid = grid.with_axis(axis, grid.directions[axis], cuts)
    return grid


def with_best_axis(grid: Grid, directions: np.ndarray, cost: Cost, max_cells: int) -> Grid:
    """The grid with one more axis, roughly cut, along whichever of `directions` makes it cheapest."""
    larger = [grid.with_axis(grid.n_axes, direction, np.empty(0)) for direction in directions]
    return min(
        (recut(option, grid.n_axes, cost, max_cells, ROUGH_GAPS) for option in larger), key=cost, default=grid
    )
