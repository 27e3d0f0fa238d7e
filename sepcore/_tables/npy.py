"""NumPy's .npy files, memory-mapped."""

from __future__ import annotations

import itertools
import mmap
import tokenize
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sepcore._tables import arrays
from sepcore._tables.table import MAX_COLUMNS, Block, Table, TableError, numbered_columns, too_wide
from sepcore._tables.typed import arrow_numbers, block_rows, exact_floats, row_namer

_NUMBERS = "biuf"
# Room for the names of as many fields as a table may have columns.
_HEADER_BYTES = 40 * MAX_COLUMNS


class NpyTable(Table):
    """An array of shape (N,) or (N, d), or of records. A complex column counts as two: real, imaginary."""

    def __init__(self, path: str, name: str) -> None:
        self.name = name
        try:
            self._array = array = np.lib.format.open_memmap(path, mode="r", max_header_size=_HEADER_BYTES)
        except (ValueError, SyntaxError, OverflowError, tokenize.TokenError) as error:
            raise TableError(f"{name}: this .npy file is cut short, damaged or pickled ({error})") from None
        fields = array.dtype.names
        if array.ndim not in ((1,) if fields else (1, 2)) or 0 in array.shape[1:]:
            raise TableError(
                f"{name}: expected an array of shape (rows,) or (rows, columns), not {array.shape}"
            )
        if array.dtype.kind not in _NUMBERS + "cSU" and not fields:
            raise TableError(f"{name}: expected numbers or text, not {array.dtype}")
        found = list(itertools.islice(_columns(np.asarray(array), ""), MAX_COLUMNS + 1))
        if len(found) > MAX_COLUMNS:
            raise too_wide(name)
        self._columns, self.has_header = [values for _, values in found], bool(fields)
        self.columns = [field for field, _ in found] if fields else numbered_columns(len(found))

    def holds_numbers(self, column: int) -> bool:
        return self._columns[column].dtype.kind in _NUMBERS

    def cell_type(self, column: int) -> pa.DataType:
        return _cells(self._columns[column][:0]).type

    def blocks(self, numbers: Sequence[int], cells: Sequence[int]) -> Iterator[Block]:
        total, step = len(self._array), block_rows(len(self.columns))
        for start in range(0, total, step):
            stop = min(start + step, total)
            stored = [_cells(self._columns[column][start:stop]) for column in cells]
            block = Block(stop - start, [], stored, row_namer(self.name, start), stop / total)
            for column in numbers:
                values = self._columns[column][start:stop]
                block.numbers.append(
                    exact_floats(values, self, block, column)
                    if self.holds_numbers(column)
                    else arrow_numbers(_cells(values), self, block, column)
                )
            yield block
            # Pages that were read would otherwise count as this process's memory until the end.
            if hasattr(mmap, "MADV_DONTNEED") and isinstance(self._array.base, mmap.mmap):
                self._array.base.madvise(mmap.MADV_DONTNEED)


def _columns(values: np.ndarray, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The plain columns that `values` is made of, named as Python would reach them: z.real, iq[0]."""
    if values.ndim > 1:
        for index in range(values.shape[1]):
            yield from _columns(values[:, index], f"{name}[{index}]")
    elif values.dtype.names:
        for field in values.dtype.names:
            yield from _columns(values[field], f"{name}.{field}" if name else field)
    elif values.dtype.kind == "c":
        yield from [(f"{name}.real", values.real), (f"{name}.imag", values.imag)]
    else:
        yield name, values


def _cells(values: np.ndarray) -> pa.Array:
    """Dates, durations and raw bytes become text."""
    return (
        arrays.from_numpy(values)
        if values.dtype.kind in _NUMBERS + "SU"
        else arrays.from_texts(map(str, values))
    )
