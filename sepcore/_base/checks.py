"""Turns what users pass into float64 without changing a value, or says why that cannot be done."""

from __future__ import annotations

import itertools
import math
import numbers
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.limits import MAX_CELLS, check_limit
from sepcore._base.units import unit_of

FloatArray = NDArray[np.float64]
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

_EXACT_INTEGERS = 2.0**53
# Items that can have neither a mask nor a unit. NumPy itself warns of a masked number in an inner list.
_BARE = frozenset({bool, int, float, complex, str, bytes, list, tuple, np.ndarray, *np.sctypeDict.values()})


def listed_out(values: Any, name: str) -> Any:
    """An iterator, which can be read only once, as a list. Anything else is returned as it is."""
    if not isinstance(values, Iterator):
        return values
    most = MAX_CELLS + 1  # The boundaries of as many cells as there may be.
    items = list(itertools.islice(values, most + 1))
    check_limit(len(items), most, f"items of {name}")
    return items


def computed(values: Any) -> Any:
    """What a Dask collection stands for. Its own conversion to an array would drop masks and names."""
    # Nothing can be a collection unless Dask has been imported.
    dask = sys.modules.get("dask")
    return values.compute() if dask and dask.is_dask_collection(values) else values


def plain_array(values: Any, name: str) -> NDArray[Any]:
    """``np.asarray(values)``, except that masked cells are an error and physical units give a warning."""
    if type(values) is np.ndarray:
        return values
    array, unit = array_and_unit(values, name)
    if unit:
        advice = "convert it to the unit that the model is in, and pass the bare numbers"
        warnings.warn(f"{name} has the unit {unit!r}, which is dropped; {advice}", stacklevel=2)
    return array


