import itertools

import numpy as np
import pytest
from scipy import integrate
from scipy.special import ndtr

import sepcore
from sepcore import Partition, mixture_error

INF = np.inf


def pam(order):
    """The levels ±1, ±3, ... and the boundaries between them."""
    return np.arange(1.0 - order, order, 2), np.r_[-INF, np.arange(2.0 - order, order - 1, 2), INF]


def close(value, relative=1e-6):
    return pytest.approx(value, rel=relative, abs=0)


@pytest.mark.parametrize("order", [2, 8])
@pytest.mark.parametrize("distance", [0.5, 3, 8])
def test_pam_has_the_textbook_symbol_error_rate(order, distance):
    levels, boundaries = pam(order)
    p = Partition([1], boundaries, range(order), 0.1)
    result = mixture_error(p, levels, np.full(order, distance**-2.0), np.arange(order))
    assert result.error == close(2 * (1 - 1 / order) * ndtr(-distance))


@pytest.mark.parametrize("distance", [1, 4, 8])
def test_square_qam_has_the_textbook_symbol_error_rate_in_any_coordinates(distance):
    levels, boundaries = pam(4)
    mixing = np.array([[2.0, 1.0], [-0.5, 3.0]])
    p = Partition(np.linalg.inv(mixing).T, [boundaries] * 2, np.arange(16).reshape(4, 4), 0.1)
    means = np.array(list(itertools.product(levels, levels))) @ mixing
    per_axis = 1.5 * ndtr(-distance)
    result = mixture_error(p, means, [mixing.T @ mixing / distance**2] * 16, np.arange(16))
    assert result.error == close(2 * per_axis - per_axis**2)


def upper_orthant(h, k, rho):
    """P(x > h, y > k) by Plackett's formula, which shares nothing with the method under test."""

    def slope(angle):
        return np.exp(-(h * h - 2 * h * k * np.sin(angle) + k * k) / (2 * np.cos(angle) ** 2)) / (2 * np.pi)

    if rho >= 0:
        return ndtr(-h) * ndtr(-k) + integrate.quad(slope, 0, np.arcsin(rho), epsabs=0, epsrel=1e-11)[0]
    return integrate.quad(slope, -np.pi / 2, np.arcsin(rho), epsabs=0, epsrel=1e-11)[0]


@pytest.mark.parametrize(
    ("h", "k", "rho"),
    [
        (0.3, 1, 0.5),
        (5, 6, 0.3),
        (7.5, 7, 0.89),
        (7.9, 7.9, 0.91),
        (6, 6, 0.999999),
        (2, 2.5, -0.8),
        (1, 0.2, -0.98),
    ],
)
def test_a_correlated_corner_keeps_its_relative_accuracy(h, k, rho):
    p = Partition(np.eye(2), [[-INF, h, INF], [-INF, k, INF]], [[0, 0], [0, 1]], 0.1)
    assert mixture_error(p, [[0, 0]], [[[1, rho], [rho, 1]]], [0]).error == close(upper_orthant(h, k, rho))


@pytest.mark.parametrize("rho", [0.4, 0.97])
def test_mass_outside_a_correlated_support(rho):
    p = Partition(np.eye(2), [[-INF, 8], [-INF, 7.5]], [[0]], 0.5)
    result = mixture_error(p, [[0, 0]], [[[1, rho], [rho, 1]]], [0])
    assert result.error == 0
    assert result.outside_support == close(ndtr(-7.5) + ndtr(-7) - upper_orthant(7.5, 7, rho))


def test_singular_covariances():
    p = Partition(np.eye(2), [[-INF, 1, INF], [-INF, 7, INF]], [[0, 0], [0, 1]], 0.25)
    assert mixture_error(p, [[0, 0]], [np.ones((2, 2))], [0]).error == close(ndtr(-7))
    assert mixture_error(p, [[0, 0]], [[[1, -1], [-1, 1]]], [0]).error == 0
    on_a_cut = mixture_error(p, [[1, 0]], [np.diag([0, 1])], [0])
    assert (on_a_cut.error, on_a_cut.outside_support) == (close(ndtr(-7)), 1)
    points = mixture_error(p, [[2, 8], [0, 8]], np.zeros((2, 2, 2)), [1, 1], [3, 1])
    assert (points.error, points.outside_support) == (0.25, 0)


