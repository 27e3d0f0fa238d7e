cimport cython
from libc.stdint cimport int32_t

from .codebook cimport Codebook
from .network_primitives cimport MixerTables, Units
from .primitives cimport ElementType, Primitives, Stream


cdef enum:
    # The most rows in a block: twice the usual number, which spreads the cost of starting the many passes.
    MOST_ROWS = 256


cdef const void* start_of(array) except? NULL
cdef ElementType float_type(dtype) except *


@cython.final
cdef class Mixer:
    cdef const Primitives* primitives
    cdef MixerTables tables
    cdef ElementType out_type
    cdef tuple owned
    cdef Codebook codebook
    # `repeats`: whether a class can stand twice in one window.
    cdef bint repeats
    # A job lends the methods `scratch_size` doubles, of which the first `n_zeros` stay zero.
    cdef Py_ssize_t n_zeros, scratch_size

    cdef void write(
        self, const Units* units, const int32_t* rows, char* out, double* scratch, Stream* streams
    ) noexcept nogil
    cdef void pick(
        self, const Units* units, const int32_t* rows, int32_t* picks, double* scratch
    ) noexcept nogil


cdef inline bint mixes(const MixerTables* tables) noexcept nogil:
    """Whether whole rows of outputs are computed, rather than a few entries among zeros."""
    return tables.codes != NULL or tables.series != NULL or tables.bumps != NULL


cdef inline bint scatters(const MixerTables* tables) noexcept nogil:
    """Whether weights go to their classes' outputs one by one."""
    return tables.codes == NULL and tables.bumps == NULL


cdef inline Stream take_share(Stream* stream, Py_ssize_t n_rows, Py_ssize_t bytes_per_row) noexcept nogil:
    stream.next += n_rows * bytes_per_row
    return Stream(stream.next - n_rows * bytes_per_row, bytes_per_row)
