"""Turning projections out of the space that they span, where that tells the classes apart better."""

from __future__ import annotations

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.common.regions import group_means
from sepcore._fit.common.regression import Regression, least_squares, regress

# A turn must predict held-out rows better by this many standard errors.
CLEARLY = 2.0


def better_regression(
    points: FloatArray, basis: FloatArray, targets: FloatArray, within: Regression
) -> Regression | None:
    """Of `targets` on all features, if that beats the regression `within` the span of `basis` (d, r)."""
    found = regress(points, targets, within.weights, shrink=True, prior=basis @ within.slopes)
    kept = found.weights > 0
    scales = 1 / (within.held_out[kept] ** 2).mean(axis=0).clip(1e-300)
    gains = (within.held_out[kept] ** 2 - found.held_out[kept] ** 2) @ scales
    weights = found.weights[kept]
    mean = np.average(gains, 0, weights)
    error = np.sqrt(np.average((gains - mean) ** 2, 0, weights) / weights.sum())
    return found if mean > CLEARLY * error + 1e-6 else None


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
    if np.linalg.det(bias.slopes) < 0.1:
        return None
    undo = np.linalg.inv(bias.slopes)
    return basis @ undo, -bias.offset @ undo, (held_out - bias.offset) @ undo
