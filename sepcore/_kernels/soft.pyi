from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]
_Left = tuple[int, Sequence[int] | NDArray[np.intp]]

TABLE_PIECE_COLUMNS: int
TABLE_DEGREES: dict[np.dtype[Any], int]

class Scorer:
    def __init__(self, scores: Any, backend: str) -> None: ...

def posteriors(scorer: Scorer, ends: _Array, tolerance: float, X: _Array, out: _Array) -> _Left: ...
def most_probable(
    scorer: Scorer, ends: _Array, tolerance: float, X: _Array, out: _Array, labels: _Array | None, fill: bytes
) -> _Left: ...
def nearest_levels(
    scorer: Scorer,
    locators: tuple[Any, ...],
    shape: _Array,
    relative: _Array,
    winners: _Array,
    X: _Array,
    out: _Array,
    labels: _Array | None,
    fill: bytes,
) -> _Left: ...
def log_ratios(
    scorer: Scorer, sides: Sequence[Any], max_log: bool, tolerance: float, X: _Array, out: _Array
) -> _Left: ...
def interpolated(
    scorer: Scorer, tables: Sequence[Any], largest_error: float | None, X: _Array, out: _Array
) -> _Left: ...
