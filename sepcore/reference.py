"""Plain NumPy versions of the kernels, for tests and benchmarks to compare against. Slow on purpose."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray, check_finite
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import rows_for
from sepcore._model.dense import run_layers
from sepcore._model.network import Network
from sepcore._model.partition import Partition

__all__ = ["assign", "evaluate"]

_BLOCK_NUMBERS = 2**18


def _float64_rows(p: Partition, X: Any) -> tuple[FloatArray, tuple[int, ...]]:
    """The rows, and the leading shape that they had."""
    rows = rows_for(p, X)
    matrix = rows.read(0, rows.shape[0]).astype(np.float64, copy=False)
    check_finite(matrix, "X")
    return matrix, rows.leading


@in_default_mode
def assign(p: Partition, X: Any) -> NDArray[np.int32]:
    """Find each row's cell by a matrix product and `numpy.searchsorted`.

    Rows that rounding could move across a boundary are done again in rational arithmetic, so the answer is
    exact, like that of `Partition.assign`.

    Examples
    --------
    >>> assign(Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], margin=0.1), [0.5, 1.0, 7.0]).tolist()
    [0, 1, 2]
    """
    X, leading = _float64_rows(p, X)
    intervals = [_intervals(X, a, b[1:-1]) for a, b in zip(p.projections, p.boundaries, strict=True)]
    return np.asarray(np.ravel_multi_index(intervals, p.shape), dtype=np.int32).reshape(leading)


def _intervals(X: FloatArray, projection: FloatArray, cuts: FloatArray) -> NDArray[np.intp]:
    from fractions import Fraction  # here, to keep `import sepcore` quick

    with np.errstate(all="ignore"):
        z = X @ projection
        slack = (np.abs(X) @ np.abs(projection)) * (len(projection) + 2) * 2.0**-52 + 2.0**-1000
        intervals = np.searchsorted(cuts, z - slack, side="right")
        unsure = (intervals != np.searchsorted(cuts, z + slack, side="right")) | ~np.isfinite(slack)
    weights = [Fraction(weight) for weight in projection.tolist()]
    exact = [sum(a * Fraction(x) for a, x in zip(weights, row, strict=True)) for row in X[unsure].tolist()]
    if exact:
        intervals[unsure] = np.searchsorted(cuts.astype(object), np.array(exact, dtype=object), side="right")
    return intervals


@in_default_mode
def evaluate(net: Network, X: Any) -> FloatArray:
    """Run every unit of ``net.layers`` densely, in float64.

    Examples
    --------
    >>> from sepcore import build_network
    >>> net = build_network(Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1), 0.01)
    >>> evaluate(net, [1.0]).round(3).tolist()
    [[0.5, 0.5]]
    """
    X, leading = _float64_rows(net.partition, X)
    layers = net.layers
    outputs = np.empty((len(X), len(layers[-1][1])))
    block_rows = max(_BLOCK_NUMBERS // max(len(bias) for _, bias, _ in layers), 1)
    for start in range(0, len(X), block_rows):
        outputs[start : start + block_rows] = run_layers(layers, X[start : start + block_rows])
    return outputs.reshape(*leading, outputs.shape[1])
