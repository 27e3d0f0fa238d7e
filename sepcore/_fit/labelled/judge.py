"""The one judge of candidate rules: their errors on rows that did not shape them.

Each candidate is learnt again without each fold of the rows, and tested on that fold. A more complex rule has
to do better by a standard error of the paired difference. A simpler one only has to do no worse.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Generic, Protocol, TypeVar

import numpy as np

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.problem import FEW_ROWS, MOST_ROWS, NEGLIGIBLE
from sepcore._fit.common.grids.sample import Sample

# Of many rows, only as many folds are tested as it takes to hold out this many.
N_FOLDS, ENOUGH_HELD_OUT = 5, 4000


class Rule(Protocol):
    def predict(self, points: np.ndarray) -> np.ndarray: ...


class Freedom(IntEnum):
    """How much a kind of rule takes from the labels. Of equally large rules, the less free is the simpler."""

    NONE, LAYOUT, MEANS, FEATURES, DIRECTIONS = range(5)


class Finish(Enum):
    """What is left to do to a chosen grid: nothing, centre its cuts, drop features, or that and turn it."""

    DONE, CENTRE, DROP_NOISE, WIDEST_MARGIN = range(4)


R = TypeVar("R", bound=Rule, covariant=True)


@dataclass(frozen=True, eq=False)
class Learnt(Generic[R]):
    """A rule, and the way to learn it again from fewer rows."""

    rule: R
    relearn: Callable[[Sample], Rule]
    # For each fold that has been tested, which of its rows are wrong.
    mistakes: dict[int, np.ndarray] = field(default_factory=dict, init=False)


@dataclass(frozen=True, eq=False)
class Candidate(Learnt[Grid]):
    regions: int  # how many had their labels chosen; a rule that follows from the class means has none
    freedom: Freedom
    finish: Finish = Finish.DROP_NOISE
    exhaustive: bool = False  # it accounts for its own errors, so no search could find more
    cramped: bool = False  # the limits kept out cuts that the rows clearly show


class Judge:
    """Keeps the `best` of the candidates that it is offered."""

    def __init__(self, rows: Sample, rng: np.random.Generator) -> None:
        self.rows = rows = rows.head(MOST_ROWS)
        self.holds_out = rows.counted.total > FEW_ROWS
        # The share of each row that each fold holds out. Very few rows can only be tested on themselves.
        self._shares = list(_folds(rows.counted, rng)) if self.holds_out else []
        self.holds_out = bool(self._shares)
        self._tests = [_part(rows, shares) for shares in self._shares] or [rows]
        self._weights = np.concatenate([test.weights for test in self._tests])
        self._squares = self._weights**2 / np.concatenate([test.counted.weights for test in self._tests])
        self.best: Candidate | None = None
        self.saw_cramped = False

    def offer(self, candidate: Candidate | None) -> None:
        """The candidate's training errors stand in for the folds not yet tested, so a loser is cheap."""
        self.saw_cramped |= bool(candidate and candidate.cramped)
        if candidate is None or self.best is None:
            self.best = self.best or candidate
            return
        ours, theirs = self._complexity(candidate), self._complexity(self.best)
        wrong = self._mistakes_of(candidate.rule)
        for fold in range(len(wrong) + 1):
            gain, margin = self._lead(wrong)
            if not (gain >= 0 if ours < theirs else gain > (margin if ours > theirs else 0)):
                return
            if fold < len(wrong):
                wrong[fold] = self._held_out(candidate, fold)
        self.best = candidate

    def could_win(self, learnt: Learnt[Rule]) -> bool:
        """Would a complex candidate win, if it did as well as this rule?"""
        if self.best is None:
            return True
        gain, margin = self._lead([self._all_held_out(learnt)])
        return gain > margin

    def is_unbeatable(self) -> bool:
        """Does the best rule make no error, with no more regions than classes?"""
        best = self.best
        return bool(best and self._complexity(best)[0] == self.rows.n_classes and not self.error(best))

    def error(self, learnt: Learnt[Rule]) -> float:
        """The cross-validated error, weighted by what each row costs."""
        return float(self._weights @ self._all_held_out(learnt) / self._weights.sum())

    def counted_error(self, learnt: Learnt[Rule]) -> float:
        """The cross-validated share of wrong rows, whatever they cost."""
        counts = np.concatenate([test.counted.weights for test in self._tests])
        return float(np.average(self._all_held_out(learnt), weights=counts))

    def _complexity(self, candidate: Candidate) -> tuple[int, Freedom]:
        # Losing a class is no simplicity. And without held-out rows, nothing but size tells rules apart.
        regions = candidate.regions if self.holds_out else candidate.rule.n_cells
        return max(regions, self.rows.n_classes), candidate.freedom

    def _lead(self, wrong: list[np.ndarray]) -> tuple[float, float]:
        """By how much those mistakes cost less than the best rule's, and the least lead that is clear."""
        assert self.best is not None
        ours, theirs = np.concatenate(wrong), self._all_held_out(self.best)
        gain = float(self._weights[theirs & ~ours].sum() - self._weights[ours & ~theirs].sum())
        # McNemar's standard error, with its correction for continuity.
        squares, weights = self._squares[ours != theirs].sum(), self._weights[ours != theirs].sum()
        standard_error = np.sqrt(squares) + squares / weights if weights and self.holds_out else 0.0
        return gain, max(standard_error, NEGLIGIBLE * float(self._weights @ theirs)) * (1 + 1e-9)

    def _mistakes_of(self, rule: Rule) -> list[np.ndarray]:
        return [rule.predict(test.points) != test.labels for test in self._tests]

    def _all_held_out(self, learnt: Learnt[Rule]) -> np.ndarray:
        return np.concatenate([self._held_out(learnt, fold) for fold in range(len(self._tests))])

    def _held_out(self, learnt: Learnt[Rule], fold: int) -> np.ndarray:
        if fold not in learnt.mistakes:
            rule = learnt.relearn(_part(self.rows, 1 - self._shares[fold])) if self.holds_out else learnt.rule
            learnt.mistakes[fold] = rule.predict(self._tests[fold].points) != self._tests[fold].labels
        return learnt.mistakes[fold]


