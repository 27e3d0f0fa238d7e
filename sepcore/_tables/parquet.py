"""Parquet: one file, or a folder of them."""

from __future__ import annotations

import contextlib
import copy
import os
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sepcore._base.text import listed
from sepcore._tables import arrays
from sepcore._tables.table import MAX_COLUMNS, Block, Table, TableError, too_wide
from sepcore._tables.typed import arrow_numbers, block_rows, is_numeric, row_namer


class _Part(NamedTuple):
    """A file, or some of its row groups, with the columns that its key=value folders stand for."""

    path: str
    name: str
    keys: dict[str, str]
    groups: range | None = None
    first_row: int = 0


class ParquetTable(Table):
    has_header = True
    _use_threads = True

    def __init__(self, path: str, name: str) -> None:
        self.name = name
        self._parts = _list_folder(path) if os.path.isdir(path) else [_Part(os.path.abspath(path), name, {})]
        with _opened(self._parts[0]) as file:
            schema = file.schema_arrow
        keys = [key for key in self._parts[0].keys if key not in schema.names]
        self.columns = schema.names + keys
        self._types = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in schema.types]
        self._types += [pa.string()] * len(keys)
        if len(self.columns) > MAX_COLUMNS:
            raise too_wide(name)

    def holds_numbers(self, column: int) -> bool:
        return is_numeric(self._types[column])

    def cell_type(self, column: int) -> pa.DataType:
        return self._types[column]

    def blocks(self, numbers: Sequence[int], cells: Sequence[int]) -> Iterator[Block]:
        wanted = {column: self.columns[column] for column in [*numbers, *cells]}
        self.find(list(wanted.values()))  # Parquet is read by name, so no name may be repeated.
        for done, part in enumerate(self._parts):
            with _opened(part) as file:
                start = part.first_row
                for size, stored in _batches(file, part, list(wanted.values()), self._use_threads):
                    fraction = (done + (start + size) / file.metadata.num_rows) / len(self._parts)
                    block = Block(size, [], [], row_namer(part.name, start), fraction)
                    block.numbers = [arrow_numbers(stored[wanted[i]], self, block, i) for i in numbers]
                    block.cells = [_as_type(stored[wanted[i]], self._types[i]) for i in cells]
                    start += size
                    yield block

    def split(self, rows: int) -> list[ParquetTable]:
        """Consecutive tables of whole row groups, each of about `rows` rows or one group, for one thread."""
        tables = []
        for part in self._parts:
            with _opened(part) as file:
                sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
            first_group = first_row = size = 0
            for group, group_size in enumerate(sizes, 1):
                size += group_size
                if size >= rows or group == len(sizes):
                    tables.append(copy.copy(self))
                    tables[-1]._use_threads = False
                    tables[-1]._parts = [part._replace(groups=range(first_group, group), first_row=first_row)]
                    first_group, first_row, size = group, first_row + size, 0
        return tables


def _batches(
    file: pq.ParquetFile, part: _Part, names: list[str], use_threads: bool
) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    present = set(file.schema_arrow.names)
    if absent := [name for name in names if name not in present and name not in part.keys]:
        raise TableError(f"{part.name}: no column {listed(absent)}, which the folder's first file has")
    stored = [name for name in names if name in present]
    groups = range(file.num_row_groups) if part.groups is None else part.groups
    # One reader over the whole file would hold on to the buffers of the row groups that it has finished.
    for group in groups:
        for batch in file.iter_batches(block_rows(len(names)), [group], stored, use_threads):
            columns = {
                name: batch.column(name)
                if name in present
                else pa.repeat(arrays.text_scalar(part.keys[name]), batch.num_rows)
                for name in names
            }
            yield batch.num_rows, {name: _decoded(cells) for name, cells in columns.items()}


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def _as_type(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    return cells if cells.type == kind else cells.cast(kind)


@contextlib.contextmanager
def _opened(part: _Part) -> Iterator[pq.ParquetFile]:
    try:
        with pa.OSFile(os.fsencode(part.path)) as source:
            # With a buffer, Arrow reads page by page instead of a whole column of a row group at once.
            yield pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = " ".join(str(error).split())
        raise TableError(f"{part.name}: this cannot be read as Parquet ({reason})") from None


def _list_folder(folder: str) -> list[_Part]:
    """The data files under `folder`, with part-2 before part-10. Names that start with _ or . are no data."""

    def fail(error: OSError) -> None:
        raise error

    parts = []
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(("_", "."))]
        steps = [step.partition("=") for step in os.path.relpath(parent, folder).split(os.sep)]
        keys = {key: urllib.parse.unquote(value) for key, equals, value in steps if equals}
        keys = {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in keys.items()}
        paths = [os.path.join(parent, name) for name in files if not name.startswith(("_", "."))]
        parts += [_Part(os.path.abspath(path), path, keys) for path in paths if _is_parquet(path)]
    if not parts:
        raise TableError(f"{folder}: the folder holds no Parquet files")
    return sorted(parts, key=lambda part: _natural_order(part.name))


def _is_parquet(path: str) -> bool:
    if path.lower().endswith((".parquet", ".pq", ".parq")):
        return True
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def _natural_order(name: str) -> tuple[list[str | int], str]:
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(re.split("([0-9]+)", name))], name
