"""The one loop over rows. It cuts them into blocks, says what to prefetch, and deals with bad rows."""

from cpython.buffer cimport PyBUF_CONTIG, PyBUF_RECORDS_RO, PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcpy

from .primitives cimport FLOAT32, FLOAT64, MAX_LANES, Block, element_size

# Half of a first-level cache, so that a second projection still finds the block there.
cdef Py_ssize_t BLOCK_BYTES = 16384
# The processor's own prefetcher stops at the end of a page, so ours stays at least a page ahead.
cdef Py_ssize_t PAGE_BYTES = 4096
# A block of wider rows would leave the cache again before it is used.
cdef Py_ssize_t WIDEST_PREFETCHED_ROW = 1024


cdef class Job:
    """One call of a kernel on one array, with its working memory. A subclass supplies `compute`."""

    cdef void take_rows(self, object X, Py_ssize_t n_features, Py_ssize_t passes) except *:
        self.rows, self.passes = as_block(X, n_features), passes
        cdef Py_ssize_t fitting = BLOCK_BYTES // (n_features * element_size(self.rows.type))
        self.block_rows = min(max(fitting - fitting % MAX_LANES, 4 * MAX_LANES), BLOCK_ROWS)

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        """Write a block's results, and return whether it has a bad row: one with NaN or infinity.

        Whatever is written for a bad row is replaced afterwards.
        """
        return False

    cdef Py_ssize_t run(self, object out, bytes fill, object labels=None) except -2:
        """Fill the contiguous `out`, with copies of `fill` in each bad row. Return the first such, or -1."""
        cdef Block block = self.rows
        cdef char* results
        cdef const char* filler = fill
        cdef Py_ssize_t row_bytes = memory_of(out, PyBUF_CONTIG, &results) // self.rows.n_rows
        cdef Py_ssize_t row, item, ahead, start = 0, first_bad_row = -1, item_size = len(fill)
        if labels is not None:
            memory_of(labels, PyBUF_SIMPLE, <char**>&self.labels)
            self.label_size = item_size
        self.streams[0].bytes_per_row = share_of(block.row_stride, self.passes)
        self.streams[1].bytes_per_row = share_of(row_bytes, self.passes)
        with nogil:
            while start < self.rows.n_rows:
                block.n_rows = min(self.block_rows, self.rows.n_rows - start)
                ahead = max(block.n_rows * block.row_stride, PAGE_BYTES)
                self.streams[0].next, self.streams[1].next = <uintptr_t>block.data + ahead, <uintptr_t>results
                for row in range(block.n_rows if self.compute(&block, results) else 0):
                    if not row_is_finite(&block, row):
                        first_bad_row = start + row if first_bad_row < 0 else first_bad_row
                        for item in range(row_bytes // item_size):
                            memcpy(results + row * row_bytes + item * item_size, filler, item_size)
                start += block.n_rows
                block.data += block.n_rows * block.row_stride
                results += block.n_rows * row_bytes
        return first_bad_row

    cdef void write_labels(self, const int32_t* picks, Py_ssize_t n_rows, char* out) noexcept nogil:
        if self.labels == NULL:
            memcpy(out, picks, n_rows * sizeof(int32_t))
        # A constant size turns each memcpy into one move.
        elif self.label_size == 1:
            copy_labels(self.labels, 1, picks, n_rows, out)
        elif self.label_size == 2:
            copy_labels(self.labels, 2, picks, n_rows, out)
        elif self.label_size == 4:
            copy_labels(self.labels, 4, picks, n_rows, out)
        elif self.label_size == 8:
            copy_labels(self.labels, 8, picks, n_rows, out)
        else:
            copy_labels(self.labels, self.label_size, picks, n_rows, out)


cdef Block as_block(object X, Py_ssize_t n_features) except *:
    """Describe a 2-D float32 or float64 array of at least one row, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
    try:
        if view.ndim != 2 or not view.shape[0] or view.shape[1] != n_features or view.itemsize not in (4, 8):
            raise ValueError("the rows do not fit the kernel")
        return Block(
            <const char*>view.buf, view.shape[0], view.shape[1], view.strides[0], view.strides[1],
            FLOAT32 if view.itemsize == 4 else FLOAT64,
        )
    finally:
        PyBuffer_Release(&view)


cdef Py_ssize_t memory_of(object array, int flags, char** start) except -1:
    """Find the start, and return the size, of a contiguous array that the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, flags)
    start[0] = <char*>view.buf
    PyBuffer_Release(&view)
    return view.len


cdef inline Py_ssize_t share_of(Py_ssize_t row_bytes, Py_ssize_t passes) noexcept:
    """How many bytes of a row each pass prefetches."""
    return (row_bytes + passes - 1) // passes if 0 < row_bytes <= WIDEST_PREFETCHED_ROW else 0


cdef inline void copy_labels(
    const char* labels, Py_ssize_t size, const int32_t* picks, Py_ssize_t n_rows, char* out
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(n_rows):
        memcpy(out + row * size, labels + picks[row] * size, size)
