"""`calibrate`, against linear discriminant analysis, the known channel or the errors that it really makes."""

import warnings

import numpy as np
from scipy.special import softmax

import sepcore
from survey import Verdict, family
from survey._links import LAYOUTS, SLICED, any_channel, log_uniform, slicer, symbols, with_glitches, wrong

FRESH_ROWS = 4000


def log_loss(probabilities, y):
    return -np.log(probabilities[np.arange(len(y)), y].clip(1e-15)).mean()


def lda(z, y, fresh):
    means = np.array([z[y == label].mean(axis=0) for label in range(y.max() + 1)])
    offsets = z - means[y]
    slopes = means @ np.linalg.pinv(offsets.T @ offsets / (len(z) - len(means)), 1e-10)
    return softmax(fresh @ slopes.T - (slopes * means).sum(axis=1) / 2 + np.log(np.bincount(y)), axis=1)


def table(rng, count):
    """Classes in a few columns, which may be skewed, rounded, flags, one-hot or dead."""
    c, d = rng.integers(2, 6), rng.integers(1, 7)
    y = rng.choice(c, count, p=rng.dirichlet(np.full(c, 5)))
    y[: 4 * c] = np.arange(4 * c) % c
    noise = (
        rng.standard_t(rng.choice([5, 1000]), (count, d))
        * np.exp(rng.normal(0, rng.choice([0, 0.3]), (c, d)))[y]
    )
    X = (rng.normal(0, rng.uniform(1, 4) / d**0.25, (c, d))[y] + noise) @ (
        np.eye(d) + rng.normal(0, 0.3, (d, d))
    )
    X = rng.choice([np.asarray, np.round, lambda X: np.exp(X / 5)])(X) * 10 ** rng.uniform(-2, 2, d)
    extras = [
        rng.random((count, 1)) < rng.random(c)[y, None],
        np.eye(3)[(y * (rng.random(count) < 0.4) + rng.integers(2, size=count)) % 3],
        np.full((count, 1), 7.0),
    ]
    return np.hstack([X, *(columns for columns in extras if rng.random() < 0.25)]), y


@family
def small_tables(rng):
    count, copies = log_uniform(rng, 50, 600), rng.choice([1, 1, 1, 3])
    X, y = table(rng, count + FRESH_ROWS)
    (X, fresh), (y, truth) = np.split(X, [count]), np.split(y, [count])
    p = fitted(X, y)
    m = sepcore.calibrate(p, np.repeat(X, copies, axis=0), np.repeat(y, copies))
    ours = log_loss(m.predict_proba(fresh), truth)
    theirs = log_loss(lda(X @ p.projections.T, y, fresh @ p.projections.T), truth)
    errors = wrong(m, fresh, truth), wrong(p, fresh, truth)
    detail = f"{X.shape} × {copies}, cells {p.shape}, {len(m.means)} Gaussians for {len(m.classes)} classes: "
    detail += f"log loss {ours:.3f} against {theirs:.3f}; {errors[0]:.1%} wrong against {errors[1]:.1%}"
    return Verdict(ours <= 1.25 * theirs + 0.03 and errors[0] <= errors[1] + 0.02, detail)


