"""`refit`, against least squares that is given the labels, the unchanged model or the best cuts."""

import functools
import warnings

import numpy as np
from scipy.stats import norm, poisson

import sepcore
from survey import Verdict, family
from survey._links import (
    LAYOUTS,
    SLICED,
    any_channel,
    least_squares_receiver,
    log_uniform,
    noise,
    slicer,
    symbols,
    with_glitches,
    wrong,
)
from survey.calibrate import fitted, table

FRESH_ROWS = 8000


def within(ours, theirs, factor, problem):
    return Verdict(ours <= factor * theirs + 0.005, f"{problem}: {ours:.2%} wrong, against {theirs:.2%}")


def mixture(points, variance):
    return sepcore.Mixture(points, variance, np.arange(len(points)))


def _pilots(rng, name, model):
    points, sigma, count = LAYOUTS[name], rng.uniform(0.1, 0.5), log_uniform(rng, 60, 1000)
    gain, offset = any_channel(rng, points)
    (x, sent), (fresh, truth) = symbols(rng, points, count, sigma), symbols(rng, points, FRESH_ROWS, sigma)
    x, fresh = gain * x + offset, gain * fresh + offset
    ours = wrong(sepcore.refit(model, with_glitches(rng, x), sent), fresh, truth)
    theirs = wrong(least_squares_receiver(points, x, sent), fresh, truth)
    return within(ours, theirs, 1.5, f"{name}, noise {sigma:.2f}, {count} pilots")


@family
def pilots(rng):
    name = rng.choice(SLICED)
    return _pilots(rng, name, slicer(name))


@family
def pilots_mixture(rng):
    name = rng.choice(list(LAYOUTS))
    return _pilots(rng, name, mixture(LAYOUTS[name], 1.0))


@family
def preamble(rng):
    """Pilots that are only two opposite points, for a partition, a Mixture or `calibrate`."""
    name, sigma = rng.choice(["4-QAM", "16-QAM", "64-QAM", "8-PSK"]), rng.uniform(0.1, 0.4)
    points, (gain, offset) = LAYOUTS[name], any_channel(rng, LAYOUTS[name])
    ends = np.abs(np.abs(points + points[0]) * np.abs(points - points[0])) < 1e-9
    x, sent = symbols(rng, points, log_uniform(rng, 100, 1000), sigma, ends / 2)
    fresh, truth = symbols(rng, points, FRESH_ROWS, sigma)
    kind = rng.choice(["partition", "mixture", "calibrated"])
    model = sepcore.refit(
        mixture(points, 1.0) if kind == "mixture" else slicer(name), gain * x + offset, sent
    )
    if kind == "calibrated":
        model = sepcore.calibrate(model, gain * x + offset, sent, points=points)
    errors = wrong(model, gain * fresh + offset, truth), wrong(mixture(points, 1.0), fresh, truth)
    return within(*errors, 1.5, f"{name}, noise {sigma:.2f}, {len(x)} pilots, {kind}")


def _slow_drift(rng, name, model, sigma):
    """The outermost point moves by up to a tenth of the spacing in a chunk, and so does the offset."""
    points, chunks = LAYOUTS[name], 12
    count = log_uniform(rng, max(250, 2 * len(points)), 4096)
    rate = noise(rng, points[:1], 1)[0]
    rate *= rng.uniform(0, 0.2) / np.abs(points).max() / abs(rate)
    # Two levels would otherwise end up with a tenth of their gain, or ten times it.
    rate = rate - rate.real + np.clip(rate.real, -0.03, 0.03)
    step, glitches, errors = noise(rng, points[:1], 0.07)[0], rng.choice([0, 2]), np.zeros(2)
    for chunk in range(1, chunks + 1):
        x, sent = symbols(rng, points, count + 1000, sigma)
        x = (x + step * chunk) * np.exp(rate * chunk)
        model = sepcore.refit(model, with_glitches(rng, x[:count], glitches))
        rival = least_squares_receiver(points, x[:count], sent[:count])
        errors += [wrong(each, x[count:], sent[count:]) / chunks for each in (model, rival)]
    return within(*errors, 1.5, f"{name}, noise {sigma:.2f}, chunks of {count}")


@family
def slow_drift(rng):
    name = rng.choice(SLICED)
    return _slow_drift(rng, name, slicer(name), rng.uniform(0.1, 0.5))


