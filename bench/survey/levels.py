"""`find_levels`, judged against the planted truth, the best cuts, or Hartigan's dip test."""

import importlib.util

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import sepcore
from survey import Verdict, family

SHAPES = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "uniform": lambda rng, size: rng.uniform(-2, 2, size),
    "triangular": lambda rng, size: rng.triangular(-2, rng.uniform(-2, 2), 2, size),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "log-normal": lambda rng, size: rng.lognormal(0, rng.uniform(0.3, 1), size),
    "Laplace": lambda rng, size: rng.laplace(size=size),
    "Student's t": lambda rng, size: rng.standard_t(rng.integers(1, 6), size),
    "on a pedestal": lambda rng, size: np.where(
        rng.random(size) < 0.1, rng.uniform(-9, 9, size), rng.standard_normal(size)
    ),
}


def uneven_codes(rng, x):
    edges = np.arange(4096) + rng.uniform(-1, 1, 4096) * rng.uniform(0.1, 0.4)
    return np.searchsorted(edges, x + 2048)


def missing_codes(rng, x):
    codes, first = x.round(), np.round(rng.choice(x))
    return codes[(codes < first) | (codes > first + rng.integers(2))]


def starved_codes(rng, x):
    """One or two codes are so narrow that they lose most of their rows to their neighbours."""
    edges, first, count = np.arange(4096.0), int(rng.choice(x).clip(-2000, 2000)) + 2048, rng.integers(1, 3)
    run = edges[first : first + count + 1]
    run[:] = run.mean() + (run - run.mean()) * rng.uniform(0.02, 0.5)
    return np.searchsorted(edges, x + 2048)


def two_ranges(rng, x):
    """A meter that switches to a coarser step above some reading."""
    factor = rng.choice([2, 4, 10])
    switch = factor * np.round(np.quantile(x, rng.uniform(0.1, 0.9)) / factor)
    return np.where(x < switch, x.round(), factor * (x / factor).round()) / 1000 + 2


