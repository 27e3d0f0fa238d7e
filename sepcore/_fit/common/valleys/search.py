"""The valleys along one projection, and the cut in each."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from sepcore._fit.common.gaussians import crossing
from sepcore._fit.common.quantisers import MISSING_CODES, distinct_values
from sepcore._fit.common.valleys.density import Density
from sepcore._kernels.fit.modes import clear_valleys

FALSE_ALARM = 0.01


class Valleys(NamedTuple):
    """In increasing order. Evidence is in nats: a single lump shows `e` with a chance of about exp(−e)."""

    cuts: np.ndarray
    evidence: np.ndarray
    windows: np.ndarray  # (n, 2): where each valley starts and ends
    peaks: np.ndarray  # (n, 2, 2): where the peak on each side does


class Profile:
    """The density of finite values in any order, as knots `x` with rows `below`, in units of `unit`.

    A quantiser is read from the values. Where several quantised features were mixed into z, it cannot be:
    then give their `step` along z, and no valley narrower than that counts.
    """

    def __init__(self, z: np.ndarray, counts: np.ndarray | None = None, step: float = 0.0) -> None:
        values, counts = distinct_values(z, counts)
        # A power of two changes no digit, and keeps widths and their sums far from overflow.
        exponent = math.frexp(max(abs(values[len(values) // 4]), abs(values[3 * len(values) // 4])))[1]
        self.unit = unit = math.ldexp(1, min(max(exponent, -1000), 1000))
        with np.errstate(over="ignore"):
            values = values / unit
        values.clip(-1e100, 1e100, out=values)
        self.density = (
            Density(values, counts, values, values) if step else Density.of(values, counts, 1 / unit)
        )
        self.x, self.below, self.rough, self.reach = self.density.knots()
        if step:
            self.rough, self.reach = np.broadcast_to([[np.inf], [step / unit]], (2, len(self.rough)))

    def search(self, least: float, most: int | None = None) -> np.ndarray:
        """A row for each valley with `least` evidence, as `clear_valleys` gives them."""
        most = len(self.x) if most is None else most
        return clear_valleys(self.x, self.below, self.rough, self.reach, least, most)

    def search_literally(self, least: float) -> np.ndarray:
        """With no allowance for a quantiser. Many rows at zero are taken for dark counts, not for clipped."""
        values, counts, none = self.density.values, self.density.counts, np.zeros(len(self.rough))
        is_dark = values[0] == 0 and counts.sum() > counts[0] > counts.sum() / 10
        return clear_valleys(
            self.x.clip(-self.x[1]) if is_dark else self.x, self.below, none, none, least, len(none)
        )

    def with_cuts(self, found: np.ndarray) -> Valleys:
        x, below, peaks, windows = self.x, self.below, found[:, [[1, 2], [5, 6]]], found[:, 3:5]
        if not len(found):
            return Valleys(found[:, 0], found[:, 0], windows, peaks)
        # Rows that were spread beyond a rail say nothing of their level's width.
        x = x.clip(*2 * self.density.values[[0, -1]] - x[[1, -2]])
        middles, ends = np.interp(peaks, x, below).mean(axis=2), np.interp(windows, x, below)
        centres, cuts, mixed = np.interp(middles, below, x), windows.mean(axis=1), np.diff(ends)
        # Levels need not be Gaussian, so a cut keeps to its window, give or take a tenth of the rows in it.
        bounds = np.interp(ends + mixed * [-0.1, 0.1], below, x)
        distances = np.diff(centres)[:, 0].clip(1e-150)
        for _ in range(3):
            halves = np.interp(cuts, x, below)[:, None] - middles
            # And a width is read as far down the flank as is clear of the other level, and of chance.
            tails = np.minimum((mixed + 20) / np.abs(2 * halves).clip(1), ndtr(-1))
            widths = np.abs(np.interp(middles + halves * (1 - 2 * tails), below, x) - centres) / -ndtri(tails)
            (lower, upper), odds = widths.T**2, -np.diff(np.log(np.abs(halves).clip(0.5)))[:, 0]
            cuts = (centres[:, 0] + crossing(distances, lower, upper, odds, nearest=0)).clip(*bounds.T)
        cuts = self.clear_of_values(cuts)
        cuts, kept = np.unique(cuts, return_index=True)
        with np.errstate(over="ignore"):
            return Valleys(
                cuts * self.unit, found[kept, 0], windows[kept] * self.unit, peaks[kept] * self.unit
            )

    def clear_of_values(self, cuts: np.ndarray) -> np.ndarray:
        """Each cut, in the middle half of its gap between values, so that it has a margin."""
        values, steps = self.density.values, self.density.steps
        if steps is not None:
            # Few tails are as light as a Gaussian's, so a close call between codes goes towards the floor.
            slopes = np.gradient(np.r_[0, np.cumsum(np.sign(np.diff(self.density.counts)))])
            cuts = cuts - np.interp(cuts, values, slopes * np.r_[steps, steps[-1]]) / 4
        above = np.searchsorted(values, cuts).clip(1, len(values) - 1)
        low, high = values[above - 1], values[above]
        shares = ((cuts - low) / (high - low)).clip(0.25, 0.75)
        # No reading falls between two codes, and near the middle of any gap the middle is as good.
        are_codes = steps is not None and high - low < MISSING_CODES * steps[above - 1]
        shares[are_codes | (np.abs(shares - 0.5) < 0.05)] = 0.5
        cuts = low * (1 - shares) + high * shares
        # Between two neighbouring floats, only the upper one parts them.
        return np.where(cuts > low, cuts, high)


def find_valleys(
    z: np.ndarray,
    counts: np.ndarray | None = None,
    *,
    false_alarm: float = FALSE_ALARM,
    most: int | None = None,
    step: float = 0.0,
) -> Valleys:
    """The valleys of a `Profile`, or the `most` clearest. Each cut is where two levels' densities cross."""
    profile = Profile(z, counts, step)
    return profile.with_cuts(profile.search(-math.log(false_alarm), most))
