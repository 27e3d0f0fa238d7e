"""Which inputs an export is proven for, and the warning when that is not enough."""

from __future__ import annotations

import decimal
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._model.certificate import as_float_dtype, as_max_abs, largest_where
from sepcore._model.network import Network, partition_of
from sepcore._model.partition import Partition
from sepcore._model.stage_bounds import Precision, projection_error

# Whether an export's promise is proven for a dtype and a max_abs.
Check = Callable[[np.dtype[Any], Any], bool]


@dataclass(frozen=True)
class Guarantee:
    """What an export records. `max_abs` is None if none was given and none can be certified."""

    max_abs: float | tuple[float, ...] | None
    holds: bool


def prove(
    model: Partition | Network,
    dtype: np.dtype[Any],
    max_abs: Any,
    *checks: Check,
    float64_caveat: str = "",
    stacklevel: int = 3,
) -> Guarantee:
    """Check `max_abs`, or find the largest that passes. If that falls short, warn the exporter's caller."""

    def check(dtype: np.dtype[Any], max_abs: Any) -> bool:
        return all(each(dtype, max_abs) for each in checks)

    claim = "keep labels right on the support"
    if isinstance(model, Network):
        claim = f"keep the error within epsilon = {model.epsilon:g}"
    if max_abs is not None:
        needed = as_max_abs(max_abs, partition_of(model))
        guarantee = Guarantee(needed, check(dtype, needed))
        if guarantee.holds:
            return guarantee
        shortfall = f"is not proven to {claim} for the given max_abs"
    else:
        largest, needed = _largest_max_abs(check, dtype), _reach(partition_of(model))
        guarantee = Guarantee(largest, largest is not None)
        if largest is None:
            shortfall = f"is not proven to {claim} for any input"
        elif largest < needed:
            shortfall = (
                f"is proven to {claim} only up to max_abs = {largest:g}, "
                f"and it takes {needed:g} to reach every boundary"
            )
        else:
            return guarantee
    advice = _advice(model, check, dtype, needed)
    if float64_caveat and "float64" in advice:
        advice += f". {float64_caveat}"
    warnings.warn(f"this {dtype.name} export {shortfall}. {advice}", UserWarning, stacklevel=stacklevel)
    return guarantee


def _largest_max_abs(check: Check, dtype: np.dtype[Any]) -> float | None:
    largest = largest_where(lambda max_abs: check(dtype, max_abs))
    if largest is None:
        return None
    return float(decimal.Context(prec=6, rounding=decimal.ROUND_DOWN).create_decimal(largest))


def _reach(partition: Partition) -> float:
    """The least max_abs at which ``a·x`` can get to every finite boundary."""
    farthest = [np.abs(edges[np.isfinite(edges)]).max(initial=0) for edges in partition.boundaries]
    with np.errstate(over="ignore", under="ignore"):
        return float(np.nan_to_num(farthest / np.abs(partition.projections).sum(axis=1)).max())


def _advice(model: Partition | Network, check: Check, dtype: np.dtype[Any], needed: Any) -> str:
    if isinstance(model, Network) and not model.certify().holds:
        return "Its scale is too gentle even for real arithmetic: build it with scale='tight' or 'paper'"
    remedies = []
    if check(np.dtype(np.float64), needed):
        remedies.append("export in float64")
    if check(dtype, 0.0):
        remedies.append("centre the inputs, and the boundaries with them, so that max_abs can be smaller")
    if not remedies:
        return "Neither float64 nor centring the inputs is enough alone: try both, or allow a larger epsilon"
    return f"To mend that, {', or '.join(remedies)}"


def rounded(values: FloatArray, dtype: np.dtype[Any], name: str) -> Any:
    with np.errstate(over="ignore", under="ignore"):
        result = values.astype(dtype)
    if not np.isfinite(result).all():
        raise ValueError(f"the {name} overflow {dtype.name}: export in float64, or rescale the inputs")
    return result


