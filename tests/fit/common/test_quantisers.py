import numpy as np
import pytest

from sepcore._fit.common.quantisers import column_steps, distinct_values

COLUMNS = {
    "continuous": (lambda x: x, 0),
    "single precision": (lambda x: x.astype("f4"), 0),
    "copied rows": (lambda x: np.repeat(x[:1000], 5), 0),
    "flag": (lambda x: x > 0, 0),
    "dead": (lambda x: 0 * x, 0),
    "whole": (np.round, 1),
    "few codes": (lambda x: (x / 40).round(), 1),
    "steps of 16": (lambda x: 16 * x.round() + 3, 16),
    "sums that round apart": (lambda x: 0.1 * x.round() + np.arange(5000) % 3 * 0.1, 0.1),
    "volts to three decimals": (lambda x: (0.00489 * x.round()).round(3), 0.005),
}


@pytest.mark.parametrize(("record", "step"), COLUMNS.values(), ids=COLUMNS)
def test_the_step_of_a_column(record, step):
    column = record(np.random.default_rng(0).normal(0, 30, 5000)).astype(float)
    assert column_steps(column[:, None]) == pytest.approx([step])


def test_weights_stand_for_repeats():
    values, counts = np.unique(np.random.default_rng(0).poisson(9, 1000) / 4, return_counts=True)
    assert column_steps(values[:, None], counts.astype(float)).tolist() == [0.25]


@pytest.mark.parametrize("share", [0, 0.05, 0.9])
def test_distinct_values_add_up_their_weights(share):
    rng = np.random.default_rng(0)
    values, weights = rng.integers(300, size=1000) / 7, 1 + 2.5 * (rng.random(1000) < share)
    expected, places = np.unique(values, return_inverse=True)
    np.testing.assert_equal(distinct_values(values, weights), (expected, np.bincount(places, weights)))
