from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._kernels.window import Window

class Evaluator:
    row_work: int
    def __init__(
        self,
        projections: FloatArray,
        shape: tuple[int, ...],
        axes: Sequence[Window],
        output: Window,
        backend: str,
    ) -> None: ...
    def evaluate(self, X: NDArray[Any], out: NDArray[Any]) -> int: ...
    def predict(
        self, X: NDArray[Any], out: NDArray[Any], classes: NDArray[Any] | None, fill: bytes
    ) -> int: ...
