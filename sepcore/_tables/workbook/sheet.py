"""One sheet of a workbook as a table. Its cells are laid out and read by the rules of a text file."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import os
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Generator, Iterator
from typing import Any

import pyarrow as pa

from sepcore._base.extras import require
from sepcore._base.text import Note, listed
from sepcore._tables import arrays
from sepcore._tables.numbers import BLANKS
from sepcore._tables.table import Hints, TableError
from sepcore._tables.text.chunks import Chunk
from sepcore._tables.text.dialect import lay_out, refuse_numbered_header
from sepcore._tables.text.record_table import RecordTable
from sepcore._tables.text.records import Record

MAX_CELLS = 5_000_000
MAX_UNPACKED_BYTES = 1 << 29
MAX_MEMORY_BYTES = 1 << 30
_CHUNK_CELLS = 1 << 17
_ERROR_CELL = re.compile(rb' r="[A-Z]+([0-9]{1,7})"[^<>]{0,80} t="e"')
_XML_PIECE_BYTES, _LONGEST_TAG = 1 << 20, 128
# The main part of .xlsx, .xlsb and .ods.
_WORKBOOK_PARTS = ("workbook.xml", "workbook.bin", "content.xml")


class _Fraction(str):
    """The text of a stored number. Its point is a decimal mark, whatever the cells of text use."""

    __slots__ = ()

    def without_point(self) -> str:
        digits, _, exponent = self.partition("e")
        whole, _, places = digits.partition(".")
        return f"{whole}{places}e{int(exponent or 0) - len(places)}" if places else self


class SheetTable(RecordTable):
    _line, _empty_row = "row", "empty"

    def __init__(self, name: str, records: Iterator[Record], hints: Hints) -> None:
        sample, records = itertools.tee(record for record in records if record.line > hints.skip_lines)
        dialect = lay_out(sample, "\t", hints)
        if not dialect.columns:
            raise TableError(f"{name}: the sheet is empty")
        refuse_numbered_header(dialect, hints, f"{name}, row")
        if dialect.header:  # A remark beside the table is a column with no name.
            unnamed = [""] * (len(dialect.header.cells) - len(dialect.columns))
            dialect = dataclasses.replace(dialect, columns=dialect.columns + unnamed)
        super().__init__(name, dialect, hints)
        start = [dialect.header, *dialect.units][-1].line + 1 if dialect.header else dialect.rows[0].line
        self._pass_units(range(dialect.header.line + 1 if dialect.header else start, start))
        self._records = (record for record in records if record.line >= start)

    def _chunks(self) -> Iterator[Chunk]:
        while records := [*itertools.islice(self._records, max(1, _CHUNK_CELLS // len(self.columns)))]:
            yield Chunk(b"", records[0].line, records[-1].line + 1, records)

    def _number_texts(self, rows: list[Record], column: int) -> pa.Array:
        cells = (row.cells[column] for row in rows)
        return arrays.from_texts(
            [cell.without_point() if type(cell) is _Fraction else cell for cell in cells]
        )


@contextlib.contextmanager
def open_sheet(path: str, name: str, hints: Hints) -> Iterator[SheetTable]:
    """The sheet that `hints` names, or else the only one that holds data."""
    _check_archive(path, name)
    require("python_calamine", "workbooks")
    with contextlib.closing(_extracted(path, name, hints.sheet)) as messages:
        choice = next(messages)
        if "limit exceeded" in choice.get("error", ""):  # Calamine's own, which is far above ours.
            raise _too_large(name, f"a sheet spans more cells than the limit of {MAX_CELLS:,}")
        if "error" in choice:
            raise TableError(f"{name}: this is no sound .xlsx, .xls or .ods workbook ({choice['error']})")
        names, found = choice["names"], choice["found"]
        if len(found) > 1:
            raise TableError(
                f"{name}: the sheets {listed(found, 100)} could hold the data; choose one with --sheet"
            )
        if not found:
            raise TableError(f"{name}: no sheet {hints.sheet!r}; its sheets are {listed(names, 100)}")
        place = f"{name}, sheet {found[0]!r}" if len(names) > 1 else name
        if choice["cells"] > MAX_CELLS:
            raise _too_large(
                place, f"the sheet spans {choice['cells']:,} cells, past the limit of {MAX_CELLS:,}"
            )
        rows: Iterator[tuple[int, list[Any]]] = enumerate(
            itertools.chain.from_iterable(messages), choice["first_row"]
        )
        failed = functools.cache(lambda: _rows_with_errors(path))
        # Calamine gives an error such as #DIV/0! as an empty cell, but a row of errors is no empty row.
        rows = ((at, ["#N/A"] * len(row) if {*row} == {""} and at in failed() else row) for at, row in rows)
        yield SheetTable(place, itertools.starmap(_record, rows), hints)
    if len(names) > 1 and hints.sheet is None:
        others = listed(other for other in names if other != found[0])
        warnings.warn(f"{name}: read the sheet {found[0]!r}, and passed over {others}", Note, stacklevel=1)


def _record(number: int, row: list[Any]) -> Record:
    cells, padded = [], {}
    for value in row:
        if type(value) is float:
            cells.append(str(int(value)) if value.is_integer() and abs(value) < 1e16 else _Fraction(value))
        else:
            cells.append((text := str(value)).strip(BLANKS))
            if cells[-1] != text:
                padded[len(cells) - 1] = text
    return Record(number, 0, 0, cells if len(cells) > 1 or any(cells) else [], padded)


def _rows_with_errors(path: str) -> set[int]:
    """The numbers of the rows that have an error on any sheet of an .xlsx file."""
    rows: set[int] = set()
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        for part in (name for name in archive.namelist() if re.search(r"worksheets/[^/]*\.xml$", name)):
            with archive.open(part) as xml:
                piece = b""
                while more := xml.read(_XML_PIECE_BYTES):
                    piece = piece[-_LONGEST_TAG:] + more
                    rows.update(map(int, _ERROR_CELL.findall(piece)) if b't="e"' in piece else ())
    return rows


def _check_archive(path: str, name: str) -> None:
    if not zipfile.is_zipfile(path):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return  # An .xls file may merely contain an archive. Calamine names any damage.
    if (size := sum(entry.file_size for entry in entries)) > MAX_UNPACKED_BYTES:
        raise _too_large(
            name, f"it unpacks to {size >> 20:,} MiB, past the limit of {MAX_UNPACKED_BYTES >> 20}"
        )
    is_archive = bool(entries) and min(entry.header_offset for entry in entries) == 0
    if is_archive and not any(entry.filename.lower().endswith(_WORKBOOK_PARTS) for entry in entries):
        raise TableError(f"{name}: this is a ZIP archive, such as an .npz file, and no workbook; unpack it")


def _too_large(place: str, cause: str) -> TableError:
    return TableError(f"{place}: {cause}; delete stray cells far from the table, or save it as CSV")


def _extracted(path: str, name: str, sheet: str | None) -> Generator[Any, None, None]:
    """What extract.py writes."""
    program = os.path.join(os.path.dirname(__file__), "extract.py")
    command = [sys.executable, program, path, str(MAX_CELLS), str(MAX_MEMORY_BYTES), *filter(None, [sheet])]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout
        try:
            while (message := pickle.load(process.stdout)) is not None:
                yield message
        except (EOFError, pickle.UnpicklingError):
            process.wait()
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip()
            if "memory" in said.lower():
                raise _too_large(
                    name, f"reading it takes over {MAX_MEMORY_BYTES >> 30} GiB of memory"
                ) from None
            reason = said.rpartition("\n")[2] or f"status {process.returncode}"
            raise TableError(f"{name}: the workbook cannot be read ({reason:.200})") from None
        finally:
            process.kill()