@family
def slow_drift_learned(rng):
    """A grid whose cuts are a little uneven, as learned ones are."""
    name, sigma = rng.choice(["4-QAM", "16-QAM", "64-QAM", "256-QAM"]), rng.uniform(0.1, 0.5)
    p = slicer(name)
    cuts = [edges + rng.normal(0, sigma / 10, len(edges)) for edges in p.boundaries]
    return _slow_drift(rng, name, sepcore.Partition(p.projections, cuts, p.labels, 0.1), sigma)


@family
def slow_drift_mixture(rng):
    """Up to the noise of a coded link, at which there are no valleys."""
    name, sigma = rng.choice(list(LAYOUTS)), rng.uniform(0.1, 0.7)
    return _slow_drift(rng, name, mixture(LAYOUTS[name], sigma**2), sigma)


def _no_drift(rng, name, model, sigma):
    points, kind = LAYOUTS[name], rng.choice(["short", "lopsided", "idle"])
    count, shares = log_uniform(rng, *((5, 200) if kind == "short" else (200, 4000))), None
    if kind == "lopsided":
        shares = rng.dirichlet(np.full(len(points), rng.choice([0.3, 1, 3]) / len(points) ** rng.random()))
    x, _ = symbols(rng, points, count, sigma, shares)
    if kind == "idle":
        idle = rng.random(count) < rng.uniform(0.2, 1.1)
        x[idle] = noise(rng, x[idle], sigma * rng.choice([0, 0.3, 1]))
    problem = f"{name}, noise {sigma:.2f}, {count} rows, {kind}"
    try:
        new = sepcore.refit(model, x)
    except sepcore.FitError:
        if kind != "idle":
            raise
        return Verdict(True, f"{problem}: refused")
    fresh = symbols(rng, points, FRESH_ROWS, sigma)
    return within(wrong(new, *fresh), wrong(model, *fresh), 1.2, problem)


@family
def no_drift(rng):
    name = rng.choice(SLICED)
    return _no_drift(rng, name, slicer(name), rng.uniform(0.1, 0.5))


@family
def no_drift_mixture(rng):
    name, sigma = rng.choice(list(LAYOUTS)), rng.uniform(0.1, 0.6)
    return _no_drift(rng, name, mixture(LAYOUTS[name], sigma**2), sigma)


def _jump(rng, name, model, sigma):
    """Too large a step to be sure of following. A refusal is right, and a wrong model is not."""
    points, count = LAYOUTS[name], log_uniform(rng, 1000, 4000)
    gain, offset, angle = (
        np.exp(rng.uniform(-0.7, 0.7)),
        noise(rng, points[:1], rng.choice([1, 3, 50]))[0],
        rng.uniform(0, 0.25),
    )
    gain, offset, angle = np.where(rng.permutation([1, 0, rng.integers(2)]), [gain, offset, angle], [1, 0, 0])
    x, sent = symbols(rng, points, count, sigma)
    x = (x + offset) * gain * (np.exp(1j * angle) if np.iscomplexobj(points) else 1)
    problem = f"{name}, noise {sigma:.2f}, {count} rows, × {abs(gain):.2f} + {offset:.1f} ∠ {abs(angle):.2f}"
    try:
        new = sepcore.refit(model, x)
    except sepcore.FitError:
        return Verdict(True, f"{problem}: refused")
    return within(wrong(new, x, sent), wrong(least_squares_receiver(points, x, sent), x, sent), 1.5, problem)


@family
def jump(rng):
    name = rng.choice(SLICED)
    return _jump(rng, name, slicer(name), rng.uniform(0.05, 0.45))


@family
def jump_mixture(rng):
    name, sigma = rng.choice([*SLICED, "16-APSK"]), rng.uniform(0.05, 0.45)
    return _jump(rng, name, mixture(LAYOUTS[name], sigma**2), sigma)


