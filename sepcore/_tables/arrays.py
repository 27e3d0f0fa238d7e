"""Between Arrow and NumPy, through buffers.

`pyarrow.array` and `to_numpy` import pandas where it is installed, which takes as long as reading ten
million rows of Parquet.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from sepcore._base.text import label_text

_DTYPES = {pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, "?bBhHiIqQefd")}


def from_texts(texts: Iterable[str], errors: str = "backslashreplace") -> pa.Array:
    encoded = [text.encode(errors=errors) for text in texts]
    offsets = np.zeros(len(encoded) + 1, np.int32)
    np.cumsum([len(text) for text in encoded], out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def text_scalar(text: str) -> pa.Scalar:
    return from_texts([text])[0]


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """An Arrow array of `values`, null where `valid` is False. Only numbers and booleans can have nulls."""
    if values.dtype.kind in "SUO":
        return from_texts(map(label_text, values.tolist()))
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.dtype.kind == "f" and values.itemsize not in (4, 8):
        values = values.astype(np.float64)
    data = _bitmap(values) if values.dtype.kind == "b" else pa.py_buffer(values.view(np.uint8))
    buffers = [None if valid is None else _bitmap(valid), data]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(array: pa.Array) -> np.ndarray:
    """A view of an array of numbers, or a copy of one of booleans. Null slots hold anything."""
    dtype = _DTYPES[array.type.id]
    if dtype.kind == "b":
        return _bits(array, 1)
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def to_floats(array: pa.Array) -> np.ndarray:
    """An array of floats, with NaN for null."""
    values = to_numpy(array)
    return np.where(is_valid(array), values, np.nan) if array.null_count else values


def is_valid(array: pa.Array) -> np.ndarray:
    return _bits(array, 0) if array.null_count else np.ones(len(array), bool)


def text_bytes(array: pa.Array) -> memoryview:
    """The texts of a string array, end to end."""
    if len(array) == 0:
        return memoryview(b"")
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int32, len(array) + 1, array.offset * 4)
    return memoryview(data or b"")[ends[0] : ends[-1]]


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)


def is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def _bitmap(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _bits(array: pa.Array, buffer: int) -> np.ndarray:
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)
    return np.unpackbits(packed, count=array.offset + len(array), bitorder="little")[array.offset :].view(
        bool
    )
