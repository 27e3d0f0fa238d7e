"""The valleys along one projection, and the evidence for each.

One lump has no window that is thinner than a window on each side of it. So a valley's evidence is the log
likelihood ratio for its being thinner than the lesser of its two peaks, less the log of the number of places
where chance could have made its like.
"""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass

import numpy as np

from sepcore._fit.common.valleys.readings import Readings
from sepcore._kernels.fit.cutting import cheapest_cuts
from sepcore._kernels.fit.valleys import Density, Histogram, StepCost

# The evidence that a cut needs, in nats. A flat density is the lump most prone to chance valleys, and it
# shows this much in about one sample of 500, whatever its size. bench/levels.py measures that.
CUT_EVIDENCE = 7.0
# The widest of n gaps is about log n mean gaps wide, and this many more in one case of twenty.
PLAIN_GAP = 3.0
# The price of an edge in the histogram. It is low, so that every valley that could pass is among its dips.
EDGE_PRICE = 1.5
# The search for those edges takes time as the square of the places tried, and so has a ceiling.
MOST_PLACES, PLACES_PER_VALLEY = 2**16, 12


@dataclass(frozen=True, eq=False)
class Valley:
    evidence: float
    windows: np.ndarray  # (3, 2): where the left peak, the valley and the right peak start and end
    n_parted: int = 1  # in how many cells of the other axes it lies between two lumps


class Profile:
    """The density of some readings, as a histogram with bins of any width. `blur` adds doubt to each edge."""

    def __init__(self, readings: Readings, blur: float = 0.0) -> None:
        self.readings = readings
        self.x, self.below, blurs = readings.knots()
        self.density = Density(self.x, self.below)
        places = 32 + int(math.sqrt(len(self.x)))
        while True:
            tried = _places_to_try(self.x, self.below, places)
            starts = cheapest_cuts(StepCost(self.x[tried], self.below[tried]), EDGE_PRICE)
            edges = tried[np.r_[0, starts, -1]]
            self.edges, self.edge_rows = self.x[edges], self.below[edges]
            self.histogram = Histogram(self.edges, self.edge_rows, blurs[edges] + blur)
            self.floors = _dips(np.diff(self.edge_rows), np.diff(self.edges))
            self.valleys = self.clearest(len(self.floors), CUT_EVIDENCE)
            if PLACES_PER_VALLEY * len(self.valleys) <= places or places >= min(len(self.x), MOST_PLACES):
                break
            places = min(2 * PLACES_PER_VALLEY * len(self.valleys), MOST_PLACES)

    def clearest(self, most: int, least_evidence: float) -> list[Valley]:
        """Fill the weakest valley, which joins two lumps, until the rest are few and clear enough."""
        # The ends of the list stand for the ends of the histogram.
        floors = [-1, *self.floors.tolist(), len(self.edges) - 1]
        before, after = list(range(-1, len(floors))), list(range(1, len(floors) + 1))
        found: dict[int, tuple[float, tuple[int, ...]]] = {}
        weakest: list[tuple[float, float, int]] = []
        # A lump of too few rows leaves both of its valleys with no evidence. The emptier one must stay.
        room = np.diff(self.edges) / np.diff(self.edge_rows).clip(0.5)

        def weigh(index: int) -> None:
            if 0 < index < len(floors) - 1:
                first, last = floors[before[index]] + 1, floors[after[index]]
                found[index] = self.histogram.clearest(first, floors[index], last)
                heapq.heappush(weakest, (found[index][0], room[floors[index]], index))

        for index in range(len(floors)):
            weigh(index)
        while weakest and (len(found) > most or weakest[0][0] < least_evidence):
            evidence, _, index = heapq.heappop(weakest)
            if index in found and found[index][0] == evidence:
                del found[index]
                after[before[index]], before[after[index]] = after[index], before[index]
                weigh(before[index])
                weigh(after[index])
        return [Valley(found[at][0], self.edges[list(found[at][1])].reshape(3, 2)) for at in sorted(found)]

    def cuts(self, valleys: list[Valley]) -> np.ndarray:
        """A cut in the gap between values that holds each valley's lowest point."""
        values = self.readings.values
        above = np.array([self._first_above(*valley.windows[1]) for valley in valleys], np.intp)
        return between(values, np.unique(above.clip(1, len(values) - 1)))

    def _first_above(self, low: float, high: float) -> int:
        values, steps = self.readings.values, self.readings.steps
        first, last = np.searchsorted(values, [low, high])
        # A gap that is too wide for the window's own density is plainly the lowest place in it.
        gaps = np.diff(np.r_[low, values[first:last], high]) - steps[min(first, len(steps) - 1)]
        rows = self.readings.counts[first:last].sum()
        if not rows or rows * gaps.max() / (high - low) > math.log(rows + 1) + PLAIN_GAP:
            return int(first + gaps.argmax())
        return int(np.searchsorted(values, self.density.lowest_point(low, high)))


def between(values: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The middle of the gap below each of values[above], where a cut has the most room."""
    middles = values[above - 1] / 2 + values[above] / 2
    # The middle of two neighbouring floats rounds to one of them, and only the upper one parts them.
    return np.where(middles > values[above - 1], middles, values[above])


def _places_to_try(x: np.ndarray, below: np.ndarray, count: int) -> np.ndarray:
    """Both ends of about `count` gaps between knots, as close together as the root of the density.

    Equal widths would lose narrow levels, and equal counts light ones.
    """
    if len(x) <= 2 * count:
        return np.arange(len(x))
    sizes = np.sqrt(np.diff(x) * np.diff(below).clip(1))
    # One outlier's gap may be wider than all the rest together.
    sizes = np.minimum(sizes, 3 * np.median(sizes[:: len(x) // 1024 + 1]) * len(x) / count)
    through = np.cumsum(sizes)
    gaps = np.searchsorted(through, through[-1] * (np.arange(count) + 0.5) / count)
    return np.unique(np.r_[0, gaps, gaps + 1, len(x) - 1])


def _dips(rows: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The bins that are thinner than both of their neighbours."""
    falls = rows[1:] * widths[:-1] < rows[:-1] * widths[1:]
    return np.flatnonzero(falls[:-1] & ~falls[1:]) + 1