def array_and_unit(values: Any, name: str) -> tuple[NDArray[Any], str | None]:
    values = computed(values)
    unit = check_unmasked(values, name)
    try:
        array = np.asanyarray(_magnitude(values) if unit else values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; expected rows of equal length") from error
    if array is not values and type(array) is not np.ndarray:  # A wrapper has handed over what it holds.
        unit = check_unmasked(array, name) or unit
    return np.asarray(array), unit


def _magnitude(values: Any) -> Any:
    if isinstance(values, (list, tuple)):
        return [_magnitude(item) for item in values]
    return getattr(values, "magnitude", getattr(values, "value", values))


def check_unmasked(values: Any, name: str) -> str | None:
    """Refuse masked cells in `values` or in its items. Returns the physical unit that it saw, if any."""
    if isinstance(values, (list, tuple)):
        if _BARE.issuperset(map(type, values)):
            return None
        units = {check_unmasked(item, name) for item in values if type(item) not in _BARE} - {None}
        if len(units) > 1:
            raise ValueError(f"{name} mixes the units {sorted(map(str, units))}; convert it to one")
        return units.pop() if units else None
    # In pandas, any attribute may be a row or a column.
    mask = None if hasattr(values, "iloc") else getattr(values, "mask", None)
    if isinstance(mask, (np.ndarray, np.bool_)) and mask.dtype == bool and mask.any():
        raise ValueError(f"{name} has masked cells; expected plain values, such as {name}.filled(...) gives")
    return unit_of(values)


def as_array(values: Any, name: str) -> NDArray[Any]:
    """`values` as an array: not copied if it is one, and with no number rounded if it is not."""
    if hasattr(values, "toarray") or hasattr(values, "todense"):
        raise TypeError(f"{name} is a sparse matrix; expected a dense array, such as {name}.toarray()")
    array = plain_array(values, name)
    # NumPy rounds the large integers of a list that also holds floats.
    if isinstance(values, (list, tuple)) and array.dtype == np.float64:
        return np.array(values, dtype=object) if (np.abs(array) >= _EXACT_INTEGERS).any() else array
    return array


def without_unit(values: Any, name: str) -> tuple[Any, str | None]:
    """The bare numbers of a quantity, and its unit. Anything else is returned as it is."""
    if hasattr(values, "iloc"):
        unit = unit_of(values)
        return (values.array.quantity.magnitude if unit else values), unit
    # A wrapper, such as an xarray, may hold a quantity.
    held = getattr(values, "data", values) if hasattr(values, "coords") else values
    quantity = next((it for it in (values, held) if check_unmasked(it, name)), None)
    return (values, None) if quantity is None else array_and_unit(quantity, name)


def is_float32(dtype: np.dtype[Any]) -> bool:
    return dtype.char in "fF"


def check_real(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biufO":
        found = "text" if dtype.kind in "UST" else f"dtype {dtype}"
        raise TypeError(f"{name} holds {found}; expected real numbers")


def exact_float64(array: NDArray[Any], name: str, first_row: int = 0) -> FloatArray:
    """A float64 copy of `array` with the very same values. `first_row` shifts the row in messages."""
    if array.dtype is FLOAT64:
        return array.astype(FLOAT64)
    check_real(array.dtype, name)
    if array.dtype == object:
        return _from_objects(array, name, first_row)
    with np.errstate(all="ignore"):
        converted = array.astype(np.float64)
        if array.dtype.kind == "f" and array.itemsize > 8:
            changed = (converted != array) & ~np.isnan(array)
        elif array.dtype.kind in "iu" and array.itemsize == 8:
            # The largest integers round up to a float that their type cannot hold.
            changed = (converted.astype(array.dtype) != array) | (converted >= np.iinfo(array.dtype).max)
        else:
            return converted
    if changed.any():
        index = first_index(changed)
        raise _inexact(array[index], position(name, index, first_row))
    return converted


def _is_real(value: object) -> bool:
    # A Decimal is a Number but not Complex. Naming it would add its import to every start.
    return isinstance(
        value, numbers.Real if isinstance(value, numbers.Complex) else (numbers.Number, np.bool_)
    )


def _from_objects(array: NDArray[Any], name: str, first_row: int) -> FloatArray:
    converted = np.empty(array.shape)
    for index, value in np.ndenumerate(array):
        if not _is_real(value):
            raise TypeError(f"{position(name, index, first_row)} is {value!r:.60}; expected a real number")
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if number != (int(value) if isinstance(value, np.integer) else value) and not math.isnan(number):
            raise _inexact(value, position(name, index, first_row))
        converted[index] = number
    return converted


def _inexact(value: object, where: str) -> ValueError:
    return ValueError(
        f"{where} is {value!s:.60}, which float64 cannot hold exactly; "
        "round it yourself with .astype(float), or subtract an offset first"
    )


def first_index(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def position(name: str, index: tuple[int, ...], first_row: int = 0) -> str:
    """For example ``X[3, 1]``."""
    if not index:
        return name
    return f"{name}[{', '.join(map(str, (index[0] + first_row, *index[1:])))}]"


def check_finite(
    array: FloatArray, name: str, first_row: int = 0, columns: Sequence[str] | None = None
) -> None:
    if np.count_nonzero(finite := np.isfinite(array)) < finite.size:
        index = first_index(~finite)
        column = f" in the column {columns[index[-1]]!r:.60}" if columns else ""
        raise ValueError(
            f"{position(name, index, first_row)} is {array[index]}{column}; expected a finite number"
        )


def positive_number(value: Any, name: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} is {value!r:.60}; expected a positive number")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} is {value}; expected a positive, finite number")
    return float(value)


def whole_number(value: Any, name: str, least: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} is {value!r:.60}; expected an integer")
    if int(value) < least:
        raise ValueError(f"{name} is {value}; expected at least {least}")
    return int(value)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Make an array that we own read-only; the view that is returned cannot be made writable again."""
    array = array if (flags := array.flags).c_contiguous and flags.owndata else array.copy()
    array.setflags(write=False)
    return array.view()
