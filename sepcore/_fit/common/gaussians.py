"""Labelled Gaussians while they are being fitted, and the E step that `refit` and `calibrate` share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._kernels.fit.expectation import moments

# A Gaussian has no say in a row that is more standard deviations away than this along the first coordinate.
REACH = 6.0
# Far above rounding, and far below any effect on a probability.
JITTER = 1e-11


class Gaussians(NamedTuple):
    weights: FloatArray  # (q,), adding up to 1
    means: FloatArray  # (q, r)
    covariances: FloatArray  # (q, r, r)
    classes: np.ndarray  # (q,)

    def take(self, which: np.ndarray) -> Gaussians:
        return Gaussians(*(part[which] for part in self))

    def cores(self) -> np.ndarray:
        """The position of each class's heaviest Gaussian."""
        order = np.lexsort((-self.weights, self.classes))
        return order[np.unique(self.classes[order], return_index=True)[1]]


class Moments(NamedTuple):
    """What the rows say of each Gaussian. The rest of their weight went to the background."""

    counts: FloatArray
    means: FloatArray
    scatters: FloatArray  # about `means`
    likelihood: float

    def scatters_about(self, means: FloatArray) -> FloatArray:
        offsets = self.means - means
        return self.scatters + self.counts[:, None, None] * offsets[:, :, None] * offsets[:, None, :]


def whiteners_of(covariances: FloatArray) -> FloatArray:
    """The inverse of each Cholesky factor."""
    if (covariances == covariances[0]).all():
        return np.broadcast_to(np.linalg.inv(np.linalg.cholesky(covariances[0])), covariances.shape)
    return np.linalg.inv(np.linalg.cholesky(covariances))


def expectation(
    z: FloatArray,
    weights: FloatArray,
    shares: FloatArray,
    means: FloatArray,
    whiteners: FloatArray,
    log_background: float,
    classes: tuple[np.ndarray, np.ndarray] | None = None,
) -> Moments:
    """Share the rows z (n, r) among Gaussians and a flat background, given as the log of its density.

    `classes` are those of the rows and of the Gaussians, if a row can come only from its own class.
    """
    if classes is None:
        row_keys, keys, reach = z[:, 0], means[:, 0], REACH / whiteners[:, 0, 0].min()
    else:
        row_keys, keys, reach = *classes, 0.5
    order, r = np.argsort(keys), z.shape[1]
    scales = np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(axis=1) - r * np.log(2 * np.pi) / 2
    arrays = (z, weights, row_keys, means[order], whiteners[order], (np.log(shares + 1e-300) + scales)[order])
    ordered, likelihood = moments(
        *(np.ascontiguousarray(array, float) for array in (*arrays, keys[order])), reach, log_background
    )
    sums = np.empty_like(ordered)
    sums[order] = ordered + np.tril(ordered, -1).swapaxes(1, 2)
    counts, firsts = sums[:, 0, 0], sums[:, 1:, 0]
    offsets = firsts / (counts[:, None] + 1e-300)
    return Moments(
        counts, means + offsets, sums[:, 1:, 1:] - firsts[:, :, None] * offsets[:, None], likelihood
    )


def log_volume(means: FloatArray, deviations: FloatArray | float) -> float:
    """Of the box that holds some Gaussians, over which a background spreads."""
    return float(np.log(np.ptp(means, axis=0) + 2 * REACH * deviations).sum())


def crossing(
    distance: FloatArray, lower: FloatArray, upper: FloatArray, log_odds: FloatArray, nearest: float = 0.05
) -> FloatArray:
    """How far from the lower of two Gaussians, of these variances, their weighted densities are equal.

    `log_odds` favour the lower. The answer stays between the means, `nearest` of the way from either.
    """
    with np.errstate(over="ignore"):
        lower, upper = ((np.sqrt(each) / distance).clip(1e-20, 1e20) ** 2 for each in (lower, upper))
    a, b = 1 / lower - 1 / upper, 1 / upper
    c = b + 2 * log_odds + np.log(upper / lower)
    return distance * (c / (b + np.sqrt(np.maximum(b * b + a * c, 0)))).clip(nearest, 1 - nearest)


def invertible(covariances: FloatArray) -> FloatArray:
    """With each variance raised just enough that rounding cannot make a covariance singular."""
    return covariances * (1 + JITTER * np.eye(covariances.shape[-1]))
