"""Constellations and channels for the fitting benchmark, and the textbook receivers to compare with."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree
from scipy.special import ndtri

INTERFERENCE = [0.12, 1, 0.45, 0.2, -0.08]


def pam(size):
    return np.arange(1.0 - size, size, 2)


def qam(size):
    """Square, or a cross if `size` is no square."""
    side = round(size**0.5) if round(size**0.5) ** 2 == size else round((size * 9 / 8) ** 0.5)
    points = np.add.outer(pam(side), 1j * pam(side)).ravel()
    return points[np.sort(np.argsort(np.minimum(abs(points.real), abs(points.imag)), kind="stable")[:size])]


def psk(size):
    """Like the others, with neighbours 2 apart."""
    return np.exp(2j * np.pi * np.arange(size) / size) / np.sin(np.pi / size)


def as_real(values):
    values = np.reshape(values, (len(values), -1))
    return np.ascontiguousarray(values).view(float) if np.iscomplexobj(values) else values


def nearest(points, values):
    return KDTree(as_real(points)).query(as_real(values))[1]


def noise_for(points, error):
    """The noise in each real coordinate at which the nearest point is wrong about that often."""
    neighbours = (np.abs(np.abs(np.subtract.outer(points, points)) - 2) < 1e-9).sum(axis=1).mean()
    return -1 / ndtri(error / neighbours)


def noisy(values, noise, rng):
    real, imaginary = noise * rng.standard_normal((2, len(values)))
    return values + (real + 1j * imaginary if np.iscomplexobj(values) else real)


def symbols(count, size, rng, at_least=0):
    """Random symbols, with each of them `at_least` that often."""
    return rng.permutation(
        np.append(np.repeat(np.arange(size), at_least), rng.integers(size, size=count))[:count]
    )


def turned(points, rng):
    """The points after an unknown gain, phase and offset."""
    gain, offset = 10 ** rng.uniform(-3, 3) * np.exp(2j * np.pi * rng.random()), rng.normal(0, 3, 2) @ [1, 1j]
    return (gain, gain * offset) if np.iscomplexobj(points) else (gain.real, gain.real * offset.real)


def with_interference(sent, noise, width, rng):
    """Windows of PAM levels `sent` through a channel with memory; the stream wraps round at its ends."""
    padded = np.pad(sent, width // 2 + 2, mode="wrap")
    return sliding_window_view(noisy(np.convolve(padded, INTERFERENCE)[3:-5], noise, rng), width)


def least_squares(X, y, points, fresh):
    """The decisions of a least-squares equaliser with an offset: complex taps if X is complex."""
    design, fresh = (np.column_stack([rows, np.ones(len(rows))]) for rows in (X, fresh))
    return nearest(points, fresh @ np.linalg.lstsq(design, points[y], rcond=None)[0])
