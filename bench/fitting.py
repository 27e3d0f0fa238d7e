"""The quality and speed of `sepcore.fit`, beside an MLP, LightGBM, LDA and a decision tree, on one thread.

    python bench/fitting.py [--data FOLDER] [--seeds 3] [--first-seed 1000] [--only PART ...]

FOLDER may hold rram_8level.csv, qam16_fibre.csv, penguins.csv, banknote.csv, qutrit_iq.csv, qutrit_int16.csv
and wheat_seeds.csv: tables with a header, whose label is `species` or the last column. Times are CPU seconds.
The exit status is 1 if a target is missed.
"""

import argparse
import itertools
import sys
import tracemalloc
import warnings
from pathlib import Path

import hard_cases
import numpy as np
import small_tables
import trust
from fit_report import MISSES, heading, row, timed, verdict
from lightgbm import LGBMClassifier
from planted import Planted, Problem
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import sepcore

SLABS = [
    Problem((20,), 2, "own"),
    Problem((20,), 10),
    Problem((19,), 50, noise="uniform", skew=True),
    Problem((20,), 50, "random", 3, noise="heavy", skew=True),
    Problem((19,), 100, skew=True),
]
GRIDS = [
    Problem((4, 4), 10),
    Problem((8, 8), 30, noise="uniform", skew=True),
    Problem((6, 5), 30, "random", 4, noise="heavy"),
    Problem((3, 4, 3), 10, "random", 3, skew=True),
    Problem((4, 4, 4), 30, noise="uniform"),
]
MISLABELLED = [Problem((20,), 30, noise="uniform", wrong=0.05), Problem((5, 5), 10, wrong=0.05)]
BEYOND = [Problem((20,), 100, noise="uniform"), Problem((19,), 100, noise="uniform"), Problem((19,), 200)]


def peers():
    return {
        "MLP": make_pipeline(StandardScaler(), PCA(whiten=True), MLPClassifier((128, 128), random_state=0)),
        "LightGBM": LGBMClassifier(verbose=-1, n_jobs=1),
        "LDA": LinearDiscriminantAnalysis(),
        "tree": GridSearchCV(
            DecisionTreeClassifier(random_state=0), {"max_leaf_nodes": [4, 16, 64, None]}, cv=3
        ),
    }


def planted_trial(problem, seed, with_peers):
    """Our accuracy, time, and whether the structure is right; and each peer's accuracy and time."""
    truth = Planted(problem, seed)
    X, y = truth.rows(6000, problem.wrong)
    fresh, labels = truth.rows(10_000)
    result, seconds = timed(sepcore.fit, X, y)
    p = result.partition
    right = sorted(p.shape) == sorted(truth.needed_shape) and result.separable == (not problem.wrong)
    if problem in SLABS:
        right = right and p.margin[0] >= 0.95 * truth.distance_to_cuts
    others = {name: timed(peer.fit, X, y) for name, peer in peers().items()} if with_peers else {}
    others = {name: (peer.score(fresh, labels), spent) for name, (peer, spent) in others.items()}
    return np.mean(p.predict(fresh) == labels), seconds, right, others


def planted(options):
    heading("problem", "lowest accuracy", "structure found", "slowest fit, s", "MLP, s", *peers(), "target")
    grids_right = []
    for problems, least in ((SLABS, 0.999), (GRIDS, 0.995), (MISLABELLED, 0.99)):
        for problem in problems:
            trials = [planted_trial(problem, seed, seed == options.seeds[0]) for seed in options.seeds]
            accuracies, seconds, right, (others, *_) = zip(*trials, strict=True)
            met = min(accuracies) >= least and max(seconds) <= others["MLP"][1]
            met = met and (all(right) or problems is not SLABS)
            grids_right += right * (problems is GRIDS)
            ours = f"{min(accuracies):.4f}", f"{sum(right)}/{len(right)}", f"{max(seconds):.2f}"
            scores = [f"{accuracy:.3f}" for accuracy, _ in others.values()]
            row(problem, *ours, f"{others['MLP'][1]:.1f}", *scores, verdict(met, problem))
    verdict(np.mean(grids_right) >= 0.9, "the planted shape in nine grids of ten")


def beyond(options):
    heading("hard problem", "solved", "slowest fit, s")
    for problem in BEYOND:
        accuracies, seconds, *_ = zip(
            *(planted_trial(problem, seed, False) for seed in options.seeds), strict=True
        )
        row(problem, f"{sum(np.array(accuracies) >= 0.999)}/{len(accuracies)}", f"{max(seconds):.1f}")


def special(options):
    heading("data", "result", "target")
    exact = []
    for bits in range(3, 11):
        X = np.array(list(itertools.product([0, 1], repeat=bits)))
        result = sepcore.fit(X, X.sum(axis=1) % 2)
        exact.append(result.separable and result.partition.shape == (bits + 1,))
    row(
        "parity of 3 to 10 bits",
        f"{sum(exact)}/8 exact, d bits in d + 1 intervals",
        verdict(all(exact), "parity"),
    )
    results = []
    for seed, (n, d, c) in itertools.product(options.seeds, [(100, 5, 2), (500, 20, 3), (2000, 2, 8)]):
        rng = np.random.default_rng(seed)
        results.append(sepcore.fit(rng.standard_normal((n, d)), rng.integers(c, size=n)))
    most = max(result.partition.labels.size for result in results)
    met = most <= 2 and not any(result.separable for result in results)
    row("random labels", f"most cells in {len(results)} fits: {most}", verdict(met, "noise"))
    if options.data and (path := options.data / "rram_8level.csv").exists():
        X, y = small_tables.read(path)
        errors = round(sepcore.fit(X, y).training_error * len(y))
        row("memory cells of 8 levels", f"training errors: {errors}", verdict(errors <= 63, path.name))
    if options.data and (path := options.data / "qutrit_int16.csv").exists():
        results = [sepcore.fit(*small_tables.read(path), seed=seed) for seed in options.seeds]
        cells, error = max(r.partition.labels.size for r in results), max(r.training_error for r in results)
        row("three qutrit states", f"{cells} cells, {error:.2%} wrong", verdict(cells <= 8, path.name))
    if options.data and (path := options.data / "qam16_fibre.csv").exists():
        for window, allowed in ((11, 8), (21, 3)):
            equaliser(path, window, allowed, options.seeds)


