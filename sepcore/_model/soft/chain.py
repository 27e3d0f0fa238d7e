"""A soft call is a chain of stages, fastest first, that ends in exact arithmetic.

Each leaves its unsure rows to the next. Which stage answers a row depends on that row alone, so a row has the
same result in any batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, FloatArray
from sepcore._kernels import soft
from sepcore._kernels.kernel import Kernel
from sepcore._kernels.mode import DefaultMode
from sepcore._kernels.soft import Stage

INT8, INT32 = np.dtype(np.int8), np.dtype(np.int32)
# A row with NaN gets NaN, or for integers 0, which a decoder takes as an erasure.
FILLS = {INT8: bytes(1), FLOAT32: np.float32("nan").tobytes(), FLOAT64: np.float64("nan").tobytes()}
T = TypeVar("T")
# What makes each stage. The first may be the stage itself.
Makers = list[Any]


def prepared(make: Callable[..., T], *arguments: Any) -> T:
    """Whatever the caller's floating-point modes. A stage whose numbers overflow just answers no row."""
    with DefaultMode(), np.errstate(all="ignore"):
        return make(*arguments)


class Chain:
    """What a `SoftJob` needs. Each later stage is made when a row needs it, and `work` is a row's.

    `answer` takes a row and its noise scale, and is the last resort.
    """

    def __init__(
        self,
        backend: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        makers: Makers,
        work: int,
        answer: Callable[[FloatArray, float], Any],
        scale: float = 1.0,
        prior: NDArray[Any] | None = None,
    ) -> None:
        self.backend, (self.n_dims, self.n_features, self.n_columns), self.dtype = backend, shape, dtype
        self.makers, self.work, self.answer, self.scale, self.prior = makers, work, answer, scale, prior
        self.made = {0: first if isinstance(first := makers[0], Stage) else first()}

    def stage(self, at: int) -> Stage | None:
        if at not in self.made and at < len(self.makers):
            self.made.setdefault(at, prepared(self.makers[at]))
        return self.made.get(at)

    def exactly(self, rows: FloatArray) -> NDArray[Any]:
        """Whole-number readings repeat, and each distinct row is worked out once."""
        distinct, positions = np.unique(rows, axis=0, return_inverse=True)
        answers = np.array([prepared(self.answer, row[1:], float(row[0])) for row in distinct])
        return (prepared(clipped, answers, self.dtype) if self.n_columns else answers.astype(INT32))[
            positions.ravel()
        ]

    def job(self, X: Any) -> soft.SoftJob:
        return soft.SoftJob(self, X)

    def kernel(self) -> Kernel:
        return Kernel(self.job, self.dtype, (self.n_columns,), self.work, FILLS[self.dtype])


def clipped(values: FloatArray, dtype: np.dtype[Any]) -> NDArray[Any]:
    largest = 127 if dtype == INT8 else float(np.finfo(dtype).max)
    return np.clip(np.rint(values) if dtype == INT8 else values, -largest, largest).astype(dtype)
