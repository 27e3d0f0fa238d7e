"""Ours beside general runtimes, komm and the memory floor. Each result is checked as well as timed."""

import komm
import numpy as np
import peers
import pytest
from workloads import N_ROWS, WORKLOADS, noisy_symbols, qam_receiver, workload

import sepcore

EVEN_LEVELS = np.arange(-15.0, 16.0, 2.0)
UNEVEN_LEVELS = EVEN_LEVELS * (0.5 + np.abs(EVEN_LEVELS) / 30)


@pytest.mark.parametrize("who", [*peers.RUNTIMES, "floor", "ours"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_network(measure, seed, name, dtype, who):
    X, net = workload(name, dtype, seed)
    key = ("net", name, dtype, who)
    if who == "floor":
        measure(key, lambda: peers.memory_floor(X, (N_ROWS, len(net.partition.classes)), dtype), N_ROWS)
        return
    if who == "ours":
        result = measure(key, lambda: net(X, workers=1), N_ROWS)
        tolerance = {"float64": 1e-12, "float32": 2e-6}[dtype]
    else:
        layers = peers.cast_layers(net, dtype)
        widest = max(bias.nbytes for _, bias, _ in layers)
        result = measure(key, *peers.chunked(peers.RUNTIMES[who](layers), X, widest), rounds=5)
        tolerance = 1e-2
    assert np.abs(result[:2000] - sepcore.reference.evaluate(net, X[:2000])).max() <= tolerance


@pytest.mark.parametrize("who", ["NumPy", "floor", "ours"])
@pytest.mark.parametrize("name", ["slabs-20", "slabs-1024"])
def test_assign(measure, seed, name, who):
    X, net = workload(name, "float64", seed)
    p, key = net.partition, ("assign", name, who)
    if who == "floor":
        measure(key, lambda: peers.memory_floor(X, N_ROWS, np.int32), N_ROWS)
        return
    if who == "ours":
        result = measure(key, lambda: p.assign(X, workers=1), N_ROWS)
    else:
        a, cuts = p.projections[0], p.boundaries[0][1:-1]
        result = measure(key, *peers.chunked(lambda x: np.searchsorted(cuts, x @ a, "right"), X, X[0].nbytes))
    assert np.array_equal(result, sepcore.reference.assign(p, X[: len(result)]))


@pytest.mark.parametrize("who", ["komm", "even", "uneven"])
def test_256_qam(measure, seed, who):
    levels = UNEVEN_LEVELS if who == "uneven" else EVEN_LEVELS
    received, receiver = noisy_symbols(levels, seed), qam_receiver(levels)
    if who == "komm":
        decided = measure(
            ("qam", who), *peers.chunked(komm.QAMConstellation(256).closest_indices, received, 16)
        )
    else:
        decided = measure(("qam", who), lambda: receiver.predict(received, workers=1), N_ROWS)
    # Exactly between two points komm rounds to the even one, and we take the upper.
    received = received[: len(decided)]
    untied = ~np.isin(received.view(np.float32), receiver.boundaries[0]).reshape(-1, 2).any(axis=1)
    assert np.array_equal(decided[untied], sepcore.reference.assign(receiver, received)[untied])


@pytest.mark.parametrize("workers", [1, 2])
def test_threads(measure, seed, all_cores, workers):
    X, net = workload("grid-16x16", "float64", seed)
    result = measure(("threads", workers), lambda: net(X, workers=workers), N_ROWS)
    assert np.array_equal(result[-1000:], net(X[-1000:]))


@pytest.mark.parametrize("who", ["ONNX Runtime", "ours"])
def test_one_row(measure, seed, who):
    X, net = workload("slabs-20", "float32", seed)
    forward = net if who == "ours" else peers.in_onnxruntime(peers.cast_layers(net, "float32"))
    row = X[:1]
    results = measure(("one row", who), lambda: [forward(row) for _ in range(2000)], 2000)
    assert np.allclose(results[-1], sepcore.reference.evaluate(net, row), atol=1e-4)
