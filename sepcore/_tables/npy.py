"""NumPy's .npy files, memory-mapped."""

from __future__ import annotations

import mmap
import tokenize
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sepcore._tables import arrays
from sepcore._tables.table import MAX_COLUMNS, Block, Table, TableError, numbered_columns, too_wide
from sepcore._tables.typed import arrow_numbers, block_rows, exact_floats, row_namer


class NpyTable(Table):
    """An array of shape (N,) or (N, d), or of records. A complex column counts as two: real, imaginary."""

    def __init__(self, path: str, name: str) -> None:
        self.name = name
        try:
            self._array = array = np.lib.format.open_memmap(path, mode="r")
        except (ValueError, SyntaxError, OverflowError, tokenize.TokenError) as error:
            raise TableError(f"{name}: this .npy file is cut short, damaged or pickled ({error})") from None
        fields = array.dtype.names
        if array.ndim not in ((1,) if fields else (1, 2)) or 0 in array.shape[1:]:
            raise TableError(
                f"{name}: expected an array of shape (rows,) or (rows, columns), not {array.shape}"
            )
        if array.ndim == 2 and array.shape[1] > MAX_COLUMNS:
            raise too_wide(name)
        plain = np.asarray(array)
        stored = [plain[field] for field in fields] if fields else list(np.atleast_2d(plain.T))
        self._columns: list[np.ndarray] = []
        names = []
        for position, values in enumerate(stored):
            if values.ndim != 1 or values.dtype.kind not in "biufcSU":
                raise TableError(f"{name}: expected numbers or text, not {array.dtype}")
            parts = {"_real": values.real, "_imag": values.imag} if values.dtype.kind == "c" else {"": values}
            self._columns += parts.values()
            names += [fields[position] + suffix for suffix in parts] if fields else []
        self.columns, self.has_header = names or numbered_columns(len(self._columns)), bool(fields)

    def holds_numbers(self, column: int) -> bool:
        return self._columns[column].dtype.kind not in "SU"

    def cell_type(self, column: int) -> pa.DataType:
        return arrays.from_numpy(self._columns[column][:0]).type

    def blocks(self, numbers: Sequence[int], cells: Sequence[int]) -> Iterator[Block]:
        total, step = len(self._array), block_rows(len(self.columns))
        for start in range(0, total, step):
            stop = min(start + step, total)
            stored = [arrays.from_numpy(self._columns[column][start:stop]) for column in cells]
            block = Block(stop - start, [], stored, row_namer(self.name, start), stop / total)
            for column in numbers:
                values = self._columns[column][start:stop]
                block.numbers.append(
                    exact_floats(values, self, block, column)
                    if self.holds_numbers(column)
                    else arrow_numbers(arrays.from_numpy(values), self, block, column)
                )
            yield block
            # Pages that were read would otherwise count as this process's memory until the end.
            if hasattr(mmap, "MADV_DONTNEED") and isinstance(self._array.base, mmap.mmap):
                self._array.base.madvise(mmap.MADV_DONTNEED)
