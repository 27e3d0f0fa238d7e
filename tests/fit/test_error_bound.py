import numpy as np
import pytest
from scipy.stats import binom

from sepcore import Partition, build_network, error_bound

P = Partition([1], [-np.inf, 0, np.inf], ["a", "b"], 0.1)


def rows(errors, count):
    return np.ones(count), np.where(np.arange(count) < errors, "a", "b")


@pytest.mark.parametrize(
    ("errors", "count", "confidence"), [(0, 1, 0.5), (0, 1000, 0.95), (7, 200, 0.999), (9, 10, 0.9)]
)
def test_at_the_bound_so_few_errors_are_just_unlikely_enough(errors, count, confidence):
    bound = error_bound(P, *rows(errors, count), confidence)
    assert binom.cdf(errors, count, bound) == pytest.approx(1 - confidence)


def test_nothing_is_proved_by_no_rows_or_only_wrong_ones():
    assert error_bound(P, *rows(0, 0)) == error_bound(P, *rows(5, 5)) == 1
    assert error_bound(P, [1, 2], ["unseen", "unseen"]) == 1


def test_a_network_classifies_with_its_partition():
    p = Partition([1], [0, 1, 2], [0, 1], 0.1)
    assert error_bound(build_network(p), [-50, 1, 50], [0, 1, 1]) == pytest.approx(1 - 0.05 ** (1 / 3))


def test_bad_input():
    for confidence in (0, 1, 95, np.nan):
        with pytest.raises(ValueError, match="confidence is"):
            error_bound(P, *rows(0, 3), confidence)
    with pytest.raises(ValueError, match=r"y_test has shape \(1,\); expected \(2,\)"):
        error_bound(P, [1, 2], ["a"])
    with pytest.raises(TypeError, match="y_test holds numbers"):
        error_bound(P, [1, 2], [0, 1])
    with pytest.raises(TypeError, match="expected a Partition or a Network"):
        error_bound("model.json", [1], ["a"])
