"""Columns whose cells are not bare numbers but stand for them: True and False, or readings such as 0.98 V."""

from __future__ import annotations

import collections
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sepcore._tables import arrays
from sepcore._tables.numbers import Numbers, is_number, missing_cells, trimmed

BOOLEAN = "true or false"

_SYMBOLS = "V|Vpp|Vrms|VDC|VAC|A|W|Ω|S|F|H|T|C|K|J|N|Hz|Pa|eV|Da|s|m|g|l|L|M|U|IU|Wh|Ah|Gy|Sv|Bq|mol|bar|rad"
_WORDS = (
    "volt|amp|ampere|watt|ohm|siemen|farad|tesla|gauss|hertz|kelvin|celsius|pascal|newton|joule|coulomb|"
    "second|sec|minute|min|hour|hr|day|year|metre|meter|micron|inch|inche|ft|gram|lb|litre|liter|lux|lx|"
    "degree|deg|deg ?[cf]|°[cf]?|percent|pct|count|cnt|ct|code|adc|adu|lsb|bit|byte|sample|sequence|cycle|"
    r"tick|pixel|px|photon|copie|cell|event|unit|a\.?u\.?|arb\.?( ?u(nits?|\.)?)?|rfu|rlu|mfi|od|cfu|bp|"
    r"cps|cpm|rpm|ppm|ppb|psi|torr|atm|mmhg|ph|[mkuμ]v|[muμ]a|hz|db\w{0,2}"
)
_PREFIXES = "femto|pico|nano|micro|milli|centi|kilo|mega|giga"
_FACTOR = rf"(?:(?:[fpnuμmcdhkMGT]?(?:{_SYMBOLS})|(?i:(?:{_PREFIXES}|[kmuμ])?(?:{_WORDS})s?))|[h%‰Å$€£¥])"
_POWER = rf"{_FACTOR}(?:\^?[-−]?[1-4])?"
# Compiled at its first use, which most files never come to.
_UNIT = rf"(?:1/|/)?{_POWER}(?:(?: ?[/*·] ?| ){_POWER}){{0,4}}"
_QUANTITY = re.compile(r"([$€£¥]?)\s*([-+−]?[0-9.,' \xa0\u202f]*[0-9](?:[eE][-+]?[0-9]+)?)\s*([^\s\d.,]\S*)?")
_LONGEST_QUANTITY = 64
_JUDGED_CELLS = 100
# Some of the wells 1A to 1H read as amperes or farads too, so nearly all cells must have a unit.
_LEAST_SHARE = 0.9


def is_unit(text: str) -> bool:
    """Whether this is a unit that instruments write.

    >>> [is_unit(text) for text in ("mV", "m s^-1", "ng/µL", "OVLD")]
    [True, True, True, False]
    """
    return len(text) <= _LONGEST_QUANTITY and bool(re.fullmatch(_UNIT, unicodedata.normalize("NFKC", text)))


def as_quantity(cell: str) -> tuple[str, str] | None:
    """The number and the unit of a cell such as 0.98 V or $3."""
    found = _QUANTITY.fullmatch(cell) if len(cell) <= _LONGEST_QUANTITY else None
    if not found or bool(found[1]) == bool(found[3]) or not is_number(found[2]) or is_number(cell):
        return None
    return found[2], found[1] or found[3]


def notation_of(cells: Sequence[str]) -> str | None:
    """BOOLEAN, or the usual unit of cells that have one, or else None. No cell is missing."""
    if not cells:
        return None
    if sum(cell.lower() in ("true", "false") for cell in cells) >= _LEAST_SHARE * len(cells):
        return BOOLEAN
    units = collections.Counter(quantity[1] for quantity in map(as_quantity, cells) if quantity)
    known = sum(count for unit, count in units.items() if is_unit(unit))
    # A word that follows every one of many numbers is their unit, whatever it is.
    is_shared = len(cells) > 2 and any(
        count == len(cells) and unit.isalpha() for unit, count in units.items()
    )
    return units.most_common(1)[0][0] if is_shared or known >= _LEAST_SHARE * len(cells) else None


def bare_cell(cell: str, notation: str) -> str:
    """The number in a cell of a column with this notation, or else the cell."""
    if notation == BOOLEAN:
        return {"true": "1", "false": "0"}.get(cell.lower(), cell)
    quantity = as_quantity(cell)
    return quantity[0] if quantity and (quantity[1] == notation or is_unit(quantity[1])) else cell


class Notations:
    """The notation of each column of a table, which its first cells settle. Units are entered in `units`."""

    def __init__(self, units: dict[int, str]) -> None:
        self._units = units
        self.settled: dict[int, str | None] = {}

    def bare(self, column: int, cells: pa.Array) -> pa.Array:
        """Trimmed cells without their notation. One that breaks it is no number."""
        import pyarrow.compute as pc

        if column not in self.settled:
            self._settle(column, cells)
        notation = self.settled.get(column)
        if notation is None:
            return cells
        if notation == BOOLEAN:
            cells = pc.replace_substring_regex(cells, "(?i)^true$", "1")
            return pc.replace_substring_regex(cells, "(?i)^false$", "0")
        unit = "".join(f"\\x{{{ord(character):x}}}" for character in notation)
        numbers = pc.replace_substring_regex(cells, f"{unit}$|^{unit}", "")
        is_bare = arrays.to_numpy(pc.equal(numbers, cells)) & ~missing_cells(cells)
        return pc.if_else(arrays.from_numpy(is_bare), arrays.text_scalar("no unit"), trimmed(numbers))

    def _settle(self, column: int, cells: pa.Array) -> None:
        first = cells[0].as_py() if len(cells) else None
        if first and is_number(first):
            self.settled[column] = None
            return
        rows = np.flatnonzero(~missing_cells(cells))[:_JUDGED_CELLS]
        if len(rows):
            self.settled[column] = notation = notation_of([cells[int(row)].as_py() for row in rows])
            if notation and notation != BOOLEAN:
                self._units[column] = notation


def as_written(numbers: Numbers, cells: pa.Array) -> Numbers:
    """Let the first cell that is no number be quoted as it stands in `cells`."""
    if numbers.first_text:
        row, _ = numbers.first_text
        numbers.first_text = (row, cells[row].as_py())
    return numbers
