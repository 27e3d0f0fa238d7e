"""Progress, as a line on standard error or through the caller's own function."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

Report = Callable[[float, str], object]

# Seconds without a report after which the last one is repeated.
LONGEST_SILENCE = 1.0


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


class _Reporter:
    """Remembers its last report, and never lets the fraction fall."""

    def __init__(self, report: Report) -> None:
        self.report, self.done, self.message, self.when = report, 0.0, "", time.monotonic()

    def __call__(self, done: float, message: str) -> None:
        self.done, self.message, self.when = max(done, self.done), message, time.monotonic()
        self.report(self.done, message)


_current: ContextVar[_Reporter | None] = ContextVar("reporter", default=None)


@contextlib.contextmanager
def reporting(progress: bool | Report | None) -> Iterator[Report]:
    """Yield the report for a `progress` argument. Meanwhile `still_working` keeps it alive."""
    reporter = _Reporter(as_report(progress))
    token = _current.set(reporter)
    try:
        yield reporter
    finally:
        _current.reset(token)


def still_working() -> None:
    """For long loops, which know nothing of the whole: repeat the last report if it has grown stale."""
    reporter = _current.get()
    if reporter and time.monotonic() - reporter.when > LONGEST_SILENCE:
        reporter(reporter.done, reporter.message)
