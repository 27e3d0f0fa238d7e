"""The density of some readings. A value stands for a point, a quantiser's cell, or all beyond a rail."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import grey_closing, grey_dilation, grey_opening

from sepcore._fit.common.quantisers import ALIKE, MISSING_CODES, steps_between, without_rounding

# So few distinct values are no continuum with repeats.
FEW_VALUES = 32
# Where fewer of the values are tied, any step is too fine to matter.
FEW_TIES = 0.05
# In a continuum, a value that more rows than this share is a level with no noise, a rail or a no-data code.
ATOM = 4
# Noise reaches a quantiser's outer codes rarely. Up to this many values with no rare one are exact levels.
MOST_EXACT_LEVELS = 8
# Uneven or missing codes take no more rows from a valley than this many steps hold.
REACH = 2.0
# Counts fall from one code to the next if they differ by this factor, which few converters' codes do.
FALL = 1.25
# Beside an empty code, where the counts are low and noisy, it takes this factor.
STEEP = 2.0


@dataclass(frozen=True)
class Density:
    """Increasing `values`, whose `counts` of independent rows lay between `lower` and `upper`."""

    values: np.ndarray
    counts: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    steps: np.ndarray | None = None  # the quantiser's, at each gap between values

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, one: float = 1.0) -> Density:
        """From increasing values and their weights. `one` is what the user's 1 has become in their units."""
        if (weights == 1).all():
            return cls(values, weights, values, values)
        values, counts = without_rounding(values, weights, one)
        if len(values) == 1:
            return cls(values, counts, values, values)
        gaps = np.diff(values)
        steps = steps_between(values / one, counts) if np.mean(counts != 1) > FEW_TIES else None
        if len(values) <= FEW_VALUES and counts.mean() > 2:
            if _are_exact_levels(gaps / one, counts, steps):
                return cls(values, counts, values - gaps.min() / 16, values + gaps.min() / 16)
            steps = np.full(len(gaps), gaps.min() / one) if steps is None else steps
        if steps is None:
            counts = counts / copies(counts)
            # Only a value that many rows share needs a width, and it takes up no more than is free.
            reach = np.where(counts > ATOM, np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]) / 4, 0)
            if not reach.any():
                return cls(values, counts, values, values)
            return cls(values, counts, *_beyond_rails(values, counts, values - reach, values + reach))
        if len(values) > FEW_VALUES and np.ptp(counts) and (counts == np.rint(counts)).all():
            # Counts of independent rows have no common factor.
            counts = counts / np.gcd.reduce(counts.astype(np.int64))
        steps = steps * one
        # A converter that loses two codes in a row keeps more than two on one side of them.
        wide = np.r_[True, True, gaps >= (MISSING_CODES - 1) * steps, True, True]
        is_comb = wide[2:-2] & (wide[:-4] | wide[1:-3]) & (wide[3:-1] | wide[4:])
        # Nor do the counts fall steeply towards lost codes from both sides.
        falls = (
            np.r_[False, counts[:-2] > STEEP * counts[1:-1]] & np.r_[counts[2:] > STEEP * counts[1:-1], False]
        )
        apart = (gaps >= MISSING_CODES * steps) | is_comb | (falls & (gaps > ALIKE * steps))
        # Beside a gap, a code reaches as far as the outermost of its rows may be expected to lie.
        reach = 1 / 2 - 1 / (counts.clip(1) + 1)
        lower = values - np.r_[steps[0] * reach[0], np.where(apart, steps * reach[1:], gaps / 2)]
        upper = values + np.r_[steps, steps[-1]] * reach
        upper[:-1] = np.where(apart, upper[:-1], lower[1:])
        return cls(values, counts, *_beyond_rails(values, counts, lower, upper), steps)

    def knots(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Increasing places and the rows below each; and for the gaps between them, `rough` and `reach`.

        Codes differ in width, so some rows may lie on the wrong side of an edge: no more than stand out in a
        nearby sheer spike or notch (`rough`), and no more than lie within `reach`. A spike counts for at most
        the plateau beside it, so that narrow levels with little between them are not explained away.
        """
        through = np.cumsum(self.counts)
        if self.lower is self.upper:
            through -= self.counts / 2
            none = np.broadcast_to(0.0, len(through) - 1)
            return self.values, through, none, none
        # The rows of a point are shared between the gaps on its two sides. So any gap is worth one row, and
        # a gap between codes must be too, or sparse codes would show clearer valleys than points do.
        shared = np.where(self.lower == self.upper, self.counts / 2, np.minimum(self.counts, 1) / 2)
        apart = np.r_[True, self.lower[1:] > self.upper[:-1], True]
        x = np.column_stack([self.lower, self.upper]).ravel()
        below = np.column_stack([through - self.counts + shared * apart[:-1], through - shared * apart[1:]])
        kept = np.flatnonzero(np.r_[True, x[1:] > np.maximum.accumulate(x)[:-1]])
        x, below = x[kept], below.ravel()[kept]
        if self.steps is None:
            return x, below, np.zeros(len(x) - 1), np.zeros(len(x) - 1)
        is_code, widths = kept[1:] % 2, np.diff(x)
        steps = np.maximum(np.r_[0, self.steps], np.r_[self.steps, 0])[kept[1:] // 2]
        # At a rail, what matters here is how full its code is, not how far its rows were spread.
        widths[[0, -1]], is_code[[0, -1]] = steps[[0, -1]], 0
        heights = np.diff(below).clip(1e-100) / widths
        # Closing fills notches and opening shaves spikes. This leaves what is at least three codes wide.
        singles = np.where(widths < FALL * steps, grey_closing(np.pad(heights, 1), 2)[1:-1], heights)
        around = grey_closing(grey_opening(singles, 3), 3)
        notches = (around - heights).clip(0) * widths * is_code * ~_is_gradual(heights)
        plateaus = grey_dilation(grey_opening(singles, 3, mode="constant"), 7)
        spikes = (heights - grey_opening(heights, 3)).clip(max=plateaus) * widths * ~_is_gradual(1 / heights)
        # A notch's codes lose their rows together. Noise makes some notches and spikes too.
        rough = np.convolve(notches, np.ones(3))[1:-1] + spikes - 2 * np.sqrt(around * widths)
        return x, below, rough.clip(0) * is_code, REACH * steps * is_code


def _is_gradual(heights: np.ndarray) -> np.ndarray:
    """Which codes lie at or beside a floor to which the counts fall over two codes from both sides."""
    padded = np.pad(heights, 2, "edge")
    far_left, left, here, right, far_right = sliding_window_view(padded, len(heights))
    falls = (far_left > FALL * left) & (far_right > FALL * right)
    return grey_dilation(falls & (here <= np.minimum(left, right)), 3)


def _are_exact_levels(gaps: np.ndarray, counts: np.ndarray, steps: np.ndarray | None) -> bool:
    """Do a few values lack the marks of a quantiser: a last digit, or a recurring step and rare codes?"""
    if np.isclose(gaps.min(), 10.0 ** -np.arange(7), rtol=1e-4, atol=0).any():
        return False
    if steps is None or np.sum(gaps < 1.5 * steps) < 2 or (len(gaps) == 2 and np.ptp(gaps) > gaps.min()):
        return True
    is_one_run = (gaps < MISSING_CODES * steps).all()
    # Even a step that was rounded again has only two sizes. With more, the values need not be equally common.
    alike = 2 if len(np.unique(np.round(gaps / gaps.min(), 2))) <= 2 else 8
    return bool(is_one_run and len(counts) <= MOST_EXACT_LEVELS and alike * counts.min() > counts.max())


def copies(weights: np.ndarray) -> float:
    """The weight of one independent row, where repeats are copies: the mean weight that a row meets.

    The heaviest few are left out. They are rails or levels with no noise, and really were seen so often.
    """
    count = len(weights) - min(len(weights) // 8, FEW_VALUES)
    usual = np.partition(weights, count - 1)[:count]
    return max(float(usual @ usual / usual.sum()), 1.0)


def _beyond_rails(
    values: np.ndarray, counts: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows at either end may have been clipped. Spread them as far as the heaviest of tails would have gone.

    Beyond a rail, even a Cauchy tail is half as dense as the same number of rows just inside it. If a few of
    those are dense, they are a level of their own, and the tail would have been theirs.
    """
    for bounds, order, side in ((lower, slice(None), -1), (upper, slice(None, None, -1), 1)):
        end, clipped = values[order][0], counts[order][0]
        if clipped > max(2, counts[order][1] / 2):
            ends, inside = values[order][1:], np.cumsum(counts[order][1:])
            sizes = [max(clipped / 8, min(clipped, FEW_VALUES)), clipped]
            first, last = np.searchsorted(inside, sizes).clip(max=len(inside) - 1)
            near = slice(first, last + 1)
            width = (np.abs(ends[near] - end) * (clipped / inside[near]).clip(1)).min()
            # However many were clipped, they reach no further than twice the way to the other rows' median.
            width = min(width, abs(ends[np.searchsorted(inside, inside[-1] / 2)] - end))
            bounds[order][0] = end + side * 2 * width
    return lower, upper