@family
def scattered(rng):
    """Droplets or beads in no grid, cut by `find_levels`. The gain changes, or some clusters are absent."""
    centres = np.zeros((0, 2))
    while len(centres) < 8:
        centre = rng.uniform(10, 90, (1, 2))
        centres = np.vstack([centres, centre]) if (np.hypot(*(centres - centre).T) > 15).all() else centres
    centres, count = centres[: rng.integers(3, 9)], log_uniform(rng, 1000, 4000)
    shares, widths = rng.dirichlet(np.full(len(centres), 4)), rng.uniform(0.6, 1.6, (len(centres), 2))
    cluster, later_cluster = rng.choice(len(centres), (2, count), p=shares)
    X, later = (rng.normal(centres[at], widths[at]) for at in (cluster, later_cluster))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        p = sepcore.find_levels(X)
    gain = 1 + rng.choice([0, 1, 1]) * rng.uniform(-0.12, 0.12, rng.integers(1, 3))
    absent = rng.integers(len(centres) - 1) * (gain == 1).all()
    ours = wrong(sepcore.refit(p, later[later_cluster >= absent] * gain), later * gain, p.predict(later))
    problem = f"{len(centres)} clusters in {p.shape} cells, {absent} absent, gain {gain.round(2)}"
    return within(ours, 0.005, 1, problem)


@family
def tables(rng):
    """Classes that need not be round, with no drift. Those that overlap by 5% or more may be refused."""
    X, y = table(rng, FRESH_ROWS)
    p, count = fitted(X[:500], y[:500]), log_uniform(rng, 50, 4000)
    problem, before = (
        f"{count} rows of {X.shape[1]}, {y.max() + 1} classes in {p.shape} cells",
        wrong(p, X, y),
    )
    try:
        return within(wrong(sepcore.refit(p, X[-count:]), X, y), before, 1.2, problem)
    except sepcore.FitError:
        if before < 0.05:
            raise
        return Verdict(True, f"{problem}: refused")


@family
def amplifier(rng):
    """QAM whose outer points are drawn in, turned and spread. Labels chose the cuts, and nothing drifts."""
    points, sigma = LAYOUTS[rng.choice(["16-QAM", "64-QAM"])], rng.uniform(0.15, 0.3)
    power = np.abs(points / np.abs(points).max()) ** 2
    places = points + points / np.abs(points).max() * power * (rng.uniform(-1, 0) + 1j * rng.uniform(0, 1))
    sent = rng.integers(len(points), size=1500 + FRESH_ROWS)
    spread = 1j * points / np.abs(points) * power * rng.uniform(0, 0.5)
    x = places[sent] + noise(rng, places[sent], sigma) + spread[sent] * rng.normal(size=len(sent))
    p, count = fitted(x[:1500], sent[:1500]), log_uniform(rng, 300, FRESH_ROWS)
    errors = (wrong(model, x[1500:], sent[1500:]) for model in (sepcore.refit(p, x[-count:]), p))
    return within(*errors, 1.2, f"{len(points)} points in {p.shape} cells, {count} rows")


def _skewed(rng):
    """A partition, and a source of its labelled readings: resistances, photon counts or an eye of light."""
    kind, step, dark = rng.choice(["ohms", "counts", "eye"]), rng.uniform(0.9, 1.6), rng.uniform(0.2, 2)
    cuts = {"ohms": 1e3 * np.exp(step * np.arange(0.5, 3)), "counts": [7.5], "eye": [0.2]}[kind]

    def readings(count):
        y = rng.integers(len(cuts) + 1, size=count)
        if kind == "counts":
            return rng.poisson(np.where(y, 18 * step, dark)), y
        scores = rng.normal(size=count)
        return 1e3 * np.exp(step * (y + scores / 7)) if kind == "ohms" else y + scores * (0.04 + 0.14 * y), y

    return kind, sepcore.Partition([1.0], [-np.inf, *cuts, np.inf], range(len(cuts) + 1), 0.01), readings


@family
def calibrated(rng):
    """A calibrated Mixture of skewed, unequal levels: a slow gain with no labels, or any gain with them."""
    kind, p, readings = _skewed(rng)
    model = start = sepcore.calibrate(p, *readings(log_uniform(rng, 500, 2000)))
    if known := rng.random() < 0.3:
        gain, (x, y) = 10 ** rng.uniform(-3, 3), readings(300)
        model = sepcore.refit(model, gain * x, y)
    else:
        for gain in rng.choice([1, 1.03, 0.97]) ** np.arange(1, 7):
            model = sepcore.refit(model, gain * readings(500)[0])
    x, y = readings(FRESH_ROWS)
    return within(wrong(model, gain * x, y), wrong(start, x, y), 1.5, f"{kind}, × {gain:.3g}, labels {known}")


