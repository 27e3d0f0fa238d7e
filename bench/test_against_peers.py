"""Networks beside general runtimes and the memory floor. Each result is checked as well as timed."""

import time

import komm
import numpy as np
import peers
import pytest
from turns import floor
from workloads import N_ROWS, binary_codes, noisy_symbols, qam_receiver, workload

import sepcore

EVEN_LEVELS = np.arange(-15.0, 16.0, 2.0)
UNEVEN_LEVELS = EVEN_LEVELS * (0.5 + np.abs(EVEN_LEVELS) / 30)
# Times faster than every peer, at least; times the floor, at most.
NETWORK_LIMITS = {
    ("slabs-20", "float64"): (5, 2),
    ("slabs-20", "float32"): (3, 2),
    ("slabs-1024", "float64"): (100, 2),
    ("slabs-1024", "float32"): (50, 2.5),
    ("grid-16x16", "float64"): (40, 3),
    ("grid-16x16", "float32"): (12, 4.5),
}
TOLERANCES = {"float64": 1e-12, "float32": 2e-6}


@pytest.mark.parametrize(("name", "dtype"), NETWORK_LIMITS)
def test_network(compare, seed, name, dtype):
    X, net = workload(name, dtype, seed)
    expected, layers = sepcore.reference.evaluate(net, X[:2000]), peers.cast_layers(net, dtype)
    assert np.abs(net(X[:2000]) - expected).max() <= TOLERANCES[dtype]
    calls = {
        "ours": (lambda: net(X, workers=1), N_ROWS),
        "floor": (lambda: peers.memory_floor(X, (N_ROWS, len(net.partition.classes)), dtype), N_ROWS),
    }
    for peer, runtime in peers.RUNTIMES.items():
        calls[peer] = peers.chunked(runtime(layers), X, max(bias.nbytes for _, bias, _ in layers))
        assert np.abs(calls[peer][0]()[:2000] - expected).max() <= 1e-2
    speedup, over_floor = NETWORK_LIMITS[name, dtype]
    limits = dict.fromkeys(peers.RUNTIMES, speedup) | {"floor": over_floor}
    compare("net(X), with a fresh output", f"{name}, {dtype}", calls, limits, rounds=5)


@pytest.mark.parametrize("variant", ["one-hot", "tight scale", "binary codes"])
@pytest.mark.parametrize(("name", "dtype"), NETWORK_LIMITS)
def test_network_variants(compare, seed, name, dtype, variant):
    X, net = workload(name, dtype, seed)
    codes = binary_codes(len(net.partition.classes)) if variant == "binary codes" else None
    net = sepcore.build_network(net.partition, codes=codes, scale="tight" if "tight" in variant else "paper")
    out = net(X)
    assert np.abs(out[:2000] - sepcore.reference.evaluate(net, X[:2000])).max() <= TOLERANCES[dtype]
    calls = {"ours": (lambda: net(X, workers=1, out=out), N_ROWS), "floor": (floor(X, out), N_ROWS)}
    compare("net(X), with out reused", f"{name}, {dtype}, {variant}", calls, rounds=7)


def test_rows_far_from_a_cluster_of_narrow_intervals(compare, seed):
    X = np.random.default_rng(seed).uniform(0, 15, N_ROWS // 4)
    calls = {}
    for name, cluster in {"ours": 20 + np.arange(1, 1001) / 1000, "no cluster": []}.items():
        boundaries = [*range(21), *cluster]
        p = sepcore.Partition([1.0], boundaries, np.arange(len(boundaries) - 1) % 10, 1e-4)
        net = sepcore.build_network(p, scale=40)
        out = net(X)
        assert np.abs(out[:2000] - sepcore.reference.evaluate(net, X[:2000])).max() <= 1e-9
        calls[name] = (lambda net=net, out=out: net(X, workers=1, out=out), len(X))
    compare("net(X), with out reused", "beside 1,000 narrow intervals", calls, {"no cluster": 0.34})


@pytest.mark.parametrize(
    ("name", "limits"), [("slabs-20", {"NumPy": 10}), ("slabs-1024", {"NumPy": 6, "floor": 1.5})]
)
def test_assign(compare, seed, name, limits):
    X, net = workload(name, "float64", seed)
    p = net.partition
    a, cuts = p.projections[0], p.boundaries[0][1:-1]
    calls = {
        "ours": (lambda: p.assign(X, workers=1), N_ROWS),
        "floor": (lambda: peers.memory_floor(X, N_ROWS, np.int32), N_ROWS),
        "NumPy": peers.chunked(lambda x: np.searchsorted(cuts, x @ a, "right"), X, X[0].nbytes),
    }
    for result in (p.assign(X), calls["NumPy"][0]()):
        assert np.array_equal(result, sepcore.reference.assign(p, X[: len(result)]))
    compare("Other calls, with a fresh output", f"assign, {name}", calls, limits, rounds=7)


@pytest.mark.parametrize("grid", ["even", "uneven"])
def test_256_qam(compare, seed, grid):
    levels = UNEVEN_LEVELS if grid == "uneven" else EVEN_LEVELS
    received, receiver = noisy_symbols(levels, seed), qam_receiver(levels)
    assert np.array_equal(receiver.predict(received), sepcore.reference.assign(receiver, received))
    calls = {
        "ours": (lambda: receiver.predict(received, workers=1), N_ROWS),
        "komm": peers.chunked(komm.QAMConstellation(256).closest_indices, received, 16),
    }
    if grid == "even":
        # Exactly between two points komm rounds to the even one, and we take the upper.
        theirs = calls["komm"][0]()
        some = received[: len(theirs)]
        untied = ~np.isin(some.view(np.float32), receiver.boundaries[0]).reshape(-1, 2).any(axis=1)
        assert np.array_equal(theirs[untied], receiver.predict(some)[untied])
    compare("Other calls, with a fresh output", f"predict, {grid} 256-QAM", calls, {"komm": 3})


def test_threads(compare, seed, all_cores):
    X, net = workload("grid-16x16", "float64", seed)
    assert np.array_equal(net(X, workers=2), net(X, workers=1))
    calls = {"ours": (lambda: net(X, workers=2), N_ROWS), "one thread": (lambda: net(X, workers=1), N_ROWS)}
    case = "net(X), grid-16x16, two threads"
    compare("Other calls, with a fresh output", case, calls, {"one thread": 1.6}, clock=time.perf_counter)


def test_one_row(compare, seed):
    X, net = workload("slabs-20", "float32", seed)
    row, calls = X[:1], {}
    for name, forward in {
        "ours": net,
        "ONNX Runtime": peers.in_onnxruntime(peers.cast_layers(net, "f4")),
    }.items():
        assert np.allclose(forward(row), sepcore.reference.evaluate(net, row), atol=1e-4)
        calls[name] = (lambda forward=forward: [forward(row) for _ in range(2000)], 2000)
    compare("Other calls, with a fresh output", "net(X), one row", calls, {"ONNX Runtime": 1})
