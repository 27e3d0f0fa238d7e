"""A partition in whole numbers, for input of 8 or 16 bits.

Each projection ``a`` becomes whole weights ``w``, close to ``scale * a``, and each cut ``b`` becomes
``ceil(scale * b)``. Since ``w·x`` is whole, rounding the cut up changes no comparison. So the only error is
``(w / scale - a)·x``. Floating point only proposes the weights: the rest is exact, in Python's integers.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sepcore._base.checks import FloatArray, whole_number
from sepcore._base.text import counted
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import replaced
from sepcore._model.network import Network, partition_of
from sepcore._model.partition import Partition
from sepcore.export._precision import bound_text, inputs_to_cover

INTEGER_TYPES = ("int8", "uint8", "int16", "uint16")
MAX_WEIGHT_BITS = 32
_DEFAULT_WEIGHT_BITS = range(16, MAX_WEIGHT_BITS + 1, 4)
# Training values that are not whole and span fewer counts than this are in other units: ±10 V spans 20.
_FEW_COUNTS = 32
# A Partition keeps its cuts in float64, which holds every whole number up to this.
_LARGEST_SUM = 2**53
# How many weights the search for a scale may round. It covers every 16-bit scale for up to eight features.
_SEARCH_WEIGHTS = 2**18
# Whole cuts are at least 1 apart, so this margin always fits between them.
_LEAST_MARGIN = 0.25
# A margin must be under half of the narrowest interval, by more than rounding.
_MOST_MARGIN = 0.499

_CONVERT = (
    "Check the type, and that the partition is in the counts of the raw input: if it was fitted in other "
    "units, such as volts, first convert it, as 'From volts to counts' in the manual's page on firmware shows"
)

# Python's own integers, which cannot overflow.
Integers = NDArray[np.object_]


@in_default_mode
def quantize(p: Partition | Network, dtype: DTypeLike, *, weight_bits: int | None = None) -> Partition:
    """Round a partition to whole-number projections and cuts, for input of an integer type.

    The result's `predict` is exact, and is the golden model for firmware: the header that `to_c` writes for
    the same `dtype` equals it on every input. A projection that is a multiple of small whole numbers, as any
    with one feature is, loses nothing. For the others, the header states how near a cut an answer may change.

    Parameters
    ----------
    p : Partition or Network
        In the units of the raw input, such as an ADC's counts. Of a network, only the partition is used.
    dtype : "int8", "uint8", "int16" or "uint16"
        The type of the input.
    weight_bits : int, optional
        From 2 to 32, with the sign. No weight is larger in size than ``2**(weight_bits - 1) - 1``. By default
        16, or more if it takes more to keep the label of every input in the support.

    Returns
    -------
    Partition
        With the classes and feature names of `p`, and infinite outer boundaries. Intervals that no input can
        reach are left out.

    Raises
    ------
    ValueError
        If `p` is plainly in other units than counts, such as volts: cuts collapse, none is left in the range
        of the type, or the training range spans a few counts and its ends are not whole. Also if no
        `weight_bits` is given and 32 are too few, for the inputs that `to_onnx` would cover.

    Warns
    -----
    UserWarning
        If the `weight_bits` that are given are too few, or some cuts are beyond the reach of the type.

    Examples
    --------
    >>> p = Partition([0.5, -0.25], [-np.inf, 10.1, np.inf], ["A", "B"], margin=1)
    >>> q = quantize(p, "int8")
    >>> q.projections.tolist(), q.boundaries[0].tolist()
    ([[2.0, -1.0]], [-inf, 41.0, inf])
    """
    return quantize_axes(partition_of(p, "p"), dtype, weight_bits)[0]


@dataclass(frozen=True)
class WholeAxis:
    """One projection in whole numbers. ``weights / scale - a`` is exactly ``errors * error_unit``."""

    weights: Integers
    scale: Fraction
    errors: Integers
    error_unit: Fraction

    def distance(self, lowest: Any, highest: Any) -> Fraction:
        """For x between these limits, a cut that is further than this from ``a·x`` is judged rightly."""
        return max(map(abs, sum_range(self.errors, lowest, highest))) * self.error_unit


def sum_range(weights: Integers, lowest: Any, highest: Any) -> tuple[int, int]:
    """The least and the greatest ``weights·x``, for x between two limits."""
    ends = weights * lowest, weights * highest
    return np.minimum(*ends).sum(), np.maximum(*ends).sum()


def integer_type(dtype: Any) -> str | None:
    """The name of `dtype`, if it is one of `INTEGER_TYPES`."""
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError):
        return None
    return name if name in INTEGER_TYPES else None


def quantize_axes(
    p: Partition, dtype: Any, weight_bits: int | None, max_abs: Any = None
) -> tuple[Partition, list[WholeAxis]]:
    """`quantize`, and how each axis was rounded. A warning goes to the caller's caller."""
    if not (name := integer_type(dtype)):
        raise ValueError(f"dtype is {dtype!r:.60}; expected 'int8', 'uint8', 'int16' or 'uint16'")
    if weight_bits is not None and whole_number(weight_bits, "weight_bits", 2) > MAX_WEIGHT_BITS:
        raise ValueError(f"weight_bits is {weight_bits}; expected at most {MAX_WEIGHT_BITS}")
    limits, widths = np.iinfo(name), _DEFAULT_WEIGHT_BITS if weight_bits is None else [int(weight_bits)]
    margins = p.margin.tolist()
    axes = [
        _narrowest_axis(a, margin, widths, limits) for a, margin in zip(p.projections, margins, strict=True)
    ]
    cuts = [
        _whole_cuts(axis, edges, margin, limits)
        for axis, edges, margin in zip(axes, p.boundaries, margins, strict=True)
    ]
    if fault := _wrong_units(p, axes, cuts):
        raise ValueError(f"quantised for {name}, {fault}. {_CONVERT}")
    if shortfall := _unproven(p, axes, limits, max_abs):
        if weight_bits is None:
            raise ValueError(f"quantised for {name}, {shortfall}. Export it in floating point")
        warnings.warn(f"quantised for {name}, {shortfall}. Leave weight_bits out", UserWarning, stacklevel=3)
    if n_outside := sum(int(np.count_nonzero(~each.in_range)) for each in cuts):
        outside = f"the partition has {counted(n_outside, 'cut')} outside the input's range"
        warnings.warn(f"quantised for {name}, {outside}. {_CONVERT}", UserWarning, stacklevel=3)
    quantised = replaced(
        p,
        projections=np.array([axis.weights for axis in axes], np.float64),
        boundaries=[each.boundaries for each in cuts],
        labels=p.labels[np.ix_(*(each.kept for each in cuts))],
        margin=[each.margin for each in cuts],
    )
    return quantised, axes


