"""The parts of a Parquet folder. Every other file is named as passed over, bar the writers' own markers."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from sepcore._base.text import Note, counted, listed
from sepcore._tables.stream import ByteStream, Stamp
from sepcore._tables.table import TableError

# These keep deleted and rewritten rows in their files. Only their logs say which files count.
_TABLE_FORMATS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|\.DS_Store|\..*\.crc")


class Part(NamedTuple):
    """A file, or some of its row groups, with the columns that its key=value folders stand for."""

    path: str
    name: str
    keys: dict[str, str | None]
    stamp: Stamp
    gzipped: bool = False
    groups: range | None = None
    first_row: int = 0


def list_folder(folder: str) -> list[Part]:
    """The data files under `folder`, with part-2 before part-10."""

    def fail(error: OSError) -> None:
        raise error

    root = Path(folder).resolve()
    while "=" in root.name or root.name == "data":  # The folder may be a piece of a table.
        _refuse_table_formats(root := root.parent, folder)
    parts, passed, seen = [], [], set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        relative = os.path.relpath(parent, folder)
        if os.path.realpath(parent) in seen or (relative != "." and _is_hidden(os.path.basename(parent))):
            passed.append(relative + os.sep)
            folders.clear()
            continue
        seen.add(os.path.realpath(parent))
        folders.sort(key=lambda name: os.path.islink(os.path.join(parent, name)))
        _refuse_table_formats(Path(parent), folder)
        steps = [step.partition("=") for step in relative.split(os.sep)]
        keys = {unquote(key): _key_value(value) for key, equals, value in steps if equals}
        for name in files:
            path = os.path.join(parent, name)
            if not name.startswith(("_", ".")) and (part := _as_part(path, keys)):
                parts.append(part)
            elif not _MARKER.fullmatch(name):
                passed.append(os.path.relpath(path, folder))
    if not parts:
        raise TableError(
            f"{folder}: the folder holds no Parquet files; for other files, pass {os.path.join(folder, '*')}"
        )
    if passed:
        names = f"{counted(len(passed), 'name')} passed over: {listed(sorted(passed), 100)}"
        warnings.warn(f"{folder}: not Parquet, hidden or linked twice; {names}", Note, stacklevel=1)
    return sorted(parts, key=lambda part: _natural_order(part.name))


def _key_value(text: str) -> str | None:
    return None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)


def _is_hidden(folder: str) -> bool:
    return folder.startswith(("_", ".")) and "=" not in folder


def _refuse_table_formats(place: Path, folder: str) -> None:
    for pattern, kind in _TABLE_FORMATS.items():
        if any(place.glob(pattern)):
            raise TableError(
                f"{folder}: this is {kind} table, whose files may hold deleted rows; "
                "export it as plain Parquet with its own library"
            )


def _as_part(path: str, keys: dict[str, str | None]) -> Part | None:
    named = path.lower().removesuffix(".gz").endswith((".parquet", ".pq", ".parq"))
    if not named and not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        stream = ByteStream(file, path)
    is_parquet = named or stream.start.startswith(b"PAR1")
    return Part(os.path.abspath(path), path, keys, Stamp.of(path), stream.compressed) if is_parquet else None


def _natural_order(name: str) -> tuple[list[str | int], str]:
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(re.split("([0-9]+)", name))], name
