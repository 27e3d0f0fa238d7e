"""The rate and the errors of exact decisions on two measured sets, each repeated to 50 million rows.

    python bench/real_samples.py FOLDER

FOLDER holds qutrit_int16.csv (i, q, state) and qam16_fibre.csv (i, q, symbol). Each model is fitted to
half of the rows, and the errors are counted on the other half.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from turns import floor, in_turns

import sepcore

N_ROWS = 50_000_000
WIDTH = 21


def report(name, p, held_out, tiled, samples, period):
    """`tiled` repeats every `period` rows, and must get the same decisions each time."""
    counts = p.confusion(*held_out)
    errors = f"{counts.sum() - counts.trace():,} errors in {counts.sum():,} held-out rows"
    out = p.predict(tiled)
    assert np.array_equal(out[period:], out[:-period])
    assert np.array_equal(out[:period], p.labels.ravel()[sepcore.reference.assign(p, tiled[:period])])
    calls = {"ours": lambda: p.predict(tiled, workers=1, out=out), "floor": floor(samples, out)}
    times = in_turns({who: (call, len(tiled)) for who, call in calls.items()}, rounds=7)
    print(
        f"{name}: shape {p.shape}, {errors}; "
        f"{1e3 / times.nanoseconds('ours'):,.0f} million rows/s, {times.ratio('floor'):.1f} times the floor"
    )


def main(folder):
    table = np.loadtxt(folder / "qutrit_int16.csv", np.int16, delimiter=",", skiprows=1)
    X, y = table[:, :2], table[:, 2].astype(np.uint8)
    tiled = np.resize(X, (N_ROWS, 2))
    report("qutrit, int16", sepcore.fit(X[::2], y[::2]).partition, (X[1::2], y[1::2]), tiled, tiled, len(X))

    table = np.loadtxt(folder / "qam16_fibre.csv", delimiter=",", skiprows=1)
    z = (table[:, 0] + 1j * table[:, 1]).astype(np.complex64)
    X, y = sliding_window_view(z, WIDTH), table[WIDTH // 2 : -(WIDTH // 2), 2].astype(np.uint8)
    half, tiled = len(X) // 2, np.resize(z, N_ROWS + WIDTH - 1)
    p = sepcore.fit(X[:half], y[:half]).partition
    report("fibre, complex64", p, (X[half:], y[half:]), sliding_window_view(tiled, WIDTH), tiled, len(z))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
