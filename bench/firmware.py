"""Flash and cycles of one decision on small chips, beside emlearn's decision tree on the same data.

    python bench/firmware.py [--data FOLDER]

FOLDER may hold qutrit_int16.csv and rram_8level.csv: whole-number features, then the label. Each model is
fitted on every other row and scored on the rest. The tools are those that `make test-firmware` names.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import sepcore
from sepcore.export import quantize, to_c

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from compilers import CHIPS, flash_bytes, run_on_uno

# Importing emlearn turns every floating-point flag into an exception. Leaving the block undoes that.
with np.errstate():
    import emlearn

REAL = {"qutrit_int16": "int16", "rram_8level": "uint8"}
# The rows of a simulation live in the Uno's 32 kB of flash.
SIMULATED_ROWS = 500
TREE_LEAVES = [4, 8, 16, 32, 64, 128]


def qam16():
    """Symbols from a 12-bit converter, with noise, turned by 20 degrees."""
    rng = np.random.default_rng(0)
    y = rng.integers(16, size=20_000)
    z = 400 * (2 * (y // 4) - 3 + 1j * (2 * (y % 4) - 3)) * np.exp(1j * np.radians(20))
    return np.rint(np.column_stack([z.real, z.imag]) + rng.normal(0, 150, (len(y), 2))).astype(np.int16), y


def tables(folder):
    yield "16-QAM, generated", *qam16()
    for name, dtype in REAL.items() if folder else ():
        table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
        yield name, table[:, :-1].astype(dtype), table[:, -1].astype(int)


def measure(folder, X, **options):
    """The answers of model.h on an Uno, and its figures as cells of the table."""
    flash = [flash_bytes(folder, X.dtype, chip, **options) for chip in CHIPS]
    answers, cycles = run_on_uno(folder, X, **options)
    assert cycles.min() > 0
    return answers, " | ".join(f"{figure:,.0f}" for figure in (*flash, cycles.mean(), cycles.max()))


def compare(name, X, y, folder):
    X_fit, y_fit, X_new, y_new = X[::2], y[::2], X[1::2], y[1::2]
    sample = np.random.default_rng(0).permutation(X_new)[:SIMULATED_ROWS]
    p = sepcore.fit(X_fit, y_fit).partition
    q = quantize(p, X.dtype)
    for dtype, golden in (X.dtype.name, q), ("float32", p):
        to_c(p, folder / "model.h", dtype=dtype)
        answers, figures = measure(folder, sample.astype(dtype))
        assert (p.classes[answers] == golden.predict(sample)).all()
        print(f"| {name} | sepcore, {dtype} | {np.mean(golden.predict(X_new) != y_new):.2%} | {figures} |")

    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_leaf_nodes": TREE_LEAVES})
    tree = search.fit(X_fit, y_fit).best_estimator_
    # emlearn writes `x < int(t)` for `x <= t`. With the next whole number as t, its C equals the tree.
    wanted, error = tree.predict(sample), 1 - tree.score(X_new, y_new)
    tree.tree_.threshold[:] = np.floor(tree.tree_.threshold) + 1
    converted = emlearn.convert(tree, method="inline", dtype=f"{X.dtype.name}_t")
    converted.save(name="model", file=folder / "model.h", include_proba=False)
    # The tree's own function is smaller and quicker than model_predict, which counts a forest's votes.
    answers, figures = measure(folder, sample, call=f"model_tree_0(x_, {X.shape[1]})", warnings=[])
    assert (tree.classes_[answers] == wanted).all()
    print(f"| {name} | emlearn, {tree.get_n_leaves()} leaves | {error:.2%} | {figures} |")
    return f"{name}: quantising changes {np.sum(q.predict(X) != p.predict(X))} of {len(X):,} decisions"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    print("| data | model | error | flash, AVR | flash, Cortex-M0 | AVR cycles, mean | worst |")
    with tempfile.TemporaryDirectory() as folder:
        changes = [compare(*table, Path(folder)) for table in tables(arguments.data)]
    print("", *changes, sep="\n")


if __name__ == "__main__":
    main()
