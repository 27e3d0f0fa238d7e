"""Cut a stream of text into chunks of whole records, each of which can be parsed alone."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sepcore._tables.numbers import BLANKS
from sepcore._tables.table import MAX_COLUMNS, TableError
from sepcore._tables.text.encoding import EncodingError
from sepcore._tables.text.records import SPACES, QuoteError, Record, count_lines, is_standard, split_records

MAX_RECORD_BYTES = 16 << 20
_LIMIT = f"{MAX_RECORD_BYTES >> 20} MiB"
_MOST_FOOTER_LINES = 30
_REST_OF_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)?")


class Lines(NamedTuple):
    """Whole lines of UTF-8, the number of the first, and the number of the line after them."""

    data: bytes
    line: int
    stop: int


class Chunk(NamedTuple):
    """Whole records. Those with irregular quotes had to be split to find their end, and come as `records`."""

    data: bytes
    line: int
    stop: int
    records: list[Record] | None


def whole_lines(pieces: Iterator[bytes], name: str) -> Iterator[Lines]:
    """Regroup pieces so that each ends at a line end, and drop a byte-order mark."""
    rest, data, line = b"", b"", 1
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
            stop = line + count_lines(data)
            yield Lines(data.removeprefix(codecs.BOM_UTF8) if line == 1 else data, line, stop)
            line = stop
    except EncodingError as error:
        raise TableError(f"{name}, line {line + count_lines(rest):,}: {error}") from None
    _refuse_cut_line(data + rest, line + count_lines(rest), name)
    if rest:
        rest = rest.removeprefix(codecs.BOM_UTF8) + b"\n" * (not rest.endswith(b"\r"))
        yield Lines(rest, line, line + count_lines(rest))


def _refuse_cut_line(end: bytes, last_line: int, name: str) -> None:
    """A crash leaves zeros where the end of a file should be. Padding would end the line before it too."""
    text = end.rstrip(b"\r\n")
    if not text.endswith(b"\0"):
        return
    start = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    kept, is_padded = text[start:].strip(b"\0\x1a "), text[:start].rstrip(b"\r\n").endswith(b"\0")
    if kept and not is_padded and (text == end or kept[-1:].isdigit()):
        line = last_line - count_lines(end[len(text) :])
        raise TableError(
            f"{name}, line {line:,}: the line breaks off in zero bytes, so the file is cut short"
        )


def whole_records(lines: Iterator[Lines], delimiter: str, name: str) -> Iterator[Chunk]:
    """Regroup lines so that no chunk ends inside a quoted cell."""
    rest, unfinished = b"", None
    for data, line, stop in lines:
        if unfinished:
            if len(rest) > MAX_RECORD_BYTES:
                raise TableError(f"{unfinished} within the limit of {_LIMIT}")
            data, line, unfinished = rest + data, unfinished.record.line, None
        if is_standard(data, delimiter[0]):
            yield Chunk(_single_spaced(data) if delimiter == SPACES else data, line, stop, None)
            continue
        text, records = data.decode(), []
        try:
            for record in split_records(text, delimiter, name, line):
                records.append(record)
        except QuoteError as error:
            if not error.is_open:
                raise
            rest, unfinished = text[error.record.start :].encode(), error
        yield Chunk(data, line, stop, records)
    if unfinished:
        raise unfinished


def records_of(chunk: Chunk, delimiter: str, name: str) -> Iterable[Record]:
    if chunk.records is not None:
        return chunk.records
    return split_records(chunk.data.decode(), delimiter, name, chunk.line)


def split_tail(
    chunk: Chunk, delimiter: str, name: str, is_footer: Callable[[Record], bool]
) -> tuple[Chunk | None, Chunk | None]:
    """The chunk up to its last row, and the empty records and footers after that. Either may be None."""
    for footers, (cut, record) in enumerate(_filled_from_the_end(chunk, delimiter, name)):  # noqa: B007
        if record is None or footers == _MOST_FOOTER_LINES or not is_footer(record):
            break
        # A word that starts other lines too, such as the class "average", is no footer.
        if _lines_starting_with(chunk, record.cells[0], delimiter) > 1 and record.cells[0]:
            break
    else:
        return None, chunk
    if chunk.records is not None:
        head, tail = chunk.records[:cut], chunk.records[cut:]
        return chunk._replace(records=head), chunk._replace(data=b"", records=tail) if tail else None
    if cut == len(chunk.data):
        return chunk, None
    line = chunk.stop - count_lines(chunk.data[cut:])
    return Chunk(chunk.data[:cut], chunk.line, line, None), Chunk(chunk.data[cut:], line, chunk.stop, None)


def _lines_starting_with(chunk: Chunk, cell: str, delimiter: str) -> int:
    if chunk.records is not None:
        return sum(len(record.cells) > 1 and record.cells[0] == cell for record in chunk.records)
    pattern = rf'(?:^|[\r\n])[ "]*{re.escape(cell)}[ "]*{re.escape(delimiter[0])}'
    return len(re.findall(pattern.encode(), chunk.data))


def _filled_from_the_end(chunk: Chunk, delimiter: str, name: str) -> Iterator[tuple[int, Record | None]]:
    """Where each record that is not empty ends, in bytes or in records. One of several lines is None."""
    if chunk.records is not None:
        for stop in range(len(chunk.records), 0, -1):
            if any(chunk.records[stop - 1].cells):
                yield stop, chunk.records[stop - 1]
        return
    data, empty, start = chunk.data, (BLANKS + delimiter).encode("ascii", "ignore"), len(chunk.data)
    while end := len(data[:start].rstrip(empty)):
        start = data.rfind(b"\n", 0, end) + 1
        start = max(start, data.rfind(b"\r", start, end) + 1)
        stop = _REST_OF_LINE.match(data, end).end()  # type: ignore[union-attr]
        line = data[start:stop]
        is_whole = line.count(b'"') % 2 == 0 and line.count(delimiter[0].encode()) < MAX_COLUMNS
        record = next(split_records(line.decode(), delimiter, name)) if is_whole else None
        # Empty cells in quotes were written on purpose, and stay among the rows.
        yield stop, record if record and any(record.cells) else None


# In what follows, the quotes are standard, so a byte is inside quotes if an odd number came before it.


def empty_lines(chunk: Chunk) -> np.ndarray:
    """The numbers of the chunk's empty lines, apart from those in a quoted cell."""
    codes = np.frombuffer(b"\n" + chunk.data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    return chunk.line + np.flatnonzero((np.diff(ends) == 1) & ~in_quotes(codes)[ends[1:]])


def without_quoted_text(chunk: Chunk) -> Chunk:
    """The same rows and columns, with a quoted cell's every byte replaced by a letter."""
    codes = np.frombuffer(chunk.data, np.uint8)
    hidden = in_quotes(codes) & (codes != ord('"'))
    return chunk._replace(data=np.where(hidden, np.uint8(ord("x")), codes).tobytes())


def _single_spaced(data: bytes) -> bytes:
    """One space between cells, and none at the ends of a line."""
    codes = np.frombuffer(b"\n" + data, np.uint8)
    # First go the spaces that follow a space or a line end, then those that are left before a line end.
    for side in (1, -1):
        spaces = codes == ord(" ")
        gaps = spaces | (codes == ord("\n")) | (codes == ord("\r"))
        spare = spaces & np.roll(gaps, side)
        if spare.any():
            codes = codes[~spare | in_quotes(codes) if b'"' in data else ~spare]
    return codes[1:].tobytes()


def in_quotes(codes: np.ndarray) -> np.ndarray:
    return np.logical_xor.accumulate(codes == ord('"'))
