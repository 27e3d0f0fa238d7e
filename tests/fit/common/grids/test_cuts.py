import itertools

import numpy as np
import pytest
from samples import checkerboard, sample_of

from sepcore._fit.common.grids.costs import LabelCost
from sepcore._fit.common.grids.cuts import recut, with_best_axis
from sepcore._fit.common.grids.gaps import axes_with_gaps
from sepcore._fit.common.grids.grid import Grid, prune
from sepcore._fit.common.grids.polish import polish
from sepcore._fit.common.grids.sample import unit
from sepcore._kernels.fit.cutting import IntervalCost

LINE = Grid.uncut(np.eye(1))
BOARD = Grid(np.eye(2, 3), (np.array([-0.5, 0.5]), np.zeros(1)))


@pytest.mark.parametrize("seed", range(8))
def test_recut_finds_the_cheapest_of_all_cuts(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers([8, 2], size=(120, 2))
    labels = (rng.integers(3, size=4)[points[:, 0] // 2] + points[:, 1] + (rng.random(120) < 0.1)) % 3
    cost, grid = LabelCost(sample_of(points, labels)), Grid(np.eye(2), (np.empty(0), np.array([0.5])))
    subsets = (np.flatnonzero(used) + 0.5 for used in itertools.product([0, 1], repeat=7))
    # The search leaves the price of a direction to its caller.
    least = min(cost(grid.with_axis(0, grid.directions[0], cuts)) for cuts in subsets if len(cuts))
    found = recut(grid, 0, cost, 100)
    assert cost(found) == pytest.approx(least) if found.shape[0] > 1 else cost(found) < least


def test_cuts_keep_to_the_limit_and_part_no_ties():
    cost = LabelCost(sample_of(np.arange(400), np.digitize(np.arange(400), [10, 200])))
    assert recut(LINE, 0, cost, 3).cuts[0].tolist() == [9.5, 199.5]
    assert recut(LINE, 0, cost, 2).cuts[0].tolist() == [199.5]
    ties = LabelCost(sample_of(1 + np.arange(100) * 1e-15, np.arange(100) >= 50))
    assert recut(LINE, 0, ties, 10).shape == (1,)


class Squares(IntervalCost):
    def __init__(self, z, edges):
        super().__init__(len(edges) - 1)
        self.z, self.edges = z, edges

    def ending_at(self, first, end):
        return [len(z := self.z[start : self.edges[end]]) * z.var() for start in self.edges[first:end]]


class SquaresCost:
    """One-dimensional k-means, which has no labels."""

    points, cut_price = np.array([[10.0], [0], [1], [11], [30], [31]]), 5.0

    def likely_gaps(self, order):
        return order[:0]

    def of_bins(self, order, edges, groups, n_groups):
        return Squares(self.points[order, 0], edges)


def test_a_cost_needs_no_labels():
    assert recut(LINE, 0, SquaresCost(), 10).cuts[0].tolist() == [5.5, 20.5]


def test_the_next_axis_completes_a_checkerboard():
    grid = with_best_axis(BOARD.without_axis(1), np.eye(3)[::-1], LabelCost(sample_of(*checkerboard())), 100)
    assert grid.shape == (3, 2) and np.array_equal(grid.directions, BOARD.directions)


def test_only_cuts_through_valleys_have_gaps_and_only_useful_ones_stay():
    sample, padded = sample_of(*checkerboard()), BOARD.with_axis(2, np.eye(3)[2], np.zeros(1))
    assert axes_with_gaps(padded, sample) == 2
    assert prune(padded, sample, 100).shape == (3, 2, 1)


def test_polish_turns_a_tilted_axis_back():
    sample, tilted = (
        sample_of(*checkerboard()),
        BOARD.with_axis(0, unit(np.array([1, 0, 0.25])), BOARD.cuts[0]),
    )
    assert tilted.labelled(sample).errors(sample) > 20
    assert polish(tilted, sample).errors(sample) == 0
