"""Light levels in the tail of a heavy one.

A hundred rows six standard deviations from 100,000 have a valley of a dozen rows, which is too few to rule
out every falling density. But they can rule out every smooth tail: together they form a bell.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

# A level is often as wide as its neighbour, to within this share. If it starts within this many of their
# spreads, it has no room for a clear valley. Outliers seldom form a shelf of just that place and length, so
# such a bell starts with this many nats in its favour.
SAME_SPREAD, CLOSE, TWIN_ODDS = 0.2, 4.7, 4.0
# The nats that pay for choosing where the bell starts, and its centre and width.
BELL_PRICE = 4.4
# Fewer rows, or fewer of a converter's codes, have no shape to speak of.
LEAST_BELL, LEAST_KNOTS = 25, 10
# A faint level lies among this many of the outermost rows. A heavier one shows a valley.
FAINT_ROWS = 400
# A bell's centre lies this many standard deviations past its valley, which is then under half as high.
RISES = np.linspace(1.2, 4, 15)[:, None, None]


def with_faint_levels(x: np.ndarray, below: np.ndarray, found: np.ndarray, least: float) -> np.ndarray:
    """The rows `found` by `clear_valleys`, and one for a bell that stands out of either outer tail."""
    bounds = np.interp(np.r_[x[0], found[:, 3:5].mean(axis=1), x[-1]], x, below)
    for side, (end, inner) in ((-1, bounds[:2]), (1, bounds[:-3:-1])):
        peak = np.interp(end + (inner - end) * ndtr([-1, 1]), below, x)
        start = end - side * min(FAINT_ROWS, abs(inner - end) / 20)
        knots = slice(*np.searchsorted(below, np.sort([start, end + side])))
        evidence, *edges = _bell(side * x[knots][::side], side * below[knots][::side], side * peak)
        if evidence - BELL_PRICE > least:
            found = np.vstack([found, [evidence - BELL_PRICE, *np.sort(np.r_[peak, side * np.array(edges)])]])
    return found


def _bell(x: np.ndarray, below: np.ndarray, lump: np.ndarray) -> tuple[float, ...]:
    """The log likelihood ratio of a bell that ends the knots over any tail; its valley's and peak's ends."""
    if len(x) <= LEAST_KNOTS or below[-1] - below[0] < LEAST_BELL:
        return (-np.inf,)
    # The moments of the rows from each knot outwards, measured back from the last.
    rows, back = np.diff(below), x[-1] - (x[:-1] + x[1:]) / 2
    count, first, second = (np.cumsum((rows * back**power)[::-1])[::-1] for power in range(3))
    with np.errstate(all="ignore"):
        mean, width = first / count, x[-1] - x[:-1]
        spread, rise = np.sqrt(second / count - mean**2), width - mean
        is_close = x[:-1] - lump.mean() < CLOSE * np.ptp(lump) / 2
        odds = TWIN_ODDS * (is_close & (np.abs(2 * spread / np.ptp(lump) - 1) < SAME_SPREAD))
        # How much better they fit a bell than a shelf or an exponential: a cheap guide to where it starts.
        gain = count * np.log(np.minimum(width, np.e * rise) / (np.sqrt(2 * np.pi * np.e) * spread)) + odds
        gain = np.where((count >= LEAST_BELL) & (rise > RISES.min() * spread), gain, 0)
    at = int(gain[: len(x) - LEAST_KNOTS].argmax())
    if gain[at] <= 0:
        return (-np.inf,)
    # The last gap is left out: a shelf may end anywhere within its last code.
    picked = np.unique(np.linspace(at, len(x) - 2, 64).astype(int))
    distances, rows = (x[picked] - x[at]) / rise[at], np.diff(below[picked])
    # A bell rises to its centre, where a shelf with a rounded end does not.
    inner, outer = np.diff(np.interp([0, 0.5, 1], distances, below[picked]))
    if outer - inner < np.sqrt(outer + inner):
        return (-np.inf,)
    bells = ndtr((distances / np.linspace(0.7, 1.3, 13)[:, None] - 1) * RISES)
    # Generalised Pareto distributions. Those that end include a flat shelf, and the others Cauchy's tail.
    powers = np.geomspace(0.02, 50, 30)[:, None, None]
    ending = 1 - (1 - distances / (distances[-1] * np.geomspace(1, 8, 12)[:, None])) ** (1 + powers)
    endless = 1 - (1 + distances / np.geomspace(0.05, 50, 12)[:, None]) ** -powers
    evidence = _likelihood(bells, rows) - _likelihood(np.concatenate([ending, endless]), rows) + odds[at]
    return evidence, *(x[-1] - mean[at] + spread[at] * np.array([-3, -1, -1, 1]))


def _likelihood(distributions: np.ndarray, rows: np.ndarray) -> float:
    """The best log likelihood of the binned rows. The last axis has each distribution at the bins' edges."""
    shares = np.diff(distributions) / (distributions[..., -1:] - distributions[..., :1])
    return float((np.log(shares.clip(1e-300)) @ rows).max())
