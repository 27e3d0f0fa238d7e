"""Edges: the places along an axis where a partition's answer changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray


def support_edges(boundaries: FloatArray, margin: float) -> FloatArray:
    """Where the support starts and stops, by turns. Each is rounded once, and may overflow."""
    with np.errstate(over="ignore"):
        edges = np.stack([boundaries[:-1] + margin, boundaries[1:] - margin], axis=1).ravel()
    return edges[int(np.isinf(boundaries[0])) : len(edges) - int(np.isinf(boundaries[-1]))]


def steps_in(
    dtype: np.dtype[Any], edges: FloatArray, weight: float, picks_of: Callable[[FloatArray], list[int]]
) -> tuple[list[float], list[int]] | None:
    """One narrow feature's picks as a step function: the last value before each step, and each pick.

    ``edge / weight`` is off by far less than the step between two values of the type. So the pick can
    change only among the neighbours of that quotient, and `picks_of` is asked about each of those.
    """
    if not np.isfinite(edges).all():
        return None
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    with np.errstate(all="ignore"):
        nearest: NDArray[Any] = np.append(edges / weight, 0).clip(limits.min, limits.max)
        if dtype.kind == "f":
            nearest = nearest.astype(dtype)
            near = [np.nextafter(nearest, limits.min), nearest, np.nextafter(nearest, limits.max)]
        else:
            near = [(nearest.round() + step).clip(limits.min, limits.max) for step in (-1, 0, 1)]
    values = np.unique(near).astype(np.float64)
    picks = np.array(picks_of(values[:, None]))
    before_step = np.flatnonzero(np.diff(picks))
    return values[before_step].tolist(), picks[np.append(0, before_step + 1)].tolist()
