"""The best grid that the rows themselves support: searched for on a sample, finished on all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sepcore._fit.common.grids.coordinates import whitening
from sepcore._fit.common.grids.costs import LabelCost
from sepcore._fit.common.grids.cuts import ROUGH_GAPS, at_fewest_errors, quantile_grid, recut_all
from sepcore._fit.common.grids.gaps import has_gaps, is_settled
from sepcore._fit.common.grids.grid import Grid, Limits, prune
from sepcore._fit.common.grids.polish import polish
from sepcore._fit.common.grids.problem import (
    FEW,
    FEW_ROWS,
    LEAST_EVIDENCE,
    MOST_EXACT_ROWS,
    MOST_ROWS,
    NEGLIGIBLE,
    ROWS_PER_PARAMETER,
    Problem,
)
from sepcore._fit.common.grids.sample import Sample, group_means, unit
from sepcore._fit.common.margins.widest import centred, decisive, least_gaps, separate, widen
from sepcore._fit.labelled.judge import N_FOLDS, Candidate, Finish, Freedom
from sepcore._fit.labelled.structure import small_cases
from sepcore._fit.labelled.structure.search import search

# The search may overshoot a tight limit, since the best few cuts show only among all that are there.
SEARCHED_CELLS = 256


def from_search(problem: Problem, turning: bool) -> Candidate | None:
    """The cheapest grid in any direction if its axes are `turning`, and otherwise along all the features."""
    turning = turning and problem.rows.n_features > 1
    learn = _in_any_direction if turning else _along_features
    grid, evident = learn(problem)
    if not evident:
        return None
    rows, sample = problem.rows, problem.sample.counted
    gapped = has_gaps(grid, sample)

    def relearn(part: Sample) -> Grid:
        # Gaps show their directions without the labels, so only the cuts and cells are learnt again.
        # So it is where rows repeat, since each fold then has them all.
        if gapped or not turning or part.counted.total > N_FOLDS * len(part):
            return at_fewest_errors(grid.labelled(part), part).labelled(part)
        # With rows enough, those of a fold would lead the search to the same place.
        if part.effective_rows >= 5 * (ROWS_PER_PARAMETER + grid.n_weights + grid.n_cuts):
            return polish(grid, part).labelled(part)
        return learn(problem.on(part))[0]

    settled = is_settled(grid, sample) and grid.errors(rows) <= 2 * grid.errors(rows.counted)
    return Candidate(grid, relearn, grid.n_cells, Freedom.DIRECTIONS, Finish.WIDEST_MARGIN, settled)


def _along_features(problem: Problem) -> tuple[Grid, bool]:
    rows, max_cells = problem.rows.counted, max(problem.limits.cells, SEARCHED_CELLS)
    sample = problem.larger_sample.counted
    cost, n_axes, grids = LabelCost(sample), rows.n_features, []
    problem.report(0.25, "searching")
    finest = min(int(min(max_cells, len(sample)) ** (1 / n_axes) + 1e-9), ROUGH_GAPS) if n_axes > 1 else 1
    for size in sorted({1, min(finest, FEW), finest}):
        grid = quantile_grid(np.eye(n_axes), (size,) * n_axes, sample)
        for _ in range(min(n_axes, 2)):
            grid = recut_all(grid, cost, max_cells)
        grids.append(grid)
    return _or_exact(
        _slid(min(grids, key=cost), rows.head(MOST_EXACT_ROWS), problem.limits),
        problem,
        small_cases.along_features,
    )


def _in_any_direction(problem: Problem) -> tuple[Grid, bool]:
    rows, sample, limits = problem.rows.counted, problem.sample.counted, problem.limits
    roomy = replace(limits, cells=max(limits.cells, SEARCHED_CELLS))
    matrix = whitening(sample, problem.standardiser.resolution())
    if not matrix.size:
        return Grid.uncut(np.empty((0, rows.n_features))).labelled(problem.rows), False
    white, features = sample.at(sample.points @ matrix), unit(np.linalg.pinv(matrix).T)
    grid = search(white, features, roomy, problem.rng, lambda done: problem.report(done / 2, "searching"))
    grid = _finished(grid, white, limits)
    if len(rows) > len(sample) and grid.n_axes and (errors := grid.before(matrix).errors(rows)):
        problem.report(0.5, "refining on more rows")
        # A grid that may yet be exact has something to learn from every single row.
        more = (
            decisive(grid.before(matrix), rows) if errors < NEGLIGIBLE * rows.total else rows.head(MOST_ROWS)
        )
        more = more.at(more.points @ matrix)
        trial = recut_all(polish(grid, more), LabelCost(more), roomy.cells).without_idle_axes()
        grid = min(grid.labelled(more), _finished(trial, more, limits), key=LabelCost(more))
    return _or_exact(grid.before(matrix), problem, small_cases.in_any_direction)


def _or_exact(grid: Grid, problem: Problem, exact_grids: Callable[..., Iterator[Grid]]) -> tuple[Grid, bool]:
    """The smallest exact grid if there is one, or else this one; and whether that is more than noise."""
    rows, sample = problem.rows.counted, problem.sample.counted
    errors = grid.errors(rows)
    rows = decisive(grid, rows) if errors < NEGLIGIBLE * rows.total else rows.head(MOST_EXACT_ROWS)
    cost = LabelCost(rows)
    most_cells = (
        min(problem.limits.cells, max(int(min(rows.total / 2, len(rows))), FEW_ROWS, rows.n_classes))
        if errors
        else grid.n_cells - 1
    )
    found = [grid] * (not errors)
    if most_cells >= rows.n_classes:
        limits = replace(problem.limits, cells=most_cells)
        exact = exact_grids(rows, grid, _plain_directions(grid, sample), limits)
        found += [each for each in exact if each.n_cells <= most_cells]
    if found and any(each is not grid for each in found):
        return min(found, key=lambda each: (each.n_cells, -least_gaps(each, sample.points).min())), True
    evident = cost(grid) < cost(Grid.uncut(grid.directions[:0])) - LEAST_EVIDENCE
    if errors and problem.rows.counts is not None:
        # So far only counts have mattered. Costs now label the cells and move the cuts.
        grid = at_fewest_errors(grid.labelled(problem.rows), problem.rows)
    return grid, grid.n_cuts > 0 and (evident or (not errors and has_gaps(grid, sample)))


def _plain_directions(grid: Grid, sample: Sample) -> np.ndarray:
    """Those found and the features; and the means' line, unless it could part the rows by chance."""
    directions = [grid.directions, np.eye(sample.n_features)]
    if len(sample) <= max(FEW_ROWS, 2 * sample.n_classes) or len(sample) >= 10 * sample.n_features:
        means = group_means(sample.labels, sample.n_classes, sample.weights, sample.points)
        directions.append(np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2][:1])
    return np.vstack(directions)


def _slid(grid: Grid, sample: Sample, limits: Limits) -> Grid:
    """Where no axis can turn: drop the cuts that decide nothing, and slide the rest to the fewest errors."""
    grid = prune(grid, sample, limits.cells)
    for _ in range(min(sample.n_features, 2)):
        grid = prune(at_fewest_errors(grid, sample), sample, limits.cells)
    return grid


def _finished(grid: Grid, sample: Sample, limits: Limits) -> Grid:
    """Drop the cuts that decide nothing, and set the others in the gaps that are there."""
    grid = _slid(grid, sample, limits) if sample.n_features == 1 else prune(grid, sample, limits.cells)
    grid = grid.without_idle_axes()
    if grid.errors(sample) < NEGLIGIBLE * sample.total:
        trial = prune(separate(grid, sample), sample, limits.cells).without_idle_axes()
        if trial.errors(sample) == 0:
            return trial
    if grid.errors(sample) and has_gaps(grid, sample):
        return widen(centred(grid, sample.points), sample.points, np.ones(sample.n_features))
    return grid
