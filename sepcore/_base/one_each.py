"""Checks on arguments that give a label or a weight to each row, or to each component of a mixture."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray, as_array, check_finite, exact_float64, first_index
from sepcore._base.labels import as_labels


def check_same_order(X: Any, **columns: Any) -> None:
    """Refuse a pandas column, such as ``y=y``, whose index holds the keys of X's in another order.

    Rows are paired by position, and pandas would pair these by key, so either may be meant.
    """
    keys = X.index if hasattr(X, "iloc") and hasattr(X.index, "equals") else None
    for name, values in columns.items():
        if (
            keys is None
            or not hasattr(values, "iloc")
            or len(values) != len(keys)
            or keys.equals(values.index)
        ):
            continue
        if keys.nlevels == values.index.nlevels and keys.isin(values.index).all():
            raise ValueError(
                f"the index of {name} holds the keys of X's in another order; pass {name}.loc[X.index] to "
                f"pair the rows by key, or {name}.to_numpy() to pair them by position"
            )


def check_one_label_each(labels: NDArray[Any], name: str, count: int, of: str) -> None:
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"{name} has shape {labels.shape}; expected ({count},), one label for each {of}")


def one_label_each(values: Any, name: str, count: int, of: str) -> NDArray[Any]:
    labels = as_labels(values, name)
    check_one_label_each(labels, name, count, of)
    return labels.ravel()


def one_weight_each(values: Any, name: str, count: int, of: str) -> FloatArray:
    if values is None:
        return np.ones(count)
    weights = exact_float64(as_array(values, name), name)
    if weights.shape != (count,):
        raise ValueError(f"{name} has shape {weights.shape}; expected ({count},), one weight for each {of}")
    check_finite(weights, name)
    if (weights < 0).any():
        (at,) = first_index(weights < 0)
        raise ValueError(f"{name}[{at}] is {weights[at]}; a weight cannot be negative")
    if not weights.any():
        raise ValueError(f"{name} is zero at every position; at least one weight must be positive")
    with np.errstate(over="ignore"):
        if np.isinf(weights.sum()):
            raise ValueError(f"{name} adds up to more than float64 holds; divide it by a constant")
    return weights
