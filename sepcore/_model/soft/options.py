"""Checks on the options of `predict_proba` and `llr`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, as_array, check_real, exact_float64, first_index
from sepcore._base.one_each import check_same_order
from sepcore._runner.leading import Flat, row_name
from sepcore._runner.run import Side

RESULT_TYPES = "float32", "float64", "int8"
_NAMES = {np.dtype(name): name for name in RESULT_TYPES}
# For so few rows, copying their noise scales takes less time than the runner would.
FEW_ROWS = 2**16


class Request(NamedTuple):
    """With no `method`, for probabilities. With no `dtype`, in that of the rows."""

    method: str | None
    dtype: str | None
    has_gain: bool
    scale: float


def as_result_type(dtype: Any, allowed: Sequence[str]) -> str | None:
    if dtype is None:
        return None
    try:
        name = _NAMES.get(np.dtype(dtype))
    except (TypeError, ValueError):
        name = None
    if name not in allowed:
        raise ValueError(f"dtype is {dtype!r:.60}; expected {' or '.join(map(repr, allowed))}")
    return name


def as_scale(scale: Any) -> float:
    if type(scale) not in (float, int):
        scale = scale[()] if isinstance(scale, np.ndarray) and not scale.ndim else scale
        if not isinstance(scale, numbers.Real) or isinstance(scale, bool):
            raise TypeError(f"scale is {scale!r:.60}; expected one number")
    if not 0 < abs(scale) < math.inf:
        raise ValueError(f"scale is {scale}; expected a finite number other than 0")
    return float(scale)


def spread_over(noise_scale: Any, X: NDArray[Any]) -> Any:
    """For `Kernel.repeat`: plain noise scales in X's leading shape, or else something that it declines."""
    if noise_scale is None:
        return None
    scales = np.asarray(noise_scale) if isinstance(noise_scale, (float, np.floating)) else noise_scale
    if type(scales) is not np.ndarray or scales.dtype not in (FLOAT32, FLOAT64):
        return False
    leading = X.shape[:-1] if X.ndim > 1 else X.shape
    if scales.shape == leading:
        return scales
    if math.prod(leading) > FEW_ROWS or not _broadcasts(scales.shape, leading):
        return False
    spread = np.empty(leading, scales.dtype)
    spread[...] = scales
    return spread


def _broadcasts(shape: tuple[int, ...], leading: tuple[int, ...]) -> bool:
    return len(shape) <= len(leading) and all(
        a in (1, b) for a, b in zip(shape[::-1], leading[::-1], strict=False)
    )


def noise_reader(X: Any, noise_scale: Any, leading: tuple[int, ...]) -> Side:
    """The kernel checks the values, as it reads them."""
    check_same_order(X, noise_scale=noise_scale)
    scales = as_array(noise_scale, "noise_scale")
    check_real(scales.dtype, "noise_scale")
    if not _broadcasts(scales.shape, leading):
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
