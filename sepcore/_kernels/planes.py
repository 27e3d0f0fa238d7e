"""How the narrow filter turns ranks into results by byte shuffles, where the results allow it."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._kernels.edges import BYTE_RANKS, Edges, pick_terms

# A result of up to two bytes has a *plane* for each.
_MOST_PLANES = 2
_MOST_VALUES = BYTE_RANKS**_MOST_PLANES


class Planes(NamedTuple):
    """The fields of `sepcore_filter`, which src_c/decide/primitives.h explains."""

    # By axis, plane and rank.
    addends: NDArray[np.uint8]
    n_planes: int
    table: NDArray[np.uint8] | None
    n_entries: int
    n_numbers: int
    # Otherwise the planes hold the pick.
    hold_label: bool


def plan_planes(axes: list[Edges], labels: NDArray[Any] | None) -> Planes | None:
    """For the label of each pick, or for the picks themselves. None if the picks need 32 bits."""
    shape = [len(axis.ends) + 1 for axis in axes]
    if max(shape) > BYTE_RANKS:
        return None
    terms = pick_terms(axes)
    n_picks = sum(int(term.max()) for term in terms) + 1
    values = (
        small_numbers(np.arange(n_picks) if labels is None else labels) if n_picks <= _MOST_VALUES else None
    )
    if values is not None and math.prod(shape) <= _MOST_VALUES:
        # As with one axis, or with Gray labels, whose bits each belong to one axis.
        grid = _bytes_of(values[functools.reduce(np.add.outer, terms)])
        if (addends := _separated(grid)) is not None:
            return Planes(_padded(addends), len(grid), None, 0, int(values.max()) + 1, True)
    if n_picks > BYTE_RANKS:
        return None
    addends = [_bytes_of(term) for term in terms]
    if values is None:
        return Planes(_padded(addends), 1, None, 0, n_picks, False)
    table = _bytes_of(values)
    return Planes(_padded(addends), len(table), _padded([table]), n_picks, int(values.max()) + 1, True)


def small_numbers(labels: NDArray[Any]) -> NDArray[Any] | None:
    """The labels' bits as unsigned integers, if those all fit the planes."""
    if labels.itemsize not in (1, 2, 4, 8):
        return None
    numbers = labels.view(f"u{labels.itemsize}")
    return numbers.astype(np.intp) if numbers.max() < _MOST_VALUES else None


def _bytes_of(numbers: NDArray[Any]) -> NDArray[np.uint8]:
    return np.array([numbers, numbers >> 8] if numbers.max() >= BYTE_RANKS else [numbers]).astype(np.uint8)


def _separated(grid: NDArray[np.uint8]) -> list[NDArray[np.uint8]] | None:
    """A term for each axis, whose sums modulo 256 give each plane of `grid`; or None if there are none."""
    n_axes = grid.ndim - 1
    # The lines through the first cell, which only the first of them counts.
    lines = [
        grid[(slice(None), *np.roll([slice(None), *[slice(1)] * (n_axes - 1)], at))] for at in range(n_axes)
    ]
    lines[1:] = [line - grid[(slice(None), *[slice(1)] * n_axes)] for line in lines[1:]]
    if not np.array_equal(functools.reduce(np.add, lines), grid):
        return None
    return [line.reshape(len(grid), -1) for line in lines]


def _padded(tables: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    padded = np.zeros((len(tables), _MOST_PLANES, BYTE_RANKS), np.uint8)
    for target, table in zip(padded, tables, strict=True):
        target[: len(table), : table.shape[1]] = table
    return padded
