from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

NODE_MAGNIFICATION: float

class Lattice:
    n_axes: int
    misfit: float
    square_misfit: float
    peak_misfit: float
    radius: float
    directions: _Floats
    places: NDArray[np.int32]
    levels: list[_Floats]
    components: list[NDArray[np.intp]]
    def __init__(self, points: _Floats, peaks: _Floats) -> None: ...
    def columns(self, ones: NDArray[np.bool_]) -> list[list[int]]: ...

class Cells:
    middle: float
    width: float
    sensitivity: float
    sliver: float
    reach: int
    n_cells: int
    has_gaps: bool
    lines: _Floats
    def __init__(
        self,
        levels: _Floats,
        ones: NDArray[np.bool_],
        degree: int,
        tolerance: float,
        unit: float,
        most_cells: int,
    ) -> None: ...
    def piece(
        self, coefficients: _Floats, lanes: list[tuple[int, int]], width: int, dtype: np.dtype[Any]
    ) -> NDArray[np.uint8]: ...
