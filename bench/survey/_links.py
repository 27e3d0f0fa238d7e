"""Constellations and channels for the families of `refit` and `calibrate`, and a specialist's receiver."""

import functools

import numpy as np

import sepcore


def _square(side):
    levels = np.arange(1.0 - side, side, 2)
    return (levels[:, None] + 1j * levels).ravel()


def _ring(count, radius=1.0, turn=0.0):
    return radius * np.exp(2j * np.pi * (np.arange(count) + turn) / count)


def _spaced(points):
    distances = np.abs(points[:, None] - points)
    return points * 2 / distances[distances > 0].min()


# The nearest points lie 2 apart in each.
LAYOUTS = {
    **{f"{side}-PAM": np.arange(1.0 - side, side, 2) for side in (2, 3, 4, 8, 16)},
    **{f"{side**2}-QAM": _square(side) for side in (2, 4, 8, 16, 32)},
    "cross 32-QAM": _square(6)[np.abs(_square(6)) < 7],
    "8-PSK": _spaced(_ring(8)),
    "triangle": _spaced(_ring(3)),
    "hexagon": np.append(0, _ring(6, 2.0)),
    "16-APSK": _spaced(np.append(_ring(4, 1, 0.5), _ring(12, 2.7, 0.5))),
}
SLICED = [name for name in LAYOUTS if name not in ("1024-QAM", "16-APSK")]


@functools.cache
def slicer(name):
    """The partition that decides for the nearest point."""
    points = LAYOUTS[name]
    if name.endswith("PAM") or (name[0].isdigit() and name.endswith("QAM")):
        levels, n = np.unique(points.real), 1 + np.iscomplexobj(points)
        cuts = [-np.inf, *levels[1:] - 1, np.inf]
        return sepcore.Partition(
            np.eye(n), [cuts] * n, np.arange(len(points)).reshape([-1, len(levels)][:n]), 0.1
        )
    x, sent = symbols(np.random.default_rng(0), points, 5000, 0.1)
    return sepcore.fit(x, sent, points=points).partition


def noise(rng, like, sigma):
    parts = rng.normal(0, sigma, (len(like), 2))
    return parts @ [1, 1j] if np.iscomplexobj(like) else parts[:, 0]


def symbols(rng, points, count, sigma, shares=None):
    sent = rng.choice(len(points), count, p=shares)
    return points[sent] + noise(rng, points[sent], sigma), sent


def any_channel(rng, points):
    """A gain of any size and angle, and an offset."""
    is_complex = np.iscomplexobj(points)
    gain = 10 ** rng.uniform(-3, 3) * (
        np.exp(2j * np.pi * rng.random()) if is_complex else rng.choice([-1, 1])
    )
    return gain, gain * noise(rng, points[:1], rng.choice([0, 1, 20]))[0]


def with_glitches(rng, x, most=2):
    """A few readings replaced by others, from 3 to 10,000 times as far out as is usual."""
    x, rows = x.copy(), rng.choice(len(x), rng.integers(most + 1), replace=False)
    x[rows] = x.mean() + x.std() * noise(rng, x[rows], 1) * 10 ** rng.uniform(0.5, 4, len(rows))
    return x


def least_squares_receiver(points, x, sent):
    """Regress the samples on the points that were sent, and decide for the nearest image of a point."""
    parts = [np.ones(len(points)), points.real, *([points.imag] if np.iscomplexobj(points) else [])]
    design = np.column_stack(parts)
    images = design @ np.linalg.lstsq(design[sent], x, rcond=None)[0]
    return sepcore.Mixture(images, 1.0, np.arange(len(points)))


def wrong(model, x, y):
    return np.mean(model.predict(x) != y)


def log_uniform(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))
