"""Along one axis of a grid, a bit's log-likelihood ratio is a function of one number. This tabulates it.

The axis is cut into equal cells, with a polynomial for each cell and bit. Each is checked between the points
that it was fitted to. A cell that fails holds NaN, which sends its rows to the next method.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FloatArray
from sepcore._kernels.backend import backend
from sepcore._kernels.soft import TABLE_DEGREES, TABLE_PIECE_COLUMNS, Scorer, log_ratios
from sepcore._model.soft.gaussians import Gaussians
from sepcore._model.soft.scores import LOG2_E, Factor, Scores, Sides, sides_of

# A table reaches past the outer levels by so many standard deviations, and by this share of their span.
SIGMAS, MARGIN = 6, 1 / 8
# Rows may always use this share of the tolerance, since features that the axes ignore can be large too.
ROW_SHARE = 1 / 32
# Cells are added, by a factor in this range, until no more than this share of them fails. Tables are as fast
# as they are small, and a corner, as max-log has, may never pass.
GROWTH, FAILING_SHARE = (1.3, 4), 1 / 256
# Between the outer levels, the first try has so many cells for each.
CELLS_PER_LEVEL = 4
# Enough for one or two thousand levels.
MOST_BYTES = 2**23
# A term so many powers of two below the largest does not change a sum, even with all its like.
NEGLIGIBLE = 70
# Cells are fitted so many at a time, which bounds the memory and the levels that matter.
CELLS_AT_ONCE = 1024
CACHE_LINE = 64


class Table(NamedTuple):
    """As `sepcore_table`. Each piece has a row of bytes for each cell, or is None."""

    pieces: list[NDArray[np.uint8] | None]
    weights: FloatArray
    origin: float
    reach: int


def tabulate(
    g: Gaussians, grid: Scores, sides: list[Sides], max_log: bool, dtype: np.dtype[Any], tolerance: float
) -> tuple[list[Table], float | None] | None:
    """A table for each axis, and the largest error of a row that may use them; or None."""
    to_features = np.linalg.pinv(g.projections)
    levels = g.means @ (grid.projections @ to_features).T
    # An axis is scaled so that its slopes span 1. The variance along it is then in proportion to its span.
    spans = np.ptp(levels, axis=0)
    margins = SIGMAS * np.sqrt(spans * float(LOG2_E)) + MARGIN * spans
    lows, highs = levels.min(axis=0) - margins, levels.max(axis=0) + margins
    # If the axes span the features, a row within the tables has bounded features, and so needs no check of
    # its own. Then floats can go from the features to their cells in one step.
    is_direct = dtype == FLOAT32 and np.linalg.matrix_rank(grid.projections) == g.projections.shape[1] == len(
        sides
    )
    largest_x = np.abs(np.linalg.pinv(grid.projections)) @ np.maximum(-lows, highs)
    row_error = max(float(grid.error_weights @ largest_x), ROW_SHARE * tolerance)
    if is_direct:
        weights, sizes = grid.projections, np.abs(grid.projections) @ largest_x
    else:
        weights, sizes = np.eye(len(sides)), np.maximum(-lows, highs)
    shifts = (len(sides) + 2) * np.finfo(dtype).eps / 2 * (sizes + np.abs(lows + highs) / 2)
    n_columns, tables = sum(len(side.columns) for side in sides), []
    for axis, (factor, side) in enumerate(zip(grid.factors, sides, strict=True)):
        function = partial(_ratios_along, factor.parameters, side.ones, max_log)
        fitter = _Fitter(function, len(side.columns), dtype, tolerance, row_error + grid.error, shifts[axis])
        if (coefficients := fitter.fit(lows[axis], highs[axis], len(factor.parameters))) is None:
            return None
        density = len(coefficients) / (highs[axis] - lows[axis])
        scaled, origin = weights[axis] * density, (lows[axis] + highs[axis]) / 2 * density
        if (
            not np.finfo(dtype).tiny
            < np.abs(scaled).max() * np.finfo(dtype).eps
            < np.sqrt(np.finfo(dtype).max)
        ):
            return None
        tables.append(
            Table(_pieces(coefficients, side.columns, n_columns), scaled, origin, len(coefficients) // 2 + 1)
        )
    return tables, None if is_direct else row_error


def _ratios_along(
    lines: FloatArray, ones: NDArray[np.bool_], max_log: bool, points: FloatArray
) -> FloatArray:
    """`lines` has each level's offset and slope, and `ones` its bits."""
    ratios = np.empty((len(points), ones.shape[1]))
    if ratios.size:
        kept = _levels_that_matter(lines, ones, points.min(), points.max())
        levels = np.arange(np.count_nonzero(kept))[None]
        alone = Scores(np.ones((1, 1)), (Factor(lines[kept], 1),), levels, False, np.zeros(1), 0)
        scorer, sides = Scorer(alone, backend()), sides_of(alone, ones[kept])
        _, unsure = log_ratios(scorer, sides, max_log, 1, points[:, None], ratios)
        ratios[list(unsure)] = np.nan
    return ratios


def _levels_that_matter(
    lines: FloatArray, ones: NDArray[np.bool_], low: float, high: float
) -> NDArray[np.bool_]:
    """On some side of some bit, they lie between the leaders at `low` and `high`, or come close to one.

    The slopes rise from level to level, so any other level only falls further behind between the two.
    """
    sides = np.hstack([ones, ~ones])
    at_low, at_high = (np.where(sides, (lines @ [1, end])[:, None], -np.inf) for end in (low, high))
    close = (at_low >= at_low.max(axis=0) - NEGLIGIBLE) | (at_high >= at_high.max(axis=0) - NEGLIGIBLE)
    level = np.arange(len(lines))[:, None]
    return (close | (sides & (at_low.argmax(axis=0) < level) & (level < at_high.argmax(axis=0)))).any(axis=1)


