from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._kernels.window import Window

class Evaluator:
    row_work: int
    def __init__(
        self,
        projections: FloatArray,
        boundaries: Sequence[FloatArray],
        limits: FloatArray,
        targets: NDArray[np.int32],
        axes: Sequence[Window],
        output: Window,
        backend: str,
    ) -> None: ...
    # Each makes a job for a `Kernel`.
    def evaluate(self, X: Any) -> object: ...
    def predict(self, X: Any) -> object: ...
