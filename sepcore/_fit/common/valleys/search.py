"""The valleys along one projection, and the cut in each."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from sepcore._fit.common.quantisers import distinct_values
from sepcore._fit.common.valleys.density import Density
from sepcore._kernels.fit.modes import clear_valleys

FALSE_ALARM = 0.01


class Valleys(NamedTuple):
    """In increasing order. Evidence is in nats: a single lump shows `e` with a chance of about exp(−e)."""

    cuts: np.ndarray
    evidence: np.ndarray
    centres: np.ndarray  # (n, 2): of the peak on each side
    windows: np.ndarray  # (n, 2): where each valley starts and ends


def find_valleys(
    z: np.ndarray,
    counts: np.ndarray | None = None,
    *,
    false_alarm: float = FALSE_ALARM,
    most: int | None = None,
    step: float = 0.0,
) -> Valleys:
    """The valleys of finite values in any order, or the `most` clearest. Each cut is where two levels cross.

    A quantiser is read from the values. Where several quantised features were mixed into z, it cannot be:
    then give their `step` along z, and no valley narrower than that counts.
    """
    values, counts = distinct_values(z, counts)
    # A power of two changes no digit, and keeps widths and their sums far from overflow.
    exponent = math.frexp(max(abs(values[len(values) // 4]), abs(values[3 * len(values) // 4])))[1]
    unit = math.ldexp(1, min(max(exponent, -1000), 1000))
    with np.errstate(over="ignore"):
        values = values / unit
    values.clip(-1e100, 1e100, out=values)
    density = Density(values, counts, values, values) if step else Density.of(values, counts, 1 / unit)
    x, below, rough, reach = density.knots()
    if step:
        rough, reach = np.broadcast_to(np.inf, len(rough)), np.broadcast_to(step / unit, len(rough))
    found = clear_valleys(x, below, rough, reach, -math.log(false_alarm), len(x) if most is None else most)
    peaks, windows = found[:, [[1, 2], [5, 6]]], found[:, 3:5]
    if not len(found):
        return Valleys(found[:, 0], found[:, 0], windows, windows)
    centres = np.interp(np.interp(peaks, x, below).mean(axis=2), below, x)
    cuts = clear_of(density.values, _crossings(x, below, centres, windows))
    kept = np.unique(cuts, return_index=True)[1]
    return Valleys(cuts[kept] * unit, found[kept, 0], centres[kept] * unit, windows[kept] * unit)


def _crossings(x: np.ndarray, below: np.ndarray, centres: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Where, within each window, the two half Gaussians that face it are equally high."""
    cuts, middles = windows.mean(axis=1), np.interp(centres, x, below)
    for _ in range(2):
        rows = np.interp(cuts, x, below)[:, None] - middles
        widths = np.abs(np.interp(middles + rows * (2 * ndtr(1) - 1), below, x) - centres).clip(1e-150)
        heights = np.log(np.abs(rows).clip(0.5) / widths)
        # With t the distance from the lower centre in its own widths: t² − (far − ratio t)² = 2 log odds.
        far, ratio = (centres[:, 1] - centres[:, 0]) / widths[:, 1], widths[:, 0] / widths[:, 1]
        with np.errstate(all="ignore"):
            odds = 2 * (heights[:, 0] - heights[:, 1])
            t = (far**2 + odds) / (far * ratio + np.sqrt((far**2 + (1 - ratio**2) * odds).clip(0)))
        cuts = np.where(np.isfinite(t), centres[:, 0] + t * widths[:, 0], cuts).clip(*windows.T)
    return cuts


def clear_of(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Each cut, moved if need be into the middle half of its gap between values, so that it has a margin."""
    above = np.searchsorted(values, cuts).clip(1, len(values) - 1)
    low, high = values[above - 1], values[above]
    cuts = cuts.clip(0.75 * low + 0.25 * high, 0.25 * low + 0.75 * high)
    # Between two neighbouring floats, only the upper one parts them.
    return np.where(cuts > low, cuts, high)
