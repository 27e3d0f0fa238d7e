"""Nearest-point rules: for the points that the user gives, or for those that the class means suggest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtri, ndtr

from sepcore._fit.common.grids.coordinates import inlier_weights
from sepcore._fit.common.grids.cuts import at_fewest_errors
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.polish import polish
from sepcore._fit.common.grids.problem import SEARCHED_ROWS, Candidate, Problem
from sepcore._fit.common.grids.sample import Sample, group_means, scatter
from sepcore._fit.common.margins.widest import separate
from sepcore._fit.common.weights import LEAST_COST
from sepcore._fit.labelled.choice import choose
from sepcore._fit.labelled.clusters import leftovers
from sepcore._fit.labelled.clusters.layouts import (
    LEAST_NOISE,
    Layout,
    discriminant_means,
    regular_layouts,
)
from sepcore._fit.labelled.clusters.nearest import (
    MOST_VORONOI_DIMENSIONS,
    Borders,
    bordering_pairs,
    in_their_span,
)
from sepcore._fit.labelled.clusters.regression import LinearMap, Regression

# Regression is cheap, and gains from more rows than the search uses.
REGRESSED_ROWS, MOST_PILOTS = 2 * SEARCHED_ROWS, 8 * SEARCHED_ROWS
# A pilot this many times further from its point than the median one is mislabelled. The worst hide
# the others, so they are sought a few times.
STRAY, STRAY_ROUNDS = 6, 4
# Classes are compact clusters up to this error rate. More than three that line up may overlap far more.
COMPACT, COMPACT_IF_REGULAR = 0.02, 0.3
# A triangle of classes with more errors than this is left to the linear rule, which tries more models.
FAR_APART = 5e-4
# Means that miss their points by this share of the noise's variance cost few errors.
SLIGHT_MISFIT = 0.1
# About as many rows touch a widest margin as there are features. They must be few among all, to be edges.
EDGE_ROWS_PER_FEATURE = 6
# A nudged cut stays within this share of the way from the middle of its gap to the rows.
NUDGED_REACH = 0.8
# With fewer rows for each class nothing can be said of the noise, and only many classes show a layout.
LEAST_ROWS_PER_CLASS = 4
# Means with no pattern need a border for each pair of neighbours, and more than this many never fit a grid.
MOST_IRREGULAR_CLASSES = 64


def to_points(points: np.ndarray, costs: np.ndarray, problem: Problem, to_beat: float) -> list[Candidate]:
    """The nearest-point rule, after the linear map that takes the rows closest to their classes' `points`."""
    points = (points - points.mean(axis=0)) / np.ptp(points, axis=0).max()
    points = points @ in_their_span(points)
    sample = problem.rows.head(MOST_PILOTS).sighted
    sample = replace(sample, weights=inlier_weights(sample.points / STRAY, sample.weights))
    found = Regression(sample, problem.units).onto(points)
    for _ in range(STRAY_ROUNDS):
        misses = np.linalg.norm(found.held_out - points[sample.labels], axis=1)
        genuine = misses <= STRAY * np.median(misses) + 1e-6
        rest = sample.take(genuine)
        enough = len(rest) > 2 * rest.n_features and np.ptp(rest.labels) and np.ptp(rest.points, axis=0).any()
        if genuine.all() or not enough:
            break
        sample = rest
        found = Regression(sample, problem.units).onto(points)
    noise = np.average((found.held_out - points[sample.labels]) ** 2, axis=0, weights=sample.weights).mean()
    borders = Borders(
        points, bordering_pairs(points), noise * np.log(np.maximum(costs / costs.max(), LEAST_COST))
    )
    grid = borders.exact(problem.limits) or [*borders.approximations(problem.limits, problem.rng)][-1]
    error = _error(grid, sample.at(found.held_out))
    return [Candidate(found.pull_back(grid).without_null_axes(), error, False, certain=True)]


def from_means(problem: Problem, to_beat: float) -> list[Candidate]:
    """The best nearest-point rule, if each class is one compact cluster or nothing finer can be found."""
    sample = problem.rows.head(REGRESSED_ROWS)
    few_rows = sample.total < LEAST_ROWS_PER_CLASS * sample.n_classes
    if len(sample) <= sample.n_features or (few_rows and sample.n_classes <= 3):
        return []
    problem.report(0.05, "looking for clusters")
    regression = Regression(sample.sighted, problem.units)
    most = min(sample.n_classes - 1, problem.limits.axes, MOST_VORONOI_DIMENSIONS)
    means = discriminant_means(sample.sighted, regression.ridge, most)
    if sample.n_classes <= 3 and sample.n_features >= leftovers.WIDE:
        # Any two or three points will do, since the map is corrected by where the classes land.
        found, layout = _by_their_means(regression, np.eye(sample.n_classes)[:, 1:])
        grid = _borders(layout, found, sample).exact(problem.limits)
        if grid and not leftovers.worth_searching(grid, sample, found.held_out, regression.ridge):
            return [Candidate(found.pull_back(grid), _error(grid, sample.at(found.held_out)), False, True)]
    options = list(_candidates(problem, sample, regression, means))
    return [choose(options, problem.rows)] if options else []


