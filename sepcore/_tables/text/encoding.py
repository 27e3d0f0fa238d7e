"""From a file's bytes to pieces of UTF-8."""

from __future__ import annotations

import codecs
import math
import warnings
from collections.abc import Iterator

from sepcore._base.extras import require
from sepcore._tables.stream import ByteStream

# charset-normalizer favours the reading that looks most like prose, which a table is not. Showing it one
# character leaves it only to ask what decodes, UTF-8 first. It tries utf_16 and utf_32 only after a mark.
_NARROW = {
    "cp_isolation": ["utf_8", "utf_16", "utf_32", "cp1252"],
    "steps": 1,
    "chunk_size": 1,
    "preemptive_behaviour": False,
}
# UTF-16 may decode in either byte order, so there its ranking is needed.
_WIDE = {"cp_isolation": ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]}


class EncodingError(Exception):
    """Bytes that are not text. They stand directly after the last piece that was yielded."""


def utf8_pieces(stream: ByteStream, encoding: str | None) -> Iterator[bytes]:
    """Yield the stream as UTF-8. With no `encoding`, the first piece that is not plain ASCII decides."""
    wide = 0 in stream.start[:16]  # UTF-16 and UTF-32 pad with zeros, and so may pass for ASCII.
    pieces = iter(stream)
    decoder = None
    for piece in pieces:
        if encoding is None:
            if piece.isascii() and not wide:
                yield piece
                continue
            # A piece may end inside a character, so it is judged up to a place where none is split.
            size, piece = len(piece), piece + next(pieces, b"")
            ends = (end for end in range(size + -size % 4, len(piece), 4) if piece[end - 2 : end].isascii())
            text = piece[: next(ends, len(piece) - len(piece) % 2 * wide)]
            from_bytes = require("charset_normalizer", "cli").from_bytes
            best = from_bytes(text, threshold=math.inf, **(_WIDE if wide else _NARROW)).best()
            encoding = codecs.lookup(best.encoding).name if best else "utf-8"  # Decoding finds the bad line.
            if encoding == "cp1252":
                assumed = "is not UTF-8, and is read as Windows-1252; --encoding names another"
                warnings.warn(f"{stream.name} {assumed}", stacklevel=1)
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
