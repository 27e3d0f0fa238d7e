"""A mixture's probabilities as an ONNX graph, and a bound on their rounding error."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sepcore._base.limits import MAX_DENSE_WEIGHTS, check_limit
from sepcore._model.components import Components
from sepcore._model.mixture import Mixture
from sepcore._model.soft.gaussians import WIDE_ROUNDOFF, Gaussians, as_gaussians
from sepcore._model.stage_bounds import Precision
from sepcore.export._onnx_graphs import Graph
from sepcore.export._precision import Promise, rounded

TOLERANCE = 1e-3
# The proof is for rows within this many standard deviations of some mean. With no such limit, a large offset
# would make it fail on rows that are nowhere near the data. float32 never gets as far as this.
REACH = 300
# A component whose score is this far below the best has no weight, in any precision.
_NEGLIGIBLE = 50
# What a runtime's exponential and division may be off by, in roundoffs.
_SOFTMAX_ALLOWANCE = 32


class DenseMixture:
    """Component j scores ``peaks[j] - |weights[j] @ x + biases[j]|² / 2``. The softmax is summed by class."""

    def __init__(self, m: Mixture) -> None:
        g = _gaussians(m)
        (count, width), n_features = g.means.shape, g.projections.shape[1]
        self.n_classes, self.classes = len(m.classes), g.classes
        self.one_each = np.array_equal(g.classes, np.arange(self.n_classes))
        size = count * (width * n_features + (0 if self.one_each else self.n_classes))
        check_limit(size, MAX_DENSE_WEIGHTS, "weights in the dense form of this mixture")
        whiteners = g.whiteners[g.kinds]
        with np.errstate(over="ignore", under="ignore"):
            self.weights = (g.whiteners @ g.projections).astype(float)[g.kinds]
            self.biases = -(whiteners @ g.means[:, :, None])[:, :, 0].astype(float)
            # The same sums with no cancellation, which is what their errors are relative to.
            self._weight_sizes = (np.abs(g.whiteners) @ np.abs(g.projections)).astype(float)[g.kinds]
            self._bias_sizes = (np.abs(whiteners) @ np.abs(g.means)[:, :, None])[:, :, 0].astype(float)
        self.peaks = g.peaks.astype(float)
        self._whitening_error = (width + 1) * g.amplification**2 * WIDE_ROUNDOFF

    def error_bound(self, dtype: np.dtype[Any], max_abs: Any) -> float:
        """How far rounding can move a probability, for a row within `max_abs` and `REACH`."""
        precision, (count, width, n_features) = Precision.of(dtype), self.weights.shape
        largest, depth = np.full(n_features, max_abs), -float(self.peaks.min())
        with np.errstate(over="ignore", under="ignore"):
            size = float(np.linalg.norm(self._weight_sizes @ largest + self._bias_sizes, axis=1).max())
            flushed = precision.tiny * width * float((largest + self._weight_sizes.max() + 2).sum())
        if not max(size * size, largest.max(), self._weight_sizes.max()) < precision.largest / 4:
            return math.inf
        shift = precision.after(n_features + 4) * size + width * WIDE_ROUNDOFF * size + flushed
        distance = min(size, math.sqrt(REACH**2 + 2 * (depth + _NEGLIGIBLE))) + shift
        relative = precision.after(width + 5) + self._whitening_error
        score = distance * shift + relative * (distance**2 / 2 + depth)
        # Log-odds move by at most twice a score's error, and a probability by at most a quarter of that.
        return score / 2 + precision.after(2 * count + _SOFTMAX_ALLOWANCE)

    def promise(self) -> Promise:
        return Promise(
            f"keep the probabilities within {TOLERANCE:g}",
            lambda dtype, max_abs: self.error_bound(dtype, max_abs) <= TOLERANCE,
        )

    def add_to(self, graph: Graph, rows: str, dtype: np.dtype[Any]) -> str:
        """Add the nodes that give the probabilities of `rows`, and return the name of those."""
        count, width, n_features = self.weights.shape
        weights = graph.constant(
            "whiteners", rounded(self.weights.reshape(-1, n_features).T, dtype, "weights")
        )
        biases = graph.constant("offsets", rounded(self.biases.ravel(), dtype, "means"))
        flat = graph.node("flat", "Add", graph.node("whitened", "MatMul", rows, weights), biases)
        shape = graph.constant("by_component", [-1, width], np.int64)
        residuals = graph.node("residuals", "Reshape", graph.node("squares", "Mul", flat, flat), shape)
        # A product sums them, since the arguments of ReduceSum differ between opsets.
        falls = graph.node("falls", "MatMul", residuals, graph.constant("halves", [[-0.5]] * width, dtype))
        falls = graph.node("row_falls", "Reshape", falls, graph.constant("by_row", [-1, count], np.int64))
        scores = graph.node("scores", "Add", falls, graph.constant("peaks", self.peaks, dtype))
        shares = graph.node("posteriors", "Softmax", scores, axis=1)
        if self.one_each:
            return shares
        members = graph.constant("members", self.classes[:, None] == np.arange(self.n_classes), dtype)
        return graph.node("class_posteriors", "MatMul", shares, members)


def _gaussians(m: Mixture) -> Gaussians:
    given = Components(m.means, m.covariances, m.labels, m.weights)
    positions = np.searchsorted(m.classes, m.labels).astype(np.int32)
    return as_gaussians(given, m.projections, positions, len(m.classes))
