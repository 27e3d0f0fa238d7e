from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._kernels.codebook import Codebook

def link_places(targets: NDArray[np.int32], width: int) -> NDArray[np.int32]: ...
def fading_means(gaps: FloatArray, codes: FloatArray, order: int) -> FloatArray: ...

class Mixer:
    def __init__(
        self,
        places: NDArray[np.int32],
        repeats: bool,
        n_outputs: int,
        width: int,
        dtype: np.dtype[Any],
        out_dtype: np.dtype[Any],
        codes: FloatArray | None,
        series: FloatArray | None,
        bumps: FloatArray | None,
        columns: FloatArray | None,
        codebook: Codebook | None,
        backend: str,
    ) -> None: ...