def _candidates(
    problem: Problem, sample: Sample, regression: Regression, means: np.ndarray
) -> Iterator[Candidate]:
    most_errors = COMPACT_IF_REGULAR if len(means) > 3 else COMPACT
    lined_up = False
    for layout in regular_layouts(means):
        found = regression.onto(layout.points)
        if layout.levels is not None and not _fits(layout, sample.sighted.at(found.held_out), 0):
            for _ in range(2):
                layout = layout.as_found(sample.sighted.at(found.held_out))
                found = regression.onto(layout.points)
        fits = _fits(layout, sample.sighted.at(found.held_out), SLIGHT_MISFIT)
        # One direction may part a constellation by a fluke, so it is sure only if no other counts.
        fits = fits and (layout.points.shape[1] > 1 or _is_thin(means))
        lined_up = lined_up or fits
        yield from _nearest_point_rule(problem, sample, found, layout, most_errors if fits else COMPACT, fits)
    if means.shape[1] > 1 and len(means) <= MOST_IRREGULAR_CLASSES and not lined_up:
        most_errors = COMPACT if len(means) > 3 else FAR_APART
        yield from _nearest_point_rule(
            problem, sample, *_by_their_means(regression, means), most_errors, True
        )


def _nearest_point_rule(
    problem: Problem, sample: Sample, found: LinearMap, layout: Layout, most_errors: float, fits: bool
) -> Iterator[Candidate]:
    """It is certain if the layout `fits`, and normal noise about its points accounts for its errors."""
    held_out, borders = sample.at(found.held_out), _borders(layout, found, sample)
    chances, sizes = _errors_of_normal_noise(borders, held_out), np.bincount(sample.labels)
    if chances.mean() > 2 * most_errors:
        return
    exact = borders.exact(problem.limits)
    grid = exact or next(borders.approximations(problem.limits, problem.rng))
    wrong = np.bincount(sample.labels, grid.predict(held_out.points) != sample.labels)
    if np.mean(wrong / sizes) <= most_errors:
        projected = held_out.at(grid.project(held_out.points).T)
        bell, alike = leftovers.is_bell_shaped(projected), leftovers.spread_alike(projected)
        candidate = Candidate(found.pull_back(grid), _error(grid, held_out), False, fits and bool(exact))
        if not bell:
            yield from _by_edges(candidate, problem)
        elif alike and _within_chance(wrong.sum(), chances @ sizes):
            yield from _by_means(
                candidate, problem.rows, leftovers.is_bell_shaped(projected, beyond_doubt=True)
            )
        else:
            yield from _in_doubt(candidate, sample)


def _fits(layout: Layout, held_out: Sample, slack: float) -> bool:
    """Do the class means lie at the points, but for chance and the share `slack` of the noise?"""
    means = group_means(held_out.labels, held_out.n_classes, held_out.weights, held_out.points)
    misfit = held_out.class_weights @ ((means - layout.points) ** 2).sum(axis=1) / held_out.total
    noise = np.trace(scatter(held_out.points - means[held_out.labels], held_out.weights))
    noise = noise / max(1 - len(means) / held_out.total, 1e-9) + LEAST_NOISE * means.var(axis=0).sum()
    by_chance = chdtri(means.size, leftovers.UNEVEN) / means.shape[1] / held_out.total
    return bool(misfit < (by_chance + slack) * noise)


def _by_edges(candidate: Candidate, problem: Problem) -> Iterator[Candidate]:
    """Where classes end abruptly, their edges place the cuts better than their means do."""
    grid, rows = candidate.grid, problem.rows
    if grid.errors(rows):
        grid = separate(at_fewest_errors(grid, problem.sample), rows)
    # Luck can part two or three classes, and the search knows better when it has.
    if not grid.errors(rows) and rows.n_classes > 2:
        yield Candidate(grid, 0.0, _shows_edges(rows), candidate.certain and rows.n_classes > 3)


