"""Small fits, so that the sanitizers see the kernels called as `fit` calls them."""

import numpy as np
import pytest

import sepcore

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("given", [False, True])
def test_a_grid(given):
    X, y, p = sepcore.make_separable(500, shape=(3, 2), n_features=3, seed=0)
    assert sepcore.fit(X, y, projections=p.projections if given else None).separable


def test_a_disc_needs_the_forest():
    X = np.random.default_rng(0).normal(size=(120, 2))
    assert sepcore.fit(X, np.hypot(*X.T) > 1.2, max_projections=2).training_error < 0.15


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_the_fewest_rows(n_rows):
    assert sepcore.fit(np.eye(n_rows), np.arange(n_rows)).separable
