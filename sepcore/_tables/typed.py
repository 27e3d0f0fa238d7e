"""Columns that already have a type, as Parquet and .npy files store them, read as numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from sepcore._base.checks import exact_float64
from sepcore._tables import arrays
from sepcore._tables.notation import as_written
from sepcore._tables.numbers import BLANKS, Numbers, read_numbers
from sepcore._tables.table import Block, Table

# Rows in a block: few enough that one stays in cache from reading to writing.
_BLOCK_ROWS = 1 << 17
_BLOCK_BYTES = 1 << 24
# Each column of a block has a fixed cost, about that of this many cells, so a wide table gets larger blocks.
_FEWEST_ROWS = 512
_LARGEST_BLOCK_BYTES = 1 << 25
# Every whole number of so many digits is a float64.
_EXACT_DIGITS = 15


def block_rows(row_bytes: float) -> int:
    row_bytes = max(row_bytes, 1)
    fewest = min(_FEWEST_ROWS, _LARGEST_BLOCK_BYTES // row_bytes)
    return int(max(1, fewest, min(_BLOCK_ROWS, _BLOCK_BYTES // row_bytes)))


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
    if pa.types.is_decimal(cells.type):
        return _exact_decimals(cells, table, block, column)
    if arrays.is_text(cells.type):
        import pyarrow.compute as pc

        texts = pc.utf8_trim(cells.cast(pa.string()), BLANKS)
        # Nothing here says whether a comma would be a decimal mark, so a cell with one stays text.
        bare = pc.replace_substring(table.notations.bare(column, texts), ",", ";")
        return as_written(read_numbers(bare, "."), texts)
    return Numbers(np.full(len(cells), np.nan), (int(arrays.is_valid(cells).argmax()), f"<{cells.type}>"))


def _exact_decimals(cells: pa.Array, table: Table, block: Block, column: int) -> Numbers:
    if cells.type.scale or cells.type.precision > _EXACT_DIGITS:
        for value in cells.unique().drop_null().to_pylist():
            if float(value) != value:
                cause = f"float64 cannot hold the decimal {value} exactly; store the column as doubles"
                raise table.fault(block, cells.to_pylist().index(value), column, cause)
    return read_numbers(cells.cast(pa.string()), ".")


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
