"""A request to end the process, kept so that it cannot be lost.

A signal handler raises an exception wherever the program happens to be. Some code drops it: a destructor, or
Arrow while it tries to import pandas. So the command line also records it here.
"""

from __future__ import annotations

pending: list[BaseException] = []


def raise_pending() -> None:
    if pending:
        raise pending[0]
