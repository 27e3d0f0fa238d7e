cimport cython
from libc.stdint cimport int32_t, int64_t

from .axis cimport Locator, Projection
from .primitives cimport Block, ExactEdges, Ruler, Stream


# One axis's view of a block, with a place for each row. `interval` is exact, for every row that is finite.
ctypedef struct Located:
    double* z
    double* size
    int32_t* interval


@cython.final
cdef class Axis:
    cdef Projection projection
    cdef Locator locator
    # `open_boundaries` are the same, but infinite at both ends.
    cdef const double[::1] boundaries, open_boundaries
    cdef object bucket_ends
    cdef int32_t n_intervals
    cdef double margin
    cdef ExactEdges cuts
    cdef Ruler ruler
    # `norm` is no less than ‖a‖ * 2^shift, with room for the rounding of a clearance.
    cdef double norm
    cdef int shift

    cdef double offset(
        self, const Block* block, const Located* at, Py_ssize_t row, double boundary, double shift
    ) noexcept nogil
    cdef bint locate(self, const Block* block, Located* at, Stream* ahead) noexcept nogil
    cdef void mark_outside(self, const Block* block, const Located* at, int32_t* outside) noexcept nogil
    cdef bint lower_clearance(
        self, const Block* block, Located* at, Stream* streams, const double* before, double* least,
        int64_t* unsure,
    ) noexcept nogil
