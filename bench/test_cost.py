"""How the cost of a row depends on k, d and N, on the call, and on awkward input."""

import numpy as np
import pytest
from workloads import N_ROWS, workload

import sepcore


def time_network(measure, key, n_rows=N_ROWS // 2, shape=64, n_features=8, seed=None):
    X, y, p = sepcore.make_separable(n_rows, shape=shape, n_features=n_features, n_classes=10, seed=seed)
    net = sepcore.build_network(p)
    assert np.array_equal(measure(key, lambda: net(X, workers=1), n_rows, rounds=5).argmax(axis=1), y)


@pytest.mark.parametrize("k", [16, 256, 4096, 65536, 1_000_000])
def test_intervals(measure, seed, k):
    time_network(measure, ("net(X) against k", k), shape=k, seed=seed)


@pytest.mark.parametrize("d", [1, 2, 3, 8, 32, 128])
def test_features(measure, seed, d):
    time_network(measure, ("net(X) against d", d), n_features=d, seed=seed)


@pytest.mark.parametrize("n", [100, 10_000, 1_000_000, 10_000_000])
def test_rows(measure, seed, n):
    time_network(measure, ("net(X) against N", n), n_rows=n, seed=seed)


@pytest.mark.parametrize("k", [10_000, 100_000, 1_000_000])
def test_build(measure, k):
    def build():
        net = sepcore.build_network(sepcore.Partition([1.0], np.arange(k + 1), np.arange(k), 0.1))
        return net.predict([k - 0.5])

    assert measure(("build, ns an interval", k), build, k, rounds=3) == k - 1


@pytest.mark.parametrize("call", ["assign", "predict", "contains", "clearance", "net.predict"])
def test_calls(measure, seed, call):
    X, net = workload("slabs-20", "float64", seed)
    function = net.predict if call == "net.predict" else getattr(net.partition, call)
    result = measure(("calls on slabs-20", call), lambda: function(X, workers=1), N_ROWS, rounds=5)
    assert np.array_equal(result[:1000], function(X[:1000]))


@pytest.mark.parametrize("case", ["plain", "Fortran order", "int16", "clustered cuts", "all on cuts"])
def test_awkward_assign(measure, seed, case):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 500, (N_ROWS, 2)).astype(np.int16 if case == "int16" else np.float64)
    X = np.asfortranarray(X) if case == "Fortran order" else X
    cuts = np.arange(1001.0) + (case != "all on cuts") / 2
    if case == "clustered cuts":
        cuts = np.sort(rng.uniform(0, 1000, 1001))
    p = sepcore.Partition([1.0, 1.0], cuts, np.arange(1000), np.diff(cuts).min() / 4)
    result = measure(("assign, d = 2, k = 1000", case), lambda: p.assign(X, workers=1), N_ROWS, rounds=5)
    assert np.array_equal(result, np.searchsorted(cuts[1:-1], X.sum(axis=1), "right"))
