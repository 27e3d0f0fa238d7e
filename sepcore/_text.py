"""Users' text, made fit to show to a person."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable

# Control codes, surrogates and line separators, and the marks that reverse the order of what follows.
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cs", "Zl", "Zp"})
_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    r"""Spell out every character that a terminal would obey instead of showing.

    >>> print(printable("red\x1b[31m\nnext"))
    red\x1b[31m\nnext
    """
    if text.isprintable():
        return text
    return "".join(
        repr(character)[1:-1]
        if character in _DIRECTION_MARKS or unicodedata.category(character) in _HIDDEN_CATEGORIES
        else character
        for character in text
    )


def shortened(text: str, length: int = 60) -> str:
    """Cut `text` to at most `length` characters."""
    return text if len(text) <= length else text[: length - 1] + "…"


def listed(names: Iterable[object], limit: int = 12) -> str:
    """Quote the first few names for a message.

    >>> listed(["a", "b", "c"], limit=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(shortened(str(name))) for name in names]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Write a count with its noun.

    >>> counted(1, "row"), counted(2000, "row")
    ('1 row', '2,000 rows')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
