"""Along one axis of a grid, a bit's log-likelihood ratio is a function of one number. This tabulates it.

`Cells` (_kernels/soft_grids.pyx) proves each cell's polynomial at the coordinate that the kernel computes.
What rounding adds is bounded here, as size * (1 + |ratio| / unit), with the size that the kernel forms.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT64, FloatArray
from sepcore._kernels.kernel import Kernel
from sepcore._kernels.soft import TABLE_DEGREES, Stage
from sepcore._kernels.soft_grids import NODE_MAGNIFICATION, Cells
from sepcore._model.soft.chain import Chain
from sepcore._model.soft.grids import LN_2, PRECISIONS, UNITS, Axis, Grid
from sepcore._model.soft.scores import ROUNDOFF, ROUNDOFFS, Bound, Coordinates, Scores, on_features
from sepcore._model.soft.sides import KEPT_BIT_MAPS, Part, sums_of

# The share of the tolerance that is left for rounding.
ROUNDING_SHARE = 0.4
# Planning costs the square of an axis's levels, and filling the product of levels and cells.
MOST_LEVELS = 1024
MOST_BYTES = 2**22
# The sums that give the values at the nodes are off by this, besides the rounding of their scores.
SERIES_ERROR = 2e-12
# Turning those values into coefficients, relative to the largest.
FITTING_ERROR = 2**14 * ROUNDOFF
# By degree, the most that Σ|coefficient * place^power| can be, over the largest value on the cell.
MARKOV = {2: 3, 7: 239}

# For each lane of a piece, the bit of its axis that it takes, or -1.
Lanes = tuple[int, ...]


class Pieces(NamedTuple):
    """As in `sepcore_stage`. A piece is its first column, its coordinate, its cells and a shift in bytes."""

    pieces: list[tuple[int, int, NDArray[Any], int]]
    width: int
    reaches: FloatArray
    has_gaps: bool


def tabulate(
    grid: Grid, axes: list[Axis], dtype: np.dtype[Any], tolerance: float, backend: str
) -> Stage | None:
    """None if the tables would be too large, or too imprecise for rows among the levels."""
    degree, share = TABLE_DEGREES[dtype], ROUNDING_SHARE * tolerance - 2 * LN_2 * grid.peak_misfit
    unit = max(LN_2 * min([grid.gaps[number] for number, _, _, _ in axes]) ** 2, 1)
    if max(map(len, grid.levels)) > MOST_LEVELS or not unit < UNITS[dtype][1]:
        return None
    n_columns, width, layout = _layout(tuple([columns for _, columns, _, _ in axes]), dtype)
    most_cells = MOST_BYTES // (8 * (degree + 1) * max(n_columns, 4) * len(axes))
    cells: list[Cells] = []
    units, reaches, has_gaps = [], list[int](), False
    narrowest, widest, sensitivity, farthest = math.inf, 0.0, 0.0, 0.0
    for number, _, ones, odd in axes:
        levels = grid.levels[number]
        # The two axes of square QAM are alike, and are worked out once.
        if not (cells and cells[-1].levels is levels and cells[-1].ones == ones):
            each = Cells(levels, ones, odd, degree, tolerance, unit, most_cells)
            narrowest, widest = min(narrowest, each.width), max(widest, each.width)
            sensitivity, has_gaps = max(sensitivity, each.sensitivity), has_gaps or each.has_gaps
            farthest = max(farthest, abs(each.middle) + (each.n_cells / 2 + 1) * each.width)
        cells.append(each)
        units.append((number, each.middle, each.width))
        reaches += -each.reach, each.n_cells - 1 - each.reach

    # Errors in proportion to unit + |ratio|, of a polynomial; then those of the values at the nodes.
    horner = (2 * degree + len(axes) + 4) * ROUNDOFFS[dtype] * MARKOV[degree] + FITTING_ERROR
    values = SERIES_ERROR + 16 * ROUNDOFF * (farthest + grid.radius) ** 2
    error = unit * horner * (1 + widest * sensitivity) + NODE_MAGNIFICATION * values
    # The second limit keeps the error of a coordinate within half a cell.
    largest_size = unit * min(share, sensitivity * narrowest) / 2
    if not (coordinates := grid.in_units(units, PRECISIONS[dtype], unit * sensitivity, error, largest_size)):
        return None

    for each in set(cells):
        _interpolate(each, degree, backend)
    pieces, made = [], {}
    for first, dim, lanes, shift in layout:
        if (key := (cells[dim], lanes)) not in made:
            made[key] = cells[dim].piece(lanes, dtype.itemsize)
        pieces.append((first, dim, made[key], shift * dtype.itemsize))
    scores = Scores("distance", dtype, on_features(grid.g, dtype, coordinates), Bound(), [])
    tables = Pieces(pieces, width, np.array(reaches, FLOAT64), has_gaps)
    return Stage("tables", scores, n_columns, share, largest_size=largest_size, cells=tables)


def _interpolate(cells: Cells, degree: int, backend: str) -> None:
    """The values at the nodes come from the kernel's sums in float64, with no bound of their own."""
    spare = _spare_sums(cells.ones, len(cells.levels), backend)
    try:
        levels, kernel = spare.pop()
    except IndexError:
        levels, b = np.empty_like(cells.levels), len(cells.ones) // len(cells.levels)
        as_given = Coordinates(None, None, np.zeros(1), 0, False)
        scores = Scores("distance", FLOAT64, as_given, Bound(0, 0), [levels])
        stage = Stage("sums", scores, b, 1, sums=sums_of((Part(cells.ones, tuple(range(b))),)))
        kernel = Chain(backend, (1, 1, b), FLOAT64, [stage], 1, max).kernel()
    levels[:] = cells.levels
    cells.interpolate(kernel, *_chebyshev(degree))
    spare.append((levels, kernel))


@lru_cache(KEPT_BIT_MAPS)
def _spare_sums(ones: bytes, n_levels: int, backend: str) -> list[tuple[FloatArray, Kernel]]:
    """The kernels for an axis's bits that no thread is using, each with the levels that it reads."""
    return []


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
    columns: tuple[tuple[int, ...], ...], dtype: np.dtype[Any]
) -> tuple[int, int, list[tuple[int, int, Lanes, int]]]:
    """The number of columns, the width of a piece, and each one's first column, axis, lanes and shift.

    Leading empty lanes are read from the end of the piece before, so that interleaved axes share a table.
    """
    n_columns = sum(map(len, columns))

    def pieces(width: int) -> list[tuple[int, int, Lanes, int]]:
        found = []
        for start, (dim, own) in product(range(0, n_columns, width), enumerate(columns)):
            # The last piece overlaps the one before, rather than the next row.
            first = max(min(start, n_columns - width), 0)
            if taken := [c for c in own if first <= c < first + width]:
                lanes = [own.index(c) if c in taken else -1 for c in range(taken[0], taken[0] + width)]
                found.append((first, dim, tuple(lanes), taken[0] - first))
        return found

    narrow, wide = pieces(4), pieces(8)
    # Wide pieces take fewer steps. But tables are large, so they must not add many empty lanes.
    is_wide = dtype != FLOAT64 and n_columns > 4 and 2 * len(wide) <= len(narrow)
    return (n_columns, 8, wide) if is_wide else (n_columns, 4, narrow)
