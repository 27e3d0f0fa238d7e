"""A fit in three stages: standardise, offer candidates to the judge, and finish the winner."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.common.grids.gaps import has_gaps
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.problem import Problem, prepare
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.margins import placing
from sepcore._fit.common.margins.widest import decisive
from sepcore._fit.common.progress import Report
from sepcore._fit.labelled import doubts, needed
from sepcore._fit.labelled.clusters.given import to_points
from sepcore._fit.labelled.clusters.propose import Clusters
from sepcore._fit.labelled.judge import Candidate, Finish, Freedom, Judge
from sepcore._fit.labelled.no_data import without_codes
from sepcore._fit.labelled.smooth.propose import Smooth
from sepcore._fit.labelled.structure.propose import from_search
from sepcore._fit.labelled.structure.tree import from_tree


@dataclass(frozen=True)
class Task:
    """What the caller asks for. At most one of `projections` and `points` is given."""

    limits: Limits
    suspects: np.ndarray  # which features may be dates or row numbers
    feature_range: FloatArray
    costs: FloatArray
    projections: FloatArray | None = None
    points: FloatArray | None = None


@dataclass(frozen=True)
class Found:
    grid: Grid  # labelled, with at least one axis, in the user's features
    margins: FloatArray
    error: float | None  # cross-validated
    doubts: list[str]
    unseen: np.ndarray  # the rows with a no-data code, of which `error` knows nothing


def find_grid(rows: Sample, task: Task, rng: np.random.Generator, report: Report) -> Found:
    turning = task.projections is None
    rows, sound, unseen = without_codes(rows, task.feature_range, rng)
    given = rows if task.projections is None else rows.at(placing.project(rows.points, task.projections).T)
    telling = sound.any() and not sound.all()
    standard, standardiser = prepare(given, given.take(sound) if telling else given)
    del given
    problem = Problem(standard, task.limits, rng, report, standardiser)
    grid, finish, error, found = _chosen(problem, task)
    report(0.9, "widening the margin")
    if turning:
        grid = grid.without_idle_axes()
        if not grid.n_axes:
            uncut = Grid(np.eye(1, rows.n_features), (np.empty(0),), np.array([grid.labels]))
            return Found(uncut, np.ones(1), error, found, unseen)
        grid = _only_needed(grid, finish, problem, task.suspects).oriented(standardiser.metric())
    restored = standardiser.restore(grid)
    restored = restored if task.projections is None else replace(restored, directions=task.projections)
    exact, intervals = grid.errors(standard) == 0, placing.intervals_of(grid, standard.points)
    if telling:
        # Standardising moved the codes in, so they may lie in other intervals than it seemed.
        rows, intervals = rows.take(sound), [along[sound] for along in intervals]
    # The standardised copy of the rows makes way for their projections.
    del standard, problem
    projected = placing.project(rows.points, restored.directions)
    grid = placing.placed(
        restored, intervals, projected, exact and finish in (Finish.CENTRE, Finish.WIDEST_MARGIN)
    )
    return Found(grid, placing.margins(grid, rows, projected, exact), error, found, unseen)


def _chosen(problem: Problem, task: Task) -> tuple[Grid, Finish, float | None, list[str]]:
    """The grid, what may still be done to it, its cross-validated error, and any doubts."""
    if task.points is not None:
        grid, error, genuine = to_points(problem, task.points, task.costs)
        grid = needed.within_noise(grid, genuine, task.suspects) if grid.n_axes else grid
        return grid, Finish.DONE, error, doubts.of_points(problem, error)
    judge, turning = Judge(problem.rows, problem.rng), task.projections is None
    chosen, clusters = select(problem, judge, turning)
    found = doubts.of_rule(problem, judge, chosen, clusters, lambda free: select(free, judge, turning)[0])
    grid = _within_rows(chosen.rule, problem.rows)
    return grid, chosen.finish, doubts.cross_validated_error(judge, chosen), found


def select(problem: Problem, judge: Judge, turning: bool) -> tuple[Candidate, Clusters | None]:
    """Offer the kinds of rule in turn, the simplest first, until nothing is left to find."""
    rows = problem.rows
    uncut = Grid.uncut(np.eye(0 if turning else rows.n_features, rows.n_features))
    constant = Candidate(uncut.labelled(rows), uncut.labelled, 0, Freedom.NONE)
    judge.best = None
    if rows.n_classes == 1 or problem.limits.cells == 1 or not problem.sample.points.any():
        return constant, None
    problem.report(0.05, "looking for clusters")
    clusters = Clusters(problem)
    smooth = Smooth(problem, clusters.model)
    # Means that differ beyond chance give a better rule than a guess, even if too few rows show it.
    for candidate in clusters.candidates(judge) if turning else ():
        judge.offer(candidate)
    if judge.best is None or judge.best.rule.errors(rows) > constant.rule.errors(rows):
        judge.best = constant

    def is_open() -> bool:
        return not (judge.best and judge.best.exhaustive) and not judge.is_unbeatable()

    if not judge.is_unbeatable():
        problem.report(0.15, "trying the features' own axes")
        judge.offer(from_tree(problem, not turning, judge.error(judge.best)))
    searching = is_open() and (not clusters.look_gaussian or smooth.is_curved)
    searched = from_search(problem, turning) if searching else None
    # Along one feature the search has tried every way to cut.
    if searched and (searched.exhaustive or rows.n_features == 1 or not searched.rule.errors(rows)):
        judge.offer(searched)
        searched = None
    if is_open() and (rows.n_features > 1 or judge.best is constant):
        judge.offer(smooth.candidate(judge, turning))
    # A grid that was bent round overlapping rows comes last, where it must do at least as well as the others.
    judge.offer(searched)
    return judge.best, clusters


def _within_rows(grid: Grid, rows: Sample) -> Grid:
    """Without the cuts that have no row beyond them, or the same labels on both sides."""
    assert grid.labels is not None
    labels, all_cuts = grid.labels, []
    for axis, (direction, cuts) in enumerate(zip(grid.directions, grid.cuts, strict=True)):
        z = rows.points @ direction
        first, last = np.searchsorted(cuts, [z.min(), z.max()], "right")
        labels = labels.take(np.arange(first, last + 1), axis)
        all_cuts.append(cuts[first:last])
    return Grid(grid.directions, tuple(all_cuts), labels).without_idle_cuts()


def _only_needed(grid: Grid, finish: Finish, problem: Problem, suspects: np.ndarray) -> Grid:
    """Drop needless features, and widen the margin if there is one."""
    rows = problem.rows
    if finish in (Finish.DONE, Finish.CENTRE):
        return grid
    exact = not grid.errors(rows)
    if finish == Finish.WIDEST_MARGIN and (exact or has_gaps(grid, problem.sample)):
        rows = decisive(grid, rows)
        grid, used = needed.within_margin(grid, rows, suspects)
        return placing.widest(grid, rows, problem.standardiser, used) if exact else grid
    return needed.within_noise(grid, rows, suspects)
