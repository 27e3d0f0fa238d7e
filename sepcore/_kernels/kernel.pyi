from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_WORK: int
LEAST_WORK_PER_THREAD: int

class Kernel:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    row_work: int
    def __init__(
        self,
        make_job: Callable[[Any], object],
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        row_work: int,
        fill: bytes,
        labels: NDArray[Any] | None = None,
        totals: bool = False,
    ) -> None: ...
    def __call__(self, X: Any, out: NDArray[Any], side: NDArray[Any] | None = None) -> int: ...
    def repeat(
        self, X: Any, workers: Any, out: Any, nan_policy: Any, side: Any = None, may_set_up: bool = False
    ) -> NDArray[Any] | None: ...
