"""A few Gaussians for one group of rows, by expectation-maximisation, added while they earn their place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.calibration.cores import at_least

# At most so many Gaussians are a group's own, and so many more are borrowed from other groups.
MOST_OWN, MOST_BORROWED = 4, 4
# The search for them sees a weighted sample of so many rows. The last steps see up to so many numbers.
SEARCH_ROWS, FINAL_NUMBERS = 4096, 2**22
# EM ends after so many steps, or when a step gains under so many nats.
MOST_STEPS, LEAST_GAIN, FINAL_STEPS = 60, 0.03, 5
# Each Gaussian's covariance is mixed with so many rows' worth of the core's, so that none collapses.
PRIOR_ROWS = 2.0
# A new wide Gaussian starts with this share of the rows, and so many times the core's variance.
TAIL_SHARE, TAIL_VARIANCE = 0.05, 9.0
# Wilder rows are moved in to so many of the core's standard deviations, which keeps their squares in range.
WILDEST = 1e4
# A parameter costs this many nats, times the logarithm of the number of rows. That is half of what the
# Bayesian information criterion asks, which seeks the true number of Gaussians rather than the best forecast.
PRICE = 0.25
# Fewer rows than this count as this many, or a tiny group would get everything for nothing.
LEAST_PRICED_ROWS = 50
# A small group cannot show how far its tails reach. So it gets a wide Gaussian, worth so much of a row.
SMALL_GROUP, UNSEEN_ROWS = 2000, 0.5


class Blobs(NamedTuple):
    """Weighted Gaussians. Only the first `n_own` may move."""

    weights: FloatArray
    means: FloatArray
    covariances: FloatArray
    n_own: int

    def plus(self, share: float, mean: FloatArray, covariance: FloatArray, *, own: bool) -> Blobs:
        at = self.n_own if own else len(self.weights)
        return Blobs(
            np.insert(self.weights * (1 - share), at, share),
            np.insert(self.means, at, mean, axis=0),
            np.insert(self.covariances, at, covariance, axis=0),
            self.n_own + own,
        )


class Moments:
    """Weighted rows as the products of (1, z) with itself, in which a Gaussian's log-density is linear."""

    def __init__(self, z: FloatArray, most: int, jitter: FloatArray | float, floor: FloatArray) -> None:
        z, self.counts = _thinned(z, most)
        self.z, self.floor = z, floor
        augmented = np.column_stack([np.ones(len(z)), z])
        products = augmented[:, :, None] * augmented[:, None, :]
        products[:, 1:, 1:] += jitter
        self.products = np.ascontiguousarray(products.reshape(len(z), -1).T)

    def log_densities(self, blobs: Blobs) -> FloatArray:
        """Shape (k, n), with the weights."""
        k, r = blobs.means.shape
        lifted = np.concatenate([-blobs.means[:, :, None], np.broadcast_to(np.eye(r), (k, r, r))], axis=2)
        forms = lifted.swapaxes(1, 2) @ np.linalg.inv(blobs.covariances) @ lifted
        forms[:, 0, 0] += np.linalg.slogdet(blobs.covariances)[1] - 2 * np.log(blobs.weights)
        return -0.5 * forms.reshape(k, -1) @ self.products

    def shares(self, blobs: Blobs) -> tuple[FloatArray, FloatArray]:
        """How much of each row belongs to each Gaussian, and each row's log-likelihood."""
        logs = self.log_densities(blobs)
        top = logs.max(axis=0)
        terms = np.exp(np.maximum(logs - top, -100))
        totals = terms.sum(axis=0)
        return terms * (self.counts / totals), top + np.log(totals)

    def improved(self, blobs: Blobs, steps: int = MOST_STEPS) -> tuple[Blobs, float]:
        """After EM, with the log-likelihood before its last step."""
        (k, r), own, likelihood = blobs.means.shape, blobs.n_own, -np.inf
        for _ in range(steps):
            shares, logs = self.shares(blobs)
            sums = (shares @ self.products.T).reshape(k, r + 1, r + 1)
            counts = sums[:, :1, :1]
            means = sums[:, 1:, :1] / counts
            scatters = sums[:, 1:, 1:] - counts * means * means.swapaxes(1, 2)
            covariances = at_least((scatters + PRIOR_ROWS * np.eye(r)) / (counts + PRIOR_ROWS), self.floor)
            blobs = Blobs(
                counts.ravel() / counts.sum(),
                np.concatenate([means[:own, :, 0], blobs.means[own:]]),
                np.concatenate([covariances[:own], blobs.covariances[own:]]),
                own,
            )
            before, likelihood = likelihood, float(logs @ self.counts)
            if likelihood - before < LEAST_GAIN:
                break
        return blobs, likelihood


