"""Turns any accepted X into blocks of float32 or float64 rows, never copying the whole."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import (
    FLOAT32,
    FLOAT64,
    as_array,
    check_real,
    computed,
    exact_float64,
    is_float32,
    without_unit,
)
from sepcore._base.units import Units
from sepcore._kernels.source import KERNEL_DTYPES
from sepcore._runner.columns import TableRows, library_of, sliced
from sepcore._runner.leading import Flat

# The features of a complex column are named with these endings.
_PARTS = (".real", ".imag")


class ArrayRows:
    """The rows of an array of shape (*leading, d). `copies` is False if the kernels read it where it lies.

    `read` gives rows as floats of `dtype`. `for_kernel` gives them in any form that the kernels take, and
    copies less if it is not asked for rows on both sides of one of the `seams`.
    """

    __slots__ = ("_converts", "_flat", "array", "copies", "dtype", "leading", "shape", "units")

    def __init__(self, array: NDArray[Any], unit: str | None = None) -> None:
        self.leading, is_complex = array.shape[:-1], array.dtype.kind == "c"
        self.shape = (math.prod(self.leading), array.shape[-1] * (1 + is_complex))
        if is_complex and (array.shape[-1] == 1 or array.strides[-1] == array.itemsize):
            array = array.view(array.real.dtype)
        self.array, self._flat = array, Flat(array, len(self.leading))
        self.units: Units | None = (unit,) * self.shape[1] if unit else None
        self.dtype = FLOAT32 if is_float32(array.dtype) else FLOAT64
        self._converts = array.dtype not in KERNEL_DTYPES or not array.flags.aligned
        self.copies = self._converts or (len(self._flat.leading) > 1 and not self.seams(0, self.shape[0]))

    def seams(self, start: int, stop: int) -> Sequence[int]:
        return self._flat.seams(start, stop)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        block = self._flat.read(start, stop)
        if block.dtype.kind == "c":
            block = np.ascontiguousarray(block).view(block.real.dtype)
        if block.dtype == self.dtype and block.flags.aligned:
            return block
        return block.astype(FLOAT32) if self.dtype is FLOAT32 else exact_float64(block, "X", start)

    def for_kernel(self, start: int, stop: int) -> NDArray[Any]:
        return self.read(start, stop) if self._converts else self._flat.read(start, stop)

    def buffers(self) -> list[NDArray[Any]]:
        return [self._flat.array]


Rows = ArrayRows | TableRows


def _names_in(X: Any) -> list[str] | None:
    """The names of the columns of anything that has them."""
    if isinstance(X, (list, tuple)):
        return None if not X or type(X[0]) is list else _names_in_rows(X)
    library = library_of(X)
    if library == "pyarrow" and not hasattr(X, "__len__"):
        way = "X.to_table()" if hasattr(X, "to_table") else "X.read_all(), or one batch at a time"
        raise TypeError(f"X is an Arrow {type(X).__name__}; expected a table, such as {way}")
    if library == "pyarrow":
        return list(X.schema.names) if hasattr(X, "schema") else None
    if library == "polars" and hasattr(X, "collect"):
        raise TypeError("X is a lazy frame; expected a table, such as X.collect()")
    if library == "polars" and hasattr(fields := getattr(X, "dtype", None), "fields"):
        raise TypeError(f"X is a series of {fields}; expected a table, such as X.struct.unnest()")
    if library:
        return [str(name) for name in X.columns] if hasattr(type(X), "columns") else None
    if hasattr(X, "coords"):
        return _text_coordinates(X, 2)
    for attribute in ("column_names", "colnames", "columns"):
        if (names := getattr(X, attribute, None)) is not None:
            return [str(name) for name in (names() if callable(names) else names)]
    if hasattr(X, "__dataframe__"):
        return [str(name) for name in X.__dataframe__().column_names()]
    return None


def _names_in_rows(rows: Sequence[Any]) -> list[str] | None:
    """The names that named tuples, or rows taken from a table, all give to their values."""

    def names_of(row: Any) -> list[str] | None:
        if isinstance(row, tuple):
            return list(getattr(row, "_fields", ())) or None
        if hasattr(row, "iloc"):
            return list(row.index) if row.index.inferred_type == "string" else None
        return _text_coordinates(row, 1) if hasattr(row, "coords") else None

    names = names_of(rows[0])
    if names is not None and any(names_of(row) != names for row in rows):
        raise ValueError(f"the rows of X do not all have the names {names!r:.300}, in that order")
    return names


def _text_coordinates(array: Any, ndim: int) -> list[str] | None:
    """The names along the last axis of an xarray. Numbers there, such as times, are no names."""
    if (
        getattr(array, "ndim", None) != ndim
        or not hasattr(array, "dims")
        or array.dims[-1] not in array.coords
    ):
        return None
    names = array.coords[array.dims[-1]].values.tolist()
    return names if all(isinstance(name, str) for name in names) else None


def _features_in(table: Any, names: list[str]) -> list[tuple[str, int, str]]:
    """Each feature's name, its column, and which part of that it is. Only pandas has complex columns."""
    kinds = [dtype.kind for dtype in table.dtypes] if library_of(table) == "pandas" else "f" * len(names)
    return [
        (name + part, at, part)
        for at, (name, kind) in enumerate(zip(names, kinds, strict=True))
        for part in (_PARTS if kind == "c" else ("",))
    ]


