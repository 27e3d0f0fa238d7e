cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int16_t, int32_t, uint16_t

from .blocks cimport Job
from .primitives cimport Axes, Block, Primitives, Stream


@cython.final
cdef class NarrowModel:
    cdef bint usable, in_lanes
    cdef Py_ssize_t n_picks
    cdef Axes axes
    cdef tuple owned
    cdef PyObject** edges
    cdef object arrays


@cython.final
cdef class NarrowFilter:
    cdef NarrowModel model
    cdef const Primitives* primitives
    cdef Py_ssize_t block_rows, pitch
    # The estimate is within this share of the sum of its terms' sizes.
    cdef double relative
    # Rows are read where they lie if `columns` is NULL. Otherwise they are copied to `n_columns` columns.
    cdef Py_ssize_t n_columns, column_pitch
    cdef float* columns
    cdef int32_t* starts
    cdef float* z
    cdef bint is_pairs
    # The picks, if the model is `in_lanes`, and for every model each row's doubt.
    cdef int16_t* short_picks
    cdef uint16_t* doubts
    cdef double* wide_z
    cdef int32_t* ranks

    cdef double estimate(self, const Block* block, Stream* ahead) noexcept nogil
    cdef Py_ssize_t decide(
        self, const Block* block, int32_t* picks, int32_t* unsure, Py_ssize_t most, const Stream* ahead
    ) noexcept nogil
    cdef void locate(self, Py_ssize_t axis, double error, Py_ssize_t n_rows, int32_t* picks) noexcept nogil


cdef NarrowFilter narrow_filter(NarrowModel model, Job job, bint any_layout)