class _Fitter:
    """Fits polynomials to the `n_bits` ratios that `function` gives at any points along an axis.

    A score may be off by `error` and a row's place on the axis by `shift`. A result may be off by
    ``tolerance * (1 + abs(result))``.
    """

    def __init__(
        self,
        function: Callable[[FloatArray], FloatArray],
        n_bits: int,
        dtype: np.dtype[Any],
        tolerance: float,
        error: float,
        shift: float,
    ) -> None:
        self.function, self.n_bits, self.dtype = function, n_bits, dtype
        self.tolerance, self.error, self.shift = tolerance, error, shift
        self.exponents = np.arange(TABLE_DEGREES[dtype] + 1)
        # The extremes and the zeros of a Chebyshev polynomial, in turn. Fitting to the zeros puts the largest
        # errors at the extremes, which include the ends of the cell.
        self.places = -np.cos(np.linspace(0, np.pi, 2 * len(self.exponents) + 1)) / 2
        self.powers = self.places[:, None] ** self.exponents
        self.fitting = np.linalg.inv(self.powers[1::2])

    def fit(self, low: float, high: float, n_levels: int) -> NDArray[Any] | None:
        """Coefficients (cell, power, bit) for an odd number of cells. None if too few of them pass."""
        most = MOST_BYTES // (
            len(self.exponents) * self.dtype.itemsize * max(self.n_bits, TABLE_PIECE_COLUMNS)
        )
        n_cells = CELLS_PER_LEVEL * n_levels + 1
        if n_cells > most:
            return None
        while True:
            width = (high - low) / n_cells
            centres = low + width * (np.arange(n_cells) + 0.5)
            parts = [
                self._cells(centres[at : at + CELLS_AT_ONCE], width)
                for at in range(0, n_cells, CELLS_AT_ONCE)
            ]
            coefficients, excess = map(np.concatenate, zip(*parts, strict=True))
            worst = np.quantile(np.nan_to_num(excess), 1 - FAILING_SHARE, method="higher")
            if worst <= 1 or n_cells >= most - 1:
                break
            # A smooth function's misfit falls with this power of the width.
            growth = np.clip(1.05 * worst ** (1 / len(self.exponents)), *GROWTH)
            n_cells = min(int(n_cells * growth), most - 1) | 1
        coefficients[~(excess <= 1)] = np.nan
        return coefficients if np.mean(excess <= 1) > 0.5 else None

    def _cells(self, centres: FloatArray, width: float) -> tuple[NDArray[Any], FloatArray]:
        """Their coefficients, and their errors over what is allowed; NaN if no narrower cell would do."""
        points = centres + width * self.places[:, None]
        values = self.function(points.ravel()).reshape(*points.shape, self.n_bits)
        middle = values[len(values) // 2]
        coefficients = np.tensordot(self.fitting, values[1::2] - middle, 1)
        coefficients[0] += middle
        misfit = np.abs(np.tensordot(self.powers, coefficients, 1) - values).max(axis=0)
        sizes = np.tensordot(self.powers[-1], np.abs(coefficients), 1)
        slopes = np.abs(np.diff(values, axis=0) / np.diff(self.places)[:, None, None]).max(axis=0) / width
        least = np.maximum(np.maximum(values.min(axis=0), -values.max(axis=0)), 0)
        allowed = self.tolerance * (1 + least) - 2 * self.error - self.shift * slopes
        # Between the points of the check, a corner can be off by up to twice what they show.
        error = 2 * misfit + (len(self.exponents) + 1) * np.finfo(self.dtype).eps * sizes
        usable = (allowed > 0) & (sizes < np.sqrt(np.finfo(self.dtype).max))
        excess = np.where(usable, error / allowed, np.nan).max(axis=1, initial=0)
        return coefficients.swapaxes(0, 1).astype(self.dtype), excess


def _pieces(
    coefficients: NDArray[Any], columns: NDArray[np.int32], n_columns: int
) -> list[NDArray[np.uint8] | None]:
    """With zeros for the other axes' bits, so that the kernel only has to add the axes up."""
    pieces: list[NDArray[np.uint8] | None] = [None] * -(-n_columns // TABLE_PIECE_COLUMNS)
    owners, places = np.divmod(columns, TABLE_PIECE_COLUMNS)
    shape = (len(coefficients) + 2, coefficients.shape[1], TABLE_PIECE_COLUMNS)
    n_bytes = math.prod(shape) * coefficients.itemsize
    # An axis with no bits still has to turn away the rows beyond its ends.
    for piece in set(owners.tolist()) or {0}:
        memory = np.zeros(n_bytes + CACHE_LINE, np.uint8)
        memory = memory[-memory.ctypes.data % CACHE_LINE :][:n_bytes]
        cells = memory.view(coefficients.dtype).reshape(shape)
        cells[1:-1, :, places[owners == piece]] = coefficients[:, :, owners == piece]
        cells[np.r_[True, np.isnan(coefficients).any(axis=(1, 2)), True]] = np.nan
        pieces[piece] = memory.reshape(len(cells), -1)
    return pieces
