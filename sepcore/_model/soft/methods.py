"""For each soft call, the methods that a mixture allows, fastest first.

Each leaves its unsure rows to the next. Which method answers a row depends on that row alone, so a row has
the same result in any batch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, FloatArray
from sepcore._base.once import cached_property
from sepcore._kernels import soft
from sepcore._kernels.axis import Locator
from sepcore._kernels.backend import backend
from sepcore._kernels.mode import DefaultMode
from sepcore._model.soft.exact import Exact
from sepcore._model.soft.gaussians import Gaussians
from sepcore._model.soft.scores import Lines, Scores, quadratic_scores, sides_of
from sepcore._model.soft.tables import tabulate

# What the calls promise: for a probability, and for a log-likelihood ratio as a share of 1 + its size.
PROBABILITY_ERROR = {FLOAT32: 1e-5, FLOAT64: 1e-9}
RATIO_ERROR = {FLOAT32: 1e-3, FLOAT64: 1e-9}
# A result compares two scores, and the exponential and the logarithm need a share too.
SCORE_SHARE = 1 / 3
# Along more levels than this, float32 cannot place a row near a border, so a table of float64 stands behind.
LONG_AXIS = 64
# A receiver may switch between a few bit maps or types, and each has its own tables.
KEPT_BIT_MAPS = 4
# Unsure rows are copied for the next method in pieces of this size.
PIECE_BYTES = 2**18

# Takes X, out and any labels. Returns the first row that is not finite, or -1, and the rows that it left.
Method = Callable[..., tuple[int, Any]]


@contextmanager
def preparing() -> Iterator[None]:
    """Whatever the caller's floating-point modes. A method whose numbers overflow just answers no row."""
    with DefaultMode(), np.errstate(all="ignore"):
        yield


