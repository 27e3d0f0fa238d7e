import numpy as np
import pytest
from samples import problem_of
from scipy.special import ndtr

from sepcore._fit.labelled.smooth import propose

LABELS = np.arange(400) % 2
NOISE = np.random.default_rng(0).normal(size=(400, 2))
SHIFTED = NOISE + 1.5 * LABELS[:, None]


def test_two_gaussians_get_one_cut_with_the_bayes_error():
    (found,) = propose.in_any_direction(problem_of(SHIFTED, LABELS), np.inf)
    across, up = found.grid.directions[0]
    assert found.grid.shape == (2,) and found.wants_margin and across / up == pytest.approx(1, abs=0.3)
    assert found.expected_error == pytest.approx(ndtr(-0.75 * 2**0.5), abs=0.04)


def test_given_axes_stay_and_make_a_staircase():
    (found,) = propose.along_features(problem_of(SHIFTED, LABELS, cells=36), np.inf)
    assert np.array_equal(found.grid.directions, np.eye(2)) and 4 <= found.grid.n_cells <= 36
    assert not found.wants_margin and found.expected_error < 0.2


@pytest.mark.parametrize(("points", "to_beat"), [(NOISE, np.inf), (SHIFTED, 0.05)])
def test_nothing_is_proposed_for_noise_or_against_a_better_rival(points, to_beat):
    assert propose.in_any_direction(problem_of(points, LABELS), to_beat) == []
