"""Along one axis of a grid, a bit's log-likelihood ratio is a function of one number. This tabulates it.

`Cells` (_kernels/soft_grids.pyx) proves each cell's polynomial at the coordinate that the kernel computes.
What rounding adds is bounded here, as size * (gain + |ratio| / unit), with the size that the kernel forms.
"""

from __future__ import annotations

from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, FloatArray
from sepcore._kernels.soft import REGISTER_ROOM, TABLE_DEGREES, Stage, register_cells
from sepcore._kernels.soft_grids import NODE_MAGNIFICATION, Cells
from sepcore._model.soft.chain import Chain, Stages
from sepcore._model.soft.grids import LN_2, Axis, Grid
from sepcore._model.soft.scores import ROUNDOFF, ROUNDOFFS, Bound, Coordinates, Scores, coordinates_of
from sepcore._model.soft.sides import KEPT_BIT_MAPS, sums_of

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
# Ratios near a level, in nats, for which float32 has room to spare.
FLOAT_UNITS = 1e-15, 1e15

# Pairs of a lane in a piece and the column of coefficients that it takes.
Lanes = list[tuple[int, int]]


class Pieces(NamedTuple):
    """As in `sepcore_stage`. A piece is its first column, its coordinate and its cells."""

    pieces: list[tuple[int, int, NDArray[Any]]]
    width: int
    most_cells: int
    reaches: FloatArray
    largest_size: float
    has_gaps: bool


def tabulate(
    grid: Grid, axes: list[Axis], max_log: bool, dtype: np.dtype[Any], tolerance: float, backend: str
) -> Stage | None:
    """None if the tables would be too large, or too imprecise for rows among the levels."""
    levels, n_columns = [grid.levels[axis.number] for axis in axes], sum(len(axis.columns) for axis in axes)
    degree, share = 1 if max_log else TABLE_DEGREES[dtype], ROUNDING_SHARE[max_log] * tolerance
    gap = min(high - low for along in levels for low, high in pairwise(along[:, 1].tolist()))
    unit = max(LN_2 * gap**2, 0 if max_log else 1)
    if max(map(len, levels)) > MOST_LEVELS or not (
        dtype == FLOAT64 or FLOAT_UNITS[0] < unit < FLOAT_UNITS[1]
    ):
        return None
    most_cells = MOST_BYTES // (8 * (degree + 1) * max(n_columns, 4) * len(axes))
    cells = [Cells(grid.levels[axis.number], axis.ones, degree, tolerance, unit, most_cells) for axis in axes]
    widths, middles = [each.width for each in cells], [each.middle for each in cells]
    sensitivity = max(each.sensitivity for each in cells)

    # Errors in proportion to unit + |ratio|: of a coordinate, and of a polynomial.
    steepness = unit * sensitivity * grid.coordinate_error(dtype)
    horner = (2 * degree + len(axes) + 4) * ROUNDOFFS[dtype] * MARKOV[degree] + FITTING_ERROR * (not max_log)
    relative = horner * (1 + max(widths) * sensitivity) + 3 * max(each.sliver for each in cells)
    # Then those of the values at the nodes, or of the lines, and the grid's misfit.
    farthest = max(abs(each.middle) + each.n_cells * each.width / 2 + each.width for each in cells)
    values = NODE_MAGNIFICATION * (SERIES_ERROR + 16 * ROUNDOFF * (farthest + grid.radius) ** 2)
    misfit = 2 * LN_2 * (grid.misfit * (grid.offset + grid.radius) + grid.peak_misfit)
    least_size = steepness * (grid.offset + max(map(abs, middles))) + unit * relative + values + misfit
    slope = steepness + 2 * LN_2 * grid.misfit
    # The second limit keeps the error of a coordinate within half a cell.
    largest_size = unit * min(share, sensitivity * min(widths)) / 2
    if not least_size + slope * (grid.offset + 2 * grid.radius) < largest_size:
        return None

    numbers, scales = [axis.number for axis in axes], np.array(widths)
    weights = grid.weights.take(numbers, 0) / scales[:, None]
    origins = (grid.origins.take(numbers) - middles) / scales
    coordinates = coordinates_of(grid.g, dtype, slope * grid.norms, least_size, weights, origins)
    has_gaps, most = any(each.has_gaps for each in cells), max(each.n_cells for each in cells)
    if max_log and dtype == FLOAT32 and not has_gaps and most <= register_cells(backend):
        width, pieces = 1, _for_registers(axes, cells)
    else:
        width, layout = _layout(tuple(tuple(axis.columns) for axis in axes), dtype, max_log)
        fitted = None if max_log else _interpolate(levels, axes, cells, degree, backend)
        pieces = [
            (
                first,
                dim,
                cells[dim].piece(cells[dim].lines if fitted is None else fitted, lanes, width, dtype),
            )
            for first, dim, lanes in layout
        ]
    reaches = np.array([(-each.reach, each.n_cells - 1 - each.reach) for each in cells], float)
    tables = Pieces(pieces, width, most, reaches, largest_size, has_gaps)
    scores = Scores("distance", dtype, coordinates, Bound(), [])
    return Stage("tables", scores, n_columns, share, max_log=max_log, cells=tables)


