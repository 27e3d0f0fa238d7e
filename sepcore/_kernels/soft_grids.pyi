from typing import Any

import numpy as np
from numpy.typing import NDArray

NODE_MAGNIFICATION: float

class Lattice:
    n_axes: int
    stray: float
    square_stray: float
    peak_stray: float
    radius: float
    offset: float
    weights: NDArray[np.float64]
    origins: NDArray[np.float64]
    norms: NDArray[np.float64]
    places: NDArray[np.int32]
    levels: list[NDArray[np.float64]]
    gaps: list[float]
    def __init__(self, means: NDArray[Any], whitener: NDArray[Any], peaks: NDArray[Any]) -> None: ...
    def bits_along(self, axis: int, ones: NDArray[np.bool_]) -> tuple[list[int], NDArray[np.bool_], Any]: ...

class Cells:
    middle: float
    width: float
    sensitivity: float
    sliver: float
    reach: int
    n_cells: int
    has_gaps: bool
    levels: NDArray[np.float64]
    ones: NDArray[np.bool_]
    def __init__(
        self, levels: Any, ones: Any, odd: Any, degree: int, tolerance: float, unit: float, most_cells: int
    ) -> None: ...
    def interpolate(self, evaluate: Any, nodes: Any, to_coefficients: Any) -> None: ...
    def piece(self, lanes: tuple[int, ...], size: int) -> NDArray[np.uint8]: ...