def _narrowest_axis(a: FloatArray, margin: float, widths: Sequence[int], limits: Any) -> WholeAxis:
    """In the first of `widths` that keeps the margin for every input of the type, or else in the last."""
    for bits in widths:
        axis = _whole_axis(a, min(2 ** (bits - 1) - 1, _LARGEST_SUM // (len(a) << limits.bits)))
        if axis.distance(limits.min, limits.max) <= margin:
            break
    return axis


def within(limits: Any, max_abs: Any) -> tuple[Integers, Integers]:
    """The least and the greatest inputs of a type that are no larger than `max_abs`."""
    reach = np.array([math.floor(size) for size in np.atleast_1d(max_abs).tolist()], object)
    return np.maximum(-reach, limits.min), np.minimum(reach, limits.max)


def _unproven(p: Partition, axes: list[WholeAxis], limits: Any, max_abs: Any) -> str | None:
    sizes, inputs = inputs_to_cover(p, max_abs)
    for axis, margin in zip(axes, p.margin.tolist(), strict=True):
        if (distance := axis.distance(*within(limits, sizes))) > margin:
            return (
                f"the rounded weights may move a projection by {bound_text(distance)} for {inputs}, "
                f"which is more than its margin of {margin:.3g}"
            )
    return None


def _whole_axis(a: FloatArray, largest: int) -> WholeAxis:
    ratios = [weight.as_integer_ratio() for weight in a.tolist()]
    # Each denominator is a power of two, so the largest is a multiple of all.
    denominator = max(below for _, below in ratios)
    numerators = np.array([above * (denominator // below) for above, below in ratios], object)
    peak = np.abs(numerators).max()
    exact = peak // math.gcd(*numerators) <= largest
    weights = numerators if exact else _nearest_direction(a, largest).astype(object)
    weights = weights // math.gcd(*weights)
    top = np.abs(weights).max()
    errors = weights * peak - numerators * top
    return WholeAxis(weights, Fraction(top * denominator, peak), errors, Fraction(1, top * denominator))


def _nearest_direction(a: FloatArray, largest: int) -> NDArray[np.int64]:
    """Try sizes for the largest weight, and keep the one that errs least. With few features, one is lucky."""
    tops = np.arange(max(largest - max(_SEARCH_WEIGHTS // len(a), 1), 0), largest)[:, None] + 1
    with np.errstate(under="ignore"):
        wanted = tops * (a / np.abs(a).max())
    # Rounding the running sum carries each weight's error into the next. The errors then cancel on a
    # baseline and on a slow pulse, which are most of a raw trace.
    weights = np.diff(np.floor(np.cumsum(wanted, axis=1) + 0.5), axis=1, prepend=0).clip(-tops, tops)
    with np.errstate(under="ignore"):
        errors = (weights - wanted) / tops
        # A feature's own value meets one error. A baseline that all features share meets their sum.
        harm = np.abs(errors).mean(axis=1) + np.abs(errors.sum(axis=1))
    return weights[np.argmin(harm)].astype(np.int64)


class _Cuts(NamedTuple):
    boundaries: FloatArray
    margin: float
    kept: NDArray[np.intp]  # the original intervals that hold a sum
    in_range: NDArray[np.bool_]  # for each original cut, whether inputs reach both its sides


def _whole_cuts(axis: WholeAxis, edges: FloatArray, margin: float, limits: Any) -> _Cuts:
    low, high = sum_range(axis.weights, limits.min, limits.max)
    cuts = np.clip(_scaled_up(edges[1:-1], axis.scale), low, high + 1).astype(np.int64)
    # Interval i holds the sums from starts[i] up to, but not including, starts[i + 1].
    starts = np.concatenate([[low], cuts, [high + 1]])
    kept = np.flatnonzero(np.diff(starts))
    boundaries = np.concatenate([[-np.inf], starts[kept[1:]], [np.inf]])
    # What is left of the margin. Unless the cuts were whole already, they have risen by up to 1.
    left = axis.scale * (Fraction(margin) - axis.distance(limits.min, limits.max))
    left -= not (axis.scale == 1 and np.array_equal(cuts, edges[1:-1]))
    room = _MOST_MARGIN * float(np.diff(boundaries).min(initial=high - low))
    margin = max(float(min(max(left, Fraction(0)), Fraction(room))), _LEAST_MARGIN)
    return _Cuts(boundaries, margin, kept, (low < cuts) & (cuts <= high))


def _scaled_up(cuts: FloatArray, scale: Fraction) -> Integers:
    """``ceil(scale * cut)``. It is many times quicker without a Fraction for each cut."""
    times, over = scale.as_integer_ratio()
    ratios = map(float.as_integer_ratio, cuts.tolist())
    return np.array([-(-above * times // (below * over)) for above, below in ratios], object)


def _in_counts(lengths: FloatArray, axis: WholeAxis, a: FloatArray) -> FloatArray:
    """Lengths along ``a·x``, in counts of its weightiest feature. An exact axis has finer steps: its own."""
    steps = 1 if axis.errors.any() else np.abs(axis.weights).max()
    with np.errstate(over="ignore", under="ignore"):
        return lengths / np.abs(a).max() * steps


def _wrong_units(p: Partition, axes: list[WholeAxis], cuts: list[_Cuts]) -> str | None:
    n_collapsed, is_wide = 0, False
    if p.feature_range is not None:
        low, high = p.feature_range.T
        is_short = p.projections.any(axis=0) & (high < low + _FEW_COUNTS)
        is_wide = not is_short.any()
    for axis, a, edges, (_, _, kept, in_range) in zip(axes, p.projections, p.boundaries, cuts, strict=True):
        between = np.flatnonzero(in_range[:-1] & in_range[1:]) + 1
        with np.errstate(over="ignore"):
            narrow = _in_counts(edges[between + 1] - edges[between], axis, a) < 1
        # A fit to noisy counts may have a narrow interval, which is harmless while some input falls in it.
        n_collapsed += int(np.count_nonzero((narrow & (not is_wide)) | ~np.isin(between, kept)))
    if n_collapsed:
        return f"cuts collapse in {counted(n_collapsed, 'interval')} narrower than one count"
    if p.labels.size > 1 and not any(each.in_range.any() for each in cuts):
        return "no cut is left in the input's range"
    if p.feature_range is None:
        return "all the cuts collapse to within one count of zero" if _is_within_one_count(p, axes) else None
    if (unlike := is_short & (p.feature_range % 1 > 0).any(axis=1)).any():
        at = int(unlike.argmax())
        feature = repr(p.feature_names[at]) if p.feature_names else at
        return (
            f"feature {feature} was fitted on values from {low[at]:g} to {high[at]:g}, which are not counts"
        )
    return None


def _is_within_one_count(p: Partition, axes: list[WholeAxis]) -> bool:
    """With no training range, and one cut on each axis, the wrong units show only this way."""
    reaches, deliberate = [], True
    for axis, a, edges, margin in zip(axes, p.projections, p.boundaries, p.margin, strict=True):
        cuts = np.minimum(_in_counts(np.abs(edges[1:-1]), axis, a), 1)
        reaches.append(cuts.max(initial=0) + _in_counts(margin, axis, a))
        # A cut at zero, or half a count from it, is how one writes a test of the sign.
        deliberate &= bool(np.isin(cuts, (0, 0.5)).all())
    return not deliberate and max(reaches) < 1
