"""The choice among a structure in the rows, the linear rule, and a grid that imitates a teacher."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sepcore._fit.cuts import cost
from sepcore._fit.evidence import has_gaps, n_parameters
from sepcore._fit.exact import FEW_ROWS
from sepcore._fit.frames import SEARCHED_DIMENSIONS
from sepcore._fit.grid import Grid, Limits, majority, prune
from sepcore._fit.imitate import imitate, lesson, rows_like
from sepcore._fit.linear import LinearRule, brier, linear_rule
from sepcore._fit.progress import Report
from sepcore._fit.sample import Sample, group_sums, unmerged
from sepcore._fit.structure import find_structure
from sepcore._fit.teacher import Model, Teacher

SEARCHED_ROWS = 8000
MADE_UP_ROWS = 24_000
# Rows times classes. Past this, hundreds of classes make the smooth models too large to try.
MOST_PROBABILITIES = 2**22
# Nats by which a structure must beat the class frequencies before the labels count as more than noise.
LEAST_EVIDENCE = 5.0
# Nats that the teacher can gain on pure noise, by picking its kernel and its blend on the held-out rows.
TEACHERS_LUCK = 8.0


def choose(rows: Sample, limits: Limits, rng: np.random.Generator, report: Report) -> tuple[Grid, bool]:
    """The labelled grid that should do best on new rows like the standardised `rows`.

    The flag says whether, if it has no error, the widest margin would serve it better than where it is.
    """
    sample = rows.head(SEARCHED_ROWS)
    constant = Grid.uncut(np.eye(rows.n_features * limits.fixed, rows.n_features)).labelled(rows)
    if rows.n_classes == 1 or limits.cells == 1 or not sample.points.any():
        return constant, False
    structure, certain = find_structure(rows, sample, limits, rng, report)
    if certain:
        return structure, True

    if len(sample) * rows.n_classes > MOST_PROBABILITIES:
        return structure, True

    report(0.6, "comparing with smooth models")
    options = []
    if cost(structure, rows) < cost(constant, rows) - LEAST_EVIDENCE:
        options.append((_expected_error(structure, rows, limits), structure))
    to_beat = min((error for error, _ in options), default=np.inf)
    if rows.n_features > max(len(rows), SEARCHED_DIMENSIONS) and not limits.fixed:
        # Smooth models of very wide rows lie in the span of those rows, and are far cheaper to fit there.
        span = np.linalg.qr(rows.points.T)[0]
        narrow = rows.at(rows.points @ span)
        options += [(error, grid.before(span)) for error, grid in _smooth(narrow, to_beat, limits, rng)]
    else:
        options += _smooth(rows, to_beat, limits, rng)
    grid = min(options, key=lambda option: option[0], default=(0, constant))[1]
    if grid.errors(rows) > constant.errors(rows):
        return constant, False
    return grid, grid is structure or grid.n_cells == 2 or has_gaps(grid, sample)


def _smooth(
    rows: Sample, to_beat: float, limits: Limits, rng: np.random.Generator
) -> Iterator[tuple[float, Grid]]:
    """Grids from the smooth models that may err less than `to_beat`, each with its expected error."""
    sample = unmerged(rows.head(SEARCHED_ROWS), rng)
    linear = linear_rule(sample)
    if len(sample) <= FEW_ROWS:
        grid = prune(_as_grid(linear, linear, rows, sample, limits, rng)[1], rows, limits.cells)
        yield grid.errors(rows) / rows.total, grid if limits.fixed else grid.without_idle_axes()
        return
    teacher = Teacher(sample, linear, rng)
    # Real evidence grows with the rows, and luck does not; but a few rows cannot be asked for much.
    needed = np.clip(0.03 * len(sample), 3, 10)
    models: list[Model] = []
    # Two cells cost little if the signal was chance after all.
    if _evidence(linear, sample) > (2 if rows.n_classes == 2 and not limits.fixed else needed):
        models.append(linear)
    if _evidence(teacher, sample) > needed + TEACHERS_LUCK and (
        not models or _clearly_better(teacher, linear, sample)
    ):
        models.insert(0, teacher)
    for model in models:
        if (error := _held_out_error(model, sample)) < to_beat:
            regret, grid = _as_grid(model, linear, rows, sample, limits, rng)
            to_beat = min(to_beat, error + regret)
            yield error + regret, grid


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
