"""What an experiment gives: tables to print, and a way to draw the same numbers."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

WIDTH = 100


@dataclass(frozen=True)
class ResultTable:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        lines = [
            "  ".join(["", first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
            for first, *rest in (self.header, ["-" * width for width in widths], *self.rows)
        ]
        return "\n".join([textwrap.fill(self.caption, WIDTH), "", *lines])


@dataclass(frozen=True)
class Result:
    """`draw` fills a Matplotlib figure, so that no experiment has to import Matplotlib."""

    title: str
    tables: Sequence[ResultTable]
    draw: Callable[[Any], None]

    def __str__(self) -> str:
        return "\n\n".join([f"{self.title}\n{'=' * len(self.title)}", *map(str, self.tables)])
