"""A file's bytes in pieces, whether it is gzipped or not, and whether it can be rewound or not."""

from __future__ import annotations

import contextlib
import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from sepcore._tables.table import TableError

PIECE_BYTES = 1 << 21
_LONGEST_SEARCH = 1 << 20


class ByteStream:
    """A file's bytes in pieces, unzipped if they are gzipped. `start` is the first piece."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name, self.piece_bytes = name, PIECE_BYTES
        self._file = self._source = file
        self._size = 0
        with contextlib.suppress(OSError):
            self._size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        self.start = file.read(1 << 16)
        self.compressed = self.start.startswith(b"\x1f\x8b")
        if self.compressed:
            self._source = gzip.GzipFile(fileobj=_Rejoined(self.start, file))  # type: ignore[assignment]
            self.start = self._read()

    def __iter__(self) -> Iterator[bytes]:
        piece = self.start if self.compressed else self.start + self._read()
        while piece:
            yield piece
            piece = self._read()

    def with_whole_characters(self, piece: bytes) -> bytes:
        """The latest piece, and as many more bytes as it takes to end between characters in any UTF."""
        grown = bytearray(piece)
        for _ in range(_LONGEST_SEARCH):
            # A table is never far from two ASCII bytes. If one is a zero, a character may have four.
            if grown[-2:].isascii() and len(grown) % (4 if 0 in grown[-2:] else 2) == 0:
                break
            if not (byte := self._read(1)):
                break
            grown += byte
        return bytes(grown)

    @contextlib.contextmanager
    def spooled(self) -> Iterator[str]:
        """Copy the bytes to a temporary file: the binary formats cannot be read in one pass."""
        with tempfile.NamedTemporaryFile(prefix="sepcore-") as copy:
            copy.writelines(self)
            copy.flush()
            yield copy.name

    def fraction_read(self) -> float | None:
        return min(1.0, self._file.tell() / self._size) if self._size else None

    def _read(self, size: int | None = None) -> bytes:
        try:
            return self._source.read(size or self.piece_bytes)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise TableError(f"{self.name}: the gzip data is cut short or damaged ({error})") from None


class _Rejoined(io.RawIOBase):
    """Bytes already read from a file that cannot be rewound, followed by the rest of it."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def read(self, size: Any = -1) -> bytes:
        return self._start.read(size) or self._rest.read(size)