def column_names(X: Any) -> list[str] | None:
    """The features of a table that names its columns; None for anything else.

    A complex column ``z`` is the two features ``z.real`` and ``z.imag``.
    """
    names = _names_in(X)
    return None if names is None else [name for name, _, _ in _features_in(X, names)]


def _table_rows(table: Any, columns: list[str], wanted: Sequence[str] | None) -> TableRows:
    features = _features_in(table, columns)
    if wanted is not None:
        uses = Counter(name for name, _, _ in features)
        if missing := [name for name in wanted if name not in uses]:
            raise ValueError(f"X lacks the column(s) {missing!r:.300}; it has {list(uses)!r:.300}")
        if repeated := [name for name in wanted if uses[name] > 1]:
            raise ValueError(f"X has more than one column named {repeated[0]!r}")
        named = {feature[0]: feature for feature in features}
        features = [named[name] for name in wanted]
    if not features:
        raise ValueError("X has no columns; expected one per feature")
    library, unit = library_of(table), None
    if library is None and not hasattr(table, "colnames"):
        bare, unit = without_unit(table, "X")
        array = as_array(bare, "X")
        if array.shape[1:] != (len(columns),):
            raise TypeError(
                f"X is a {type(table).__name__}; expected an array, or a pandas, Polars or Arrow table"
            )
        table = array

    def values(at: int, part: str) -> Any:
        if hasattr(table, "colnames"):  # astropy
            return table.columns[at]
        if library != "pandas":
            return table.column(at) if library == "pyarrow" else table[:, at]
        # By name is several times as fast as by position.
        name = table.columns[at]
        column = table[name] if type(name) is str and table.columns.is_unique else table.iloc[:, at]
        return getattr(column.to_numpy(), part[1:]) if part else column

    rows = TableRows(
        [values(at, part) for _, at, part in features], [f"X[{name!r}]" for name, _, _ in features]
    )
    rows.units = (unit,) * len(features) if unit else rows.units
    return rows


def _array_rows(X: Any, n_features: int | None) -> ArrayRows:
    array, unit = (X, None) if type(X) is np.ndarray else without_unit(X, "X")
    array = array if type(array) is np.ndarray else as_array(array, "X")
    per_column = 2 if array.dtype.kind == "c" else 1
    if array.ndim == 1:
        if n_features in (per_column, None):
            array = array[:, None]
        elif per_column == 2:
            raise ValueError(f"X is complex, which counts as 2 features; expected {n_features}")
        elif not array.size:
            array = array.reshape(0, n_features)
    if array.ndim < 2 or (array.ndim > 2 and n_features is None):
        found = f"has shape {array.shape}" if array.ndim else f"is {X!r:.60}"
        hint = "; for one row, pass [x]" if array.shape == (n_features,) else ""
        raise ValueError(f"X {found}; expected an array of numbers of shape (N, {n_features or 'd'}){hint}")
    if per_column == 1:
        check_real(array.dtype, "X")
    if n_features not in (per_column * array.shape[-1], None):
        found = f"has shape {array.shape}; expected (N, {n_features}), one column per feature"
        if per_column == 2:
            count = 2 * array.shape[-1]
            found = (
                f"is complex of shape {array.shape}, which counts as {count} features; expected {n_features}"
            )
        hint = ", so for frames of single samples pass X[..., None]" if n_features == per_column else ""
        raise ValueError(f"X {found}. The last axis holds the features{hint}")
    return ArrayRows(array, unit)


def _is_real_column(X: Any) -> bool:
    if not (library_of(X) and hasattr(X, "__len__")):
        return False
    return np.ndim(empty := sliced(X, 0, 0)) == 1 and not np.iscomplexobj(empty)


def as_rows(X: Any, n_features: int | None = None, feature_names: Sequence[str] | None = None) -> Rows:
    """Check X's type and shape. Values are checked as they are read. With no `n_features`, any width goes."""
    rows: Rows
    if type(X) is np.ndarray:
        rows = _array_rows(X, n_features)
    elif (names := _names_in(X := computed(X))) is not None and (feature_names is not None or library_of(X)):
        rows = _table_rows(X, names, feature_names)
    elif n_features in (1, None) and _is_real_column(X):
        rows = TableRows([X], ["X"])
    else:
        rows = _array_rows(X, n_features)
    if n_features is not None and rows.shape[1] != n_features:
        raise ValueError(f"X has shape {rows.shape}; expected (N, {n_features}), one column per feature")
    return rows
