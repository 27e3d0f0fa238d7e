"""Turns any accepted X into blocks of float32 or float64 rows, never copying the whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray, as_array, check_real, exact_float64

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def _is_float32(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" and dtype.itemsize == 4


class ArrayRows:
    """The rows of an (N, d) array. `copies` is False when the kernels can read it where it lies."""

    __slots__ = ("array", "copies", "dtype", "shape")

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.shape = array.shape
        self.dtype = FLOAT32 if _is_float32(array.dtype) else FLOAT64
        self.copies = array.dtype != self.dtype or not array.flags.aligned

    def read(self, start: int, stop: int) -> NDArray[Any]:
        block = self.array[start:stop]
        if not self.copies:
            return block
        return block.astype(FLOAT32) if self.dtype is FLOAT32 else exact_float64(block, "X", start)

    def buffers(self) -> list[NDArray[Any]]:
        return [self.array]


class TableRows:
    """The rows of some pandas, Polars or Arrow columns. A null reads as NaN."""

    copies = True

    def __init__(self, columns: Sequence[Any], names: Sequence[str]) -> None:
        self.columns = [_unwrapped(column) for column in columns]
        self.names = names
        self.shape = (len(columns[0]), len(columns))
        dtypes = [_present_values(_slice(column, 0, 1))[0].dtype for column in self.columns]
        for dtype, name in zip(dtypes, names, strict=True):
            check_real(dtype, name)
        self.dtype = FLOAT32 if all(map(_is_float32, dtypes)) else FLOAT64

    def read(self, start: int, stop: int) -> NDArray[Any]:
        block = np.empty((stop - start, self.shape[1]), self.dtype, order="F")
        for target, column, name in zip(block.T, self.columns, self.names, strict=True):
            target[:] = _column_values(_slice(column, start, stop), name, start)
        return block

    def buffers(self) -> list[NDArray[Any]]:
        return [column for column in self.columns if isinstance(column, np.ndarray)]


Rows = ArrayRows | TableRows


def _library(value: object) -> str | None:
    """Which table library `value` belongs to, found without importing any."""
    roots = (cls.__module__.partition(".")[0] for cls in type(value).__mro__)
    return next((root for root in roots if root in ("pandas", "polars", "pyarrow")), None)


def _unwrapped(column: Any) -> Any:
    """A pandas column of plain numbers as its array, which is far cheaper to slice."""
    dtype = getattr(column, "dtype", None)
    return column.to_numpy() if isinstance(dtype, np.dtype) and not dtype.hasobject else column


def _slice(column: Any, start: int, stop: int) -> Any:
    return getattr(column, "iloc", column)[start:stop]


def _present_values(column: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """The values that are not null, and where the nulls are. Asking for NaN instead would round integers."""
    library = _library(column)
    if library is None:
        return column, None
    nulls = np.asarray(column.isna() if library == "pandas" else column.is_null())
    if nulls.any():
        column = getattr(
            column, {"pandas": "dropna", "polars": "drop_nulls", "pyarrow": "drop_null"}[library]
        )()
    return np.asarray(column), nulls if nulls.any() else None


def _column_values(column: Any, name: str, first_row: int) -> FloatArray:
    values, nulls = _present_values(column)
    if nulls is None:
        return values if values.dtype in (FLOAT32, FLOAT64) else exact_float64(values, name, first_row)
    spread = np.zeros(len(nulls), values.dtype)
    spread[~nulls] = values
    return np.where(nulls, np.nan, exact_float64(spread, name, first_row))


def column_names(X: Any) -> list[str] | None:
    """The column names of a pandas, Polars or Arrow table; None for anything else."""
    library = _library(X)
    if library == "pyarrow":
        return list(X.schema.names) if hasattr(X, "schema") else None
    if library == "polars" and hasattr(X, "collect"):
        raise TypeError("X is a lazy frame; expected a table, such as X.collect()")
    return [str(name) for name in X.columns] if library and hasattr(X, "columns") else None


def _table_rows(table: Any, names: list[str], wanted: Sequence[str] | None) -> TableRows:
    positions: Sequence[int] = range(len(names))
    if wanted is not None:
        uses = Counter(names)
        if missing := [name for name in wanted if name not in uses]:
            raise ValueError(f"X lacks the column(s) {missing!r:.300}; it has {names!r:.300}")
        if repeated := [name for name in wanted if uses[name] > 1]:
            raise ValueError(f"X has more than one column named {repeated[0]!r}")
        position_of = {name: at for at, name in enumerate(names)}
        positions = [position_of[name] for name in wanted]
    if not positions:
        raise ValueError("X has no columns; expected one per feature")
    library = _library(table)
    columns = [
        table.iloc[:, at]
        if library == "pandas"
        else table.column(at)
        if library == "pyarrow"
        else table[:, at]
        for at in positions
    ]
    return TableRows(columns, [f"X[{names[at]!r}]" for at in positions])


def _array_rows(X: Any, n_features: int | None) -> ArrayRows:
    array = X if type(X) is np.ndarray else as_array(X, "X")
    if array.ndim == 1:
        if array.dtype.kind == "c":
            if n_features not in (2, None):
                raise ValueError(f"X is complex, which counts as 2 features; expected {n_features}")
            array = array[:, None].view(array.real.dtype)
        elif n_features in (1, None):
            array = array[:, None]
        elif not array.size:
            array = array.reshape(0, n_features)
    if array.ndim != 2:
        found = f"has shape {array.shape}" if array.ndim else f"is {X!r:.60}"
        hint = "; for one row, pass [x]" if array.shape == (n_features,) else ""
        raise ValueError(f"X {found}; expected an array of numbers of shape (N, {n_features or 'd'}){hint}")
    check_real(array.dtype, "X")
    return ArrayRows(array)


def as_rows(X: Any, n_features: int | None = None, feature_names: Sequence[str] | None = None) -> Rows:
    """Check X's type and shape. Values are checked as they are read. With no `n_features`, any width goes."""
    rows: Rows
    if isinstance(X, np.ndarray):
        rows = _array_rows(X, n_features)
    elif (names := column_names(X)) is not None:
        rows = _table_rows(X, names, feature_names)
    elif _library(X) and hasattr(X, "__len__") and n_features in (1, None) and np.ndim(_slice(X, 0, 0)) == 1:
        rows = TableRows([X], ["X"])
    else:
        rows = _array_rows(X, n_features)
    if n_features is not None and rows.shape[1] != n_features:
        raise ValueError(f"X has shape {rows.shape}; expected (N, {n_features}), one column per feature")
    return rows
