"""A file's bytes in pieces, whether it is gzipped or not, and whether it can be rewound or not."""

from __future__ import annotations

import contextlib
import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from sepcore._tables.table import TableError

PIECE_BYTES = 1 << 21


class Stamp(NamedTuple):
    """What tells that a file has changed."""

    size: int
    modified: int

    @classmethod
    def of(cls, file: int | str) -> Stamp:
        status = os.stat(file)
        return cls(status.st_size, status.st_mtime_ns)

    def check(self, descriptor: int, name: str, may_grow: bool = False) -> None:
        """Refuse an open file that is no longer the one stamped. With `may_grow`, a longer one passes."""
        now = Stamp.of(descriptor)
        if now != self and not (may_grow and now.size > self.size):
            change = "shrank" if now.size < self.size else "changed"
            raise TableError(f"{name}: the file {change} while it was read")


class ByteStream:
    """A file's bytes in pieces, unzipped if they are gzipped. `start` is the first piece."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name, self.piece_bytes = name, PIECE_BYTES
        self._file = self._source = file
        self._stamp = None
        with contextlib.suppress(OSError):
            self._stamp = Stamp.of(file.fileno()) if file.seekable() else None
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

    @contextlib.contextmanager
    def spooled(self) -> Iterator[str]:
        """Copy the bytes to a temporary file: the binary formats cannot be read in one pass."""
        with tempfile.TemporaryDirectory(prefix="sepcore-") as folder:
            with open(path := os.path.join(folder, "input"), "wb") as copy:
                copy.writelines(self)
            yield path

    def fraction_read(self) -> float | None:
        return min(1.0, self._file.tell() / self._stamp.size) if self._stamp and self._stamp.size else None

    def _read(self) -> bytes:
        try:
            return self._source.read(self.piece_bytes)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise TableError(f"{self.name}: the gzip data is cut short or damaged ({error})") from None
        except OSError as error:  # Or else it would pass for a failure to write the output.
            raise TableError(f"{self.name}: {error.strerror or error}") from None
        finally:
            # A logger may go on writing at the end. Devices, which state no size, have nothing to compare.
            if self._stamp and self._stamp.size:
                self._stamp.check(self._file.fileno(), self.name, may_grow=True)


class _Rejoined(io.RawIOBase):
    """Bytes already read from a file that cannot be rewound, followed by the rest of it."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def read(self, size: Any = -1) -> bytes:
        return self._start.read(size) or self._rest.read(size)
