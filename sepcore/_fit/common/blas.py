"""One BLAS thread while fitting.

A fit makes thousands of small BLAS calls. More threads gain nothing on those, spin when the machine is busy,
and add in another order, so that the result would depend on their number.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.
from threadpoolctl import ThreadpoolController

# The limit holds for the whole process. So when fits overlap, the first sets it and the last lifts it.
_lock, _running = threading.Lock(), 0
_limit: Any = None
# Looking for the libraries takes longer than a small fit.
_libraries = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Use it in a `with` statement, or decorate a function with ``@one_blas_thread()``."""
    global _limit, _running
    with _lock:
        if not _running:
            _limit = _libraries().limit(limits=1, user_api="blas")
            # Since 3.8, threadpoolctl ignores other threads until this one has left a `with` block. The last
            # fit may end in any thread.
            with _libraries().limit(limits=None):
                pass
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                with _limit:
                    pass
