"""From a file's bytes to pieces of UTF-8."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Callable, Iterator

from sepcore._base.extras import require
from sepcore._tables.stream import ByteStream

# charset-normalizer prefers what reads like prose, which a table does not. With one character to judge, it
# only asks what decodes, UTF-8 first. It tries utf_16 and utf_32 only after a byte-order mark.
_NARROW = {"cp_isolation": ["utf_8", "utf_16", "utf_32", "cp1252"], "steps": 1, "chunk_size": 1}
# Nearly any bytes decode as UTF-16, in either order, so these are for text whose digits come with zeros.
_WIDE = {"cp_isolation": ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]}


class EncodingError(Exception):
    """Bytes that are not text. They stand directly after the last piece that was yielded."""


def utf8_pieces(stream: ByteStream, encoding: str | None, assume: Callable[[str], None]) -> Iterator[bytes]:
    """Yield the stream as UTF-8. With no `encoding`, the first piece that is not plain ASCII decides."""
    start = stream.start[:4096]
    wide = abs(start[0::2].count(0) - start[1::2].count(0)) > len(start) / 8
    decoder = None
    for piece in stream:
        if encoding is None:
            if piece.isascii() and not wide:
                yield piece
                continue
            piece = stream.with_whole_characters(piece)
            from_bytes = require("charset_normalizer", "cli").from_bytes
            options = _WIDE if wide else _NARROW
            best = from_bytes(piece, threshold=math.inf, preemptive_behaviour=False, **options).best()
            if best is None:
                yield re.split(b"[\x80-\xff]", piece, maxsplit=1)[0]  # So that the error has its line.
                raise EncodingError(
                    "this is not utf-8, utf-16, utf-32 or cp1252; if it is text, name its --encoding, "
                    "and if it is binary, convert it to .npy, CSV or Parquet"
                )
            encoding = codecs.lookup(best.encoding).name
            if encoding == "cp1252":
                assume(f"{stream.name} is not UTF-8, and is read as Windows-1252; --encoding names another")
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
