"""`refit` on measured drift, and its time beside `predict`'s: python bench/drift.py [FOLDER]

FOLDER holds patch_drift.csv, qubit_drift.csv, rram_relaxation.csv, qam64_pa.csv and tes_pca.csv;
docs/tracking.md says where each is from. Without it only the times are measured.
"""

import contextlib
import itertools
import sys
from pathlib import Path

import numpy as np
from survey._links import LAYOUTS, slicer, symbols, wrong
from turns import in_turns

import sepcore

FRAME = 4096


def read(folder, name):
    return np.genfromtxt(Path(folder) / name, delimiter=",", names=True, dtype=None, encoding="utf-8")


def followed(p, x, y, chunk):
    """The share of errors if each chunk is refitted and then decided, and the number of refusals."""
    errors, refusals = 0, 0
    for start in range(0, len(x), chunk):
        rows, refusals = slice(start, start + chunk), refusals + 1
        with contextlib.suppress(sepcore.FitError):
            p, refusals = sepcore.refit(p, x[rows]), refusals - 1
        errors += np.count_nonzero(p.predict(x[rows]) != y[rows])
    return errors / len(x), refusals


def measured(folder):
    print(f"{'errors, with no labels':48}  fixed  refit  refused")
    table = read(folder, "patch_drift.csv")
    x, y = table["current"], table["open"]
    p = sepcore.fit(x[:5000], y[:5000]).partition
    for chunk in (250, 500, 1000, 4000):
        errors, refusals = followed(p, x[5000:], y[5000:], chunk)
        name, fixed = f"ion channels, in chunks of {chunk:,}", wrong(p, x[5000:], y[5000:])
        print(f"{name:48}{fixed:7.1%}{errors:7.1%}{refusals:9}")

    table = read(folder, "qubit_drift.csv")
    early, late = (
        (table["i"][table["run"] == run], table["state"][table["run"] == run]) for run in ("13:51", "17:17")
    )
    p = sepcore.fit(*early).partition
    print(
        f"{'a qubit, 3½ hours later':48}{wrong(p, *late):7.1%}{wrong(sepcore.refit(p, late[0]), *late):7.1%}"
    )

    table = read(folder, "rram_relaxation.csv")
    table = table[table["level"] % 10 == 0]
    first, *later = (table[name] for name in table.dtype.names if name.startswith("g_"))
    p = fixed = sepcore.fit(first, table["level"]).partition
    for x in later:
        p = sepcore.refit(p, x)
    errors = "".join(f"{wrong(model, later[-1], table['level']):7.1%}" for model in (fixed, p))
    print(f"{'memory cells, through four reads in 28 hours':48}{errors}")

    table = read(folder, "tes_pca.csv")
    x, later = table["pc1"][::2], table["pc1"][1::2]
    p = sepcore.find_levels(x)
    with_gains("photon numbers", {"partition": p, "mixture": sepcore.calibrate(p, x)}, later, None)

    table = read(folder, "qam64_pa.csv")
    x, y = table["i"] + 1j * table["q"], 8 * table["tx_i"] + table["tx_q"]
    p = sepcore.fit(x[::2], y[::2]).partition
    with_gains(
        "an amplifier", {"partition": p, "mixture": sepcore.calibrate(p, x[::2], y[::2])}, x[1::2], y[1::2]
    )


def with_gains(name, models, x, y):
    """Where there are no labels, a model's decisions before the gain stand for them."""
    for (kind, model), gain in itertools.product(models.items(), (1, 0.95, 1.05)):
        truth = model.predict(x) if y is None else y
        errors = (wrong(each, gain * x, truth) for each in (model, sepcore.refit(model, gain * x)))
        print(f"{f'{name}, a {kind}, times {gain}':48}" + "".join(f"{error:7.1%}" for error in errors))


def times():
    print(f"{f'µs for {FRAME:,} drifted symbols, with no labels':48}predict  refit")
    rng = np.random.default_rng(0)
    for name, kind in (
        ("4-PAM", "partition"),
        ("64-QAM", "partition"),
        ("8-PSK", "partition"),
        ("16-APSK", "mixture"),
        ("64-QAM", "mixture"),
    ):
        points = LAYOUTS[name]
        model = slicer(name) if kind == "partition" else sepcore.Mixture(points, 0.36**2)
        x = symbols(rng, points, FRAME, 0.36)[0] * (1.01 + 0.01j if np.iscomplexobj(points) else 1.01)
        model = sepcore.refit(model, symbols(rng, points, FRAME, 0.36)[0])
        calls = {
            "predict": (lambda m=model, x=x: m.predict(x), 1),
            "refit": (lambda m=model, x=x: sepcore.refit(m, x), 1),
        }
        taken = in_turns(calls, rounds=40)
        print(
            f"{f'{name}, a {kind}':48}" + "".join(f"{taken.nanoseconds(call) / 1e3:7.0f}" for call in calls)
        )


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    if sys.argv[1:]:
        measured(sys.argv[1])
    times()
