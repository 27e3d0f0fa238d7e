from cpython.ref cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t

from .primitives cimport Block, Stream, element


cdef extern from "Python.h":
    # Lets a loop without the GIL walk over objects that the tuple keeps alive.
    PyObject** tuple_items "PySequence_Fast_ITEMS"(object items)


cdef enum:
    # A block's per-row arrays have this length, so that they all stay in the first-level cache.
    BLOCK_ROWS = 128


cdef class Job:
    cdef Block rows
    cdef Py_ssize_t block_rows
    # The next block's input and this block's output. `compute` fetches them in `passes` equal shares.
    cdef Stream streams[2]
    cdef Py_ssize_t passes
    # What `write_labels` copies from, `label_size` bytes each. With no labels it writes the positions.
    cdef const char* labels
    cdef Py_ssize_t label_size

    cdef void take_rows(self, object X, Py_ssize_t n_features, Py_ssize_t passes) except *
    cdef bint compute(self, const Block* block, char* out) noexcept nogil
    cdef void write_labels(self, const int32_t* picks, Py_ssize_t n_rows, char* out) noexcept nogil
    cdef Py_ssize_t run(self, object out, bytes fill, object labels=*) except -2


cdef inline bint row_is_finite(const Block* block, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t feature
    for feature in range(block.n_features):
        if not isfinite(element(block, row, feature)):
            return False
    return True
