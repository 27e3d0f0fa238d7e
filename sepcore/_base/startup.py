"""Errors that arise while sepcore is imported, before the command line can catch them."""

from __future__ import annotations

import os
import sys


def startup_error(message: str) -> BaseException:
    """A ValueError for a program that imports sepcore, and an exit with one line for the command."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still importing the package that it was asked to run.
        program = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    is_command = os.path.basename(program) == "sepcore"
    return SystemExit(f"sepcore: error: {message}") if is_command else ValueError(message)
