"""A fit in four stages: prepare, propose, choose, finish."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.choice import choose
from sepcore._fit.grids.coordinates import Standardiser
from sepcore._fit.grids.grid import Grid, Limits
from sepcore._fit.grids.problem import SEARCHED_ROWS, Candidate, Problem, Proposer
from sepcore._fit.grids.sample import Sample
from sepcore._fit.margins import placing
from sepcore._fit.progress import Report
from sepcore._fit.smooth import propose as smooth
from sepcore._fit.structure import propose as structure


class FreeAxes:
    """The projections are to be found."""

    proposers = (structure.in_any_direction, smooth.in_any_direction)

    def coordinates(self, rows: Sample) -> Sample:
        return rows

    def uncut(self, n_features: int) -> Grid:
        return Grid.uncut(np.empty((0, n_features)))

    def restore(self, grid: Grid, rows: Sample, standardiser: Standardiser, widen: bool) -> tuple[Grid, Grid]:
        """The final grid, in standardised coordinates and in the user's."""
        grid = (placing.widest(grid, rows, standardiser) if widen else grid).oriented(standardiser.metric())
        return grid, standardiser.restore(grid)


class GivenAxes:
    """The projections become the features, and no axis may turn or go."""

    proposers = (structure.along_features, smooth.along_features)

    def __init__(self, directions: FloatArray) -> None:
        self.directions = directions

    def coordinates(self, rows: Sample) -> Sample:
        return rows.at(placing.project(rows.points, self.directions).T)

    def uncut(self, n_features: int) -> Grid:
        return Grid.uncut(np.eye(n_features))

    def restore(self, grid: Grid, rows: Sample, standardiser: Standardiser, widen: bool) -> tuple[Grid, Grid]:
        return grid, replace(standardiser.restore(grid), directions=self.directions)


def find_grid(
    rows: Sample, directions: FloatArray | None, limits: Limits, rng: np.random.Generator, report: Report
) -> tuple[Grid, FloatArray]:
    """A labelled grid with at least one axis, in the coordinates of the canonical `rows`, and its margins."""
    axes = FreeAxes() if directions is None else GivenAxes(directions)
    standard, standardiser = prepare(axes.coordinates(rows))
    candidates = propose(Problem(standard, limits, rng, report), axes.proposers)
    chosen = choose(candidates, axes.uncut(standard.n_features).labelled(standard), standard)
    if not chosen.grid.n_axes:
        return Grid(np.eye(1, rows.n_features), (np.empty(0),), np.array([chosen.grid.labels])), np.ones(1)
    report(0.9, "widening the margin")
    return finish(chosen, axes, rows, standard, standardiser)


def prepare(rows: Sample) -> tuple[Sample, Standardiser]:
    """Standardise. Whole weights count repeated rows; others only compare them, so they are to average 1."""
    if (rows.weights != np.rint(rows.weights)).any() or rows.total >= 2**40:
        rows = replace(rows, weights=np.maximum(rows.weights / rows.weights.mean(), 1e-12))
    standardiser = Standardiser.of(rows.head(SEARCHED_ROWS))
    return standardiser.apply(rows), standardiser


def propose(problem: Problem, proposers: tuple[Proposer, ...]) -> list[Candidate]:
    """Ask each proposer in turn until one is certain, unless there is nothing to cut."""
    candidates: list[Candidate] = []
    if problem.rows.n_classes > 1 and problem.limits.cells > 1 and problem.sample.points.any():
        for proposer in proposers:
            candidates += proposer(problem, min((c.expected_error for c in candidates), default=np.inf))
            if any(candidate.certain for candidate in candidates):
                break
    return candidates


def finish(
    chosen: Candidate, axes: FreeAxes | GivenAxes, rows: Sample, standard: Sample, standardiser: Standardiser
) -> tuple[Grid, FloatArray]:
    """Widen the margin, go back to the user's features, and measure the margins there."""
    exact = chosen.grid.errors(standard) == 0
    widen = exact and chosen.wants_margin
    grid, restored = axes.restore(chosen.grid, standard, standardiser, widen)
    projected = placing.project(rows.points, restored.directions)
    grid = placing.placed(restored, placing.intervals_of(grid, standard.points), projected, widen)
    return grid, placing.margins(grid, rows, projected, exact)
