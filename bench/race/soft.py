"""A mixture's nearest point and its log-likelihood ratios."""

from functools import partial
from itertools import product
from operator import methodcaller

import numpy as np

import sepcore
from race.harness import DISTINCT_ROWS, ours_over, race, received, tiled, timed


def nearest(rng, k, d):
    points = rng.normal(size=(k, d))
    X = tiled(
        (points[rng.integers(k, size=DISTINCT_ROWS)] + rng.normal(0, 0.2, (DISTINCT_ROWS, d))).astype("f4")
    )[: 1 << 21]
    m = sepcore.Mixture(points, 0.04, np.arange(k, dtype="u1"))
    return race(
        m.predict, X, np.empty(len(X), "u1"), "NEAREST", np.c_[points, -(points**2).sum(1) / 2], K=k, D=d
    )


def gray_qam(m):
    """With m bits on an axis, folded as in 3GPP: a bit of 0 is the positive, or inner, half."""
    axis_bits = np.arange(1 << m)[:, None] >> np.arange(m)[::-1] & 1
    levels = np.ones(1 << m)
    for k in reversed(range(m)):
        levels = (1 - 2 * axis_bits[:, k]) * (levels if k == m - 1 else (1 << (m - 1 - k)) - levels)
    i, q = np.divmod(np.arange(4**m), 1 << m)
    return levels, levels[i] + 1j * levels[q], np.stack([axis_bits[i], axis_bits[q]], 2).reshape(4**m, -1)


def ratios(rng, points, bits, X, method, noise, dtype, kind, model, **sizes):
    """`noise` is N0, or None for a fading link, whose rows each have their own."""
    mixture = sepcore.Mixture(points, (noise or 1) / 2, np.arange(len(points)))
    noise = noise or np.resize(rng.uniform(0.1, 1, 1200).astype("f4"), len(X))
    call = partial(mixture.llr, bits=bits, method=method, dtype=dtype, scale=4 if dtype == "i1" else 1)
    # Only even levels have a closed form of max-log.
    sizes |= {"LARGEST": 1} if method == "max-log" and kind != "MAX_LOG" else {}
    return race(call, X, np.empty((len(X), bits.shape[1]), dtype), kind, model, noise, **sizes)


def soft(rng, m, method, varying=False, dtype="f4", stretch=0):
    """The outer levels move outwards by the share `stretch`, as in a non-uniform constellation."""
    levels, points, bits = gray_qam(m)
    levels, real, imaginary = (
        v * (1 + stretch * (v / 2**m) ** 2) for v in (levels, points.real, points.imag)
    )
    points, kind = real + 1j * imaginary, "EXACT" if method == "exact" or stretch else "MAX_LOG"
    X, noise = received(rng, points, 0.36)[: 1 << 22], None if varying else 0.26
    return ratios(rng, points, bits, X, method, noise, dtype, kind, np.r_[4, levels], M=m)


def rings(rng, sizes, method="exact", varying=False, dtype="f4"):
    points = np.concatenate(
        [(1 + 1.9 * ring) * np.exp(2j * np.pi * np.arange(n) / n) for ring, n in enumerate(sizes)]
    )
    m, X, noise = (
        len(points).bit_length() - 1,
        received(rng, points, 0.2)[: 1 << 21],
        None if varying else 0.08,
    )
    bits = np.arange(1 << m)[:, None] >> np.arange(m)[::-1] & 1
    model = np.c_[2 * points.real, 2 * points.imag, -(abs(points) ** 2)] / (noise or 1)
    return ratios(rng, points, bits, X, method, noise, dtype, "ANY", model, M=m)


def new_mixtures(options):
    """A mixture for each frame of 20,000 symbols, beside one that is kept."""
    _, points, bits = gray_qam(4)
    X, kept = (
        received(np.random.default_rng(options.seed), points, 0.36)[:20_000],
        sepcore.Mixture(points, 0.13),
    )
    noise = {"noise_scale": np.ones(len(X), "f4")}
    for dtype, given in product(("c8", "c16"), ({}, noise, {"method": "max-log"})):
        llr = methodcaller("llr", X.astype(dtype), bits, workers=1, **given)
        calls = {"ours": lambda llr=llr: llr(sepcore.Mixture(points, 0.13)), "kept": partial(llr, kept)}
        times, name = timed(calls, 1000, repeats=5, rounds=21), f"new 256-QAM, {dtype} {' '.join(given)}"
        print(f"{name:42} {times.nanoseconds('ours'):7.0f} µs, {ours_over(times, 'kept'):.1f} later calls")
    if options.data:
        amplifier(options.data / "qam64_pa.csv")
        qutrit(options.data / "qutrit_iq.csv", np.random.default_rng(options.seed))


