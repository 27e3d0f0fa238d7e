from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._kernels.kernel import Kernel

PLACE_BYTES: int
TABLE_DEGREES: dict[np.dtype[Any], int]

class BadNoiseScale(ValueError): ...

class Call:
    kernel: Kernel
    def __init__(self, kernel: Kernel, options: tuple[Any, ...], bits: Any, is_narrow: bool) -> None: ...
    def is_for(self, options: tuple[Any, ...], bits: Any, is_narrow: bool) -> bool: ...

def repeat(calls: tuple[Call, ...], options: tuple[Any, ...], *arguments: Any) -> NDArray[Any] | None: ...

class Stage:
    name: str
    def __init__(
        self, method: str, scores: Any, n_columns: int = 0, tolerance: float = 0, **options: Any
    ) -> None: ...

class Levels(Stage):
    def __init__(
        self,
        scores: Any,
        locators: tuple[Any, ...],
        winners: NDArray[np.int32],
        relative: float,
        absolute: float,
    ) -> None: ...

class SoftJob:
    rows_given: dict[str, int]
    def __init__(self, chain: Any, X: Any) -> None: ...
