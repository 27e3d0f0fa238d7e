"""A 2-layer ReLU network whose units share one projection."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray, check_finite
from sepcore._base.pickles import public
from sepcore._runner.rows import as_rows

_BLOCK_NUMBERS = 2**18


@public("sepcore.baselines")
@dataclass(frozen=True, eq=False, repr=False)
class ReluNetwork:
    """The network ``f(x) = Σ_j weights[j] · max(projection·x - knots[j], 0)``.

    Get one from `zhang` or `valavi_ramadge`. Calling it gives ``f(x)``, of shape (N,).

    Attributes
    ----------
    projection : ndarray of shape (d,)
    knots : ndarray of shape (h,)
        Increasing; one for each hidden unit.
    weights : ndarray of shape (h,)
    classes : ndarray of shape (c,)
        An output nearest to the whole number ``i`` means ``classes[i]``.
    feature_names : tuple of d str, or None
        The columns of the table that it was fitted on, by which later tables are matched.

    Examples
    --------
    >>> from sepcore.baselines import zhang
    >>> net = zhang([0.0, 1.0, 2.0], ["a", "b", "a"], projection=[1.0])
    >>> net.knots.tolist(), net.weights.tolist(), net([0.5, 1.0]).tolist()
    ([-2.0, 0.0, 1.0], [0.0, 1.0, -2.0], [0.5, 1.0])
    """

    projection: FloatArray
    knots: FloatArray
    weights: FloatArray
    classes: NDArray[Any]
    feature_names: tuple[str, ...] | None = None

    @property
    def n_parameters(self) -> int:
        """``d + 2h``: the projection, and a knot and a weight for each unit."""
        return self.projection.size + self.knots.size + self.weights.size

    @property
    def layers(self) -> tuple[tuple[FloatArray, FloatArray, str], ...]:
        """``(weight, bias, activation)`` for each layer, as in `Network.layers`, but with ``"relu"``."""
        shared = np.broadcast_to(self.projection[:, None], (len(self.projection), len(self.knots)))
        return (shared, -self.knots, "relu"), (self.weights[:, None], np.zeros(1), "identity")

    def __call__(self, X: Any) -> FloatArray:
        rows = as_rows(X, len(self.projection), self.feature_names)
        # The units below a row add up to a line. Running sums give each line, with no rows × units matrix.
        slopes = np.append(0, np.cumsum(self.weights))
        starts = np.append(self.knots[0], self.knots)
        heights = np.append(0, np.cumsum(slopes[:-1] * np.diff(starts)))
        outputs, step = np.empty(rows.shape[0]), max(_BLOCK_NUMBERS // rows.shape[1], 1)
        for start in range(0, len(outputs), step):
            z = project(rows.read(start, min(start + step, len(outputs))), self.projection, start)
            active = np.searchsorted(self.knots, z, side="right")
            with np.errstate(over="ignore"):
                outputs[start : start + step] = heights[active] + slopes[active] * (z - starts[active])
        return outputs

    def predict(self, X: Any) -> NDArray[Any]:
        """Round the output to the nearest position in `classes`, and give that class.

        Examples
        --------
        >>> from sepcore.baselines import zhang
        >>> zhang([0.0, 1.0], ["a", "b"], projection=[1.0]).predict([0.4, 0.6]).tolist()
        ['a', 'b']
        """
        return self.classes[np.clip(np.rint(self(X)), 0, len(self.classes) - 1).astype(np.intp)]

    def __repr__(self) -> str:
        return f"ReluNetwork(n_units={len(self.knots)}, n_parameters={self.n_parameters})"


def project(points: NDArray[Any], projection: FloatArray, first_row: int = 0) -> FloatArray:
    """``a·x``, summed in one fixed order: between close rows the network feels the last bit."""
    check_finite(points, "X", first_row)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        z = np.cumsum(points * projection, axis=1)[:, -1]
    if not (np.abs(z) < 1e307).all():
        raise ValueError("the projections of X overflow float64; scale it down")
    return z


def interpolate(z: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The knots and weights of the broken line through the points, of which the first has the value 0.

    With a knot on each point but the last, the system is triangular, and a weight is a change of slope.
    """
    with np.errstate(all="ignore"):
        return z[:-1], np.diff(np.diff(values) / np.diff(z), prepend=0)
