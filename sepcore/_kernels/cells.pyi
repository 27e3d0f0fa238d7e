from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from sepcore._base.checks import FloatArray

class Cells:
    def __init__(
        self, projections: FloatArray, boundaries: Sequence[FloatArray], margins: FloatArray, backend: str
    ) -> None: ...
    def assign(self, X: NDArray[Any], out: NDArray[Any]) -> int: ...
    def predict(
        self, X: NDArray[Any], out: NDArray[Any], labels: NDArray[Any] | None, fill: bytes
    ) -> int: ...
    def count(
        self, X: NDArray[Any], counts: NDArray[Any], columns: NDArray[Any] | None, starts: NDArray[Any] | None
    ) -> int: ...
    def contains(self, X: NDArray[Any], out: NDArray[Any]) -> int: ...
    def clearance(self, X: NDArray[Any], out: NDArray[Any]) -> int: ...
