"""The numbers that let a window do less work for each row. `windows.py` decides which of them a network gets.

Place i lies between knots i - 1 and i. Distances are multiplied by the scale, so they are a unit's arguments.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._kernels.mixer import fading_means

# As in src_c/network/primitives.h: the bytes of a cache line, and of a *part* of a vector.
LINE_BYTES, PART_BYTES = 64, 16


class Sharing(NamedTuple):
    """How units share exp(scale · (anchor - z)): see `sepcore_window` in src_c/network."""

    anchors: FloatArray
    ratios: NDArray[Any] | None
    spread: float


def _from_the_middle(knots: FloatArray, scale: float) -> tuple[FloatArray, FloatArray]:
    """The middle of each row of knots, and their arguments from there."""
    anchors = knots[:, 0] / 2 + knots[:, -1] / 2
    return anchors, (knots - anchors[:, None]) * scale


def shared_exponential(knots: FloatArray, scale: float, width: int, dtype: np.dtype[Any]) -> Sharing:
    """Within a window, each unit's exponential is that at its middle times a constant ratio."""
    anchors, arguments = _from_the_middle(np.lib.stride_tricks.sliding_window_view(knots, width), scale)
    # No rounding in `exp` may put two units out of order.
    ratios = np.maximum.accumulate(np.exp(arguments), axis=1)
    # The primitives may read a part's worth past the end.
    padded = np.append(ratios, np.ones(PART_BYTES // dtype.itemsize)).astype(dtype, copy=False)
    return Sharing(anchors, padded[: ratios.size].reshape(ratios.shape), float(np.abs(arguments).max()))


def columns(codes: FloatArray, ratios: NDArray[Any] | None, width: int, dtype: np.dtype[Any]) -> FloatArray:
    """For `mix_columns`, from each place's code: see `sepcore_mixer` in src_c/network."""
    n_starts, per_line, per_part = (
        len(codes) - width,
        LINE_BYTES // dtype.itemsize,
        PART_BYTES // dtype.itemsize,
    )
    starts = np.arange(-(-n_starts // per_line) * per_line)
    starts = np.minimum(starts % per_part if n_starts <= per_part else starts, n_starts - 1)
    table = np.ones((width + 1, 1 + codes.shape[1], len(starts)))
    table[:, 1:] = codes[np.arange(width + 1)[:, None] + starts].swapaxes(1, 2)
    if ratios is not None:
        table[:-1, 0] = ratios.take(starts, axis=0, mode="clip").T
    return table


def bumps(
    knots: FloatArray, scale: float, classes: NDArray[np.int32], n_classes: int
) -> tuple[Sharing, FloatArray]:
    """One-hot outputs in closed form, if no two places have the same class. A place of class -1 has none.

    With E the shared exponential, the difference of the units at two knots is 1 / (a + b·E + c / E).
    """
    anchors, arguments = _from_the_middle(knots[None], scale)
    lower, upper = np.append(-math.inf, arguments), np.append(arguments, math.inf)
    with np.errstate(over="ignore", divide="ignore", under="ignore"):
        terms = np.array([1 + np.exp(lower - upper), np.exp(lower), np.exp(-upper)])
        terms /= np.abs(np.expm1(lower - upper))
    # A class with no place has the output 1 / inf.
    table = np.full((3, n_classes), math.inf)
    table[:, classes[classes >= 0]] = terms[:, classes >= 0]
    return Sharing(anchors, None, float(np.abs(arguments).max())), table


def far_series(
    knots: FloatArray, scale: float, codes: FloatArray, width: int, order: int, dtype: np.dtype[Any]
) -> FloatArray:
    """What the places below and above a window add to the outputs, as [start][power][side][output].

    `codes` has a row for each place, and the highest power comes first.
    """
    with np.errstate(over="ignore", under="ignore"):
        gaps = np.diff(knots) * scale
        # Some processors are very slow on subnormal products.
        negligible = math.sqrt(np.finfo(dtype).tiny) * np.abs(codes).max()
        n_starts = len(knots) - width + 1
        below = _one_side(gaps, codes[:n_starts], order, negligible)
        above = _one_side(gaps[::-1], codes[::-1][:n_starts], order, negligible)
    return np.stack([below, above[::-1]], axis=2)[:, ::-1]


def _one_side(gaps: FloatArray, codes: FloatArray, order: int, negligible: float) -> FloatArray:
    """For each knot, the sum over the places before it, as a polynomial in t, their total weight.

    The places before a knot that is x further out weigh Σ_p r (1 - r)^(p-1) t^p, with r = exp(-x). Multiplied
    out, the coefficients are the repeated differences of means that fade as r, r², r³ and so on.
    """
    means = fading_means(gaps, codes, order)
    # Mean q of one-hot codes is at most q times the first, so limits in that ratio leave no output negative.
    means[np.abs(means) < negligible * np.arange(1, order + 1)[:, None]] = 0
    for power in range(1, order):
        means[:, power:] = means[:, power - 1 : -1] - means[:, power:]
    return means
