"""Physical units, as text: which ones an input states, and whether they are the model's."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

Units = tuple[str | None, ...]

# Instruments spell out what libraries abbreviate. A unit that is not listed is compared as it is written.
_PREFIXES = {"femto": "f", "pico": "p", "nano": "n", "micro": "u", "milli": "m", "centi": "c"}
_PREFIXES |= {"kilo": "k", "mega": "M", "giga": "G"}
_SYMBOLS = {"volt": "V", "ampere": "A", "amp": "A", "ohm": "Ω", "siemens": "S", "watt": "W", "hertz": "Hz"}
_SYMBOLS |= {"second": "s", "sec": "s", "meter": "m", "metre": "m", "gram": "g", "kelvin": "K", "count": "ct"}
_SPELT_OUT = re.compile(f"((?i:{'|'.join(_PREFIXES)})|[a-zA-Z]?)((?i:{'|'.join(_SYMBOLS)}))[sS]?")


def unit_of(values: Any) -> str | None:
    """The unit of a pint or astropy quantity or column, or of pint's kind of pandas column."""
    if hasattr(values, "iloc"):  # In pandas, any attribute may be a row or a column.
        values = getattr(values, "dtypes", None)
        # A time has a `unit` too, which is its resolution.
        unit = getattr(values, "units", None) if not hasattr(values, "iloc") else None
    elif (unit := getattr(values, "unit", None)) is None:
        unit = getattr(values, "units", None)
    if unit is None:
        return None
    # pint writes a symbol only when asked.
    text = format(unit, "~") if type(unit).__module__.startswith("pint") else str(unit)
    return None if text in ("", "dimensionless") else text


def _normalised(unit: str) -> str:
    text = unicodedata.normalize("NFKC", unit).replace("μ", "u").strip()
    text = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text

    def symbol(word: re.Match[str]) -> str:
        parts = _SPELT_OUT.fullmatch(word[0])
        return _PREFIXES.get(parts[1].lower(), parts[1]) + _SYMBOLS[parts[2].lower()] if parts else word[0]

    return re.sub(r"[A-Za-z]+", symbol, text).replace(" ", "")


def same_unit(first: str, second: str) -> bool:
    return first == second or _normalised(first) == _normalised(second)


def check_units(
    stated: Sequence[str | None] | None, wanted: Units | None, names: Sequence[str] | None, source: str = "X"
) -> None:
    """Refuse input whose units are not the model's. Where either states none, it passes."""
    for at, (found, expected) in enumerate(zip(stated or (), wanted or (), strict=False)):
        if found and expected and not same_unit(found, expected):
            feature = f"feature {at}" if names is None else repr(names[at])
            raise ValueError(
                f"{source} has {feature} in {found!r:.40}, but the model was fitted in {expected!r:.40}; "
                "convert it first"
            )
