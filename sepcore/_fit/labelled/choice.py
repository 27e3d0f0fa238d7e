"""The one principle by which a fit chooses.

The best rule is the one that should cost least on new rows. Rules that are within luck of it explain the rows
equally well, and of those the one with the most room for its size wins. A feature, like a cell, has to earn
its place: see `needed`.
"""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.problem import SEARCHED_ROWS, Candidate
from sepcore._fit.common.grids.sample import Sample, group_means

# New rows may be noisier than these, so room is judged as if they had this share of their spread as well.
UNSEEN_NOISE = 0.05


def choose(candidates: list[Candidate], rows: Sample) -> Candidate:
    """Of equals, the first wins."""
    best = min(candidates, key=lambda candidate: candidate.expected_error)
    if len(candidates) == 1:
        return best
    sample = rows.head(8 * SEARCHED_ROWS)
    equals = [
        candidate
        for candidate in candidates
        if candidate.expected_error - best.expected_error <= luck(candidate.grid, best.grid, sample)
    ]
    return max(equals, key=lambda candidate: room_for_size(candidate.grid, sample))


def luck(grid: Grid, other: Grid, sample: Sample) -> float:
    """The standard error of the difference between two grids' error rates."""
    wrong, other_wrong = (each.predict(sample.points) != sample.labels for each in (grid, other))
    differ = wrong != other_wrong
    return float(np.sqrt(np.sum(sample.weights[differ] ** 2 / sample.sighted.weights[differ]))) / sample.total


def room_for_size(grid: Grid, sample: Sample) -> float:
    """The room, squared, over the number of cells that hold rows.

    The room is how many standard deviations of noise lie between the middle of a cell's rows and a border
    with another class. The tightest cells count most, as they would in an error rate.
    """
    assert grid.labels is not None
    projected = grid.project(sample.points)
    filled, cells = np.unique(grid.cells(projected), return_inverse=True)
    middles = group_means(cells, len(filled), sample.weights, projected.T)
    noise = np.average((projected.T - middles[cells]) ** 2, axis=0, weights=sample.weights)
    noise += UNSEEN_NOISE**2 * projected.var(axis=1) + 1e-300
    places, labels = np.unravel_index(filled, grid.shape or (1,)), grid.labels.ravel()
    squares = [np.full(len(filled), np.inf)]
    for axis, cuts in enumerate(grid.cuts):
        stride = int(np.prod(grid.shape[axis + 1 :]))
        for step, edges in ((-1, np.append(-np.inf, cuts)), (1, np.append(cuts, np.inf))):
            beyond = labels[np.clip(filled + step * stride, 0, len(labels) - 1)]
            distances = np.where(beyond == labels[filled], np.inf, edges[places[axis]] - middles[:, axis])
            squares.append(distances**2 / noise[axis])
    nearest = np.min(squares, axis=0)
    bordering = nearest[np.isfinite(nearest)]
    return (
        -2 * float(logsumexp(-bordering / 2, b=1 / len(bordering))) / len(filled) if len(bordering) else 0.0
    )
