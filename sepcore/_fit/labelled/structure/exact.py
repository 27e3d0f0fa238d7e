"""A grid with no error along given axes, however fine.

On a fine checkerboard no single cut says anything about the label, so a search by cost sees nothing. But
neighbouring rows with different labels must have a cut between them, and a true cut parts many such pairs.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial import KDTree

from sepcore._fit.common.grids.cuts import TIE, at_fewest_errors
from sepcore._fit.common.grids.grid import Grid, prune
from sepcore._fit.common.grids.problem import FEW, MOST_ROWS
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.progress import still_working
from sepcore._fit.labelled.structure.best import PATCH

# Cuts that are a row or two off are found beside the true ones, so the grid may grow this much, for a while.
OVERSHOOT = 3
# Most of those go when each axis is cut afresh, which leaves at most this many times the cells.
PATCHED = 2
MOST_ROUNDS = 12


def exact_grid(sample: Sample, max_cells: int) -> Grid | None:
    """A small labelled grid along the features that makes no error, if one is found within `max_cells`."""
    places, gaps = zip(*map(_places, sample.points.T), strict=True)
    ranks = np.array(places)
    cuts = [np.empty(0, np.intp)] * len(ranks)
    for _ in range(MOST_ROUNDS if len(ranks) > 1 else 0):
        cells = _cells(ranks, cuts)
        mixed = np.flatnonzero(np.isin(cells, cells[_labels_by_cell(cells, sample)[cells] != sample.labels]))
        if not len(mixed):
            break
        rows = mixed[: 2 * MOST_ROWS]
        more = _parting(ranks[:, rows], cells[rows], sample.labels[rows], cuts, max_cells)
        if more is None:
            return None
        cuts = more
    for axis in [*range(len(ranks))] * min(len(ranks), 2):
        fewest = _fewest_cuts(ranks[axis], _cells(ranks, cuts, axis), sample.labels, gaps[axis], max_cells)
        if fewest is None:
            return None
        cuts[axis] = fewest
    middles = tuple(gap[along].mean(axis=1) for gap, along in zip(gaps, cuts, strict=True))
    grid = Grid(np.eye(len(ranks)), middles)
    if grid.n_cells > PATCHED * max_cells:
        return None
    grid = grid.labelled(sample) if len(ranks) == 1 else _unpatched(grid.labelled(sample), sample)
    return grid if grid.n_cells <= max_cells else None


def _unpatched(grid: Grid, sample: Sample) -> Grid:
    """A cut that is a few rows off needs others to patch it up. Try without them, and slide the rest."""
    bare = prune(grid, sample, grid.n_cells, share=PATCH)
    if bare.shape == grid.shape:
        return grid
    for _ in range(grid.n_axes):
        bare = at_fewest_errors(bare, sample).labelled(sample)
    return grid if bare.errors(sample) else bare


def _places(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank among the distinct values, and the two ends of each gap. Gap i lies above rank i."""
    order = np.argsort(z)
    z, ranks = z[order], np.zeros(len(z), np.intp)
    apart = np.diff(z) > TIE * (1 + np.abs(z[1:]))
    ranks[order[1:]] = np.cumsum(apart)
    return ranks, np.column_stack([z[:-1][apart], z[1:][apart]])


def _cells(ranks: np.ndarray, cuts: list[np.ndarray], without: int | None = None) -> np.ndarray:
    cells = np.zeros(ranks.shape[1], np.intp)
    for axis, along in enumerate(cuts):
        if axis != without:
            cells = cells * (len(along) + 1) + np.searchsorted(along, ranks[axis])
    return cells


def _labels_by_cell(cells: np.ndarray, sample: Sample) -> np.ndarray:
    labels = np.zeros(cells.max() + 1, np.intc)
    labels[cells] = sample.labels
    return labels


def _parting(
    ranks: np.ndarray, cells: np.ndarray, labels: np.ndarray, cuts: list[np.ndarray], max_cells: int
) -> list[np.ndarray] | None:
    """Add the cut that parts most neighbours of one cell and two labels, until it has parted them all."""
    # The last coordinate keeps the rows of other cells far away.
    points = np.column_stack([(ranks / (1 + ranks.max(axis=1, keepdims=True))).T, len(ranks) * cells])
    count = min(FEW * len(ranks), len(points))
    still_working()
    others = KDTree(points).query(points, count)[1].reshape(len(points), -1)
    rows, which = np.nonzero((labels[others] != labels[:, None]) & (cells[others] == cells[:, None]))
    low, high = np.sort([ranks[:, rows], ranks[:, others[rows, which]]], axis=0)
    if (low == high).all(axis=0).any():
        return None
    cuts, size = list(cuts), ranks.max() + 1
    opened = np.array(
        [
            np.bincount(a, minlength=size) - np.bincount(b, minlength=size)
            for a, b in zip(low, high, strict=True)
        ]
    )
    left = np.ones(low.shape[1], bool)
    while left.any():
        still_working()
        axis, gap = divmod(int(opened.cumsum(axis=1).argmax()), size)
        cuts[axis] = np.sort(np.append(cuts[axis], gap))
        if math.prod(len(along) + 1 for along in cuts) > OVERSHOOT ** min(len(cuts), 3) * max_cells:
            return None
        parted = np.flatnonzero(left & (low[axis] <= gap) & (gap < high[axis]))
        for ends, sign in ((low, -1), (high, 1)):
            np.add.at(opened, (np.arange(len(cuts))[:, None], ends[:, parted]), sign)
        left[parted] = False
    return cuts


def _fewest_cuts(
    ranks: np.ndarray, groups: np.ndarray, labels: np.ndarray, gaps: np.ndarray, most: int
) -> np.ndarray | None:
    """The fewest gaps that part every change of label within a group, each as wide as it can be."""
    order = np.lexsort((ranks, groups))
    changes = np.flatnonzero((np.diff(labels[order]) != 0) & (np.diff(groups[order]) == 0))
    low, high = ranks[order[changes]], ranks[order[changes + 1]]
    if (low == high).any() or (len(changes) > most and not groups.any()):
        return None
    order = np.argsort(low)
    low, first_end = low[order], np.minimum.accumulate(high[order][::-1])[::-1]
    cuts: list[int] = []
    start = 0
    while start < len(low):
        if len(cuts) >= most:
            return None
        end = first_end[start]
        start = int(np.searchsorted(low, end))
        cuts.append(low[start - 1] + np.diff(gaps[low[start - 1] : end]).argmax())
    return np.array(cuts, np.intp)