# Each takes readings in units of a converter's step.
RECORDINGS = {
    "exact": lambda rng, x: x * 10 ** rng.uniform(-9, 9) + rng.choice([0, 1e3]),
    "float32": lambda rng, x: (x + 1000).astype("f4"),
    "float16": lambda rng, x: (x + rng.uniform(0, 300)).clip(-6e4, 6e4).astype("f2"),
    "whole codes": lambda rng, x: x.round().astype(int),
    "scaled codes": lambda rng, x: x.round() * rng.uniform(0.01, 10) + rng.normal(),
    "rounded again": lambda rng, x: (x.round() * log_uniform(rng, 0.3, 6) + rng.random()).round(),
    "three decimals": lambda rng, x: ((x + 2000).round() * rng.choice([1.8, 3.3, 5, 10]) / 4096).round(3),
    "three digits": lambda rng, x: significant(1 + (x + rng.normal() * x.std()) / 300, 3),
    "two ranges": lambda rng, x: two_ranges(rng, 10 * x),
    "uneven codes": uneven_codes,
    "missing codes": missing_codes,
    "starved codes": starved_codes,
    "wide even codes": lambda rng, x: 2 * (x // 2) + (x % 2 > rng.uniform(1, 1.95)),
    "clipped": lambda rng, x: x.round().clip(*np.quantile(x, rng.uniform([0, 0.8], [0.2, 1])).round()),
    "clipped, uneven codes": lambda rng, x: (y := uneven_codes(rng, x)).clip(
        int(np.quantile(y, rng.uniform(0, 0.4)))
    ),
    "less a tare": lambda rng, x: (
        (((tare := rng.integers(1000, size=len(x))) + x.round().clip(-1000, 1000)) / 10).astype("f4")
        - (tare / 10).astype("f4")
    ),
    "copied rows": lambda rng, x: np.repeat(x[: len(x) // 3], 3),
}


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def significant(x, digits):
    scale = 10 ** (digits - 1 - np.floor(np.log10(np.abs(x))))
    return np.round(x * scale) / scale


def one_of(rng, table):
    name = list(table)[rng.integers(len(table))]
    return name, table[name]


def share_right(found, truth):
    """Under the best renaming, one to one."""
    table = contingency_matrix(truth, found)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(truth)


def rotation(rng, size):
    return np.linalg.qr(rng.standard_normal((size, size)))[0]


def near_best_cuts(x, level, detail, shape=None):
    """Within 1.3 times the errors of the best cuts, plus 20 rows."""
    best = 0
    for lower in range(level.max()):
        pair = np.isin(level, [lower, lower + 1])
        places, is_upper = np.unique(x[pair], return_inverse=True)[1], level[pair] > lower
        best += np.sum(~is_upper) + np.cumsum(np.bincount(places, 2 * is_upper - 1)).min()
    p = sepcore.find_levels(x, shape=shape)
    errors = np.sum(p.predict(x) != level)
    return Verdict(errors <= 1.3 * best + 20, f"{detail}: {p.shape}, {errors} errors, best {best}")


@family
def lump(rng):
    (shape, draw), (recording, record) = one_of(rng, SHAPES), one_of(rng, RECORDINGS)
    n, width = int(log_uniform(rng, 100, 300_000)), log_uniform(rng, 1, 100)
    # Eight equally common values or fewer cannot be told from levels with no noise.
    width = max(width, 2.5) if shape == "uniform" else width
    # Nor can a narrow lump whose middle is starved from two levels.
    width = max(width, 5) if record is starved_codes else width
    p = sepcore.find_levels(record(rng, width * draw(rng, n)))
    return Verdict(p.shape == (1,), f"{n} rows, {shape}, {width:.1f} codes wide, {recording}: {p.shape}")


@family
def lump_in_several_features(rng):
    (shape, draw), n, d = one_of(rng, SHAPES), int(log_uniform(rng, 50, 20_000)), rng.choice([2, 2, 3, 4, 8])
    X = (
        draw(rng, (n, d))
        @ (rotation(rng, d) if rng.random() < 0.5 else np.eye(d))
        * log_uniform(rng, 2, 50, d)
    )
    is_whole = rng.random() < 0.3
    p = sepcore.find_levels(X.round() if is_whole else X)
    return Verdict(len(p.classes) == 1, f"{n} × {d}, {shape}, whole {is_whole}: {p.shape}")


@family
def clean_levels(rng):
    k = int(log_uniform(rng, 2, 301))
    widths = log_uniform(rng, 1, log_uniform(rng, 1, 100), k)
    counts = log_uniform(rng, 30, log_uniform(rng, 30, min(100_000, 1e6 / k)), k).astype(int)
    centres = np.cumsum(np.r_[0, (widths[:-1] + widths[1:]) * rng.uniform(5, 10, k - 1)])
    x, is_whole = rng.normal(np.repeat(centres, counts), np.repeat(widths, counts)), rng.random() < 0.3
    p = sepcore.find_levels(x.round() if is_whole else x)
    return Verdict(p.shape == (k,), f"{k} levels, {len(x)} rows, whole {is_whole}: {p.shape}")


@family
def large_offset(rng):
    """A frequency counter's readings, close around a round number."""
    k, offset = rng.integers(1, 5), rng.choice([1, 2.5, 5]) * 10.0 ** rng.integers(5, 12)
    width, unit = log_uniform(rng, 2, 30), 10.0 ** -rng.integers(6)
    codes = rng.normal(10 * rng.integers(k, size=int(log_uniform(rng, 500, 20_000))))
    p = sepcore.find_levels(((width * codes).round() + offset) * unit)
    return Verdict(p.shape == (k,), f"{k} levels {width:.1f} steps wide, {offset:g} steps up: {p.shape}")


@family
def quiet_levels(rng):
    """A staircase read by a converter whose noise is under a step, so that most levels take one code."""
    k, step = int(log_uniform(rng, 16, 200)), rng.choice([1, 0.001, 3.3 / 4096])
    level = rng.integers(k, size=k * rng.integers(60, 300))
    codes = rng.normal(log_uniform(rng, 30, 300) * level + rng.random(), rng.uniform(0.12, 0.4)).round()
    p = sepcore.find_levels(codes * step)
    return Verdict(p.shape == (k,), f"{k} levels in {len(set(codes))} codes of {step:.2g}: {p.shape}")


@family
def narrow_peaks(rng):
    """A histogram with a few bins for each peak, as counts or as shares."""
    k, n = rng.integers(2, 8), int(log_uniform(rng, 2000, 100_000))
    x = rng.normal(np.cumsum(rng.uniform(10, 25, k))[rng.integers(k, size=n)], rng.uniform(0.3, 0.8))
    counts = np.bincount(x.astype(int), minlength=int(x.max()) + 5)
    weights, width = counts / rng.choice([1, n]), log_uniform(rng, 0.01, 100)
    p = sepcore.find_levels(width * np.arange(len(counts)), sample_weight=weights)
    return Verdict(p.shape == (k,), f"{k} peaks, {counts[counts > 0]}, sum {weights.sum():.0f}: {p.shape}")


@family
def light_level(rng):
    """A few rows well beyond a heavy level, as when a qubit leaks."""
    heavy, light, apart = int(log_uniform(rng, 500, 30_000)), rng.integers(25, 60), rng.uniform(9, 14)
    x = rng.choice([-1, 1]) * rng.normal(np.repeat([0, apart], [heavy, light]))
    step = rng.choice([1e-9, 0.3, 1])
    p = sepcore.find_levels((x / step).round())
    return Verdict(p.shape == (2,), f"{light} rows {apart:.1f} from {heavy}, in steps of {step}: {p.shape}")


@family
def flash(rng):
    k, n = rng.choice([4, 8, 16]), int(log_uniform(rng, 10_000, 300_000))
    widths = np.r_[rng.uniform(25, 50), rng.uniform(4, 10) * rng.uniform(0.9, 1.1, k - 1)]
    gaps = (widths[:-1] + widths[1:]) * np.r_[rng.uniform(2.6, 3.6), np.full(k - 2, rng.uniform(2.3, 4))]
    level = rng.integers(k, size=n)
    x = rng.normal(np.cumsum(np.r_[-110, gaps])[level], widths[level])
    x = x.round() if rng.random() < 0.5 else x
    return near_best_cuts(x, level, f"{k} levels, {n} rows")


@family
def skewed_levels(rng):
    """Resistances on a linear scale, or pulses with a tail to one side."""
    k, n = rng.integers(2, 7), int(log_uniform(rng, 1000, 100_000))
    level = rng.choice(k, n, p=rng.dirichlet(np.full(k, 10)))
    tail, spread = rng.uniform(0, 1), rng.uniform(0.05, 0.25)
    x = rng.normal(rng.uniform(5, 8) * np.hypot(1, tail) * level)
    name, x = one_of(rng, {"tailed": x + rng.exponential(tail, n), "log-normal": np.exp(spread * x)})
    return near_best_cuts(x, level, f"{k} levels, {n} rows, {name}, {tail:.2f} or {spread:.2f}")


@family
def photon_counts(rng):
    """An ion's or a colour centre's dark and bright states. Some bright shots go dark part of the way."""
    n, dark = int(log_uniform(rng, 3000, 300_000)), log_uniform(rng, 0.02, 10)
    bright = (np.sqrt(dark + 0.2) + log_uniform(rng, 1.6, 5)) ** 2
    level = rng.binomial(1, rng.uniform(0.2, 0.8), n)
    lit = np.minimum(rng.exponential(rng.choice([20, 1e9]), n), 1)
    x = rng.poisson(dark + (bright - dark) * level * lit)
    counts = np.bincount(x)[int(dark) :]
    floor = counts[: int(bright - dark)].min()
    has_valley = 2 * floor < min(counts[0], counts[int(bright - dark)])
    # Zeros alone, beside a dim level, look like its clipped tail if that was nearly as heavy as Cauchy's.
    has_valley &= counts[1] > 2 * floor or counts[0] > 4 * floor * bright
    shape = None if has_valley and rng.random() < 0.7 else 2
    return near_best_cuts(x, level, f"means {dark:.2f} and {bright:.1f}, {n} rows, shape {shape}", shape)


@family
def close_codes(rng):
    k, apart = int(log_uniform(rng, 2, 17)), rng.uniform(4, 7)
    apart, width = round(apart) if rng.random() < 0.5 else apart, apart / rng.uniform(5, 10)
    level = rng.choice(k, int(k * log_uniform(rng, 200, 20_000)), p=rng.dirichlet(np.full(k, 10)))
    x = rng.normal(apart * level + rng.choice([0, rng.random()]), width).round()
    return near_best_cuts(x, level, f"{k} levels {apart:.1f} apart and {width:.2f} wide, {len(x)} rows")


@family
def clusters(rng):
    """Gaussians or filled ellipsoids, each placed as near to the others as a plane between them allows."""
    k, d = rng.integers(2, 9), rng.integers(2, 5)
    is_filled, has_necks = rng.random() < 0.4, rng.random() < 0.3
    apart = rng.uniform(1.3, 2) if is_filled else rng.uniform(4, 6)
    longest, most = rng.choice([1, 3, 8]), log_uniform(rng, 30, 3000)
    shapes = [
        log_uniform(rng, 1, longest, (d, 1)) * rotation(rng, d) * log_uniform(rng, 1, 2) for _ in range(k)
    ]
    ways = rng.standard_normal((500, d))
    reaches = [apart * np.linalg.norm(ways @ shape.T, axis=1) for shape in shapes]
    centres, spread = [np.zeros(d)], 1.0
    while len(centres) < k:
        trial, spread = rng.normal(0, spread, d), 1.02 * spread
        gaps = np.abs((trial - centres) @ ways.T) - reaches[: len(centres)] - reaches[len(centres)]
        if (gaps.max(axis=1) > 0).all():
            centres, spread = [*centres, trial], 1.0
    truth = np.repeat(np.arange(k), log_uniform(rng, 30, most + 1, k).astype(int))
    noise = rng.standard_normal((len(truth), d))
    if is_filled:
        noise *= (rng.random(len(truth)) ** (1 / d) / np.linalg.norm(noise, axis=1))[:, None]
    X = np.array(centres)[truth] + np.einsum("ij,ijk->ik", noise, np.array(shapes)[truth])
    if has_necks:
        along = rng.random((np.bincount(truth)[:2].min() // 25, 1))
        X = np.r_[X, along * centres[1] + rng.normal(0, 0.2, (len(along), d))]
    X = X * log_uniform(rng, 0.1, 10, d) + rng.normal(0, 100, d)
    p = sepcore.find_levels(X)
    right = share_right(p.predict(X[: len(truth)]), truth)
    detail = f"{np.bincount(truth)} × {d}, filled {is_filled}, {apart:.1f} apart, up to {longest} long"
    return Verdict(
        right >= 0.99, f"{detail}, neck {has_necks}: {p.shape}, {len(p.classes)} labels, {right:.3f}"
    )


def two_close_levels(rng):
    """Each draw is a batch of samples, since what is judged is how often the levels are found."""
    import diptest

    ours = theirs = 0
    while theirs < 50:
        x = rng.normal(rng.uniform(3, 4.5) * rng.integers(2, size=int(log_uniform(rng, 80, 1000))))
        ours += sepcore.find_levels(x).shape == (2,)
        theirs += diptest.diptest(x)[1] < 0.01
    return Verdict(ours >= 0.9 * theirs, f"found {ours} times, and by the dip test {theirs}")


# It has no build for ARM.
if importlib.util.find_spec("diptest"):
    family(two_close_levels)


@family
def histogram(rng):
    k, n, per_width = rng.integers(1, 9), int(log_uniform(rng, 3000, 1e6)), log_uniform(rng, 1.5, 20)
    x = rng.normal(rng.uniform(6, 12) * rng.integers(k, size=n))
    return binned(rng, x, k, np.arange(x.min() - 3, x.max() + 3, 1 / per_width))


@family
def coarse_histogram(rng):
    n_bins, k, n = rng.integers(50, 101), rng.integers(1, 9), int(log_uniform(rng, 10_000, 300_000))
    shares = log_uniform(rng, 1, rng.choice([1, 3, 10]), k)
    x = rng.normal(rng.uniform(6, 12) * rng.choice(k, n, p=shares / shares.sum()))
    return binned(rng, x, k, np.linspace(x.min() - 3, x.max() + 3, n_bins + 1))


@family
def published_histogram(rng):
    """Densities in logarithmic bins, or percentages with one decimal."""
    k, n = rng.integers(1, 7), int(log_uniform(rng, 3000, 300_000))
    x, n_bins = rng.normal(rng.uniform(8, 12) * rng.integers(k, size=n)), rng.integers(60, 200)
    if is_logarithmic := rng.random() < 0.5:
        x = np.exp(x * rng.uniform(0.05, 0.25))
        weights, edges = np.histogram(x, np.geomspace(x.min(), x.max(), n_bins), density=True)
    else:
        counts, edges = np.histogram(x, n_bins)
        weights = np.round(100 * counts / n, 1)
    p = sepcore.find_levels(edges[1:] / 2 + edges[:-1] / 2, sample_weight=weights)
    return Verdict(p.shape == (k,), f"{k} levels, {n} rows, {n_bins} bins, log {is_logarithmic}: {p.shape}")


@family
def sparse_histogram(rng):
    """One lump, with few rows in a bin or with noise that grows faster than that of counts."""
    (shape, draw), n, n_bins = one_of(rng, SHAPES), int(log_uniform(rng, 100, 10_000)), rng.integers(30, 300)
    x = draw(rng, n)
    counts, edges = np.histogram(x, n_bins, np.quantile(x, [0.005, 0.995]) + rng.uniform(0, 3) * np.r_[-1, 1])
    background = log_uniform(rng, 0.1, 10) * np.linspace(1, rng.uniform(0.5, 1), n_bins)
    name, weights = one_of(
        rng,
        {
            "less a background": counts + rng.poisson(background) - background,
            "weighted rows": np.histogram(x, edges, weights=rng.lognormal(0, rng.uniform(0, 1), n))[0],
            "uneven gains": counts * rng.lognormal(0, rng.uniform(0, 0.2), n_bins),
            "printed density": significant(counts / n + 1e-30, 3).round(12),
        },
    )
    p = sepcore.find_levels(edges[1:], sample_weight=weights)
    return Verdict(p.shape == (1,), f"{n} rows, {shape}, {n_bins} bins, {name}: {p.shape}")


@family
def smoothed_histogram(rng):
    k, n, n_bins = rng.choice([1, 1, 2, 3, 5]), int(log_uniform(rng, 1000, 1e6)), rng.integers(150, 500)
    shape, draw = one_of(rng, SHAPES) if k == 1 else ("normal", SHAPES["normal"])
    x = draw(rng, n) + rng.uniform(6, 10) * rng.integers(k, size=n)
    counts, edges = np.histogram(x, n_bins, np.quantile(x, [0.005, 0.995]) + np.r_[-2, 2])
    filters = {
        "Gaussian": (gaussian_filter1d, rng.uniform(0.7, 3)),
        "moving": (uniform_filter1d, rng.integers(2, 8)),
    }
    name, (smooth, width) = one_of(rng, filters)
    p = sepcore.find_levels(edges[1:], sample_weight=smooth(counts.astype(float), width).clip(0))
    return Verdict(
        p.shape == (k,), f"{k} levels, {n} rows, {shape}, {n_bins} bins, {name} {width:.1f}: {p.shape}"
    )


def binned(rng, x, k, edges):
    counts = np.histogram(x, edges)[0]
    background = counts.max() * rng.uniform(0.02, 0.3) * np.linspace(1, rng.uniform(0.5, 1), len(counts))
    less = rng.poisson(background) + counts - background
    name, weights = one_of(
        rng,
        {
            "density": counts / len(x) / (edges[1] - edges[0]),
            "nearly whole": counts + rng.normal(0, 1e-14, len(counts)),
            "printed rate": np.round(counts / rng.uniform(3, 30), 2),
            "rate on a background": (counts + rng.poisson(background[0], len(counts))) / 7.3,
            "less a background": less,
            "less a background, clipped": less.clip(0),
            "less most of a background": less + 0.2 * background[0],
        },
    )
    p = sepcore.find_levels(edges[1:], sample_weight=weights)
    return Verdict(p.shape == (k,), f"{k} levels, {len(x)} rows, {len(counts)} bins, {name}: {p.shape}")


@family
def grid(rng):
    shape = [(2, 2), (4, 4), (8, 8), (3, 5), (16,), (2, 2, 2), (2, 2, 2, 2), (3, 3, 2)][rng.integers(8)]
    d, noise = len(shape) + rng.integers(len(shape) == 1, 3), rng.uniform(0.03, 0.2)
    truth = rng.integers(np.prod(shape), size=int(np.prod(shape) * log_uniform(rng, 60, 600)) + 500)
    X = rng.normal(0, noise, (len(truth), d))
    X[:, : len(shape)] += np.column_stack(np.unravel_index(truth, shape))
    best = np.mean(
        np.ravel_multi_index(X[:, : len(shape)].round().astype(int).T, shape, mode="clip") == truth
    )
    X = X @ rotation(rng, d) if rng.random() < 0.7 else X
    is_whole = rng.random() < 0.3
    X = (40 * X).round() if is_whole else X
    p = sepcore.find_levels(X)
    right = share_right(p.predict(X), truth)
    detail = (
        f"{shape} in {X.shape}, noise {noise:.2f}, whole {is_whole}: {p.shape}, {right:.3f} of {best:.3f}"
    )
    return Verdict(sorted(p.shape) == sorted(shape) and 1 - right <= 1.5 * (1 - best) + 0.005, detail)


@family
def rotated_codes(rng):
    """One to three states, read as whole I and Q, and then turned and scaled."""
    k, n, width = rng.integers(1, 4), int(log_uniform(rng, 1000, 30_000)), log_uniform(rng, 1, 30)
    truth, centres = rng.integers(k, size=n), np.array([0, 1, np.exp(1j * rng.uniform(1.1, 3))])
    z = width * (rng.uniform(8, 12) * np.exp(2j * np.pi * rng.random()) * centres[truth])
    z = (z + rng.normal(0, width, (n, 2)) @ [1, 1j]).round() * np.exp(rng.normal(0, 3, 2) @ [1, 1j])
    p = sepcore.find_levels(z)
    right = share_right(p.predict(z), truth)
    return Verdict(right > 0.995, f"{k} states {width:.1f} codes wide, {n} rows: {p.shape}, {right:.3f}")


@family
def three_states(rng):
    """A qutrit's clusters in the IQ plane, with their number given."""
    sides, turn = rng.uniform(5, 9, 2), rng.uniform(1.1, np.pi)
    centres = np.array([0, sides[0], sides[1] * np.exp(1j * turn)]) * np.exp(2j * np.pi * rng.random())
    shares = rng.dirichlet([20, 20, 20] if rng.random() < 0.5 else [160, 30, 10])
    truth = rng.choice(3, int(log_uniform(rng, 1500, 6000)), p=shares)
    z = centres[truth] + rng.standard_normal((len(truth), 2)) @ [1, 1j]
    p = sepcore.find_levels(z, shape=3)
    right, best = share_right(p.predict(z), truth), np.mean(np.abs(z[:, None] - centres).argmin(1) == truth)
    detail = f"{len(z)} rows, sides {sides.round(1)} at {turn:.1f} rad: {p.shape}, {right:.3f} of {best:.3f}"
    return Verdict(1 - right <= 1.5 * (1 - best) + 0.005, detail)


@family
def droplets(rng):
    """Digital PCR with two targets: one combination may be absent, and some droplets lie between ("rain")."""
    n, shares = int(log_uniform(rng, 4000, 12_000)), log_uniform(rng, 0.1, 0.5, 2)
    bits = rng.random((n, 2)) < shares
    bits = bits[~bits.all(axis=1)] if rng.random() < 0.6 else bits
    is_rain = rng.random(bits.shape) < rng.choice([0, 0.01, 0.03])
    X = rng.normal(bits * np.where(is_rain, rng.random(bits.shape), 1), (1 + bits) * rng.uniform(0.01, 0.05))
    X = np.r_[X, rng.uniform(0, 1.2, (rng.integers(6), 2))]
    X = 1000 + X @ (np.eye(2) + rng.uniform(0, 0.25, (2, 2))) * rng.uniform(2000, 8000, 2)
    p = sepcore.find_levels(X)
    found, truth, kept = p.predict(X), bits @ [2, 1], ~(is_rain & bits).any(axis=1)
    right, count = share_right(found[: len(bits)][kept], truth[kept]), len(set(found))
    detail = (
        f"{np.bincount(truth)}, {np.sum(~kept)} rain: {p.shape}, {np.unique(found, return_counts=True)[1]}"
    )
    return Verdict(right > 0.998 and count == len(set(truth)), f"{detail}, {right:.4f}")
