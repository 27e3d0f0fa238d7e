from cpython.ref cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t

from .primitives cimport Block, Primitives, Stream, element


cdef extern from "Python.h":
    # Lets a loop without the GIL walk over objects that the tuple keeps alive.
    PyObject** tuple_items "PySequence_Fast_ITEMS"(object items)


cdef enum:
    # Unless a job asks for more, so many rows keep a block's arrays in the first-level cache.
    BLOCK_ROWS = 128


cdef class Job:
    cdef const Primitives* primitives
    cdef Block rows
    # `compute` may lower this and raise it again, up to `most_block_rows`, which `run` sets.
    cdef Py_ssize_t block_rows, most_block_rows
    # The next block's input and this block's output. `compute` fetches them in `passes` equal shares.
    cdef Stream streams[2]
    cdef Py_ssize_t passes
    # Unless a job sets this, `compute` is given 8- and 16-bit integers as float32.
    cdef bint reads_integers
    cdef Block converted
    # What `write_labels` copies from. With no labels it writes the positions.
    cdef const char* labels
    # An item of the output is as large as the `fill` that stands for it in a bad row.
    cdef const char* fill
    cdef Py_ssize_t item_size, row_bytes
    cdef void** allocations

    cdef void take_rows(
        self, object X, Py_ssize_t n_features, Py_ssize_t passes, const Primitives* primitives
    ) except *
    cdef void* allocate(self, Py_ssize_t n_bytes) except NULL
    cdef const Block* as_floats(self, const Block* block) noexcept nogil
    cdef bint compute(self, const Block* block, char* out) noexcept nogil
    cdef void discard(self, Py_ssize_t row, char* out) noexcept nogil
    cdef void write_labels(self, const int32_t* picks, Py_ssize_t n_rows, char* out) noexcept nogil
    cdef void take_output(self, Py_ssize_t row_bytes) except *
    cdef Py_ssize_t run(self, object out, bytes fill, object labels=*) except -2


cdef inline bint row_is_finite(const Block* block, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t feature
    for feature in range(block.n_features):
        if not isfinite(element(block, row, feature)):
            return False
    return True
