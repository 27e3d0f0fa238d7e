"""One BLAS thread while fitting.

A fit makes thousands of small BLAS calls. More threads gain nothing on those, spin when the machine is busy,
and add in another order, so that the result would depend on their number.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.
from threadpoolctl import ThreadpoolController

# The limit holds for the whole process. So when fits overlap, the first sets it and the last lifts it.
_lock, _limit, _running = threading.Lock(), contextlib.ExitStack(), 0
# Looking for the libraries takes longer than a small fit.
_libraries = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Use it in a `with` statement, or decorate a function with ``@one_blas_thread()``."""
    global _running
    with _lock:
        if not _running:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _limit.close()
