"""`find_levels`, beside ckwrap and scikit-learn's GaussianMixture and HDBSCAN, on one thread.

    python bench/levels.py [--data FOLDER] [--seed 1000] [--repeats 1] [--only PART ...]

FOLDER may hold tes_pca.csv, rram_4level.csv, rram_8level.csv, cytometry_beads.csv, dpcr_triplex.csv,
sipm_spectra.csv and qam64_pa.csv; docs/levels.md says where each is from. The exit status is 1 if a target is
missed. The survey (`make survey ONLY=levels`) has the families of random problems.
"""

import argparse
import importlib.util
import sys
import tracemalloc
import warnings
from pathlib import Path

import ckwrap
import numpy as np
from fit_report import MISSES, heading, row, timed, verdict
from planted import Planted, Problem
from scipy.signal import find_peaks
from scipy.stats import binom
from sklearn.cluster import HDBSCAN
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from survey.levels import share_right as right
from threadpoolctl import threadpool_limits
from turns import in_turns

import sepcore
from sepcore._fit.common.valleys.search import find_valleys

PEERS = ("ckwrap", "GaussianMixture", "HDBSCAN")
# scikit-learn's two are slow, and invent more levels the more rows they see. They get this many.
PEER_ROWS = 5000
COMPONENTS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 25, 30)
RATES = (0.05, 0.01)
# Rows, and the number of samples.
FLAT = [(30, 4000), (100, 4000), (1000, 4000), (10_000, 1000), (300_000, 100)]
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


def n_levels(decide, X):
    return len(np.unique(decide(X)))


def lumps(options, rng):
    """Flat lumps are the most prone to chance valleys, so the test's constants are fitted to them."""
    heading("flat lump, rows", "samples", *(f"cut at {rate}" for rate in RATES), "target")
    for n_rows, count in FLAT:
        count *= options.repeats
        evidence = [find_valleys(rng.random(n_rows), false_alarm=RATES[0]).evidence for _ in range(count)]
        cut = np.array([sum((each > -np.log(rate)).any() for each in evidence) for rate in RATES])
        is_met = (cut <= binom.ppf(0.99, count, RATES)).all()
        row(n_rows, count, *(f"{share:.2%}" for share in cut / count), verdict(is_met, f"{n_rows} flat rows"))
    if not importlib.util.find_spec("diptest"):
        return
    import diptest

    heading("two levels", "found", "by the dip test", "target")
    for n_rows, apart in ((80, 4.5), (100, 4), (300, 3.5), (1000, 3)):
        samples = rng.normal(apart * rng.integers(2, size=(1000 * options.repeats, n_rows)))
        ours = np.mean([sepcore.find_levels(x).shape == (2,) for x in samples])
        theirs = np.mean([diptest.diptest(x)[1] < 0.01 for x in samples])
        name = f"{apart}σ apart in {n_rows} rows"
        row(name, f"{ours:.0%}", f"{theirs:.0%}", verdict(ours >= 0.9 * theirs, name))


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
    if path and path.exists():
        return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")
    return None


def clear_valleys_cut(spectrum):
    """For each valley a fifth deep and 10σ clear in sums of 5 bins: is a cut in its lower half?"""
    sums = np.convolve(spectrum["count"], np.ones(5), "same")
    floors, found = find_peaks(-sums, prominence=0, width=0)
    depths, tops = found["prominences"], found["prominences"] + sums[floors]
    is_clear = (depths >= tops / 5) & (depths >= 10 * np.sqrt(2 * tops - depths))
    cuts = sepcore.find_levels(spectrum["adc"], sample_weight=spectrum["count"]).boundaries[0]
    ends = np.interp([found["left_ips"], found["right_ips"]], np.arange(len(sums)), spectrum["adc"])
    return np.diff(np.searchsorted(cuts, ends), axis=0)[0, is_clear] > 0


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
    if (data := table(options, "sipm_spectra")) is not None:
        found = np.concatenate([clear_valleys_cut(data[data["led"] == led]) for led in set(data["led"])])
        name = "photomultiplier spectra, clear valleys"
        row(name, f"{found.sum()} of {len(found)}", "", "", "", verdict(found.mean() >= 0.98, name))
    if (data := table(options, "qam64_pa")) is not None:
        y, shares = 8 * data["tx_i"] + data["tx_q"], []
        for angle in rng.uniform(0, 2 * np.pi, 12 * options.repeats):
            z = (data["i"] + 1j * data["q"]) * np.exp(1j * angle)
            shares.append(right(sepcore.find_levels(z, shape=(8, 8)).predict(z), y))
        X, name = np.c_[z.real, z.imag], f"64-QAM, told of 8 × 8, worst of {len(shares)} angles"
        theirs = beside_peers(lambda peer: f"{right(peer(X), y):.1%}", X, 64)
        row(name, f"{min(shares):.1%}", *theirs, verdict(min(shares) >= 0.96, name))


def speed(options, rng):
    heading("call", "sepcore", "rival", "ratio", "target")
    x = rng.normal(rng.integers(20, size=1_000_000), 0.2)
    calls = {"ours": (lambda: sepcore.find_levels(x), 1), "rival": (lambda: ckwrap.ckmeans(x, (1, 30)), 1)}
    times = in_turns(calls, rounds=options.repeats)
    name, ratio = "`find_levels`, a million values; ckwrap, k from 1 to 30", times.ratio("rival")
    seconds = (f"{times.nanoseconds(who) / 1e9:.2f} s" for who in calls)
    row(name, *seconds, f"{ratio:.0f}× faster", verdict(ratio >= 10, name))

    heading("input", "levels found", "seconds", "target")
    turn = np.exp(0.4j) * np.array([1, 1j])
    line, grid = rng.integers(400, size=(40_000, 2)) * [1, 0], rng.integers(64, size=(120_000, 2))
    for name, X, shape in (
        ("10 million values", rng.normal(rng.integers(20, size=10**7), 0.15), (20,)),
        ("400 levels, 40,000 rows of 2 features", rng.normal(line, 0.1) @ turn, (400,)),
        ("64 × 64 grid, 120,000 rows", rng.normal(grid, 0.1) @ turn, (64, 64)),
        (
            "16-QAM, 2 million rows",
            rng.normal(rng.integers(4, size=(2 * 10**6, 2)), 0.15) @ turn,
            (4, 4),
        ),
    ):
        p, seconds = timed(sepcore.find_levels, X)
        row(name, p.shape, f"{seconds:.1f}", verdict(p.shape == shape and seconds < 6, name))

    heading("input", "peak memory of `find_levels`, MB")
    for name, X in (("1 million float64", x), ("20 million int16", np.tile((100 * x).astype("i2"), 20))):
        tracemalloc.start()
        sepcore.find_levels(X)
        row(name, f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
        tracemalloc.stop()


def main():
    parts = {part.__name__: part for part in (lumps, planted, real, speed)}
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
