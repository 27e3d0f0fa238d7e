"""The widest margin. With each row's interval fixed, it is a convex problem along each axis."""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.grid import Grid, distances_to_cuts, sides
from sepcore._fit.common.grids.problem import FEW, MOST_EXACT_ROWS, MOST_ROWS, NEGLIGIBLE
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.margins.program import shortest_direction
from sepcore._fit.common.progress import still_working
from sepcore._kernels.fit.cutting import interval_extremes, locate

# Each round of the solver takes in so many rows for each weight and cut.
MOST_ROUNDS, ROWS_PER_UNKNOWN = 12, 16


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
            grid = turned(grid, axis, sample.points[rows], bands, below, np.ones(sample.n_features))
    return grid


def widen(grid: Grid, points: np.ndarray, metric: np.ndarray) -> Grid:
    """Turn each axis to the widest margin that keeps every row in its interval.

    A direction's length is that of `metric * direction`. `metric` may have a row for each axis; a feature
    where it is zero is not used.
    """
    for axis, own in enumerate(np.broadcast_to(metric, grid.directions.shape)):
        if len(cuts := grid.cuts[axis]):
            intervals = locate(cuts, points @ grid.directions[axis])
            grid = turned(grid, axis, points, intervals, np.arange(len(cuts)), own)
    return grid


def least_gaps(grid: Grid, points: np.ndarray) -> np.ndarray:
    """On each axis, the least distance from a row to a cut, per unit length of the direction."""
    gaps = np.full(grid.n_axes, np.inf)
    for axis, (cuts, z) in enumerate(zip(grid.cuts, grid.project(points), strict=True)):
        if len(cuts):
            gaps[axis] = distances_to_cuts(cuts, z).min() / np.linalg.norm(grid.directions[axis])
    return gaps


def decisive(grid: Grid, rows: Sample) -> Sample:
    """Of very many rows, a draw of them and all that could still move a cut: the wrong and the nearest."""
    if len(rows) <= MOST_EXACT_ROWS:
        return rows
    kept = grid.predict(rows.points) != rows.labels
    kept[:MOST_ROWS] = True
    kept[np.unique(rows.labels, return_index=True)[1]] = True
    for cuts, direction in zip(grid.cuts, grid.directions, strict=True):
        if len(cuts):
            distances = distances_to_cuts(cuts, rows.points @ direction)
            kept |= distances <= np.quantile(distances[:MOST_ROWS], NEGLIGIBLE)
    return rows.take(kept)


def centred(grid: Grid, points: np.ndarray) -> Grid:
    """Move each cut to the middle of the widest gap within a few rows of it, past any with a wrong label."""
    for axis, z in enumerate(np.sort(grid.project(points))):
        cuts = grid.cuts[axis]
        above = np.clip(np.searchsorted(z, cuts)[:, None] + np.arange(-FEW, FEW + 1), 1, len(z) - 1)
        above = above[np.arange(len(cuts)), (z[above] - z[above - 1]).argmax(axis=1)]
        if (np.diff(above) > 0).all():
            grid = grid.with_axis(axis, grid.directions[axis], z[above - 1] / 2 + z[above] / 2)
    return grid


def turned(
    grid: Grid, axis: int, points: np.ndarray, bands: np.ndarray, below: np.ndarray, metric: np.ndarray
) -> Grid:
    """The grid with cut j between the bands below[j] and below[j] + 1, if they can all be parted."""
    if not np.isin([below, below + 1], np.flatnonzero(np.bincount(bands))).all():
        return grid
    direction = widest_direction(grid.directions[axis], points, bands, below, metric)
    if direction is None:
        return grid
    z = points @ direction
    lowest, highest = interval_extremes(z, bands, below[-1] + 2)
    cuts = z[highest[below]] / 2 + z[lowest[below + 1]] / 2
    if not ((z[highest[below]] < cuts).all() and (np.diff(cuts) > 0).all()):
        return grid
    return grid.with_axis(axis, direction, cuts)


def widest_direction(
    direction: np.ndarray, points: np.ndarray, bands: np.ndarray, below: np.ndarray, metric: np.ndarray
) -> np.ndarray | None:
    """Solve for the rows nearest to the cuts, add those that the answer brings nearer still, and repeat."""
    length = np.linalg.norm(direction)
    stretch = np.divide(1, metric, out=np.zeros_like(metric), where=metric > 1e-50)
    # Row 0 is for the cut below a band, row 1 for the cut above it.
    cut_of_band = np.full((2, below[-1] + 2), -1)
    cut_of_band[0, below + 1] = cut_of_band[1, below] = np.arange(len(below))
    chosen = np.zeros((2, len(points)), bool)
    for _ in range(MOST_ROUNDS):
        still_working()
        z = points @ direction
        lowest, highest = interval_extremes(z, bands, below[-1] + 2)
        if chosen[0, lowest[below + 1]].all() and chosen[1, highest[below]].all():
            return direction * (length / np.linalg.norm(direction))
        depths = np.array([z - z[lowest][bands], z[highest][bands] - z])
        depths[cut_of_band[:, bands] < 0] = np.inf
        count = min(ROWS_PER_UNKNOWN * (points.shape[1] + len(below)), len(z) - 1)
        reach = np.partition(depths.min(axis=0), count)[count]
        chosen |= depths <= reach
        faces, rows = np.nonzero(chosen)
        gap = max(np.min(z[lowest[below + 1]] - z[highest[below]]), reach / 10, 1e-12)
        cuts, start = cut_of_band[faces, bands[rows]], 2 * metric * direction / gap
        solution = shortest_direction(points[rows] * stretch, cuts, 1.0 - 2 * faces, start)
        if solution is None:
            break
        direction = solution * stretch
    return None
