cimport cython
from libc.stdint cimport int32_t

from .primitives cimport Block, LocatorTables, Primitives, Stream


cdef const Primitives* primitives_named(str backend) except NULL


@cython.final
cdef class Projection:
    cdef const Primitives* primitives
    cdef const double[::1] weights
    # The computed z is within size * relative + absolute of a·x.
    cdef double relative, absolute

    cdef bint project(self, const Block* block, double* z, double* size, Stream* ahead) noexcept nogil
    cdef double offset(
        self, const Block* block, Py_ssize_t row, double first, double second, int shift=*
    ) noexcept nogil


@cython.final
cdef class Locator:
    cdef const Primitives* primitives
    cdef LocatorTables tables
    cdef object storage

    cdef object bucket_ends(self, open_boundaries)
    cdef void _spread_out(self, const double[::1] cuts, double bucket_width) except *
    cdef void _cluster(self, const double[::1] cuts) except *
