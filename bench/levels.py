"""`find_levels` and `refit`, beside ckwrap and scikit-learn's GaussianMixture and HDBSCAN, on one thread.

    python bench/levels.py [--data FOLDER] [--seed 1000] [--repeats 1] [--only PART ...]

FOLDER may hold tes_pca.csv, rram_4level.csv, rram_8level.csv, rram_relaxation.csv, cytometry_beads.csv,
dpcr_triplex.csv and qam64_pa.csv; docs/levels.md says where each is from. The exit status is 1 if a target
is missed.
"""

import argparse
import sys
import tracemalloc
import warnings
from pathlib import Path

import ckwrap
import numpy as np
from fit_report import MISSES, heading, row, verdict
from planted import Planted, Problem
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import HDBSCAN
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits
from turns import in_turns

import sepcore

PEERS = ("ckwrap", "GaussianMixture", "HDBSCAN")
# scikit-learn's two are slow, and invent more levels the more rows they see. They get this many.
PEER_ROWS = 5000
COMPONENTS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 25, 30)
LUMPS = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "uniform": lambda rng, size: rng.random(size),
    "log-normal": lambda rng, size: rng.lognormal(size=size),
    "Student's t(2)": lambda rng, size: rng.standard_t(2, size),
    "rounded normal": lambda rng, size: rng.normal(0, rng.choice([0.5, 3, 30]), size).round(),
    "uniform whole numbers": lambda rng, size: rng.integers(rng.choice([4, 20, 300]), size=size),
    "clipped, in steps of 0.37": lambda rng, size: 0.37 * rng.normal(0, 9, size).round().clip(-20, 12),
}
# Rows, features and the number of samples. Small samples are both the cheapest and the hardest.
ONE_FEATURE = [(100, 1, 300), (1000, 1, 150), (10_000, 1, 45), (100_000, 1, 4), (1_000_000, 1, 1)]
MORE_FEATURES = [(100, 2, 6), (100, 5, 6), (100, 10, 6), (2000, 2, 2), (2000, 10, 2), (30_000, 3, 1)]
PLANTED = [
    Problem((20,), 2, "own"),
    Problem((20,), 20, "own"),
    Problem((19,), 20, "own", noise="uniform", skew=True),
    Problem((5,), 20, "own", noise="heavy"),
    Problem((4, 4), 10, "own"),
    Problem((8, 8), 10, "own", noise="uniform", skew=True),
    Problem((6, 5), 10, "own", noise="heavy"),
]
BEAD_PEAKS = [190, 424, 523, 648, 758, 870, 998, 1023]
DROPLETS = [1234, 1228, 3209, 3179, 6164, 7362, 5924, 6990], [1165, 2978, 2366, 4394, 1058, 2282, 3072, 4333]
QAM_CUTS = np.r_[-np.inf, -6:7:2, np.inf]
QAM = sepcore.Partition(np.eye(2), [QAM_CUTS] * 2, np.arange(64).reshape(8, 8), margin=0.1)


