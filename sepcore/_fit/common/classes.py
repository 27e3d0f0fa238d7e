"""Checks on what `fit` is told about each class: its cost, and its point. Each message names the entry."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from sepcore._base.checks import FloatArray, as_array, exact_float64, positive_number
from sepcore._base.labels import as_labels, family
from sepcore._base.limits import check_limit
from sepcore._base.text import listed
from sepcore._fit.common.inputs import MAX_FIT_CLASSES, MAX_FIT_FEATURES

# Points closer than this share of their extent differ by rounding alone.
SAME_POINT = 1e-7


def as_costs(class_weight: Any, classes: NDArray[Any], totals: FloatArray | None) -> FloatArray:
    """What an error in each class costs. `totals` are the classes' weights, unless those play no part."""
    costs = np.ones(len(classes))
    if isinstance(class_weight, str):
        if class_weight != "balanced":
            raise ValueError(f'class_weight is {class_weight!r:.60}; expected "balanced" or a mapping')
        if totals is not None:
            costs[totals > 0] = totals[totals > 0].min() / totals[totals > 0]
    elif class_weight is not None:
        if not hasattr(class_weight, "items"):
            raise TypeError(f'class_weight is {class_weight!r:.60}; expected "balanced" or a mapping')
        positions = {label: position for position, label in enumerate(classes.tolist())}
        named = {_plain(label): cost for label, cost in class_weight.items()}
        for label, cost in named.items():
            # As in scikit-learn, a fold may lack a class. Beside an unnamed class it is likelier a slip.
            if label not in positions and not positions.keys() <= named.keys():
                raise ValueError(
                    f"class_weight has the label {label!r:.60}, but y has only {listed(positions)}"
                )
            free = isinstance(cost, numbers.Real) and cost == 0
            cost = 0 if free else positive_number(cost, f"class_weight[{label!r:.60}]")
            if label in positions:
                costs[positions[label]] = cost
        if not (costs if totals is None else costs[totals > 0]).any():
            raise ValueError("class_weight is zero for every class; at least one cost must be positive")
    return costs


def as_class_points(points: Any, seen: NDArray[Any]) -> tuple[NDArray[Any], FloatArray]:
    """The sorted labels of `points`, among which are those `seen` in y, and a real point (c, r) for each."""
    if hasattr(points, "items") and not hasattr(points, "columns"):
        labels = as_labels([_plain(label) for label, _ in points.items()], "the labels of points")
        values = _stacked(dict(zip(labels.tolist(), (point for _, point in points.items()), strict=True)))
    else:
        values = as_array(points, "points")
        labels = np.arange(len(values) if values.ndim else 0)
    if values.ndim not in (1, 2) or len(values) < 2 or not values.size:
        raise ValueError(f"points has shape {values.shape}; expected (c,) or (c, r), for two classes or more")
    check_limit(len(values), MAX_FIT_CLASSES, "points")
    check_limit(values[0].size, MAX_FIT_FEATURES, "coordinates of a point")
    parts = np.stack([values.real, values.imag], axis=-1) if values.dtype.kind == "c" else values
    coordinates, names = exact_float64(parts, "points").reshape(len(values), -1), labels.tolist()
    for at in np.flatnonzero(~np.isfinite(coordinates).all(axis=1)):
        raise ValueError(f"points[{names[at]!r:.60}] is {values[at]}; expected finite numbers")
    scaled = coordinates / (np.abs(coordinates).max() or 1.0)
    distances, nearest = KDTree(scaled).query(scaled, 2)
    for at in np.flatnonzero(distances[:, 1] <= SAME_POINT * np.ptp(scaled, axis=0).max()):
        first, second = (f"points[{names[each]!r:.60}]" for each in sorted(nearest[at]))
        raise ValueError(f"{first} and {second} are equal; each class needs a point of its own")
    known = set(names)
    if missing := [label for label in seen.tolist() if label not in known]:
        raise ValueError(
            f"points has no point for the label(s) {listed(missing)} of y; it has {listed(names)}"
        )
    order = np.argsort(labels)
    return _like(labels[order], seen), coordinates[order]


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _stacked(points: dict[Any, Any]) -> NDArray[Any]:
    arrays = [np.atleast_1d(as_array(point, f"points[{label!r:.60}]")) for label, point in points.items()]
    for label, array in zip(points, arrays, strict=True):
        if array.dtype.kind not in "biufc":
            raise TypeError(f"points[{label!r:.60}] is {points[label]!r:.60}; expected numbers")
        if array.shape != arrays[0].shape:
            raise ValueError(
                f"points[{label!r:.60}] has shape {array.shape}, and the first {arrays[0].shape}"
            )
    return np.array(arrays)


def _like(labels: NDArray[Any], seen: NDArray[Any]) -> NDArray[Any]:
    """`labels` in the dtype of y, if that holds them all."""
    if {family(labels), family(seen)} not in ({family(seen)}, {"numbers", "booleans"}):
        return labels
    with np.errstate(all="ignore"):
        alike = labels.astype(seen.dtype)
    return alike if np.array_equal(alike, labels) else labels
