"""When a fit is poor, or wrong, for a reason that its user can mend. Each doubt becomes a `FitWarning`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sepcore._base.outcomes import FitError
from sepcore._base.text import counted
from sepcore._fit.common.grids.problem import FEW_ROWS, Problem
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.inputs import as_limits
from sepcore._fit.labelled.clusters.propose import Clusters
from sepcore._fit.labelled.judge import Candidate, Judge

# A rule is poor if another errs less than half as often, and on this share of the rows fewer.
POOR = 0.05
# With fewer rows for each class on average, their means are vague and whole classes go unseen.
LEAST_ROWS_PER_CLASS = 4
# With fewer, least squares would at least triple the noise.
LEAST_PILOTS_PER_FEATURE = 1.5


def cross_validated_error(judge: Judge, chosen: Candidate) -> float | None:
    """The only row of a class is never held out. It would be wrong, as a row of an unseen class will be."""
    if not judge.holds_out:
        return None
    counts = judge.rows.counted.class_weights
    alone = float(counts[counts < 1.5].sum() / counts.sum())
    return alone + (1 - alone) * judge.counted_error(chosen)


def of_rule(
    problem: Problem,
    judge: Judge,
    chosen: Candidate,
    clusters: Clusters | None,
    select: Callable[[Problem], Candidate],
) -> list[str]:
    error, limits = judge.error(chosen), problem.limits
    if error > POOR and limits.given:
        free = select(replace(problem.on(problem.rows), limits=as_limits(None, None, problem.rows.n_classes)))
        exceeds = free.rule.n_axes > limits.axes or free.rule.n_cells > limits.cells
        if exceeds and _is_poor(error, judge.error(free)):
            size = f"{counted(free.rule.n_axes, 'projection')} and {counted(free.rule.n_cells, 'cell')}"
            return [
                f"max_projections and max_cells leave {error:.1%} of held-out rows wrong, where {size} would "
                f"leave {judge.error(free):.1%}; raise the limits, or leave them unset"
            ]
    # A limit test triples the cells. A rule that beat the cramped tree may have no more room for one.
    is_full = 3 * chosen.rule.n_cells > limits.cells
    if (chosen.cramped or (judge.saw_cramped and is_full)) and not limits.given:
        return [
            f"the rows show limits on more features than {limits.axes} projections and {limits.cells:,} "
            "cells can hold, so some are left out; raise max_projections and max_cells, or fit the features "
            "in groups"
        ]
    if (
        error > POOR
        and clusters
        and judge.holds_out
        and _is_poor(error, least := judge.error(clusters.learnt))
    ):
        return [
            f"the partition leaves {error:.1%} of held-out rows wrong, where the nearest class mean would "
            f"leave {least:.1%}: its cells cannot follow so many borders; a Mixture can"
        ]
    return []


def of_class_sizes(counts: np.ndarray, error: float | None) -> list[str]:
    """`counts` are the rows of each class that has any. Few are enough if held-out rows come right."""
    are_few = FEW_ROWS < counts.sum() < LEAST_ROWS_PER_CLASS * len(counts) and counts.min() < 3
    # A class that was seen once suggests others that were not seen at all, which no fold can show.
    if are_few and (error is None or error > 2 * POOR or counts.min() < 2):
        return [
            f"the classes have too few rows: {round(counts.sum()):,} for {len(counts):,} classes, so new "
            "rows will often be wrong; give more rows, or `points` if you know where the classes should lie"
        ]
    return []


def of_points(problem: Problem, error: float) -> list[str]:
    """Refuse points that the rows plainly do not follow."""
    rows = problem.rows.counted
    present, labels = np.unique(rows.labels, return_inverse=True) if error > 4 * POOR else (None, None)
    if present is not None and labels is not None:
        seen = problem.on(Sample(rows.points, labels.astype(np.intc), rows.weights, len(present)))
        judge = Judge(seen.rows, problem.rng)
        least = judge.error(Clusters(seen).learnt) + np.mean(np.bincount(labels)[labels] < 2)
        if judge.holds_out and _is_poor(error, 2 * least):
            raise FitError(
                f"no linear map takes the rows to their points: the best leaves {error:.0%} of them wrong, "
                f"where their own class means leave {least:.0%}; check that each label has its own point, "
                "or fit without points"
            )
    if rows.total <= LEAST_PILOTS_PER_FEATURE * rows.n_features:
        have, need = counted(round(rows.total), "row"), counted(rows.n_features, "feature")
        return [f"too few pilots: {have} for {need}, so the fit is regularised; give more, or fewer taps"]
    return []


def _is_poor(error: float, other: float) -> bool:
    return error > max(2 * other, other + POOR)
