"""What the cut search minimises: a description length, in nats."""

from __future__ import annotations

import functools
import math
from typing import Protocol

import numpy as np
from scipy.special import gammaln

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import Sample
from sepcore._kernels.fit.cutting import DirichletCost, IntervalCost

# Under one row, shared among the classes, so that pure cells are expected.
PRIOR_PER_CELL = 0.6
# A direction's weights need only be stated roughly: about two bits each.
PRICE_PER_WEIGHT = 1.5
# Naming a gap among n takes log n nats; neighbouring gaps do almost as well, so a cut pays this share.
CUT_PRICE_SHARE = 0.8
# Repeats of a row add no new gaps, so they raise that n by at most this factor.
MOST_REPEATS = 4


class Cost(Protocol):
    """All that the cut search knows of the rows. `order` sorts them along the axis being cut."""

    points: np.ndarray
    cut_price: float

    def __call__(self, grid: Grid) -> float: ...

    def likely_gaps(self, order: np.ndarray) -> np.ndarray:
        """Gaps to try besides the widest; gap i lies between the rows order[i] and order[i + 1]."""

    def of_bins(
        self, order: np.ndarray, edges: np.ndarray, groups: np.ndarray, n_groups: int
    ) -> IntervalCost:
        """For runs of the bins order[edges[i]:edges[i + 1]]; `groups` are the cells of the other axes."""


class LabelCost:
    """The labels under a Dirichlet-multinomial model in each cell, and a price for each cut and weight."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.points, self.prior = sample, sample.points, PRIOR_PER_CELL / sample.n_classes
        self.cut_price = CUT_PRICE_SHARE * math.log(1 + min(sample.total, MOST_REPEATS * len(sample)))

    def __call__(self, grid: Grid) -> float:
        counts = grid.counts(self.sample)
        cells = gammaln(counts.sum(axis=-1) + PRIOR_PER_CELL) - gammaln(PRIOR_PER_CELL)
        labels = float(cells.sum() - (gammaln(counts[counts > 0] + self.prior) - gammaln(self.prior)).sum())
        return labels + grid.n_cuts * self.cut_price + PRICE_PER_WEIGHT * grid.n_weights

    def likely_gaps(self, order: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.diff(self.sample.labels[order]))

    def of_bins(
        self, order: np.ndarray, edges: np.ndarray, groups: np.ndarray, n_groups: int
    ) -> IntervalCost:
        rows, tables = self.sample, dirichlet_tables(self.sample.n_classes)
        return DirichletCost(
            order, edges, groups, rows.labels, rows.weights, n_groups, rows.n_classes, *tables
        )


def dirichlet_tables(n_classes: int) -> tuple[float, np.ndarray, np.ndarray]:
    """Each class's prior, and the kernels' tables for a class and for a cell."""
    prior = PRIOR_PER_CELL / n_classes
    return prior, _log_rising_factorials(prior), _log_rising_factorials(PRIOR_PER_CELL)


@functools.lru_cache(maxsize=8)
def _log_rising_factorials(prior: float) -> np.ndarray:
    return gammaln(prior + np.arange(2**15)) - gammaln(prior)
