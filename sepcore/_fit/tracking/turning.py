"""Turning projections out of the space that they span, where that tells the classes apart better."""

from __future__ import annotations

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.common.regions import group_means
from sepcore._fit.common.regression import Regression, least_squares
from sepcore._fit.common.remembered import feature_range
from sepcore._fit.common.remembered import within as within_range
from sepcore._fit.tracking.chunk import LEAST_ROWS

# A turn must predict held-out rows better by this many standard errors, and this share of the variance.
CLEARLY, LEAST_GAIN = 2.0, 0.01
# A dozen rows are never so sure. For them it is enough to save this share.
AMPLE_GAIN = 0.4
# It may move the groups by this share of the variance.
MISPLACED = 0.1


def better_regression(
    points: FloatArray, basis: FloatArray, targets: FloatArray, within: Regression
) -> Regression | None:
    """Of `targets` on all features, if that beats the regression `within` the span of `basis` (d, r)."""
    if within.weights.sum() < min(LEAST_ROWS, 3 * points.shape[1]):
        return None
    # The robust regression would take a rare class for outliers, since it is fitted worst.
    weights = within.weights * within_range(points, feature_range(points, within.weights))
    found = least_squares(points, targets, weights, shrink=True, prior=basis @ within.slopes)
    kept = found.weights > 0
    before, after = (np.square(each.held_out[kept].clip(-1e100, 1e100)) for each in (within, found))
    usual = before.mean(axis=0).clip(1e-100)
    gains = ((before - np.minimum(after, 1e6 * usual)) / usual).sum(axis=1)
    weights = found.weights[kept]
    mean = np.average(gains, 0, weights)
    error = np.sqrt(np.average((gains - mean) ** 2, 0, weights) / weights.sum())
    return found if mean > min(CLEARLY * error + LEAST_GAIN, AMPLE_GAIN * len(usual)) else None


def turned(
    points: FloatArray, basis: FloatArray, weights: FloatArray, groups: np.ndarray
) -> tuple[FloatArray, FloatArray, FloatArray] | None:
    """A basis and an offset that leave the groups' means where they are, with less noise; or None.

    The third result is each row's reading by the fit that lacks the row.
    """
    z = points @ basis
    counts, means = group_means(z, weights, groups)
    if np.count_nonzero(counts) < 2:
        return None
    targets = means[groups]
    within = least_squares(z, targets, weights)
    found = better_regression(points, basis, targets, within)
    if found is None:
        return None
    # Least squares shrinks its answer and mixes the axes. This undoes both, as far as the groups vary.
    undo = np.linalg.pinv(within.slopes, 0.05)
    basis = basis + (found.slopes - basis @ within.slopes) @ undo
    held_out = points @ basis + (found.residuals - found.held_out) @ undo
    bias = least_squares(targets, held_out, found.weights, prior=np.eye(z.shape[1]))
    # Groups that lie on a curve would not keep their places.
    misplaced = np.average(group_means(bias.residuals, found.weights, groups)[1] ** 2, 0, counts)
    if not 0.1 < np.linalg.det(bias.slopes) < 10 or (misplaced > MISPLACED * bias.noise.diagonal()).any():
        return None
    undo = np.linalg.inv(bias.slopes)
    return basis @ undo, -bias.offset @ undo, (held_out - bias.offset) @ undo