def _for_registers(axes: list[Axis], cells: list[Cells]) -> list[tuple[int, int, NDArray[Any]]]:
    pieces = []
    for dim, (axis, each) in enumerate(zip(axes, cells, strict=True)):
        tables = np.zeros((len(axis.columns), 2, REGISTER_ROOM), FLOAT32)
        tables[:, :, : each.n_cells] = each.lines.T
        pieces += [(column, dim, tables[at]) for at, column in enumerate(axis.columns)]
    return pieces


def _interpolate(
    levels: list[FloatArray], axes: list[Axis], cells: list[Cells], degree: int, backend: str
) -> FloatArray:
    """Coefficients by cell, power and column. The kernel's sums give the values, with no bound of theirs."""
    nodes, to_coefficients = _chebyshev(degree)
    steps = (nodes[:, None] + np.arange(max(each.n_cells for each in cells))).ravel()
    Z, d, n_columns = np.empty((len(axes), len(steps))), len(axes), sum(len(axis.columns) for axis in axes)
    for z, each in zip(Z, cells, strict=True):
        np.add(steps * each.width, each.middle - each.reach * each.width, out=z)
    scores = Scores("distance", FLOAT64, Coordinates(None, None, np.zeros(d), 0, False), Bound(0, 0), levels)
    stage = Stage(
        "sums", scores, n_columns, 1, sums=[sums_of(a.ones, True).for_columns(a.columns) for a in axes]
    )
    stages, values = Stages([], 1), np.empty((len(nodes), len(steps) // len(nodes) * n_columns))
    stages.made[0] = stage
    Chain(backend, d, d, n_columns, FLOAT64, stages, max).kernel()(Z.T, values)
    return (to_coefficients @ values).reshape(len(nodes), -1, n_columns).swapaxes(0, 1)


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
    """The width of a piece, and each one's first column, axis and lanes. Lines number an axis's columns."""
    n_columns = sum(map(len, columns))

    def pieces(width: int) -> list[tuple[int, int, Lanes]]:
        # The last piece overlaps the one before, rather than the next row.
        firsts = [max(min(start, n_columns - width), 0) for start in range(0, n_columns, width)]
        found = [
            (
                first,
                dim,
                [(c - first, at if max_log else c) for at, c in enumerate(own) if 0 <= c - first < width],
            )
            for first in firsts
            for dim, own in enumerate(columns)
        ]
        return [piece for piece in found if piece[2]]

    narrow = pieces(4)
    if dtype == FLOAT64 or n_columns <= 4:
        return 4, narrow
    # Wide pieces take fewer steps. Exact tables are large, so there they must not add many empty lanes.
    wide = pieces(8)
    return (8, wide) if max_log or 2 * len(wide) <= len(narrow) else (4, narrow)