def amplifier(path):
    """The information in 64-QAM's LLRs, with the noise fitted on every second row and judged on the rest."""
    table, gray = np.loadtxt(path, delimiter=",", skiprows=1), np.arange(8) ^ np.arange(8) >> 1
    X, y, places = (
        table[:, 2:4],
        (table[:, 4:] @ [8, 1]).astype(int),
        np.column_stack(np.divmod(np.arange(64), 8)),
    )
    bits, points, own = (gray[places] @ [8, 1])[:, None] >> np.arange(6) & 1, 2 * places - 7, X[::2]
    groups = [own[y[::2] == label] for label in range(64)]
    mixtures = {
        "one variance": sepcore.Mixture(points, np.mean((own - points[y[::2]]) ** 2)),
        "a Gaussian a point": sepcore.Mixture(
            [g.mean(axis=0) for g in groups], [np.cov(g.T) for g in groups]
        ),
    }
    for (name, m), method in product(mixtures.items(), ("exact", "max-log")):
        rows, llr = tiled(X[1::2].astype("f4")), partial(m.llr, bits=bits, method=method, workers=1)
        out = llr(rows)
        lost = np.logaddexp(0, out[: len(X) // 2] * (2 * bits[y[1::2]] - 1)).mean() * 6 / np.log(2)
        rate = 1e3 / timed({"ours": partial(llr, rows, out=out)}, len(rows)).nanoseconds("ours")
        print(
            f"{f'{path.name}, {name}, {method}':42} {6 - lost:7.3f} of 6 bits; {rate:.0f} million symbols/s"
        )


def qutrit(path, rng):
    """Calibrates on every second shot, and takes samples with known shares from the others."""
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    X, y = table[::2, :2], table[::2, 2].astype(int)
    m = sepcore.calibrate(sepcore.fit(X, y).partition, X, y)
    held_out = [table[1::2][table[1::2, 2] == state, :2] for state in range(3)]
    for counts in (512, 512, 512), (64, 512, 64):
        shots = np.vstack([rng.permutation(own)[:n] for own, n in zip(held_out, counts, strict=True)])
        found = np.array([np.divide(counts, len(shots)), m.count(shots) / len(shots), m.proportions(shots)])
        print(path.name, "prepared {}, counted {}, proportions {}".format(*found.round(3).tolist()))


RINGS = {"8-PSK": (8,), "16-APSK": (4, 12), "32-APSK": (4, 12, 16)}
GROUPS = {
    "nearest": {
        f"nearest of {k}, d={d}": (nearest, k, d)
        for k, d in ((4, 1), (16, 1), (3, 2), (16, 2), (32, 2), (8, 3), (3, 8), (16, 8))
    },
    "soft": {
        **{
            f"{method} {4**m}-QAM": (soft, m, method)
            for method in ("max-log", "exact")
            for m in (1, 2, 3, 4, 5)
        },
        **{
            f"max-log {4**m}-QAM, noise per row, int8": (soft, m, "max-log", True, "i1") for m in (2, 3, 4, 5)
        },
        **{f"exact {4**m}-QAM, noise per row": (soft, m, "exact", True) for m in (2, 3, 4, 5)},
        **{
            f"{method} {name}": (rings, sizes, method)
            for method in ("exact", "max-log")
            for name, sizes in RINGS.items()
        },
        **{
            f"max-log {name}, noise per row, int8": (rings, sizes, "max-log", True, "i1")
            for name, sizes in RINGS.items()
        },
        **{f"uneven max-log {4**m}-QAM": (soft, m, "max-log", False, "f4", 0.25) for m in (3, 4, 5)},
        **{
            f"uneven max-log {4**m}-QAM, per row, int8": (soft, m, "max-log", True, "i1", 0.25)
            for m in (3, 4, 5)
        },
    },
}
