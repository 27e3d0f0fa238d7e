"""Light levels in the tail of a heavy one.

A hundred rows six standard deviations from 100,000 have a valley of a dozen rows, which is too few to rule
out every falling density. But they can rule out every smooth tail: together they form a bell.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from sepcore._fit.common.valleys.profile import CUT_EVIDENCE, Profile, Valley

# A level is often as wide as its neighbour, to within this share. If it starts within this many of their
# spreads, it has no room for a clear valley. Outliers seldom form a shelf of just that place and length, so
# such a bell starts with this many nats in its favour.
SAME_SPREAD, CLOSE, TWIN_ODDS = 0.2, 5, 4.0
# Fewer rows, or fewer of a converter's codes, have no shape to speak of.
LEAST_BELL, LEAST_KNOTS = 25, 5
# A shelf this many standard deviations wide has the entropy of a bell.
BELL_WIDTH = np.sqrt(2 * np.pi * np.e)
# A lump's tail is where its density is less than this share of its peak's.
TAIL = 0.1
# A bell's centre lies this many standard deviations past its valley, which is then under half as high.
RISES = np.linspace(1.2, 4, 15)[:, None, None]
# As shares of the mean distance from the valley.
CENTRES = np.linspace(0.7, 1.3, 13)[:, None]


def with_faint_levels(profile: Profile) -> list[Valley]:
    """The profile's valleys, and those that part a bell from the tail of a lump."""
    if len(profile.x) <= LEAST_KNOTS:
        return profile.valleys
    valleys, rows = list(profile.valleys), np.diff(profile.edge_rows)
    heights = rows / np.diff(profile.edges) * (rows >= LEAST_BELL)
    bounds = np.r_[profile.x[0], profile.cuts(valleys), profile.x[-1]]
    for low, high in itertools.pairwise(bounds):
        first, last = np.searchsorted(profile.edges[1:-1], [low, high], side="right")
        top = first + int(np.argmax(heights[first : last + 1]))
        peak = profile.edges[top : top + 2]
        lump = np.interp([low, high], profile.x, profile.below)
        spread = np.ptp(np.interp(lump[0] + np.ptp(lump) * ndtr([-1, 1]), profile.below, profile.x)) / 2
        for side, (start, end) in ((-1, (low, peak[0])), (1, (peak[1], high))):
            knots = slice(np.searchsorted(profile.x, start), np.searchsorted(profile.x, end, side="right"))
            x, below = (side * values[knots][::side] for values in (profile.x, profile.below))
            if bell := _bell_in_tail(x, below, TAIL * heights[top], spread):
                windows = np.sort(side * (bell.centre + bell.spread * np.array([[-3, -1], [-1, 1]])))
                valleys.append(Valley(bell.evidence, np.vstack([peak, windows])[::side]))
    return sorted(valleys, key=lambda valley: valley.windows[1, 0])


class Bell(NamedTuple):
    evidence: float  # the log likelihood ratio of the best bell over the best tail
    centre: float
    spread: float


def _bell_in_tail(x: np.ndarray, below: np.ndarray, highest: float, lump_spread: float) -> Bell | None:
    """A bell that ends the knots x and is lower than `highest`, if there is evidence for one."""
    if len(x) <= LEAST_KNOTS:
        return None
    # The moments of the rows from each knot outwards, measured back from the last.
    rows, back = np.diff(below), x[-1] - (x[:-1] + x[1:]) / 2
    count, first, second = (np.cumsum((rows * back**power)[::-1])[::-1] for power in range(3))
    with np.errstate(all="ignore"):
        mean, width = first / count, x[-1] - x[:-1]
        spread, rise = np.sqrt(second / count - mean**2), width - mean
        is_twin = (np.abs(spread / lump_spread - 1) < SAME_SPREAD) & (x[:-1] - x[0] < CLOSE * lump_spread)
        odds = TWIN_ODDS * is_twin
        # How much better they fit a bell than a shelf or an exponential: a cheap guide to where it starts.
        shelf, exponential = (count * np.log(size / (BELL_WIDTH * spread)) for size in (width, np.e * rise))
        possible = (count >= LEAST_BELL) & (count < highest * np.sqrt(2 * np.pi) * spread)
        gain = np.where(possible & (rise > RISES.min() * spread), np.minimum(shelf, exponential) + odds, 0)
    start = int(gain[: len(x) - LEAST_KNOTS].argmax())
    if gain[start] <= 0:
        return None
    picked = np.unique(np.linspace(start, len(x) - 1, 64).astype(int))
    distances, rows = (x[picked] - x[start]) / rise[start], np.diff(below[picked])
    bells = ndtr((distances / CENTRES - 1) * RISES)
    evidence = _likelihood(bells, rows) - _likelihood(_tails(distances), rows) + odds[start]
    return Bell(evidence, x[-1] - mean[start], spread[start]) if evidence > CUT_EVIDENCE else None


def _tails(distances: np.ndarray) -> np.ndarray:
    """Generalised Pareto distributions. Those that end include a flat shelf, and the others Cauchy's tail."""
    powers = np.geomspace(0.02, 50, 30)[:, None, None]
    ending = 1 - (1 - distances / (distances[-1] * np.geomspace(1, 8, 12)[:, None])) ** (1 + powers)
    endless = 1 - (1 + distances / np.geomspace(0.05, 50, 12)[:, None]) ** -powers
    return np.concatenate([ending, endless])


def _likelihood(distributions: np.ndarray, rows: np.ndarray) -> float:
    """The best log likelihood of the binned rows. The last axis has each distribution at the bins' edges."""
    shares = np.diff(distributions) / (distributions[..., -1:] - distributions[..., :1])
    return float((np.log(shares.clip(1e-300)) @ rows).max())
