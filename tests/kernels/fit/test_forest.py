import numpy as np
import pytest

from sepcore._kernels.fit.forest import Voter

pytestmark = pytest.mark.kernels


def votes(columns, labels, weights, queries, least_rows=2):
    found = np.zeros((queries.shape[1], 3))
    voter = Voter(np.float32(columns), np.intc(labels), weights, np.float32(queries), found, 2, least_rows, 1)
    voter.vote(np.arange(len(labels)), np.arange(len(found)))
    return found


@pytest.mark.parametrize("n_features", [1, 5])
@pytest.mark.parametrize("n_rows", [1, 2, 3, 200])
def test_a_full_tree_recalls_its_rows(n_features, n_rows):
    rng = np.random.default_rng(n_rows)
    columns, labels = rng.normal(size=(n_features, n_rows)), rng.integers(3, size=n_rows)
    assert np.array_equal(votes(columns, labels, rng.uniform(1, 2, n_rows), columns), np.eye(3)[labels])


@pytest.mark.parametrize(("column", "least_rows"), [([7, 7, 7, 7], 2), ([1, 2, 3, 4], 5)])
@pytest.mark.parametrize("n_queries", [0, 3])
def test_rows_that_stay_together_vote_by_weight(column, least_rows, n_queries):
    found = votes([column], [0, 2, 2, 0], np.array([1.0, 2, 4, 1]), np.zeros((1, n_queries)), least_rows)
    assert found.tolist() == [[0.25, 0, 0.75]] * n_queries


def test_every_query_gets_one_vote_at_the_greatest_depth():
    columns = 2.0 ** np.arange(-120, 120)[None]
    found = votes(
        columns, np.arange(240) % 2, np.ones(240), np.hstack([columns, [[np.inf, -np.inf, np.nan]]])
    )
    assert found.sum(axis=1) == pytest.approx(1)
    assert found[0].max() < 1 and found[239].tolist() == [0, 1, 0]
