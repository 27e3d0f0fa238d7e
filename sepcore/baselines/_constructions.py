"""Zhang et al. (ICLR 2017), and our reading of Valavi and Ramadge (ICASSP 2018)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import FloatArray
from sepcore._base.labels import number_classes
from sepcore._base.one_each import one_label_each
from sepcore._fit.common.inputs import as_points
from sepcore._kernels.mode import in_default_mode
from sepcore._model.geometry import as_projections
from sepcore._runner.rows import column_names
from sepcore.baselines._direction import find_direction
from sepcore.baselines._relu import ReluNetwork, interpolate, project

_RANDOM_DIRECTIONS = 8


class _Rows:
    """Checked training rows, with each label as its position in `classes`."""

    def __init__(self, X: Any, y: ArrayLike) -> None:
        self.points = as_points(X)
        self.classes, self.numbers = number_classes(one_label_each(y, "y", len(self.points), "row of X"))
        names = column_names(X)
        self.names = tuple(names) if names and len(set(names)) == len(names) else None

    def checked(self, projection: ArrayLike) -> FloatArray:
        given, n_features = as_projections(projection), self.points.shape[1]
        if given.shape != (1, n_features):
            raise ValueError(f"projection has shape {np.shape(projection)}; expected ({n_features},)")
        return given[0].copy()

    def network(
        self, direction: FloatArray, z: FloatArray, values: FloatArray, classes: NDArray[Any]
    ) -> ReluNetwork | None:
        """The network through the points, if rounding lets it label every row rightly."""
        net = ReluNetwork(direction, *interpolate(z, values), classes, self.names)
        with np.errstate(all="ignore"):
            if not np.isfinite(net(self.points)).all():
                return None
        return net if (net.predict(self.points) == self.classes[self.numbers]).all() else None


def _before(z: FloatArray) -> float:
    """A place well below the increasing `z`, so that the line from there to the first value is gentle."""
    return z[0] - (z[-1] - z[0] or max(abs(z[0]), 1.0))


@in_default_mode
def zhang(
    X: Any, y: ArrayLike, *, projection: ArrayLike | None = None, seed: int | np.random.Generator | None = 0
) -> ReluNetwork:
    """Fit any ``n`` distinct rows exactly, whatever their labels, with ``2n + d`` weights.

    The rows are projected to distinct numbers, each gets a ReLU whose knot is the row before it, and the
    triangular system is solved in ``O(n log n)``. The output is the label's position in ``classes``.

    Parameters
    ----------
    X : array_like of shape (n, d)
        Rows with the same projection and the same label count once.
    y : array_like of shape (n,)
    projection : array_like of shape (d,), optional
        By default a random direction, as in the paper.
    seed : int or numpy.random.Generator

    Returns
    -------
    ReluNetwork

    Raises
    ------
    ValueError
        If rows with different labels are equal, or project too close together for float64.

    Examples
    --------
    >>> X, y = np.random.default_rng(0).standard_normal((100, 3)), np.arange(100) % 7
    >>> net = zhang(X, y)
    >>> net.n_parameters, bool((net.predict(X) == y).all())
    (203, True)
    """
    rows = _Rows(X, y)
    directions = _random_directions(rows.points, seed) if projection is None else [rows.checked(projection)]
    problem = "rows with different labels project too close together for float64 to tell them apart"
    for direction in directions:
        z, firsts, places = np.unique(project(rows.points, direction), return_index=True, return_inverse=True)
        clashes = np.flatnonzero(rows.numbers != rows.numbers[firsts][places])
        if clashes.size:
            first, second = firsts[places[clashes[0]]], clashes[0]
            equal = (rows.points[first] == rows.points[second]).all()
            relation = "are equal" if equal else "have the same projection"
            problem = f"X[{first}] and X[{second}] {relation}, but their labels differ"
        elif net := rows.network(
            direction, np.append(_before(z), z), np.append(0.0, rows.numbers[firsts]), rows.classes
        ):
            return net
    raise ValueError(problem)


def _random_directions(points: FloatArray, seed: int | np.random.Generator | None) -> Iterator[FloatArray]:
    """Each feature is weighed by its range, so that none is lost in the rounding of another."""
    # A stream of its own: data made with the same seed often draws its true direction first.
    rng = np.random.default_rng(np.random.default_rng(seed).integers(2**63))
    spread = points.max(axis=0) / 2 - points.min(axis=0) / 2
    weights = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-300)
    for _ in range(_RANDOM_DIRECTIONS):
        yield rng.standard_normal(len(weights)) * weights


@in_default_mode
def valavi_ramadge(X: Any, y: ArrayLike, *, projection: ArrayLike | None = None) -> ReluNetwork:
    """Fit ``c`` classes that lie in one interval each along a direction, with ``d + 2c`` parameters.

    This is our reading of the paper's abstract, not a copy of its construction. The output rises through
    ``i + 1/2`` in the middle of the gap after the ``i``-th interval, so the result's ``classes`` are in their
    order along the direction.

    Parameters
    ----------
    X : array_like of shape (n, d)
    y : array_like of shape (n,)
    projection : array_like of shape (d,), optional
        By default it is searched for: an order of the classes, and the direction with the widest gaps for it.

    Returns
    -------
    ReluNetwork

    Raises
    ------
    ValueError
        If the classes do not lie one interval each along `projection`, or no such direction is found.

    Examples
    --------
    >>> net = valavi_ramadge([[0, 5], [1, -3], [2, 4], [3, 0]], ["b", "b", "a", "a"])
    >>> net.n_parameters, net.predict([[0, 0], [3, 3]]).tolist()
    (6, ['b', 'a'])
    """
    rows = _Rows(X, y)
    direction = find_direction(rows.points, rows.numbers) if projection is None else rows.checked(projection)
    z, n_classes = project(rows.points, direction), len(rows.classes)
    lowest, highest = np.full(n_classes, np.inf), np.full(n_classes, -np.inf)
    np.minimum.at(lowest, rows.numbers, z)
    np.maximum.at(highest, rows.numbers, z)
    order = np.argsort(lowest)
    lowest, highest, classes = lowest[order], highest[order], rows.classes[order]
    if (overlaps := np.flatnonzero(highest[:-1] >= lowest[1:])).size:
        first, second = classes[overlaps[0] : overlaps[0] + 2].tolist()
        raise ValueError(
            "the classes do not lie in one interval each along the projection: "
            f"{first!r:.60} and {second!r:.60} overlap"
        )
    start = lowest[0] if n_classes > 1 else _before(np.append(lowest, highest))
    places = np.concatenate([[start], highest[:-1] / 2 + lowest[1:] / 2, highest[-1:]])
    values = np.concatenate([[0], np.arange(n_classes - 1) + 0.5, [n_classes - 1]])
    if net := rows.network(direction, places, values, classes):
        return net
    raise ValueError("the gaps between the classes are too narrow for float64")
