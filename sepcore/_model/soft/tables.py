"""Along one axis of a grid, a bit's log-likelihood ratio is a function of one number. This tabulates it.

`Cells` (_kernels/soft_grids.pyx) proves each cell's polynomial at the coordinate that the kernel computes.
What rounding adds is bounded here, as size * (gain + |ratio| / unit), with the size that the kernel forms.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT64, FloatArray
from sepcore._kernels.kernel import Kernel
from sepcore._kernels.soft import TABLE_DEGREES, Stage
from sepcore._kernels.soft_grids import NODE_MAGNIFICATION, Cells
from sepcore._model.soft.chain import Chain, Stages
from sepcore._model.soft.grids import LN_2, UNITS, Axis, Grid
from sepcore._model.soft.scores import ROUNDOFF, ROUNDOFFS, Bound, Coordinates, Scores
from sepcore._model.soft.sides import KEPT_BIT_MAPS, sums_over

# The share of the tolerance that is left for rounding, by whether the table is of max-log.
ROUNDING_SHARE = {False: 0.4, True: 0.9}
# Planning costs the square of an axis's levels, and filling the product of levels and cells.
MOST_LEVELS = 1024
MOST_BYTES = 2**22
# The sums that give the values at the nodes are off by this, besides the rounding of their scores.
SERIES_ERROR = 2e-12
# Turning those values into coefficients, relative to the largest.
FITTING_ERROR = 2**14 * ROUNDOFF
# By degree, the most that Σ|coefficient * place^power| can be, over the largest value on the cell.
MARKOV = {1: 2, 2: 3, 7: 239}

# For each lane of a piece, the bit of its axis that it takes, or -1.
Lanes = tuple[int, ...]


class Pieces(NamedTuple):
    """As in `sepcore_stage`. A piece is its first column, its coordinate and its cells."""

    pieces: list[tuple[int, int, NDArray[Any]]]
    width: int
    reaches: FloatArray
    has_gaps: bool


def tabulate(
    grid: Grid, axes: list[Axis], max_log: bool, dtype: np.dtype[Any], tolerance: float, backend: str
) -> Stage | None:
    """None if the tables would be too large, or too imprecise for rows among the levels."""
    n_columns, degree = sum([len(axis.columns) for axis in axes]), 1 if max_log else TABLE_DEGREES[dtype]
    share = ROUNDING_SHARE[max_log] * tolerance - 2 * LN_2 * grid.peak_misfit
    unit = max(LN_2 * min([grid.gaps[axis.number] for axis in axes]) ** 2, 0 if max_log else 1)
    if max([len(axis.ones) for axis in axes]) > MOST_LEVELS or not UNITS[dtype][0] < unit < UNITS[dtype][1]:
        return None
    most_cells = MOST_BYTES // (8 * (degree + 1) * max(n_columns, 4) * len(axes))
    # The two axes of square QAM are alike, and are worked out once.
    cells: list[Cells] = []
    for number, _, ones, odd in axes:
        levels = grid.levels[number]
        is_alike = cells and cells[-1].levels is levels and cells[-1].ones.tobytes() == ones.tobytes()
        cells.append(cells[-1] if is_alike else Cells(levels, ones, odd, degree, tolerance, unit, most_cells))
    widths, sensitivity = [each.width for each in cells], max([each.sensitivity for each in cells])

    # Errors in proportion to unit + |ratio|, of a polynomial; then those of the values at the nodes.
    horner = (2 * degree + len(axes) + 4) * ROUNDOFFS[dtype] * MARKOV[degree] + FITTING_ERROR * (not max_log)
    relative = horner * (1 + max(widths) * sensitivity) + 3 * max([each.sliver for each in cells])
    farthest = max([abs(each.middle) + each.n_cells * each.width / 2 + each.width for each in cells])
    values = SERIES_ERROR * (not max_log) + 16 * ROUNDOFF * (farthest + grid.radius) ** 2
    # The second limit keeps the error of a coordinate within half a cell.
    largest_size = unit * min(share, sensitivity * min(widths)) / 2
    units = [(axis.number, each.middle, each.width) for axis, each in zip(axes, cells, strict=True)]
    error = unit * relative + NODE_MAGNIFICATION * values
    if not (coordinates := grid.in_units(units, dtype, unit * sensitivity, error, largest_size)):
        return None

    width, layout = _layout(tuple([tuple(axis.columns) for axis in axes]), dtype, max_log)
    for each in () if max_log else set(cells):
        each.interpolate(_ratios_along(each, backend), *_chebyshev(degree))
    distinct = {(cells[dim], lanes) for _, dim, lanes in layout}
    made = {(each, lanes): each.piece(lanes, dtype.itemsize) for each, lanes in distinct}
    pieces = [(first, dim, made[cells[dim], lanes]) for first, dim, lanes in layout]
    reaches = np.array([(-each.reach, each.n_cells - 1 - each.reach) for each in cells], float)
    tables = Pieces(pieces, width, reaches, any(each.has_gaps for each in cells))
    scores = Scores("distance", dtype, coordinates, Bound(), [])
    return Stage("tables", scores, n_columns, share, max_log=max_log, largest_size=largest_size, cells=tables)


def _ratios_along(cells: Cells, backend: str) -> Kernel:
    """The kernel's sums in float64, with no bound of their own."""
    coordinates, b = Coordinates(None, None, np.zeros(1), 0, False), cells.ones.shape[1]
    scores = Scores("distance", FLOAT64, coordinates, Bound(0, 0), [cells.levels])
    stages = Stages([Stage("sums", scores, b, 1, sums=sums_over(cells.ones))], 1)
    return Chain(backend, 1, 1, b, FLOAT64, stages, max).kernel()


@cache
def _chebyshev(degree: int) -> tuple[FloatArray, FloatArray]:
    """The nodes on a cell from -1/2 to 1/2, and the matrix from values there to coefficients."""
    n = degree + 1
    angles = (np.arange(n) + 0.5) * np.pi / n
    powers = np.eye(n)
    for k in range(2, n):
        powers[k] = 2 * np.roll(powers[k - 1], 1) - powers[k - 2]
    cosines = np.cos(np.outer(np.arange(n), angles)) * np.r_[1, [2] * degree][:, None] / n
    return np.cos(angles) / 2, 2.0 ** np.arange(n)[:, None] * powers.T @ cosines


@lru_cache(KEPT_BIT_MAPS)
def _layout(
    columns: tuple[tuple[int, ...], ...], dtype: np.dtype[Any], max_log: bool
) -> tuple[int, list[tuple[int, int, Lanes]]]:
    """The width of a piece, and each one's first column, axis and lanes."""
    n_columns = sum(map(len, columns))

    def pieces(width: int) -> list[tuple[int, int, Lanes]]:
        # The last piece overlaps the one before, rather than the next row.
        firsts = [max(min(start, n_columns - width), 0) for start in range(0, n_columns, width)]
        found = [
            (first, dim, tuple(own.index(c) if c in own else -1 for c in range(first, first + width)))
            for first in firsts
            for dim, own in enumerate(columns)
        ]
        return [piece for piece in found if max(piece[2]) >= 0]

    narrow = pieces(4)
    if dtype == FLOAT64 or n_columns <= 4:
        return 4, narrow
    # Wide pieces take fewer steps. Exact tables are large, so there they must not add many empty lanes.
    wide = pieces(8)
    return (8, wide) if max_log or 2 * len(wide) <= len(narrow) else (4, narrow)
