"""A program that reads a workbook, and writes the rows of one sheet to standard output as pickles.

    python extract.py PATH MOST_CELLS MOST_BYTES [SHEET]

Calamine fills the rectangle around a sheet's cells, and aborts the process if memory runs out. Two cells in
opposite corners of a 2 kB file ask for 550 GB. So it runs here, under a cap on memory, and imports nothing of
sepcore's. The first pickle is a dict that describes the choice of sheet; lists of rows follow, and then None.
"""

from __future__ import annotations

import contextlib
import itertools
import pickle
import re
import sys
from typing import Any

_JUDGED_ROWS = 2000
_BATCH_CELLS = 1 << 17
_NUMBER = re.compile(r"\s*[-+−]?[0-9]+([.,\s'][0-9]{3})*([.,][0-9]+)?([eE][-+]?[0-9]+)?\s*[^\s\d]{0,4}\s*")


def _limit_memory(most_bytes: int) -> None:
    # Windows has no such limits, and a lower limit that is already set stays.
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft == resource.RLIM_INFINITY or soft > most_bytes:
            resource.setrlimit(resource.RLIMIT_AS, (most_bytes, hard))


def _merit(sheet: Any) -> int:
    """2 for a sheet that holds data, which takes two numbers; 1 for notes; 0 for an empty one."""
    cells = itertools.chain.from_iterable(sheet.to_python(nrows=_JUDGED_ROWS))
    numbers = (
        cell
        for cell in cells
        if type(cell) in (int, float) or (type(cell) is str and _NUMBER.fullmatch(cell))
    )
    return 2 if len([*itertools.islice(numbers, 2)]) == 2 else int(sheet.height > 0)


def _choose(book: Any, wanted: str | None, most_cells: int) -> tuple[dict[str, Any], Any]:
    import python_calamine as calamine

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
        sheets = [sheet for sheet in sheets if sheet.name in ([wanted] if wanted in names else alike)]
    best, chosen = (-1, False), None
    found: list[str] = []
    for entry in sheets:
        sheet = book.get_sheet_by_name(entry.name)
        if sheet.height * sheet.width > most_cells:
            return {"names": names, "found": [entry.name], "cells": sheet.height * sheet.width}, None
        merit = (_merit(sheet), entry.visible == calamine.SheetVisibleEnum.Visible)
        if merit > best:
            best, found, chosen = merit, [], sheet
        if merit == best:
            found.append(entry.name)
    if len(found) != 1 or chosen is None:
        return {"names": names, "found": found, "cells": 0}, None
    first_row = chosen.start[0] + 1 if chosen.start else 1
    return {
        "names": names,
        "found": found,
        "cells": chosen.height * chosen.width,
        "first_row": first_row,
    }, chosen


def main(path: str, most_cells: str, most_bytes: str, wanted: str | None = None) -> None:
    import python_calamine as calamine

    _limit_memory(int(most_bytes))
    try:
        # Given a path, calamine would go by its extension.
        with open(path, "rb") as file:
            choice, sheet = _choose(calamine.CalamineWorkbook.from_filelike(file), wanted, int(most_cells))
    except calamine.CalamineError as error:
        choice, sheet = {"error": str(error)}, None
    pickle.dump(choice, sys.stdout.buffer)
    if sheet is not None:
        rows, step = sheet.to_python(), max(1, _BATCH_CELLS // max(1, sheet.width))
        for start in range(0, len(rows), step):
            pickle.dump(rows[start : start + step], sys.stdout.buffer)
    pickle.dump(None, sys.stdout.buffer)


if __name__ == "__main__":
    main(*sys.argv[1:])
