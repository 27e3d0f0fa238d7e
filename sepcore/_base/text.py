"""Users' text, made fit to show to a person."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence

# Control codes, surrogates and line separators, and the marks that reverse the order of what follows.
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cs", "Zl", "Zp"})
_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


class Note(UserWarning):
    """Something that the user is told, though it need not be a fault."""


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
    quoted = [repr(shortened(name) if isinstance(name, str) else name) for name in names]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def counted(count: int, noun: str) -> str:
    """Write a count with its noun.

    >>> counted(1, "row"), counted(2000, "row")
    ('1 row', '2,000 rows')
    """
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def formula(
    weights: Sequence[float], names: Sequence[str] | None, digits: int, terms: int | None = None
) -> str:
    """A weighted sum in words. With `terms`, only that many of the largest weights are written out.

    >>> formula([0.6, 0.0, -0.8], ["i", "t", "q"], digits=3)
    '0.6*i - 0.8*q'
    """
    used = [feature for feature, weight in enumerate(weights) if weight]
    shown = sorted(sorted(used, key=lambda feature: -abs(weights[feature]))[:terms])
    text = ""
    for feature in shown:
        name = printable(names[feature]) if names else f"x{feature + 1}"
        size = abs(weights[feature])
        text += (" - " if weights[feature] < 0 else " + ") + (
            name if size == 1 else f"{size:.{digits}g}*{name}"
        )
    text = text[3:] if text.startswith(" + ") else "-" + text[3:]
    return text + (f" + {len(used) - len(shown):,} more" if len(shown) < len(used) else "")


def label_text(label: object) -> str:
    """A class as its user wrote it."""
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)
