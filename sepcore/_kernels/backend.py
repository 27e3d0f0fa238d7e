"""Chooses the kernel set, once, at import."""

from __future__ import annotations

import os

from sepcore._base.startup import startup_error
from sepcore._kernels.axis import supported_backends


def _choose() -> str:
    supported = supported_backends()
    forced = os.environ.get("SEPCORE_BACKEND", "")
    if forced and forced not in supported:
        raise startup_error(
            f"SEPCORE_BACKEND is {forced!r}, which is unknown or unsupported on this processor; "
            f"expected one of {', '.join(supported)}"
        )
    return forced or supported[0]


_ACTIVE = _choose()


def backend() -> str:
    """Name the set of vector kernels in use.

    It is the best that the processor supports, unless the environment variable ``SEPCORE_BACKEND``
    named another when sepcore was imported.

    Returns
    -------
    str
        ``"avx512"``, ``"avx2"`` (with FMA) or ``"baseline"`` (SSE2 on x86-64, NEON on aarch64, and
        portable C elsewhere).

    Examples
    --------
    >>> backend() in ("avx512", "avx2", "baseline")
    True
    """
    return _ACTIVE
