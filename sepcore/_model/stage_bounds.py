"""The error of one stage over its whole support. docs/guarantees.md has the proof, in the same order."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, FloatArray
from sepcore._model.theorems import Slabs

ROUNDOFF64 = 2.0**-53
# Past this argument the kernels count a sigmoid as 0 or 1: exp(-37) < 2**-53 and exp(-17) < 2**-24.
SATURATION = {FLOAT64: 37.0, FLOAT32: 17.0}
# The variable of a series is a unit at least this far out. It is then under 0.03, which damps rounding.
LEAST_REACH = 3.5
# Units share an exponential only if their arguments are this close. It then stays within the type's range,
# and each knot that a row can feel is within the 200 / scale that `knot_shift` counts.
WIDEST_SPAN = {FLOAT64: 150.0, FLOAT32: 80.0}
# A sigmoid may be off by this many roundoffs. ONNX Runtime shows up to 3, PyTorch 1.5 and our kernels 4.
SIGMOID_ALLOWANCE = 8
# Codes more than this many steps away are all counted as being that near.
_MOST_TERMS = 1024
_BLOCK_NUMBERS = 2**20
# A longer sum in float32 could stray from the exact network by more than the manual's 2e-6.
_MOST_FLOAT32_TERMS = 32
# Codes of these sizes are far from float32's overflow, and their roundoff is far from its underflow.
_FLOAT32_CODE_SIZES = (2.0**-60, 2.0**100)


@dataclass(frozen=True)
class Precision:
    """A floating-point type. Anything below `tiny` may be flushed to zero."""

    roundoff: float
    tiny: float
    largest: float

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> Precision:
        limits = np.finfo(dtype)
        return cls(float(limits.eps) / 2, float(limits.tiny), float(limits.max))

    def after(self, roundings: int) -> float:
        """The relative error after that many roundings, and a few more in float64: Higham's γ."""
        total = roundings * self.roundoff + 8 * ROUNDOFF64
        return total / (1 - total) if total < 0.2 else math.inf


@dataclass(frozen=True)
class Steps:
    """All that the bounds need to know of a stage's codes and knots. Sizes are in max-norm.

    A *step* is a row of W, and it is *active* if it is not zero and its knot is finite.
    """

    largest: float  # of the active steps
    variation: float  # the largest sum, over one output, of the active steps' sizes
    diameter: float  # of the codes that the output mixes
    largest_code: float
    most_terms: int  # the most non-zero weights that feed one output
    spacing: float  # the least distance between the knots of active steps
    farthest_knot: float


def measure_steps(slabs: Slabs) -> Steps:
    """Summarise a stage without forming W."""
    targets, knots = slabs.targets, slabs.boundaries[:-1]
    changes = np.flatnonzero(targets[1:] != targets[:-1]) + 1
    starts_at_zero = bool(np.isfinite(knots[0]))
    if slabs.codes is None:
        first_step = 1.0 * starts_at_zero
        terms = np.bincount(np.concatenate([targets[:1], targets[changes - 1], targets[changes]]))
        variation = terms.astype(float)
        variation[targets[0]] -= 1 - first_step
        largest = 1.0 if changes.size else first_step
    else:
        first = np.abs(slabs.codes[targets[0]])
        first_step = float(first.max()) * starts_at_zero
        largest, variation, terms = _sum_steps(slabs.codes, targets[changes - 1], targets[changes])
        largest, variation, terms = max(largest, first_step), variation + first * starts_at_zero, terms + 1
    largest_code, diameter = _code_sizes(slabs)
    active = knots[np.append(0, changes) if first_step else changes]
    with np.errstate(over="ignore"):
        spacing = float(np.nan_to_num(np.diff(active)).min(initial=math.inf))
    return Steps(
        largest=largest,
        variation=float(variation.max()) * (1 + (int(terms.max()) + 4) * ROUNDOFF64),
        diameter=diameter,
        largest_code=largest_code,
        most_terms=int(terms.max()),
        spacing=spacing * (1 - 2 * ROUNDOFF64),
        farthest_knot=float(np.abs(knots[np.isfinite(knots)]).max(initial=0)),
    )


