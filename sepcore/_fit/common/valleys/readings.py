"""What a distinct value stands for: a point, the cell of a quantiser, or all that lay beyond a rail.

Ties are not evidence of a level until their cause is known. This module reads the cause from the values.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

# Values this close, relative to their usual size, differ by rounding alone.
ROUNDING = 1e-12
# So few distinct values are no continuum with repeats.
FEW_VALUES = 32
# Where fewer of the values are tied, any step is too fine to matter.
FEW_TIES = 0.05
# Noise reaches a quantiser's outer codes rarely. Up to this many values with no rare one are exact levels.
MOST_EXACT_LEVELS = 8
# Gaps within this factor may be one step. Of a continuum's neighbouring gaps, under a quarter are.
ALIKE = 1.6
# A gap of up to this many steps is a converter's missing code, and no valley.
MISSING_CODE = 2.5
# A converter's codes differ in width: each edge may be off by this share of a step.
CODE_EDGE_ERROR = 0.2
# A value between two codes with less than this share of their rows was put there, as a mean for a gap is.
STRAY_SHARE = 0.1


@dataclass(frozen=True)
class Readings:
    """Increasing values. The `counts` of each are independent rows that lay between `lower` and `upper`."""

    values: np.ndarray
    counts: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    steps: np.ndarray  # the quantiser's step at each value, or zero
    continuous: bool

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, one: float = 1.0) -> Readings:
        """From increasing values and their weights. `one` is what the user's 1 has become in their units."""
        if len(values) > 2:
            low, middle, high = values[len(values) * np.arange(1, 4) // 4]
            tolerance = min(ROUNDING * max(abs(low), abs(middle), abs(high)), 1e-6 * (high - low))
            values, weights = _merged(values, weights, np.diff(values) <= tolerance)
        none = np.zeros(len(values))
        if len(values) == 1 or (weights == 1).all():
            return cls(values, weights, values, values, none, len(values) > 1)
        gaps = np.diff(values)
        if len(values) <= FEW_VALUES and _are_exact_levels(gaps, weights, one):
            reach = gaps.min() / 16
            return cls(values, weights, values - reach, values + reach, none, False)
        steps = _steps(gaps, weights) if np.mean(weights != 1) > FEW_TIES else None
        if steps is None:
            counts = weights / sighting(weights)
            # Only a value that many rows share needs a width, and it takes up no more than is free.
            reach = np.where(counts > 4, np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]) / 4, 0)
            if not reach.any():
                return cls(values, counts, values, values, none, True)
            return cls(
                values, counts, *_beyond_rails(values, counts, values - reach, values + reach), none, True
            )
        lighter, heavier = np.minimum(weights[:-1], weights[1:]), np.maximum(weights[:-1], weights[1:])
        strays = (gaps < 0.75 * steps) & (lighter < STRAY_SHARE * heavier)
        values, counts = _merged(values, weights, strays)
        gaps, steps = np.diff(values), steps[~strays]
        if len(values) > FEW_VALUES and np.ptp(counts) and (counts == np.rint(counts)).all():
            # Counts of independent rows have no common factor.
            counts = counts / np.gcd.reduce(counts.astype(np.int64))
        reach = np.where(gaps > MISSING_CODE * steps, steps, gaps) / 2
        lower, upper = values - np.r_[steps[0] / 2, reach], values + np.r_[reach, steps[-1] / 2]
        upper[:-1] = np.where(gaps > MISSING_CODE * steps, upper[:-1], lower[1:])
        return cls(
            values, counts, *_beyond_rails(values, counts, lower, upper), np.r_[steps, steps[-1]], False
        )

    def knots(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Increasing places, the rows below each, and how far each place may be off."""
        through = np.cumsum(self.counts)
        if self.lower is self.upper:
            return self.values, through - self.counts / 2, self.steps
        # The rows of a point are shared between the gaps on its two sides. So any gap is worth one row, and
        # a gap between codes must be too, or sparse codes would show clearer valleys than points do.
        shared = np.where(self.lower == self.upper, self.counts / 2, np.minimum(self.counts, 1) / 2)
        apart = np.r_[True, self.lower[1:] > self.upper[:-1], True]
        x = np.column_stack([self.lower, self.upper]).ravel()
        below = np.column_stack(
            [through - self.counts + shared * apart[:-1], through - shared * apart[1:]]
        ).ravel()
        kept = np.r_[True, x[1:] > np.maximum.accumulate(x)[:-1]]
        return x[kept], below[kept], CODE_EDGE_ERROR * np.repeat(self.steps, 2)[kept]

    def dithered(self, column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each of these values, moved to a random place among those that it stands for."""
        if self.lower is self.upper:
            return column
        places = np.searchsorted(self.values[:-1] / 2 + self.values[1:] / 2, column)
        return rng.uniform(self.lower[places], self.upper[places])


def sighting(weights: np.ndarray) -> float:
    """The weight of one independent row, where repeats are copies: the mean weight that a row meets.

    The heaviest few are left out. They are rails or levels with no noise, and really were seen so often.
    """
    count = len(weights) - min(len(weights) // 8, FEW_VALUES)
    usual = np.partition(weights, count - 1)[:count]
    return float(usual @ usual / usual.sum())


def _merged(values: np.ndarray, weights: np.ndarray, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each run of values whose gaps are `joined` becomes its heaviest value."""
    if not joined.any():
        return values, weights
    runs = np.r_[0, np.cumsum(~joined)]
    starts = np.flatnonzero(np.r_[True, ~joined])
    heaviest = np.flatnonzero(weights == np.maximum.reduceat(weights, starts)[runs])
    return values[heaviest[np.diff(runs[heaviest], prepend=-1) > 0]], np.add.reduceat(weights, starts)


def _are_exact_levels(gaps: np.ndarray, weights: np.ndarray, one: float) -> bool:
    """Do a few values lack the marks of a quantiser: a step of 1, or one that recurs and rare codes?"""
    step = gaps[np.minimum(weights[:-1], weights[1:]).argmax()]
    if one in (step, gaps.min()):
        return False
    has_no_rare_code = len(weights) <= MOST_EXACT_LEVELS and 2 * weights.min() > weights.max()
    recurs = max(_are_alike(gaps, step).sum(), _are_alike(gaps, gaps.min()).sum()) > 1
    return has_no_rare_code or not recurs or _steps(gaps, weights) is None


def _are_alike(gaps: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.maximum(gaps, others) < ALIKE * np.minimum(gaps, others)


def _steps(gaps: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """The quantiser's step at each gap, or None if the gaps are as uneven as those of a continuum."""
    # A gap tells of the step as far as both of its values are well filled.
    say = np.minimum(weights[:-1], weights[1:])
    say = say / say.sum()
    least = np.partition(gaps, len(gaps) // 8)[len(gaps) // 8]
    multiples = gaps / least
    whole = np.abs(multiples - np.rint(multiples).clip(1)) < 0.02
    if say @ whole > 0.9 and say @ (multiples < MISSING_CODE) > 1 / 3:
        return np.full(len(gaps), least)
    # A curved scale, such as the logarithm of whole numbers, has a step that changes slowly.
    local = median_filter(gaps, 3, mode="mirror")
    steady = _are_alike(gaps[:-1], gaps[1:])
    if np.minimum(say[:-1], say[1:]) @ (2.0 * steady - 1) <= 0:
        return None
    padded = np.pad(local, 2, mode="edge")
    return np.minimum(local, MISSING_CODE * np.minimum(padded[:-4], padded[4:]))


def _beyond_rails(
    values: np.ndarray, counts: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows at either end may have been clipped. Spread them as far as the heaviest of tails would have gone.

    Beyond a rail, even a Cauchy tail is half as dense as the same number of rows just inside it. If fewer
    rows inside are denser, they are a level of their own, and the tail would have been theirs.
    """
    for bounds, order in ((lower, slice(None)), (upper, slice(None, None, -1))):
        ends, clipped = values[order], counts[order][0]
        if clipped > 2:
            inside = np.cumsum(counts[order][1:])
            sizes = np.searchsorted(inside, [max(clipped / 8, min(clipped, FEW_VALUES)), clipped])
            first, last = sizes.clip(max=len(inside) - 1)
            widths = np.abs(ends[first + 1 : last + 2] - ends[0]) * (clipped / inside[first : last + 1]).clip(
                1
            )
            bounds[order][0] = ends[0] - np.copysign(2 * widths.min(), ends[1] - ends[0])
    return lower, upper
