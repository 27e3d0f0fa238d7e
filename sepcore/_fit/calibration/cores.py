"""One robust Gaussian for each group of rows, with as much of the covariance shared as the rows support."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaincinv, multigammaln

from sepcore._base.checks import FloatArray

# A core is fitted to the rows within the ellipsoid that holds this share of a Gaussian.
KEPT_SHARE = 0.995
TRIMMING_ROUNDS = 6
# The median absolute deviation of a standard normal.
MAD = 0.6745
# How many rows' worth of the pooled covariance a group's own may be mixed with. The last means all of it.
POOLED_ROWS = (1e-6, 1e-4, 0.01, 0.1, 0.5, 2, 8, 32, 128, 512, 1e7)
# In nats: odds of 20 to 1.
STRONG_EVIDENCE = 3.0


@dataclass(frozen=True)
class Cores:
    means: FloatArray
    covariances: FloatArray
    pooled: FloatArray


def at_least(covariances: FloatArray, floor: FloatArray) -> FloatArray:
    """Widen each covariance, only in the directions in which it is narrower than `floor`."""
    root = np.linalg.cholesky(floor)
    inverse = np.linalg.inv(root)
    variances, directions = np.linalg.eigh(inverse @ covariances @ inverse.T)
    directions = root @ directions
    return covariances + directions * np.maximum(1 - variances, 0)[..., None, :] @ directions.swapaxes(-1, -2)


def fit_cores(groups: list[FloatArray], floor: FloatArray) -> Cores:
    r = len(floor)
    limit = gammaincinv(r / 2, KEPT_SHARE)
    # Trimming a Gaussian leaves this share of its variance.
    shrinkage = gammainc(r / 2 + 1, limit) / KEPT_SHARE
    means = np.array([np.median(rows, axis=0) for rows in groups])
    deviations = [np.median(np.abs(rows - mean), axis=0) for rows, mean in zip(groups, means, strict=True)]
    scatters = (np.array(deviations) / MAD)[:, None] ** 2 * np.eye(r)
    counts = np.array([len(rows) - 1.0 for rows in groups])
    cores = _shared(means, at_least(scatters, floor), counts, floor)
    for _ in range(TRIMMING_ROUNDS):
        for at, rows in enumerate(groups):
            offsets = rows - means[at]
            # With the floor, a core that starts on one whole number can still grow to the next.
            distances = (offsets @ np.linalg.inv(cores.covariances[at] + floor) * offsets).sum(axis=1)
            kept = rows[distances <= max(2 * limit, np.median(distances))]
            means[at], counts[at] = kept.mean(axis=0), len(kept) - 1
            scatters[at] = (kept - means[at]).T @ (kept - means[at]) / max(counts[at], 1) / shrinkage
        cores = _shared(means, at_least(scatters, floor), counts, floor)
    return cores


def _shared(means: FloatArray, own: FloatArray, counts: FloatArray, floor: FloatArray) -> Cores:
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
        return Cores(means, np.broadcast_to(pooled, own.shape), pooled)
    # However the groups differ, a handful of rows says little about its own.
    strengths = (k + 4 * r * (r + 2) / (counts + 1) ** 2)[:, None, None]
    return Cores(means, (scatters + strengths * pooled) / (counts[:, None, None] + strengths), pooled)
