"""What the commands say to a person: results, messages and progress."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

from sepcore._base.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

Report = Callable[[float | None, str], None]


class UsageError(Exception):
    """Options that do not go together. The exit status is 2."""


def say(message: str) -> None:
    """Write one line to standard error. The work goes on even if nobody is listening."""
    try:
        print(printable(message), file=sys.stderr)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO | None) -> None:
    """Give up on a standard stream. Python flushes it again as it exits, and would fail there too."""
    if stream is not None:
        with contextlib.suppress(OSError, ValueError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def write_lines(lines: Iterable[str]) -> None:
    """Write a result to standard output."""
    for line in lines:
        print(printable(line))


def fields(*pairs: tuple[str, str]) -> list[str]:
    """Headings and texts, in two columns."""
    return [f"{heading + ':':15} {text}" for heading, text in pairs]


def aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        yield "  ".join(["", name.ljust(first), *map(str.rjust, cells, others)])


def amount(rows: float) -> str:
    """A number of rows, or the sum of their weights."""
    return f"{rows:,.0f}" if float(rows).is_integer() else f"{rows:,.7g}"


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.4g}%" if whole else "-"


@contextlib.contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Report]:
    """Yield `report(fraction_done, message)`, which draws a bar if standard error is a terminal.

    A fraction of None means that the total is unknown. Without rich there is no bar.
    """
    try:
        bar = _rich_bar() if wanted and sys.stderr.isatty() else None
    except ImportError:
        bar = None
    if bar is None:
        yield lambda fraction, message: None
        return
    with bar:
        task = bar.add_task("", total=None)
        yield lambda fraction, message: bar.update(
            task, completed=fraction, total=None if fraction is None else 1, description=printable(message)
        )


def _rich_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
