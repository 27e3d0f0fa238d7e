"""The command line.

Each command is a module with `register(subparsers)`. It imports anything heavier than NumPy inside its
`run`, so that `--help` starts quickly and needs no extra.
"""

from __future__ import annotations

import argparse
import contextlib
import errno
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NoReturn

import sepcore
from sepcore._base.text import Note
from sepcore._base.version import __version__
from sepcore._cli import calibrate, demo, export, fit, levels, predict, refit, reproduce, show
from sepcore._cli._console import UsageError, discard, say
from sepcore._cli._process import (
    cleanup_on_termination,
    directed_output,
    is_standard_output,
    prepare_standard_streams,
)

COMMANDS: tuple[ModuleType, ...] = (demo, reproduce, fit, levels, refit, calibrate, predict, show, export)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 0 on success, 1 on bad data, 2 on bad usage."""
    prepare_standard_streams()
    try:
        with _plain_warnings(), cleanup_on_termination():
            arguments = _parser().parse_args(argv)
            with directed_output(arguments):
                return arguments.run(arguments) or 0
    except KeyboardInterrupt:
        say("sepcore: interrupted")
        return 128 + signal.SIGINT
    except UsageError as error:
        say(f"sepcore: error: {error}")
        return 2
    except Exception as error:
        if _is_closed_output(error):
            discard(sys.stdout)  # Its reader has had enough, as `head` does.
            return 0
        if os.environ.get("SEPCORE_TRACEBACK") == "1":
            raise
        say(f"sepcore: error: {_explain(error)}")
        try:
            print(end="", flush=True)
        except OSError:
            discard(sys.stdout)
        return 1


def _is_closed_output(error: Exception) -> bool:
    if not isinstance(error, OSError):
        return False
    is_closed = isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL)
    return is_closed and (not error.filename or is_standard_output(error.filename))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *ignored: Any, **unused: Any) -> None:
        print(f"sepcore {__version__} (kernels: {sepcore.backend()})")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="sepcore",
        description="Find the slabs or grid cells that separate your classes, and classify with them.",
        epilog="sepcore COMMAND --help shows a command's options, with examples.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and the kernel set")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.register(subparsers)
    return parser


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.errno:
        cause = os.strerror(error.errno)
        return f"{error.filename}: {cause}" if error.filename else cause
    if isinstance(error, (ValueError, TypeError, ArithmeticError, RuntimeError, OSError, ImportError)):
        return str(error) or type(error).__name__
    return f"unexpected {error!r}; set SEPCORE_TRACEBACK=1 to see where"


@contextlib.contextmanager
def _plain_warnings() -> Iterator[None]:
    def show(message: Warning | str, category: type[Warning], *ignored: Any, **unused: Any) -> None:
        say(f"sepcore: {'note' if category is Note else 'warning'}: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = show
        yield
