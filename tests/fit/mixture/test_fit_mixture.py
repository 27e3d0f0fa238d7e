import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.special import ndtr

from sepcore import fit_mixture, mixture_error


def fitted(*mixture, **limits):
    p = fit_mixture(*mixture, **limits)
    return p, mixture_error(p, *mixture).error


def near(bayes):
    return pytest.approx(bayes, rel=1e-3, abs=0)


def disguised(means, covariances, n_features, seed=0):
    """The same mixture among noise features, skewed and moved."""
    rng = np.random.default_rng(seed)
    count, width = np.shape(means)
    padded = np.tile(np.eye(n_features), (count, 1, 1))
    padded[:, :width, :width] = covariances
    mixing = rng.standard_normal((n_features, n_features)) * 10 ** rng.uniform(-2, 2, n_features)
    return np.array(means) @ mixing[:width] + 50, mixing.T @ padded @ mixing


@pytest.mark.parametrize("distance", [0.3, 3, 7.9])
def test_two_classes_with_one_covariance(distance):
    means, covariances = disguised([[-distance], [distance]], 1, 12)
    p, error = fitted(means, covariances, ["a", "b"], [0.7, 0.3])
    cut = np.log(7 / 3) / (2 * distance)
    assert p.shape == (2,)
    assert error == near(0.7 * ndtr(-distance - cut) + 0.3 * ndtr(cut - distance))


@pytest.mark.parametrize("seed", range(6))
def test_any_mixture_along_one_direction(seed):
    rng = np.random.default_rng(seed)
    centres, spreads, weights = rng.uniform(-6, 6, 6), rng.uniform(0.1, 2, 6), rng.dirichlet(np.ones(6))
    labels = np.arange(6) % 3
    z = np.linspace(-25, 25, 200_001)
    densities = np.eye(3)[labels].T @ (
        weights[:, None] * stats.norm.pdf(z, centres[:, None], spreads[:, None])
    )
    bayes = integrate.trapezoid(densities.sum(axis=0) - densities.max(axis=0), z)
    p, error = fitted(*disguised(centres[:, None], spreads[:, None, None] ** 2, 3, seed), labels, weights)
    assert len(p.shape) == 1
    assert error == near(bayes)


def test_equal_means_differ_by_their_spread():
    p, error = fitted([[0, 0], [0, 0]], [np.eye(2), np.diag([1, 9])], [0, 1])
    cut = np.sqrt(np.log(3) * 9 / 4)
    assert p.labels.tolist() == [1, 0, 1]
    assert error == near(ndtr(-cut) + ndtr(cut / 3) - 0.5)


@pytest.mark.parametrize(("side", "distance"), [(2, 1), (4, 2), (4, 7.9), (8, 4)])
def test_square_qam(side, distance):
    means = list(itertools.product(2.0 * distance * np.arange(side), repeat=2))
    p, error = fitted(*disguised(means, np.eye(2), 4), np.arange(side**2))
    per_axis = 2 * (1 - 1 / side) * ndtr(-distance)
    assert p.shape == (side, side)
    assert error == near(2 * per_axis - per_axis**2)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("n", [2, 3, 4])
def test_parity_of_signs(n, seed):
    means = np.array(list(itertools.product([-1.5, 1.5], repeat=n)))
    p, error = fitted(*disguised(means, np.eye(n), 5, seed), means.prod(axis=1) > 0)
    assert p.shape == (2,) * n
    assert error == near((1 - (1 - 2 * ndtr(-1.5)) ** n) / 2)


@pytest.mark.parametrize(("order", "radius"), [(3, 1.5), (3, 8), (8, 5)])
def test_phase_shift_keying_has_craigs_error_rate(order, radius):
    angles = 2 * np.pi * np.arange(order) / order + 0.2
    means = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    exponent = (radius * np.sin(np.pi / order)) ** 2 / 2
    craig = integrate.quad(lambda t: np.exp(-exponent / np.sin(t) ** 2), 0, np.pi - np.pi / order, epsabs=0)[
        0
    ]
    assert fitted(means, [np.eye(2)] * order, np.arange(order))[1] == near(craig / np.pi)


def test_a_round_border_is_followed_closely():
    squared_radius = 2 * np.log(9) * 9 / 8
    bayes = (np.exp(-squared_radius / 2) + 1 - np.exp(-squared_radius / 18)) / 2
    assert bayes < fitted([[0, 0], [0, 0]], [np.eye(2), 9 * np.eye(2)], [0, 1])[1] < 1.01 * bayes


def test_with_two_cells_the_result_is_the_best_linear_rule():
    means, covariances = np.array([[0, 0], [3, 1]]), np.array([np.diag([1, 4]), [[2, 1], [1, 1]]])

    def linear_error(rule):
        direction = np.array([np.cos(rule[0]), np.sin(rule[0])])
        scores = (means @ direction - rule[1]) / np.sqrt(direction @ covariances @ direction)
        return ndtr(scores * [1, -1]).mean()

    p, error = fitted(means, covariances, [0, 1], max_cells=2)
    assert p.shape == (2,)
    assert error == near(optimize.minimize(linear_error, [0, 1]).fun)


def test_degenerate_mixtures():
    assert fitted([[0, 0], [1, 0], [2, 0]], np.zeros((3, 2, 2)), [0, 1, 0])[1] == 0
    assert fitted([[0, 0], [0.1, 1]], [np.diag([1, 0])] * 2, [0, 1])[1] < 1e-12
    assert fitted([0, 0], [0, 1], [0, 1])[1] < 1e-5
    p, error = fitted([[1, 2]] * 2, [np.eye(2)] * 2, ["a", "b"], [1, 3])
    assert (p.labels.tolist(), error) == (["b"], 0.25)
    p, error = fitted([0, 5], [1, 1], ["a", "b"], [1, 0])
    assert (p.labels.tolist(), p.classes.tolist(), error) == (["a"], ["a", "b"], 0)


def test_the_margin_leaves_about_one_percent_outside():
    mixture = [0, 6], [1, 1], [0, 1]
    assert 0.004 < mixture_error(fit_mixture(*mixture), *mixture).outside_support < 0.015


def test_a_wide_mixture_needs_little_memory_and_keeps_the_direction_that_matters():
    rng = np.random.default_rng(0)
    means = np.outer([0, 3], np.linalg.qr(rng.standard_normal((300, 1)))[0])
    covariances = [np.diag(rng.uniform(0.95, 1.05, 300)) for _ in means]
    tracemalloc.start()
    try:
        error = fitted(means, covariances, [0, 1])[1]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300e6 and error < 1.02 * ndtr(-1.5)
