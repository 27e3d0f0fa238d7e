"""The search for slabs and grids: gather directions, put them together, and keep the cheapest grid."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from sepcore._fit.cuts import CANDIDATE_GAPS, PRICE_PER_WEIGHT, cost, quantile_grid, recut_all, with_best_axis
from sepcore._fit.directions import FROM_AFAR, FROM_NEARBY, Cloud, distinct, mixtures_of
from sepcore._fit.evidence import axes_with_gaps, has_gaps, is_settled
from sepcore._fit.grid import Grid, Limits, prune
from sepcore._fit.polish import polish
from sepcore._fit.sample import Sample
from sepcore._kernels.fit.cutting import agreements

N_SOURCES = 5
# For tuples of each size: how many of the best directions to draw from, and the bits of resolution to try.
SCREENS: dict[int, tuple[int, list[tuple[int, ...]]]] = {
    1: (64, [(3,), (6,), (8,)]),
    2: (32, [(2, 2), (4, 4), (5, 5), (3, 7), (7, 3)]),
    3: (12, [(2, 2, 2), (3, 3, 3), (4, 4, 4), (2, 2, 6), (2, 6, 2), (6, 2, 2)]),
    4: (8, [(2, 2, 2, 2), (3, 3, 3, 3)]),
}


class Search:
    """Holds the cheapest grid so far of a whitened sample."""

    def __init__(self, sample: Sample, limits: Limits, rng: np.random.Generator) -> None:
        self.sample, self.limits, self.rng = sample, limits, rng
        self.best = Grid.uncut(np.empty((0, sample.n_features)))
        self.least_cost = self.cost_uncut = cost(self.best, sample)
        self.settled = False
        self.tried: list[np.ndarray] = []
        self.cloud = Cloud(sample)
        self.blind = self.cloud.without_labels()
        self.pool = np.empty((0, sample.n_features))

    def run(self, features: np.ndarray, report: Callable[[float], object]) -> Grid:
        """Try ever costlier sources of directions; `features` are the user's columns, as directions."""
        cloud, blind = self.cloud, self.blind
        telling = cloud.ranked(np.vstack([cloud.mean_directions(4), features]), 12)
        gapped, extended = blind.ranked(features, 4), self.best
        for done, (for_labels, for_gaps) in enumerate(self._starts(), 1):
            # A diagonal of a grid says more about the label than its axes do, but only they have gaps.
            gapped = blind.ranked(np.vstack([blind.summits(for_gaps), gapped]), 8, cosine=0.95)
            self._assemble(gapped[: self.limits.axes], in_order=True)
            if has_gaps(self.best, self.sample):
                self._extend()
            if not self.settled:
                telling = cloud.ranked(np.vstack([cloud.summits(for_labels), telling]), 60)
                self.pool = distinct(np.vstack([gapped[:4], telling]), 64, 0.9999)
                self._assemble(self.pool, in_order=False)
                if self.best is not extended:
                    self._extend()
                    extended = self.best
                self._straighten()
            report(done / N_SOURCES)
            if self.settled:
                break
        return self.best

    def _starts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Directions to climb from with the labels in view, and without."""
        cloud, rank, rng = self.cloud, self.sample.n_features, self.rng
        means = cloud.mean_directions(min(self.sample.n_classes - 1, 4))
        spreads = cloud.spread_directions(3)
        starts = np.vstack([means, spreads, mixtures_of(means[:3], 3, rng), mixtures_of(spreads, 4, rng)])
        starts = distinct(starts, len(starts))
        flat = cloud.flatten(starts, 12)
        yield np.vstack([cloud.climb(starts, FROM_AFAR), flat]), flat

        flat = cloud.flattest(min(3 * rank + 6, 48), 6, rng)
        yield flat, flat

        flat = cloud.independent_components(np.linalg.qr(rng.standard_normal((rank, rank)))[0], 40)
        yield flat, flat

        anywhere = mixtures_of(np.eye(rank), min(8 * rank, 64), rng)
        yield cloud.climb(anywhere, FROM_AFAR), np.vstack([cloud.flattest(2 * rank + 8, 12, rng), anywhere])

        # Bell-shaped rows have no short tails to follow, but a grid's axes are mixtures of its diagonals.
        mixed = [mixtures_of(self.pool[4 : 4 + size], 64 * size, rng) for size in (2, 3, 5)]
        between = self.blind.climb(self.blind.ranked(np.vstack([*mixed, anywhere]), 48), FROM_AFAR[1:])
        yield between[:8], between

    def _assemble(self, directions: np.ndarray, in_order: bool) -> None:
        """Make grids of the tuples of directions whose quantile cells best predict the label.

        With `in_order`, the only tuples tried are the first direction, the first two, and so on.
        """
        if self.settled:
            return
        order = np.argsort(directions @ self.sample.points.T)
        ranks = np.empty(order.shape, np.uint8)
        np.put_along_axis(ranks, order, np.arange(order.shape[1]) * 256 // order.shape[1], axis=1)
        labels = self.sample.labels
        to_beat = np.sum(np.bincount(labels) ** 2) / len(labels) + np.sqrt(len(labels)) / 2
        for size in range(1, min(self.limits.axes, len(directions), len(SCREENS)) + 1):
            count, resolutions = SCREENS[size]
            tuples = np.array(
                list(itertools.combinations(range(size if in_order else min(count, len(ranks))), size))
            )
            scores = np.array([agreements(ranks, tuples, np.array(bits), labels) for bits in resolutions])
            if scores.max() > to_beat and not self.settled:
                to_beat = scores.max()
                resolution, index = np.unravel_index(scores.argmax(), scores.shape)
                shape = tuple(2 ** min(bits, 6) for bits in resolutions[resolution])
                self._offer(quantile_grid(directions[tuples[index]], shape, self.sample))

    def _straighten(self) -> None:
        """Look for gaps within the span of the best grid, whose axes may run askew through a smaller one."""
        if self.best.n_axes > 1 and not self.settled:
            blind, span = self.blind, np.linalg.qr(self.best.directions.T)[0].T
            starts = blind.ranked(mixtures_of(span, 32 * len(span), self.rng), 8)
            self._assemble(blind.ranked(blind.summits(starts), len(span), cosine=0.95), in_order=True)

    def _extend(self) -> None:
        """Add or swap axes while that lowers the cost."""
        for _ in range(2 * self.limits.axes):
            if self.settled or not self.best.n_axes:
                return
            grid = self.best
            bases = sorted(map(grid.without_axis, range(grid.n_axes)), key=self._cost)[:2]
            if grid.n_axes < self.limits.axes:
                bases = [grid, *bases[: 2 * (grid.n_axes > 1)]]
            if not any(self._offer(self._with_next_axis(base)) for base in bases):
                return

    def _with_next_axis(self, grid: Grid) -> Grid:
        cloud = Cloud(self.sample, grid.cells(grid.project(self.sample.points)))
        starts = np.vstack([cloud.mean_directions(2), cloud.spread_directions(1)])
        found = cloud.climb(np.vstack([starts, cloud.flatten(starts, 8)]), FROM_AFAR[1:] + FROM_NEARBY[1:])
        directions = np.vstack([starts[:1], found, self.pool[:16]])
        return with_best_axis(grid, cloud.most_telling(directions, 0.05, 4), self.sample, self.limits)

    def _cost(self, grid: Grid) -> float:
        """The description length. An axis with gaps is plain to see without the labels, and comes free."""
        refund = PRICE_PER_WEIGHT * (self.sample.n_features - 1) * axes_with_gaps(grid, self.sample)
        return cost(grid, self.sample) - refund

    def _offer(self, grid: Grid) -> bool:
        """Refine a grid, and keep it if it is the cheapest yet. Returns whether it was clearly so."""
        grid = recut_all(grid, self.sample, self.limits)
        if not self._is_promising(grid):
            return False
        self.tried.append(grid.directions)
        grid, price = self._refined(grid)
        while grid.n_axes > 1 and price < self.least_cost:
            smaller = min(map(grid.without_axis, range(grid.n_axes)), key=self._cost)
            smaller, smaller_price = self._refined(recut_all(smaller, self.sample, self.limits))
            if smaller_price > price:
                break
            grid, price = smaller, smaller_price
        improved = price < 0.92 * self.least_cost
        if price < self.least_cost:
            self.best, self.least_cost = grid, price
            # Many empty cells suggest axes that run askew through a smaller grid.
            filled = grid.counts(self.sample).any(axis=-1).mean()
            self.settled = filled > 0.9 and is_settled(grid, self.sample)
        return improved

    def _is_promising(self, grid: Grid) -> bool:
        """Refining is the costly step: spare it grids far behind the best, and those tried already."""
        price = self._cost(grid)
        if not grid.n_axes or price < 0.98 * self.least_cost:
            return grid.n_axes > 0
        gapped = axes_with_gaps(grid, self.sample) > 0
        if not gapped and self.cost_uncut - price < 0.7 * (self.cost_uncut - self.least_cost):
            return False
        alike = 0.9999 if gapped else 0.98
        return not any(
            len(earlier) == grid.n_axes and np.abs(earlier @ grid.directions.T).max(axis=0).min() > alike
            for earlier in self.tried
        )

    def _refined(self, grid: Grid) -> tuple[Grid, float]:
        price = self._cost(grid)
        for _ in range(8):
            # A direction that is a little off grows cuts that patch it up, and then hold it where it is.
            bare = prune(grid, self.sample, self.limits.cells, share=0.15).without_idle_axes()
            before = price
            for start in (bare, grid) if bare.shape != grid.shape else (grid,):
                trial = recut_all(polish(start, self.sample), self.sample, self.limits)
                if (trial_price := self._cost(trial)) < price:
                    grid, price = trial, trial_price
                    break
            # Stop when the gains have died down, or are too slow to catch the best grid.
            if before - price < 0.02 * price or price - 4 * (before - price) > self.least_cost:
                break
        return grid, price


def along_features(sample: Sample, limits: Limits) -> Grid:
    """The cheapest grid whose axes are the features themselves."""
    features = np.eye(sample.n_features)
    sizes = {1} | {min(size, int(limits.cells ** (1 / len(features)) + 1e-9)) for size in (4, 32)}
    grids = []
    for size in sorted(sizes) if len(features) > 1 else [1]:
        grid = quantile_grid(features, (size,) * len(features), sample)
        for _ in range(min(len(features), 3)):
            grid = recut_all(grid, sample, limits, 1024 if len(features) == 1 else CANDIDATE_GAPS)
        grids.append(grid)
    return min(grids, key=lambda grid: cost(grid, sample))
