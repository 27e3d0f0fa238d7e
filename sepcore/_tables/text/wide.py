"""A chunk with very many columns, parsed as one. Arrow's parser spends kilobytes on each column."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sepcore._tables import arrays
from sepcore._tables.numbers import plain_numbers, trimmed
from sepcore._tables.text.chunks import in_quotes


def parse_wide(
    data: bytes, delimiter: str, fields: int, types: dict[int, pa.DataType], decimal: str
) -> dict[int, pa.Array] | None:
    """The columns as text or plain numbers. None if a row lacks `fields` cells, or a number fails."""
    cells = _all_cells(data, delimiter, fields)
    if cells is None:
        return None
    n_rows, text = len(cells) // fields, pa.string()
    columns: dict[int, pa.Array] = {}
    for as_text in (True, False):
        wanted = [column for column, kind in types.items() if column < fields and (kind == text) == as_text]
        places = np.array(wanted, np.int32)[:, None] + np.arange(0, len(cells), fields, dtype=np.int32)
        chosen = cells.take(arrays.from_numpy(places.reshape(-1)))
        if not as_text:
            if (values := plain_numbers(trimmed(chosen), decimal)) is None:
                return None
            chosen = arrays.from_numpy(values)
        columns |= {column: chosen.slice(at * n_rows, n_rows) for at, column in enumerate(wanted)}
    return columns


def _all_cells(data: bytes, delimiter: str, fields: int) -> pa.Array | None:
    codes = np.frombuffer(data, np.uint8).copy()
    outside = ~in_quotes(codes) if b'"' in data else True
    between, ends = (
        (codes == ord(delimiter)) & outside,
        (codes == ord("\n" if b"\n" in data else "\r")) & outside,
    )
    counts = np.diff(np.searchsorted(np.flatnonzero(between), np.flatnonzero(ends)), prepend=0)
    if (counts != fields - 1).any():
        return None
    codes[between] = ord("\n")
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(codes),
            pyarrow.csv.ReadOptions(column_names=["cell"], block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types={"cell": pa.string()}, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return arrays.whole(table.column(0)) if 0 < table.num_rows == fields * len(counts) else None