@family
def droplets(rng):
    """Four clusters of which three are rare, with rain. After a jump, a refusal is right."""
    centres = np.array([[1000, 1000], [6000, 1200], [1300, 4000], [5800, 4100.0]])
    y = rng.choice(4, 4000, p=np.outer(*([1 - share, share] for share in rng.uniform(0.08, 0.5, 2))).ravel())
    risen = np.where(rng.random(len(y)) < 0.05, rng.uniform(0.5, 1, len(y)), 1)[:, None]
    X = (centres[0] + (centres[y] - centres[0]) * risen) * rng.normal(1, 0.03, (len(y), 1))
    X += rng.normal(0, 60, X.shape)
    cuts = [[-np.inf, rng.uniform(1900, 3300), np.inf], [-np.inf, rng.uniform(1700, 2400), np.inf]]
    ends = np.column_stack([X[:2000].min(axis=0), X[:2000].max(axis=0)])
    p = sepcore.Partition(np.eye(2), cuts, [[0, 2], [1, 3]], 100, feature_range=ends)
    gain, offset = np.exp(rng.uniform(-1.2, 1.2)), rng.choice([0, 3000]) * rng.uniform(-1, 1)
    later, problem = gain * X[2000:] + offset, f"{np.bincount(y[2000:])} rows, × {gain:.2f} + {offset:.0f}"
    try:
        return within(wrong(sepcore.refit(p, later), later, y[2000:]), 0.03, 1, problem)
    except sepcore.FitError:
        return Verdict(True, f"{problem}: refused")


@family
def shots(rng):
    """A readout is set up on balanced states, and then used on few of them while its offset drifts."""
    points, sigma = np.array([0, 1, 0.5 + 0.9j])[: rng.integers(2, 4)], rng.uniform(0.08, 0.25)
    model = mixture(points, sigma**2) if rng.random() < 0.5 else _readout(len(points))
    rare = rng.choice([0, 0.003, 0.01, 0.03, 0.1], len(points)) + (rng.random(len(points)) < 0.2)
    rare[rng.integers(len(points))] = 1
    moved = points + rng.choice([0, 0.15]) * np.exp(2j * np.pi * rng.random())
    count = log_uniform(rng, 200, 8000)
    new = sepcore.refit(model, symbols(rng, moved, count, sigma, rare / rare.sum())[0])
    fresh = symbols(rng, moved, FRESH_ROWS, sigma)
    problem = f"{type(model).__name__}, noise {sigma:.2f}, {count} rows as {rare}, shift {abs(moved[0]):.2f}"
    return within(wrong(new, *fresh), wrong(model, *fresh), 1.2, problem)


@family
def ground_states(rng):
    """A qutrit's readout is calibrated with decayed shots. Then it sees ground states, whose offset grows."""
    points, sigma = np.array([0, 1, 0.5 + 0.9j]), rng.uniform(0.12, 0.24)
    x, state = symbols(rng, points, 1500 + FRESH_ROWS, sigma)
    x -= points[state] * (rng.random(len(x)) < rng.choice([0.02, 0.06]))
    model = start = sepcore.calibrate(_readout(3), x[:1500], state[:1500])
    offset, count = 0.15 * np.exp(2j * np.pi * rng.random()), log_uniform(rng, 300, 3000)
    for share in (0.25, 0.5, 0.75, 1):
        model = sepcore.refit(model, symbols(rng, share * np.array([offset]), count, sigma)[0])
    errors = wrong(model, x[1500:] + offset, state[1500:]), wrong(start, x[1500:], state[1500:])
    return within(*errors, 1.2, f"noise {sigma:.2f}, chunks of {count}")


