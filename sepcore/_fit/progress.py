"""Progress, as a line on standard error or through the caller's own function."""

from __future__ import annotations

import sys
from collections.abc import Callable

Report = Callable[[float, str], object]


def as_report(progress: bool | Report | None) -> Report:
    if callable(progress):
        return progress
    return _print if progress else lambda _done, _message: None


def _print(done: float, message: str) -> None:
    line = f"fit {done:4.0%} {message}"
    if sys.stderr.isatty():
        print(f"\r{line:60}", end="\n" if done == 1 else "", file=sys.stderr, flush=True)
    else:
        print(line, file=sys.stderr, flush=True)
