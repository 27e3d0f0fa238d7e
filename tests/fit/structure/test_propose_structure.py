import itertools

import numpy as np
import pytest
from samples import checkerboard, problem_of

from sepcore._fit.structure import propose


@pytest.mark.parametrize(
    ("proposer", "shape"), [(propose.along_features, [1, 2, 3]), (propose.in_any_direction, [2, 3])]
)
def test_a_grid_with_gaps_is_certain(proposer, shape):
    problem = problem_of(*checkerboard())
    (found,) = proposer(problem, np.inf)
    assert found.certain and sorted(found.grid.shape) == shape and found.grid.errors(problem.rows) == 0


@pytest.mark.parametrize("proposer", [propose.along_features, propose.in_any_direction])
def test_overlap_is_doubtful_and_noise_is_not_proposed(proposer):
    rng = np.random.default_rng(0)
    labels, noise = rng.integers(2, size=400), rng.normal(size=(400, 2))
    assert list(proposer(problem_of(noise, labels), np.inf)) == []
    problem = problem_of(noise + [2, 0] * labels[:, None], labels)
    (found,) = proposer(problem, np.inf)
    assert not found.certain and found.grid.errors(problem.rows) / 400 < found.expected_error < 0.25


def test_parity_lies_along_a_sum():
    bits = np.array(list(itertools.product([0, 1], repeat=4)))
    (found,) = propose.in_any_direction(problem_of(bits, bits.sum(axis=1) % 2), np.inf)
    assert found.grid.shape == (5,) and np.abs(found.grid.directions) == pytest.approx(0.5)