@family
def converters(rng):
    """A link that drifts a little, read in whole counts. The rails clip it, or a quarter of it drops out."""
    name, sigma = rng.choice(["4-PAM", "8-PAM", "4-QAM", "16-QAM", "64-QAM"]), rng.uniform(0.15, 0.45)
    points, count = LAYOUTS[name], log_uniform(rng, 1000, 4000)
    model = mixture(points, sigma**2) if rng.random() < 0.5 else slicer(name)
    x, sent = symbols(rng, points, count, sigma)
    x = x * (1 + noise(rng, x[:1], 0.2 / np.abs(points).max())) + noise(rng, x[:1], 0.1)
    kind, step = rng.choice(["clipped", "dropouts"]), 2.0 ** -rng.integers(2, 7)
    rail = points.real.max() + (rng.uniform(0, 2) * sigma if kind == "clipped" else 3)
    parts = np.round(x.view(float).clip(-rail, rail) / step) * step
    x = parts.view(x.dtype)
    code = rng.choice([0, -rail]) * (1 + 1j if np.iscomplexobj(x) else 1)
    new = sepcore.refit(model, np.where(rng.random(count) < 0.25 * (kind == "dropouts"), code, x))
    errors = (wrong(each, x, sent) for each in (new, least_squares_receiver(points, x, sent)))
    problem = f"{name}, {type(model).__name__}, noise {sigma:.2f}, steps of {step}, {kind} {code:.0f}"
    return within(*errors, 1.5, problem)


@family
def overlapping_states(rng):
    """Two to four round states, 2.5 to 5 standard deviations apart, that may shift and turn a little."""
    name = rng.choice(["2-PAM", "3-PAM", "4-PAM", "triangle", "4-QAM"])
    points, sigma, count = LAYOUTS[name], 2 / rng.uniform(2.5, 5), log_uniform(rng, 2000, 10_000)
    x, sent = symbols(rng, points, count + FRESH_ROWS, sigma)
    if rng.random() < 0.7:
        x = x * np.exp(0.15j * rng.random() if np.iscomplexobj(x) else 0) + noise(rng, x[:1], 0.3 * sigma)
    models = sepcore.refit(slicer(name), x[:count]), least_squares_receiver(points, x[:count], sent[:count])
    return within(
        *(wrong(each, x[count:], sent[count:]) for each in models),
        1.2,
        f"{name}, noise {sigma:.2f}, {count} rows",
    )


@functools.cache
def _readout(n_states):
    return sepcore.fit_mixture(np.array([0, 1, 0.5 + 0.9j])[:n_states], 0.02, range(n_states))


@family
def photons(rng):
    """The last cell means "so many or more". Some readings may be dropouts, or lie on a rail."""
    k, count, sigma = rng.integers(2, 9), log_uniform(rng, 500, 8000), rng.uniform(0.08, 0.16)
    p = sepcore.Partition([1.0], [-np.inf, *np.arange(k - 1) + 5.5, np.inf], range(k), 0.1)
    number = rng.poisson(rng.uniform(0.3, k), count)
    x = rng.normal(number, sigma) * rng.uniform(0.99, 1.01) + 5 + rng.uniform(-0.2, 0.2)
    spoilt = np.where(rng.random(count) < rng.choice([0, 0.02, 0.25]), rng.choice([0, 30]), x)
    errors = (wrong(model, x, number.clip(max=k - 1)) for model in (sepcore.refit(p, spoilt), p))
    return within(*errors, 1.2, f"{k} cells, mean {number.mean():.1f}, noise {sigma:.2f}, {count} rows")


@family
def photon_jump(rng):
    """A new gain and baseline for photon numbers whose peaks widen. A refusal is right if one is rare."""
    k, sigma = rng.integers(3, 9), rng.uniform(0.06, 0.12)
    shares = poisson.pmf(range(k), rng.uniform(0.25, 0.5) * k)
    number = rng.choice(k, 6000, p=shares / shares.sum())
    x, cuts = rng.normal(number, sigma * np.sqrt(1 + 0.2 * number)), np.arange(k - 1) + 0.5
    # Without the range of earlier rows, only the order can tell, and for that every level must show.
    ends = [[x[:2000].min(), x[:2000].max()]] if rng.random() < 0.5 or shares.min() < 0.04 else None
    p = sepcore.Partition(
        [1.0], [-np.inf, *rng.normal(cuts, 0.02), np.inf], range(k), 0.1, feature_range=ends
    )
    gain, offset, rows = np.exp(rng.uniform(-1, 1.5)), rng.normal(), np.bincount(number[2000:], minlength=k)
    later, problem = gain * (x[2000:] + offset), f"{rows} rows, + {offset:.2f} × {gain:.2f}"
    try:
        return within(wrong(sepcore.refit(p, later), later, number[2000:]), wrong(p, x, number), 1.5, problem)
    except sepcore.FitError:
        if rows.min() > 50:
            raise
        return Verdict(True, f"{problem}: refused")


