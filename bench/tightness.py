"""How near the certificate is to the worst error that can be found: the figures of docs/guarantees.md.

python bench/tightness.py              bounds beside errors, and the cost of a certificate
python bench/tightness.py --sigmoids   the sigmoids of ONNX Runtime and PyTorch against their allowance
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sepcore
from sepcore.export import to_onnx, to_torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from edge_cases import edge_rows, quietly, random_partition, run_onnx, worst_error

MODELS = {"slabs-20": (20, 2, None), "slabs-1024": (1024, 16, 10), "grid-16x16": ((16, 16), 8, 10)}


def compare_bounds(path):
    print("| model | scale | bound, real | worst found | bound, float32 | worst found in ONNX Runtime |")
    for name, (shape, n_features, n_classes) in MODELS.items():
        p = sepcore.make_separable(0, shape=shape, n_features=n_features, n_classes=n_classes, seed=0)[2]
        doubles, floats = (edge_rows(p, dtype, 50_000) for dtype in (np.float64, np.float32))
        for scale in "paper", "tight":
            net = sepcore.build_network(p, scale=scale)
            to_onnx(net, path)
            figures = [
                net.certify().error_bound,
                worst_error(net, doubles, net(doubles)),
                net.certify("float32", np.abs(floats).max(axis=0)).error_bound,
                worst_error(net, floats, run_onnx(path, floats)),
            ]
            print(f"| {name} | {scale}, {net.scale:.2f} |", " | ".join(f"{x:.3g}" for x in figures), "|")


def compare_on_random_slabs():
    ratios = []
    for rng in map(np.random.default_rng, range(1000)):
        p = random_partition(rng, 1)
        net = sepcore.build_network(p, scale=10 ** rng.uniform(-2, 1.2) / p.margin[0])
        X, bound = edge_rows(p, np.float64, 3000), net.certify().error_bound
        if bound:
            ratios.append(bound / worst_error(net, X, net(X)))
    print(f"bound / worst, {len(ratios)} networks: median {np.median(ratios):.3f}, most {max(ratios):.3f}")


def time_certificates():
    for k in 10**4, 10**5, 10**6:
        net = sepcore.build_network(sepcore.Partition([1.0], np.arange(k + 1), np.arange(k), 0.1))
        start = time.process_time()
        net.certify("float64", k)
        print(f"certify, {k:,} intervals: {1e3 * (time.process_time() - start):.1f} ms")


def sigmoid_arguments(dtype):
    """Every float32 of size 2**-8 to 128; for float64, 20 million random ones."""
    if dtype == "float32":
        for start in range(*np.float32([2**-8, 128]).view(np.int32), 2**20):
            sizes = np.arange(start, start + 2**20, dtype=np.int32).view(np.float32)
            yield np.append(sizes, -sizes)
    else:
        for seed in range(20):
            yield np.random.default_rng(seed).uniform(-40, 40, 10**6)


def measure_sigmoids(path):
    import torch

    # One unit with weight 1 and no bias: the network is the sigmoid itself.
    unit = sepcore.build_network(sepcore.Partition([1.0], [0, 1], [0], 0.1), scale=1)
    for dtype, wider in ("float32", np.float64), ("float64", np.longdouble):
        quietly(to_onnx, unit, path, dtype=dtype)
        module, worst = quietly(to_torch, unit, dtype=dtype).requires_grad_(False), np.zeros(2)
        for x in sigmoid_arguments(dtype):
            exact = 1 / (1 + np.exp(-x.astype(wider)))
            outputs = run_onnx(path, x[:, None]), module(torch.from_numpy(x[:, None])).numpy()
            worst = np.maximum(worst, [np.abs(y[:, 0] - exact).max() for y in outputs])
        print(dtype, "ONNX Runtime {:.2f}, PyTorch {:.2f} roundoffs".format(*worst * 2 / np.finfo(dtype).eps))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sigmoids", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        if parser.parse_args().sigmoids:
            measure_sigmoids(Path(folder, "model.onnx"))
        else:
            compare_bounds(Path(folder, "model.onnx"))
            compare_on_random_slabs()
            time_certificates()
