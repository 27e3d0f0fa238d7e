import itertools

import numpy as np
import pytest
from scipy import stats

from sepcore._kernels.fit.cutting import cheapest_cuts
from sepcore._kernels.fit.valleys import Density, Histogram, SortedRows, StepCost, contrast, level_sums

pytestmark = pytest.mark.kernels


def test_contrast_is_a_binomial_likelihood_ratio():
    expected = stats.binom.logpmf(5, 45, 5 / 45) - stats.binom.logpmf(5, 45, 3 / 5)
    assert contrast(40, 2, 5, 3) == pytest.approx(expected)
    assert contrast(5, 3, 40, 2) == contrast(5, 3, 0, 0) == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_histogram_is_the_likeliest_of_all(seed):
    rng = np.random.default_rng(seed)
    x, below = np.cumsum(rng.random(9)), np.cumsum(rng.integers(1, 30, 9)).astype(float)

    def cost(starts):
        rows, widths = np.diff(below[[0, *starts, 8]]), np.diff(x[[0, *starts, 8]])
        return rows @ np.log(widths / rows) + 2 * len(starts)

    every = itertools.chain.from_iterable(itertools.combinations(range(1, 8), size) for size in range(8))
    assert tuple(cheapest_cuts(StepCost(x, below), 2)) == min(every, key=cost)


def test_the_clearest_valley_takes_in_all_thin_bins():
    below = np.cumsum([0.0, 1, 100, 100, 2, 1, 2, 50, 1])
    evidence, windows = Histogram(np.arange(9.0), below, np.zeros(9)).clearest(0, 4, 8)
    assert windows == (1, 3, 3, 6, 6, 7)
    assert evidence == pytest.approx(contrast(50, 1, 5, 3) - np.log(257 / 50 * 53 / 50))
    assert Histogram(np.arange(9.0), below, np.full(9, 0.2)).clearest(0, 4, 8)[0] < evidence


def test_the_lowest_point_of_a_parabola():
    x = np.linspace(-3, 3, 6001)
    assert Density(x, (x - 0.3) ** 3 + x).lowest_point(-1, 1) == pytest.approx(0.3, abs=1e-3)


def test_following_cuts_with_an_empty_interval():
    z = np.concatenate([np.linspace(start, start + 1, 101) for start in (0, 2, 6)])
    counts, medians, valleys, contrasts = SortedRows(z, 0.0).follow(np.array([1.1, 4, 5]))
    assert counts.tolist() == [101, 101, 0, 101] and medians.tolist() == [0.5, 2.5, 0, 6.5]
    assert valleys[1] == pytest.approx(1.5) and contrasts[1] > 30 and not contrasts[2:].any()
    assert SortedRows(z, 0.0).contrast_within(-1, 4) > 30 > 1 > SortedRows(z, 0.0).contrast_within(-1, 1.5)
    assert SortedRows(z, 0.0).rows_near(np.array([1.0, 6.0]), 0.055) == 12


def test_level_sums():
    columns, cuts = np.random.default_rng(0).normal(size=(3, 200)), np.array([-0.5, 0.5])
    near = np.abs(np.abs(columns[0]) - 0.5) < 0.1
    expected = [np.bincount(np.digitize(columns[0], cuts), w) for w in (*columns, np.ones(200), near)]
    np.testing.assert_allclose(level_sums(columns, columns[0], cuts, 0.1).T, expected)
