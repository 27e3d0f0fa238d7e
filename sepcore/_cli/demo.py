"""`sepcore demo`: build both networks, run millions of rows, and report error and speed."""

from __future__ import annotations

import argparse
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
    summary = "build both networks, run millions of rows, and report error and speed"
    add_command(subparsers, "demo", run, summary, "sepcore demo\nSEPCORE_BACKEND=baseline sepcore demo")


def run(arguments: argparse.Namespace) -> int:
    print(f"sepcore {sepcore.__version__}, kernel set: {sepcore.backend()}")
    within = [
        _show("Theorem 1: 20 slabs in 2 dimensions, 20 classes", (20,), 2, 20),
        _show("Theorem 2: a 16 x 16 grid in 8 dimensions, 10 classes", (16, 16), 8, 10),
    ]
    return 0 if all(within) else 1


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
    print(f"  net(X)        {ours:6.1f} million rows/s on one thread")
    print(f"  dense NumPy   {dense:6.1f} million rows/s, {ours / dense:.0f} times slower")
    print(f"  labels only   {_rate(lambda: p.predict(X), _ROWS):6.1f} million rows/s, exact, on all cores")
    return worst <= net.epsilon


def _worst_error(net: sepcore.Network, X: Any, y: Any) -> float:
    errors = net(X)
    errors[np.arange(len(y)), y] -= 1
    return float(max(errors.max(), -errors.min()))


def _rate(call: Callable[[], object], n_rows: int) -> float:
    return n_rows / min(timeit.repeat(call, number=1, repeat=3)) / 1e6
