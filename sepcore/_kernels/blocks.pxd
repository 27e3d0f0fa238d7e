from cpython.ref cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t

from .primitives cimport Block, Primitives, Stream, element
from .source cimport Source


cdef extern from "Python.h":
    # Lets a loop without the GIL walk over objects that the tuple keeps alive.
    PyObject** tuple_items "PySequence_Fast_ITEMS"(object items)


cdef enum:
    # Unless a job asks for more, so many rows keep a block's arrays in the first-level cache.
    BLOCK_ROWS = 128


cdef class Job:
    cdef const Primitives* primitives
    # The type and strides of the rows that this job serves, and the most that one call may bring.
    cdef Block rows
    # The side input of the block in hand, or NULL; and the number of that block's first row.
    cdef const char* side
    cdef Py_ssize_t side_stride, side_item_size, first_row
    # A job sets this if some rows need Python. The call then ends with `answer_left_rows`.
    cdef bint has_left_rows
    # `open` makes room for so many converted rows. A job that reads integers may change it at any time.
    cdef Py_ssize_t block_rows
    # `compute` may lower this from the rows of its block. The rest then come again.
    cdef Py_ssize_t rows_done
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
    cdef char* gathered
    # The columns of a table, or NULL. A job may say that it reads them itself, in blocks of whole vectors.
    cdef const char* const* source_columns
    cdef bint fetches_columns
    cdef void** allocations
    cdef tuple kept

    cdef void take_rows(
        self, object X, Py_ssize_t n_features, Py_ssize_t passes, const Primitives* primitives
    ) except *
    cdef void* allocate(self, Py_ssize_t n_bytes) except NULL
    cdef const Block* as_floats(self, const Block* block) noexcept nogil
    cdef bint compute(self, const Block* block, char* out) noexcept nogil
    cdef void discard(self, Py_ssize_t row, char* out) noexcept nogil
    cdef void write_labels(self, const int32_t* picks, Py_ssize_t n_rows, char* out) noexcept nogil
    cdef void take_output(self, Py_ssize_t row_bytes) except *
    cdef void open(self, Py_ssize_t row_bytes, bytes fill, object labels) except *
    cdef bint serves(self, const Block* rows) noexcept
    cdef Py_ssize_t run(self, const Source* source, char* results) except -2
    cdef void gather(self, const Source* source, Block* block) noexcept nogil
    cdef void answer_left_rows(self, X, out, side) except *


cdef inline bint row_is_finite(const Block* block, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t feature
    for feature in range(block.n_features):
        if not isfinite(element(block, row, feature)):
            return False
    return True
