"""What surrounds the kernels: the cost of a call, column tables, threads, and models fitted to real data."""

import time
from functools import partial

import numpy as np
from turns import floor

import sepcore
from race.harness import ours_over, timed

# Each file's columns of features, their type, and the column of labels.
REAL_FILES = {
    "qutrit_int16.csv": (["i", "q"], "i2", "state"),
    "qubit_pairs.csv": (["ia", "qa", "ib", "qb"], "f4", "state"),
    "banknote.csv": (["variance", "skewness", "curtosis", "entropy"], "f4", "class"),
}
REAL_ROWS = 50_000_000


def small_calls(options):
    X, _, p = sepcore.make_separable(16, shape=(4, 4), n_features=2, n_classes=16, seed=options.seed)
    X, values = X.astype("f4"), np.arange(16.0)
    for name, call, rows in (
        ("predict, 16 rows", p.predict, X),
        ("net, 1 row", sepcore.build_network(p), X[:1]),
    ):
        calls = {"ours": partial(call, rows, out=call(rows)), "add": partial(np.add, values, values)}
        times = timed(calls, 1, repeats=2000, rounds=15)
        print(f"{name:42} {times.nanoseconds('ours'):7.0f} ns, {ours_over(times, 'add'):.2f} times np.add")


def column_tables(options):
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    for d, dtype in (2, "f4"), (8, "f8"), (4, "i2"):
        X, _, p = sepcore.make_separable(1 << 16, shape=(4, 4), n_features=d, n_classes=4, seed=options.seed)
        X = np.asfortranarray(np.tile(X * (100 if dtype == "i2" else 1), (64, 1)), dtype)
        columns, out = {f"x{j}": X[:, j].copy() for j in range(d)}, p.predict(X)
        tables = {"Polars": pl.DataFrame, "Arrow": pa.table, "pandas": partial(pd.DataFrame, copy=False)}
        for name, make in tables.items():
            predict = partial(p.predict, workers=1, out=out)
            times = timed({"ours": partial(predict, make(columns)), "array": partial(predict, X)}, len(X))
            case, ratio = f"{name}, {d} columns of {dtype}", ours_over(times, "array")
            print(f"{case:42} {times.nanoseconds('ours'):7.2f} ns, {ratio:.2f} times a Fortran array")


def two_threads(options):
    X, _, p = sepcore.make_separable(1 << 16, shape=(16, 16), n_features=4, n_classes=8, seed=options.seed)
    X, taps = np.tile(X.astype("f4"), (256, 1)), np.random.default_rng(options.seed).normal(size=(2, 122))
    windows = np.lib.stride_tricks.sliding_window_view(X.view("c8").ravel(), 61)
    equaliser = sepcore.Partition(taps, p.boundaries, p.labels, p.margin)
    work = {
        "net, 16x16 cells": (sepcore.build_network(p), X),
        "equaliser, 61 taps": (equaliser.predict, windows),
    }
    for name, (call, rows) in work.items():
        call = partial(call, rows, out=call(rows))
        calls = {"ours": partial(call, workers=1), "two": partial(call, workers=2)}
        times = timed(calls, len(rows), clock=time.perf_counter)
        print(f"{name:42} two threads are {ours_over(times, 'two'):.2f} times as fast as one")


def real_input(options):
    import pandas as pd

    if options.data is None:
        raise SystemExit(f"real needs --data FOLDER, a folder with {', '.join(REAL_FILES)}")
    for file, (features, dtype, label) in REAL_FILES.items():
        table = pd.read_csv(options.data / file, dtype={label: str})
        X, y = table[features].to_numpy(dtype), pd.factorize(table[label])[0].astype("u1")
        p = sepcore.fit(X, y).partition
        X = np.resize(X, (REAL_ROWS, len(features)))
        for name, call in ("predict", p.predict), ("net", sepcore.build_network(p)):
            out = call(X)
            times = timed(
                {"ours": partial(call, X, workers=1, out=out), "floor": floor(X, out)}, len(X), rounds=3
            )
            ours, least = (1e3 / times.nanoseconds(each) for each in ("ours", "floor"))
            print(f"{f'{file} {p.shape} {name}':42} {ours:7.0f} million rows/s; the floor allows {least:.0f}")
