"""A few Gaussians for one group of rows, by expectation-maximisation, added while they earn their place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.calibration.cores import STRONG_EVIDENCE, at_least
from sepcore._fit.calibration.rows import Rows
from sepcore._fit.calibration.tails import TAIL_DECAY
from sepcore._fit.common.gaussians import Gaussians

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
# No group shows how far its tails reach. So it gets a wide Gaussian, worth so much of a row.
UNSEEN_ROWS = 0.5
# By chance, a group of Gaussian rows gains under so many nats on average, with a standard deviation under 1.
CHANCE_GAIN = 0.3
# A group may borrow from so many of the nearest others.
NEIGHBOURS = 24


class Components(NamedTuple):
    """Weighted Gaussians. Only the first `n_own` may move."""

    weights: FloatArray
    means: FloatArray
    covariances: FloatArray
    n_own: int

    def plus(self, share: float, mean: FloatArray, covariance: FloatArray, *, own: bool) -> Components:
        at = self.n_own if own else len(self.weights)
        return Components(
            np.insert(self.weights * (1 - share), at, share),
            np.insert(self.means, at, mean, axis=0),
            np.insert(self.covariances, at, covariance, axis=0),
            self.n_own + own,
        )


class Products:
    """Weighted rows as the products of (1, z) with itself, in which a Gaussian's log-density is linear."""

    def __init__(
        self, z: FloatArray, weights: FloatArray, most: int, jitter: FloatArray | float, floor: FloatArray
    ) -> None:
        z, self.counts = _thinned(z, weights, most)
        self.z, self.floor = z, floor
        augmented = np.column_stack([np.ones(len(z)), z])
        products = augmented[:, :, None] * augmented[:, None, :]
        products[:, 1:, 1:] += jitter
        self.products = np.ascontiguousarray(products.reshape(len(z), -1).T)

    def log_densities(self, parts: Components) -> FloatArray:
        """Shape (k, n), with the weights."""
        k, r = parts.means.shape
        lifted = np.concatenate([-parts.means[:, :, None], np.broadcast_to(np.eye(r), (k, r, r))], axis=2)
        forms = lifted.swapaxes(1, 2) @ np.linalg.inv(parts.covariances) @ lifted
        forms[:, 0, 0] += np.linalg.slogdet(parts.covariances)[1] - 2 * np.log(parts.weights)
        return -0.5 * forms.reshape(k, -1) @ self.products

    def shares(self, parts: Components) -> tuple[FloatArray, FloatArray]:
        """How much of each row belongs to each Gaussian, and each row's log-likelihood."""
        logs = self.log_densities(parts)
        top = logs.max(axis=0)
        terms = np.exp(np.maximum(logs - top, -100))
        totals = terms.sum(axis=0)
        return terms * (self.counts / totals), top + np.log(totals)

    def improved(self, parts: Components, steps: int = MOST_STEPS) -> tuple[Components, float]:
        """After EM, with the log-likelihood before its last step."""
        (k, r), own, likelihood = parts.means.shape, parts.n_own, -np.inf
        for _ in range(steps):
            shares, logs = self.shares(parts)
            sums = (shares @ self.products.T).reshape(k, r + 1, r + 1)
            counts = sums[:, :1, :1]
            means = sums[:, 1:, :1] / counts
            scatters = sums[:, 1:, 1:] - counts * means * means.swapaxes(1, 2)
            covariances = at_least((scatters + PRIOR_ROWS * np.eye(r)) / (counts + PRIOR_ROWS), self.floor)
            parts = Components(
                counts.ravel() / counts.sum(),
                np.concatenate([means[:own, :, 0], parts.means[own:]]),
                np.concatenate([covariances[:own], parts.covariances[own:]]),
                own,
            )
            before, likelihood = likelihood, float(logs @ self.counts)
            if likelihood - before < LEAST_GAIN:
                break
        return parts, likelihood


def _thinned(z: FloatArray, weights: FloatArray, most: int) -> tuple[FloatArray, FloatArray]:
    """About `most` rows, and weights that add up to what they are worth. Far rows are kept more often."""
    if len(z) <= most:
        return z, weights
    squares = (z**2).sum(axis=1)
    interest = weights * (1 + np.minimum(squares / z.shape[1], 5) ** 2)
    chances = np.minimum(interest * most / interest.sum(), 1)
    kept = np.random.default_rng(0).uniform(size=len(z)) < chances
    raised = weights[kept] / chances[kept]
    return z[kept], raised * raised.sum() / (raised @ (raised * (1 - chances[kept]) + 1))


def price_of(n_rows: float) -> float:
    """Of a parameter, in nats."""
    return PRICE * float(np.log(max(n_rows, LEAST_PRICED_ROWS)))


