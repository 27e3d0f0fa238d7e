import numpy as np
import pytest
from scipy import stats

from sepcore._kernels.fit.modes import clear_valleys, contrast

pytestmark = pytest.mark.kernels


def valleys(counts, rough=0.0, reach=0.0, least=4.6, most=99):
    x, below = np.arange(len(counts) + 1.0), np.r_[0.0, np.cumsum(counts)]
    return clear_valleys(x, below, *np.full((len(counts), 2), [rough, reach], float).T, least, most)


def test_contrast_is_a_binomial_likelihood_ratio():
    expected = stats.binom.logpmf(5, 45, 5 / 45) - stats.binom.logpmf(5, 45, 3 / 5)
    assert contrast(40, 2, 5, 3) == pytest.approx(expected)
    assert contrast(5, 3, 40, 2) == contrast(5, 3, 0, 0) == 0


def test_a_valley_takes_in_all_thin_bins():
    ((evidence, *edges),) = valleys([1, 100, 100, 2, 1, 2, 50, 1])
    assert edges == [1, 3, 3, 6, 6, 7] and 0 < contrast(50, 1, 5, 3) - evidence < 5


def test_the_clearest_valleys_are_kept():
    counts = [500, 500, 200, 500, 500, 5, 500, 500, 100, 500]
    assert [valleys(counts, most=most)[:, 3].tolist() for most in (0, 1, 2, 3)] == [
        [],
        [5],
        [5, 8],
        [2, 5, 8],
    ]


def test_rows_that_a_quantiser_may_have_moved_are_no_evidence():
    counts = [9000, 9000, 4500, 9000, 9000]
    assert [len(valleys(counts, *doubt)) for doubt in ((0, 1), (4500, 0), (4500, 1))] == [1, 1, 0]


def test_broad_valleys_are_found_nearly_as_often_as_by_the_dip_test():
    diptest = pytest.importorskip("diptest")
    rng, none = np.random.default_rng(0), np.zeros(299)
    samples = np.sort(rng.normal(3.5 * rng.integers(2, size=(300, 300))))
    ours = sum(len(clear_valleys(x, np.arange(300.0), none, none, np.log(100), 9)) for x in samples)
    assert ours >= 0.9 * sum(diptest.diptest(x)[1] < 0.01 for x in samples) > 100


@pytest.mark.parametrize("rate", [0.2, 0.05])
def test_a_flat_lump_is_cut_at_most_at_the_stated_rate(rate):
    samples, none = np.sort(np.random.default_rng(1).random((1500, 150))), np.zeros(149)
    cut = [len(clear_valleys(x, np.arange(150.0), none, none, -np.log(rate), 9)) > 0 for x in samples]
    assert rate / 3 < np.mean(cut) <= rate
