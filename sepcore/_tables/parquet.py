"""Parquet: one file, or a folder of them."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from sepcore._base.text import listed
from sepcore._tables import arrays
from sepcore._tables.folder import Part, list_folder
from sepcore._tables.stream import ByteStream
from sepcore._tables.table import MAX_COLUMNS, Block, Table, TableError, too_wide
from sepcore._tables.typed import arrow_numbers, block_rows, is_numeric, row_namer


class ParquetTable(Table):
    has_header = True
    _use_threads = True

    def __init__(self, path: str, name: str) -> None:
        self.name = name
        self._parts = list_folder(path) if os.path.isdir(path) else [Part(os.path.abspath(path), name, {})]
        with _opened(self._parts[0]) as file:
            self._first = _column_types(file, self._parts[0])
            stored = file.schema_arrow.names
        self.columns = stored + [key for key in self._parts[0].keys if key not in stored]
        self._cell_types: dict[int, pa.DataType] = {}
        if len(self.columns) > MAX_COLUMNS:
            raise too_wide(name)

    def holds_numbers(self, column: int) -> bool:
        kind = self._first[self.columns[column]]
        return is_numeric(self.cell_type(column) if pa.types.is_null(kind) else kind)

    def cell_type(self, column: int) -> pa.DataType:
        """A type that holds the column's values in every part unchanged. As a last resort, that is text."""
        if column not in self._cell_types:
            name = self.columns[column]
            kinds = [(part, types[name]) for part, types in self._types_of_parts if name in types]
            try:
                schemas = [pa.schema([(name, kind)]) for _, kind in kinds]
                common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
                exact = all(_casts_exactly(part, name, common) for part, kind in kinds if kind != common)
            except pa.ArrowException:
                exact = False
            self._cell_types[column] = common if exact else pa.string()
        return self._cell_types[column]

    @functools.cached_property
    def _types_of_parts(self) -> list[tuple[Part, dict[str, pa.DataType]]]:
        found = [(self._parts[0], self._first)]
        for part in self._parts[1:]:
            with _opened(part) as file:
                types = _column_types(file, part)
            found.append((part, self._first if types == self._first else types))
        return found

    def blocks(self, numbers: Sequence[int], cells: Sequence[int]) -> Iterator[Block]:
        wanted = {column: self.columns[column] for column in [*numbers, *cells]}
        self.find(list(wanted.values()))  # Parquet is read by name, so no name may be repeated.
        kinds = [self.cell_type(column) for column in cells]
        for done, part in enumerate(self._parts):
            with _opened(part) as file:
                start = part.first_row
                for size, stored in _batches(file, part, list(wanted.values()), self._use_threads):
                    fraction = (done + (start + size) / file.metadata.num_rows) / len(self._parts)
                    block = Block(size, [], [], row_namer(part.name, start), fraction)
                    block.numbers = [arrow_numbers(stored[wanted[i]], self, block, i) for i in numbers]
                    block.cells = [
                        _as_type(stored[wanted[i]], kind) for i, kind in zip(cells, kinds, strict=True)
                    ]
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
                    vars(tables[-1]).pop("_types_of_parts", None)  # Too large to send with every task.
                    tables[-1]._parts = [part._replace(groups=range(first_group, group), first_row=first_row)]
                    first_group, first_row, size = group, first_row + size, 0
        return tables


def _column_types(file: pq.ParquetFile, part: Part) -> dict[str, pa.DataType]:
    return dict.fromkeys(part.keys, pa.string()) | {
        field.name: _plain(field.type) for field in file.schema_arrow
    }


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type without a dictionary or a view, which few of Arrow's functions take."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    return {"string_view": pa.string(), "binary_view": pa.binary()}.get(str(kind), kind)


def _casts_exactly(part: Part, name: str, kind: pa.DataType) -> bool:
    with _opened(part) as file:
        for _, columns in _batches(file, part, [name], use_threads=False):
            cells = columns[name]
            if pa.types.is_floating(cells.type) or cells.null_count == len(cells):
                continue  # Arrow only ever widens these.
            try:
                if not cells.cast(kind).cast(cells.type).equals(cells):
                    return False
            except pa.ArrowException:
                return False
    return True


def _batches(
    file: pq.ParquetFile, part: Part, names: list[str], use_threads: bool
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
                name: _decoded(batch.column(name))
                if name in present
                else pa.repeat(arrays.text_scalar(part.keys[name]), batch.num_rows)
                for name in names
            }
            yield batch.num_rows, columns


def _decoded(cells: pa.Array) -> pa.Array:
    return cells if pa.types.is_primitive(cells.type) else _as_type(cells, _plain(cells.type))


def _as_type(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    return cells if cells.type == kind else cells.cast(kind)


@contextlib.contextmanager
def _opened(part: Part) -> Iterator[pq.ParquetFile]:
    try:
        with contextlib.ExitStack() as stack:
            path = part.path
            if part.gzipped:
                path = stack.enter_context(
                    ByteStream(stack.enter_context(open(path, "rb")), part.name).spooled()
                )
            source = stack.enter_context(pa.OSFile(os.fsencode(path)))
            # With a buffer, Arrow reads page by page instead of a whole column of a row group at once.
            yield pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = " ".join(str(error).split())
        raise TableError(f"{part.name}: this cannot be read as Parquet ({reason})") from None
