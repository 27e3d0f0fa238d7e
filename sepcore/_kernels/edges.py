"""Edges: the places along an axis where a partition's answer changes, and the narrow filter's view of them.

A row's *rank* along an axis is the number of edges that it has passed. The ranks make up its *pick*: either
the flat index of its cell, or the number of axes along which it is outside the support.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray

# A byte tells so many ranks apart.
BYTE_RANKS = 256
# float32 has too few digits to tell more edges apart.
_MOST_EDGES = 1 << 16
# Sums below this cannot overflow a float32.
_LARGEST_PLACE = 2.0**100
# Edges count as even if they stray by less than this share of their span: an eighth of a 16-bit unit.
_UNEVENNESS = 2.0**-19
# Integer rows seldom hit an edge if the weights' common divisor is a smaller share of the largest than this.
_FINEST_LATTICE = 2.0**-16


class Edges(NamedTuple):
    """Edge i is ``ends[i] + margins[i]``. A row on it has passed it, unless the margin is positive."""

    weights: FloatArray
    ends: FloatArray
    margins: FloatArray
    # For the support, what to add to a rank so that it is odd outside. None for cells.
    lowest_rank: int | None

    @classmethod
    def of_cells(cls, weights: FloatArray, boundaries: FloatArray, margin: float) -> Edges:
        return cls(weights, boundaries[1:-1], np.zeros(len(boundaries) - 2), None)

    @classmethod
    def of_support(cls, weights: FloatArray, boundaries: FloatArray, margin: float) -> Edges:
        """The support starts and stops by turns."""
        ends, margins = np.repeat(boundaries, 2)[1:-1], np.tile([margin, -margin], len(boundaries) - 1)
        finite = np.isfinite(ends)
        return cls(weights, ends[finite], margins[finite], int(finite[0]))

    def over(self, unit: float) -> list[tuple[Fraction, bool]]:
        """Each edge divided by `unit`, and whether a row on it has yet to pass it."""
        pairs = zip(self.ends.tolist(), self.margins.tolist(), strict=True)
        return [((Fraction(end) + Fraction(margin)) / Fraction(unit), margin > 0) for end, margin in pairs]


def pick_terms(axes: list[Edges]) -> list[NDArray[np.intp]]:
    """What each rank of each axis adds to the pick."""
    terms, stride = [], 1
    for axis in reversed(axes):
        ranks = np.arange(len(axis.ends) + 1)
        terms.append(ranks * stride if axis.lowest_rank is None else (ranks + axis.lowest_rank) % 2)
        stride *= len(ranks)
    return terms[::-1]


def steps_in(dtype: np.dtype[Any], edges: Edges) -> tuple[list[float], list[int]]:
    """One narrow feature's picks as a step function: the last value before each step, and each pick."""
    weight, picks = float(edges.weights[0]), pick_terms([edges])[0].tolist()
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    after = [_last_value(ratio, (weight > 0) == is_open, limits) for ratio, is_open in edges.over(weight)]
    after, picks = (after, picks) if weight > 0 else (after[::-1], picks[::-1])
    first, last = (sum(value < float(limit) for value in after) for limit in (limits.min, limits.max))
    return after[first:last], picks[first : last + 1]


def _last_value(bound: Fraction, may_equal: bool, limits: Any) -> float:
    """The greatest value of a type that is under `bound`, or beyond the type's limits if that is."""
    if limits.dtype.kind != "f":
        return math.floor(bound) if may_equal else math.ceil(bound) - 1
    with np.errstate(all="ignore"):
        largest = Fraction(float(limits.max))
        nearest = limits.dtype.type(float(min(max(bound, -largest), largest)))
        is_under = float(nearest) <= bound if may_equal else float(nearest) < bound
        return float(nearest if is_under else np.nextafter(nearest, limits.dtype.type(-np.inf)))


class NarrowAxis(NamedTuple):
    """The fields of `sepcore_filter_axis`, which src_c/decide/primitives.h explains. `gap` is 0 if uneven."""

    edges: Edges
    weights: FloatArray
    weight_sum: float
    places: FloatArray
    origin: float
    gap: float
    unevenness: float


def narrow_axis(edges: Edges, reads_integers: bool) -> NarrowAxis | None:
    """None if float32 cannot hold the edges, of which there is at least one."""
    # A power of two changes no digit, and brings the largest weight near 1.
    shift = -math.frexp(np.abs(edges.weights).max())[1]
    weights, places = np.ldexp(edges.weights, shift), np.ldexp(edges.ends + edges.margins, shift)
    if len(places) > _MOST_EDGES or not np.abs(places).max() < _LARGEST_PLACE:
        return None
    fits_a_byte = len(places) < BYTE_RANKS
    if reads_integers and fits_a_byte and (unit := _common_divisor(edges.weights)):
        # Every a·x is a multiple of the unit. Halfway between two, an edge leaves none in doubt.
        before = [_last_value(*edge, np.iinfo(np.int64)) for edge in edges.over(unit)]
        places = (np.array(before, float) + 0.5) * math.ldexp(unit, shift)
    span = places[-1] - places[0]
    gap = span / max(len(places) - 1, 1)
    unevenness = np.abs(places - places[0] - gap * np.arange(len(places))).max()
    gap = gap if fits_a_byte and unevenness <= _UNEVENNESS * span else 0.0
    origin = places[0] + span / 2
    return NarrowAxis(edges, weights, np.abs(weights).sum(), places - origin, origin, gap, unevenness)


def _common_divisor(weights: FloatArray) -> float:
    """Euclid's, which is exact in floating point; or 0 if it is too small to matter."""
    divisor, finest = 0.0, np.abs(weights).max() * _FINEST_LATTICE
    for size in np.unique(np.abs(weights[weights != 0])).tolist():
        while size:
            divisor, size = size, math.fmod(divisor, size)
        if divisor < finest:
            return 0.0
    return divisor
