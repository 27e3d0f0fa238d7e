"""The nearest-point rule for points that the user gives."""

from __future__ import annotations

import numpy as np

from sepcore._base.outcomes import FitError
from sepcore._base.text import counted
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.problem import FEW_ROWS, NEGLIGIBLE, Problem
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.weights import LEAST_COST
from sepcore._fit.labelled.clusters.approximate import approximate
from sepcore._fit.labelled.clusters.maps import LinearMap, inliers, onto
from sepcore._fit.labelled.clusters.nearest import (
    MOST_VORONOI_DIMENSIONS,
    NearestPoint,
    all_pairs,
    border_directions,
    bordering_pairs,
    in_their_span,
)


def to_points(problem: Problem, points: np.ndarray, costs: np.ndarray) -> tuple[Grid, float, Sample]:
    """The rule after the map from rows to points, its leave-one-out error, and the rows that shaped it."""
    sample = problem.larger_sample.counted
    size = np.abs(points).max()
    centre = (points / size).mean(axis=0)
    span = in_their_span(points / size - centre) / np.ptp(points / size, axis=0).max()
    points = (points / size - centre) @ span
    kept = inliers(sample, points)
    genuine = sample.take(kept)
    known = [each.then(span, -centre @ span) for each in _as_they_are(problem, genuine, size, len(span))]
    found = onto(genuine, points, problem.standardiser, *known)
    squares = np.average((found.held_out - points[genuine.labels]) ** 2, axis=0, weights=genuine.weights)
    rule = NearestPoint(points, np.log(np.maximum(costs / costs.max(), LEAST_COST)), np.sqrt(squares.mean()))
    # Among unrelated rows some always fit, so those that were passed over count too.
    outputs = found(sample.points).clip(points.min(axis=0), points.max(axis=0))
    outputs[kept] = found.held_out
    _check_signal(outputs, points[sample.labels], sample.weights)
    _check_reach(found, rule, genuine)
    grid = _as_grid(rule, problem.limits, problem.rng)
    pulled = found.pull_back(grid).without_null_axes()
    errors = pulled.errors(sample) - pulled.errors(genuine) + grid.errors(genuine.at(found.held_out))
    return pulled, errors / sample.total, genuine


def _as_they_are(problem: Problem, sample: Sample, size: float, width: int) -> list[LinearMap]:
    """The map for rows that need none, such as those of a receiver that has an equaliser already."""
    with np.errstate(over="ignore"):
        spread, centre = problem.standardiser.spread / size, problem.standardiser.centre / size
    if sample.n_features != width or not (np.abs([spread, centre]) < 10).all():
        return []
    return [LinearMap(np.diag(spread), centre, sample.points * spread + centre)]


def _check_signal(outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
    """Refuse a map whose held-out outputs follow the points no better than chance would have them."""
    outputs, targets = (each - np.average(each, axis=0, weights=weights) for each in (outputs, targets))
    products = weights * (outputs * targets).sum(axis=1)
    # The map was chosen on these rows, which lifts a chance score. And no score exceeds the root of the rows.
    chance = min(4, np.sqrt(len(targets)) / 2) * np.sqrt(np.sum(products**2 / weights))
    if len(targets) > 2 * FEW_ROWS and products.sum() < chance:
        raise FitError(
            "no linear map takes the rows to their points better than chance; check that X and y are "
            "aligned, that the carrier does not turn meanwhile, and that each label has its own point"
        )


def _check_reach(found: LinearMap, rule: NearestPoint, sample: Sample) -> None:
    """A map onto fewer dimensions than the points have may pass some of them by."""
    _, sizes, axes = np.linalg.svd(found.slopes, full_matrices=False)
    axes = axes[sizes > 1e-9 * sizes[0]]
    if len(axes) < rule.points.shape[1]:
        closest = found.offset + (rule.points - found.offset) @ axes.T @ axes
        plain = NearestPoint(rule.points, np.zeros(len(rule.points)))
        reached = np.unique(plain.predict(np.vstack([closest, found(sample.points)])))
        if lost := len(rule.points) - len(reached):
            raise FitError(
                f"{lost:,} of the {len(rule.points):,} points could never be decided: they lie in "
                f"{rule.points.shape[1]} dimensions, and the rows show only {len(axes)} of them; give more "
                "features, or rows of more classes"
            )


def _as_grid(rule: NearestPoint, limits: Limits, rng: np.random.Generator) -> Grid:
    points, wanted = rule.points, rule.predict(rule.points)
    every = all_pairs(len(points)) if len(points) <= 6 and points.shape[1] > MOST_VORONOI_DIMENSIONS else None
    pairs = bordering_pairs(points) if every is None else every
    grid = rule.exact(limits, pairs)
    if grid and every is None and points.shape[1] > MOST_VORONOI_DIMENSIONS:
        # Without a Voronoi diagram some borders may have been missed. Rows between the points would show it.
        between = np.einsum("nk,nkr->nr", rng.dirichlet(np.ones(3), 4096), rng.choice(points, (4096, 3)))
        grid = grid if np.mean(grid.predict(between) != rule.predict(between)) < NEGLIGIBLE**2 else None
    if grid is None or (grid.predict(points) != wanted).any():
        grid = approximate(rule, limits, rng)[0]
    if lost := np.count_nonzero(grid.predict(points) != wanted):
        needed = len(border_directions(points[pairs[:, 1]] - points[pairs[:, 0]], len(pairs)))
        raise FitError(
            f"{lost:,} of the {len(points):,} points could never be decided within "
            f"{counted(limits.axes, 'projection')} and {counted(limits.cells, 'cell')}, since their borders "
            f"face {counted(needed, 'way')}; {'raise max_projections and max_cells, or ' * limits.given}"
            "use a Mixture, which decides them all: sepcore.refit(sepcore.Mixture(points, 1.0), X, y)"
        )
    return grid
