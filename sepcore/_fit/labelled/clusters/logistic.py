"""Multinomial logistic regression: straight borders for classes that are no round clusters, such as rays."""

from __future__ import annotations

import numpy as np
from scipy.special import log_softmax

from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.progress import still_working
from sepcore._fit.labelled.clusters.nearest import NearestPoint

# On standardised features. It is light, so that classes which can be parted are.
RIDGE = 0.01
MOST_STEPS = 30


def logistic_rule(sample: Sample, log_priors: np.ndarray) -> NearestPoint:
    """By Newton's method. Linear scores are those of a nearest-point rule whose points are the weights."""
    x, c = np.column_stack([sample.points, np.ones(len(sample))]), sample.n_classes
    truth, roots = np.eye(c)[sample.labels] * sample.weights[:, None], np.sqrt(sample.weights)[:, None]

    def loss(weights: np.ndarray) -> float:
        return RIDGE / 2 * np.vdot(weights, weights) - np.vdot(truth, log_softmax(x @ weights.T, axis=1))

    weights = np.zeros((c, x.shape[1]))
    for _ in range(MOST_STEPS):
        still_working()
        p = np.exp(log_softmax(x @ weights.T, axis=1))
        gradient = (p * sample.weights[:, None] - truth).T @ x + RIDGE * weights
        products = (p[:, :, None] * (roots * x)[:, None]).reshape(len(x), -1)
        hessian = RIDGE * np.eye(weights.size) - products.T @ products
        for own in np.arange(weights.size).reshape(c, -1):
            hessian[np.ix_(own, own)] += products[:, own].T @ (roots * x)
        step, before = np.linalg.solve(hessian, gradient.ravel()).reshape(c, -1), loss(weights)
        while loss(weights - step) > before and np.abs(step).max() > 1e-9:
            step /= 2
        weights -= step
        if np.vdot(step, gradient) < RIDGE:
            break
    points, offsets = weights[:, :-1], weights[:, -1] + log_priors - np.log(sample.class_weights)
    return NearestPoint(points, offsets + (points**2).sum(axis=1) / 2)
