"""Open a table, whatever its name: the format is told from the first bytes."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

from sepcore._tables.npy import NpyTable
from sepcore._tables.stream import ByteStream
from sepcore._tables.table import Hints, Table, TableError

_PARQUET = b"PAR1"
_NPY = b"\x93NUMPY"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MATLAB = "a .mat file; save the table as CSV (writematrix) or Parquet (parquetwrite)"
_UNREADABLE = {
    b"\xfd7zXZ": "compressed with xz; decompress it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; decompress it, or use gzip",
    b"BZh91AY": "compressed with bzip2; decompress it, or use gzip",
    b"ARROW1\0": "an Arrow IPC file; save the table as Parquet",
    b"\x89HDF": "an HDF5 file; save the table as Parquet, CSV or .npy",
    b"MATLAB 5.0 MAT": _MATLAB,
    b"MATLAB 7.3 MAT": _MATLAB,
    b"TDSm": "a TDMS file; save the table as Parquet, CSV or .npy",
    b"SQLite format 3\0": "an SQLite database; save the table as Parquet or CSV",
}


@contextlib.contextmanager
def open_table(path: str, hints: Hints) -> Iterator[Table]:
    """Open a file, a folder of Parquet files or, for "-", standard input."""
    if path != "-" and os.path.isdir(path):
        yield _parquet(path, path)
        return
    name = "standard input" if path == "-" else path
    if path == "-" and sys.stdin is None:
        raise TableError("standard input is closed")
    with contextlib.ExitStack() as stack:
        file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        stream = ByteStream(file, name)
        for signature, kind in _UNREADABLE.items():
            if stream.start.startswith(signature):
                raise TableError(f"{name}: this is binary, {kind}")
        # A Parquet file goes on with a Thrift structure; a header that starts "PAR1," does not.
        is_parquet = stream.start.startswith(_PARQUET) and stream.start[4:5] in b"\x15\x26\0"
        if not is_parquet and not stream.start.startswith((_NPY, *_WORKBOOKS)):
            if path.lower().endswith((".parquet", ".pq", ".npy")):
                raise TableError(f"{name}: this is not a {os.path.splitext(path)[1]} file, or it is damaged")
            from sepcore._tables.text.delimited import DelimitedTable

            yield DelimitedTable(stream, hints)
            return
        if path == "-" or stream.compressed or not file.seekable():
            path = stack.enter_context(stream.spooled())
        if stream.start.startswith(_WORKBOOKS):
            from sepcore._tables.workbook.sheet import open_sheet

            yield stack.enter_context(open_sheet(path, name, hints))
        else:
            yield _parquet(path, name) if is_parquet else NpyTable(path, name)


def _parquet(path: str, name: str) -> Table:
    from sepcore._tables.parquet import ParquetTable

    return ParquetTable(path, name)
