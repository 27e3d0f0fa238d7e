"""Which precision an export needs, and for which inputs it is proven."""

from __future__ import annotations

import decimal
import warnings
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sepcore._base.checks import FLOAT32, FLOAT64, FloatArray
from sepcore._model.base import Model
from sepcore._model.certificate import as_float_dtype, as_max_abs, largest_where
from sepcore._model.mixture import Mixture
from sepcore._model.network import Network, partition_of
from sepcore._model.partition import Partition, cell_classes
from sepcore._model.stage_bounds import Precision, projection_error

# Whether a promise is proven for a dtype and a max_abs.
Check = Callable[[np.dtype[Any], Any], bool]
# With no training range, a mixture is proven for inputs that reach this many standard deviations past a mean.
_TAILS = 6


class Promise(NamedTuple):
    claim: str
    check: Check


class Guarantee(NamedTuple):
    """What an export records. `max_abs` is None if none is known and none can be certified."""

    dtype: np.dtype[Any]
    max_abs: float | tuple[float, ...] | None
    holds: bool


def prove(
    model: Model,
    dtype: Any,
    max_abs: Any,
    *promises: Promise,
    candidates: Sequence[np.dtype[Any]] = (FLOAT32, FLOAT64),
    float64_caveat: str = "",
    stacklevel: int = 3,
) -> Guarantee:
    """Take the first of `candidates` that is proven, or refuse. A `dtype` that is given warns instead."""

    def check(dtype: np.dtype[Any], max_abs: Any) -> bool:
        return all(promise.check(dtype, max_abs) for promise in promises)

    needed, inputs = inputs_to_cover(model, max_abs)
    is_known = max_abs is not None or model.feature_range is not None
    tried = candidates if dtype is None else [as_float_dtype(dtype)]
    for each in tried:
        if check(each, needed):
            # If nothing says how large the inputs will be, record how large they may be.
            largest = None if is_known else _largest_max_abs(check, each)
            return Guarantee(each, needed if largest is None else max(largest, needed), True)
    last = tried[-1]
    claim = next(promise.claim for promise in promises if not promise.check(last, needed))
    shortfall = f"is not proven to {claim} for {inputs}"
    largest = _largest_max_abs(check, last)
    if largest is None:
        shortfall = f"is not proven to {claim} for any input"
    elif not is_known:
        shortfall = (
            f"is proven to {claim} only up to max_abs = {largest:g}, "
            f"and it takes {needed:g} to reach every boundary"
        )
    advice = _advice(model, check, last, needed)
    if dtype is None:
        raise ValueError(f"even in float64, this export {shortfall}. {advice}")
    if float64_caveat and "export in float64" in advice:
        advice += f". {float64_caveat}"
    warnings.warn(f"this {last.name} export {shortfall}. {advice}", UserWarning, stacklevel=stacklevel)
    return Guarantee(last, needed if is_known or largest is not None else None, False)


def inputs_to_cover(model: Model, max_abs: Any) -> tuple[Any, str]:
    """The sizes of input that a proof must cover, and how a message names them."""
    if max_abs is not None:
        return as_max_abs(max_abs, model), "the given max_abs"
    if model.feature_range is not None:
        sizes = np.abs(model.feature_range).max(axis=1).clip(max=float(np.finfo(float).max) / 2)
        return tuple((2 * sizes).tolist()), "inputs up to twice the size of the training range"
    return _reach(model), "inputs that reach every boundary"


def _largest_max_abs(check: Check, dtype: np.dtype[Any]) -> float | None:
    largest = largest_where(lambda max_abs: check(dtype, max_abs))
    if largest is None:
        return None
    return float(decimal.Context(prec=6, rounding=decimal.ROUND_DOWN).create_decimal(largest))


