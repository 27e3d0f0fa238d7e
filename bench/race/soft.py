"""A mixture's nearest point and its log-likelihood ratios."""

from functools import partial

import numpy as np

import sepcore
from race.harness import DISTINCT_ROWS, race, received, tiled


def nearest(rng, k, d):
    points = rng.normal(size=(k, d))
    X = tiled(
        (points[rng.integers(k, size=DISTINCT_ROWS)] + rng.normal(0, 0.2, (DISTINCT_ROWS, d))).astype("f4")
    )[: 1 << 21]
    m = sepcore.Mixture(points, 0.04, np.arange(k, dtype="u1"))
    return race(
        m.predict, X, np.empty(len(X), "u1"), "NEAREST", np.c_[points, -(points**2).sum(1) / 2], K=k, D=d
    )


def soft(rng, m, method, varying=False, dtype="f4"):
    """Gray QAM with m bits on an axis, folded as in 3GPP: a bit of 0 is the positive, or inner, half."""
    axis_bits = np.arange(1 << m)[:, None] >> np.arange(m)[::-1] & 1
    levels = np.ones(1 << m)
    for k in reversed(range(m)):
        levels = (1 - 2 * axis_bits[:, k]) * (levels if k == m - 1 else (1 << (m - 1 - k)) - levels)
    i, q = np.divmod(np.arange(4**m), 1 << m)
    points, bits = levels[i] + 1j * levels[q], np.stack([axis_bits[i], axis_bits[q]], 2).reshape(4**m, -1)
    X = received(rng, points, 0.36)[: 1 << 22]
    noise = np.resize(rng.uniform(0.1, 1, 1200).astype("f4"), len(X)) if varying else 0.26
    mixture = sepcore.Mixture(points, 0.5 if varying else noise / 2, np.arange(4**m))
    call = partial(lambda X, **options: mixture.llr(X, bits, **options), method=method)
    call = partial(call, dtype="int8", scale=4) if dtype == "i1" else call
    kind = "EXACT" if method == "exact" else "MAX_LOG"
    return race(call, X, np.empty((len(X), 2 * m), dtype), kind, np.r_[4, levels], noise, M=m)


def rings(rng, *sizes):
    points = np.concatenate(
        [(1 + 1.9 * ring) * np.exp(2j * np.pi * np.arange(n) / n) for ring, n in enumerate(sizes)]
    )
    m, X, noise = len(points).bit_length() - 1, received(rng, points, 0.2)[: 1 << 21], 0.08
    bits, mixture = (
        np.arange(1 << m)[:, None] >> np.arange(m)[::-1] & 1,
        sepcore.Mixture(points, noise / 2, np.arange(1 << m)),
    )
    model = np.c_[2 * points.real, 2 * points.imag, -(abs(points) ** 2)] / noise
    return race(
        lambda X, **options: mixture.llr(X, bits, **options),
        X,
        np.empty((len(X), m), "f4"),
        "ANY",
        model,
        M=m,
    )


GROUPS = {
    "nearest": {
        f"nearest of {k}, d={d}": (nearest, k, d) for k, d in ((3, 2), (16, 2), (32, 2), (3, 8), (16, 8))
    },
    "soft": {
        **{
            f"{method} {4**m}-QAM": (soft, m, method) for method in ("max-log", "exact") for m in (1, 2, 4, 5)
        },
        **{f"max-log {4**m}-QAM, noise per row, int8": (soft, m, "max-log", True, "i1") for m in (2, 4)},
        **{f"exact {4**m}-QAM, noise per row": (soft, m, "exact", True) for m in (2, 4)},
        "exact 8-PSK": (rings, 8),
        "exact 32-APSK": (rings, 4, 12, 16),
    },
}
