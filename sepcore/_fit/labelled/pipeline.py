"""A fit in four stages: prepare, propose, choose, finish."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.common.grids.coordinates import Standardiser
from sepcore._fit.common.grids.gaps import has_gaps
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.problem import SEARCHED_ROWS, Candidate, Problem, Proposer, prepare
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.margins import placing
from sepcore._fit.common.progress import Report
from sepcore._fit.labelled import needed
from sepcore._fit.labelled.choice import choose
from sepcore._fit.labelled.clusters import propose as clusters
from sepcore._fit.labelled.smooth import propose as smooth
from sepcore._fit.labelled.structure import propose as structure


class FreeAxes:
    """The projections are to be found. The features marked in `suspects` may be dates or row numbers."""

    proposers: tuple[Proposer, ...] = (
        clusters.from_means,
        structure.in_any_direction,
        smooth.in_any_direction,
    )

    def __init__(self, suspects: np.ndarray) -> None:
        self.suspects = suspects

    def coordinates(self, rows: Sample) -> Sample:
        return rows

    def uncut(self, n_features: int) -> Grid:
        return Grid.uncut(np.empty((0, n_features)))

    def restore(self, chosen: Candidate, rows: Sample, standardiser: Standardiser) -> tuple[Grid, Grid]:
        """The final grid, with only the features it needs, in standardised coordinates and in the user's."""
        grid = chosen.grid
        exact = not grid.errors(rows)
        if chosen.wants_margin and (exact or has_gaps(grid, rows.head(SEARCHED_ROWS))):
            grid, used = needed.within_margin(grid, rows, self.suspects)
            grid = placing.widest(grid, rows, standardiser, used) if exact else grid
        else:
            grid = needed.within_noise(grid, rows, self.suspects)
        grid = grid.oriented(standardiser.metric())
        return grid, standardiser.restore(grid)


class GivenPoints(FreeAxes):
    """The projections follow from where each class should lie. `costs` are those of the classes' errors."""

    def __init__(self, suspects: np.ndarray, points: FloatArray, costs: FloatArray) -> None:
        super().__init__(suspects)
        self.proposers = (partial(clusters.to_points, points, costs),)


class GivenAxes:
    """The projections become the features, and no axis may turn or go."""

    proposers = (structure.along_features, smooth.along_features)

    def __init__(self, directions: FloatArray) -> None:
        self.directions = directions

    def coordinates(self, rows: Sample) -> Sample:
        return rows.at(placing.project(rows.points, self.directions).T)

    def uncut(self, n_features: int) -> Grid:
        return Grid.uncut(np.eye(n_features))

    def restore(self, chosen: Candidate, rows: Sample, standardiser: Standardiser) -> tuple[Grid, Grid]:
        return chosen.grid, replace(standardiser.restore(chosen.grid), directions=self.directions)


Axes = FreeAxes | GivenAxes


def find_grid(
    rows: Sample, axes: Axes, limits: Limits, rng: np.random.Generator, report: Report
) -> tuple[Grid, FloatArray]:
    """A labelled grid with at least one axis, in the coordinates of the canonical `rows`, and its margins."""
    standard, standardiser = prepare(axes.coordinates(rows))
    candidates = propose(Problem(standard, limits, rng, report, standardiser.spread), axes.proposers)
    # A doubtful rule must do as well on the rows as the one with no cuts.
    constant = axes.uncut(standard.n_features).labelled(standard)
    errors = constant.errors(standard)
    candidates = [each for each in candidates if each.certain or each.grid.errors(standard) <= errors]
    chosen = (
        choose(candidates, standard) if candidates else Candidate(constant, errors / standard.total, False)
    )
    if not chosen.grid.n_axes:
        return Grid(np.eye(1, rows.n_features), (np.empty(0),), np.array([chosen.grid.labels])), np.ones(1)
    report(0.9, "widening the margin")
    return finish(chosen, axes, rows, standard, standardiser)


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
    chosen: Candidate, axes: Axes, rows: Sample, standard: Sample, standardiser: Standardiser
) -> tuple[Grid, FloatArray]:
    """Drop needless features, widen the margin, and measure the margins in the user's own features."""
    grid, restored = axes.restore(chosen, standard, standardiser)
    exact = grid.errors(standard) == 0
    widen = exact and chosen.wants_margin
    projected = placing.project(rows.points, restored.directions)
    grid = placing.placed(restored, placing.intervals_of(grid, standard.points), projected, widen)
    return grid, placing.margins(grid, rows, projected, exact)
