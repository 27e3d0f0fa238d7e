"""Checks on the arguments of a Partition. Each message names the argument and the position."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sepcore._base.checks import (
    FloatArray,
    as_array,
    check_finite,
    exact_float64,
    frozen,
    listed_out,
    positive_number,
)
from sepcore._base.limits import MAX_CELLS, MAX_FEATURES, MAX_PROJECTIONS, check_limit
from sepcore._base.one_each import one_weight_each


def as_projections(values: Any) -> FloatArray:
    given = as_array(listed_out(values, "projections"), "projections")
    if given.ndim not in (1, 2) or not given.size:
        raise ValueError(f"projections has shape {given.shape}; expected (d,) or (n, d), not empty")
    check_limit(given.shape[-1], MAX_FEATURES, "features")
    check_limit(given.size // given.shape[-1], MAX_PROJECTIONS, "projections")
    projections = exact_float64(given, "projections")
    check_finite(projections, "projections")
    projections = np.atleast_2d(projections)
    for axis, projection in enumerate(projections):
        if not projection.any():
            raise ValueError(f"projections[{axis}] is zero; a projection needs a direction")
    return frozen(projections)


def as_margin(values: Any, n_projections: int) -> FloatArray:
    given = as_array(listed_out(values, "margin"), "margin")
    if given.ndim == 0:
        return frozen(np.full(n_projections, positive_number(given, "margin")))
    if given.shape != (n_projections,):
        raise ValueError(f"margin has shape {given.shape}; expected one number or shape ({n_projections},)")
    return frozen(np.array([positive_number(value, f"margin[{axis}]") for axis, value in enumerate(given)]))


def as_boundaries(values: Any, margin: FloatArray) -> tuple[FloatArray, ...]:
    if isinstance(values, (str, bytes)) or not np.iterable(values):
        raise TypeError(f"boundaries is {values!r:.60}; expected an increasing sequence for each projection")
    values = listed_out(values, "boundaries")
    if np.iterable(next(iter(values), None)):
        named = {f"boundaries[{axis}]": listed_out(cuts, "boundaries") for axis, cuts in enumerate(values)}
    else:
        named = {"boundaries": values}
    if len(named) != len(margin):
        raise ValueError(
            f"boundaries has {len(named)} sequence(s); expected {len(margin)}, one per projection"
        )
    lengths = [len(sequence) if hasattr(sequence, "__len__") else 0 for sequence in named.values()]
    check_limit(math.prod(max(length - 1, 1) for length in lengths), MAX_CELLS, "cells")
    return tuple(
        _one_axis(named[name], name, float(delta)) for name, delta in zip(named, margin, strict=True)
    )


def _one_axis(values: Any, name: str, margin: float) -> FloatArray:
    given = as_array(values, name)
    if given.ndim != 1 or given.size < 2:
        raise ValueError(f"{name} has shape {given.shape}; expected k + 1 numbers for k ≥ 1 intervals")
    boundaries = exact_float64(given, name)
    if np.isnan(boundaries).any():
        raise ValueError(f"{name}[{np.argmax(np.isnan(boundaries))}] is NaN; expected a number")
    unsorted = boundaries[1:] <= boundaries[:-1]
    if unsorted.any():
        at = int(np.argmax(unsorted)) + 1
        raise ValueError(
            f"{name} must be increasing, but {name}[{at}] is {boundaries[at]} after {boundaries[at - 1]}"
        )
    with np.errstate(over="ignore"):
        widths = np.diff(boundaries)
    narrow = (widths <= 2 * margin) & np.isfinite(widths)
    if narrow.any():
        at = int(np.argmax(narrow))
        raise ValueError(
            f"interval {at}, from {name}[{at}] = {boundaries[at]} to {boundaries[at + 1]}, "
            f"must be wider than twice the margin of {margin}"
        )
    return frozen(boundaries)


def as_class_costs(values: Any, n_classes: int) -> FloatArray | None:
    """None stands for equal costs."""
    if values is None:
        return None
    costs = one_weight_each(values, "class_costs", n_classes, "class")
    return frozen(costs) if np.ptp(costs) else None
