cimport cython
from libc.stdint cimport int32_t


ctypedef struct Search:
    const double* point
    double distance
    # The nearest code so far, and one to pass over or -1.
    int32_t nearest, excluded


@cython.final
cdef class Codebook:
    cdef const double[:, ::1] codes
    cdef const int32_t[::1] order
    cdef const int32_t[::1] columns
    cdef const double[::1] left_most, right_least
    cdef double least_distance

    cdef double distance(self, const double* point, Py_ssize_t code, double enough) noexcept nogil
    cdef void visit(self, Search* search, Py_ssize_t node, Py_ssize_t start, Py_ssize_t size) noexcept nogil
    cdef int32_t nearest(self, const double* point, int32_t guess) noexcept nogil