@family
def photon_gain(rng):
    """A new gain for a partition with no range. The highest numbers are too rare to show valleys."""
    k, sigma, gain = rng.integers(6, 13), rng.uniform(0.07, 0.12), rng.uniform(0.85, 1.2)
    number = rng.poisson(rng.uniform(0.5, 2), log_uniform(rng, 1000, 8000)).clip(max=k - 1)
    p = sepcore.Partition([1.0], [-np.inf, *np.arange(k - 1) + 0.5, np.inf], range(k), 0.1)
    x = gain * rng.normal(number, sigma)
    return within(wrong(sepcore.refit(p, x), x, number), 0, 1, f"{np.bincount(number)} rows, × {gain:.2f}")


@family
def poor_pilots(rng):
    """A few pilots: of two neighbouring levels after a shift, or of an idle link, which may be refused."""
    name, sigma = rng.choice(["2-PAM", "4-PAM", "8-PAM", "16-PAM"]), rng.uniform(0.2, 0.35)
    points, is_idle = LAYOUTS[name], rng.random() < 0.4
    model = mixture(points, sigma**2) if rng.random() < 0.5 else slicer(name)
    sent = rng.integers(len(points) - 1) + np.arange(log_uniform(rng, 16, 100)) % 2
    shift, (fresh, truth) = rng.uniform(-0.9, 0.9) * (not is_idle), symbols(rng, points, FRESH_ROWS, sigma)
    problem = f"{name}, {type(model).__name__}, {len(sent)} pilots, shift {shift:.2f}, idle {is_idle}"
    sent = rng.integers(len(points), size=len(sent)) if is_idle else sent
    try:
        new = sepcore.refit(model, rng.normal(points[sent] * (not is_idle) + shift, sigma), sent)
    except sepcore.FitError:
        if not is_idle:
            raise
        return Verdict(True, f"{problem}: refused")
    return within(*(wrong(each, fresh + shift, truth) for each in (new, model)), 1.2, problem)


@family
def spoilt_chunk(rng):
    """No drift. The converter sticks at one reading, or a few rows in a hundred are anywhere in its range."""
    name, sigma = rng.choice(["4-PAM", "4-QAM", "16-QAM", "triangle", "8-PSK"]), rng.uniform(0.2, 0.4)
    points, count = LAYOUTS[name], log_uniform(rng, 200, 3000)
    model = mixture(points, sigma**2) if rng.random() < 0.5 else fitted(*symbols(rng, points, 800, sigma))
    x = symbols(rng, points, count, sigma)[0]
    if is_stuck := rng.random() < 0.5:
        x = x[0] * rng.integers(2) + noise(rng, x, rng.choice([0, 0.03]) * sigma)
    else:
        rows = int(rng.uniform(0.01, 0.06) * count)
        x[:rows] = rng.uniform(-1, 1, x[:rows].view(float).shape).view(x.dtype) * log_uniform(rng, 8, 100)
    problem = f"{name}, {type(model).__name__}, noise {sigma:.2f}, {count} rows, stuck {is_stuck}"
    try:
        new = sepcore.refit(model, x)
    except sepcore.FitError:
        if not is_stuck:
            raise
        return Verdict(True, f"{problem}: refused")
    if (
        isinstance(new, sepcore.Mixture)
        and not 0.5 < np.linalg.eigvalsh(new.covariances).min() / sigma**2 < 2
    ):
        return Verdict(False, f"{problem}: the noise is now {new.covariances[0]}")
    fresh = symbols(rng, points, FRESH_ROWS, sigma)
    return within(wrong(new, *fresh), wrong(model, *fresh), 1.2, problem)


