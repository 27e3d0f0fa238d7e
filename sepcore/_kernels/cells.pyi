from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray

class Cells:
    def __init__(
        self, projections: FloatArray, boundaries: Sequence[FloatArray], margins: FloatArray, backend: str
    ) -> None: ...
    # Each makes a job for a `Kernel`.
    def classify(self, X: Any) -> object: ...
    def count(self, columns: NDArray[np.int32] | None, X: Any) -> object: ...
    def contains(self, X: Any) -> object: ...
    def clearance(self, X: Any) -> object: ...
