"""The rows of a Parquet row group, in batches whose memory is bounded whatever the columns hold."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from sepcore._tables.typed import block_rows

# With a buffer, Arrow reads page by page instead of a whole column of a row group at once.
_BY_PAGE = {"buffer_size": 1 << 16, "pre_buffer": False}
# Where so much text is stored for one row group, the mean length says too little about the longest runs.
_MUCH_TEXT_BYTES, _ROWS_OF_MUCH_TEXT = 1 << 26, 1024
# The reader of a column holds a page, packed and unpacked, and a dictionary. Writers give each about 1 MB.
_LEAST_READER_BYTES, _MOST_READER_BYTES = 1 << 14, 3 << 20
_ALL_READERS_BYTES = 192 << 20


class ParquetFile(pq.ParquetFile):
    def __init__(self, source: pa.NativeFile, **options: str) -> None:
        super().__init__(source, page_checksum_verification=True, **_BY_PAGE, **options)
        self._source = source
        self._top_names = [path[0] for path in self.reader.column_paths]

    def batches(
        self, groups: range, names: list[str], use_threads: bool, most_rows: int
    ) -> Iterator[tuple[int, list[pa.Array]]]:
        """The number of rows of each batch, and its columns, without dictionaries."""
        wanted, schema = set(names), self.schema
        leaves = [at for at, name in enumerate(self._top_names) if name in wanted]
        uneven = [at for at in leaves if _varies_in_size(schema.column(at))]
        # One reader over the whole file would hold on to the buffers of the row groups that it has finished.
        for group in groups:
            stored = self.metadata.row_group(group)
            size = min(most_rows, self._rows_at_once(group, uneven, 8 * len(names)))
            reader_bytes = min(3 * stored.total_byte_size // max(len(names), 1), _MOST_READER_BYTES)
            step = _ALL_READERS_BYTES // (reader_bytes + _LEAST_READER_BYTES)
            readers = [
                self._read(size, group, names[start : start + step], use_threads)
                for start in range(0, max(len(names), 1), step)
            ]
            rows_left = stored.num_rows
            for parts in _in_turns(readers) if len(readers) > 1 else zip(*readers, strict=True):
                rows_left -= len(parts[0])
                yield len(parts[0]), [cells for part in parts for cells in part.columns]
            if rows_left:
                raise pa.ArrowInvalid("a row group lacks some of its rows")

    def _read(self, size: int, group: int, names: list[str], use_threads: bool) -> Iterator[pa.RecordBatch]:
        for batch in self.iter_batches(size, [group], names, use_threads):
            if batch.schema.names != names:  # A name such as a.b may also select a field of the column a.
                batch = batch.select(names)
            is_plain = all(map(pa.types.is_primitive, batch.schema.types))
            yield batch if is_plain else pa.record_batch([*map(_decoded, batch.columns)], names=names)

    def _rows_at_once(self, group: int, uneven: list[int], row_bytes: float) -> int:
        """How many rows make a block. Text may be far longer in memory than on disk."""
        rows, most = self.metadata.row_group(group), 2**31
        for leaf in uneven if rows.num_rows else ():
            chunk = rows.column(leaf)
            mean = chunk.total_uncompressed_size / max(chunk.num_values, 1)
            value_bytes = max(8, mean, self.schema.column(leaf).length)
            if chunk.has_dictionary_page and chunk.physical_type == "BYTE_ARRAY":
                value_bytes = max(value_bytes, self._longest_in_dictionary(group, leaf))
            if chunk.total_uncompressed_size > _MUCH_TEXT_BYTES or "DELTA_BYTE_ARRAY" in chunk.encodings:
                most = _ROWS_OF_MUCH_TEXT
            row_bytes += value_bytes * chunk.num_values / rows.num_rows
        return min(most, block_rows(row_bytes))

    def _longest_in_dictionary(self, group: int, leaf: int) -> int:
        """A reader that keeps the dictionary gives all of it with the first row."""
        import pyarrow.compute as pc

        path = self.schema.column(leaf).path
        probe = pq.ParquetFile(self._source, metadata=self.metadata, read_dictionary=[path], **_BY_PAGE)
        cells = next(probe.iter_batches(1, [group], self._top_names[leaf : leaf + 1], False))[0]
        longest, nested = 0, [cells]
        while nested:
            kind = (cells := nested.pop()).type
            if pa.types.is_dictionary(kind):
                longest = max(longest, pc.max(pc.binary_length(cells.dictionary)).as_py() or 0)
            elif pa.types.is_nested(kind):
                nested += cells.flatten() if pa.types.is_struct(kind) else [cells.values]
        return longest


def _in_turns(readers: list[Iterator[pa.RecordBatch]]) -> Iterator[list[pa.RecordBatch]]:
    """Like zip, but each reader runs to its end, into a temporary file, before the next starts."""
    with tempfile.TemporaryFile() as file:
        saved = [
            [(batch.schema, file.tell(), file.write(batch.serialize())) for batch in reader]
            for reader in readers
        ]
        for places in zip(*saved, strict=True):
            batches = []
            for schema, start, size in places:
                file.seek(start)
                batches.append(pa.ipc.read_record_batch(pa.py_buffer(file.read(size)), schema))
            yield batches


def _varies_in_size(leaf: pq.ColumnSchema) -> bool:
    return leaf.max_repetition_level > 0 or leaf.physical_type.endswith("BYTE_ARRAY")


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type without a dictionary or a view, which few of Arrow's functions take."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    return {"string_view": pa.string(), "binary_view": pa.binary()}.get(str(kind), kind)


def _decoded(cells: pa.Array) -> pa.Array:
    return cells if (kind := plain_type(cells.type)) == cells.type else cells.cast(kind)
