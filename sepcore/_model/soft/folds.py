"""Max-log ratios in closed form, for a grid with even levels and reflected Gray codes, as in the standards.

src_c/soft/folds.h has the formula. Over a step, a ratio f changes by at most 2 * unit * gain + |f|, where the
unit is its size at the level next to a border. As for tables, the kernel's size covers both terms.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from sepcore._kernels.soft import Stage
from sepcore._model.soft.grids import LN_2, UNITS, Axis, Grid
from sepcore._model.soft.scores import ROUNDOFF, ROUNDOFFS, Bound, Scores
from sepcore._model.soft.sides import KEPT_BIT_MAPS

# The rest of the tolerance covers the few roundings of the result itself.
SHARE = 0.9
# With less room than this between a typical row's error and the largest, too many rows would be unsure.
ROOM = 4
# Over any gain, a tilt of this size does not overflow.
LARGEST_TILT = 1e18


def fold(grid: Grid, axes: list[Axis], dtype: np.dtype[Any], tolerance: float) -> Stage | None:
    """None if the grid is not of this kind, to the precision that is asked for."""
    roundoff, share = ROUNDOFFS[dtype], SHARE * tolerance - 2 * LN_2 * grid.peak_misfit
    parameters, columns, units, error, has_priors = [], [], [], 0.0, False
    for axis in axes:
        if not (code := _reflected_code(axis.ones.tobytes(), tuple(axis.columns))):
            return None
        (order, first, folds), (peaks, places) = code, grid.levels[axis.number].T.tolist()
        n, low, step = len(places), places[0], (places[-1] - places[0]) / (len(places) - 1)
        if not UNITS[dtype][0] < (unit := LN_2 * step**2) < UNITS[dtype][1]:
            return None
        curvature, tilt, misfit = _parabola(peaks, step)
        if not abs(tilt) < LARGEST_TILT:
            return None
        # In steps: a stray level acts as at most 5 times that error in the coordinate, and folding rounds it.
        shift = 5 * max([abs((place - low) / step - k) for k, place in enumerate(places)]) + roundoff * n
        error = max(error, 2 * unit * shift)
        # What the priors add does not shrink with the gain. The tilt is rounded under 10 + n times.
        share -= LN_2 * misfit + unit * n * (shift * curvature + (shift + (10 + n) * roundoff) * abs(tilt))
        parameters.append(np.array([[2 * unit, curvature, first * tilt, *folds]], dtype))
        columns.append((order, 0))
        has_priors |= any(peaks)
        units.append((axis.number, (low + places[-1]) / 2, first * step))
    steps = [abs(step) for _, _, step in units]
    largest_size, n_columns = share * LN_2 * min(steps) * max(steps), sum(len(axis.columns) for axis in axes)
    error *= max(steps) / min(steps)
    coordinates = grid.in_units(units, dtype, 2 * LN_2 * max(steps), error, largest_size / ROOM)
    if coordinates is None:
        return None
    scores = Scores("distance", dtype, coordinates, Bound(), parameters)
    return Stage(
        "folds", scores, n_columns, share, columns=columns, has_priors=has_priors, largest_size=largest_size
    )


def _parabola(peaks: list[float], step: float) -> tuple[float, float, float]:
    """Peaks as ``step² (2 tilt - curvature * u) u`` and a constant, and the range of what that leaves."""
    if not any(peaks):
        return 0, 0, 0
    n, end = len(peaks), (len(peaks) - 1) / 2
    rise = (peaks[n // 2 - 1] + peaks[n // 2] - peaks[0] - peaks[-1]) / 2
    curvature, tilt = max(rise / (end**2 - 0.25), 0) if n > 2 else 0, (peaks[-1] - peaks[0]) / (4 * end)
    rest = [peak - (2 * tilt - curvature * (k - end)) * (k - end) for k, peak in enumerate(peaks)]
    return curvature / step**2, tilt / step**2, max(rest) - min(rest) - 8 * ROUNDOFF * min(peaks)


@lru_cache(KEPT_BIT_MAPS)
def _reflected_code(by_level: bytes, columns: tuple[int, ...]) -> tuple[Any, int, list[float]] | None:
    """The columns in the order of the folds, the first one's sign, and the folds' parameters."""
    ones = np.frombuffer(by_level, bool).reshape(-1, len(columns))[::-1]
    order, levels = (ones[1:] != ones[:-1]).sum(axis=0).argsort(), np.arange(len(ones))
    if len(ones) != 1 << len(columns):
        return None
    codes = (ones ^ ones[0])[:, order] @ (1 << np.arange(len(columns))[::-1])
    if (codes != levels ^ levels >> 1).any():
        return None
    # A sign is that of the bit's ratio at the top level, which every fold leaves outermost.
    signs, halves = np.where(ones[0, order], -1, 1), len(ones) / 2 ** np.arange(1, len(columns))
    folds = np.column_stack([halves - 0.5, signs[1:], -signs[1:] * halves / 2])
    return np.array(columns, np.int32)[order], int(signs[0]), folds.ravel().tolist()
