from typing import Any

import numpy as np
from numpy.typing import NDArray

KERNEL_DTYPES: frozenset[np.dtype[Any]]

class Columns:
    dtype: np.dtype[Any]
    shape: tuple[int, int]
    def __init__(self, arrays: list[NDArray[Any]]) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: Any) -> NDArray[Any]: ...
