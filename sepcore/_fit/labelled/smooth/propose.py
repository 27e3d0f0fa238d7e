"""Grids from the smooth models that predict held-out labels better than chance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sepcore._fit.common.grids.coordinates import SEARCHED_DIMENSIONS
from sepcore._fit.common.grids.gaps import has_gaps
from sepcore._fit.common.grids.grid import Grid, majority, prune
from sepcore._fit.common.grids.imitate import from_soft_labels, imitate, imitate_along_features, rows_like
from sepcore._fit.common.grids.problem import FEW_ROWS, SEARCHED_ROWS, Candidate, Problem
from sepcore._fit.common.grids.sample import Sample, group_sums, unmerged
from sepcore._fit.labelled.smooth.linear import brier, linear_rule
from sepcore._fit.labelled.smooth.teacher import Model, Teacher

# About six for each cell of the largest default grid.
MADE_UP_ROWS = 24_000
# The nats asked of a model. Real evidence grows with the rows and luck does not, but few rows hold little.
EVIDENCE_PER_ROW, EVIDENCE_RANGE = 0.03, (3, 10)
# Two cells cost little if the signal was chance after all.
EVIDENCE_FOR_ONE_CUT = 2
# Nats that the teacher can gain on pure noise, by picking its kernel and its blend on the held-out rows.
TEACHERS_LUCK = 8.0


def along_features(problem: Problem, to_beat: float) -> list[Candidate]:
    return [_candidate(grid, error, problem) for error, grid in _AlongFeatures(problem).grids(to_beat)]


def in_any_direction(problem: Problem, to_beat: float) -> list[Candidate]:
    rows = problem.rows
    if rows.n_features <= max(len(rows), SEARCHED_DIMENSIONS):
        return [_candidate(grid, error, problem) for error, grid in _AnyDirection(problem).grids(to_beat)]
    # Smooth models of very wide rows lie in the span of those rows, and are far cheaper to fit there.
    span = np.linalg.qr(rows.points.T)[0]
    narrow = _AnyDirection(replace(problem, rows=rows.at(rows.points @ span)))
    return [_candidate(grid.before(span), error, problem) for error, grid in narrow.grids(to_beat)]


def _candidate(grid: Grid, error: float, problem: Problem) -> Candidate:
    return Candidate(grid, error, wants_margin=grid.n_cells == 2 or has_gaps(grid, problem.sample))


class _AlongFeatures:
    def __init__(self, problem: Problem) -> None:
        problem.report(0.6, "comparing with smooth models")
        self.rows, self.limits, self.rng = problem.rows, problem.limits, problem.rng
        self.sample = unmerged(problem.sample, self.rng)
        self.linear = linear_rule(self.sample)
        self.needed = self.needed_of_linear = np.clip(EVIDENCE_PER_ROW * _rows(self.sample), *EVIDENCE_RANGE)

    def grids(self, to_beat: float) -> Iterator[tuple[float, Grid]]:
        """Grids for the models that may err less than `to_beat`, each after its expected error."""
        sample, linear = self.sample, self.linear
        if len(sample) <= FEW_ROWS:
            grid = self._pruned(self._as_grid(linear)[1])
            yield grid.errors(self.rows) / self.rows.total, grid
            return
        teacher = Teacher(sample, linear, self.rng)
        models: list[Model] = [linear] if _evidence(linear, sample) > self.needed_of_linear else []
        better = not models or _clearly_better(teacher, linear, sample)
        if better and _evidence(teacher, sample) > self.needed + TEACHERS_LUCK:
            models.insert(0, teacher)
        for model in models:
            if (error := _held_out_error(model, sample)) < to_beat:
                regret, grid = self._as_grid(model)
                to_beat = min(to_beat, error + regret)
                yield error + regret, grid

    def _as_grid(self, model: Model) -> tuple[float, Grid]:
        """By how much a grid's error should exceed the model's, and that grid."""
        count = min(MADE_UP_ROWS, 100 * len(self.sample))
        points = rows_like(self.sample.points, self.sample.weights, count, self.rng)
        probabilities = model.probabilities(points)
        grid = self._imitate(from_soft_labels(points, probabilities))
        masses = group_sums(grid.cells(grid.project(points)), grid.n_cells, np.ones(count), probabilities)
        regret = float(probabilities.max(axis=1).sum() - masses.max(axis=1).sum()) / count
        masses = masses.reshape(*grid.shape, -1)
        if len(self.rows) > SEARCHED_ROWS:
            # The model saw only the sample; the other rows have their own say.
            masses += grid.counts(self.rows)
        return regret, replace(grid, labels=majority(masses))

    def _imitate(self, made_up: Sample) -> Grid:
        return imitate_along_features(made_up, self.limits)

    def _pruned(self, grid: Grid) -> Grid:
        return prune(grid, self.rows, self.limits.cells)


class _AnyDirection(_AlongFeatures):
    """Axes may turn or go, so that the linear rule of two or three classes is itself a grid."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.n_pairs = self.rows.n_classes * (self.rows.n_classes - 1) // 2
        self.hints = (
            self.linear.as_grid().directions if self.n_pairs <= 3 else self.linear.weights[:-1, :16].T
        )
        if self.n_pairs == 1:
            self.needed_of_linear = EVIDENCE_FOR_ONE_CUT

    def _as_grid(self, model: Model) -> tuple[float, Grid]:
        fits = self.n_pairs <= min(self.limits.axes, 3, self.rows.n_features + 1)
        if (
            model is self.linear
            and fits
            and 2**self.n_pairs <= self.limits.cells
            and self.hints.any(axis=1).all()
        ):
            return 0.0, self.linear.as_grid()
        return super()._as_grid(model)

    def _imitate(self, made_up: Sample) -> Grid:
        return imitate(made_up, self.hints, self.limits, self.rng)

    def _pruned(self, grid: Grid) -> Grid:
        return super()._pruned(grid).without_idle_axes()


def _rows(sample: Sample) -> float:
    """The rows that a comparison rests on: fewer than there are, if a few of them cost most."""
    return len(sample) * sample.effective_rows / sample.sighted.effective_rows


def _held_out_error(model: Model, sample: Sample) -> float:
    return float(sample.weights @ (model.held_out.argmax(axis=1) != sample.labels)) / sample.total


def _clearly_better(model: Model, rival: Model, sample: Sample) -> bool:
    """Is the held-out squared error lower by two standard errors? It is steadier than a count."""
    gains = sample.weights * (brier(rival.held_out, sample) - brier(model.held_out, sample))
    return bool(gains.sum() > 2 * np.sqrt(len(gains)) * gains.std())


def _evidence(model: Model, sample: Sample) -> float:
    """The log-likelihood ratio of held-out labels, against the class frequencies."""
    base = (sample.class_weights / sample.total)[sample.labels]
    ratios = model.held_out[np.arange(len(sample)), sample.labels] / base
    return _rows(sample) * float(np.average(np.log(0.1 + 0.9 * ratios), weights=sample.weights))
