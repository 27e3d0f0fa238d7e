"""The cheapest grid so far: each one offered is refined, and kept if it wins."""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.costs import PRICE_PER_WEIGHT, LabelCost
from sepcore._fit.common.grids.cuts import recut_all
from sepcore._fit.common.grids.directions import SAME_DIRECTION, SAME_GAPS
from sepcore._fit.common.grids.gaps import axes_with_gaps, is_settled
from sepcore._fit.common.grids.grid import Grid, Limits, prune
from sepcore._fit.common.grids.polish import polish
from sepcore._fit.common.grids.problem import NEGLIGIBLE
from sepcore._fit.common.grids.sample import Sample

# Polishing alone gains a few percent, so only a larger fall in price shows a new axis.
CLEARLY_CHEAPER = 0.92
# A grid without gaps that saves under this share of what the best one saves is too far behind to refine.
PROMISING = 0.7
# A direction that is a little off grows cuts that patch it up, and then hold it where it is. Such a cut
# puts right less than this share of an interval's rows.
PATCH = 0.15
# With a smaller share of its cells filled, a grid's axes may run askew through a smaller one.
FILLED = 0.9


class BestGrid:
    """Only `offer` changes it. Once it is `settled`, there is nothing left to find."""

    def __init__(self, sample: Sample, limits: Limits) -> None:
        self.sample, self.limits, self.cost = sample, limits, LabelCost(sample)
        self.grid, self.settled = Grid.uncut(np.empty((0, sample.n_features))), False
        self.least_price = self.price_uncut = self.cost(self.grid)
        self.tried: list[np.ndarray] = []

    def _recut(self, grid: Grid) -> Grid:
        return recut_all(grid, self.cost, self.limits.cells).without_idle_axes()

    def price(self, grid: Grid) -> float:
        """The description length. An axis with gaps is plain to see without the labels, and comes free."""
        refund = PRICE_PER_WEIGHT * (self.sample.n_features - 1) * axes_with_gaps(grid, self.sample)
        return self.cost(grid) - refund

    def offer(self, grid: Grid) -> bool:
        """Refine a grid, and keep it if it is the cheapest yet. Returns whether it was clearly so."""
        grid = self._recut(grid)
        if not self._is_promising(grid):
            return False
        self.tried.append(grid.directions)
        grid, price = self._refined(grid)
        while grid.n_axes > 1 and price < self.least_price:
            smaller = min(map(grid.without_axis, range(grid.n_axes)), key=self.price)
            smaller, smaller_price = self._refined(self._recut(smaller))
            if smaller_price > price:
                break
            grid, price = smaller, smaller_price
        improved = price < CLEARLY_CHEAPER * self.least_price
        if price < self.least_price:
            self.grid, self.least_price = grid, price
            filled = grid.counts(self.sample).any(axis=-1).mean()
            self.settled = filled > FILLED and is_settled(grid, self.sample)
        return improved

    def _is_promising(self, grid: Grid) -> bool:
        """Refining is the costly step: spare it grids far behind the best, and those tried already."""
        price = self.price(grid)
        if not grid.n_axes or price < (1 - NEGLIGIBLE) * self.least_price:
            return grid.n_axes > 0
        gapped = axes_with_gaps(grid, self.sample) > 0
        if not gapped and self.price_uncut - price < PROMISING * (self.price_uncut - self.least_price):
            return False
        alike = SAME_GAPS if gapped else SAME_DIRECTION
        return not any(
            len(earlier) == grid.n_axes and np.abs(earlier @ grid.directions.T).max(axis=0).min() > alike
            for earlier in self.tried
        )

    def _refined(self, grid: Grid) -> tuple[Grid, float]:
        price = self.price(grid)
        while True:
            bare = prune(grid, self.sample, self.limits.cells, share=PATCH).without_idle_axes()
            before = price
            for start in (bare, grid) if bare.shape != grid.shape else (grid,):
                trial = self._recut(polish(start, self.sample))
                if (trial_price := self.price(trial)) < price:
                    grid, price = trial, trial_price
                    break
            if before - price <= NEGLIGIBLE * abs(before):
                return grid, price
