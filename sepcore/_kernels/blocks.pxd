# What the row loops share: cutting rows into blocks that stay in cache, and writing labels.
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcpy

from .primitives cimport MAX_LANES, Block, Stream, element


cdef extern from "Python.h":
    # Lets a loop without the GIL walk over objects that the tuple keeps alive.
    PyObject** tuple_items "PySequence_Fast_ITEMS"(object items)


cdef enum:
    BLOCK_ROWS = 128
    BLOCK_BYTES = 16384
    PAGE_BYTES = 4096
    WIDEST_PREFETCHED_ROW = 1024


# Labels of `size` bytes each, and the one for a row that is not finite. Size 0 asks for the positions.
ctypedef struct Labels:
    const char* values
    const char* fill
    Py_ssize_t size


cdef inline Block as_block(object X, Py_ssize_t n_features) except *:
    """Describe a 2-D float32 or float64 array, which the caller keeps alive."""
    cdef Py_buffer view
    cdef Block block
    PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
    try:
        if view.ndim != 2 or view.shape[1] != n_features or view.itemsize not in (4, 8):
            raise ValueError("the rows do not fit the kernel")
        block.data, block.is_float = <const char*>view.buf, view.itemsize == 4
        block.n_rows, block.n_features = view.shape[0], view.shape[1]
        block.row_stride, block.feature_stride = view.strides[0], view.strides[1]
    finally:
        PyBuffer_Release(&view)
    return block


cdef inline Labels as_labels(const unsigned char[::1] values, bytes fill) noexcept:
    return Labels(<const char*>&values[0], <const char*>fill, len(fill))


cdef inline Py_ssize_t rows_per_block(const Block* rows) noexcept nogil:
    """Few enough that a second projection still finds them in cache."""
    cdef Py_ssize_t fitting = BLOCK_BYTES // (rows.n_features * (4 if rows.is_float else 8))
    return min(max(fitting - fitting % MAX_LANES, 4 * MAX_LANES), BLOCK_ROWS)


cdef inline Block block_at(const Block* rows, Py_ssize_t start, Py_ssize_t most) noexcept nogil:
    cdef Block block = rows[0]
    block.data += start * rows.row_stride
    block.n_rows = min(most, rows.n_rows - start)
    return block


cdef inline Stream shared_stream(const void* start, Py_ssize_t row_bytes, Py_ssize_t passes) noexcept nogil:
    """Rows to prefetch in the course of `passes` over a block; none if they would not stay in cache."""
    cdef bint wanted = 0 < row_bytes <= WIDEST_PREFETCHED_ROW
    return Stream(<uintptr_t>start, (row_bytes + passes - 1) // passes if wanted else 0)


cdef inline Stream coming_rows(const Block* block, Py_ssize_t passes) noexcept nogil:
    cdef Stream stream = shared_stream(block.data, block.row_stride, passes)
    stream.next += max(block.n_rows * block.row_stride, <Py_ssize_t>PAGE_BYTES)
    return stream


cdef inline bint row_is_finite(const Block* block, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t feature
    for feature in range(block.n_features):
        if not isfinite(element(block, row, feature)):
            return False
    return True


cdef inline Py_ssize_t earlier_bad_row(Py_ssize_t known, Py_ssize_t start, Py_ssize_t found) noexcept nogil:
    """The first bad row so far, given the one `found` in the block at `start`; -1 means none."""
    return start + found if known < 0 <= found else known


cdef inline void copy_labels(
    Labels labels, Py_ssize_t size, const int32_t* picks, Py_ssize_t n_rows, char* out
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(n_rows):
        memcpy(out + row * size, labels.values + picks[row] * size, size)


cdef inline void write_labels(
    Labels labels, const int32_t* picks, bint has_bad_rows, Py_ssize_t start, Py_ssize_t n_rows, char* out
) noexcept nogil:
    """Write the label of each pick from row `start` on; a bad row's pick is -1."""
    cdef Py_ssize_t row
    cdef const char* label
    if labels.size == 0:
        memcpy(out + start * sizeof(int32_t), picks, n_rows * sizeof(int32_t))
    elif has_bad_rows:
        for row in range(n_rows):
            label = labels.fill if picks[row] < 0 else labels.values + picks[row] * labels.size
            memcpy(out + (start + row) * labels.size, label, labels.size)
    # A constant size turns each memcpy into one move.
    elif labels.size == 1:
        copy_labels(labels, 1, picks, n_rows, out + start)
    elif labels.size == 2:
        copy_labels(labels, 2, picks, n_rows, out + start * 2)
    elif labels.size == 4:
        copy_labels(labels, 4, picks, n_rows, out + start * 4)
    elif labels.size == 8:
        copy_labels(labels, 8, picks, n_rows, out + start * 8)
    else:
        copy_labels(labels, labels.size, picks, n_rows, out + start * labels.size)
