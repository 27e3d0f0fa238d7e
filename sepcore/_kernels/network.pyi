from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._kernels.codebook import Codebook
from sepcore._kernels.window import Window

class Evaluator:
    row_work: int
    def __init__(
        self,
        projections: FloatArray,
        shape: tuple[int, ...],
        axes: Sequence[Window],
        output: Window,
        targets: NDArray[np.int32],
        n_outputs: int,
        codebook: Codebook | None,
        backend: str,
    ) -> None: ...
    def evaluate(self, X: NDArray[Any], out: NDArray[Any]) -> int: ...
    def predict(
        self, X: NDArray[Any], out: NDArray[Any], classes: NDArray[Any] | None, fill: bytes
    ) -> int: ...