def rounded_up(values: FloatArray, dtype: np.dtype[Any], name: str) -> Any:
    nearest = rounded(values, dtype, name)
    with np.errstate(over="ignore", under="ignore"):
        return np.where(nearest < values, np.nextafter(nearest, dtype.type(np.inf)), nearest)


def rounded_layers(net: Network, dtype: Any) -> list[tuple[Any, Any, str]]:
    """`net.layers` in `dtype`. A form that is too large, or that overflows, is refused."""
    if not isinstance(net, Network):
        raise TypeError(f"net is a {type(net).__name__}; expected a Network, such as build_network(p)")
    checked = as_float_dtype(dtype)
    return [
        (rounded(weight, checked, "weights"), rounded(bias, checked, "biases"), activation)
        for weight, bias, activation in net.layers
    ]


def rounded_edges(p: Partition, dtype: np.dtype[Any], keep_first: bool = False) -> Any:
    """The lower edge of each interval, axis after axis. The first of each is -inf, unless it is kept.

    They are rounded up, so that ``z >= edge`` has the exact answer for every z of this type.
    """
    exact = np.concatenate([edges[:-1] for edges in p.boundaries])
    if not keep_first:
        exact[np.cumsum((0, *p.shape[:-1]))] = -np.inf
    finite = np.isfinite(exact)
    edges = np.full(len(exact), -np.inf, dtype)
    edges[finite] = rounded_up(exact[finite], dtype, "boundaries")
    return edges


def cut_distances(p: Partition, dtype: np.dtype[Any], max_abs: Any) -> FloatArray:
    """For each projection, how near a cut ``a·x`` must be for rounding to put it on the wrong side."""
    sizes = np.full(p.projections.shape[1], max_abs)
    return np.array([projection_error(a, sizes, 0.0, Precision.of(dtype)) for a in p.projections])


def relative_cut_distance(p: Partition, dtype: np.dtype[Any]) -> float:
    """The same for any row, as a multiple of the sum of ``|a_j x_j|``, underflow aside."""
    return Precision.of(dtype).after(int(np.count_nonzero(p.projections, axis=1).max()) + 5)


def bound_text(bound: float | Fraction) -> str:
    """Three digits that are still a bound."""
    context = decimal.Context(prec=3, rounding=decimal.ROUND_UP)
    if isinstance(bound, Fraction):
        return f"{float(context.divide(bound.numerator, bound.denominator)):.3g}"
    return f"{float(context.create_decimal(bound)):.3g}"


def keeps_labels(p: Partition) -> Check:
    return lambda dtype, max_abs: bool((cut_distances(p, dtype, max_abs) < p.margin).all())


def keeps_epsilon(net: Network) -> Check:
    return lambda dtype, max_abs: net.certify(dtype, max_abs).holds


def names_of(p: Partition) -> dict[str, Any]:
    return {"classes": p.classes.tolist(), "feature_names": p.feature_names and list(p.feature_names)}


def describe(net: Network, dtype: np.dtype[Any], guarantee: Guarantee) -> dict[str, Any]:
    """What travels with the weights, in plain Python values."""
    bound = np.inf if guarantee.max_abs is None else net.certify(dtype, guarantee.max_abs).error_bound
    return {
        **names_of(net.partition),
        "codes": None if net.codes is None else net.codes.tolist(),
        "epsilon": net.epsilon,
        "max_abs": guarantee.max_abs,
        "error_bound": bound if np.isfinite(bound) else None,
        "holds": guarantee.holds,
    }


def describe_decision(p: Partition, dtype: np.dtype[Any], guarantee: Guarantee) -> dict[str, Any]:
    """The same for a partition."""
    unknown = guarantee.max_abs is None
    distances = np.array([np.inf]) if unknown else cut_distances(p, dtype, guarantee.max_abs)
    relative = relative_cut_distance(p, dtype)
    return {
        **names_of(p),
        "margin": p.margin.tolist(),
        "max_abs": guarantee.max_abs,
        "cut_distance": distances.tolist() if np.isfinite(distances).all() else None,
        "relative_cut_distance": relative if np.isfinite(relative) else None,
        "holds": guarantee.holds,
    }
