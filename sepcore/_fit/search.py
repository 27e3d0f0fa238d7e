"""The search for slabs and grids: gather directions, put them together, and keep the cheapest grid."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from sepcore._fit.cuts import CANDIDATE_GAPS, cost, quantile_grid, recut, recut_all
from sepcore._fit.directions import FROM_AFAR, FROM_NEARBY, TO_THE_TOP, Cloud, distinct, mixtures_of
from sepcore._fit.evidence import is_settled
from sepcore._fit.grid import Grid, Limits, prune
from sepcore._fit.polish import polish
from sepcore._fit.sample import Sample
from sepcore._kernels.cutting import agreements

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
        self.least_cost = cost(self.best, sample)
        self.settled = False
        self.cloud = Cloud(sample)
        self.pool = np.empty((0, sample.n_features))

    def run(self, features: np.ndarray, report: Callable[[float], object]) -> Grid:
        """Try ever costlier sources of directions; `features` are the user's columns, as directions."""
        for done, directions in enumerate(self._sources(features)):
            self.pool = self.cloud.ranked(np.vstack([directions, self.pool]), 0.03, 64)
            self._assemble()
            self._extend()
            report((done + 1) / 4)
            if self.settled:
                break
        return self.best

    def _sources(self, features: np.ndarray) -> Iterator[np.ndarray]:
        cloud, rank = self.cloud, self.sample.n_features
        means = cloud.mean_directions(min(self.sample.n_classes - 1, 4))
        spreads = cloud.spread_directions(3)
        starts = np.vstack(
            [means, spreads, mixtures_of(means[:3], 3, self.rng), mixtures_of(spreads, 4, self.rng)]
        )
        starts = distinct(starts, len(starts))
        climbed = np.vstack([cloud.climb(starts, FROM_AFAR), cloud.flatten(starts, 12)])
        yield np.vstack([self._summits(climbed, 8), means, cloud.ranked(features, 0.03, 8)])

        components = cloud.flatten(np.linalg.qr(self.rng.standard_normal((rank, rank)))[0], 30, apart=True)
        yield self._summits(components, 16)

        anywhere = mixtures_of(np.eye(rank), min(8 * rank, 96), self.rng)
        yield self._summits(cloud.flatten(anywhere, 20), 16)

        anywhere = mixtures_of(np.eye(rank), min(8 * rank, 64), self.rng)
        yield self._summits(cloud.climb(anywhere, FROM_AFAR), 16)

    def _summits(self, directions: np.ndarray, count: int) -> np.ndarray:
        directions = self.cloud.climb(distinct(directions, len(directions), 0.999), FROM_NEARBY)
        best = self.cloud.ranked(directions, 0.03, len(directions))
        return np.vstack([self.cloud.climb(best[:count], TO_THE_TOP), best[count:]])

    def _assemble(self) -> None:
        """Find the tuples of directions whose quantile cells predict the label, and make grids of them."""
        order = np.argsort(self.pool @ self.sample.points.T)
        ranks = np.empty(order.shape, np.uint8)
        np.put_along_axis(ranks, order, np.arange(order.shape[1]) * 256 // order.shape[1], axis=1)
        most_agreed = 0
        for size in range(1, min(self.limits.axes, len(self.pool), len(SCREENS)) + 1):
            count, resolutions = SCREENS[size]
            tuples = np.array(list(itertools.combinations(range(min(count, len(self.pool))), size)))
            scores = np.array(
                [agreements(ranks, tuples, np.array(bits), self.sample.labels) for bits in resolutions]
            )
            if scores.max() > most_agreed:
                most_agreed = scores.max()
                resolution, index = np.unravel_index(scores.argmax(), scores.shape)
                shape = tuple(2 ** min(bits, 6) for bits in resolutions[resolution])
                self._offer(quantile_grid(self.pool[tuples[index]], shape, self.sample))
            if self.settled:
                return

    def _extend(self) -> None:
        """Add or swap axes while that lowers the cost."""
        for _ in range(2 * self.limits.axes):
            if self.settled or not self.best.n_axes:
                return
            grid = self.best
            bases = [grid] if grid.n_axes < self.limits.axes else []
            if grid.n_axes > 1:
                bases.append(min(map(grid.without_axis, range(grid.n_axes)), key=self._cost))
            if not any(self._offer(self._with_next_axis(base)) for base in bases):
                return

    def _with_next_axis(self, grid: Grid) -> Grid:
        cloud = Cloud(self.sample, grid.cells(grid.project(self.sample.points)))
        starts = np.vstack([cloud.mean_directions(2), cloud.spread_directions(1)])
        found = cloud.climb(np.vstack([starts, cloud.flatten(starts, 8)]), FROM_AFAR[1:] + FROM_NEARBY[1:])
        directions = np.vstack([starts[:1], found, self.pool[:16]])
        told = cloud.likelihoods(directions, 0.05) - cloud.by_cell().likelihoods(directions, 0.05)
        grids = [
            recut(
                grid.with_axis(grid.n_axes, direction, np.empty(0)),
                grid.n_axes,
                self.sample,
                self.limits.cells,
                48,
            )
            for direction in distinct(directions[np.argsort(-told, kind="stable")], 4)
        ]
        return min(grids, key=self._cost)

    def _cost(self, grid: Grid) -> float:
        return cost(grid, self.sample)

    def _offer(self, grid: Grid) -> bool:
        """Refine a grid, and keep it if it is the cheapest yet."""
        grid, price = self._refined(grid)
        while grid.n_axes > 1 and price < self.least_cost:
            smaller = min(map(grid.without_axis, range(grid.n_axes)), key=self._cost)
            if self._cost(smaller) > 1.5 * price + 0.05 * self.sample.total:
                break
            smaller, smaller_price = self._refined(smaller)
            if smaller_price > price:
                break
            grid, price = smaller, smaller_price
        improved = price < 0.98 * self.least_cost
        if price < self.least_cost:
            self.best, self.least_cost = grid, price
            self.settled = is_settled(grid.labelled(self.sample), self.sample)
        return improved

    def _refined(self, grid: Grid) -> tuple[Grid, float]:
        grid = recut_all(grid, self.sample, self.limits)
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
