# cython: binding=True
"""Keeps results independent of the floating-point mode, which some libraries change for the whole thread."""

cimport cython

import functools

import numpy as np


@cython.final
cdef class DefaultMode:
    """A context with subnormal numbers and rounding to nearest. Threads that start in it inherit both."""

    cdef fenv_t callers
    cdef bint changed

    def __enter__(self):
        self.changed = not mode_is_default()
        if self.changed:
            fegetenv(&self.callers)
            fesetenv(FE_DFL_ENV)

    def __exit__(self, kind, error, traceback):
        if self.changed:
            fesetenv(&self.callers)


def in_default_mode(function):
    """Make a function run in `DefaultMode`, and with NumPy's default handling of floating-point errors.

    The wrapper is compiled, so it adds no frame between a warning and the line that it points to.
    """

    @functools.wraps(function)
    def wrapper(*arguments, **options):
        with DefaultMode(), np.errstate(all="warn", under="ignore"):
            return function(*arguments, **options)

    return wrapper
