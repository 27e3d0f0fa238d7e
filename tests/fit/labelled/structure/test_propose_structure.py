import itertools

import numpy as np
import pytest
from samples import checkerboard, problem_of, sample_of

from sepcore._fit.labelled.structure.exact import exact_grid
from sepcore._fit.labelled.structure.propose import from_search


@pytest.mark.parametrize(("turning", "shape"), [(False, [1, 2, 3]), (True, [2, 3])])
def test_a_grid_with_gaps_ends_the_search(turning, shape):
    problem = problem_of(*checkerboard())
    found = from_search(problem, turning)
    assert found.exhaustive and sorted(found.rule.shape) == shape and found.rule.errors(problem.rows) == 0


@pytest.mark.parametrize("turning", [False, True])
def test_overlap_leaves_the_search_open_and_noise_is_not_proposed(turning):
    rng = np.random.default_rng(0)
    labels, noise = rng.integers(2, size=400), rng.normal(size=(400, 2))
    assert from_search(problem_of(noise, labels), turning) is None
    assert not from_search(problem_of(noise + [2, 0] * labels[:, None], labels), turning).exhaustive


def test_parity_lies_along_a_sum():
    bits = np.array(list(itertools.product([0, 1], repeat=4)))
    grid = from_search(problem_of(bits, bits.sum(axis=1) % 2), True).rule
    assert grid.shape == (5,) and np.abs(grid.directions) == pytest.approx(0.5)


@pytest.mark.parametrize("seed", range(4))
def test_an_exact_grid_has_no_cut_that_only_patches_another(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 24, (20_000, 2))
    assert exact_grid(sample_of(points, points.astype(int).sum(axis=1) % 2), 24 * 24).shape == (24, 24)


def test_there_is_no_exact_grid_for_noise_or_for_equal_rows_with_two_labels():
    rng = np.random.default_rng(0)
    assert exact_grid(sample_of(rng.random((2000, 2)), rng.integers(2, size=2000)), 256) is None
    assert exact_grid(sample_of([[0, 0], [0, 0], [1, 1]], [0, 1, 1]), 256) is None
