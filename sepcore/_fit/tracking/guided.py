"""Following drift with labels, which say what each row's cell is however far it has moved."""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.tracking.drift import Lost, Regression, completed, nominal_centres

# A level's own spread counts as much as the pooled one once it has this many rows.
ROWS_FOR_A_SPREAD = 30
# A finer answer must beat a plainer one by this many standard deviations of chance.
CLEARLY = 2.0
# Cuts with this share of the errors that shuffled labels would give have not found the levels.
NEAR_CHANCE = 0.75
# Where several cells share a label, a row's cell is a guess, and is made again this many times.
GUESSES = 3
# The distances between this many rows and cells are held at once.
BLOCK_PAIRS = 2**20


def follow(grid: Grid, points: np.ndarray, classes: np.ndarray, may_turn: bool) -> Grid:
    """`classes` numbers each row's label as `grid.labels` does."""
    assert grid.labels is not None
    cells_in_class = np.bincount(grid.labels.ravel(), minlength=classes.max() + 1)
    has_cell = cells_in_class[classes] > 0
    points, classes = points[has_cell], classes[has_cell]
    if len(np.unique(classes)) < 2:
        raise Lost("its labels name fewer than two levels")
    options = [_followed(grid, points, classes, turn) for turn in {False, may_turn}]
    best, wrong = grid, grid.predict(points) != classes
    # Few rows cannot tell two good grids apart by their errors. Then the one that followed further wins.
    for option in filter(None, options):
        errors = option.predict(points) != classes
        if not _clearly_fewer(wrong, errors):
            best, wrong = option, errors
    decided = np.bincount(best.predict(points), minlength=len(cells_in_class))
    by_chance = 1 - decided[classes].mean() / len(classes)
    if best is grid and not any(options) and wrong.any():
        raise Lost("its levels are not in the order of their cells")
    if wrong.mean() > NEAR_CHANCE * by_chance:
        raise Lost(f"even the best cuts mislabel {wrong.mean():.0%} of its rows")
    return best


def _clearly_fewer(errors: np.ndarray, others: np.ndarray) -> bool:
    """McNemar's test."""
    return bool(others.sum() - errors.sum() > CLEARLY * np.sqrt((errors != others).sum()))


def _followed(grid: Grid, points: np.ndarray, classes: np.ndarray, may_turn: bool) -> Grid | None:
    assert grid.labels is not None
    regression = Regression(np.ascontiguousarray(points.T)) if may_turn else None
    for _ in range(GUESSES if np.bincount(grid.labels.ravel()).max() > 1 else 1):
        for axis, levels in enumerate(np.unravel_index(_cells_of(grid, points, classes), grid.shape)):
            direction, old = grid.directions[axis], grid.cuts[axis]
            if np.ptp(levels):
                if regression:
                    direction = _turned(direction, old, levels, regression)
                cuts = _cuts(points @ direction, old, levels)
                if cuts is None or not (np.diff(cuts) > 0).all():
                    return None
                grid = grid.with_axis(axis, direction, cuts)
    return grid


def _cells_of(grid: Grid, points: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The nearest cell that has each row's label."""
    assert grid.labels is not None
    labels, projected = grid.labels.ravel(), grid.project(points)
    if np.bincount(labels).max() == 1:
        return np.argsort(labels)[np.searchsorted(np.sort(labels), classes)]
    cells, lengths = grid.cells(projected), np.hypot.reduce(grid.directions, axis=1, initial=0)
    for label in np.unique(classes[labels[cells] != classes]):
        wrong, own = (
            np.flatnonzero((classes == label) & (labels[cells] != label)),
            np.flatnonzero(labels == label),
        )
        for rows in np.array_split(wrong, len(wrong) * len(own) // BLOCK_PAIRS + 1):
            distances = np.zeros((len(rows), len(own)))
            for axis, level in enumerate(np.unravel_index(own, grid.shape)):
                edges, z = np.r_[-np.inf, grid.cuts[axis], np.inf], projected[axis, rows, None]
                distances += ((z - z.clip(edges[level], edges[level + 1])) / lengths[axis]) ** 2
            cells[rows] = own[distances.argmin(axis=1)]
    return cells


def _turned(
    direction: np.ndarray, cuts: np.ndarray, levels: np.ndarray, regression: Regression
) -> np.ndarray:
    """The direction along which the rows lie closest to their levels, and in their order."""
    places = nominal_centres(cuts)[levels] if len(cuts) > 1 else levels.astype(float)
    turned = regression.weights(places - places.mean())
    # Where the levels really lie is known only now.
    means = np.bincount(levels, turned @ regression.columns) / np.bincount(levels).clip(1)
    turned = regression.weights(means[levels])
    return turned * (np.hypot.reduce(direction) / np.hypot.reduce(turned)) if turned.any() else direction


def _cuts(z: np.ndarray, old: np.ndarray, levels: np.ndarray) -> np.ndarray | None:
    """Each cut lies equally many spreads from its two levels, unless another place is clearly better."""
    counts = np.bincount(levels, minlength=len(old) + 1)
    present, ends = counts > 0, np.cumsum(counts)
    z = z[np.lexsort((z, levels))]
    members = np.split(z, ends[:-1])
    centres = (
        z[(ends - counts + (counts - 1) // 2).clip(0)] / 2
        + z[(ends - (counts + 1) // 2).clip(max=len(z) - 1)] / 2
    )
    if centres[present][0] >= centres[present][-1]:
        return None
    # Distances are capped, so that outliers neither move a level nor widen it.
    levels = np.repeat(np.arange(len(counts)), counts)
    reach = np.ptp(centres[present]) / (np.ptp(np.flatnonzero(present)) or 1)
    offsets = (z - centres[levels]).clip(-reach, reach)
    centres = centres + np.bincount(levels, offsets, len(counts)) / counts.clip(1)
    sizes = np.bincount(levels, np.abs(offsets), len(counts))
    spreads = (sizes + ROWS_FOR_A_SPREAD * sizes.sum() / len(z)) / (counts + ROWS_FOR_A_SPREAD) + 1e-9 * reach
    cuts = centres[:-1] + np.diff(centres) * (spreads[:-1] / (spreads[:-1] + spreads[1:]))
    measured = present[:-1] & present[1:]
    for at in np.flatnonzero(measured):
        cuts[at] = _at_fewer_errors(cuts[at], members[at], members[at + 1])
    return completed(old, cuts, measured, centres, present)


def _at_fewer_errors(cut: float, lower: np.ndarray, upper: np.ndarray) -> float:
    if lower[-1] < upper[0]:
        return cut if lower[-1] < cut < upper[0] else lower[-1] / 2 + upper[0] / 2
    values = np.unique(np.r_[lower, upper])
    places = np.r_[cut, values[:-1] / 2 + values[1:] / 2]
    errors = np.array([len(lower) - lower.searchsorted(places), upper.searchsorted(places)])
    best = errors.sum(axis=0).argmin()
    saved = errors[:, 0] - errors[:, best]
    return places[best] if saved.sum() > CLEARLY * np.sqrt(np.abs(saved).sum()) else cut
