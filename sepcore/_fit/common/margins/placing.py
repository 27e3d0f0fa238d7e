"""From a grid in standardised coordinates to cuts and margins in the user's own."""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.coordinates import Standardiser
from sepcore._fit.common.grids.grid import Grid, distances_to_cuts
from sepcore._fit.common.grids.sample import BLOCK_ROWS, Sample
from sepcore._fit.common.margins.widest import least_gaps, widen
from sepcore._kernels.fit.cutting import interval_extremes, locate

# Where no margin holds every row, the share of the weight that may lie outside the support.
OUTSIDE_SUPPORT = 0.009
JUST_UNDER = 1 - 1e-9
# Within this share of the gap between two rows, a cut touches one of them.
ON_THE_CUT = 1e-6


def widest(grid: Grid, rows: Sample, standardiser: Standardiser, used: np.ndarray | bool = True) -> Grid:
    """Widen the margin as the user's features measure it, on each axis where the units do not mislead.

    Features on very different scales can make a margin wide in those units and thin beside the spread of
    the rows. New rows would cross it, so such an axis stays as it is. Each axis keeps to the features `used`.
    """
    wide = widen(grid, rows.points, standardiser.metric() * used)
    for axis in np.flatnonzero(_relative_gaps(wide, rows) >= 0.5 * _relative_gaps(grid, rows)):
        grid = grid.with_axis(int(axis), wide.directions[axis], wide.cuts[axis])
    return grid


def _relative_gaps(grid: Grid, rows: Sample) -> np.ndarray:
    spreads = grid.project(rows.points[:BLOCK_ROWS]).std(axis=1) / np.linalg.norm(grid.directions, axis=1)
    return least_gaps(grid, rows.points) / np.maximum(spreads, 1e-100)


def project(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        projected = directions @ points.T
    if not np.isfinite(projected).all():
        raise ValueError("X has no usable margin: its projections overflow float64; scale it down")
    return projected


def placed(restored: Grid, intervals: list[np.ndarray], projected: np.ndarray, exact: bool) -> Grid:
    """Undo what rounding did to the cuts: keep each row in its interval, and, if `exact`, centre them."""
    assert restored.labels is not None
    labels, all_cuts = restored.labels, []
    for axis, (cuts, z) in enumerate(zip(restored.cuts, projected, strict=True)):
        lowest, highest = interval_extremes(z, intervals[axis].astype(np.intp), len(cuts) + 1)
        below, above = z[highest[:-1]], z[lowest[1:]]
        # The middle of two neighbouring floats rounds to one of them, and only the upper one parts them.
        middle = np.where(below / 2 + above / 2 > below, below / 2 + above / 2, above)
        # A row may lie on a cut that decides nothing there, and must not push it away.
        slack = (above / 2 - below / 2) * ON_THE_CUT
        strayed = ~((below - slack < cuts) & (cuts < above + slack))
        cuts = np.where((highest[:-1] >= 0) & (lowest[1:] >= 0) & (strayed | exact), middle, cuts)
        cuts = np.maximum.accumulate(np.nan_to_num(cuts))
        roomy = np.append(True, cuts[1:] > cuts[:-1] + 1e-322)[: len(cuts)]
        all_cuts.append(cuts[roomy])
        labels = labels.compress(np.append(roomy, True), axis=axis)
    return Grid(restored.directions, tuple(all_cuts), labels)


def as_boundaries(grid: Grid) -> list[np.ndarray]:
    return [np.concatenate([[-np.inf], cuts, [np.inf]]) for cuts in grid.cuts]


def intervals_of(grid: Grid, points: np.ndarray) -> list[np.ndarray]:
    pairs = zip(grid.cuts, grid.project(points), strict=True)
    return [locate(cuts, z).astype(np.min_scalar_type(len(cuts))) for cuts, z in pairs]


def margins(grid: Grid, rows: Sample, projected: np.ndarray, exact: bool) -> np.ndarray:
    """For each axis, the widest margin that holds every row if `exact`, and otherwise nearly all of them."""
    found = np.ones(grid.n_axes)
    for axis, (cuts, z) in enumerate(zip(grid.cuts, projected, strict=True)):
        if len(cuts):
            with np.errstate(over="ignore"):
                distances = np.minimum(distances_to_cuts(cuts, z), 1e307)
                narrowest = np.diff(cuts).min(initial=np.inf)
            clear = distances - _rounding(rows.points, grid.directions[axis])
            margin = clear.min() if exact else 0
            if margin <= 0:
                margin = _low_quantile(clear, rows.weights, OUTSIDE_SUPPORT / grid.n_axes)
            if margin <= 0:
                margin = distances[distances > 0].min(initial=1e307) if distances.any() else 1.0
            found[axis] = max(min(margin * JUST_UNDER, narrowest * (JUST_UNDER / 2)), 5e-324)
    return found


def _rounding(points: np.ndarray, direction: np.ndarray) -> np.ndarray | float:
    """A bound on the rounding error of each row's projection."""
    if np.count_nonzero(direction) == 1 and np.abs(direction).max() == 1:
        return 0.0
    sizes = np.abs(direction) * ((np.count_nonzero(direction) + 2) * 2.0**-53)
    blocks = range(0, len(points), BLOCK_ROWS)
    return np.concatenate([np.abs(points[start : start + BLOCK_ROWS]) @ sizes for start in blocks])


def _low_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The largest of the values that has at most `share` of the weight below it."""
    count = min(int(4 * share * len(values)), len(values) - 1)
    low = np.argpartition(values, count)[: count + 1]
    low = low[np.argsort(values[low])]
    return float(values[low[min(np.searchsorted(np.cumsum(weights[low]), share * weights.sum()), count)]])
