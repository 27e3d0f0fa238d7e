"""Compiles a loop of loops.c for one model, and times it in turns with our call."""

import ctypes
import hashlib
import platform
import statistics
import subprocess
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from turns import floor, in_turns

import sepcore

C_TYPES = {"i1": "int8_t", "u1": "uint8_t", "i2": "int16_t", "u2": "uint16_t", "i4": "int32_t"}
C_TYPES |= {"i8": "int64_t", "f4": "float", "f8": "double", "c8": "float"}
LOOPS = Path(__file__).with_name("loops.c")
CACHE = Path(__file__).parents[2] / "build" / "race"
DISTINCT_ROWS, BLOCK, CHECKED_ROWS = 1 << 17, 4096, 1 << 15
# By how much a loop's result may differ from ours.
SLACK = {"MAX_LOG": 0.1, "EXACT": 0.1, "ANY": 0.1, "NETWORK": 0.01}


class Result(NamedTuple):
    """Nanoseconds a row from main memory, and our time over the loop's: there, and on a warm block."""

    ours: float
    loop: float
    floor: float
    ratio: float
    block_ratio: float


def target_flags():
    if platform.machine() not in ("x86_64", "AMD64"):
        return ["-mcpu=native"]
    best = ["-march=native", "-mprefer-vector-width=512"]
    return {"baseline": [], "avx2": ["-march=x86-64-v3"]}.get(sepcore.backend(), best)


@cache
def toolchain():
    """The compiler's version, and what it makes of the flags on this processor."""
    asking = ["gcc", *target_flags(), "-dM", "-E", "-x", "c", "-"]
    return sorted(
        subprocess.run(asking, input="", capture_output=True, text=True, check=True).stdout.split("\n")
    )


def compiled(kind, x, out, model, **sizes):
    """The loop as a function of (x, out, n, noise) that returns the call to time."""
    macros = {kind: 1, "IN": C_TYPES[x.dtype.str[1:]], "OUT": C_TYPES[out.dtype.str[1:]], **sizes}
    macros["PAIR"] = "uint16_t" if out.itemsize == 1 else "uint64_t"
    flags = ["-O3", "-ffast-math", "-fPIC", *target_flags(), *(f"-D{k}={v}" for k, v in macros.items())]
    library = (
        CACHE / f"{hashlib.sha256(repr((flags, toolchain(), LOOPS.read_text())).encode()).hexdigest()}.so"
    )
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            subprocess.run(["gcc", *flags, "-c", LOOPS, "-o", f"{folder}/loop.o"], check=True)
            # Linked apart, since -ffast-math would make loading it flush the process's subnormals.
            subprocess.run(
                ["gcc", "-shared", f"{folder}/loop.o", "-o", f"{folder}/loop.so", "-lm"], check=True
            )
            Path(folder, "loop.so").replace(library)
    run = ctypes.CDLL(str(library)).run
    run.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
    model = np.asarray(model, "f4")
    return lambda x, out, n, w: partial(
        run, x.ctypes.data, out.ctypes.data, n, model.ctypes.data, w.ctypes.data
    )


def tiled(rows):
    """Enough copies to fill twice the largest cache, or 64."""
    return np.concatenate([rows] * min(max((64 << 20) // rows.nbytes, 1), 64))


def received(rng, points, sigma):
    noise = rng.normal(0, sigma, (DISTINCT_ROWS, 2)) @ [1, 1j]
    return tiled((rng.choice(points, DISTINCT_ROWS) + noise).astype("c8"))


def timed(calls, n_rows, repeats=1, rounds=7, clock=time.thread_time):
    """`calls` maps names to functions, each of which covers `n_rows`."""

    def repeat(call):
        for _ in range(repeats):
            call()

    return in_turns(
        {name: (partial(repeat, call), n_rows * repeats) for name, call in calls.items()}, rounds, clock
    )


def ours_over(comparison, name):
    return statistics.median(np.divide(comparison.times["ours"], comparison.times[name]))


def samples_of(X):
    """The memory under X, which for overlapping windows is far less than X seems."""
    return X.T if X.flags.f_contiguous else X if X.flags.c_contiguous else X[:, 0]


def check_agreement(kind, ours, theirs, n):
    ours, theirs = ours[:CHECKED_ROWS], theirs[:CHECKED_ROWS].astype(float)
    slack = 1 if kind in SLACK and ours.dtype.kind == "i" else SLACK.get(kind, 0)
    differ = abs(ours - theirs) > (1e-5 * n + 1 if kind == "COUNT" else slack)
    # The loops' real-valued results saturate.
    differ &= (abs(ours) < 60) | (ours.dtype.kind != "f")
    assert differ.mean() < 1e-3, f"{differ.mean():.1%} of the results differ"


def race(call, X, out, kind, model, noise=None, **sizes):
    """Time `call` against the loop `kind`, on one thread with `out` reused, and check that the two agree."""
    loop, comparisons = compiled(kind, X, out, model, **sizes), []
    weights = np.broadcast_to(
        np.float32(1 if noise is None else noise), len(X) if noise is not None else 1
    ).copy()
    for n, repeats in (len(X) // 256 * 256, 1), (BLOCK, 40):
        ours, theirs = (out.copy() if kind == "COUNT" else np.zeros_like(out[:n]) for _ in range(2))
        per_row = {"noise_scale": noise[:n]} if np.ndim(noise) else {}
        calls = {
            "ours": partial(call, X[:n], workers=1, out=ours, **per_row),
            "loop": loop(X, theirs, n, weights),
        }
        if repeats == 1:
            calls["floor"] = floor(samples_of(X), np.empty_like(ours))
        comparisons.append(timed(calls, n, repeats))
        check_agreement(kind, ours, theirs, n)
    times = map(comparisons[0].nanoseconds, ("ours", "loop", "floor"))
    return Result(*times, *(ours_over(comparison, "loop") for comparison in comparisons))
