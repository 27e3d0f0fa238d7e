"""Output codes: the vector that the network should give for each class."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sepcore._base.checks import (
    FloatArray,
    as_array,
    check_finite,
    exact_float64,
    first_index,
    frozen,
    position,
)
from sepcore._base.limits import MAX_CODE_ENTRIES, check_limit
from sepcore._kernels.codebook import Codebook

# Leaves room for the differences of codes, and for their norm over all cells.
_LARGEST_CODE = 1e300


class Codes:
    """Checked codes. `values` is None for one-hot; `least_distance` is in max-norm, and inf for one class."""

    def __init__(self, values: Any, n_classes: int) -> None:
        self.values: FloatArray | None = None
        self.book: Codebook | None = None
        self.least_distance = 1.0 if n_classes > 1 else math.inf
        if values is not None:
            self.values = _checked(values, n_classes)
            self.book = Codebook(self.values)
            self.least_distance, first, second = self.book.closest_pair()
            if self.least_distance == 0:
                raise ValueError(f"codes[{first}] and codes[{second}] are duplicates; codes must be distinct")

    @property
    def default_epsilon(self) -> float:
        return self.least_distance / 2 if math.isfinite(self.least_distance) else 0.5


def _checked(values: Any, n_classes: int) -> FloatArray:
    given = as_array(values, "codes")
    if given.ndim != 2 or len(given) != n_classes or not given.size:
        raise ValueError(f"codes has shape {given.shape}; expected ({n_classes}, m), one row per class")
    check_limit(given.size, MAX_CODE_ENTRIES, "entries in codes")
    codes = exact_float64(given, "codes")
    check_finite(codes, "codes")
    if (huge := np.abs(codes) > _LARGEST_CODE).any():
        index = first_index(huge)
        raise ValueError(f"{position('codes', index)} is {codes[index]}; the limit is ±{_LARGEST_CODE}")
    return frozen(codes)
