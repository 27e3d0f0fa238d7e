"""The widest margin. With each row's interval fixed, it is a convex problem along each axis."""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from sepcore._fit.grid import Grid, nearest_cuts, sides
from sepcore._fit.sample import Sample
from sepcore._kernels.cutting import interval_extremes, locate

TOLERANCE = 1e-5
MOST_ROUNDS = 200
FIRST_ROWS = 20_000


def separate(grid: Grid, sample: Sample) -> Grid:
    """Turn each axis to the widest margin, if any, between the rows whose label its cuts decide."""
    for axis in range(grid.n_axes):
        if len(grid.cuts[axis]):
            projected = grid.project(sample.points)
            nearest, side = sides(grid, axis, projected, sample.labels)
            rows = np.flatnonzero(side)
            # Cut j lies between the bands 2j and 2j + 1.
            bands = 2 * nearest[rows] + (side[rows] > 0)
            below = 2 * np.arange(len(grid.cuts[axis]))
            grid = _turned(grid, axis, sample.points[rows], bands, below, np.ones(sample.n_features))
    return grid


def widen(grid: Grid, points: np.ndarray, metric: np.ndarray) -> Grid:
    """Turn each axis to the widest margin that keeps every row in its interval.

    A direction's length is that of `metric * direction`.
    """
    for axis, cuts in enumerate(grid.cuts):
        if len(cuts):
            intervals = locate(cuts, points @ grid.directions[axis])
            grid = _turned(grid, axis, points, intervals, np.arange(len(cuts)), metric)
    return grid


def least_gaps(grid: Grid, points: np.ndarray) -> np.ndarray:
    """On each axis, the least distance from a row to a cut, per unit length of the direction."""
    gaps = np.full(grid.n_axes, np.inf)
    for axis, (cuts, z) in enumerate(zip(grid.cuts, grid.project(points), strict=True)):
        if len(cuts):
            gaps[axis] = np.abs(z - cuts[nearest_cuts(cuts, z)]).min() / np.linalg.norm(grid.directions[axis])
    return gaps


def centred(grid: Grid, points: np.ndarray, reach: int = 0) -> Grid:
    """Move each cut to the middle of its gap, or of the widest gap within `reach` rows of it."""
    for axis, z in enumerate(np.sort(grid.project(points))):
        cuts = grid.cuts[axis]
        above = np.clip(np.searchsorted(z, cuts)[:, None] + np.arange(-reach, reach + 1), 1, len(z) - 1)
        above = above[np.arange(len(cuts)), (z[above] - z[above - 1]).argmax(axis=1)]
        if (np.diff(above) > 0).all():
            grid = grid.with_axis(axis, grid.directions[axis], z[above - 1] / 2 + z[above] / 2)
    return grid


def _turned(
    grid: Grid, axis: int, points: np.ndarray, bands: np.ndarray, below: np.ndarray, metric: np.ndarray
) -> Grid:
    """The grid with cut j between the bands below[j] and below[j] + 1, if they can all be parted."""
    if not np.isin([below, below + 1], np.flatnonzero(np.bincount(bands))).all():
        return grid
    direction = _widest_direction(grid.directions[axis], points, bands, below, metric)
    if direction is None:
        return grid
    z = points @ direction
    lowest, highest = interval_extremes(z, bands, below[-1] + 2)
    cuts = z[highest[below]] / 2 + z[lowest[below + 1]] / 2
    if not ((z[highest[below]] < cuts).all() and (np.diff(cuts) > 0).all()):
        return grid
    return grid.with_axis(axis, direction, cuts)


def _widest_direction(
    direction: np.ndarray, points: np.ndarray, bands: np.ndarray, below: np.ndarray, metric: np.ndarray
) -> np.ndarray | None:
    """The shortest a with a·(p − q) ≥ 1 for every p just above a cut and q just below it, rescaled.

    Cutting planes: solve for a few pairs (p, q), add the pairs that the answer serves worst, and repeat.
    The rows that take part grow in the same way, so that most are seen only a few times.
    """
    length = np.linalg.norm(direction)
    z = points @ direction
    inside = np.zeros(len(points), bool)
    pairs = np.empty((0, points.shape[1]))
    while True:
        inside[_outermost(z, bands, below[-1] + 2)] = True
        solved = _cutting_planes(direction, pairs, points[inside], bands[inside], below, metric)
        if solved is None:
            return None
        direction, pairs = solved
        z = points @ direction
        lowest, highest = interval_extremes(z, bands, below[-1] + 2)
        if inside[lowest[below + 1]].all() and inside[highest[below]].all():
            return direction * (length / np.linalg.norm(direction))


def _outermost(z: np.ndarray, bands: np.ndarray, n_bands: int) -> np.ndarray:
    """The rows nearest to either end of their band."""
    if len(z) <= FIRST_ROWS:
        return np.arange(len(z))
    lowest, highest = interval_extremes(z, bands, n_bands)
    depth = np.minimum(z - z[lowest][bands], z[highest][bands] - z)
    return np.flatnonzero(depth <= np.partition(depth, FIRST_ROWS // 4)[FIRST_ROWS // 4])


def _cutting_planes(
    direction: np.ndarray,
    pairs: np.ndarray,
    points: np.ndarray,
    bands: np.ndarray,
    below: np.ndarray,
    metric: np.ndarray,
) -> tuple[np.ndarray, np.ndarray] | None:
    for _ in range(MOST_ROUNDS):
        worst = _worst_pairs(points, points @ direction, bands, below)
        reached = worst @ direction
        if len(pairs) and reached.min() >= 1 - TOLERANCE:
            break
        pairs = np.vstack([pairs, worst[np.argsort(reached)[: 2 * points.shape[1] + 8]]])
        solved = _least_distance(pairs, metric)
        if solved is None:
            return None
        direction = solved
        pairs = pairs[pairs @ direction < 1.05]
    return direction, pairs


def _worst_pairs(points: np.ndarray, z: np.ndarray, bands: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Differences between the rows that face each other across each cut: the closest, and a few behind."""
    pairs = []
    for depth in range(min(1 + points.shape[1] // (2 * len(below)), 8)):
        lowest, highest = interval_extremes(z, bands, below[-1] + 2)
        if not depth:
            first_lowest, first_highest = lowest[below + 1], highest[below]
        above, under = lowest[below + 1], highest[below]
        above, under = np.where(above < 0, first_lowest, above), np.where(under < 0, first_highest, under)
        pairs.append(points[above] - points[under])
        z[above] = z[under] = np.nan
    return np.vstack(pairs)


def _least_distance(pairs: np.ndarray, metric: np.ndarray) -> np.ndarray | None:
    """Lawson and Hanson's reduction of min ‖metric·a‖ with pairs @ a ≥ 1 to non-negative least squares."""
    stretch = np.divide(1, metric, out=np.zeros_like(metric), where=metric > 1e-100)
    system = (pairs * stretch).T
    size = np.linalg.norm(system, axis=0).min()
    if not size > 0:
        return None
    system = np.vstack([system / size, np.ones(len(pairs))])
    try:
        shares = nnls(system, np.eye(1, len(system), len(system) - 1)[0], maxiter=30 * len(pairs))[0]
    except (RuntimeError, np.linalg.LinAlgError):
        return None
    # Solving again for the binding pairs keeps the digits that a narrow margin loses in the residual.
    binding = system[:-1, shares > 0].T
    direction = np.linalg.lstsq(binding, np.ones(len(binding)), rcond=None)[0] * stretch / size
    return direction if (pairs @ direction).min() > 0.99 else None
