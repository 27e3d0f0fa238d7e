"""Parquet: one file, or a folder of them."""

from __future__ import annotations

import contextlib
import copy
import json
import os
from collections.abc import Iterator, Sequence

import pyarrow as pa

from sepcore._base.once import cached_property
from sepcore._base.text import listed
from sepcore._tables import arrays
from sepcore._tables.folder import Part, list_folder
from sepcore._tables.notation import notation_of
from sepcore._tables.numbers import BLANKS, is_missing, is_number
from sepcore._tables.parquet_batches import ParquetFile, plain_type
from sepcore._tables.stream import ByteStream, Stamp
from sepcore._tables.table import MAX_COLUMNS, Block, Table, TableError, too_wide
from sepcore._tables.typed import arrow_numbers, is_numeric, row_namer

# The rows that show whether a column of text holds numbers.
_JUDGED_ROWS = 100
# The times that 64 bits of nanoseconds hold, in milliseconds since 1970.
_LATEST_MILLISECOND = 2**63 // 10**6 - 1


class ParquetTable(Table):
    _use_threads = True

    def __init__(self, path: str, name: str) -> None:
        is_folder = os.path.isdir(path)
        self._parts = (
            list_folder(path) if is_folder else [Part(os.path.abspath(path), name, {}, Stamp.of(path))]
        )
        with _opened(self._parts[0]) as file:
            self._first = _column_types(file, self._parts[0])
            schema = file.schema_arrow
            self._int96 = {leaf.path for leaf in file.schema if leaf.physical_type == "INT96"}
        stored = schema.names
        super().__init__(name, stored + [key for key in self._parts[0].keys if key not in stored], True)
        if len(self.columns) > MAX_COLUMNS:
            raise too_wide(name)
        index = _pandas_index(schema)
        self.index_columns = {column for column, key in enumerate(stored) if key in index}
        self._foreign = {
            column: kind for column, field in enumerate(schema) if (kind := _foreign_type(field))
        }
        self._cell_types: dict[int, pa.DataType] = {}

    def holds_numbers(self, column: int) -> bool:
        kind = self._first[self.columns[column]]
        return column not in self._foreign and is_numeric(
            self.cell_type(column) if pa.types.is_null(kind) else kind
        )

    def may_hold_numbers(self, column: int) -> bool:
        name = self.columns[column]
        if not arrays.is_text(self._first[name]):
            return self.holds_numbers(column)
        with _opened(self._parts[0]) as file:
            batch = next(_batches(file, self._parts[0], [name], False, _JUDGED_ROWS), None)
        cells = [cell.strip(BLANKS) for cell in batch[1][name].drop_null().to_pylist()] if batch else []
        cells = [cell for cell in cells if not is_missing(cell)]
        return not cells or any(map(is_number, cells)) or notation_of(cells) is not None

    def cell_type(self, column: int) -> pa.DataType:
        """A type that holds the column's values in every part unchanged. As a last resort, that is text."""
        if column not in self._cell_types:
            name = self.columns[column]
            self._refuse_what_would_change(column)
            kinds = [(part, types[name]) for part, types in self._types_of_parts if name in types]
            try:
                schemas = [pa.schema([(name, kind)]) for _, kind in kinds]
                common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
                exact = all(_casts_exactly(part, name, common) for part, kind in kinds if kind != common)
            except pa.ArrowException:
                exact = False
            self._cell_types[column] = common if exact else pa.string()
        return self._cell_types[column]

    def _refuse_what_would_change(self, column: int) -> None:
        name = self.columns[column]
        if kind := self._foreign.get(column):
            raise TableError(
                f"{self.name}, column {name!r}: a {kind} cannot be read; store it as text or numbers"
            )
        for part in self._parts if name in self._int96 else ():
            with _opened(part, coerce_int96_timestamp_unit="ms") as file:
                for _, columns in _batches(file, part, [name], use_threads=False):
                    times = columns[name].drop_null().cast(pa.timestamp("ms"), safe=False).view(pa.int64())
                    if abs(arrays.to_numpy(times)).max(initial=0) > _LATEST_MILLISECOND:
                        raise TableError(
                            f"{part.name}, column {name!r}: an INT96 time outside the years 1678 to 2261 "
                            "cannot be kept; store the column in microseconds"
                        )

    @cached_property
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
        for column in self._foreign.keys() & numbers:
            self._refuse_what_would_change(column)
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


def _column_types(file: ParquetFile, part: Part) -> dict[str, pa.DataType]:
    return dict.fromkeys(part.keys, pa.string()) | {
        field.name: plain_type(field.type) for field in file.schema_arrow
    }


def _pandas_index(schema: pa.Schema) -> list[object]:
    try:
        return list(json.loads((schema.metadata or {})[b"pandas"])["index_columns"])
    except (KeyError, TypeError, ValueError):
        return []


def _foreign_type(field: pa.Field) -> str | None:
    """The name of another library's type, such as pandas.period, whose stored numbers mean something else."""
    name = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    name = getattr(field.type, "extension_name", name)
    return name if name and not name.startswith("arrow.") else None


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
    file: ParquetFile, part: Part, names: list[str], use_threads: bool, most_rows: int = 2**31
) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    present = set(file.schema_arrow.names)
    if absent := [name for name in names if name not in present and name not in part.keys]:
        raise TableError(f"{part.name}: no column {listed(absent)}, which the folder's first file has")
    stored = [name for name in names if name in present]
    groups = range(file.num_row_groups) if part.groups is None else part.groups
    for size, cells in file.batches(groups, stored, use_threads, most_rows):
        columns = {name: _repeated(part.keys[name], size) for name in names if name not in present}
        yield size, columns | dict(zip(stored, cells, strict=True))


def _repeated(key: str | None, size: int) -> pa.Array:
    return pa.nulls(size, pa.string()) if key is None else pa.repeat(arrays.text_scalar(key), size)


def _as_type(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    return cells if cells.type == kind else cells.cast(kind)


@contextlib.contextmanager
def _opened(part: Part, **options: str) -> Iterator[ParquetFile]:
    try:
        with contextlib.ExitStack() as stack:
            path, file = part.path, stack.enter_context(open(part.path, "rb"))
            # This also runs after an error, which a change of the file explains best.
            stack.callback(part.stamp.check, file.fileno(), part.name)
            if part.gzipped:
                path = stack.enter_context(ByteStream(file, part.name).spooled())
            yield ParquetFile(stack.enter_context(pa.OSFile(os.fsencode(path))), **options)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = " ".join(str(error).split())
        raise TableError(f"{part.name}: this cannot be read as Parquet ({reason})") from None