def equaliser(path, window, allowed, seeds):
    X, y = hard_cases.fibre_windows(path, window)
    half = len(X) // 2
    found = [sepcore.fit(X[:half], y[:half], seed=seed).partition for seed in seeds]
    errors, shapes = max(np.sum(p.predict(X[half:]) != y[half:]) for p in found), {p.shape for p in found}
    name, met = f"16-QAM over fibre, windows of {window} samples", errors <= allowed and shapes == {(4, 4)}
    row(
        name,
        f"shape {', '.join(map(str, shapes))}; errors on the held-out half: {errors}",
        verdict(met, name),
    )


def cross_validated(X, y, seed):
    """Percent right: ours, then each peer's."""
    scores = []
    for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y):
        models = [
            sepcore.fit(X[train], y[train]).partition,
            *(m.fit(X[train], y[train]) for m in peers().values()),
        ]
        scores.append([np.mean(model.predict(X[test]) == y[test]) for model in models])
    return 100 * np.mean(scores, axis=0)


def tables(options):
    heading("table", "sepcore", *peers(), "target")
    seed = options.seeds[0]
    for group, members in (("real", small_tables.real(options.data)), ("curved", small_tables.curved(seed))):
        scores = []
        for name, (X, y) in members.items():
            scores.append(cross_validated(X, y, seed))
            keeps_up = len(np.unique(y)) > 3 or scores[-1][0] >= scores[-1][3] - 2
            row(
                name.replace("_", " ").replace(" iq", " readouts"),
                *scores[-1].round(1),
                verdict(keeps_up, name),
            )
        ours, _, boosted, linear, tree = mean = np.mean(scores, axis=0)
        met = ours > tree and ours >= max(boosted, linear) - 1
        row(f"**mean of the {group} tables**", *mean.round(1), verdict(met, f"{group} tables"))
    row("digits (ten classes)", *cross_validated(*small_tables.digits(), seed).round(1), "none")


def many_classes(options):
    heading("16,000 rows, 8 features, 16 classes: spread of the means", "wrong", "LDA", "fit, s", "target")
    rng, y = np.random.default_rng(options.seeds[0]), np.arange(32_000) % 16
    for spread in (0.7, 1.5, 3):
        X = rng.normal(0, spread, (16, 8))[y] + rng.standard_normal((len(y), 8))
        result, seconds = timed(sepcore.fit, X[:16_000], y[:16_000])
        models = result.partition, LinearDiscriminantAnalysis().fit(X[:16_000], y[:16_000])
        errors = [f"{np.mean(model.predict(X[16_000:]) != y[16_000:]):.2%}" for model in models]
        row(spread, *errors, f"{seconds:.2f}", verdict(seconds < 1, f"16 classes, {spread}"))


def million(options):
    """Ten times the rows may take as long as n log n allows, and five times their memory plus 200 MB."""
    heading("problem", "rows", "accuracy", "fit, s", "peak memory / X", "target")
    for problem in (Problem((20,), 16), Problem((4, 4, 4), 16), Problem((5, 5), 16, wrong=0.05)):
        truth, allowed = Planted(problem, options.seeds[0]), np.inf
        fresh, labels = truth.rows(100_000)
        for count in (100_000, 1_000_000):
            X, y = truth.rows(count, problem.wrong)
            result, seconds = timed(sepcore.fit, X, y)
            tracemalloc.start()
            sepcore.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            accuracy = np.mean(result.partition.predict(fresh) == labels)
            met = accuracy >= 0.99 and seconds <= allowed and peak <= 5 * X.nbytes + 2e8
            figures = f"{accuracy:.4f}", f"{seconds:.2f}", f"{peak / X.nbytes:.1f}"
            row(problem, f"{count:,}", *figures, verdict(met, problem))
            allowed = seconds * 10 * np.log(10 * count) / np.log(count)


def main():
    parts = {
        part.__name__: part
        for part in (*trust.PARTS, planted, special, tables, many_classes, million, beyond)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="a folder of CSV tables")
    parser.add_argument("--seeds", type=int, default=3, help="how many; the peers run on the first")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    options.seeds = range(options.first_seed, options.first_seed + options.seeds)
    warnings.filterwarnings("ignore", module="sklearn")
    warnings.filterwarnings("ignore", "the model uses the column")
    sepcore.fit([0, 1], [0, 1])  # Imports SciPy, which no timing should include.
    with threadpool_limits(1):
        for name in options.only:
            parts[name](options)
    print("\nMissed:", "; ".join(map(str, MISSES)) or "nothing")
    return bool(MISSES)


if __name__ == "__main__":
    sys.exit(main())
