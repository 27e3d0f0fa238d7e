cdef class IntervalCost:
    cdef Py_ssize_t n_bins
    cdef double slack

    cdef int fill(self, Py_ssize_t first, Py_ssize_t end, double[::1] costs) except -1 nogil