def _by_means(candidate: Candidate, rows: Sample, surely_bell_shaped: bool) -> Iterator[Candidate]:
    """One feature leaves no direction to overfit, so there all that can be parted is."""
    alone = rows.n_features == 1
    if alone and rows.total > 2 * len(rows) and candidate.grid.errors(rows):
        return  # Rows that repeat many times place the cuts well by their counts, as the search does.
    nudge = alone or not surely_bell_shaped
    yield replace(candidate, grid=_nudged(candidate.grid, rows)) if nudge else candidate


def _nudged(grid: Grid, rows: Sample) -> Grid:
    """Move the cuts just far enough to part the classes, if they can."""
    if not grid.errors(rows) or (parted := at_fewest_errors(grid, rows)).errors(rows):
        return grid
    for axis, (middles, z) in enumerate(zip(parted.cuts, grid.project(rows.points), strict=True)):
        reach = NUDGED_REACH * np.array([np.abs(z - middle).min() for middle in middles])
        cuts = np.clip(grid.cuts[axis], middles - reach, middles + reach)
        grid = grid.with_axis(axis, grid.directions[axis], cuts)
    return grid


def _in_doubt(candidate: Candidate, sample: Sample) -> Iterator[Candidate]:
    """Where classes differ in width or shape the rule must compete, also as fitted to the labels."""
    yield replace(candidate, wants_margin=_shows_edges(sample), certain=False)
    if candidate.grid.errors(sample):
        grid = polish(candidate.grid, sample)
        # Each fitted number hides about one error.
        hidden = (grid.n_cuts + grid.n_weights) / sample.effective_rows
        yield Candidate(grid, _error(grid, sample) + hidden, False)


def _shows_edges(sample: Sample) -> bool:
    return len(sample) >= EDGE_ROWS_PER_FEATURE * sample.n_features


def _is_thin(means: np.ndarray) -> bool:
    """Do the means lie along their first direction, to within the gaps between them?"""
    across = np.linalg.norm(np.diff(means[np.argsort(means[:, 0])], axis=0), axis=1)
    return bool(across.sum() < 1.2 * np.ptp(means[:, 0]))


def _by_their_means(regression: Regression, targets: np.ndarray) -> tuple[LinearMap, Layout]:
    """Discriminant analysis: a map after which the noise is round, and the class means that it gives."""
    sample, found = regression.sample, regression.onto(targets)
    means = group_means(sample.labels, sample.n_classes, sample.weights, found.held_out)
    noise = scatter(found.held_out - means[sample.labels], sample.weights)
    variances, axes = np.linalg.eigh(noise + LEAST_NOISE * np.var(means, axis=0).mean() * np.eye(len(noise)))
    matrix = axes / np.sqrt(np.maximum(variances, 1e-300))
    matrix = matrix @ in_their_span(means @ matrix)
    return found.then(matrix), Layout(means @ matrix, bordering_pairs(means @ matrix))


def _borders(layout: Layout, found: LinearMap, sample: Sample) -> Borders:
    """Common or costly classes push their borders away, unless chance alone made them the commoner."""
    weights = sample.class_weights
    surprise = weights.var() / weights.mean() ** 2 * sample.effective_rows
    noise = np.average(
        (found.held_out - layout.points[sample.labels]) ** 2, axis=0, weights=sample.sighted.weights
    )
    if surprise < chdtri(sample.n_classes - 1, leftovers.UNEVEN):
        # Of the costs alone and the costs times the counts, the more even is the one without the chance.
        weights = min(weights, weights / sample.sighted.class_weights, key=lambda each: np.log(each).var())
    return Borders(layout.points, layout.pairs, noise.mean() * np.log(weights))


def _errors_of_normal_noise(borders: Borders, held_out: Sample) -> np.ndarray:
    """Each class's chance of crossing a border, if all have the same normal noise."""
    noise = scatter(held_out.points - borders.points[held_out.labels], held_out.sighted.weights)
    spreads = np.sqrt(np.einsum("pi,ij,pj->p", borders.steps, noise, borders.steps))
    pushes = np.diff(borders.pulls[borders.pairs]) * [1, -1]
    chances = ndtr((pushes - borders.lengths[:, None] ** 2 / 2) / np.maximum(spreads, 1e-100)[:, None])
    return np.bincount(borders.pairs.ravel(), chances.ravel(), held_out.n_classes)


def _within_chance(count: float, expected: float) -> bool:
    return count <= expected + 3 * np.sqrt(expected) + 2


def _error(grid: Grid, sample: Sample) -> float:
    return grid.errors(sample) / sample.total