@dataclass(frozen=True)
class Chain:
    """A kernel for the runner. `work` is the numbers that the first method touches for a row."""

    methods: Sequence[Method]
    work: int

    def __call__(self, X: NDArray[Any], out: NDArray[Any], *labels: Any) -> int:
        first_bad_row, left = self.methods[0](X, out, *labels)
        step = max(PIECE_BYTES // (X[0].nbytes + out[:1].nbytes), 1)
        for start in range(0, len(left), step):
            rows = left[start : start + step]
            results = np.empty((len(rows), *out.shape[1:]), out.dtype)
            Chain(self.methods[1:], self.work)(X[rows], results, *labels)
            out[rows] = results
        return first_bad_row


class Methods:
    def __init__(self, g: Gaussians) -> None:
        self.g, self.backend = g, backend()
        self.ends = np.cumsum(np.bincount(g.classes, minlength=g.n_classes), dtype=np.int32)
        self.lines = Lines(g) if len(g.covariances) == 1 else None
        self.grid = self.lines.factored() if self.lines else None
        # The ways to score every component in float64. Lines are faster, and squares bear a large offset.
        self.whole = ([self.lines.scores(FLOAT64)] if self.lines else []) + [quadratic_scores(g, FLOAT64)]
        self.scorers = [soft.Scorer(scores, self.backend) for scores in self.whole]
        self.work = g.projections.size + 8 * g.means.size + g.n_classes
        self.log_ratios = lru_cache(KEPT_BIT_MAPS)(self._log_ratios)

    @cached_property
    def exact(self) -> Exact:
        return Exact(self.g)

    def posteriors(self, dtype: np.dtype[Any]) -> Chain:
        tolerance = SCORE_SHARE * PROBABILITY_ERROR[dtype]
        methods = [partial(soft.posteriors, scorer, self.ends, tolerance) for scorer in self.scorers]
        return Chain([*methods, partial(_row_by_row, lambda x: self.exact.posteriors(x))], self.work)

    @cached_property
    def most_probable(self) -> Chain:
        def exactly(x: FloatArray, labels: NDArray[Any] | None, fill: bytes) -> Any:
            pick = self.exact.posteriors(x).argmax()
            return pick if labels is None else labels[pick]

        tolerance = SCORE_SHARE * PROBABILITY_ERROR[FLOAT64]
        methods = [partial(soft.most_probable, scorer, self.ends, tolerance) for scorer in self.scorers]
        methods.append(partial(_row_by_row, exactly))
        # Where a class has several components, their sum decides, and that is no matter of one axis.
        if self.grid is None or (np.diff(self.g.classes) == 0).any():
            return Chain(methods, self.work)
        return Chain([self._nearest_levels(self.grid), *methods], self.grid.projections.size + 32)

    @preparing()
    def _nearest_levels(self, grid: Scores) -> Method:
        winners = np.empty([len(factor.parameters) for factor in grid.factors], np.int32)
        winners[tuple(grid.levels)] = self.g.classes
        locators, relative = [], []
        for axis, factor in enumerate(grid.factors):
            leaders, cuts = _upper_envelope(factor.parameters)
            winners = winners.take(leaders, axis)
            locators.append(Locator(np.array(cuts), self.backend))
            # Two scores can each be off by the error, and so can the cut between them.
            relative.append(4 / np.diff(factor.parameters[:, 1]).min())
        tables = tuple(locators), np.array(winners.shape, np.int32), np.array(relative), winners.ravel()
        return partial(soft.nearest_levels, soft.Scorer(grid, self.backend), *tables)

    @preparing()
    def _log_ratios(self, bits: bytes, max_log: bool, dtype: np.dtype[Any]) -> Chain:
        """`bits` is the (c, b) array of booleans, as bytes so that it can be a key."""
        ones = np.frombuffer(bits, bool).reshape(self.g.n_classes, -1)[self.g.classes]
        if (constant := (ones == ones[0]).all(axis=0)).any():
            at = int(constant.argmax())
            raise ValueError(
                f"bits[:, {at}] is {ones[0, at]:d} for every class that has weight, "
                "so its log-likelihood ratio is infinite; leave that column out"
            )
        largest = float(np.finfo(dtype).max)
        grid_sides = [] if self.grid is None else sides_of(self.grid, ones)

        def sums(scores: Scores) -> Method:
            scorer, tolerance = soft.Scorer(scores, self.backend), SCORE_SHARE * RATIO_ERROR[dtype]
            return partial(soft.log_ratios, scorer, sides_of(scores, ones), max_log, tolerance)

        methods = [sums(scores) for scores in self.whole]
        methods.append(partial(_row_by_row, lambda x: self.exact.log_ratios(x, ones, max_log, largest)))
        if self.grid is None or sum(len(side.columns) for side in grid_sides) < ones.shape[1]:
            if dtype == FLOAT32:
                narrow = self.lines.scores(dtype) if self.lines else quadratic_scores(self.g, dtype)
                methods.insert(0, sums(narrow))
            return Chain(methods, self.work + ones.size)
        methods.insert(0, sums(self.grid))
        work = 8 * sum(len(side.components) for side in grid_sides)
        is_long = max(len(factor.parameters) for factor in self.grid.factors) > LONG_AXIS
        for kind in (FLOAT64, FLOAT32) if is_long and dtype == FLOAT32 else (dtype,):
            if tables := tabulate(self.g, self.grid, grid_sides, max_log, kind, RATIO_ERROR[dtype]):
                look_up = partial(soft.interpolated, soft.Scorer(self.grid, self.backend), *tables)
                methods.insert(0, look_up if kind == dtype else partial(_rounded_to_floats, look_up))
                work = (1 if kind == dtype else 16) * 2 * ones.shape[1]
        return Chain(methods, self.grid.projections.size + work)


def _rounded_to_floats(method: Method, X: NDArray[Any], out: NDArray[Any]) -> tuple[int, Any]:
    doubles, largest = np.empty(out.shape), np.finfo(out.dtype).max
    left = method(X, doubles)
    with np.errstate(under="ignore"):
        np.clip(doubles, -largest, largest, out=out, casting="same_kind")
    return left


def _row_by_row(answer: Callable[..., Any], X: NDArray[Any], out: NDArray[Any], *labels: Any) -> Any:
    """Whole-number readings repeat, and each distinct row is worked out once."""
    distinct, positions = np.unique(X.astype(np.float64), axis=0, return_inverse=True)
    with np.errstate(under="ignore"):
        out[:] = np.array([answer(x, *labels) for x in distinct], out.dtype)[positions.ravel()]
    return -1, ()


def _upper_envelope(lines: FloatArray) -> tuple[list[int], list[float]]:
    """Of lines (offset, slope) with rising slopes: those that lead somewhere, and where the lead changes."""
    offsets, slopes = lines.T.tolist()
    leaders, cuts = [0], [-np.inf]
    for line in range(1, len(slopes)):
        while (cut := (offsets[leaders[-1]] - offsets[line]) / (slopes[line] - slopes[leaders[-1]])) <= cuts[
            -1
        ]:
            del leaders[-1], cuts[-1]
        leaders.append(line)
        cuts.append(cut)
    return leaders, cuts[1:]
