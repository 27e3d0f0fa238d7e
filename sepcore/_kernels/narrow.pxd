cimport cython

from .blocks cimport Job
from .primitives cimport Filter, FilterAxis


@cython.final
cdef class NarrowFilter:
    cdef Filter state
    # What its pointers point into.
    cdef list kept

    cdef const void* address(self, array) except? NULL
    cdef void take_columns(self, Job job, Py_ssize_t n_columns) except *
    cdef void take_axis(self, Job job, FilterAxis* axis, given, locator) except *


cdef tuple narrow_axes(list edges, bint reads_integers, str backend)
cdef NarrowFilter narrow_filter(Job job, tuple axes, planes)
