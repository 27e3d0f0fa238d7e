"""NumPy's .npy files. They are read, not mapped: the map of a file that has shrunk kills its process."""

from __future__ import annotations

import itertools
import tokenize
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from sepcore._tables import arrays
from sepcore._tables.stream import Stamp
from sepcore._tables.table import MAX_COLUMNS, Block, Table, TableError, numbered_columns, too_wide
from sepcore._tables.typed import arrow_numbers, block_rows, exact_floats, row_namer

_NUMBERS = "biuf"
# Room for the names of as many fields as a table may have columns.
_HEADER_BYTES = 40 * MAX_COLUMNS


class NpyTable(Table):
    """An array of shape (N,) or (N, d), or of records. A complex column counts as two: real, imaginary."""

    def __init__(self, path: str, name: str) -> None:
        self._path, self._stamp = path, Stamp.of(path)
        try:
            # NumPy has no other public reader for every version of the header.
            array = np.lib.format.open_memmap(path, mode="r", max_header_size=_HEADER_BYTES)
        # Windows reports a map that is longer than its file as an OSError.
        except (ValueError, SyntaxError, OverflowError, tokenize.TokenError, OSError) as error:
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
        super().__init__(
            name, [field for field, _ in found] if fields else numbered_columns(len(found)), bool(fields)
        )
        self._types = [values.dtype for _, values in found]
        self._dtype, self._shape, self._offset = array.dtype, array.shape, array.offset
        self._by_column = not array.flags.c_contiguous

    def holds_numbers(self, column: int) -> bool:
        return self._types[column].kind in _NUMBERS

    def cell_type(self, column: int) -> pa.DataType:
        return _cells(np.empty(0, self._types[column])).type

    def blocks(self, numbers: Sequence[int], cells: Sequence[int]) -> Iterator[Block]:
        total = self._shape[0]
        step = block_rows(sum(max(8, dtype.itemsize) for dtype in self._types))
        with open(self._path, "rb") as file:
            for start in range(0, total, step):
                stop = min(start + step, total)
                columns = [values for _, values in _columns(self._read(file, start, stop), "")]
                block = Block(stop - start, [], [], row_namer(self.name, start), stop / total)
                block.cells = [self._kept(columns[column], block, column) for column in cells]
                block.numbers = [
                    exact_floats(columns[column], self, block, column)
                    if self.holds_numbers(column)
                    else arrow_numbers(_cells(columns[column], "replace"), self, block, column)
                    for column in numbers
                ]
                yield block

    def _read(self, file: BinaryIO, start: int, stop: int) -> np.ndarray:
        rows = np.empty((stop - start, *self._shape[1:]), self._dtype, "F" if self._by_column else "C")
        for at, run in enumerate(rows.T if self._by_column else [rows]):
            file.seek(self._offset + (at * self._shape[0] + start) * (run.nbytes // len(run)))
            if file.readinto(run.reshape(-1).view(np.uint8)) < run.nbytes:  # type: ignore[attr-defined]
                raise TableError(f"{self.name}: the file shrank while it was read")
        self._stamp.check(file.fileno(), self.name)
        return rows

    def _kept(self, values: np.ndarray, block: Block, column: int) -> pa.Array:
        try:
            return _cells(values)
        except (UnicodeDecodeError, UnicodeEncodeError) as error:
            row = values.tolist().index(error.object)
            raise self.fault(block, row, column, f"{error.object!a:.40} is not UTF-8 text") from None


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


def _cells(values: np.ndarray, errors: str = "strict") -> pa.Array:
    """Dates, durations, raw bytes and long doubles, for which Arrow has no exact type, become text."""
    if values.dtype.kind in _NUMBERS and values.itemsize <= 8:
        return arrays.from_numpy(values)
    if values.dtype.kind == "S":
        return arrays.from_texts(cell.decode(errors=errors) for cell in values.tolist())
    return arrays.from_texts(values.tolist() if values.dtype.kind == "U" else map(str, values), errors)
