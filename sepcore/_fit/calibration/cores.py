"""One robust Gaussian for each group of rows, with as much of the covariance shared as the rows support."""

from __future__ import annotations

import numpy as np
from scipy.special import gammainc, gammaincinv, multigammaln

from sepcore._base.checks import FloatArray
from sepcore._fit.calibration.rows import Rows
from sepcore._fit.common.gaussians import invertible

# A core is fitted to the rows within the ellipsoid that holds this share of a Gaussian.
KEPT_SHARE = 0.995
TRIMMING_ROUNDS = 6
# The median absolute deviation of a standard normal.
MAD = 0.6745
# How many rows' worth of the pooled covariance a group's own may be mixed with. The last means all of it.
POOLED_ROWS = (1e-12, 1e-9, 1e-6, 1e-4, 0.01, 0.1, 0.5, 2, 8, 32, 128, 512, 1e7)
# In nats: odds of 20 to 1.
STRONG_EVIDENCE = 3.0
# By chance, a few rows show at least one part in so many of their variance.
NARROWEST = 30


def at_least(covariances: FloatArray, floor: FloatArray) -> FloatArray:
    """Widen each covariance, only in the directions in which it is narrower than `floor`."""
    root = np.linalg.cholesky(floor)
    inverse = np.linalg.inv(root)
    variances, directions = np.linalg.eigh(inverse @ covariances @ inverse.T)
    directions = root @ directions
    wider = directions * np.maximum(1 - variances, 0)[..., None, :] @ directions.swapaxes(-1, -2)
    return invertible(covariances + wider)


def fit_cores(groups: list[Rows], floor: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each group's mean and covariance."""
    r = len(floor)
    limit = gammaincinv(r / 2, KEPT_SHARE)
    # Trimming a Gaussian leaves this share of its variance.
    shrinkage = gammainc(r / 2 + 1, limit) / KEPT_SHARE
    means = np.array([_median(rows.z, rows.weights) for rows in groups])
    deviations = [
        _median(np.abs(rows.z - mean), rows.weights) for rows, mean in zip(groups, means, strict=True)
    ]
    scatters = (np.array(deviations) / MAD)[:, None] ** 2 * np.eye(r)
    counts = np.array([max(rows.weights.sum() - 1, 0) for rows in groups])
    covariances = _shared(at_least(scatters, floor), counts, floor)
    for round_ in range(TRIMMING_ROUNDS):
        # With the floor, a core that starts on one whole number can still grow to the next.
        precisions, before = np.linalg.inv(covariances + floor), counts.copy()
        for at, (z, weights, _, _) in enumerate(groups):
            offsets = z - means[at]
            distances = (offsets @ precisions[at] * offsets).sum(axis=1)
            kept = weights * (distances <= 2 * limit)
            if 2 * kept.sum() < weights.sum():
                kept = weights * (distances <= _median(distances[:, None], weights))
            means[at], counts[at] = means[at] + kept @ offsets / kept.sum(), max(kept.sum() - 1, 0)
            scatters[at] = (z - means[at]).T * kept @ (z - means[at]) / max(counts[at], 1) / shrinkage
        covariances = _shared(at_least(scatters, floor), counts, floor)
        if round_ and (counts == before).all():
            break
    return means, covariances


def _median(z: FloatArray, weights: FloatArray) -> FloatArray:
    if weights.min() == weights.max():
        return np.median(z, axis=0)
    order = np.argsort(z, axis=0)
    middles = (np.cumsum(weights[order], axis=0) < weights.sum() / 2).sum(axis=0)
    return np.take_along_axis(z, order, 0)[middles, np.arange(z.shape[1])]


def _shared(own: FloatArray, counts: FloatArray, floor: FloatArray) -> FloatArray:
    """Empirical Bayes: the covariances are draws from an inverse Wishart of the likeliest tightness."""
    r, scatters = len(floor), own * counts[:, None, None]
    pooled = scatters.sum(axis=0) / counts.sum() if counts.any() else floor

    def evidence(k: float) -> float:
        freedom = k + r + 1
        prior = freedom * np.linalg.slogdet(k * pooled)[1] / 2 - multigammaln(freedom / 2, r)
        after = (freedom + counts) / 2
        return np.sum(prior - after * np.linalg.slogdet(k * pooled + scatters)[1] + multigammaln(after, r))

    # Unless the evidence against it is strong, one covariance serves all. The kernels are faster with it.
    k = max(POOLED_ROWS, key=lambda k: evidence(k) + STRONG_EVIDENCE * (k == POOLED_ROWS[-1]))
    if k == POOLED_ROWS[-1]:
        return np.broadcast_to(pooled, own.shape)
    # However the groups differ, a handful of rows says little about its own.
    # That does not make a level as wide as one that is decades above it.
    sizes = np.trace(np.linalg.solve(pooled, own), axis1=1, axis2=2) / r
    shares = np.where(counts > 2, np.minimum(NARROWEST * sizes, 1), 1)
    strengths = (k + shares * 4 * r * (r + 2) / (counts + 1) ** 2)[:, None, None]
    return (scatters + strengths * pooled) / (counts[:, None, None] + strengths)
