"""The choice among a structure in the rows, the linear rule, and a grid that imitates a teacher."""

from __future__ import annotations

import numpy as np

from sepcore._fit.cuts import cost
from sepcore._fit.evidence import has_gaps, n_parameters
from sepcore._fit.exact import FEW_ROWS
from sepcore._fit.grid import Grid, Limits, majority
from sepcore._fit.imitate import imitate, lesson, rows_like
from sepcore._fit.linear import LinearRule, brier, linear_rule
from sepcore._fit.progress import Report
from sepcore._fit.sample import Sample, group_sums, unmerged
from sepcore._fit.structure import find_structure
from sepcore._fit.teacher import Model, Teacher

SEARCHED_ROWS = 8000
MADE_UP_ROWS = 24_000
# Nats by which a model must beat the class frequencies before the labels count as more than noise.
LEAST_EVIDENCE = 5.0


def choose(rows: Sample, limits: Limits, rng: np.random.Generator, report: Report) -> tuple[Grid, bool]:
    """The labelled grid that should do best on new rows like the standardised `rows`.

    The flag says whether, if it has no error, the widest margin would serve it better than where it is.
    """
    sample = rows.head(SEARCHED_ROWS)
    constant = Grid.uncut(np.eye(rows.n_features)[: rows.n_features * limits.fixed]).labelled(rows)
    if rows.n_classes == 1 or limits.cells == 1 or not sample.points.any():
        return constant, False
    structure, certain = find_structure(rows, sample, limits, rng, report)
    if certain:
        return structure, True

    report(0.6, "comparing with smooth models")
    grid = _against_smooth_models(constant, structure, rows, unmerged(sample, rng), limits, rng)
    return grid, grid is structure or grid.n_cells == 2 or has_gaps(grid, sample)


def _against_smooth_models(
    constant: Grid, structure: Grid, rows: Sample, sample: Sample, limits: Limits, rng: np.random.Generator
) -> Grid:
    linear = linear_rule(sample)
    teacher = Teacher(sample, linear, rng)
    options = [(constant.errors(rows) / rows.total, constant)]
    if cost(structure, rows) < cost(constant, rows) - LEAST_EVIDENCE:
        options.append((_expected_error(structure, rows, limits), structure))
    if max(_evidence(teacher, sample), _evidence(linear, sample)) < LEAST_EVIDENCE and len(sample) > FEW_ROWS:
        if _evidence(linear, sample) > 1 and rows.n_classes == 2 and not limits.fixed:
            options.append((_held_out_error(linear, sample), linear.as_grid()))
        return _best(options)

    models: list[Model] = [linear]
    if len(sample) > FEW_ROWS and _clearly_better(teacher, linear, sample):
        models.append(teacher)
    for model in reversed(models):
        error = _held_out_error(model, sample)
        if len(sample) <= FEW_ROWS or error < min(option[0] for option in options):
            regret, grid = _as_grid(model, linear, rows, sample, limits, rng)
            options.append(
                (error + regret if len(sample) > FEW_ROWS else grid.errors(rows) / rows.total, grid)
            )
    return _best(options)


def _best(options: list[tuple[float, Grid]]) -> Grid:
    return min(options, key=lambda option: option[0])[1]


def _wrong(model: Model, sample: Sample) -> np.ndarray:
    return model.held_out.argmax(axis=1) != sample.labels


def _held_out_error(model: Model, sample: Sample) -> float:
    return float(sample.weights @ _wrong(model, sample)) / sample.total


def _clearly_better(model: Model, rival: Model, sample: Sample) -> bool:
    """Is the held-out squared error lower by two standard errors? It is steadier than a count."""
    gains = sample.weights * (brier(rival.held_out, sample) - brier(model.held_out, sample))
    return bool(gains.sum() > 2 * np.sqrt(len(gains)) * gains.std())


def _evidence(model: Model, sample: Sample) -> float:
    """The log-likelihood ratio of held-out labels, against the class frequencies."""
    base = (sample.class_weights / sample.total)[sample.labels]
    ratios = model.held_out[np.arange(len(sample)), sample.labels] / base
    return len(sample) * float(np.average(np.log(0.1 + 0.9 * ratios), weights=sample.weights))


def _expected_error(grid: Grid, rows: Sample, limits: Limits) -> float:
    """The training error, and what the fitted numbers may have hidden. A cut in a gap hides nothing."""
    errors = grid.errors(rows)
    if has_gaps(grid, rows.head(SEARCHED_ROWS)):
        return (errors - np.sqrt(errors)) / rows.total
    # Between rows that repeat many times there are few places for a cut, and little room for luck.
    freedom = (grid.n_cuts + grid.n_cells / 4) * len(rows) / rows.total
    if not limits.fixed:
        freedom += n_parameters(grid, rows) - grid.n_cuts
    return (errors + freedom + np.sqrt(errors * freedom) / 2) / rows.total


def _as_grid(
    model: Model, linear: LinearRule, rows: Sample, sample: Sample, limits: Limits, rng: np.random.Generator
) -> tuple[float, Grid]:
    """A grid for a model, and by how much its error should exceed the model's."""
    n_pairs = rows.n_classes * (rows.n_classes - 1) // 2
    hints = linear.as_grid().directions if n_pairs <= 3 else linear.weights[:-1, :16].T
    fits = n_pairs <= min(limits.axes, 3, rows.n_features + 1) and 2**n_pairs <= limits.cells
    if model is linear and fits and not limits.fixed and hints.any(axis=1).all():
        return 0.0, linear.as_grid()
    points = rows_like(sample.points, sample.weights, min(MADE_UP_ROWS, 100 * len(sample)), rng)
    probabilities = model.probabilities(points)
    grid = imitate(lesson(points, probabilities), hints, limits, rng)
    cells = grid.cells(grid.project(points))
    beliefs = group_sums(cells, grid.n_cells, np.ones(len(points)), probabilities)
    regret = float(probabilities.max(axis=1).sum() - beliefs.max(axis=1).sum()) / len(points)
    beliefs = beliefs.reshape(*grid.shape, -1)
    if len(rows) > SEARCHED_ROWS:
        # The model saw only the sample; the other rows have their own say.
        beliefs += grid.counts(rows)
    return regret, Grid(grid.directions, grid.cuts, majority(beliefs))
