"""Checks on labelled rows and their weights. Each message names the argument and the position."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepcore._base.checks import FloatArray, check_finite, whole_number
from sepcore._base.limits import MAX_CELLS, MAX_PROJECTIONS, check_limit
from sepcore._fit.common.grids.grid import Limits
from sepcore._fit.common.grids.sample import unit
from sepcore._model.base import Model, rows_for
from sepcore._model.geometry import as_projections
from sepcore._runner.rows import Rows, as_rows, column_names

MAX_FIT_FEATURES = 4096
MAX_FIT_CLASSES = 4096
MAX_COUNTS = 2**26
# How far a model may grow unasked. Larger ones leave the processor's cache, and a Mixture serves better.
DEFAULT_PROJECTIONS, DEFAULT_CELLS = 16, 2**18


def as_limits(max_projections: int | None, max_cells: int | None, n_classes: int) -> Limits:
    """None lets the model grow as far as the evidence supports, up to the caps."""
    check_limit(n_classes, MAX_FIT_CLASSES, "classes (labels must be classes, not continuous values)")
    axes = (
        DEFAULT_PROJECTIONS
        if max_projections is None
        else whole_number(max_projections, "max_projections", 1)
    )
    cells = DEFAULT_CELLS if max_cells is None else whole_number(max_cells, "max_cells", 1)
    given = max_projections is not None or max_cells is not None
    return Limits(min(axes, MAX_PROJECTIONS), min(cells, MAX_CELLS, MAX_COUNTS // n_classes), given)


def rows_to_fit(X: Any, model: Model | None = None) -> Rows:
    """X, checked against the features of `model` if there is one."""
    rows = as_rows(X) if model is None else rows_for(model, X)
    if 0 in rows.shape:
        raise ValueError(f"X has shape {rows.shape}; expected at least one row and one feature")
    check_limit(rows.shape[1], MAX_FIT_FEATURES, "features to fit")
    return rows


def as_points(X: Any) -> FloatArray:
    rows = rows_to_fit(X)
    points = np.ascontiguousarray(rows.read(0, rows.shape[0]), np.float64)
    check_finite(points, "X", columns=column_names(X))
    return points


def unit_projections(projections: ArrayLike, n_features: int) -> FloatArray:
    directions = as_projections(projections)
    if directions.shape[1] != n_features:
        raise ValueError(
            f"projections has shape {np.shape(projections)}; expected (n, {n_features}) to match X"
        )
    is_unit = np.abs(np.hypot.reduce(directions, axis=1, keepdims=True) - 1) < 1e-15
    return np.where(is_unit, directions, unit(directions / np.abs(directions).max(axis=1, keepdims=True)))
