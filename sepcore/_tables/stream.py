"""From a file to pieces of UTF-8: decompression and encodings."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import os
import re
import warnings
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from sepcore._tables.table import TableError

PIECE_BYTES = 1 << 21

# UTF-32 comes first: its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Western words have no such runs of accents; Cyrillic, Greek and East Asian code pages are made of them.
_NOT_WESTERN = re.compile(rb"[\x80-\x9f\xa1-\xff]{4}|[\x81\x8d\x8f\x90\x9d]")


class EncodingError(Exception):
    """Bytes that are not text. They stand directly after the last piece that was yielded."""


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

    def fraction_read(self) -> float | None:
        return min(1.0, self._file.tell() / self._size) if self._size else None

    def _read(self) -> bytes:
        try:
            return self._source.read(self.piece_bytes)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise TableError(f"{self.name}: the gzip data is cut short or damaged ({error})") from None


class _Rejoined(io.RawIOBase):
    """Bytes already read from a file that cannot be rewound, followed by the rest of it."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def read(self, size: Any = -1) -> bytes:
        return self._start.read(size) or self._rest.read(size)


def utf8_pieces(stream: ByteStream, encoding: str | None) -> Iterator[bytes]:
    """Yield the stream as UTF-8. With no mark or `encoding`, the first piece beyond ASCII decides."""
    encoding = encoding or _declared_encoding(stream.start)
    pieces = iter(stream)
    decoder = None
    for piece in pieces:
        if encoding is None:
            if piece.isascii():
                yield piece
                continue
            if max(piece[-3:]) >= 0x80:  # The piece may end inside a character.
                piece += next(pieces, b"")
            encoding = _guess_encoding(piece)
            if encoding == "cp1252":
                warnings.warn(
                    f"{stream.name} is not UTF-8, and is read as Windows-1252; --encoding names another",
                    stacklevel=1,
                )
        decoder = decoder or codecs.getincrementaldecoder(encoding)()
        yield from _transcoded(decoder, piece, encoding)
    if decoder and encoding:
        yield from _transcoded(decoder, b"", encoding)


def _transcoded(decoder: codecs.IncrementalDecoder, piece: bytes, encoding: str) -> Iterator[bytes]:
    state = decoder.getstate()
    try:
        yield decoder.decode(piece, final=not piece).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            decoder.setstate(state)
            decoder.errors = "ignore"
            yield decoder.decode(piece[: max(0, len(piece) - len(error.object) + error.start)]).encode()
        raise EncodingError(f"the text is not valid {encoding}; name its encoding with --encoding") from None


def _declared_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    # Digits and separators in UTF-16 have a zero in every other byte.
    even, odd = start[0:4096:2], start[1:4096:2]
    for zeros, others, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if zeros.count(0) > len(zeros) / 3 and others.count(0) < len(others) / 10:
            return encoding
    return None


def _guess_encoding(piece: bytes) -> str:
    """Windows-1252 if nothing is more likely. Otherwise UTF-8, which reports what it cannot read."""
    has_utf8 = not piece.decode(errors="ignore").isascii()
    return "utf-8" if has_utf8 or _NOT_WESTERN.search(piece) else "cp1252"
