from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._kernels.mixer import Mixer

def least_width(knots: FloatArray, reach: float) -> int: ...
def midpoints(lower: FloatArray, upper: FloatArray, reach: float) -> FloatArray: ...

class Window:
    wider: Window | None
    @property
    def width(self) -> int: ...
    def __init__(
        self,
        knots: FloatArray | None,
        n_knots: int,
        scale: float,
        width: int,
        dtype: np.dtype[Any],
        first_weighted: int,
        sharing: tuple[FloatArray, NDArray[Any] | None, float] | None,
        cuts: FloatArray,
        compares: bool,
        starts: NDArray[np.int32] | None,
        wider: Window | None,
        mixer: Mixer | None,
        backend: str,
    ) -> None: ...
