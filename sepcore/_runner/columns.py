"""The rows of some pandas, Polars or Arrow columns, which the kernels read where they lie if they can."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, check_real, exact_float64, is_float32, without_unit
from sepcore._base.units import Units
from sepcore._kernels.source import KERNEL_DTYPES, Columns
from sepcore._runner.leading import LONG_RUN

# The kernels gather a few cache lines of each column. Of more columns, those would not fit the cache.
_MOST_GATHERED = 2048


class TableRows:
    """As `ArrayRows`. A null reads as NaN."""

    array = None

    def __init__(self, columns: Sequence[Any], names: Sequence[str]) -> None:
        # Polars and Arrow hold no units, and are slow to say which attributes they lack.
        is_bare = library_of(columns[0]) in ("polars", "pyarrow")
        pairs = zip(columns, itertools.repeat(None)) if is_bare else map(without_unit, columns, names)
        columns, units = zip(*pairs, strict=True)
        self._columns = list(map(_Column, columns, names))
        self.units: Units | None = units if any(units) else None
        self.shape, self.leading = (len(columns[0]), len(columns)), (len(columns[0]),)
        dtypes = {column.dtype for column in self._columns}
        self.dtype = FLOAT32 if all(map(is_float32, dtypes)) else FLOAT64
        self._kernel_dtype = dtypes.pop() if len(dtypes) == 1 and dtypes <= KERNEL_DTYPES else self.dtype
        if not all(column.pieces for column in self._columns):
            self._kernel_dtype = self.dtype  # A null needs a float.
        self._seams = sorted({seam for column in self._columns for seam in column.starts[1:-1]})
        if len(self._seams) * LONG_RUN > self.shape[0]:
            self._seams = []
        self.copies = len(columns) > _MOST_GATHERED or not all(
            column.lies_ready(self._kernel_dtype) and (self._seams or len(column.pieces) == 1)
            for column in self._columns
        )

    def seams(self, start: int, stop: int) -> Sequence[int]:
        return self._seams[bisect.bisect_right(self._seams, start) : bisect.bisect_left(self._seams, stop)]

    def read(self, start: int, stop: int) -> NDArray[Any]:
        block = np.empty((stop - start, self.shape[1]), self.dtype, order="F")
        for target, column in zip(block.T, self._columns, strict=True):
            target[:] = column.read(start, stop)
        return block

    def for_kernel(self, start: int, stop: int) -> NDArray[Any] | Columns:
        if self.shape[1] > _MOST_GATHERED:
            return self.read(start, stop)
        arrays = [
            np.require(column.read(start, stop), self._kernel_dtype, ["C", "A"]) for column in self._columns
        ]
        return Columns(arrays) if len(arrays) > 1 else arrays[0][:, None]

    def buffers(self) -> list[NDArray[Any]]:
        return [piece for column in self._columns for piece in column.pieces]


class _Column:
    """`pieces` are views of all its values, if it can give any. They begin at the rows `starts`."""

    def __init__(self, column: Any, name: str) -> None:
        self._column, self._name = _unwrapped(column), name
        self.dtype = _present_values(sliced(self._column, 0, 1))[0].dtype
        check_real(self.dtype, name)
        self.pieces = _views(self._column) if self.dtype.kind in "fiu" else []
        self.starts = list(itertools.accumulate(map(len, self.pieces), initial=0))

    def lies_ready(self, dtype: np.dtype[Any]) -> bool:
        return self.dtype == dtype and bool(self.pieces) and all(p.flags.c_contiguous for p in self.pieces)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """The values, in one of `KERNEL_DTYPES`."""
        at = bisect.bisect_right(self.starts, start) - 1
        if at < len(self.pieces) and stop <= self.starts[at + 1]:
            values, nulls = self.pieces[at][start - self.starts[at] : stop - self.starts[at]], None
        else:
            values, nulls = _present_values(sliced(self._column, start, stop))
        if nulls is None:
            return values if values.dtype in KERNEL_DTYPES else exact_float64(values, self._name, start)
        spread = np.zeros(len(nulls), values.dtype)
        spread[~nulls] = values
        return np.where(nulls, np.nan, exact_float64(spread, self._name, start))


def library_of(value: object) -> str | None:
    """Which table library `value` belongs to, found without importing any."""
    roots = (cls.__module__.partition(".")[0] for cls in type(value).__mro__)
    return next((root for root in roots if root in ("pandas", "polars", "pyarrow")), None)


def sliced(column: Any, start: int, stop: int) -> Any:
    return (column.iloc if hasattr(type(column), "iloc") else column)[start:stop]


def _unwrapped(column: Any) -> Any:
    """What a pandas column holds, if that is NumPy's or Arrow's: either is far cheaper to slice."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and not dtype.hasobject:
        return np.asarray(column)
    return column.array.__arrow_array__() if hasattr(dtype, "pyarrow_dtype") else column


def _views(column: Any) -> list[NDArray[Any]]:
    library = library_of(column)
    if library == "polars" and not column.null_count():
        return [chunk.to_numpy() for chunk in column.get_chunks()]
    if library == "pyarrow" and not column.null_count and not hasattr(column.type, "value_type"):
        return [np.asarray(chunk) for chunk in getattr(column, "chunks", [column])]
    return [column] if library is None else []


def _present_values(column: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """The values that are not null, and where the nulls are. Asking for NaN instead would round integers."""
    library = library_of(column)
    if library is None:
        return column, None
    if library == "polars" and not column.null_count():
        return column.to_numpy(), None
    # A null may stand in the dictionary of an Arrow column, where `is_null` does not look.
    if library == "pyarrow" and hasattr(column.type, "index_type"):
        column = column.cast(column.type.value_type)
    if library == "pyarrow" and not column.null_count:
        return np.asarray(column), None
    nulls = np.asarray(column.isna() if library == "pandas" else column.is_null())
    if nulls.any():
        column = getattr(
            column, {"pandas": "dropna", "polars": "drop_nulls", "pyarrow": "drop_null"}[library]
        )()
    return np.asarray(column), nulls if nulls.any() else None
