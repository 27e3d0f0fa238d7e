import numpy as np
import pytest
from scipy.stats import binom

from sepcore import Mixture, Partition, build_network, error_bound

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


def test_the_bound_is_for_the_model_that_is_given():
    # Within the margins, the flat index of a grid's network sweeps through unrelated cells.
    p = Partition(np.eye(2), [np.arange(9.0)] * 2, np.arange(64).reshape(8, 8), 0.4)
    X = np.random.default_rng(0).uniform(0, 8, (2000, 2))
    y, counts = p.predict(X), []
    for model in p, build_network(p), Mixture(X[:50], 1.0, y[:50]):
        counts.append(np.count_nonzero(model.predict(X) != y))
        assert binom.cdf(counts[-1], len(X), error_bound(model, X, y)) == pytest.approx(0.05)
    assert 0 == counts[0] < counts[1] < counts[2]


def test_bad_input():
    for confidence in (0, 1, 95, np.nan):
        with pytest.raises(ValueError, match="confidence is"):
            error_bound(P, *rows(0, 3), confidence)
    with pytest.raises(ValueError, match=r"y_test has shape \(1,\); expected \(2,\)"):
        error_bound(P, [1, 2], ["a"])
    with pytest.raises(TypeError, match="y_test holds numbers"):
        error_bound(P, [1, 2], [0, 1])
    with pytest.raises(TypeError, match="expected a Partition, a Network or a Mixture"):
        error_bound("model.json", [1], ["a"])
