"""The best grid that the rows themselves support: searched for on a sample, finished on all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sepcore._fit.common.grids.coordinates import whitening
from sepcore._fit.common.grids.costs import LabelCost
from sepcore._fit.common.grids.cuts import USUAL_GAPS, at_fewest_errors, quantile_grid, recut_all
from sepcore._fit.common.grids.gaps import errors_are_strays, has_gaps, is_settled
from sepcore._fit.common.grids.grid import Grid, Limits, prune
from sepcore._fit.common.grids.polish import polish
from sepcore._fit.common.grids.problem import FEW_ROWS, Candidate, Problem
from sepcore._fit.common.grids.sample import Sample, group_means, unit
from sepcore._fit.common.margins.widest import away_from_cuts, centred, separate, widen
from sepcore._fit.labelled.choice import choose
from sepcore._fit.labelled.structure import small_cases
from sepcore._fit.labelled.structure.search import search

# The search may overshoot a tight limit, since the best few cuts show only among all that are there.
SEARCHED_CELLS = 256
# Below this error rate a grid may yet be exact, and so has something to learn from every single row.
NEARLY_EXACT = 0.02
# An exact grid without gaps is believed once it has this many rows for each fitted number.
ROWS_PER_PARAMETER = 40
# Fewer rows cannot tell stray labels from a finer structure.
ROWS_TO_SEE_STRAYS = 1000
# Rows times classes. Past this the smooth models are too large to try, and a structure has no rival.
MOST_PROBABILITIES = 2**22
# Nats by which a structure must beat the class frequencies before the labels count as more than noise.
LEAST_EVIDENCE = 5.0
# Wrong labels that cost more than this many average rows each are no strays, but a rare class that matters.
COSTLY_STRAYS = 2


def along_features(problem: Problem, to_beat: float) -> Iterator[Candidate]:
    """The cheapest grid whose axes are the features, all of them."""
    rows, max_cells = problem.rows.sighted, max(problem.limits.cells, SEARCHED_CELLS)
    cost, n_axes, grids = LabelCost(rows), rows.n_features, []
    problem.report(0.1, "searching")
    sizes = {1} | {min(size, int(max_cells ** (1 / n_axes) + 1e-9)) for size in (4, 32)}
    for size in sorted(sizes) if n_axes > 1 else [1]:
        grid = quantile_grid(np.eye(n_axes), (size,) * n_axes, rows)
        for _ in range(min(n_axes, 3)):
            grid = recut_all(grid, cost, max_cells, 1024 if n_axes == 1 else USUAL_GAPS)
        grids.append(grid)
    grid = _slid(min(grids, key=cost), rows, problem.limits)
    return _judged(grid, problem, small_cases.along_features, n_weights=0)


def in_any_direction(problem: Problem, to_beat: float) -> Iterator[Candidate]:
    rows, sample, limits, report = (
        problem.rows.sighted,
        problem.sample.sighted,
        problem.limits,
        problem.report,
    )
    roomy, matrix = replace(limits, cells=max(limits.cells, SEARCHED_CELLS)), whitening(sample)
    white, features = sample.at(sample.points @ matrix), unit(np.linalg.pinv(matrix).T)
    grid = search(white, features, roomy, problem.rng, lambda done: report(0.1 + 0.4 * done, "searching"))
    grid = _finished(grid, white, limits)
    if len(rows) > len(sample) and grid.n_axes and (errors := grid.before(matrix).errors(rows)):
        report(0.5, "refining on more rows")
        more = rows if errors < NEARLY_EXACT * rows.total else rows.head(8 * len(sample))
        more = more.at(more.points @ matrix)
        trial = recut_all(polish(grid, more), LabelCost(more), roomy.cells).without_idle_axes()
        grid = min(grid.labelled(more), _finished(trial, more, limits), key=LabelCost(more))
    grid = grid.before(matrix)
    return _judged(grid, problem, small_cases.in_any_direction, grid.n_weights)


def _judged(
    grid: Grid, problem: Problem, exact_grids: Callable[..., Iterator[Grid]], n_weights: int
) -> Iterator[Candidate]:
    """A simpler exact grid if there is one; else this one, with `n_weights` fitted, unless it is noise."""
    rows, sample = problem.rows.sighted, problem.sample.sighted
    cost, errors = LabelCost(rows), grid.errors(rows)
    # One feature leaves no direction to overfit, so there a simple separation need not be smaller to count.
    most_cells = problem.limits.cells if errors else grid.n_cells - (rows.n_features > 1)
    simpler = []
    if most_cells >= rows.n_classes:
        limits = replace(problem.limits, cells=most_cells)
        found = exact_grids(rows, grid, _plain_directions(grid, sample, problem.rng), limits)
        simpler = [exact for exact in found if exact.n_cells <= most_cells]
    if simpler:
        fewest = min(exact.n_cells for exact in simpler)
        exact = [each for each in simpler if each.n_cells == fewest] + [grid] * (not errors)
        yield choose([Candidate(each, 0.0, wants_margin=True, certain=True) for each in exact], rows)
        return
    beyond_doubt = _is_beyond_doubt(grid, errors, rows, sample)
    evident = cost(grid) < cost(Grid.uncut(grid.directions[:0])) - LEAST_EVIDENCE
    if errors and problem.rows.sightings is not None:
        # So far only sightings have counted. Costs now label the cells and move the cuts.
        grid = at_fewest_errors(grid.labelled(problem.rows), problem.rows)
        errors, unweighted = grid.errors(problem.rows), errors
        beyond_doubt = beyond_doubt and errors <= COSTLY_STRAYS * unweighted
    if beyond_doubt or len(sample) * rows.n_classes > MOST_PROBABILITIES:
        yield Candidate(grid, errors / rows.total, wants_margin=True, certain=True)
    elif evident:
        # Between rows that repeat many times there are few places for a cut, and little room for luck.
        freedom = (grid.n_cuts + grid.n_cells / 4) * len(rows) / rows.total + n_weights
        # Fitted numbers hide errors, the costliest first. But a cut in a gap hides nothing.
        row_cost = rows.total / problem.rows.effective_rows
        expected = errors + freedom * row_cost + np.sqrt(errors * freedom * row_cost) / 2
        expected = errors - np.sqrt(errors) if has_gaps(grid, sample) else expected
        yield Candidate(grid, expected / rows.total, wants_margin=True)


def _is_beyond_doubt(grid: Grid, errors: float, rows: Sample, sample: Sample) -> bool:
    if errors:
        return (
            len(sample) >= ROWS_TO_SEE_STRAYS and is_settled(grid, sample) and errors_are_strays(grid, sample)
        )
    # Luck can part two or three classes, but hardly more with a single cell each.
    if grid.n_cells == rows.n_classes > 3 or has_gaps(grid, sample):
        return True
    return rows.total >= ROWS_PER_PARAMETER * (grid.n_weights + grid.n_cuts)


def _plain_directions(grid: Grid, sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """Those found and the features; and others, where there are too few of them to part rows by luck."""
    directions = [grid.directions, np.eye(sample.n_features)]
    if len(sample) <= max(FEW_ROWS, 2 * sample.n_classes) or len(sample) >= 10 * sample.n_features:
        means = group_means(sample.labels, sample.n_classes, sample.weights, sample.points)
        directions.append(np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2][:1])
    if 1 < sample.n_features <= 3 and len(sample) > FEW_ROWS:
        directions.append(unit(rng.standard_normal((256, sample.n_features))))
    return np.vstack(directions)


def _slid(grid: Grid, sample: Sample, limits: Limits) -> Grid:
    """Where no axis can turn: drop the cuts that decide nothing, and slide the rest to the fewest errors."""
    grid = prune(grid, sample, limits.cells)
    for _ in range(min(sample.n_features, 3)):
        grid = prune(at_fewest_errors(grid, sample), sample, limits.cells)
    return grid


def _finished(grid: Grid, sample: Sample, limits: Limits) -> Grid:
    """Drop the cuts that decide nothing, and set the others in the gaps that are there."""
    grid = _slid(grid, sample, limits) if sample.n_features == 1 else prune(grid, sample, limits.cells)
    grid = grid.without_idle_axes()
    errors = grid.errors(sample)
    if errors < NEARLY_EXACT * sample.total:
        # A row just across two cuts at once may have the right label in the wrong cell, and would hold both.
        trial = separate(grid, away_from_cuts(grid, sample)) if grid.n_axes > 1 else grid
        trial = prune(separate(trial, sample), sample, limits.cells).without_idle_axes()
        if trial.errors(sample) == 0:
            return trial
    if errors and has_gaps(grid, sample):
        return widen(centred(grid, sample.points, reach=4), sample.points, np.ones(sample.n_features))
    return grid
