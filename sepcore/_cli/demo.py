"""`sepcore demo`: decide raw samples, build both networks, and report error and speed."""

from __future__ import annotations

import argparse
import functools
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import sepcore
from sepcore._cli._options import add_command

_ROWS = 3_000_000
_NUMPY_ROWS = 50_000
_EPSILON = 0.01


def register(subparsers: Any) -> None:
    summary = "decide raw samples, build both networks, and report error and speed"
    add_command(subparsers, "demo", run, summary, "sepcore demo\nSEPCORE_BACKEND=baseline sepcore demo")


def run(arguments: argparse.Namespace) -> int:
    print(f"sepcore {sepcore.__version__}, kernel set: {sepcore.backend()}")
    exact = _decide()
    within = [
        _show("Theorem 1: 20 slabs in 2 dimensions, 20 classes", (20,), 2, 20),
        _show("Theorem 2: a 16 x 16 grid in 8 dimensions, 10 classes", (16, 16), 8, 10),
    ]
    return 0 if exact and all(within) else 1


def _decide() -> bool:
    """Show the speed of exact decisions, and return whether they are those of the slow reference."""
    from sepcore._cli import _instruments as instruments

    workloads = {
        "4 levels, int8": lambda: instruments.pam(16 * _ROWS, "int8", 0),
        "16-QAM, int16 pairs": lambda: instruments.qam(4 * _ROWS, "int16", 0, side=4),
        "256-QAM, complex64": lambda: instruments.qam(2 * _ROWS, "complex64", 0, side=16),
        "traces of 256 int16": lambda: instruments.traces(_ROWS // 30, "int16", 0),
        "21-tap equaliser": lambda: instruments.window(_ROWS // 3, 0),
    }
    print("\nExact decisions on noisy samples, on one thread", flush=True)
    exact = True
    for name, make in workloads.items():
        p, X, y, samples = make()
        labels = p.predict(X)
        some = slice(_NUMPY_ROWS // 10)
        exact &= np.array_equal(labels[some], p.labels.ravel()[sepcore.reference.assign(p, X[some])])
        rate = _rate(functools.partial(p.predict, X, workers=1, out=labels), len(X))
        gigabytes = rate * samples.nbytes / len(X) / 1e3
        print(
            f"  {name:21}{_shown(rate):>8} million rows/s, {gigabytes:4.1f} GB/s of input; "
            f"the noise makes {np.mean(labels != y):.1%} wrong"
        )
    print(f"  against the exact reference in NumPy: {'the same' if exact else 'DIFFERENT'}")
    return exact


def _show(title: str, shape: tuple[int, ...], n_features: int, n_classes: int) -> bool:
    print(f"\n{title}", flush=True)
    X, y, p = sepcore.make_separable(_ROWS, shape=shape, n_features=n_features, n_classes=n_classes, seed=0)
    net = sepcore.build_network(p, _EPSILON)
    print(f"  network       {net.depth} layers, {net.n_parameters:,} parameters, no training")

    worst = _worst_error(net, X, y)
    verdict = "within" if worst <= net.epsilon else "BEYOND"
    print(f"  worst error   {worst:.2g} on {_ROWS:,} rows, {verdict} epsilon = {net.epsilon}")

    ours = _rate(lambda: net(X, workers=1), _ROWS)
    dense = _rate(lambda: sepcore.reference.evaluate(net, X[:_NUMPY_ROWS]), _NUMPY_ROWS)
    print(f"  net(X)        {_shown(ours):>6} million rows/s on one thread")
    print(f"  dense NumPy   {_shown(dense):>6} million rows/s, {ours / dense:.0f} times slower")
    labels = _rate(lambda: p.predict(X), _ROWS)
    print(f"  labels only   {_shown(labels):>6} million rows/s, exact, on all cores")
    return worst <= net.epsilon


def _worst_error(net: sepcore.Network, X: Any, y: Any) -> float:
    errors = net(X)
    errors[np.arange(len(y)), y] -= 1
    return float(max(errors.max(), -errors.min()))


def _rate(call: Callable[[], object], n_rows: int) -> float:
    return n_rows / min(timeit.repeat(call, number=1, repeat=3)) / 1e6


def _shown(rate: float) -> str:
    """At least two significant digits, however slow the machine."""
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:#.2g}"