def test_three_independent_axes_and_three_in_a_plane_are_computed_in_full():
    halves = [[-INF, 0, INF]] * 3
    labels = np.arange(8).reshape(2, 2, 2)
    result = mixture_error(Partition(np.eye(3), halves, labels, 1), [[8, 8, 8]], [np.eye(3)], [7])
    assert (result.error, result.outside_support) == (close(3 * ndtr(-8)), close(3 * (ndtr(-7) - ndtr(-9))))
    # The cell is a wedge of 45 degrees.
    wedge = Partition([[1, 0], [0, 1], [1, -1]], halves, labels, 1)
    assert mixture_error(wedge, [[0, 0]], [np.eye(2)], [7]).error == close(7 / 8)


@pytest.mark.parametrize(
    ("n", "edge", "accuracy"), [(3, 0, 2e-3), (4, 2, 2e-3), (3, 5, 2e-2), (4, 7.5, 3e-2)]
)
def test_quasi_monte_carlo_meets_its_stated_accuracy(n, edge, accuracy):
    def any_above(common):
        """With correlations of 1/2, the axes are independent given a common term."""
        below = np.log1p(-min(ndtr(common - edge * 2**0.5), 1 - 1e-16))
        return -np.expm1(n * below) * np.exp(-(common**2) / 2) / np.sqrt(2 * np.pi)

    p = Partition(np.eye(n), [[-INF, edge, INF]] * n, np.arange(2**n).reshape((2,) * n), 0.1)
    arguments = p, [np.zeros(n)], [(np.eye(n) + 1) / 2], [0]
    assert mixture_error(*arguments).error == close(integrate.quad(any_above, -9, 14, epsabs=0)[0], accuracy)
    assert mixture_error(*arguments) == mixture_error(*arguments)


@pytest.mark.parametrize("shape", [(5,), (4, 3), (3, 2, 3)])
def test_both_figures_agree_with_sampling(shape):
    rng = np.random.default_rng(len(shape))
    means, labels, p = sepcore.make_separable(3, shape=shape, n_features=4, n_classes=3, seed=rng)
    roots = 0.3 * rng.standard_normal((3, 4, 4))
    chosen = rng.choice(3, 400_000, p=[0.5, 0.3, 0.2])
    X = means[chosen] + np.einsum("nij,nj->ni", roots[chosen], rng.standard_normal((len(chosen), 4)))
    result = mixture_error(
        sepcore.build_network(p), means, roots @ roots.transpose(0, 2, 1), labels, [5, 3, 2]
    )
    assert result.error == pytest.approx(np.mean(p.predict(X) != labels[chosen]), abs=0.003)
    assert result.outside_support == pytest.approx(1 - p.contains(X).mean(), abs=0.003)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"means": [[0, 0], [np.nan, 1]]}, r"means\[1, 0\] is nan"),
        ({"covariances": [np.eye(2)]}, r"covariances has shape \(1, 2, 2\); expected \(2, 2, 2\)"),
        ({"covariances": [np.eye(2), [[1, 2], [2, 1]]]}, r"covariances\[1\] is not positive semi-definite"),
        ({"covariances": [[[1e12, 2], [2, 1e-12]], np.eye(2)]}, r"covariances\[0\] is not positive semi"),
        ({"covariances": [np.diag([1, -1e-3]), np.eye(2)]}, r"covariances\[0\] is not positive semi"),
        ({"covariances": [np.eye(2), [[1, 0.5], [0, 1]]]}, r"covariances\[1\] is not symmetric"),
        ({"labels": [0]}, r"labels has shape \(1,\); expected \(2,\)"),
        ({"weights": [1, -1]}, r"weights\[1\] is -1"),
        ({"weights": [0, 0]}, "weights is zero at every position"),
    ],
)
def test_a_bad_mixture_is_refused_by_name_and_position(change, message):
    mixture = {"means": [[0, 0], [1, 1]], "covariances": [np.eye(2)] * 2, "labels": [0, 1]} | change
    with pytest.raises(ValueError, match=message):
        mixture_error(Partition([1, 0], [-INF, 0, INF], [0, 1], 0.1), **mixture)
    with pytest.raises(ValueError, match=message):
        sepcore.fit_mixture(**mixture)


def test_a_mixture_must_match_the_partition():
    p = Partition([1, 0], [-INF, 0, INF], [0, 1], 0.1)
    with pytest.raises(ValueError, match=r"means has shape \(1, 1\); expected \(q, 2\)"):
        mixture_error(p, [0], [1], [0])
    with pytest.raises(TypeError, match="labels holds strings"):
        mixture_error(p, [[0, 0]], [np.eye(2)], ["0"])
