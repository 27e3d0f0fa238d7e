"""EM for Gaussians that share their tails, with labels or with rows that may change class."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.calibration.cores import at_least
from sepcore._fit.common.gaussians import Gaussians, expectation, log_volume, whiteners_of

# A tail is a mixture of the core's Gaussian at these multiples of its variance.
SCALES = 4.0 ** np.arange(6)
# EM starts from these shares of them.
FIRST_SHARES = 0.1 ** np.arange(6) / 1.11111
# The tail goes on for one scale past the last that has rows, with this much of a row.
UNSEEN_ROWS = 0.5
# Rows seldom show how fast a tail ends. Each scale keeps this share of the last, as an exponential would.
TAIL_DECAY = 0.05
# EM ends after so many steps, or when a step gains under so many nats.
MOST_STEPS, LEAST_GAIN = 80, 0.01
# An own covariance is mixed with so many rows' worth of its start, so that none collapses.
PRIOR_ROWS = 2.0
# So many rows' worth of a flat background takes the glitches that lie among the other rows.
GLITCHES = 1.0


class Tailed(NamedTuple):
    cores: Gaussians
    shares: FloatArray  # of the first few SCALES
    likelihood: float = -np.inf

    def gaussians(self) -> Gaussians:
        weights, means, covariances, classes = self.cores
        if len(self.shares) == 1:
            return self.cores
        return Gaussians(
            np.outer(self.shares, weights).ravel(),
            np.tile(means, (len(self.shares), 1)),
            np.concatenate([scale * covariances for scale in SCALES[: len(self.shares)]]),
            np.tile(classes, len(self.shares)),
        )


def improved(
    start: Tailed,
    z: FloatArray,
    weights: FloatArray,
    groups: np.ndarray | None,
    floor: FloatArray,
    *,
    own: bool = False,
    moves: bool = True,
    steps: int = MOST_STEPS,
) -> Tailed:
    """After EM.

    `groups` give each row's core, if that is known. The cores share a covariance unless each has its `own`,
    and their means and weights stay unless `moves`.
    """
    (q, r), n_scales, total = start.cores.means.shape, len(start.shares), weights.sum()
    classes = None if groups is None else (groups, np.tile(np.arange(q), n_scales))
    background = np.log(GLITCHES / (total + GLITCHES)) - (0 if groups is None else np.log(q))
    background -= log_volume(start.cores.means, np.sqrt(np.diagonal(start.cores.covariances, 0, 1, 2).max(0)))

    def step(state: Tailed) -> Tailed:
        """The next state, with the likelihood of this one."""
        shares, means, covariances, _ = state.gaussians()
        found = expectation(z, weights, shares, means, whiteners_of(covariances), background, classes)
        counts = found.counts.reshape(n_scales, q) + 1e-12
        precisions, cores = counts / SCALES[:n_scales, None], state.cores
        if moves:
            means = np.einsum("sq,sqr->qr", precisions, found.means.reshape(n_scales, q, r))
            means /= precisions.sum(0)[:, None]
            cores = cores._replace(weights=counts.sum(0) / counts.sum(), means=means)
        scatters = found.scatters_about(np.tile(cores.means, (n_scales, 1))).reshape(n_scales, q, r, r)
        scatters = np.tensordot(1 / SCALES[:n_scales], scatters, 1)
        if own:
            sizes = counts.sum(0)[:, None, None] + PRIOR_ROWS
            covariances = (scatters + PRIOR_ROWS * start.cores.covariances) / sizes
        else:
            covariances = scatters.sum(axis=0)[None] / max(counts.sum() - q * moves, 1)
        covariances = np.broadcast_to(at_least(covariances, floor), (q, r, r))
        return Tailed(cores._replace(covariances=covariances), counts.sum(1) / counts.sum(), found.likelihood)

    state = step(start)
    for _ in range(steps):
        before, state = state.likelihood, step(state)
        if state.likelihood - before < LEAST_GAIN:
            break
    return state


def with_tails(
    plain: Tailed,
    z: FloatArray,
    weights: FloatArray,
    groups: np.ndarray | None,
    floor: FloatArray,
    **options: bool,
) -> Tailed:
    """`plain` with a tail that all its cores share."""
    found = improved(Tailed(plain.cores, FIRST_SHARES), z, weights, groups, floor, **options)
    rows = found.shares * weights.sum()
    for scale in range(2, len(rows)):
        rows[scale] = max(rows[scale], TAIL_DECAY * rows[scale - 1])
    rows = np.maximum(rows[: np.flatnonzero(rows >= min(UNSEEN_ROWS, rows.max()))[-1] + 2], UNSEEN_ROWS)
    return found._replace(shares=rows / rows.sum())
