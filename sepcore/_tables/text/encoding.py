"""From a file's bytes to pieces of UTF-8."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator

from sepcore._base.extras import require
from sepcore._tables.stream import ByteStream

# Given more candidates, chardet takes a lone é for Cyrillic or Chinese about half the time.
_CANDIDATES = ["ascii", "cp1252", "utf-8", "utf-8-sig"]
_CANDIDATES += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]


class EncodingError(Exception):
    """Bytes that are not text. They stand directly after the last piece that was yielded."""


def utf8_pieces(stream: ByteStream, encoding: str | None, assume: Callable[[str], None]) -> Iterator[bytes]:
    """Yield the stream as UTF-8. With no `encoding`, the first piece that is not plain ASCII decides."""
    pieces = iter(stream)
    for piece in pieces:
        if encoding or not piece.isascii() or b"\0" in piece:
            break
        yield piece
    else:
        return
    if not encoding:
        piece += next(pieces, b"")  # It may have ended inside its only character beyond ASCII.
        found = require("chardet", "cli").detect(piece, max_bytes=len(piece), include_encodings=_CANDIDATES)
        encoding = codecs.lookup(found["encoding"] or "utf-8").name.replace("ascii", "utf-8")
        if encoding == "cp1252":
            assume(f"{stream.name} is not UTF-8, and is read as Windows-1252; --encoding names another")
    decoder = codecs.getincrementaldecoder(encoding)()
    while piece:
        yield from _transcoded(decoder, piece, encoding)
        piece = next(pieces, b"")
    yield from _transcoded(decoder, b"", encoding)


def _transcoded(decoder: codecs.IncrementalDecoder, piece: bytes, encoding: str) -> Iterator[bytes]:
    state = decoder.getstate()
    try:
        yield decoder.decode(piece, final=not piece).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # What comes before the fault gives it its line.
            decoder.setstate(state)
            decoder.errors = "ignore"
            yield decoder.decode(piece[: max(0, len(piece) - len(error.object) + error.start)]).encode()
        raise EncodingError(f"the text is not valid {encoding}; name its encoding with --encoding") from None
