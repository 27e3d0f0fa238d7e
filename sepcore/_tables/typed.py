"""Columns that already have a type, as Parquet and .npy files store them, read as numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from sepcore._base.checks import exact_float64
from sepcore._tables import arrays
from sepcore._tables.numbers import BLANKS, read_numbers
from sepcore._tables.table import Block, Numbers, Table

# Rows in a block: few enough that one stays in cache from reading to writing.
_BLOCK_ROWS = 1 << 17
_BLOCK_CELLS = 1 << 21
# Each column of a block has a fixed cost, which is about that of this many cells.
_FEWEST_ROWS = 512


def block_rows(width: int) -> int:
    return max(_FEWEST_ROWS, min(_BLOCK_ROWS, _BLOCK_CELLS // max(1, width)))


def is_numeric(kind: pa.DataType) -> bool:
    types = pa.types
    return (
        types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind) or types.is_boolean(kind)
    )


def arrow_numbers(cells: pa.Array, table: Table, block: Block, column: int) -> Numbers:
    if pa.types.is_floating(cells.type):
        return Numbers(arrays.to_floats(cells))
    if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        values = arrays.to_numpy(cells)
        if not cells.null_count:
            return exact_floats(values, table, block, column)
        valid = arrays.is_valid(cells)
        return Numbers(np.where(valid, exact_floats(values * valid, table, block, column).values, np.nan))
    if cells.null_count == len(cells):
        return Numbers(np.full(len(cells), np.nan))
    if arrays.is_text(cells.type) or pa.types.is_decimal(cells.type):
        import pyarrow.compute as pc

        texts = pc.utf8_trim(cells.cast(pa.string()), BLANKS)
        # Nothing here says whether a comma would be a decimal mark, so a cell with one stays text.
        numbers = read_numbers(pc.replace_substring(texts, ",", ";"), ".")
        if numbers.first_text:
            row, _ = numbers.first_text
            numbers.first_text = (row, texts[row].as_py())
        return numbers
    return Numbers(np.full(len(cells), np.nan), (int(arrays.is_valid(cells).argmax()), f"<{cells.type}>"))


def exact_floats(values: np.ndarray, table: Table, block: Block, column: int) -> Numbers:
    """Real numbers that float64 holds. One that it would round is an error: that might change its cell."""
    if values.dtype.kind == "f" and values.itemsize <= 8:
        return Numbers(values)
    if values.dtype.kind != "f" and max(-int(values.min(initial=0)), int(values.max(initial=0))) <= 2**53:
        return Numbers(values)
    try:
        return Numbers(exact_float64(values, table.name))
    except ValueError:
        with np.errstate(over="ignore"):
            row = next(i for i, value in enumerate(values.tolist()) if value == value != float(value))
        raise table.fault(block, row, column, f"float64 cannot hold {values[row]!s} exactly") from None


def row_namer(name: str, start: int) -> Callable[[int], str]:
    """Names the rows of a block that begins `start` rows into a file, counting from 1."""
    return lambda row: f"{name}, row {start + row + 1:,}"
