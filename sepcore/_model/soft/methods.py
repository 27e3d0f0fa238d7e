"""What a mixture's soft calls share, and the chains that give its probabilities and its labels."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64
from sepcore._base.once import cached_property
from sepcore._kernels.backend import backend
from sepcore._kernels.cells import Cells
from sepcore._kernels.kernel import CHUNK_WORK
from sepcore._kernels.soft import Stage
from sepcore._model.soft.chain import INT32, Chain, Makers, prepared
from sepcore._model.soft.gaussians import WIDE_ROUNDOFF, Gaussians
from sepcore._model.soft.grids import cells_of_line, find_grid
from sepcore._model.soft.scores import ROUNDOFF, Lines, Scores, lines_of, quadratic_scores

if TYPE_CHECKING:
    from sepcore._model.soft.exact import Exact

PROBABILITY_ERROR = {FLOAT32: 1e-5, FLOAT64: 1e-9}
# Scores that are off by e move the difference of two probabilities by under 2 ln 2 e. The series adds some.
SCORE_SHARE = 0.6
# In more dimensions than this, exact arithmetic is too slow for typical rows. There float64's promise is at
# least so much, times the square of the dimensions and the condition number of the correlations.
# It is more where long double is double, as on Windows, since factoring the covariance then errs as much.
FEW_DIMENSIONS, CONDITIONED_ERROR = 8, 1e-15 if WIDE_ROUNDOFF < ROUNDOFF else 1e-13
# The kernels take as long for one row as for a group of so many.
FEWEST_CHUNK_ROWS = 32
# Up to so many points, scoring all of a grid's is quicker than searching its axes.
FEW_POINTS = 32
# So many cuts are found in fractions within milliseconds. A row then costs about as much as reading it.
MOST_CUTS, CUTS_WORK = 256, 4
# Most rows lead by more than this, and so can afford as many times the tolerance.
TYPICAL_LEAD = 4
# The best linear score is made at least this large, which is far more than its error in float32.
LEAST_BEST = 32
# The share of unsure rows grows with the number of points, and doubles with each bit that a score gives up.
# It stays small if these two have so many bits together. With under 3, the runs would be too short.
CLASS_BITS = 13


class Methods:
    def __init__(self, g: Gaussians) -> None:
        self.g, self.backend, self.grid, (q, r) = g, backend(), find_grid(g), g.means.shape
        conditioned = min(CONDITIONED_ERROR * r * r * g.condition, PROBABILITY_ERROR[FLOAT32])
        self.least_error = conditioned if r > FEW_DIMENSIONS else 0.0
        self.has_lines = len(g.covariances) == 1
        # The numbers that a row touches: to get its coordinates, and to score every component.
        self.reading, self.scoring = (
            r if g.is_plain else g.projections.size,
            q * r * (1 if self.has_lines else r),
        )
        self.labelling: dict[object, Chain] = {}

    @cached_property
    def exact(self) -> Exact:
        from sepcore._model.soft.exact import Exact

        return Exact(self.g)

    @cached_property
    def lines(self) -> Lines:
        return lines_of(self.g)

    @cached_property
    def cuts(self) -> tuple[Cells, NDArray[np.int32]] | None:
        """Along one feature, classes with a component each and one variance make a partition."""
        g = self.g
        is_a_line = self.grid is not None and g.is_plain and g.means.shape[1] == 1
        if not (is_a_line and len(g.means) <= MOST_CUTS and np.bincount(g.classes).max() == 1):
            return None
        return prepared(cells_of_line, g, self.backend)

    def chain(self, n_columns: int, dtype: np.dtype[Any], makers: Makers, work: int, *others: Any) -> Chain:
        # The runner divides its chunks by this, and so they hold whole groups of rows however costly one is.
        work = min(1 << (self.reading + work - 1).bit_length(), CHUNK_WORK // FEWEST_CHUNK_ROWS)
        return Chain(self.backend, (*self.g.projections.shape, n_columns), dtype, makers, work, *others)

    def scores(self, dtype: np.dtype[Any], has_gain: bool, tolerance: float, later: int = 0) -> Scores:
        """Lines are quicker, but squares lose less to a wide spread or a large offset."""
        if self.has_lines:
            scores = self.lines.scores(self.g, dtype, has_gain, later)
            if scores.error_near(self.g) < TYPICAL_LEAD * tolerance:
                return scores
        return quadratic_scores(self.g, dtype, later)

    def in_doubles(self, make: Callable[[Scores], Stage], has_gain: bool, tolerance: float) -> Makers:
        """The ways to score every component in float64. Far from the means, only lines may be precise."""

        def other() -> Stage:
            was_linear = self.scores(FLOAT64, has_gain, tolerance).form == "linear"
            return make(
                quadratic_scores(self.g, FLOAT64)
                if was_linear
                else self.lines.scores(self.g, FLOAT64, has_gain)
            )

        return [lambda: make(self.scores(FLOAT64, has_gain, tolerance)), *[other] * self.has_lines]

    def _by_class(self, method: str, n_columns: int, dtype: np.dtype[Any], has_gain: bool) -> Makers:
        tolerance = SCORE_SHARE * max(PROBABILITY_ERROR[dtype], self.least_error)
        classes = _ended(self.g.classes)
        return self.in_doubles(
            lambda scores: Stage(method, scores, n_columns, tolerance, classes=classes), has_gain, tolerance
        )

    def posteriors(self, dtype: np.dtype[Any], has_gain: bool) -> Chain:
        g, c = self.g, self.g.n_classes
        prior = np.bincount(g.classes, g.weights, c).astype(dtype) if has_gain else None
        makers, work = (
            self._by_class("posteriors", c, dtype, has_gain),
            2 * self.scoring + 12 * len(g.means) + c,
        )
        return self.chain(c, dtype, makers, work, lambda *row: self.exact.posteriors(*row), 1.0, prior)

    def most_probable(self, values: NDArray[Any] | None) -> Chain:
        """The job writes the picked one of `values`, or with None its position."""
        direct = _as_direct(values, self.g.n_classes)
        key = None if direct is None else (direct.itemsize, direct.tobytes())
        if key not in self.labelling:
            most = int(np.bincount(self.g.classes).max())
            first: Callable[[], Stage]
            # Where a class has several components, their sum decides, and that is no matter of one axis.
            if self.grid is not None and most == 1 and len(self.g.means) > FEW_POINTS:
                first, work = partial(self.grid.nearest_levels, self.backend), 32
            else:
                first, work = partial(self._nearest, math.log2(most), direct), self.scoring + 2
            makers = [first, *self._by_class("most probable", 0, FLOAT64, False)]
            self.labelling[key] = self.chain(
                0, INT32, makers, work, lambda *row: self.exact.posteriors(*row).argmax()
            )
        return self.labelling[key]

    def _nearest(self, lead: float, direct: NDArray[Any] | None) -> Stage:
        """A class whose best component has this `lead` wins, however many others the second class has."""
        g = self.g
        classes = g.classes if direct is None else direct[g.classes].astype(np.int32)
        # A class's last bits take the place of a score's.
        n_bits = min(int(classes.max()).bit_length(), max(CLASS_BITS - len(classes).bit_length(), 3))
        roundings, mask = 2 << n_bits, (1 << n_bits) - 1
        ends = np.flatnonzero(np.diff(_ended(classes) >> n_bits))
        runs = np.column_stack([ends + 1, classes[ends] & ~mask]).astype(np.int32, "C")
        if self.has_lines:
            # Less a term that all share, the slopes add up to zero. So the best score is above their mean.
            lines = self.lines
            mean = (lines.peaks + lines.offsets + lines.slopes @ g.means.mean(axis=0)).mean()
            error = lines.offset_error + ROUNDOFF * float(np.abs(lines.offsets).max())
            lines = lines._replace(offsets=lines.offsets + (LEAST_BEST - 1.125 * mean), offset_error=error)
            scores = lines.scores(g, FLOAT32, False, roundings)
        else:
            scores = quadratic_scores(g, FLOAT32, roundings)
        # The lead is rounded to float32, and added to the error there.
        lead, size = lead * (1 + 1e-6), 0 if direct is None else direct.itemsize
        return Stage(
            "nearest", scores, classes=classes & mask, runs=runs, class_mask=mask, lead=lead, label_size=size
        )


def _as_direct(values: NDArray[Any] | None, n_classes: int) -> NDArray[Any] | None:
    """The values' bytes as whole numbers, if these are so small that a score can carry them."""
    if values is None:
        return np.arange(n_classes, dtype=np.int32)
    if values.itemsize != 1 and not (values.dtype.kind in "iu" and values.dtype.isnative):
        return None
    numbers = values.view(f"u{values.itemsize}")
    return numbers if numbers.max() < max(256, n_classes) else None


def _ended(classes: NDArray[Any]) -> NDArray[np.int32]:
    return np.concatenate([classes, [-1]], dtype=np.int32)