def richer(groups: list[Rows], cores: Gaussians, floor: FloatArray) -> tuple[Gaussians, float]:
    """Each group's Gaussians, and what they together gain over the cores beyond chance."""
    found, gain = [], -(CHANCE_GAIN * len(groups) + 3 * np.sqrt(len(groups)) + STRONG_EVIDENCE)
    for at, rows in enumerate(groups):
        # In these coordinates the group's core is the standard normal.
        mean, root = cores.means[at], np.linalg.cholesky(cores.covariances[at])
        inverse = np.linalg.inv(root)
        offsets = (cores.means - mean) @ inverse.T
        near = np.argsort((offsets**2).sum(axis=1))[: NEIGHBOURS + 1]
        near = near[near != at]
        shapes = inverse @ cores.covariances[near] @ inverse.T
        others, z = Components(np.ones(len(near)), offsets[near], shapes, 0), (rows.z - mean) @ inverse.T
        parts, more = _fit_components(z, rows.weights, others, inverse @ floor @ inverse.T)
        shares, means, shapes, _ = parts
        # Whitening by a nearly singular core loses the narrow directions of the others.
        shapes = at_least(root @ shapes @ root.T, floor)
        classes = np.full(len(shares), cores.classes[at])
        found.append((cores.weights[at] * shares, mean + means @ root.T, shapes, classes))
        gain += more
    return Gaussians(*map(np.concatenate, zip(*found, strict=True))), gain


def _fit_components(
    z: FloatArray, weights: FloatArray, others: Components, floor: FloatArray
) -> tuple[Components, float]:
    """For rows in whose coordinates the group's core is the standard normal. `others` are the other cores.

    The number is what they gain over the core alone, in nats, beyond the price of their parameters.
    """
    r, z = z.shape[1], np.clip(z, -WILDEST, WILDEST)
    # Spreading each reading over its step keeps Gaussians from settling on single whole numbers.
    rows = Products(z, weights, SEARCH_ROWS, floor, floor)
    price = price_of(rows.counts.sum())

    def fitted(start: Components) -> tuple[float, Components]:
        parts, likelihood = rows.improved(start)
        return likelihood - price * (len(parts.weights) + parts.n_own * r * (r + 3) / 2), parts

    # The core's covariance is largely the pooled one, and so comes free.
    parts = core = Components(np.ones(1), np.zeros((1, r)), np.eye(r)[None], 1)
    score = core_score = rows.shares(core)[1] @ rows.counts - price * (1 + r)
    # Fewer rows than a Gaussian has parameters cannot call for another.
    starts = [core, *_additions(core, rows, others)] if weights.sum() > (r + 1) * (r + 2) / 2 else []
    while starts and (best := max(map(fitted, starts), key=lambda fit: fit[0]))[0] > score:
        score, parts = best
        starts = list(_additions(parts, rows, others))
    if parts is not core:
        parts, _ = Products(z, weights, FINAL_NUMBERS // (r + 1) ** 2, 0, floor).improved(parts, FINAL_STEPS)
    offsets = parts.means - (centre := parts.weights @ parts.means)
    spread = np.tensordot(parts.weights, parts.covariances + offsets[:, None] * offsets[:, :, None], 1)
    share = UNSEEN_ROWS / (weights.sum() + LEAST_PRICED_ROWS)
    spread, sizes = TAIL_VARIANCE * spread, np.trace(parts.covariances[: parts.n_own], axis1=1, axis2=2)
    # A tail that was seen goes on as the shared ones do.
    if parts.weights[widest := sizes.argmax()] < 0.25 and 4 * sizes[widest] > TAIL_VARIANCE * r:
        share = max(share, TAIL_DECAY * parts.weights[widest])
        centre, spread = parts.means[widest], at_least(spread, 4 * parts.covariances[widest])
    parts = parts.plus(share, centre, spread, own=True)
    return parts, score - core_score


def _additions(parts: Components, rows: Products, others: Components) -> Iterator[Components]:
    """Starts with one Gaussian more: another group's core, a wide one, or the heaviest split in two."""
    r, own = rows.z.shape[1], parts.n_own
    if len(others.weights) and len(parts.weights) - own < MOST_BORROWED:
        # A shot that decayed, or a row with a wrong label, lies in another class's core.
        gains = np.maximum(rows.log_densities(others) - rows.shares(parts)[1], 0) @ rows.counts
        if gains[best := gains.argmax()] > 0:
            yield parts.plus(TAIL_SHARE, others.means[best], others.covariances[best], own=False)
    if own >= MOST_OWN:
        return
    yield parts.plus(TAIL_SHARE, np.zeros(r), TAIL_VARIANCE**own * np.eye(r), own=True)
    heaviest = int(parts.weights[:own].argmax())
    variances, directions = np.linalg.eigh(parts.covariances[heaviest])
    step = 0.8 * np.sqrt(variances[-1]) * directions[:, -1]
    means, covariances, weights = parts.means.copy(), parts.covariances.copy(), parts.weights.copy()
    means[heaviest] -= step
    covariances[heaviest] -= np.outer(step, step)
    weights[heaviest] /= 2
    halved = Components(weights / weights.sum(), means, covariances, own)
    yield halved.plus(weights[heaviest], means[heaviest] + 2 * step, covariances[heaviest], own=True)
