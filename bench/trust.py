"""The parts of the fitting benchmark that run `hard_cases`. Each row gives the worst of its seeds."""

import functools
import itertools
import subprocess
import sys

import hard_cases
import numpy as np
import pyarrow.csv
from fit_report import heading, row, timed, verdict
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from symbols import pam, psk, qam

import sepcore

# Each with the sorted shape that its borders need, the corners of a cross aside.
CONSTELLATIONS = {
    "QPSK": (qam(4), [2, 2]),
    "8-PSK": (psk(8), [2, 2, 2, 2]),
    "16-QAM": (qam(16), [4, 4]),
    "32-QAM, a cross": (qam(32), [6, 6]),
    "64-QAM": (qam(64), [8, 8]),
    "128-QAM, a cross": (qam(128), [12, 12]),
    "256-QAM": (qam(256), [16, 16]),
    "PAM8": (pam(8), [8]),
}
PILOTS = (100, 300, 1000, 10_000)


def generators(options):
    return map(np.random.default_rng, options.seeds)


def shapes(partitions):
    return " or ".join(sorted({" × ".join(map(str, p.shape)) for p in partitions}))


def clean(options):
    heading("constellation", "shape", "wrong", "nearest point", "target")
    for name, (points, shape) in CONSTELLATIONS.items():
        trials = [hard_cases.clean_constellation(points, rng) for rng in generators(options)]
        _, ours, best = max(trials, key=lambda trial: trial[1] - trial[2])
        met = ours <= best + 0.005 and all(sorted(trial[0].shape) == shape for trial in trials)
        row(name, shapes(trial[0] for trial in trials), f"{ours:.2%}", f"{best:.2%}", verdict(met, name))


