cimport cython
from libc.stdint cimport int32_t

from .axis cimport Locator
from .mixer cimport Mixer
from .network_primitives cimport WindowTables


@cython.final
cdef class Window:
    cdef WindowTables tables
    cdef tuple owned
    cdef Locator locator
    cdef const int32_t[::1] starts
    cdef readonly Window wider
    cdef Mixer mixer

    cdef Py_ssize_t place(self, Py_ssize_t n_rows, const double* z, int32_t* start) noexcept nogil
