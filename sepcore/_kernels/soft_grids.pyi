from typing import Any

import numpy as np
from numpy.typing import NDArray

NODE_MAGNIFICATION: float

class Lattice:
    n_axes: int
    g: Any
    misfit: float
    peak_misfit: float
    radius: float
    offset: float
    weights: NDArray[np.float64]
    origins: NDArray[np.float64]
    norms: NDArray[np.float64]
    places: NDArray[np.int32]
    levels: list[NDArray[np.float64]]
    gaps: list[float]
    spacings: list[tuple[float, float, float]]
    def __init__(self, g: Any) -> None: ...
    def axes_of(self, ones: NDArray[np.bool_]) -> list[Any] | None: ...
    def coordinate_error(self, roundoff: float) -> float: ...
    def in_units(self, units: list[Any], precision: Any, slope: float, error: float, limit: float) -> Any: ...

class Cells:
    middle: float
    width: float
    sensitivity: float
    reach: int
    n_cells: int
    has_gaps: bool
    levels: NDArray[np.float64]
    ones: bytes
    def __init__(
        self, levels: Any, ones: Any, odd: Any, degree: int, tolerance: float, unit: float, most_cells: int
    ) -> None: ...
    def interpolate(self, evaluate: Any, nodes: Any, to_coefficients: Any) -> None: ...
    def piece(self, lanes: tuple[int, ...], size: int) -> NDArray[np.uint8]: ...