def fitted(X, y):
    """The warnings of `fit` are no fault of `calibrate`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sepcore.fit(X, y).partition


@family
def points(rng):
    name = rng.choice(list(LAYOUTS))
    points, sigma = LAYOUTS[name], rng.uniform(0.2, 0.8)
    gain, offset = any_channel(rng, points)
    count = max(128, 2 * len(points))
    (x, sent), (fresh, truth) = symbols(rng, points, count, sigma), symbols(rng, points, FRESH_ROWS, sigma)
    x, fresh = with_glitches(rng, gain * x + offset), gain * fresh + offset
    p = sepcore.refit(slicer(name), x, sent)
    known = sepcore.Mixture(gain * points + offset, abs(gain * sigma) ** 2, np.arange(len(points)))
    models = sepcore.calibrate(p, x, sent, points=points), known
    ours, theirs = (log_loss(m.predict_proba(fresh), truth) / np.log(2) for m in models)
    return Verdict(ours - theirs <= 0.08, f"{name}, noise {sigma:.2f}: loses {ours - theirs:.3f} bits")


@family
def no_labels(rng):
    """Levels 3 to 5 standard deviations apart, with enough rows that some hundreds lie in the wrong cell."""
    name = rng.choice([name for name in SLICED if len(LAYOUTS[name]) <= 16])
    points, sigma = LAYOUTS[name], 2 / rng.uniform(3, 5)
    shares = rng.dirichlet(np.full(len(points), rng.choice([5, 100])))
    count = log_uniform(rng, 5000, 20_000) * (1 + (sigma < 0.5))
    x, _ = symbols(rng, points, count, sigma, shares)
    m = sepcore.calibrate(slicer(name), with_glitches(rng, x))
    fresh, truth = symbols(rng, points, 50_000, sigma, shares)
    claimed, real = 1 - m.predict_proba(fresh).max(axis=1).mean(), wrong(m, fresh, truth)
    detail = f"{name}, noise {sigma:.2f}, {count} rows: claims {claimed:.2%}, makes {real:.2%}"
    return Verdict(abs(claimed - real) <= real / 5, detail)


@family
def absent_class(rng):
    """With no labels, from rows that lack one class, for later rows that have all."""
    name, sigma = rng.choice(["3-PAM", "4-PAM", "8-PAM", "4-QAM", "16-QAM"]), rng.uniform(0.2, 0.5)
    points = LAYOUTS[name]
    shares = (np.arange(len(points)) != rng.integers(len(points))) / (len(points) - 1)
    x, _ = symbols(rng, points, len(points) * log_uniform(rng, 100, 1000), sigma, shares)
    fresh = symbols(rng, points, FRESH_ROWS, sigma)
    ours, theirs = (
        wrong(sepcore.calibrate(slicer(name), x, priors="equal"), *fresh),
        wrong(slicer(name), *fresh),
    )
    detail = f"{name}, noise {sigma:.2f}, {len(x)} rows: {ours:.1%} wrong against {theirs:.1%}"
    return Verdict(ours <= 1.2 * theirs + 0.01, detail)


@family
def register(rng):
    """Three to six qubits, a column each, with a few labelled shots for each joint state."""
    k, sigma = rng.integers(3, 7), rng.uniform(0.14, 0.22)
    p = sepcore.Partition(np.eye(k), [[-np.inf, 0.5, np.inf]] * k, np.arange(2**k).reshape([2] * k), 0.1)
    count = 2**k * rng.integers(2, 6) + 16
    y = rng.integers(2**k, size=count + FRESH_ROWS)
    X = rng.normal(y[:, None] >> np.arange(k)[::-1] & 1, sigma)
    ours, theirs = (
        wrong(each, X[count:], y[count:]) for each in (sepcore.calibrate(p, X[:count], y[:count]), p)
    )
    return Verdict(
        ours <= 1.2 * theirs + 0.02, f"{k} qubits, {count} shots: {ours:.1%} wrong against {theirs:.1%}"
    )


@family
def two_rows_a_point(rng):
    """With no labels. So few rows must not spoil the decisions."""
    name = rng.choice(["16-PAM", "16-QAM", "cross 32-QAM", "64-QAM", "256-QAM"])
    points, sigma = LAYOUTS[name], rng.uniform(0.2, 0.5)
    x, _ = symbols(rng, points, rng.integers(2, 5) * len(points), sigma)
    m = sepcore.calibrate(slicer(name), x, points=points if (given := rng.random() < 0.5) else None)
    fresh = symbols(rng, points, FRESH_ROWS, sigma)
    ours, theirs = wrong(m, *fresh), wrong(slicer(name), *fresh)
    detail = (
        f"{name}, noise {sigma:.2f}, {len(x)} rows, points {given}: {ours:.1%} wrong against {theirs:.1%}"
    )
    return Verdict(ours <= 1.2 * theirs + 0.02, detail)


@family
def decades(rng):
    """Resistances, whose logarithms are Gaussian, against the true densities. Labels may be given."""
    k, step, count = rng.choice([2, 4, 8]), rng.uniform(0.7, 2.3), log_uniform(rng, 150, 2000)
    width, y = step / rng.uniform(5, 9), rng.integers(k, size=count + FRESH_ROWS)
    x = 1e3 * np.exp(logs := rng.normal(step * y, width))
    p = sepcore.Partition([1.0], [-np.inf, *1e3 * np.exp(step * np.arange(0.5, k - 1)), np.inf], range(k), 1)
    m = sepcore.calibrate(p, x[:count], y[:count] if (known := rng.random() < 0.5) else None)
    x, y, truth = x[count:], y[count:], -(((logs[count:, None] - step * np.arange(k)) / width) ** 2) / 2
    ours, best = log_loss(m.predict_proba(x), y), log_loss(softmax(truth, axis=1), y)
    detail = (
        f"{k} levels, × {np.exp(step):.1f} each, {count} rows, labels {known}: log loss {ours:.3f} against "
    )
    detail += f"{best:.3f}; {wrong(m, x, y):.1%} wrong against {wrong(p, x, y):.1%}"
    return Verdict(ours <= 2 * best + 0.05 and wrong(m, x, y) <= wrong(p, x, y) + 0.02, detail)


@family
def counts(rng):
    """Photon counts of a dark and a bright ion, with no labels, against the true Poisson distributions."""
    rates, share = np.array([rng.uniform(0.1, 2), rng.uniform(7, 16)]), rng.uniform(0.15, 0.85)
    y = (rng.random(log_uniform(rng, 1000, 5000) + 5 * FRESH_ROWS) < share).astype(int)
    x = rng.poisson(rates[y])
    truth = softmax(x[:, None] * np.log(rates) - rates + np.log([1 - share, share]), axis=1)
    p = sepcore.Partition([1.0], [-np.inf, x[truth[:, 1] > 0.5].min() - 0.5, np.inf], [0, 1], 0.1)
    m = sepcore.calibrate(p, x[5 * FRESH_ROWS :])
    ours, best = log_loss(m.predict_proba(x), y), log_loss(truth, y)
    detail = f"rates {rates.round(1)}, {len(m.means)} Gaussians: log loss {ours:.3f} against {best:.3f}; "
    detail += f"{wrong(m, x, y):.2%} wrong against {wrong(p, x, y):.2%}"
    return Verdict(ours <= 2 * best + 0.01 and wrong(m, x, y) <= 1.2 * wrong(p, x, y) + 0.005, detail)
