"""The chain that gives a mixture's log-likelihood ratios for one bit map."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, FloatArray
from sepcore._base.once import cached_property
from sepcore._kernels.soft import Stage
from sepcore._model.soft.chain import INT8, Chain, Makers, clipped
from sepcore._model.soft.folds import fold
from sepcore._model.soft.grids import LN_2, Axis, Grid
from sepcore._model.soft.methods import Methods
from sepcore._model.soft.scores import Scores
from sepcore._model.soft.sides import FAR_ERROR, Part, Sums, by_pattern, sums_of
from sepcore._model.soft.tables import tabulate

# What the call promises, as a share of 1 + a ratio's size.
RATIO_ERROR = {FLOAT32: 1e-3, FLOAT64: 1e-9}
# What exponentials, sums and the logarithm add to a ratio's error (src_c/soft/scores.h).
SERIES_ERROR = {FLOAT32: 1.4e-4, FLOAT64: 2e-12}
# What adding logarithms does instead, at each step on both sides (ratios.h); and so how deep it may go.
STEP_ERROR, MOST_STEPS = 2 * LN_2 * 9.3e-5, 5
# A ratio compares two base-2 scores. The rest covers the rounding of the ratio, and of the bound itself.
SCORE_SHARE = 0.95 / (2 * LN_2)
# float32 serves these sizes of `scale`. For int8, a larger one would make its error over a quarter of a step.
FLOAT_SCALES = {FLOAT32: (2.0**-60, 2.0**60), INT8: (2.0**-60, 128), FLOAT64: (math.inf, 0)}


class Ratios:
    def __init__(self, methods: Methods, by_class: NDArray[np.bool_], max_log: bool, has_gain: bool) -> None:
        self.methods, self.g, self.max_log, self.has_gain = methods, methods.g, max_log, has_gain
        self.ones = by_class.take(self.g.classes, axis=0)
        self.n_columns, self.tolerance = self.ones.shape[1], 0.0

    def chain(self, dtype: np.dtype[Any], scale: float) -> Chain:
        methods, (least, most) = self.methods, FLOAT_SCALES[dtype]
        types: list[np.dtype[Any]] = [FLOAT32, FLOAT64] if least <= abs(scale) <= most else [FLOAT64]
        self.tolerance = max(RATIO_ERROR[FLOAT32 if dtype == FLOAT32 else types[0]], methods.least_error)
        if methods.grid is not None and (axes := methods.grid.axes_of(self.ones)):
            makers, work = self._along_axes(methods.grid, axes, types)
        else:
            self._check_varying()
            makers, work = [self._in_floats] * (len(types) - 1), methods.scoring + 12 * len(self.ones)
        makers += methods.in_doubles(self._over_all, self.has_gain, self.tolerance)
        prior = clipped(scale * self._prior_ratios(), dtype) if self.has_gain else None

        def answer(x: FloatArray, noise_scale: float) -> list[float]:
            return methods.exact.log_ratios(x, noise_scale, self.ones, self.max_log, scale)

        return methods.chain(self.n_columns, dtype, makers, work + 2 * self.n_columns, answer, scale, prior)

    def _along_axes(self, grid: Grid, axes: list[Axis], types: list[np.dtype[Any]]) -> tuple[Makers, int]:
        """The stages of a grid, and the work that the first takes beyond reading and writing."""
        makers: Makers = [partial(self._over_levels, grid, axes, dtype) for dtype in types]
        # With two levels on each axis max-log is exact.
        is_max_log = self.max_log or len(self.ones) == 1 << grid.n_axes
        for dtype in types:
            first = fold(grid, axes, dtype, self.tolerance) if is_max_log else None
            if not (first or self.max_log or self.has_gain):
                first = tabulate(grid, axes, dtype, self.tolerance, self.methods.backend)
            if first:
                return [first, *makers], 0
        return makers, 12 * sum(len(grid.levels[number]) for number, *_ in axes)

    def _over_levels(self, grid: Grid, axes: list[Axis], dtype: np.dtype[Any]) -> Stage:
        numbers = [number for number, *_ in axes]
        scores = grid.scores(numbers, dtype, MOST_STEPS)
        seeks_far = dtype == FLOAT32 and not self.max_log
        parts, columns = [], []
        for number, own, ones, by_sign in axes:
            # The lower half of four levels has no far step.
            is_mirrored = seeks_far and by_sign and len(grid.levels[number]) > 4
            odd = np.array(by_sign if is_mirrored else [False] * len(own))
            parts.append(Part(ones, own, any(odd)))
            columns.append((np.array(own, np.int32)[np.argsort(~odd)], odd.sum()))
        if maxima := self._maxima(scores, parts):
            return maxima
        sums = sums_of(tuple(parts), seeks_far)
        gains = sums.far_gains(np.concatenate([grid.levels[number] for number in numbers]))
        return self._sums(scores, sums, columns=columns, far_gains=gains)

    def _in_floats(self) -> Stage:
        return self._over_all(self.methods.scores(FLOAT32, self.has_gain, self.tolerance, MOST_STEPS))

    def _over_all(self, scores: Scores) -> Stage:
        return self._maxima(scores, [self._whole]) or self._sums(scores, sums_of((self._whole,)))

    @cached_property
    def _whole(self) -> Part:
        return Part(self.ones.tobytes(), tuple(range(self.n_columns)))

    def _maxima(self, scores: Scores, parts: list[Part]) -> Stage | None:
        orders = [order for part in parts if self.max_log and (order := by_pattern(part)) is not None]
        if len(orders) < len(parts):
            return None
        scores = scores._replace(
            factors=[factor[order] for factor, order in zip(scores.factors, orders, strict=True)],
            kinds=None if scores.kinds is None else scores.kinds[orders[0]],
        )
        if scores.form == "linear" and self.has_gain and self.g.has_equal_peaks:
            # The peaks are zero, so the offsets take their place and the gain only scales the ratios.
            scores.factors[0] = np.roll(scores.factors[0][:, 1:], 1, axis=1).copy("C")
        columns = [(np.array(part.columns, np.int32), 0) for part in parts]
        return Stage("maxima", scores, self.n_columns, SCORE_SHARE * self.tolerance, columns=columns)

    def _sums(self, scores: Scores, sums: Sums, **options: Any) -> Stage:
        adds_logarithms = scores.dtype == FLOAT32 and sums.depth <= MOST_STEPS and not self.max_log
        series = sums.depth * STEP_ERROR + 2 * FAR_ERROR if adds_logarithms else SERIES_ERROR[scores.dtype]
        tolerance = SCORE_SHARE * (self.tolerance - series)
        options |= {"max_log": self.max_log, "adds_logarithms": adds_logarithms}
        return Stage("sums", scores, self.n_columns, tolerance, sums=sums, **options)

    def _check_varying(self) -> None:
        if (constant := (self.ones == self.ones[0]).all(axis=0)).any():
            at = int(constant.argmax())
            raise ValueError(
                f"bits[:, {at}] is {self.ones[0, at]:d} for every class that has weight, "
                "so its log-likelihood ratio is infinite; leave that column out"
            )

    def _prior_ratios(self) -> FloatArray:
        add, weights = np.max if self.max_log else np.sum, self.g.weights[:, None]
        return np.log(add(weights * ~self.ones, axis=0)) - np.log(add(weights * self.ones, axis=0))
