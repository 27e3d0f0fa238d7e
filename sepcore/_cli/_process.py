"""The process around a command: its standard streams and its signals."""

from __future__ import annotations

import argparse
import codecs
import contextlib
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator

from sepcore._base import interrupts
from sepcore._base.atomic import descriptor_named

STANDARD_OUTPUT = "/dev/stdout"

# Any command's options of these names are files that it writes.
_OUTPUT_OPTIONS = ("output", "plot")
# What terminals, users and batch systems end a process with. No system has them all.
_ENDING_SIGNALS = [
    getattr(signal, f"SIG{name}")
    for name in ("INT", "TERM", "HUP", "QUIT", "ALRM", "USR1", "USR2", "XCPU", "BREAK")
    if hasattr(signal, f"SIG{name}")
]


def prepare_standard_streams() -> None:
    # The next file to be opened would get a closed stream's number, and with it that stream's text.
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            os.open(os.devnull, os.O_RDWR)
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", errors="replace")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        # ASCII here means that no locale is set, and predict writes UTF-8 whatever the locale.
        unset = codecs.lookup(sys.stdout.encoding).name == "ascii"
        sys.stdout.reconfigure(encoding="utf-8" if unset else None, errors="backslashreplace")


def is_standard_output(path: str) -> bool:
    descriptor = descriptor_named(path)
    try:
        return descriptor is not None and os.path.sameopenfile(descriptor, 1)
    except OSError:
        return False


@contextlib.contextmanager
def directed_output(arguments: argparse.Namespace) -> Iterator[None]:
    """Let `-` name standard output as a file. What the command prints then goes to standard error."""
    for option in _OUTPUT_OPTIONS:
        if getattr(arguments, option, None) == "-":
            setattr(arguments, option, STANDARD_OUTPUT)
    files = [str(path) for option in _OUTPUT_OPTIONS if (path := getattr(arguments, option, None))]
    taken, closed = sum(map(is_standard_output, files)), sys.stdout is None
    if taken > 1:
        raise ValueError("only one file can be written to standard output")
    if closed and (taken or not files):
        raise OSError("standard output is closed")
    with contextlib.redirect_stdout(sys.stderr if taken or closed else sys.stdout):
        yield
        sys.stdout.flush()


@contextlib.contextmanager
def cleanup_on_termination() -> Iterator[None]:
    """Turn signals into an exception, so that unfinished output is removed. `nohup` keeps its effect."""
    handlers = {number: signal.getsignal(number) for number in _ENDING_SIGNALS}
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    in_main_thread = threading.current_thread() is threading.main_thread()
    caught = [number for number, handler in handlers.items() if in_main_thread and handler in defaults]

    def leave(number: int, frame: object) -> None:
        if not interrupts.pending:
            ending = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
            interrupts.pending.append(ending)
        # A closing terminal sends several, and the second must not cut the cleaning short.
        if not _is_unwinding(interrupts.pending[0]):
            interrupts.raise_pending()

    for number in caught:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, handlers[number])
        # A library may have dropped the exception, or turned it into another.
        if caught and interrupts.pending:
            raise interrupts.pending.pop()


def _is_unwinding(ending: BaseException) -> bool:
    error = sys.exc_info()[1]
    while error is not None and error is not ending:
        error = error.__context__
    return error is ending