def _folds(rows: Sample, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Stratified folds. A row that was seen many times is shared among them, as its repeats would be."""
    repeats = np.maximum(np.rint(rows.weights), 1).astype(np.int64)
    turns = np.empty(len(rows), np.intp)
    turns[np.argsort(rows.labels, kind="stable")] = np.arange(len(rows)) % N_FOLDS
    left, held_out = repeats.copy(), 0.0
    for fold in range(N_FOLDS):
        drawn = np.where(repeats > 1, rng.binomial(left, 1 / (N_FOLDS - fold)), turns == fold)
        left -= drawn
        # No rule can be learnt for a class without rows, so a class's last row is never held out.
        drawn[np.bincount(rows.labels, repeats - drawn)[rows.labels] == 0] = 0
        if drawn.any() and held_out < ENOUGH_HELD_OUT:
            held_out += np.count_nonzero(drawn)
            yield drawn / repeats


def _part(rows: Sample, shares: np.ndarray) -> Sample:
    kept = np.flatnonzero(shares)
    counts = None if rows.counts is None else rows.counts[kept] * shares[kept]
    return Sample(rows.points[kept], rows.labels[kept], (rows.weights * shares)[kept], rows.n_classes, counts)


def paired_standard_error(grid: Grid, other: Grid, sample: Sample) -> float:
    """The standard error of the difference between two grids' error rates."""
    wrong, other_wrong = (each.predict(sample.points) != sample.labels for each in (grid, other))
    differ = wrong != other_wrong
    return float(np.sqrt(np.sum(sample.weights[differ] ** 2 / sample.counted.weights[differ]))) / sample.total
