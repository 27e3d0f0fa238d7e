from typing import Any

import numpy as np
from numpy.typing import NDArray

TABLE_DEGREES: dict[np.dtype[Any], int]

REGISTER_ROOM: int

def register_cells(backend: str) -> int: ...

class BadNoiseScale(ValueError): ...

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
