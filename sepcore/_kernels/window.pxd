cimport cython
from libc.stdint cimport int32_t

from .axis cimport Locator
from .primitives cimport Stream


@cython.final
cdef class Window:
    cdef Locator locator
    cdef const double[::1] knots
    cdef double scale
    cdef readonly Py_ssize_t width

    cdef void activate(
        self, Py_ssize_t n_rows, const double* z, int32_t* start, double* units, Py_ssize_t pitch,
        Stream* streams,
    ) noexcept nogil
    cdef void weigh(
        self, Py_ssize_t n_rows, const double* z, int32_t* start, double* weights, Py_ssize_t pitch,
        Stream* streams,
    ) noexcept nogil