def channels(options):
    """A name, the points, their shape, and a function from (pilots, rng, at_least) to two sets of rows."""
    for name in ("8-PSK", "16-QAM", "32-QAM, a cross", "256-QAM"):
        points, shape = CONSTELLATIONS[name]
        yield f"{name}, gain and phase", points, shape, functools.partial(hard_cases.gain_and_phase, points)
    yield "PAM4 with interference", pam(4), [4], functools.partial(hard_cases.interference, pam(4))
    if options.data and (path := options.data / "qam16_fibre.csv").exists():
        X, y = hard_cases.fibre_windows(path, 21)

        def draw(count, rng, at_least):
            """A stretch of the first half, and the second half."""
            half = max(len(X) // 2, count)
            stretches = (slice(start, start + count) for start in rng.permutation(half - count + 1))
            rows = next(rows for rows in stretches if np.bincount(y[rows], minlength=16).min() >= at_least)
            return X[rows], y[rows], X[half:], y[half:]

        yield "16-QAM over fibre, windows of 21", qam(16), [4, 4], draw


def pilots(options):
    """Our errors, then those of least squares."""
    heading("channel", "`points`", *(f"{count:,} pilots" for count in PILOTS), "target")
    for (name, points, shape, draw), given in itertools.product(channels(options), (True, False)):
        cells, met, factor = [], True, 1.3 if given else 2
        for count in PILOTS:
            if not given and count < 5 * len(points):
                cells.append("")
                continue
            trials = [
                hard_cases.beside_least_squares(*draw(count, rng, 0 if given else 5), points, given)
                for rng in generators(options)
            ]
            _, ours, theirs = max(trials, key=lambda trial: trial[1] - factor * trial[2])
            met &= ours <= factor * theirs + 10 and (
                given or all(sorted(t[0].shape) == shape for t in trials)
            )
            cells.append(f"{ours} / {theirs}")
        row(name, "given" if given else "not given", *cells, verdict(met, f"{name}, points={given}"))


def rare(options):
    heading("the rare class is balanced by", "shape", "balanced accuracy", "logistic regression", "target")
    for way in (50, 100, 100.5, "copies", "class_weight"):
        trials = [hard_cases.rare_class(way, rng) for rng in generators(options)]
        _, ours, theirs = min(trials, key=lambda trial: trial[1] - trial[2])
        name = way if isinstance(way, str) else f"a weight of {way}"
        found = shapes(trial[0] for trial in trials)
        row(name, found, f"{ours:.1%}", f"{theirs:.1%}", verdict(ours >= theirs - 0.03, name))


def traces(options):
    heading("samples", "wrong", "shrunk LDA", "fit, s", "shrunk LDA, s", "target")
    for n_samples, decay in ((200, 0), (200, 0.3), (1000, 0)):
        trials = []
        for rng in generators(options):
            X, y, fresh, labels = hard_cases.traces(n_samples, rng, decay=decay)
            result, seconds = timed(sepcore.fit, X, y)
            peer, allowed = timed(LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit, X, y)
            errors = [1 - hard_cases.accuracy(model, fresh, labels) for model in (result.partition, peer)]
            trials.append((*errors, seconds, allowed))
        ours, theirs, *_ = max(trials, key=lambda trial: trial[0] - trial[1])
        *_, seconds, allowed = max(trials, key=lambda trial: trial[2] / trial[3])
        name = f"{n_samples:,}" + ", some of which decay" * (decay > 0)
        met = ours <= theirs + 0.005 and seconds <= 10 * allowed
        row(name, f"{ours:.2%}", f"{theirs:.2%}", f"{seconds:.2f}", f"{allowed:.2f}", verdict(met, name))


def traps(options):
    heading("data", "result", "slowest fit, s", "target")
    cases = {
        "16-QAM with noise 0.05, tested at 0.25": hard_cases.clean_16_qam,
        "two thresholds on five integer features": hard_cases.thresholds_on_integers,
        "overlapping classes, and a column of 0.3 or 0.1 + 0.2": hard_cases.rounding_column,
        "300 separable rows, and a timestamp": hard_cases.timestamp_column,
        "8 slabs, and 20 flags that are each set in 0.2% of rows": hard_cases.rare_flags,
        "2,500 alternating slabs in one feature": functools.partial(hard_cases.checkerboard, (2500,)),
        "a 64 × 64 checkerboard along given axes": functools.partial(hard_cases.checkerboard, (64, 64)),
    }
    if options.data and (path := options.data / "penguins.csv").exists():
        cases["penguins, and their year"] = lambda rng: penguins(path, rng)
    for name, case in cases.items():
        trials = [timed(case, rng) for rng in generators(options)]
        result, met = min((trial for trial, _ in trials), key=lambda trial: trial[1])
        row(name, result, f"{max(seconds for _, seconds in trials):.2f}", verdict(met, name))


def penguins(path, rng):
    table = pyarrow.csv.read_csv(path).drop_columns(["island", "sex"]).drop_null()
    X, seed = table.drop_columns("species"), int(rng.integers(2**31))
    fate = hard_cases.weighed_or_warned(X, table["species"], X.column_names.index("year"), seed=seed)[1]
    return fate, fate != "used in silence"


WIDE_MIXTURE = """
import sys, time, numpy as np, sepcore
rng = np.random.default_rng(int(sys.argv[1]))
covariances = [np.cov(rng.standard_normal((1000, 2000))) for _ in range(4)]
start = time.process_time()
sepcore.fit_mixture(0.08 * rng.standard_normal((4, 1000)), covariances, range(4))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(time.process_time() - start, int(peak) * 1024)
"""


def mixture(options):
    """In a process of its own, whose peak memory Linux reports."""
    heading("`fit_mixture`", "seconds", "peak memory of the process, MB", "target")
    printed = subprocess.check_output([sys.executable, "-c", WIDE_MIXTURE, str(options.seeds[0])])
    seconds, peak = map(float, printed.split())
    name = "4 components in 1,000 features, each with its own covariance"
    row(name, f"{seconds:.1f}", f"{peak / 1e6:.0f}", verdict(peak < 1e9, name))


PARTS = (clean, pilots, rare, traces, traps, mixture)
