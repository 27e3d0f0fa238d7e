"""Exact decisions against loops that round."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import sepcore
from race.harness import DISTINCT_ROWS, race, received, tiled

SPREAD = {"i1": 30, "i2": 5000, "f4": 1, "f8": 1}


def grid(rng, dtype, d, p, k, order="C", labels="u1"):
    A, spread = np.linalg.qr(rng.normal(size=(d, d)))[0][:p], SPREAD[dtype]
    X = tiled((spread * rng.normal(size=(DISTINCT_ROWS, d))).astype(dtype))
    X = np.asarray(X, order=order)
    cuts = spread * (np.linspace(-2, 2, k + 1)[1:-1] + rng.uniform(-0.4, 0.4, (p, k - 1)) / k)
    labels = rng.integers(100, size=(k,) * p).astype(labels)
    partition = sepcore.Partition(A, [np.r_[-np.inf, c, np.inf] for c in cuts], labels, spread * 1e-5)
    model = np.concatenate(
        [A.ravel().astype("f4"), cuts.ravel().astype("f4"), labels.ravel().astype("i4").view("f4")]
    )
    layout = {"PITCH": len(X)} if order == "F" else {}
    return race(partition.predict, X, np.empty(len(X), labels.dtype), "GRID", model, D=d, P=p, K=k, **layout)


def square(projections, k):
    gray = np.arange(k) ^ np.arange(k) >> 1
    labels = (gray[:, None] * k | gray).astype("u1" if k <= 16 else "u2")
    return sepcore.Partition(projections, [np.r_[-np.inf, 1 - k // 2 : k // 2, np.inf]] * 2, labels, 0.01)


def even(rng, k, count=False):
    axis, gain = np.arange(k) - (k - 1) / 2, 1 if count else np.exp(0.3j)
    X = received(rng, (axis[:, None] + 1j * axis).ravel() / gain, 0.18)
    p = square([[gain.real, -gain.imag], [gain.imag, gain.real]], k)
    if count:
        return race(p.count, X, np.empty((k, k), "i8"), "COUNT", [0], K=k)
    return race(p.predict, X, np.empty(len(X), p.labels.dtype), "EVEN", [gain.real, gain.imag], K=k)


def equaliser(rng, taps):
    h = (rng.normal(size=taps) + 1j * rng.normal(size=taps)) / np.sqrt(2 * taps)
    X = sliding_window_view(received(rng, [0], 1)[: 1 << 21], taps)
    p = square([h.conj().view("f8"), (1j * h.conj()).view("f8")], 4)
    return race(p.predict, X, np.empty(len(X), "u1"), "FILTER", h.view("f8"), D=taps)


GRIDS = [
    ("i1", 1, 1, 32),
    ("i2", 2, 2, 4),
    ("f4", 2, 2, 16),
    ("i1", 3, 1, 4),
    ("i2", 3, 2, 8),
    ("f4", 3, 1, 8),
    ("i2", 4, 4, 2),
    ("f4", 4, 2, 4),
    ("i1", 8, 2, 4),
    ("f4", 8, 3, 2),
    ("i2", 10, 5, 2),
    ("f4", 12, 1, 16),
    ("i2", 16, 2, 8),
]
GROUPS = {
    "decide": {
        **{f"grid {t} d={d} {p}x{k}": (grid, t, d, p, k) for t, d, p, k in GRIDS},
        **{f"even {k * k}-QAM": (even, k) for k in (2, 4, 16, 32)},
        "count 16x16": (even, 16, True),
        **{f"equaliser {taps} taps": (equaliser, taps) for taps in (21, 61)},
    },
}
