"""Checks on the options of `predict_proba` and `llr`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, as_array, check_real, exact_float64, first_index
from sepcore._base.one_each import check_same_order
from sepcore._runner.leading import Flat, row_name
from sepcore._runner.run import Side

PROBABILITY_TYPES, RATIO_TYPES = (FLOAT32, FLOAT64), (FLOAT32, FLOAT64, np.dtype(np.int8))


def as_result_type(dtype: Any, allowed: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    try:
        return allowed[allowed.index(np.dtype(dtype))]
    except (TypeError, ValueError):
        raise ValueError(
            f"dtype is {dtype!r:.60}; expected {' or '.join(repr(each.name) for each in allowed)}"
        ) from None


def as_scale(scale: Any) -> float:
    scale = scale[()] if isinstance(scale, np.ndarray) and not scale.ndim else scale
    if not isinstance(scale, (float, int, numbers.Real)) or isinstance(scale, bool):
        raise TypeError(f"scale is {scale!r:.60}; expected one number")
    if not 0 < abs(float(scale)) < math.inf:
        raise ValueError(f"scale is {scale}; expected a finite number other than 0")
    return float(scale)


def noise_reader(X: Any, noise_scale: Any, leading: tuple[int, ...]) -> Side:
    """The kernel checks the values, as it reads them."""
    check_same_order(X, noise_scale=noise_scale)
    scales = as_array(noise_scale, "noise_scale")
    check_real(scales.dtype, "noise_scale")
    pairs = zip(scales.shape[::-1], leading[::-1], strict=False)
    if scales.ndim > len(leading) or any(own not in (1, length) for own, length in pairs):
        raise ValueError(
            f"noise_scale has shape {scales.shape}; expected one number for each row of X, "
            f"in a shape that broadcasts to {leading}"
        )
    flat = Flat(np.broadcast_to(scales, leading), len(leading))

    def read(start: int, stop: int) -> NDArray[Any]:
        block = flat.read(start, stop)
        if block.dtype in (FLOAT32, FLOAT64) and block.flags.aligned:
            return block
        return exact_float64(block, "noise_scale", start) if block.dtype == object else block.astype(FLOAT64)

    return read


def noise_error(noise_scale: Any, leading: tuple[int, ...]) -> ValueError:
    scales = as_array(noise_scale, "noise_scale").astype(FLOAT64)
    index = first_index(~(scales > 0))
    row = int(np.ravel_multi_index((0,) * (len(leading) - len(index)) + index, leading))
    return ValueError(
        f"noise_scale is {scales[index]} for row {row_name(row, leading)} of X; "
        "expected a positive number, or infinity for a row that carries nothing"
    )