def _code_sizes(slabs: Slabs) -> tuple[float, float]:
    """The largest entry of the codes that the output mixes, and their diameter."""
    targets, starts_at_zero = slabs.targets, bool(np.isfinite(slabs.boundaries[0]))
    if slabs.codes is None:
        return 1.0, float(starts_at_zero or targets.min() < targets.max())
    used = slabs.codes[np.bincount(targets, minlength=len(slabs.codes)) > 0]
    largest = float(np.abs(used).max())
    return largest, max(float(np.ptp(used, axis=0).max()), largest * starts_at_zero)


def _sum_steps(
    codes: FloatArray, before: NDArray[np.int32], after: NDArray[np.int32]
) -> tuple[float, FloatArray, NDArray[np.intp]]:
    """The largest of the steps ``codes[after] - codes[before]``, and each output's total and count."""
    n_codes, n_outputs = codes.shape
    pairs, repeats = np.unique(before.astype(np.int64) * n_codes + after, return_counts=True)
    largest, total, count = 0.0, np.zeros(n_outputs), np.zeros(n_outputs, np.intp)
    rows = max(_BLOCK_NUMBERS // n_outputs, 1)
    for start in range(0, len(pairs), rows):
        block, weight = pairs[start : start + rows], repeats[start : start + rows, None]
        sizes = np.abs(codes[block % n_codes] - codes[block // n_codes])
        largest = max(largest, float(sizes.max()))
        total += (weight * sizes).sum(axis=0)
        count += (weight * (sizes > 0)).sum(axis=0)
    return largest, total, count


def leakage(steps: Steps, scale: float, margin: float, shift: float = 0.0) -> float:
    """The error in real arithmetic, at least `margin` from every knot, if each knot may move by `shift`."""
    if steps.largest == 0:
        return 0.0
    # Theorem 1's own argument: no unit is further than this from 0 or 1.
    bound = _tails(np.array([steps.variation]), np.array([margin - shift]), scale)
    if 2 * shift > steps.spacing:
        return bound
    # The knots keep their order, so the output is still a convex mix of codes.
    bound = min(bound, steps.diameter * (1 + 8 * ROUNDOFF64))
    if margin < shift:
        return bound
    # A code j steps away differs by at most min(j · largest step, diameter).
    n_terms = math.ceil(min(steps.diameter / steps.largest, _MOST_TERMS))
    reach = np.append(np.arange(n_terms) * steps.largest, steps.diameter)
    growth = np.maximum(np.diff(reach), 0)
    with np.errstate(over="ignore"):
        beyond = np.append(0, np.arange(1, n_terms) * steps.spacing)
        distances = np.concatenate([beyond + (margin - shift), beyond + (steps.spacing - margin - shift)])
    return min(bound, _tails(np.tile(growth, 2), distances, scale))


def _tails(sizes: FloatArray, distances: FloatArray, scale: float) -> float:
    """``Σ size · σ(-scale · distance)``, rounded up. In logarithms, since a size may be as large as 1e300."""
    with np.errstate(over="ignore", under="ignore"):
        arguments = np.clip(scale * distances[sizes > 0], -2000, 2000)
        logs = np.log(sizes[sizes > 0])
        own_rounding = 8 * ROUNDOFF64 * (np.abs(logs) + np.abs(arguments) + len(sizes) + 4)
        terms = np.exp(logs - np.logaddexp(0, arguments) + own_rounding)
    return float(terms.sum()) + 4 * len(sizes) * math.ulp(0.0)


def projection_error(projection: FloatArray, max_abs: FloatArray, knot: float, precision: Precision) -> float:
    """How far rounding can move ``a·x - b``, for ``|b| ≤ knot``, whatever the order of the sum."""
    with np.errstate(over="ignore", under="ignore"):
        size = float(np.abs(projection) @ max_abs) + knot
        flushed = float((precision.tiny * (max_abs + np.abs(projection) + 6)).sum())
    if not max(size, float(max_abs.max()), float(np.abs(projection).max())) < precision.largest / 2:
        return math.inf
    # Adding zero is exact. The other five round the input, the weight, the product, and the scale twice.
    return precision.after(int(np.count_nonzero(projection)) + 5) * size * (1 + 2.0**-30) + flushed


def knot_shift(slabs: Slabs, steps: Steps, scale: float, max_abs: FloatArray, precision: Precision) -> float:
    """Rounding in a unit's argument is the same as moving its knot by at most this."""
    with np.errstate(over="ignore", under="ignore"):
        extent = float(np.abs(slabs.projection) @ max_abs)
        # The weights, or the scale itself, may be flushed to zero after they have been scaled.
        flushed = float((precision.tiny * (max_abs + 6)).sum()) + precision.tiny * (
            extent + steps.farthest_knot
        )
    size = max(extent + steps.farthest_knot, float(np.abs(slabs.projection).max()), 1.0)
    if not max(scale, 1.0) * size < precision.largest / 2:
        return math.inf
    # A unit further out is saturated however it is rounded; the sigmoid's allowance covers what is left.
    knot = min(steps.farthest_knot, 2 * extent + 200 / scale)
    return projection_error(slabs.projection, max_abs, knot, precision) + flushed / scale


def output_rounding(slabs: Slabs, steps: Steps, scale: float, precision: Precision) -> float:
    """What the sigmoids' own error and the output layer's rounding add, densely or in our kernels."""
    weight = steps.variation + steps.largest_code
    if not weight < precision.largest / 2:
        return math.inf
    summing = precision.after(steps.most_terms + 4)
    if not math.isfinite(summing):
        return math.inf
    dense = SIGMOID_ALLOWANCE * precision.roundoff * steps.variation * (1 + summing) + summing * weight
    # This is for the kernels' float64 sums. `widest_in_float32` keeps their float32 sums within `dense`.
    # Knots are over 2δ apart, and a window ends where units saturate.
    window = min(len(slabs.targets), SATURATION[FLOAT64] / scale / slabs.margin) + 6
    kernel = 12 * ROUNDOFF64 * window * steps.largest_code
    kernel += precision.roundoff * (2 * steps.diameter + 2 * steps.largest_code)
    return max(dense, kernel) + 4 * (len(slabs.targets) + 1) * precision.tiny


def reach(saturation: float, order: int) -> float:
    """From this argument on, a series of this order is within ``exp(-saturation)`` of the units beyond.

    With t the unit there and r < 1, the remainder is at most ``r (1 - r)^order · t^(order+1) / (1 - t)``.
    """
    largest_factor = order**order / (order + 1) ** (order + 1)
    return (saturation + math.log(largest_factor)) / (order + 1)


def axis_saturation(dtype: np.dtype[Any], gain: float) -> float:
    """Where an axis's units count as 0 or 1, if the output stage magnifies their error by at most `gain`."""
    return min(SATURATION[dtype] + math.log(max(gain, 1)), SATURATION[FLOAT64])


def widest_in_float32(slabs: Slabs) -> int:
    """The widest window that the kernels may evaluate in float32 and still be within the dense layers' bound.

    That bound is ``8V + (n + 4)(V + F)`` roundoffs, in the symbols of docs/guarantees.md. The units take
    ``4V`` of them, and those beyond the window ``2D``. A window needs ``(width + 4) F``: width + 2 for the
    sum (src_c/network/mix.h), and one each to round the weights and the codes.
    """
    largest, diameter = _code_sizes(slabs)
    if not _FLOAT32_CODE_SIZES[0] < largest < _FLOAT32_CODE_SIZES[1]:
        return 0
    # V ≥ D and n ≥ 1 hold for any stage. Measuring them lets a small one take all its units in float32.
    variation, n_terms = diameter, 1
    if len(slabs.targets) <= _MOST_FLOAT32_TERMS:
        steps = measure_steps(slabs)
        variation, n_terms = steps.variation, steps.most_terms
    width = n_terms + math.floor(((n_terms + 8) * variation - 2 * diameter) / largest)
    return min(width, _MOST_FLOAT32_TERMS)