def _reach(model: Model) -> float:
    """The least max_abs at which ``a·x`` can get to every finite boundary, or past every mean."""
    farthest: Any
    if isinstance(model, Mixture):
        deviations = np.sqrt(np.diagonal(model.covariances, axis1=1, axis2=2))
        farthest = (np.abs(model.means) + _TAILS * deviations).max(axis=0)
        projections = np.eye(len(farthest)) if model.projections is None else model.projections
    else:
        p = partition_of(model)
        farthest = [np.abs(edges[np.isfinite(edges)]).max(initial=0) for edges in p.boundaries]
        projections = p.projections
    with np.errstate(over="ignore", under="ignore"):
        return float(np.nan_to_num(farthest / np.abs(projections).sum(axis=1)).max())


def _advice(model: Model, check: Check, dtype: np.dtype[Any], needed: Any) -> str:
    if isinstance(model, Network) and not model.certify().holds:
        return "Its scale is too gentle even for real arithmetic: build it with scale='tight' or 'paper'"
    remedies = []
    if check(FLOAT64, needed):
        remedies.append("export in float64")
    if check(dtype, 0.0):
        remedies.append("centre the inputs, and the model with them, so that max_abs can be smaller")
    if not remedies:
        larger = ", or allow a larger epsilon" if isinstance(model, Network) else ""
        return f"Centre the inputs and the model with them, and use float64{larger}"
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


def as_network(net: object) -> Network:
    if not isinstance(net, Network):
        raise TypeError(f"net is a {type(net).__name__}; expected a Network, such as build_network(p)")
    return net


def rounded_layers(net: Network, dtype: np.dtype[Any]) -> list[tuple[Any, Any, str]]:
    """`net.layers` in `dtype`. A form that is too large, or that overflows, is refused."""
    layers: list[tuple[Any, Any, str]] = [
        (rounded(weight, dtype, "weights"), rounded(bias, dtype, "biases"), activation)
        for weight, bias, activation in net.layers
    ]
    if net.depth == 2 and net.codes is None:
        # Far below a finite first boundary all outputs are zero. This breaks the tie as `predict` does, for
        # the first interval's class. It is far smaller than the slack in the certificate.
        layers[-1][1][cell_classes(net.partition)[0]] += np.finfo(dtype).tiny * 2**24
    return layers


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


def keeps_labels(p: Partition) -> Promise:
    farthest = max(float(np.abs(edges[np.isfinite(edges)]).max(initial=0)) for edges in p.boundaries)

    def check(dtype: np.dtype[Any], max_abs: Any) -> bool:
        fits = farthest <= Precision.of(dtype).largest
        return fits and bool((cut_distances(p, dtype, max_abs) < p.margin).all())

    return Promise("keep labels right on the support", check)


def keeps_epsilon(net: Network) -> Promise:
    # An epsilon may be too large to imply the labels. Rounding must not cost labels that were right.
    had_labels = net.certify().labels_correct

    def check(dtype: np.dtype[Any], max_abs: Any) -> bool:
        certificate = net.certify(dtype, max_abs)
        return certificate.holds and (certificate.labels_correct or not had_labels)

    return Promise(f"keep the error within epsilon = {net.epsilon:g}", check)


def names_of(model: Model) -> dict[str, Any]:
    names, units = model.feature_names, model.units
    return {
        "classes": model.classes.tolist(),
        "feature_names": names and list(names),
        "units": units and list(units),
    }


def describe(net: Network, guarantee: Guarantee) -> dict[str, Any]:
    """What travels with the weights, in plain Python values."""
    bound = np.inf if guarantee.max_abs is None else net.certify(*guarantee[:2]).error_bound
    return {
        **names_of(net.partition),
        "codes": None if net.codes is None else net.codes.tolist(),
        "epsilon": net.epsilon,
        "max_abs": guarantee.max_abs,
        "error_bound": bound if np.isfinite(bound) else None,
        "holds": guarantee.holds,
    }


def describe_decision(p: Partition, guarantee: Guarantee) -> dict[str, Any]:
    """The same for a partition."""
    dtype, unknown = guarantee.dtype, guarantee.max_abs is None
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
