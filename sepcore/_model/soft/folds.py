"""Max-log ratios in closed form, for a grid with even levels and reflected Gray codes, as in the standards.

src_c/soft/folds.h has the formula. Over a step, a ratio f changes by at most 2 * unit * gain + |f|, where the
unit is its size at the level next to a border. As for tables, the kernel's size covers both terms.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from sepcore._kernels.soft import Stage
from sepcore._model.soft.grids import LN_2, PRECISIONS, UNITS, Axis, Grid
from sepcore._model.soft.scores import ROUNDOFF, ROUNDOFFS, Bound, Scores, on_features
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
    parameters, columns, units, error, has_priors, n_columns = [], [], [], 0.0, False, 0
    (least_unit, largest_unit), shortest, longest = UNITS[dtype], math.inf, 0.0
    for number, own, ones, _ in axes:
        (step, middle, unevenness), n = grid.spacings[number], 1 << len(own)
        if not (
            (code := _reflected_code(ones, own)) and least_unit < (unit := LN_2 * step**2) < largest_unit
        ):
            return None
        order, first, folds = code
        # In steps: a stray level acts as at most 5 times that error in the coordinate, and folding rounds it.
        shift, curvature, tilt = 5 * unevenness + roundoff * n, 0.0, 0.0
        if not grid.g.has_equal_peaks:
            (curvature, tilt, misfit), has_priors = _parabola(grid.levels[number][:, 0].tolist(), step), True
            if not abs(tilt) < LARGEST_TILT:
                return None
            # What the priors add does not shrink with the gain. The tilt is rounded under 10 + n times.
            share -= LN_2 * misfit + unit * n * (
                shift * curvature + (shift + (10 + n) * roundoff) * abs(tilt)
            )
        parameters.append(np.array([2 * unit, curvature, first * tilt, *folds], dtype, ndmin=2))
        columns.append((order, 0))
        units.append((number, middle, first * step))
        error, n_columns = max(error, 2 * unit * shift), n_columns + len(own)
        shortest, longest = min(shortest, step), max(longest, step)
    largest_size = share * LN_2 * shortest * longest
    slope, error = 2 * LN_2 * longest, error * longest / shortest
    if not (coordinates := grid.in_units(units, PRECISIONS[dtype], slope, error, largest_size / ROOM)):
        return None
    scores = Scores("distance", dtype, on_features(grid.g, dtype, coordinates), Bound(), parameters)
    return Stage(
        "folds", scores, n_columns, share, columns=columns, has_priors=has_priors, largest_size=largest_size
    )


def _parabola(peaks: list[float], step: float) -> tuple[float, float, float]:
    """Peaks as ``step² (2 tilt - curvature * u) u`` and a constant, and the range of what that leaves."""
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
