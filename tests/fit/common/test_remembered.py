import numpy as np
import pytest

from sepcore._fit.common.remembered import feature_range

BULK = np.random.default_rng(0).normal(size=1000)


def range_of(extra, labels=None, weights=None):
    return feature_range(np.r_[BULK, extra][:, None], weights, labels)[0].tolist()


@pytest.mark.parametrize(
    "extra", [[], [30], [1e308, -1e308], [999999999] * 500, [-9999] * 3 + [50], np.geomspace(40, 1e4, 12)]
)
def test_glitches_and_no_data_codes_are_set_aside(extra):
    assert range_of(extra) == [BULK.min(), BULK.max()]


def test_a_far_level_is_kept_and_a_glitch_beyond_it_is_not():
    assert range_of([*np.linspace(500, 503, 8), 1e6]) == [BULK.min(), 503]


def test_a_far_class_is_kept():
    assert range_of([-500, -501], np.repeat([0, 1], [1000, 2])) == [-501, BULK.max()]


def test_a_rare_flag_is_kept():
    assert feature_range(np.eye(500, 1)).tolist() == [[0, 1]]


def test_a_row_without_weight_is_no_row():
    assert range_of([5], weights=np.r_[np.ones(1000), 0]) == [BULK.min(), BULK.max()]
