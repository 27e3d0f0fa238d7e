"""Cut a stream of text into chunks of whole records, each of which can be parsed alone."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from sepcore._tables.table import TableError
from sepcore._tables.text.encoding import EncodingError
from sepcore._tables.text.records import QuoteError, Record, count_lines, is_standard, split_records

MAX_RECORD_BYTES = 16 << 20
_LIMIT = f"{MAX_RECORD_BYTES >> 20} MiB"


class Lines(NamedTuple):
    """Whole lines of UTF-8, and the number of the first."""

    data: bytes
    line: int


class Chunk(NamedTuple):
    """Whole records. Those with irregular quotes had to be split to find their end, and come as `records`."""

    data: bytes
    line: int
    records: list[Record] | None


def whole_lines(pieces: Iterator[bytes], name: str) -> Iterator[Lines]:
    """Regroup pieces so that each ends at a line end, and drop a byte-order mark."""
    rest, line = b"", 1
    try:
        for piece in pieces:
            # A final carriage return may be the first half of a Windows line end.
            end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
            first_end = min(
                (at for at in (piece.find(b"\n"), piece.find(b"\r")) if at >= 0), default=len(piece)
            )
            if len(rest) + first_end > MAX_RECORD_BYTES:
                raise TableError(f"{name}, line {line:,}: the line is longer than the limit of {_LIMIT}")
            if not end:
                rest += piece
                continue
            data, rest = rest + memoryview(piece)[:end], piece[end:]
            yield Lines(data.removeprefix(codecs.BOM_UTF8) if line == 1 else data, line)
            line += count_lines(data)
    except EncodingError as error:
        raise TableError(f"{name}, line {line + count_lines(rest):,}: {error}") from None
    if rest:
        yield Lines(rest.removeprefix(codecs.BOM_UTF8), line)


def whole_records(lines: Iterator[Lines], delimiter: str, name: str) -> Iterator[Chunk]:
    """Regroup lines so that no chunk ends inside a quoted cell."""
    rest, unfinished = b"", None
    for data, line in lines:
        if unfinished:
            if len(rest) > MAX_RECORD_BYTES:
                raise TableError(f"{unfinished} within the limit of {_LIMIT}")
            data, line, unfinished = rest + data, unfinished.record.line, None
        if is_standard(data, delimiter):
            yield Chunk(data, line, None)
            continue
        text, records = data.decode(), []
        try:
            for record in split_records(text, delimiter, name, line):
                records.append(record)
        except QuoteError as error:
            if not error.is_open:
                raise
            rest, unfinished = text[error.record.start :].encode(), error
        yield Chunk(data, line, records)
    if unfinished:
        raise unfinished
