"""`fit` and `SeparableClassifier`: labelled rows, judged on fresh ones."""

import numpy as np
import symbols
from planted import NOISES, Planted, Problem
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import sepcore
from sepcore.sklearn import SeparableClassifier
from survey import Verdict, family

FRESH = 10_000


def between(rng, low, high):
    """A whole number whose logarithm is uniform."""
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def as_recorded(rng, X, y, n, step):
    """The first n rows to train on, and the rest, as an instrument and its user might hand them over.

    They get units and offsets, and perhaps whole readings of size `step`, a dead column, a flag, copies, a
    glitch or codes. Returns X and y to train on, the fresh X, and what was done.
    """
    d, done = (
        X.shape[1],
        [name for name in ("whole", "dead", "flag", "copies", "glitch", "codes") if rng.random() < 0.15],
    )
    scales = 10 ** rng.uniform(-4, 4, d)
    X = np.rint(X / step) if "whole" in done else (X + rng.normal(0, 30, d)) * scales
    X, fresh, y = X[:n].copy(), X[n:], y[:n]
    if "glitch" in done:
        row = rng.choice(np.flatnonzero(y == np.bincount(y).argmax()))
        X[row] += np.ptp(X, axis=0) * 10 ** rng.uniform(0.5, 6) * rng.choice([-1, 1], d)
    if "codes" in done and np.bincount(y).min() >= 20:
        # More rows, each with an overflow code in one column.
        spoilt = rng.choice(n, n // between(rng, 1, 30))
        more, columns = X[spoilt], rng.integers(d, size=len(spoilt))
        below = X.min(axis=0) - np.ptp(X, axis=0) * rng.uniform(3, 30)
        more[np.arange(len(more)), columns] = [9.9e37, -1e30, below[columns]][rng.integers(3)]
        X, y = np.vstack([X, more]), np.append(y, y[spoilt])
    if "dead" in done:
        X, fresh = (np.column_stack([rows, np.full(len(rows), 3.3)]) for rows in (X, fresh))
    if "flag" in done:
        X, fresh = (np.column_stack([rows, rng.random(len(rows)) < 0.3]) for rows in (X, fresh))
    if "copies" in done:
        X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    return X, y, fresh, done


def judged(rng, X, y, n, step, peer, allowed, about, most_cells=np.inf):
    """The peer sees the clean rows. `allowed` turns its error into the most that ours may be."""
    theirs = np.mean((peer(X[n:]) if callable(peer) else peer.fit(X[:n], y[:n]).predict(X[n:])) != y[n:])
    rows, labels, fresh, done = as_recorded(rng, X, y, n, step)
    p = sepcore.fit(rows, labels).partition
    ours = np.mean(p.predict(fresh) != y[n:])
    return Verdict(
        ours <= allowed(theirs) and p.labels.size <= most_cells,
        f"{ours:.4f} for {theirs:.4f}; {n} rows, {about}, {done}, {p.shape}",
    )


def constellation(rng):
    kind = rng.choice(["pam", "qam", "psk", "apsk", "uneven", "hexagonal", "random"])
    if kind in ("pam", "qam", "psk"):
        sizes = {"pam": [2, 4, 8, 16], "qam": [4, 16, 32, 64, 128, 256, 1024], "psk": [4, 8, 16, 32]}[kind]
        return kind, getattr(symbols, kind)(rng.choice(sizes))
    if kind == "apsk":
        rings = [(4, 1), (12, rng.uniform(2.5, 3.1)), (16, rng.uniform(4.4, 5.3))][: rng.integers(2, 4)]
        return kind, np.concatenate([r * np.exp(1j * np.pi * np.arange(1, 2 * k, 2) / k) for k, r in rings])
    if kind == "uneven":
        half = np.cumsum(rng.uniform(1, 4, rng.choice([2, 4, 8])))
        return kind, np.add.outer(np.r_[-half, half], 1j * np.r_[-half, half]).ravel()
    if kind == "hexagonal":
        lattice = np.add.outer(np.arange(-5, 6), np.exp(1j * np.pi / 3) * np.arange(-5, 6)).ravel()
        return kind, lattice[np.argsort(abs(lattice), kind="stable")[: rng.choice([7, 19, 37])]]
    return kind, rng.uniform(-1, 1, (between(rng, 5, 128), 2)) @ [1, 1j]


def noise_at(points, error):
    """The noise at which the typical point is wrong about that often."""
    gaps = np.sort(abs(np.subtract.outer(points, points)), axis=1)[:, 1]
    return np.median(gaps) / 2 / norm.isf(error / 3)


@family
def pilots(rng):
    """Known points, and up to two glitches among the pilots, against least squares on the clean ones."""
    kind, points = constellation(rng)
    n, glitches = between(rng, 60, 1000), rng.integers(3)
    y = rng.integers(len(points), size=n + FRESH)
    gain, offset = symbols.turned(points, rng)
    X = gain * symbols.noisy(points[y], noise_at(points, 10 ** rng.uniform(-4, -1)), rng) + offset
    slope, intercept = np.linalg.lstsq(np.vander(points[y[:n]], 2), X[:n], rcond=None)[0]
    theirs = np.mean(symbols.nearest(points, (X[n:] - intercept) / slope) != y[n:])
    X[:glitches] += gain * symbols.noisy(
        0 * X[:glitches], abs(points).max() * 10 ** rng.uniform(-0.5, 4), rng
    )
    ours = np.mean(sepcore.fit(X[:n], y[:n], points=points).partition.predict(X[n:]) != y[n:])
    about = f"{n} pilots of {len(points)}, {kind}, {glitches} glitches"
    return Verdict(ours <= 1.5 * theirs + 0.005, f"{ours:.4f} for {theirs:.4f}; {about}")


@family
def equalisers(rng):
    """Nine taps from pilots with a bad stretch, against least squares on the windows that it spares."""
    points, n = (
        [symbols.qam(4), symbols.psk(8), symbols.qam(16), symbols.qam(64)][rng.integers(4)],
        between(rng, 150, 1000),
    )
    y, taps = rng.integers(len(points), size=n + FRESH), symbols.noisy(np.array([0j, 1, 0]), 0.12, rng)
    z = symbols.noisy(
        np.convolve(points[y], taps, "same"), noise_at(points, 10 ** rng.uniform(-5, -2.5)), rng
    )
    kind, length = rng.choice(["slip", "mute", "impulse"]), rng.integers(1, n // 4)
    length = 1 if kind == "impulse" else length
    z[8 : 8 + length] *= {"slip": 1j, "mute": 0, "impulse": 30}[kind]
    X, y = np.lib.stride_tricks.sliding_window_view(z, 9), y[4:-4]
    theirs = np.mean(symbols.least_squares(X[8 + length : n], y[8 + length : n], points, X[n:]) != y[n:])
    ours = np.mean(sepcore.fit(X[:n], y[:n], points=points).partition.predict(X[n:]) != y[n:])
    about = f"{n} pilots of {len(points)}, {kind} of {length}"
    return Verdict(ours <= 1.5 * theirs + 0.005, f"{ours:.4f} for {theirs:.4f}; {about}")


@family
def misaligned(rng):
    """Pilots whose labels are a few symbols early or late must be refused."""
    (kind, points), n = constellation(rng), between(rng, 60, 1000)
    y = rng.integers(len(points), size=n)
    X = symbols.turned(points, rng)[0] * symbols.noisy(points[y], noise_at(points, 0.01), rng)
    try:
        sepcore.fit(X, np.roll(y, rng.choice([-3, -1, 1, 2])), points=points)
    except sepcore.FitError:
        return Verdict(True)
    return Verdict(False, f"accepted {n} pilots of {len(points)}, {kind}")


@family
def photon_numbers(rng):
    """Traces of one pulse times a Poisson count, against least squares on the count. It needs only slabs."""
    d, n = between(rng, 10, 80), between(rng, 300, 3000)
    y, t = rng.poisson(rng.uniform(1, 3), n + FRESH), np.linspace(0, 6, d)
    y = y[np.isin(y, y[:n])]  # Without `points`, no learner can name a count that it never saw.
    X = np.outer(y, t * np.exp(-t) / np.linalg.norm(t * np.exp(-t))) + rng.normal(0, 0.15, (len(y), d))

    def counts(rows):
        return symbols.least_squares(X[:n], y[:n], np.arange(y[:n].max() + 1.0), rows)

    return judged(rng, X, y, n, 0.02, counts, lambda e: 1.5 * e + 0.005, f"{d} samples", 2 * (y.max() + 1))


@family
def constellations(rng):
    """The points are not given, but each has rows. The peer takes the nearest class mean."""
    kind, points = constellation(rng)
    points = symbols.qam(64) if len(points) > 64 else points
    n = len(points) * between(rng, 8, 100)
    y, noise = np.arange(n + FRESH) % len(points), noise_at(points, 10 ** rng.uniform(-4, -1.3))
    turn = np.exp(2j * np.pi * rng.random()) if np.iscomplexobj(points) else 1
    X = symbols.as_real(turn * symbols.noisy(points[y], noise, rng))
    means = X[:n].reshape(-1, len(points), X.shape[1]).mean(axis=0)
    return judged(
        rng, X, y, n, noise / 4, lambda rows: symbols.nearest(means, rows), lambda e: 1.5 * e + 0.01, kind
    )


@family
def limit_tests(rng):
    """A part passes if each of 2 to 5 tests is within its limits, against a decision tree."""
    tests, idle, n = rng.integers(2, 6), rng.choice([0, 0, 1, 4]), between(rng, 500, 10_000)
    shared = rng.choice([0, 0.3, 0.6])
    X = rng.standard_normal((n + 3 * FRESH, tests + idle + 1))
    X = np.sqrt(1 - shared) * X[:, 1:] + np.sqrt(shared) * X[:, :1]
    low, high = rng.uniform(1.3, 3, (2, tests))
    failed = (X[:, :tests] > high) | (X[:, :tests] < -np.where(rng.random(tests) < 0.25, np.inf, low))
    binned = rng.random() < 0.2
    y = failed.any(axis=1) * (1 + binned * failed.argmax(axis=1))
    about = f"{tests} tests, {idle} idle, binned {binned}"
    return judged(rng, X, y, n, 1e-4, DecisionTreeClassifier(random_state=0), lambda e: 2 * e + 0.002, about)


@family
def small_class(rng):
    """Clusters of which one has 3 to 8 rows, against LDA. Half are wells, which stretch along their rays."""
    c, wells = rng.integers(3, 6), rng.random() < 0.5
    sizes = np.append(rng.integers(15, 60, c - 1), rng.integers(3, 9))
    n = sizes.sum()
    y = np.append(np.repeat(np.arange(c), sizes), rng.choice(c, FRESH, p=sizes / n))
    if wells:
        angles = np.linspace(0.15, 1.3, c - 1) + rng.normal(0, 0.04, c - 1)
        rays = rng.uniform(1.2, 2, (c - 1, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        rays = np.vstack([rays, rays[(c - 1) // 2]])
        strengths = np.where(y == c - 1, rng.uniform(0.25, 0.75, len(y)), rng.normal(1, 0.13, len(y)))
        X = (strengths[:, None] * rays[y] + rng.normal(0, 0.03, (len(y), 2))) / 0.03
    else:
        d = rng.integers(2, 7)
        X = rng.normal(0, rng.uniform(2, 6), (c, d))[y] + rng.standard_normal((len(y), d))
    about = f"sizes {sizes}, wells {wells}"
    return judged(rng, X, y, n, 0.1, LinearDiscriminantAnalysis(), lambda e: e + 0.05, about)


@family
def rays(rng):
    """Each gas gives an array of sensors its own pattern, at any strength. Against logistic regression."""
    c, d, n = rng.integers(3, 7), between(rng, 5, 16), between(rng, 150, 800)
    y = np.arange(n + FRESH) % c
    X = rng.uniform(0.2, 1, (c, d))[y] * rng.uniform(1, 10, (len(y), 1))
    X = rng.normal(X, np.hypot(rng.uniform(0.04, 0.12) * X, 0.05))
    peer = LogisticRegression(C=100, solver="newton-cholesky")
    return judged(rng, X, y, n, 0.01, peer, lambda e: 1.5 * e + 0.02, f"{c} gases, {d} sensors")


def overlapping(rng, c):
    """Gaussian classes of unequal shares, with one correlated noise."""
    d = between(rng, 1, 12)
    n = between(rng, 10 * (c + d), 2000)
    y = np.append(np.arange(2 * c) % c, rng.choice(c, n + FRESH, p=rng.dirichlet(np.full(c, 4))))
    X = rng.normal(0, rng.uniform(1, 3.5) / d**0.5, (c, d))[y] + rng.standard_normal((len(y), d))
    return X @ (np.eye(d) + rng.normal(0, 0.5 / d**0.5, (d, d))), y, n


@family
def overlap(rng):
    """Two to six overlapping classes, against LDA."""
    c = between(rng, 2, 6)
    X, y, n = overlapping(rng, c)
    about = f"{c} classes, {X.shape[1]} features"
    return judged(rng, X, y, n, 0.02, LinearDiscriminantAnalysis(), lambda e: e + 0.05, about)


@family
def wide(rng):
    """About as many features as rows, with codes in up to a tenth of the cells, against shrunk LDA."""
    c, d, n = between(rng, 2, 4), between(rng, 20, 150), between(rng, 40, 300)
    y = np.arange(n + FRESH // 4) % c
    X = rng.normal(0, rng.uniform(3, 6) / d**0.5, (c, d))[y] + rng.standard_normal((len(y), d))
    theirs = 1 - LinearDiscriminantAnalysis("lsqr", "auto").fit(X[:n], y[:n]).score(X[n:], y[n:])
    share = rng.choice([0, rng.uniform(0, 0.1)])
    p = sepcore.fit(np.where(rng.random((n, d)) < share, 9.9e37, X[:n]), y[:n]).partition
    ours = np.mean(p.predict(X[n:]) != y[n:])
    about = f"{n} rows of {d}, {c} classes, {share:.0%} codes, {p.shape}"
    return Verdict(ours <= 1.3 * theirs + 0.03, f"{ours:.4f} for {theirs:.4f}; {about}")


@family
def ranking(rng):
    """The area under the ROC curve of `predict_proba`, against LDA's."""
    c = between(rng, 2, 4)
    X, y, n = overlapping(rng, c)
    ours, theirs = (
        np.mean([roc_auc_score(y[n:] == k, column) for k, column in enumerate(scores.T)])
        for model in (SeparableClassifier(), LinearDiscriminantAnalysis())
        for scores in [model.fit(X[:n], y[:n]).predict_proba(X[n:])]
    )
    return Verdict(
        ours >= theirs - 0.02, f"{ours:.4f} for {theirs:.4f}; {n} rows of {X.shape[1]}, {c} classes"
    )


@family
def bins(rng):
    """Parts are binned by sharp limits on 2 or 3 tests. `predict_proba` must be as sure as it is right."""
    d, n = rng.integers(2, 4), between(rng, 400, 2000)
    X, y = rng.standard_normal((n + FRESH // 2, d)), 0
    for column, size in zip(X.T, rng.integers(2, 10 - 2 * d, d), strict=True):
        y = y * size + np.digitize(column, norm.ppf((np.arange(1, size) + rng.uniform(-0.3, 0.3)) / size))
    X = np.where(rng.random(d) < 0.4, np.exp(X), X)
    model = SeparableClassifier().fit(X[:n], y[:n])
    wrong, doubt = 1 - model.score(X[n:], y[n:]), 1 - model.predict_proba(X[n:]).max(axis=1).mean()
    about = f"{n} rows, {model.partition_.shape}"
    return Verdict(abs(doubt - wrong) <= 0.03, f"{doubt:.4f} doubted for {wrong:.4f} wrong; {about}")


@family
def qubits(rng):
    """The joint states of several qubits, two columns each, against a threshold for each qubit."""
    count = rng.integers(2, 8)
    n = 2**count * between(rng, 15, 100)
    y = np.arange(n + FRESH) % 2**count
    bits = y[:, None] >> np.arange(count) & 1
    steps = rng.uniform(3, 8, count) * np.exp(2j * np.pi * rng.random(count))
    X = symbols.as_real(bits * steps + rng.standard_normal((len(y), count, 2)) @ [1, 1j])

    def thresholds(rows):
        return ((np.ascontiguousarray(rows).view(complex) / steps).real > 0.5) @ 2 ** np.arange(count)

    return judged(rng, X, y, n, 0.2, thresholds, lambda e: 1.3 * e + 0.015, f"{count} qubits")


@family
def levels(rng):
    """One reading of levels of unequal widths, against the Bayes rule."""
    c = between(rng, 2, 32)
    widths = np.exp(rng.normal(0, 0.6, c))
    centres = np.append(0, np.cumsum((widths[1:] + widths[:-1]) * rng.uniform(2, 5, c - 1)))
    n = c * between(rng, 40, 500)
    y = np.arange(n + FRESH) % c
    X = rng.normal(centres[y], widths[y])[:, None]

    def bayes(rows):
        return norm.logpdf(rows, centres, widths).argmax(axis=1)

    return judged(rng, X, y, n, widths.min() / 3, bayes, lambda e: 1.5 * e + 0.02, f"{c} levels")


@family
def few_rows_a_slab(rng):
    """A class for each slab, and 3 to 8 rows of each. The peer knows their order, and regresses on it."""
    k = between(rng, 4, 30)
    n = k * between(rng, 3, 8) + 10
    d = between(rng, 2, max((n - k) // 2, 3))
    X, y, _ = sepcore.make_separable(n + FRESH, shape=k, n_features=d, seed=rng.integers(2**32))
    # Every class gets two rows at least.
    first = np.concatenate([np.flatnonzero(y == label)[:2] for label in range(k)])
    order = np.append(first, np.delete(np.arange(len(y)), first))
    X, y = X[order], y[order]
    line = LinearRegression().fit(X[:n], y[:n])
    means = np.bincount(y[:n], line.predict(X[:n])) / np.bincount(y[:n])
    theirs = np.mean(np.abs(line.predict(X[n:])[:, None] - means).argmin(axis=1) != y[n:])
    names = rng.permutation(k)
    p = sepcore.fit(X[:n], names[y[:n]]).partition
    ours = np.mean(p.predict(X[n:]) != names[y[n:]])
    return Verdict(
        ours <= 1.5 * theirs + 0.05, f"{ours:.4f} for {theirs:.4f}; {n} × {d}, {k} slabs, {p.shape}"
    )


@family
def wrong_labels(rng):
    """Levels along a hidden direction, up to 15% mislabelled. Huber's regression knows their order."""
    c, d, n = between(rng, 3, 12), between(rng, 2, 10), between(rng, 300, 1500)
    y = rng.integers(c, size=n + FRESH)
    X = np.column_stack([rng.normal(y, rng.uniform(0.1, 0.22)), rng.standard_normal((len(y), d - 1))])
    X, share = X @ rng.standard_normal((d, d)), rng.uniform(0.01, 0.15)
    given = np.where(rng.random(n) < share, rng.integers(c, size=n), y[:n])
    white = PCA(whiten=True).fit_transform(X)
    line = HuberRegressor(max_iter=1000).fit(white[:n], given)
    theirs = np.mean(line.predict(white[n:]).round().clip(0, c - 1) != y[n:])
    names = rng.permutation(c)
    p = sepcore.fit(X[:n], names[given]).partition
    ours = np.mean(p.predict(X[n:]) != names[y[n:]])
    about = f"{n} rows of {d}, {c} levels, {share:.0%} wrong, {p.shape}"
    return Verdict(ours <= 1.5 * theirs + 0.02, f"{ours:.4f} for {theirs:.4f}; {about}")


@family
def planted(rng):
    """Slabs and grids with a margin, turned and hidden among noise, perhaps with wrong labels."""
    shape = tuple(
        map(int, [rng.integers(2, 20, 1), rng.integers(2, 6, 2), rng.integers(2, 4, 3)][rng.integers(3)])
    )
    labels, noise = map(str, (rng.choice(["checker", "random", "own"]), rng.choice(list(NOISES))))
    problem = Problem(
        shape,
        between(rng, 3, 16),
        labels,
        2,
        noise,
        bool(rng.random() < 0.5),
        float(rng.choice([0, 0, 0.03])),
    )
    truth = Planted(problem, rng.integers(2**32))
    X, y = truth.rows(between(rng, 1500, 4000), problem.wrong)
    fresh, wanted = truth.rows(FRESH)
    p = sepcore.fit(X, y).partition
    ours = np.mean(p.predict(fresh) != wanted)
    return Verdict(ours <= 0.01, f"{ours:.4f}; {len(X)} rows, {problem}, {p.shape}")


@family
def blurred(rng):
    """Turned slabs and grids of alternating classes, whose borders noise blurs. Against the true cells."""
    shape = [rng.integers(3, 10, 1), rng.integers(2, 5, 2)][rng.integers(2)]
    d, n = between(rng, 2, 8), between(rng, 800, 2000)
    cells = rng.integers(shape, size=(n + FRESH, len(shape)))
    X = rng.normal(0, shape[0] / 12**0.5, (len(cells), d))
    X[:, : len(shape)] = rng.normal(cells, rng.uniform(0.15, 0.27))
    y, found = cells.sum(axis=1) % 2, X[n:, : len(shape)].round().clip(0, shape - 1).sum(axis=1) % 2
    X = X @ np.linalg.qr(rng.standard_normal((d, d)))[0]
    return judged(rng, X, y, n, 0.02, lambda _: found, lambda e: 1.5 * e + 0.02, f"{shape} in {d} features")


@family
def differences(rng):
    """The class shows only in the small difference of two large columns, such as two clocks."""
    n, slabs = between(rng, 100, 3000), rng.integers(2, 5)
    slab, t = rng.integers(slabs, size=n + FRESH), rng.uniform(0, 10 ** rng.uniform(1, 8), n + FRESH)
    X = np.column_stack([t, t + 0.5 * slab + rng.normal(0, 0.03, len(t))])
    y = slab % rng.choice([2, slabs])
    p = sepcore.fit(X[:n], y[:n]).partition
    ours = np.mean(p.predict(X[n:]) != y[n:])
    return Verdict(ours <= 0.01, f"{ours:.4f}; {n} rows, {slabs} slabs, spread {t.max():.0e}, {p.shape}")


@family
def curved(rng):
    """Rings, arcs, or classes of several clusters, against nearest neighbours."""
    kind, n = rng.choice(["rings", "arcs", "clusters"]), between(rng, 200, 800)
    y, angles = np.arange(n + FRESH) % 2, rng.uniform(0, np.pi, n + FRESH)
    if kind == "clusters":
        X = (rng.uniform(-1.5, 1.5, (2, 4, 2)) @ [1, 1j])[y, rng.integers(rng.integers(2, 5), size=len(y))]
    else:
        X = (
            (0.5 + y / 2) * np.exp(2j * angles)
            if kind == "rings"
            else (1 - 2 * y) * (np.exp(1j * angles) - 0.5 - 0.25j)
        )
    X = symbols.as_real(symbols.noisy(X, rng.uniform(0.05, 0.22), rng) * np.exp(2j * np.pi * rng.random()))
    return judged(rng, X, y, n, 0.01, KNeighborsClassifier(9), lambda e: 1.2 * e + 0.04, kind)


@family
def no_signal(rng):
    """Labels that have nothing to do with the rows get one cell, or two."""
    n, d, c = between(rng, 40, 1000), between(rng, 1, 20), between(rng, 2, 6)
    p = sepcore.fit(rng.standard_normal((n, d)), rng.choice(c, n, p=rng.dirichlet(np.full(c, 5)))).partition
    return Verdict(p.labels.size <= 2, f"{n} rows of {d}, {c} classes, {p.shape}")
