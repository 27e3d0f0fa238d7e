"""The constructions keep the paper's promises."""

import copy
import math
import pickle

import numpy as np
import oracles
import pytest

from sepcore import Partition, build_network, make_separable


def support_edges(p, rng, n_rows=2000):
    """Rows just inside the support's corners, where the error is largest."""
    z = []
    for b, margin in zip(p.boundaries, p.margin * (1 + 1e-9), strict=True):
        z.append(rng.choice(np.concatenate([b[:-1] + margin, b[1:] - margin]), n_rows))
    return np.column_stack(z) @ p.projections


@pytest.mark.parametrize("epsilon", [None, 10.0, 0.01, 1e-9])
@pytest.mark.parametrize("m", [None, 1, 4])
@pytest.mark.parametrize("shape", [1, 2, 20, (1, 5), (5, 1), (4, 6), (3, 2, 4)])
def test_within_epsilon_on_the_support(shape, m, epsilon):
    rng = np.random.default_rng(0)
    p = make_separable(0, shape=shape, n_features=4, seed=0)[2]
    codes = None if m is None else rng.normal(size=(len(p.classes), m)) * 10
    net, X = build_network(p, epsilon, codes=codes), support_edges(p, rng)
    assert p.contains(X).all()
    wanted = (np.eye(len(p.classes)) if m is None else codes)[p.predict(X)]
    # With one interval the paper's bound is sharp, so the output's own last bits show.
    rounding = 2.0**-50 * np.abs(wanted).max() if shape == 1 else 0
    assert np.abs(net(X) - wanted).max() <= net.epsilon + rounding


@pytest.mark.parametrize(("epsilon", "scale"), [(0.5, 25.3759), (0.01, 64.4961), (1e-6, 156.5995)])
def test_the_scale_uses_the_natural_logarithm(epsilon, scale):
    p = Partition([1.0], np.arange(21), np.arange(20), 0.1)
    assert build_network(p, epsilon).scale == pytest.approx(scale, abs=1e-4)


@pytest.mark.parametrize("codes", [np.eye(3), [[1.5, 0], [-2, 1], [7, 7]]])
def test_the_scale_with_repeated_labels(codes):
    labels = [0, 0, 2, 1, 2, 1, 1, 0]
    p = Partition([1.0], np.arange(9), labels, 0.2)
    expected = pytest.approx(oracles.paper_scale(np.array(codes)[labels], 0.2, 0.1))
    assert build_network(p, 0.1, codes=codes).scale == expected
    assert len(codes[0]) == 2 or build_network(p, 0.1).scale == expected


def test_theorem_2_is_theorem_1_on_the_flattened_grid():
    p = make_separable(0, shape=(3, 4), n_classes=5, seed=0)[2]
    expected = oracles.paper_scale(np.eye(5)[p.labels.ravel()], 1 / (4 * math.sqrt(2)), 0.5)
    assert build_network(p).scale == pytest.approx(expected)


def test_the_lemma_gives_the_flat_index_within_a_quarter():
    p = make_separable(0, shape=(3, 5, 4), n_features=3, seed=0)[2]
    X = support_edges(p, np.random.default_rng(0))
    (w1, b1, _), (w2, b2, _) = build_network(p).layers[:2]
    shares = (0.5 + 0.5 * np.tanh((X @ w1 + b1) / 2)) @ w2 + b2
    assert np.abs(shares.sum(axis=1) - p.assign(X)).max() <= 0.25


def test_parameter_counts():
    slabs = build_network(make_separable(0, shape=20, n_features=2, seed=0)[2])
    grid = build_network(make_separable(0, shape=(16, 8), n_features=8, n_classes=10, seed=0)[2])
    assert (slabs.depth, slabs.n_parameters) == (2, 2 + 21 * 20)
    assert (grid.depth, grid.n_parameters) == (4, 2 * 9 + 2 * 24 + 11 * 128)
    assert [w.shape for w, _, _ in grid.layers] == [(8, 24), (24, 2), (2, 128), (128, 10)]


@pytest.mark.parametrize("codes", [[[0.0]], [[1e-300]], [[0.5]], None])
def test_one_class_gets_a_positive_scale(codes):
    net = build_network(Partition([1.0], [0, 1], ["only"], 0.1), codes=codes)
    assert net.epsilon == 0.5 and 0 < net.scale < math.inf
    assert net.predict([-5, 0.5]).tolist() == ["only", "only"]


def test_an_infinite_first_boundary_is_a_bias():
    (w1, b1, _), (w2, b2, _) = build_network(
        Partition([2.0], [-np.inf, 1, np.inf], [1, 0], 0.1), scale=3
    ).layers
    assert [w1.tolist(), b1.tolist(), w2.tolist(), b2.tolist()] == [
        [[0, 6]],
        [0, -3],
        [[0, 0], [1, -1]],
        [0, 1],
    ]


def test_a_million_classes():
    k = 10**6
    p = Partition([1.0], np.arange(k + 1), np.arange(k), 0.1)
    x = np.array([0.5, 123456.2, k - 0.5])
    net = build_network(p)
    assert net.codes is None and net.predict(x).tolist() == [0, 123456, k - 1]
    assert net(x).argmax(axis=1).tolist() == [0, 123456, k - 1]
    assert build_network(p, codes=np.arange(k)[:, None]).predict(x).tolist() == [0, 123456, k - 1]
    with pytest.raises(ValueError, match=r"dense form.*limit"):
        _ = net.layers


def test_networks_are_immutable_values(abc):
    net = build_network(abc, 0.1, codes=[[0], [1], [5]])
    assert pickle.loads(pickle.dumps(net)) == copy.deepcopy(net) == net != build_network(abc, 0.1)
    assert len({net, copy.copy(net)}) == 1
    with pytest.raises(AttributeError, match="immutable"):
        net.scale = 1
    with pytest.raises(ValueError, match="read-only"):
        net.codes[0] = 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epsilon": 0}, "epsilon is 0"),
        ({"epsilon": -1.0}, "epsilon is -1"),
        ({"epsilon": math.nan}, "epsilon is nan"),
        ({"epsilon": "small"}, "epsilon is 'small'"),
        ({"scale": 0}, "scale is 0"),
        ({"scale": "steep"}, "scale is 'steep'"),
        ({"codes": [[0.0], [1], [-0.0]]}, r"codes\[0\] and codes\[2\] are duplicates"),
        ({"codes": [[0], [1]]}, r"codes has shape \(2, 1\); expected \(3, m\)"),
        ({"codes": [[0], [math.inf], [1]]}, r"codes\[1, 0\] is inf"),
        ({"codes": [[0], [-1e308], [1e308]]}, r"codes\[1, 0\].*limit"),
    ],
)
def test_bad_arguments(abc, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_network(abc, **arguments)


def test_overflow_is_refused():
    with pytest.raises(ValueError, match="scale overflows"):
        build_network(Partition([1.0], [0, 1, 2], [0, 1], 5e-324))
    with pytest.raises(ValueError, match="overflow float64"):
        _ = build_network(Partition([1.0], [0, 1e308, np.inf], [0, 1], 0.1)).layers
