"""Ordinary data on which a rule with no training error can be a bad one. Each case takes a random generator.

A case returns what was measured, and whether that meets its target. The tests run small versions of them.
"""

import warnings

import numpy as np
import symbols
from sklearn.linear_model import LogisticRegression

import sepcore


def accuracy(p, X, y):
    return np.mean(p.predict(X) == y)


def weighed_or_warned(X, y, column, **options):
    """The partition, and what became of a needless column."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        p = sepcore.fit(X, y, **options).partition
    name = repr(p.feature_names[column]) if p.feature_names else f"X[:, {column}]"
    warned = any(name in str(warning.message) for warning in caught)
    return p, "weight 0" if not p.projections[
        :, column
    ].any() else "a warning" if warned else "used in silence"


def clean_constellation(points, rng, rows=100, noise=0.05, fresh_rows=100_000):
    """The partition from clean rows, and its error and the nearest point's where that is about 1%."""
    gain, offset = symbols.turned(points, rng)
    y, labels = np.repeat(np.arange(len(points)), rows), rng.integers(len(points), size=fresh_rows)
    p = sepcore.fit(gain * symbols.noisy(points[y], noise, rng) + offset, y).partition
    fresh = symbols.noisy(points[labels], symbols.noise_for(points, 0.01), rng)
    return (
        p,
        1 - accuracy(p, gain * fresh + offset, labels),
        np.mean(symbols.nearest(points, fresh) != labels),
    )


def gain_and_phase(points, pilots, rng, at_least=0, fresh_rows=100_000):
    """Pilots and fresh rows, each with its labels, at a noise where the nearest point errs 0.5%."""
    gain, offset = symbols.turned(points, rng)
    y = np.append(
        symbols.symbols(pilots, len(points), rng, at_least), rng.integers(len(points), size=fresh_rows)
    )
    X = gain * symbols.noisy(points[y], symbols.noise_for(points, 0.005), rng) + offset
    return X[:pilots], y[:pilots], X[pilots:], y[pilots:]


def interference(points, pilots, rng, at_least=0, fresh_rows=1_000_000):
    """The same for 15-wide windows of levels that spill into their neighbours, with noise 0.2."""
    y = np.append(
        symbols.symbols(pilots, len(points), rng, at_least), rng.integers(len(points), size=fresh_rows)
    )
    X = symbols.with_interference(points[y], 0.2, 15, rng)
    return X[:pilots], y[:pilots], X[pilots:], y[pilots:]


def fibre_windows(path, width):
    """Windows of the received samples, as real features, and the symbol sent in the middle of each."""
    i, q, sent = np.loadtxt(path, delimiter=",", skiprows=1).T
    X = symbols.as_real(np.lib.stride_tricks.sliding_window_view(i + 1j * q, width))
    return X, sent[width // 2 : -(width // 2)].astype(int)


def beside_least_squares(X, y, fresh, labels, points, given):
    """The partition, its errors, and those of least squares."""
    p = sepcore.fit(X, y, points=points if given else None).partition
    theirs = symbols.least_squares(X, y, points, fresh)
    return p, np.count_nonzero(p.predict(fresh) != labels), np.count_nonzero(theirs != labels)


def rare_class(way, rng, n_features=2, rows=2000):
    """The partition, its balanced accuracy and logistic regression's, for a class of 1% that overlaps."""
    shift = 2 * np.sqrt(2 / n_features)
    y, labels = np.repeat([0, 1], [rows, rows // 100]), np.arange(40_000) % 2
    X, fresh = (rng.standard_normal((len(each), n_features)) + shift * each[:, None] for each in (y, labels))
    theirs = LogisticRegression(class_weight="balanced").fit(X, y).score(fresh, labels)
    if way == "copies":
        drawn = np.append(np.arange(rows), rng.choice(np.flatnonzero(y), rows))
        result = sepcore.fit(X[drawn], y[drawn])
    elif way == "class_weight":
        result = sepcore.fit(X, y, class_weight="balanced")
    else:
        result = sepcore.fit(X, y, sample_weight=np.where(y, way, 1))
    return result.partition, accuracy(result.partition, fresh, labels), theirs


def traces(n_samples, rng, rows=8000, decay=0.0):
    """Training and fresh int16 traces of two qubit states, in noise with memory. Some may `decay` midway."""
    y, time = rng.integers(2, size=rows + 20_000), np.linspace(0, 1, n_samples)
    pulse = (1 - np.exp(-8 * time)) * np.cos(5 * time)
    excited = y[:, None] * (rng.exponential(1, (len(y), 1)) > decay * time)
    noise = rng.standard_normal((len(y), n_samples + 1), np.float32)
    X = 300 * (noise[:, 1:] + 0.5 * noise[:, :-1] + 4 * excited * pulse / np.linalg.norm(pulse))
    X = X.astype(np.int16)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def clean_16_qam(rng):
    points = symbols.qam(16)
    y, labels = np.repeat(np.arange(16), 100), rng.integers(16, size=100_000)
    p = sepcore.fit(symbols.noisy(points[y], 0.05, rng), y).partition
    right = accuracy(p, symbols.noisy(points[labels], 0.25, rng), labels)
    return f"shape {p.shape}, margin {p.margin.min():.2f}, {right:.2%} right", p.shape == (
        4,
        4,
    ) and right > 0.9995


def thresholds_on_integers(rng):
    X = rng.integers(10, size=(4000, 5))
    p = sepcore.fit(X, 2 * (X[:, 0] > 4) + (X[:, 1] > 6)).partition
    met = p.shape == (2, 2) and np.allclose(p.margin, 0.5) and np.count_nonzero(p.projections) == 2
    return f"shape {p.shape}, margin {p.margin.min():.2f}", met


def rounding_column(rng):
    y = rng.integers(2, size=2000)
    X = np.column_stack([rng.standard_normal((2000, 2)) + y[:, None], rng.choice([0.3, 0.1 + 0.2], 2000)])
    fate = weighed_or_warned(X, y, 2)[1]
    return fate, fate == "weight 0"


def timestamp_column(rng):
    X = rng.uniform(-1, 1, (300, 2))
    y = X @ [0.8, 0.6] > 0
    X += 0.1 * np.outer(2 * y - 1, [0.8, 0.6])
    X = np.column_stack([X, 1.7e9 + np.sort(rng.uniform(0, 3600, 300))])
    p, fate = weighed_or_warned(X, y, 2)
    later = accuracy(p, X + np.array([0, 0, 86_400]), y)
    return f"{fate}; {later:.0%} right a day later", fate == "weight 0" and later == 1


def rare_flags(rng, rows=2000):
    y = rng.integers(8, size=rows + 20_000)
    X = np.column_stack([y + rng.uniform(0.1, 0.9, len(y)), rng.random((len(y), 20)) < 0.002])
    p = sepcore.fit(X[:rows], y[:rows]).partition
    right, flags = accuracy(p, X[rows:], y[rows:]), np.count_nonzero(p.projections[:, 1:])
    return f"{right:.2%} right, {flags} flags used", right == 1 and not flags


def checkerboard(shape, rng, rows=50, margin=0.1):
    """Alternating cells along given axes, or in one feature."""
    cells = np.repeat(np.indices(shape).reshape(len(shape), -1).T, rows, axis=0)
    X = cells + rng.uniform(margin, 1 - margin, cells.shape)
    result = sepcore.fit(X, cells.sum(axis=1) % 2, projections=np.eye(len(shape)) if len(shape) > 1 else None)
    found = result.partition.shape
    return f"shape {found}, training error {result.training_error:.2%}", found == shape and result.separable