@family
def few_shots(rng):
    """A readout's drift from a few shots: a jump of two labelled states, or slow steps with no labels."""
    if known := rng.random() < 0.5:
        points, sigma, count = np.array([-1, 1 + 0j]), rng.uniform(0.2, 0.4), 2 * rng.integers(6, 12)
        (gain, offset), sent = any_channel(rng, points), np.arange(count) % 2
        x = gain * (points[sent] + noise(rng, points[sent], sigma)) + offset
        model = sepcore.refit(sepcore.Partition([1.0, 0], [-np.inf, 0, np.inf], [0, 1], 0.1), x, sent)
    else:
        points, sigma, count = LAYOUTS["triangle"], rng.uniform(0.2, 0.35), rng.integers(16, 40)
        model, gain, step = mixture(points, sigma**2), 1, 0.06 * np.exp(2j * np.pi * rng.random())
        for offset in step * np.arange(1, 21):
            model = sepcore.refit(model, symbols(rng, points + offset, count, sigma)[0])
    x, truth = symbols(rng, points, FRESH_ROWS, sigma)
    errors = wrong(model, gain * x + offset, truth), wrong(mixture(points, 1.0), x, truth)
    return within(errors[0], errors[1] + 0.02, 2, f"noise {sigma:.2f}, {count} shots, labels {known}")


@family
def dark_ions(rng):
    """No drift. Photon counts of an ion that is dark in most shots, or in all."""
    rates, bright = np.array([rng.uniform(0.1, 2), rng.uniform(12, 25)]), rng.choice([0, 0.02, 0.1])
    y = rng.integers(2, size=FRESH_ROWS)
    x = rng.poisson(rates[y])
    model = start = fitted(x[:2000], y[:2000])
    if rng.random() < 0.5:
        model = start = sepcore.calibrate(start, x[:2000], y[:2000])
    for _ in range(3):
        model = sepcore.refit(model, rng.poisson(rates[rng.binomial(1, bright, 300)]))
    problem = f"{type(model).__name__}, rates {rates.round(1)}, {bright:.0%} bright"
    return within(wrong(model, x, y), wrong(start, x, y) + 0.005, 1.2, problem)


@family
def unknown_states(rng):
    """No drift. Some rows are of a state that the Mixture lacks: leakage, or more photons. It may refuse."""
    if rng.random() < 0.5:
        points, sigma = np.array([0, 2, 2 + 2 * np.exp(1j * rng.uniform(-1.5, 1.5))]), rng.uniform(0.2, 0.35)
        k, shares = 2, np.append(rng.dirichlet([2, 2]), rng.uniform(0.05, 0.3))
    else:
        k, points, sigma = rng.integers(4, 9), 2.0 * np.arange(20), rng.uniform(0.15, 0.3)
        shares = poisson.pmf(range(20), rng.uniform(0.3, 0.6) * k)
    x, _ = symbols(rng, points, log_uniform(rng, 500, 4000), sigma, shares / shares.sum())
    model, fresh = mixture(points[:k], sigma**2), symbols(rng, points[:k], FRESH_ROWS, sigma)
    problem = f"{k} states, noise {sigma:.2f}, shares {(shares / shares.sum())[: k + 2].round(2)}"
    try:
        return within(wrong(sepcore.refit(model, x), *fresh), wrong(model, *fresh), 1.2, problem)
    except sepcore.FitError:
        return Verdict(True, f"{problem}: refused")


@family
def costs(rng):
    """Labelled chunks of two levels that drift, for a cut that weighs one kind of error more."""
    sigma, cost, step = rng.uniform(0.15, 0.25), log_uniform(rng, 5, 50), rng.choice([0, 0.04])
    best, count = 0.5 - sigma**2 * np.log(cost), log_uniform(rng, 500, 5000)
    p = sepcore.Partition([1.0], [-np.inf, best, np.inf], [0, 1], 0.02, class_costs=[1, cost])
    for shift in step * np.arange(8):
        y = rng.integers(2, size=count)
        p = sepcore.refit(p, rng.normal(y + shift, sigma), y)
    cuts = np.array([p.boundaries[0][1] - shift, best])
    losses = norm.sf(cuts / sigma) + cost * norm.cdf((cuts - 1) / sigma)
    return within(*losses, 1.3, f"noise {sigma:.2f}, cost {cost}, chunks of {count}, cuts {cuts.round(2)}")


def best_cuts(x, level):
    """Between each two neighbouring levels, the cut with the fewest errors."""
    cuts = []
    for upper in range(1, level.max() + 1):
        below, above = np.sort(x[level == upper - 1]), np.sort(x[level == upper])
        places = np.unique(np.append(below, above))
        places = places[1:] / 2 + places[:-1] / 2
        errors = above.searchsorted(places) - below.searchsorted(places)
        cuts.append(np.median(places[errors == errors.min()]))
    return sepcore.Partition([1.0], [-np.inf, *cuts, np.inf], range(len(cuts) + 1), 1e-3)


