# cython: binding=True
"""Keeps results independent of the floating-point mode, which some libraries change for the whole thread."""

cimport cython

import functools

import numpy as np


cdef extern from *:
    """
    #include <fenv.h>
    #include <float.h>

    /* There is no standard way to ask about flush-to-zero, so try it: it loses this product. */
    static int mode_is_default(void)
    {
        static volatile float least = 0x1p-149f, two = 2;
        return least * two != 0 && fegetround() == FE_TONEAREST;
    }
    """
    ctypedef struct fenv_t:
        pass
    const fenv_t* FE_DFL_ENV
    int fegetenv(fenv_t*)
    int fesetenv(const fenv_t*)
    bint mode_is_default()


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
