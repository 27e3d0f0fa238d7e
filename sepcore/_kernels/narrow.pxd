cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int16_t, int32_t

from .blocks cimport Job
from .primitives cimport Axes, Block, Primitives, Stream


@cython.final
cdef class NarrowModel:
    cdef bint usable, in_lanes
    cdef Axes axes
    cdef tuple owned
    cdef PyObject** edges
    cdef object arrays


@cython.final
cdef class NarrowFilter:
    cdef NarrowModel model
    cdef const Primitives* primitives
    cdef Py_ssize_t block_rows, pitch, roundings
    # Rows are read where they lie if `columns` is NULL. Otherwise they are copied to `n_columns` columns.
    cdef Py_ssize_t n_columns, column_pitch
    cdef float* columns
    cdef int32_t* starts
    cdef float* z
    cdef int16_t* so_far
    cdef double* wide_z
    cdef int32_t* ranks

    cdef double estimate(self, const Block* block) noexcept nogil
    cdef int decide(self, const Block* block, int32_t* picks, Stream ahead) noexcept nogil
    cdef bint locate(
        self, Py_ssize_t axis, double error, Py_ssize_t n_rows, int32_t* picks, Stream ahead
    ) noexcept nogil


cdef NarrowFilter narrow_filter(NarrowModel model, Job job)
