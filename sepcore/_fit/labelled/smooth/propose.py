"""A grid that imitates a smooth model, where a forest shows that the linear rule leaves something to find."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sepcore._base.once import cached_property
from sepcore._fit.common.grids.gaps import has_gaps
from sepcore._fit.common.grids.grid import Grid, majority
from sepcore._fit.common.grids.imitate import from_soft_labels, imitate, imitate_along_features, rows_like
from sepcore._fit.common.grids.problem import FEW_ROWS, MANY, NEGLIGIBLE, SEARCHED_ROWS, Problem
from sepcore._fit.common.grids.sample import Sample, group_sums, unmerged
from sepcore._fit.labelled.clusters.discriminants import Discriminants, log_priors
from sepcore._fit.labelled.judge import Candidate, Finish, Freedom, Judge
from sepcore._fit.labelled.smooth.teacher import Blend, Forest, KernelRidge, Linear, Model, brier

MADE_UP_ROWS = 24_000
# Rows times classes. Past this the smooth models are too large to try.
MOST_PROBABILITIES = 2**22


class Smooth:
    def __init__(self, problem: Problem, discriminants: Discriminants) -> None:
        self.problem, self.discriminants = problem, discriminants

    @cached_property
    def _sample(self) -> Sample:
        # A split's cost grows as the root of the features, so wide rows are taken fewer.
        size = SEARCHED_ROWS * np.clip(np.sqrt(8 / self.problem.rows.n_features), 1 / 5, 1)
        return unmerged(self.problem.rows.head(int(size)), self.problem.rng)

    @cached_property
    def _models(self) -> tuple[Linear, Forest]:
        return Linear(self._sample, self.discriminants), Forest(
            self._sample, int(self.problem.rng.integers(2**63))
        )

    @cached_property
    def is_curved(self) -> bool:
        """Does a forest lower the squared error of the linear rule by clearly more than chance?"""
        sample = self._sample
        if len(sample) <= FEW_ROWS or len(sample) * sample.n_classes > MOST_PROBABILITIES:
            return False
        linear, forest = self._models
        before = brier(linear.held_out, sample)
        gains = sample.weights * (before - brier(Blend.of([linear, forest], sample).held_out, sample))
        chance = 2 * np.sqrt(np.sum(gains**2 / sample.counted.weights))
        return bool(gains.sum() > max(chance, NEGLIGIBLE / 2 * sample.weights @ before))

    def candidate(self, judge: Judge, turning: bool) -> Candidate | None:
        """Where the axes are not `turning`, even the linear rule has to be imitated, by a staircase."""
        problem, sample = self.problem, self._sample
        problem.report(0.6, "comparing with smooth models")
        teacher: Model
        if self.is_curved:
            teacher = Blend.of([*self._models, KernelRidge(sample)], sample)
        elif not turning and (self.discriminants.evidence > 1 or len(sample) <= FEW_ROWS):
            teacher = Linear(sample, self.discriminants)
        else:
            return None
        error = np.average(teacher.held_out.argmax(axis=1) != sample.labels, weights=sample.weights)
        if judge.best and error >= judge.error(judge.best):
            return None
        points = rows_like(sample.points, sample.weights, min(MADE_UP_ROWS, MANY * len(sample)), problem.rng)
        probabilities = teacher.probabilities(points)
        made_up = from_soft_labels(points, probabilities)
        if turning:
            grid = imitate(made_up, self.discriminants.matrix.T, problem.limits)
            grid = grid.without_idle_axes()
        else:
            grid = imitate_along_features(made_up, problem.limits)
        cells = grid.cells(grid.project(points))
        masses = group_sums(cells, grid.n_cells, np.ones(len(points)), probabilities).reshape(*grid.shape, -1)
        if len(problem.rows) > len(sample):
            # The model saw only the sample; the other rows have their own say.
            masses += grid.counts(problem.rows)
        grid = replace(grid, labels=majority(masses))

        def relearn(part: Sample) -> _Relabelled:
            rows = unmerged(part.head(len(sample)), problem.rng)
            linear = Discriminants.of(part.head(SEARCHED_ROWS), log_priors(part))
            return _Relabelled(grid, teacher.refitted(rows, linear), points, cells)

        finish = Finish.WIDEST_MARGIN if has_gaps(grid, problem.sample) else Finish.DROP_NOISE
        return Candidate(grid, relearn, grid.n_cells, Freedom.DIRECTIONS, finish)


@dataclass(frozen=True)
class _Relabelled:
    """The grid with another teacher's labels, which are worked out only for the cells that are asked for."""

    grid: Grid
    teacher: Model
    made_up: np.ndarray
    cells: np.ndarray

    def predict(self, points: np.ndarray) -> np.ndarray:
        asked, places = np.unique(self.grid.cells(self.grid.project(points)), return_inverse=True)
        rows = np.flatnonzero(np.isin(self.cells, asked))
        rows = rows[np.argsort(self.cells[rows], kind="stable")]
        # A few made-up rows are enough to label a cell. One that has none goes by the rows that ask.
        rows = rows[np.arange(len(rows)) - np.searchsorted(self.cells[rows], self.cells[rows]) < FEW_ROWS]
        groups = np.append(np.searchsorted(asked, self.cells[rows]), places)
        weights = np.append(np.ones(len(rows)), np.full(len(points), 1e-9))
        probabilities = self.teacher.probabilities(np.vstack([self.made_up[rows], points]))
        return group_sums(groups, len(asked), weights, probabilities).argmax(axis=1)[places]