def _thinned(z: FloatArray, most: int) -> tuple[FloatArray, FloatArray]:
    """About `most` rows, and weights that add up to what they are worth. Far rows are kept more often."""
    if len(z) <= most:
        return z, np.ones(len(z))
    squares = (z**2).sum(axis=1)
    interest = 1 + np.minimum(squares / z.shape[1], 5) ** 2
    chances = np.minimum(interest * most / interest.sum(), 1)
    kept = np.random.default_rng(0).uniform(size=len(z)) < chances
    weights = 1 / chances[kept]
    return z[kept], weights * weights.sum() / (weights @ weights)


def fit_blobs(z: FloatArray, others: Blobs, floor: FloatArray) -> tuple[Blobs, float]:
    """For rows in whose coordinates the group's core is the standard normal. `others` are the other cores.

    The number is what they gain over the core alone, in nats, beyond the price of their parameters.
    """
    r, z = z.shape[1], np.clip(z, -WILDEST, WILDEST)
    # Spreading each reading over its step keeps Gaussians from settling on single whole numbers.
    rows = Moments(z, SEARCH_ROWS, floor, floor)
    price = PRICE * np.log(max(rows.counts.sum(), LEAST_PRICED_ROWS))

    def fitted(start: Blobs) -> tuple[float, Blobs]:
        blobs, likelihood = rows.improved(start)
        return likelihood - price * (len(blobs.weights) + blobs.n_own * r * (r + 3) / 2), blobs

    # The core's covariance is largely the pooled one, and so comes free.
    blobs = core = Blobs(np.ones(1), np.zeros((1, r)), np.eye(r)[None], 1)
    score = core_score = rows.shares(core)[1] @ rows.counts - price * (1 + r)
    starts = [core, *_additions(core, rows, others)]
    while starts and (best := max(map(fitted, starts), key=lambda fit: fit[0]))[0] > score:
        score, blobs = best
        starts = list(_additions(blobs, rows, others))
    if blobs is not core:
        blobs, _ = Moments(z, FINAL_NUMBERS // (r + 1) ** 2, 0, floor).improved(blobs, FINAL_STEPS)
    if len(z) < SMALL_GROUP:
        offsets = blobs.means - (centre := blobs.weights @ blobs.means)
        spread = np.tensordot(blobs.weights, blobs.covariances + offsets[:, None] * offsets[:, :, None], 1)
        blobs = blobs.plus(
            UNSEEN_ROWS / (len(z) + LEAST_PRICED_ROWS), centre, TAIL_VARIANCE * spread, own=True
        )
    return blobs, score - core_score


def _additions(blobs: Blobs, rows: Moments, others: Blobs) -> Iterator[Blobs]:
    """Starts with one Gaussian more: another group's core, a wide one, or the heaviest split in two."""
    r, own = rows.z.shape[1], blobs.n_own
    if len(others.weights) and len(blobs.weights) - own < MOST_BORROWED:
        # A shot that decayed, or a row with a wrong label, lies in another class's core.
        gains = np.maximum(rows.log_densities(others) - rows.shares(blobs)[1], 0) @ rows.counts
        if gains.any():
            yield blobs.plus(
                TAIL_SHARE, others.means[gains.argmax()], others.covariances[gains.argmax()], own=False
            )
    if own >= MOST_OWN:
        return
    yield blobs.plus(TAIL_SHARE, np.zeros(r), TAIL_VARIANCE**own * np.eye(r), own=True)
    heaviest = int(blobs.weights[:own].argmax())
    variances, directions = np.linalg.eigh(blobs.covariances[heaviest])
    step = 0.8 * np.sqrt(variances[-1]) * directions[:, -1]
    means, covariances, weights = blobs.means.copy(), blobs.covariances.copy(), blobs.weights.copy()
    means[heaviest] -= step
    covariances[heaviest] -= np.outer(step, step)
    weights[heaviest] /= 2
    halved = Blobs(weights / weights.sum(), means, covariances, own)
    yield halved.plus(weights[heaviest], means[heaviest] + 2 * step, covariances[heaviest], own=True)
