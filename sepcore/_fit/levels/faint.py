"""Light levels in the tail of a heavy one.

A hundred rows six standard deviations from 100,000 have a valley of a dozen rows, which is too few for the
test for a valley. But a tail never rises, and together they rise as a bell does.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from sepcore._fit.common.valleys.search import Profile

# A faint level has so many rows. Fewer have no shape to speak of, and more show a valley.
LEAST_BELL, MOST_BELL = 12, 400
# A bell starts at least this many of its standard deviations before its mean. A flat shelf starts √3 before.
RISE = 1.9
# A level is often as wide as its neighbour, to within a fifth. If it lies within this many of their widths,
# it has no room for a clear valley. Outliers seldom have just that place and width, so such a bell starts
# with this many nats in its favour, if its rows are enough to show its width.
CLOSE, TWIN_ODDS = 7.0, 3.7


def with_faint_levels(profile: Profile, least: float) -> np.ndarray:
    """The rows of `Profile.search`, and one for a bell that stands out of either outer tail."""
    x, below, found = profile.x, profile.below, profile.search(least)
    bounds = np.interp(np.r_[x[0], found[:, 3:5].mean(axis=1), x[-1]], x, below)
    for side, (end, inner) in ((-1, bounds[:2]), (1, bounds[:-3:-1])):
        peak = np.interp(end + (inner - end) * ndtr([-1, 1]), below, x)
        start = end - side * min(MOST_BELL, abs(inner - end) / 20)
        knots = slice(*np.searchsorted(below, np.sort([start, end + side])))
        evidence, *edges = _bell(side * x[knots][::side], side * below[knots][::side], side * peak)
        # The two ends share the false alarms.
        if (evidence := evidence - np.log(2)) > least:
            found = np.vstack([found, [evidence, *np.sort(np.r_[peak, side * np.array(edges)])]])
    return found


def _bell(x: np.ndarray, below: np.ndarray, lump: np.ndarray) -> tuple[float, ...]:
    """The evidence for a bell that ends the knots, about as wide as `lump`; its valley's and its peak's ends.

    The rows from each knot outwards are tried as a bell. Of all falling densities, the likeliest is then flat
    until a standard deviation past their mean, and follows the bell from there.
    """
    if len(x) < 3 or below[-1] - below[0] < LEAST_BELL:
        return (-np.inf,)
    with np.errstate(all="ignore"):
        z = (x - lump.mean()) / (width := np.ptp(lump) / 2)
        middles = (z[:-1] + z[1:]) / 2
        terms = np.diff(below) * [np.ones_like(middles), middles, middles**2 + np.diff(z) ** 2 / 12]
        beyond = np.c_[np.cumsum(terms[:, ::-1], axis=1)[:, ::-1], np.zeros(3)]
        mean = beyond[1] / beyond[0]
        spread = np.sqrt(beyond[2] / beyond[0] - mean**2)
        ends = np.searchsorted(z, mean + spread) - 1
        count, first, second = beyond - beyond[:, ends]
        low, high = (z - mean) / spread, (z[ends] - mean) / spread
        flat = np.sqrt(2 * np.pi) * (ndtr(high) - ndtr(low)) / (high - low)
        ratios = (2 * mean * first - second - count * mean**2) / (2 * spread**2) - count * np.log(flat)
        ratios += TWIN_ODDS * ((np.abs(spread - 1) < 0.2) & (mean < CLOSE) & (beyond[0] > 4 * LEAST_BELL))
        is_bell = (beyond[0] >= LEAST_BELL) & (spread > 0.7) & (spread < 2) & (low < -RISE) & (count > 0)
        at = np.argmax(ratios := np.where(is_bell, ratios, -np.inf))
        return ratios[at], *(lump.mean() + width * (mean[at] + spread[at] * np.array([-3, -1, -1, 1])))
