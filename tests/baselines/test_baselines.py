import dataclasses
import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linprog

import sepcore
from sepcore.baselines import valavi_ramadge, zhang

BOTH = pytest.mark.parametrize("construct", [zhang, valavi_ramadge])


def run_layers(net, X):
    for weight, bias, activation in net.layers:
        X = X @ weight + bias
        X = np.maximum(X, 0) if activation == "relu" else X
    return X[:, 0]


@pytest.mark.parametrize("seed", range(4))
def test_zhang_is_exact_on_6000_rows_with_random_labels(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((6000, 5)), rng.integers(20, size=6000)
    tracemalloc.start()
    net = zhang(X, y, seed=seed)
    predicted = net.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(predicted, y)
    assert net.n_parameters == 2 * 6000 + 5
    assert peak < 6000**2 / 10
    np.testing.assert_allclose(run_layers(net, X[:300]), y[:300], atol=1e-3)


def test_zhang_solves_the_triangular_system():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 2)), rng.permutation(30)
    net = zhang(X, y)
    system = np.maximum((X @ net.projection)[:, None] - net.knots, 0)
    np.testing.assert_allclose(net.weights, np.linalg.solve(system, y), rtol=1e-6)


def test_zhang_generalises_only_along_the_true_direction():
    X, y, p = sepcore.make_separable(4000, n_features=10, seed=0)
    for projection, low, high in (None, 0, 0.2), (p.projections[0], 0.99, 1):
        net = zhang(X[:2000], y[:2000], projection=projection, seed=0)
        assert low <= np.mean(net.predict(X[2000:]) == y[2000:]) <= high


@BOTH
def test_predict_runs_the_weights(construct):
    X, y, _ = sepcore.make_separable(200, shape=6, n_features=3, seed=0)
    rng = np.random.default_rng(0)
    net, fresh = construct(X, y), rng.standard_normal((500, 3)) * 5
    altered = dataclasses.replace(net, weights=rng.standard_normal(len(net.weights)))
    for each in net, altered:
        outputs = run_layers(each, fresh)
        np.testing.assert_allclose(each(fresh), outputs, atol=1e-6)
        np.testing.assert_array_equal(
            each.predict(fresh), each.classes[np.rint(outputs).clip(0, 5).astype(int)]
        )
    assert (altered.predict(X) != y).any()


@BOTH
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[3.0, 4.0]], ["only"]),
        ([[0.0], [1.0], [1.0]], [True, True, True]),
        ([[0.0], [1e-7]], [0, 1]),
        ([[1.7e9], [1.7e9 + 1]], ["b", "a"]),
        ([[1e15, 0], [1e15, 1e-9], [-1e15, 0]], [2.0, 1.0, 3.0]),
        ([[0, 7], [0, 7], [1, 7]], ["x", "x", "y"]),
        (np.eye(4, 9), [3, 0, 2, 1]),
    ],
)
def test_awkward_rows(construct, X, y):
    net = construct(X, y)
    assert net.predict(X).tolist() == y
    assert net.predict(np.empty((0, np.shape(X)[1]))).shape == (0,)


@BOTH
def test_tables_are_matched_by_name(construct):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"a": [0.0, 1, 2], "b": [5.0, 9, 1]})
    assert construct(table, ["p", "q", "r"]).predict(table[["b", "a"]]).tolist() == ["p", "q", "r"]


@BOTH
def test_bad_input(construct):
    for X, y, options, message in [
        ([[0.0], [np.nan]], [0, 1], {}, r"X\[1, 0\] is nan"),
        ([[0.0], [1.0]], [0], {}, "one label for each row"),
        ([[0.0], [1.0]], [0.5, 1], {}, "must be classes"),
        ([[0.0], [1.0]], [0, 1], {"projection": [1, 1]}, r"expected \(1,\)"),
        ([[0.0], [1.0]], [0, 1], {"projection": [0]}, "is zero"),
        ([[0.0], [1e-300], [1.0]], [0, 1, 2], {"projection": [1]}, "for float64"),
    ]:
        with pytest.raises(ValueError, match=message):
            construct(X, y, **options)
    with pytest.raises(ValueError, match=r"X\[1, 0\] is inf"):
        construct([[0.0], [1.0]], [0, 1]).predict([[0], [np.inf]])


def test_zhang_names_the_rows_that_clash():
    with pytest.raises(ValueError, match=r"X\[0\] and X\[2\] are equal"):
        zhang([[1, 2], [0, 0], [1, 2]], [0, 0, 1])
    with pytest.raises(ValueError, match=r"X\[0\] and X\[1\] have the same projection"):
        zhang([[1, 2], [1, 3]], [0, 1], projection=[1, 0])


@pytest.mark.parametrize(("n_features", "n_rows"), [(1, 500), (2, 6000), (10, 300), (50, 3000)])
def test_valavi_ramadge_finds_its_direction(n_features, n_rows):
    X, y, _ = sepcore.make_separable(n_rows + 1000, n_features=n_features, seed=0)
    rng = np.random.default_rng(0)
    X = X @ rng.standard_normal((n_features, n_features)) * 10 ** rng.uniform(-2, 2, n_features) + 1000
    y = rng.permutation(20)[y]
    net = valavi_ramadge(X[:n_rows], y[:n_rows])
    assert net.n_parameters == n_features + 2 * 20
    np.testing.assert_array_equal(net.predict(X[:n_rows]), y[:n_rows])
    assert np.mean(net.predict(X[n_rows:]) == y[n_rows:]) > 0.9


def test_valavi_ramadge_where_the_class_means_mislead():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 6
    # Thin slabs that hold one far row each, so that the discriminant follows the second feature.
    X = np.stack([y + rng.uniform(0, 0.9, 600), rng.permutation(6)[y] * 100.0], axis=1)
    X[:12, 1] += np.repeat([600, -600], 6)
    X[:, 0] *= X[:, 0] ** 4
    np.testing.assert_array_equal(valavi_ramadge(X, y).predict(X), y)


def some_order_works(X, y):
    for order in itertools.permutations(range(4)):
        pairs = [p - q for low, high in itertools.pairwise(order) for p in X[y == low] for q in X[y == high]]
        if linprog([0, 0], pairs, -np.ones(len(pairs)), bounds=(None, None)).success:
            return True
    return False


def test_valavi_ramadge_agrees_with_trying_every_order():
    rng, y, verdicts = np.random.default_rng(0), np.arange(12) % 4, []
    for _ in range(40):
        X = 4 * rng.standard_normal((4, 2))[y] + rng.standard_normal((12, 2))
        verdicts.append(some_order_works(X, y))
        if verdicts[-1]:
            np.testing.assert_array_equal(valavi_ramadge(X, y).predict(X), y)
        else:
            with pytest.raises(ValueError, match="one interval each along any direction"):
                valavi_ramadge(X, y)
    assert 5 < sum(verdicts) < 35


def test_valavi_ramadge_refuses_a_class_with_two_intervals():
    X, y, p = sepcore.make_separable(2000, n_classes=5, seed=0)
    with pytest.raises(ValueError, match=r"one interval each along the projection: \d and \d overlap"):
        valavi_ramadge(X, y, projection=p.projections[0])
    for rows, labels in (X, y), (np.ones((2, 3)), [0, 1]):
        with pytest.raises(ValueError, match="one interval each along any direction"):
            valavi_ramadge(rows, labels)