def peer_labels(X, k=None):
    """For each peer, a function from rows to clusters, or None. With `k`, those that take one are told."""
    X = np.asarray(X, float).reshape(len(X), -1)
    some = np.random.default_rng(0).permutation(X)[:PEER_ROWS]
    mixtures = [GaussianMixture(size, random_state=0).fit(some) for size in ([k] if k else COMPONENTS)]
    best = min(mixtures, key=lambda mixture: mixture.bic(some))
    dense = HDBSCAN(min_cluster_size=max(len(some) // 200, 10), copy=True).fit_predict(some)
    # HDBSCAN cannot predict, and leaves rows out as noise. Each row gets the nearest clustered row's label.
    kept = dense >= 0 if dense.max() >= 0 else np.ones(len(some), bool)
    nearest = KNeighborsClassifier(1).fit(some[kept], dense[kept])
    sizes = k or (1, min(30, len(np.unique(X)) - 1))
    means = np.array(ckwrap.ckmeans(X[:, 0], sizes).centers) if X.shape[1] == 1 else None
    return [
        None if means is None else lambda rows: np.abs(np.reshape(rows, (-1, 1)) - means).argmin(axis=1),
        lambda rows: best.predict(np.reshape(rows, (len(rows), -1))),
        lambda rows: nearest.predict(np.reshape(rows, (len(rows), -1))),
    ]


def beside_peers(score, X, k=None):
    return [score(peer) if peer else "" for peer in peer_labels(X, k)]


def right(found, labels):
    """The share of rows that are right under the best renaming, one to one."""
    table = contingency_matrix(labels, found)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)


def n_levels(decide, X):
    return len(np.unique(decide(X)))


def lumps(options, rng):
    heading(
        "one lump", "cut, in 1 feature", "cut, in 2 to 10", *(f"{peer}, levels" for peer in PEERS), "target"
    )
    in_more_features = []
    for name, draw in LUMPS.items():
        results = [
            [
                sepcore.find_levels(draw(rng, (n, d))).labels.size > 1
                for n, d, count in sizes
                for _ in range(count * options.repeats)
            ]
            for sizes in (ONE_FEATURE, MORE_FEATURES)
        ]
        in_more_features += results[1]
        x = draw(rng, 2000)
        theirs = beside_peers(lambda peer, x=x: n_levels(peer, x), x)
        ours = [f"{sum(cut)}/{len(cut)}" for cut in results]
        row(name, *ours, *theirs, verdict(np.mean(results[0] + results[1]) <= 0.01, name))
    verdict(np.mean(in_more_features) <= 0.01, "lumps in more than one feature")
    size = sepcore.find_levels(rng.random((1_000_000, 10))).labels.size
    row(
        "uniform, a million rows of 10 features",
        "",
        f"{size - 1}/1",
        "",
        "",
        "",
        verdict(size == 1, "million"),
    )


def planted(options, rng):
    heading("planted", "lowest share right", *PEERS, "target")
    for problem in PLANTED:
        shares = []
        for _ in range(3 * options.repeats):
            truth = Planted(problem, rng)
            (X, _), (fresh, labels) = truth.rows(6000), truth.rows(5000)
            shares.append(right(sepcore.find_levels(X).predict(fresh), labels))
        k = int(np.prod(problem.shape))
        theirs = beside_peers(lambda peer, X=fresh, y=labels: f"{right(peer(X), y):.3f}", X, k)
        name = str(problem).replace(", a class each", "")
        row(name, f"{min(shares):.4f}", *theirs, verdict(min(shares) >= 0.995, name))
    found = []
    for _ in range(50 * options.repeats):
        x = np.r_[rng.standard_normal(99_900), rng.normal(6, 1, 100)]
        p = sepcore.find_levels(x)
        found.append(p.shape == (2,) and p.predict([0, 6]).tolist() == [0, 1])
    name, theirs = (
        "0.1% of 100,000 rows, 6σ away",
        beside_peers(lambda peer: f"{n_levels(peer, x)} levels", x),
    )
    row(name, f"found in {sum(found)}/{len(found)}", *theirs, verdict(np.mean(found) >= 0.9, name))


def table(options, name):
    path = options.data and options.data / f"{name}.csv"
    return np.genfromtxt(path, delimiter=",", names=True) if path and path.exists() else None


def real(options, rng):
    def compare(name, X, score, describe, is_met, shape=None):
        ours = score(sepcore.find_levels(X, shape=shape).predict)
        theirs = beside_peers(lambda peer: describe(score(peer)), X, shape and int(np.prod(shape)))
        row(name, describe(ours), *theirs, verdict(is_met(ours), name))

    heading("data", "sepcore", *PEERS, "target")
    if (data := table(options, "tes_pca")) is not None:
        x = data["pc1"]
        compare("photon numbers", x, lambda f: n_levels(f, x), "{} levels".format, lambda k: 19 <= k <= 24)
    for k, allowed in ((4, 0), (8, 75)):
        if (data := table(options, f"rram_{k}level")) is not None:
            x, y = data["readout"], data["level"]
            compare(
                f"memory cells of {k} levels",
                x,
                lambda f, x=x, y=y: (n_levels(f, x), round((1 - right(f(x), y)) * len(y))),
                lambda found: "{} levels, {} errors".format(*found),
                lambda found, k=k, allowed=allowed: found[0] == k and found[1] <= allowed,
            )
    apart = "{} of 8 apart".format
    if (data := table(options, "cytometry_beads")) is not None:
        x = data["fl3"][data["run"] == 2]
        compare("beads, told of 8 levels", x, lambda f: n_levels(f, BEAD_PEAKS), apart, lambda k: k == 8, 8)
    if (data := table(options, "dpcr_triplex")) is not None:
        X = np.c_[data["ch1"], data["ch2"]]
        compare("PCR droplets", X, lambda f: n_levels(f, np.c_[DROPLETS]), apart, lambda k: k == 8)
    if (data := table(options, "qam64_pa")) is not None:
        y, shares = 8 * data["tx_i"] + data["tx_q"], []
        for angle in rng.uniform(0, 2 * np.pi, 12 * options.repeats):
            z = (data["i"] + 1j * data["q"]) * np.exp(1j * angle)
            shares.append(right(sepcore.find_levels(z, shape=(8, 8)).predict(z), y))
        X, name = np.c_[z.real, z.imag], f"64-QAM, told of 8 × 8, worst of {len(shares)} angles"
        theirs = beside_peers(lambda peer: f"{right(peer(X), y):.1%}", X, 64)
        row(name, f"{min(shares):.1%}", *theirs, verdict(min(shares) >= 0.96, name))


def symbols(rng, noise, count=4000):
    sent = rng.integers(64, size=count)
    points = (2 * (sent // 8) - 7) + 1j * (2 * (sent % 8) - 7)
    return points + rng.normal(0, noise, (count, 2)) @ [1, 1j], sent


def drift(options, rng):
    heading("drift", "no drift", "fixed", "refit, then decide", "decide, then refit", "target")
    for noise in (0.28, 0.36, 0.45):
        p, errors, time = QAM, np.zeros(4, int), np.linspace(0, 1, 4000)
        for chunk in range(100 * options.repeats):
            clean, sent = symbols(rng, noise)
            t = chunk + time
            z = clean * (1 + 0.2 * np.sin(t / 50)) * np.exp(0.005j * t) + np.sin(t / 40) * (0.8 + 0.4j)
            earlier, p = p, sepcore.refit(p, z)
            errors += [
                np.sum(q.predict(x) != sent) for q, x in ((QAM, clean), (QAM, z), (p, z), (earlier, z))
            ]
        name, ratios = f"64-QAM, noise {noise}", (f"{count / errors[0]:.2f}×" for count in errors[1:])
        row(name, f"{errors[0]:,} errors", *ratios, verdict(errors[2] <= 1.3 * errors[0], name))
    if (data := table(options, "rram_relaxation")) is not None:
        data = data[np.isin(data["level"], [0, 10, 20, 30])]
        reads = [data[name] for name in data.dtype.names if name.startswith("g_")]
        models = [sepcore.fit(reads[0], data["level"]).partition]
        for read in reads[1:]:
            models.append(sepcore.refit(models[-1], read))
        wrong = [np.mean(models[at].predict(reads[-1]) != data["level"]) for at in (0, -1, -2)]
        name = "memory cells after 28 hours"
        row(name, "", *(f"{share:.1%}" for share in wrong), verdict(wrong[1] <= 0.075, name))


def numpy_step(z):
    """One step of a decision-directed receiver: slice, then fit a gain and an offset to the decisions."""
    i, q = (np.clip(2 * np.floor(part / 2) + 1, -7, 7) for part in (z.real, z.imag))
    return np.linalg.lstsq(np.column_stack([z, np.ones(len(z))]), i + 1j * q, rcond=None)[0]


def speed(options, rng):
    heading("call", "sepcore", "rival", "ratio", "target")
    x = rng.normal(rng.integers(20, size=1_000_000), 0.2)
    calls = {"ours": (lambda: sepcore.find_levels(x), 1), "rival": (lambda: ckwrap.ckmeans(x, (1, 30)), 1)}
    times = in_turns(calls, rounds=options.repeats)
    name, ratio = "`find_levels`, a million values; ckwrap, k from 1 to 30", times.ratio("rival")
    seconds = (f"{times.nanoseconds(who) / 1e9:.2f} s" for who in calls)
    row(name, *seconds, f"{ratio:.0f}× faster", verdict(ratio >= 10, name))

    chunks = [symbols(rng, 0.36)[0] * 1.01 * np.exp(0.01j) for _ in range(10)]
    calls = {"ours": lambda z: sepcore.refit(QAM, z), "rival": numpy_step}
    times = in_turns({who: (lambda f=f: list(map(f, chunks)), 10) for who, f in calls.items()}, rounds=40)
    name, ratio = "`refit`, 4,000 symbols; a NumPy step of slicing and `lstsq`", 1 / times.ratio("rival")
    micro = (f"{times.nanoseconds(who) / 1e3:.0f} µs" for who in calls)
    row(name, *micro, f"{ratio:.1f}× as long", verdict(ratio <= 5, name))

    heading("input", "peak memory of `find_levels`, MB")
    for name, X in (("1 million float64", x), ("20 million int16", np.tile((100 * x).astype("i2"), 20))):
        tracemalloc.start()
        sepcore.find_levels(X)
        row(name, f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
        tracemalloc.stop()


def main():
    parts = {part.__name__: part for part in (lumps, planted, real, drift, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="a folder of CSV tables")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=1, help="multiplies the number of samples")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    warnings.filterwarnings("ignore", module="sklearn")
    with threadpool_limits(1):
        for name in options.only:
            parts[name](options, np.random.default_rng(options.seed))
    print("\nMissed:", "; ".join(map(str, MISSES)) or "nothing")
    return bool(MISSES)


if __name__ == "__main__":
    sys.exit(main())