@family
def flash(rng):
    """As cells age, the programmed levels sag and widen, the highest most, and the erased one rises."""
    k = rng.choice([4, 8, 16])
    spacing = 400 / (k - 1) * rng.uniform(0.9, 1.1, k - 2)
    means = np.r_[-110, rng.uniform(40, 70) + np.append(0, spacing.cumsum())]
    widths = np.r_[
        rng.uniform(25, 46), min(spacing.mean() / rng.uniform(5, 9), 14) * rng.uniform(0.9, 1.1, k - 1)
    ]
    count, age = log_uniform(rng, 250 * k, 60_000), rng.choice([0, rng.random()])
    rounded = np.round if rng.random() < 0.5 else np.asarray
    level = rng.integers(k, size=count)
    p = best_cuts(rounded(rng.normal(means[level], widths[level])), level)
    sag = age * rng.uniform(0.2, 0.8) * spacing.mean() * np.linspace(0, 1, k) ** rng.uniform(1, 2)
    means, widths = means - sag + (np.arange(k) == 0) * 20 * age, widths * (1 + 0.2 * age)
    x = rounded(rng.normal(means[level], widths[level]))
    ours, best = (count * wrong(each, x, level) for each in (sepcore.refit(p, x), best_cuts(x, level)))
    detail = f"{k} levels, {count} cells, age {age:.2f}: {ours:.0f} errors, against {best:.0f}"
    return Verdict(ours <= 1.3 * best + 20, detail)


@family
def uneven(rng):
    """Levels of unlike gaps and widths, which may be skewed. A lopsided chunk of them drifts a little."""
    k = rng.integers(2, 9)
    widths = np.exp(rng.normal(0, 0.4, k))
    means = np.append(0, np.cumsum((widths[1:] + widths[:-1]) * rng.uniform(2.2, 5, k - 1)))
    skew, shift = rng.choice([0, 0.1]), rng.choice([0, 1]) * rng.normal(0, widths.min())

    def readings(count, shares=None):
        level, scores = rng.choice(k, count, p=shares), rng.normal(size=count)
        return means[level] + widths[level] * (scores + skew * scores**2), level

    p, count = best_cuts(*readings(FRESH_ROWS)), log_uniform(rng, 50, 5000)
    x = with_glitches(rng, readings(count, rng.dirichlet(np.full(k, rng.choice([0.3, 1, 10]))))[0] + shift)
    fresh, truth = readings(FRESH_ROWS)
    errors = (wrong(model, fresh + shift, truth) for model in (sepcore.refit(p, x), p))
    return within(*errors, 1.2, f"{k} levels, {count} rows, skew {skew}, shift {shift:.2f}")


@family
def traces(rng):
    """Pulses of a few heights in coloured noise, which a matched filter decides."""
    d, k = log_uniform(rng, 80, 300), rng.integers(2, 6)
    pulse, sigma = np.exp(-np.arange(d) / (d * rng.uniform(0.1, 2))), rng.uniform(0.15, 0.3)
    pulse /= np.linalg.norm(pulse)
    p = sepcore.Partition(pulse, [-np.inf, *np.arange(k - 1) + 0.5, np.inf], range(k), 0.01)
    count, ripple = int(d * rng.uniform(0.7, 1.5)), rng.choice([0, 0.1]) * np.sin(np.arange(d))
    level = rng.integers(k, size=count + 2000)
    X = np.outer(level, pulse) + rng.normal(0, sigma, (len(level), d))
    X += np.outer(rng.normal(size=len(level)), ripple)
    drifts = rng.random() < 0.5
    later = X * rng.uniform(0.5, 2) + rng.normal() if drifts else X
    ours = wrong(sepcore.refit(p, later[:count], level[:count]), later[count:], level[count:])
    before = wrong(p, X[count:], level[count:])
    problem = f"{count} traces of {d} samples, {k} levels, {'drift' if drifts else 'no drift'}"
    return Verdict(ours <= before + 0.02, f"{problem}: {ours:.2%} wrong, against {before:.2%}")
