"""A proven bound on a network's error over the whole support, and the least scale that it allows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepcore._base.checks import FloatArray, as_array, check_real
from sepcore._base.pickles import public
from sepcore._model.base import Model, feature_count
from sepcore._model.partition import Partition
from sepcore._model.stage_bounds import (
    ROUNDOFF64,
    Precision,
    Steps,
    knot_shift,
    leakage,
    measure_steps,
    output_rounding,
)
from sepcore._model.theorems import Slabs, Stage

# The tight scale aims this far under its target, which leaves room for rounding.
TIGHT_FRACTION = 0.98


@public()
@dataclass(frozen=True)
class Certificate:
    """What is proven about a network on the whole support. Get one from `Network.certify`.

    A certificate is true, as in ``if net.certify():``, when it `holds`.

    Attributes
    ----------
    error_bound : float
        No output is further than this from the row's code. It is ``inf`` if the arithmetic may overflow.
    holds : bool
        Whether `error_bound` is at most the network's ``epsilon``. False means unproven, not disproven.
    labels_correct : bool
        Whether `error_bound` is under half the least distance between codes, so that the nearest code is the
        right one.
    dtype : "float32", "float64" or None
        The arithmetic that is covered. None means real arithmetic.
    max_abs : float, tuple of float, or None
        The inputs that are covered: those with every ``|x_j| ≤ max_abs``. None means all.

    Examples
    --------
    >>> from sepcore import build_network
    >>> certificate = build_network(Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1), 0.01).certify()
    >>> round(certificate.error_bound, 4), certificate.holds, certificate.labels_correct
    (0.005, True, True)
    """

    error_bound: float
    holds: bool
    labels_correct: bool
    dtype: str | None = None
    max_abs: float | tuple[float, ...] | None = None

    def __bool__(self) -> bool:
        return self.holds


class Proof:
    """A network's stages, measured once. After that a bound costs nothing that grows with the cells."""

    def __init__(self, axes: Sequence[Stage], output: Stage) -> None:
        self._axes = [(stage, measure_steps(stage.slabs)) for stage in axes]
        self._output, self._steps = output, measure_steps(output.slabs)

    def bound(
        self, rounding: tuple[Precision, FloatArray] | None = None, scale: float | None = None
    ) -> float:
        """The error in real arithmetic, or with `rounding`: a precision, and each feature's largest size."""
        slabs = self._output.slabs
        margin = slabs.margin
        if self._axes:
            errors = [
                _stage_bound(stage.slabs, steps, stage.scale, stage.slabs.margin, rounding)
                for stage, steps in self._axes
            ]
            if not math.isfinite(sum(errors)):
                return math.inf
            # The Lemma, with the axes' proven errors in place of 1/4. The last term covers the stored 1/√n.
            room = 0.5 - sum(errors) * (1 + 64 * ROUNDOFF64) - 8 * ROUNDOFF64 * len(slabs.targets)
            margin = room * float(slabs.projection[0])
            if rounding is not None:
                rounding = rounding[0], np.add([steps.largest_code for _, steps in self._axes], errors)
        return _stage_bound(slabs, self._steps, scale or self._output.scale, margin, rounding)


def _stage_bound(
    slabs: Slabs, steps: Steps, scale: float, margin: float, rounding: tuple[Precision, FloatArray] | None
) -> float:
    if rounding is None:
        return leakage(steps, scale, margin)
    precision, max_abs = rounding
    shift = knot_shift(slabs, steps, scale, max_abs, precision)
    if not math.isfinite(shift):
        return math.inf
    total = leakage(steps, scale, margin, shift) + output_rounding(slabs, steps, scale, precision)
    return total * (1 + 16 * ROUNDOFF64)


def certify(
    proof: Proof, partition: Partition, epsilon: float, least_distance: float, dtype: Any, max_abs: Any
) -> Certificate:
    if dtype is None and max_abs is None:
        bound, name, covered = proof.bound(), None, None
    elif dtype is None or max_abs is None:
        raise ValueError(
            "dtype and max_abs go together, since rounding grows with the size of the inputs: "
            "pass both, as in certify('float32', 100), or neither for real arithmetic"
        )
    else:
        checked, covered = as_float_dtype(dtype), as_max_abs(max_abs, partition)
        bound = proof.bound((Precision.of(checked), np.full(partition.projections.shape[1], covered)))
        name = checked.name
    return Certificate(bound, bound <= epsilon, bound < least_distance / 2, name, covered)


def tight_scale(axes: Sequence[Stage], output: Stage, epsilon: float, least_distance: float) -> float:
    """The least scale of `output` whose bound keeps both `epsilon` and the labels, with room to spare."""
    proof, target = Proof(axes, output), TIGHT_FRACTION * min(epsilon, least_distance / 2)
    too_gentle = largest_where(lambda scale: proof.bound(scale=scale) > target)
    if too_gentle is None:
        # Every scale works, so there is no least.
        return output.scale
    scale = math.nextafter(too_gentle, math.inf)
    if not math.isfinite(scale):
        raise ValueError(f"no finite scale is proven to keep the error under {target}")
    return scale


def largest_where(test: Callable[[float], bool]) -> float | None:
    """The largest positive float that passes a test which, once failed, fails for all larger ones."""
    # Positive floats are ordered as their bits are, so 63 halvings find the very one.
    low, high = 0, int(np.float64(math.inf).view(np.int64))
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if test(float(np.int64(middle).view(np.float64))) else (low, middle)
    return float(np.int64(low).view(np.float64)) if low else None


def as_float_dtype(dtype: Any) -> np.dtype[Any]:
    """float32 or float64, however it is spelt: a name, a NumPy type or a PyTorch one."""
    try:
        name = np.dtype(dtype).name if dtype is not None else None
    except (TypeError, ValueError):
        name = str(dtype).removeprefix("torch.")
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype is {dtype!r:.60}; expected 'float32' or 'float64'")
    return np.dtype(name)


def as_max_abs(values: Any, model: Model) -> float | tuple[float, ...]:
    """One number, or one per feature. A mapping or a pandas Series is matched by name, as a table is."""
    names, n_features = model.feature_names, feature_count(model)
    if names and hasattr(values, "keys") and set(names) <= set(values.keys()):
        values = [values[name] for name in names]
    given = as_array(values, "max_abs")
    check_real(given.dtype, "max_abs")
    if given.shape not in ((), (n_features,)):
        raise ValueError(f"max_abs has shape {given.shape}; expected one number or shape ({n_features},)")
    try:
        sizes = given.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"max_abs is {values!r:.60}; expected one number, or one per feature") from None
    if not (np.isfinite(sizes) & (sizes >= 0)).all():
        raise ValueError(f"max_abs is {values!r:.60}; expected finite numbers that are not negative")
    return tuple(sizes.tolist()) if sizes.ndim else float(sizes)
