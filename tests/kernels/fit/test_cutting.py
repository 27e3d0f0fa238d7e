"""The cut search against brute force, and its neighbours against NumPy."""

import itertools

import numpy as np
import pytest
from scipy.special import gammaln

from sepcore._kernels.fit import cutting

pytestmark = pytest.mark.kernels


def total(cost, cuts, n_bins, penalty):
    return sum(cost(*ends) for ends in itertools.pairwise([0, *cuts, n_bins])) + penalty * len(cuts)


def least_total(cost, n_bins, penalty):
    splits = (cuts for size in range(n_bins) for cuts in itertools.combinations(range(1, n_bins), size))
    return min(total(cost, cuts, n_bins, penalty) for cuts in splits)


class Tabled(cutting.IntervalCost):
    def __init__(self, table):
        super().__init__(len(table) - 1)
        self.table = table

    def ending_at(self, first, end):
        return self.table[first:end, end]


@pytest.mark.parametrize("table_size", [1, 4, 1000])
@pytest.mark.parametrize("seed", range(20))
def test_label_cuts_are_the_cheapest_of_all(seed, table_size):
    rng = np.random.default_rng(seed)
    n_bins, n_groups, n_classes, prior = 1 + seed % 9, 1 + seed % 2, 1 + seed % 4, 0.2
    edges = np.append(0, np.cumsum(rng.integers(1, 12, n_bins)))
    order, groups = rng.permutation(edges[-1]), rng.integers(n_groups, size=edges[-1])
    labels, weights = np.empty(edges[-1], np.intc), rng.integers(1, 4, edges[-1]) * 1.0
    labels[order] = (np.arange(edges[-1]) // 13 + (rng.random(edges[-1]) < 0.15)) % n_classes
    costs = np.zeros((n_bins + 1, n_bins + 1))
    for start, end in itertools.combinations(range(n_bins + 1), 2):
        rows, counts = order[edges[start] : edges[end]], np.zeros((n_groups, n_classes))
        np.add.at(counts, (groups[rows], labels[rows]), weights[rows])
        cells = gammaln(counts.sum(axis=1) + prior * n_classes) - gammaln(prior * n_classes)
        costs[start, end] = cells.sum() - (gammaln(counts + prior) - gammaln(prior)).sum()
    tables = [gammaln(a + np.arange(table_size)) - gammaln(a) for a in (prior, prior * n_classes)]
    cost = cutting.DirichletCost(order, edges, groups, labels, weights, n_groups, n_classes, prior, *tables)
    for penalty in (3.0, 8.0):
        found = total(costs.item, cutting.cheapest_cuts(cost, penalty), n_bins, penalty)
        assert found == pytest.approx(least_total(costs.item, n_bins, penalty), abs=1e-9)


@pytest.mark.parametrize("n_bins", range(1, 11))
def test_any_cost_gets_its_cheapest_cuts(n_bins):
    costs = np.random.default_rng(n_bins).normal(size=(n_bins + 1, n_bins + 1))
    found = total(costs.item, cutting.cheapest_cuts(Tabled(costs), 0.3), n_bins, 0.3)
    assert found == pytest.approx(least_total(costs.item, n_bins, 0.3))


def test_no_bins_need_no_cuts_and_a_failing_cost_is_heard():
    assert not len(cutting.cheapest_cuts(cutting.IntervalCost(0), 1.0))
    with pytest.raises(AttributeError, match="ending_at"):
        cutting.cheapest_cuts(cutting.IntervalCost(3), 1.0)


@pytest.mark.parametrize("n_cuts", [0, 1, 2, 3, 7, 8, 9, 100])
@pytest.mark.parametrize("n_rows", [0, 1, 200])
def test_locate_and_extremes(n_cuts, n_rows):
    rng = np.random.default_rng(n_cuts)
    cuts, z = np.sort(rng.integers(20, size=n_cuts)) * 1.0, rng.integers(-2, 22, n_rows) * 1.0
    intervals = cutting.locate(cuts, z)
    assert np.array_equal(intervals, np.searchsorted(cuts, z, side="right"))
    for interval, found in enumerate(cutting.interval_extremes(z, intervals, n_cuts + 1).T):
        rows = np.flatnonzero(intervals == interval)
        assert list(found) == ([rows[z[rows].argmin()], rows[z[rows].argmax()]] if len(rows) else [-1, -1])


@pytest.mark.parametrize("bits", [(1,), (8,), (3, 7), (4, 4, 4), (3, 3, 3, 3), (8, 8)])
@pytest.mark.parametrize("n_rows", [1, 17, 300])
def test_agreements(bits, n_rows):
    rng = np.random.default_rng(n_rows)
    ranks = rng.choice(np.array([0, 31, 32, 128, 255], np.uint8), (4, n_rows))
    labels, tuples = (
        rng.integers(3, size=n_rows, dtype=np.intc),
        list(itertools.combinations(range(4), len(bits))),
    )
    for axes, found in zip(
        tuples, cutting.agreements(ranks, np.array(tuples), np.array(bits), labels), strict=True
    ):
        last, expected = {}, 0
        for cell, label in zip(map(tuple, ranks[list(axes)].T >> 8 - np.array(bits)), labels, strict=True):
            expected += last.get(cell) == label
            last[cell] = label
        assert found == expected
