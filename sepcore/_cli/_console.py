"""What the commands say to a person: results, messages and progress."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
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


def write_line(line: str) -> None:
    """Write one line of a result to standard output."""
    print(printable(line))


def write_fields(*fields: tuple[str, str]) -> None:
    """Write a result as headings and texts, in two columns."""
    for heading, text in fields:
        write_line(f"{heading + ':':16}{text}")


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
