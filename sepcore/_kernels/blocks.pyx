"""The one loop over rows. It cuts them into blocks, says what to prefetch, and deals with bad rows."""

from cpython.buffer cimport PyBUF_CONTIG, PyBUF_RECORDS_RO, PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcpy, strlen

from .primitives cimport (
    FLOAT32, FLOAT64, INT8, INT16, MAX_LANES, UINT8, UINT16, Block, Primitives, element_size, is_integer,
)

# Half of a first-level cache, so that a second projection still finds the block there.
cdef Py_ssize_t BLOCK_BYTES = 16384
# Very long rows of integers come in smaller blocks, so that their floats take no more than this.
cdef Py_ssize_t MOST_CONVERTED_BYTES = 1 << 21
# The processor's own prefetcher stops at the end of a page, so ours stays at least a page ahead.
cdef Py_ssize_t PAGE_BYTES = 4096
# A block of wider rows would leave the cache again before it is used.
cdef Py_ssize_t WIDEST_PREFETCHED_ROW = 1024
# Memory starts on a cache line, so that no vector straddles two.
cdef uintptr_t LINE_BYTES = 64
# By their letters in a buffer's format.
cdef dict ELEMENT_TYPES = dict(zip(b"fdbBhH", [FLOAT32, FLOAT64, INT8, UINT8, INT16, UINT16]))


cdef class Job:
    """One call of a kernel on one array, with its working memory. A subclass supplies `compute`."""

    cdef void take_rows(
        self, object X, Py_ssize_t n_features, Py_ssize_t passes, const Primitives* primitives
    ) except *:
        self.rows, self.passes, self.primitives = as_block(X, n_features), passes, primitives
        cdef Py_ssize_t fitting = BLOCK_BYTES // (n_features * (8 if self.rows.type == FLOAT64 else 4))
        self.block_rows = min(max(fitting - fitting % MAX_LANES, 4 * MAX_LANES), BLOCK_ROWS)

    cdef void* allocate(self, Py_ssize_t n_bytes) except NULL:
        """Zeroed memory that lasts as long as the job. Each piece starts with a link to the one before."""
        cdef void** piece = <void**>PyMem_Calloc(n_bytes + LINE_BYTES + sizeof(void*), 1)
        if piece == NULL:
            raise MemoryError()
        piece[0], self.allocations = self.allocations, piece
        return <void*>((<uintptr_t>(piece + 1) + LINE_BYTES - 1) & ~(LINE_BYTES - 1))

    def __dealloc__(self):
        cdef void** piece
        while self.allocations != NULL:
            piece, self.allocations = self.allocations, <void**>self.allocations[0]
            PyMem_Free(piece)

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        """Write a block's results, and return whether it may have a bad row: one with NaN or infinity.

        Whatever is written for a bad row is discarded afterwards.
        """
        return False

    cdef void discard(self, Py_ssize_t row, char* out) noexcept nogil:
        cdef Py_ssize_t item
        for item in range(self.row_bytes // self.item_size):
            memcpy(out + row * self.row_bytes + item * self.item_size, self.fill, self.item_size)

    cdef void take_output(self, Py_ssize_t row_bytes) except *:
        self.row_bytes = row_bytes
        self.streams[0].bytes_per_row = share_of(self.rows.row_stride, self.passes)
        self.streams[1].bytes_per_row = share_of(row_bytes, self.passes)

    cdef Py_ssize_t run(self, object out, bytes fill, object labels=None) except -2:
        """Fill the contiguous `out`, with copies of `fill` in each bad row. Return the first such, or -1."""
        cdef Block block = self.rows
        cdef const Block* given
        cdef char* results = NULL
        cdef Py_ssize_t row, ahead, start = 0, first_bad_row = -1, float_bytes = 4 * block.n_features
        self.fill, self.item_size = fill, len(fill)
        if labels is not None:
            memory_of(labels, PyBUF_SIMPLE, <char**>&self.labels)
        self.take_output(0 if out is None else memory_of(out, PyBUF_CONTIG, &results) // block.n_rows)
        if is_integer(block.type):
            self.block_rows = min(self.block_rows, max(MOST_CONVERTED_BYTES // float_bytes, 1))
            self.converted.data = <char*>self.allocate(min(self.block_rows, block.n_rows) * float_bytes)
        self.most_block_rows = self.block_rows
        with nogil:
            while start < self.rows.n_rows:
                block.n_rows = min(self.block_rows, self.rows.n_rows - start)
                ahead = max(block.n_rows * block.row_stride, PAGE_BYTES)
                self.streams[0].next, self.streams[1].next = <uintptr_t>block.data + ahead, <uintptr_t>results
                given = &block if self.reads_integers else self.as_floats(&block)
                for row in range(block.n_rows if self.compute(given, results) else 0):
                    if not row_is_finite(&block, row):
                        first_bad_row = start + row if first_bad_row < 0 else first_bad_row
                        self.discard(row, results)
                start += block.n_rows
                block.data += block.n_rows * block.row_stride
                results = <char*>(<uintptr_t>results + block.n_rows * self.row_bytes)
        return first_bad_row

    cdef const Block* as_floats(self, const Block* block) noexcept nogil:
        """The block itself, or for integers a float32 copy, which lasts until the next call."""
        if not is_integer(block.type):
            return block
        cdef Py_ssize_t row, n_rows = block.n_rows, d = block.n_features, item = element_size(block.type)
        cdef float* floats = <float*>self.converted.data
        cdef Block run = Block(block.data, d, 1, item, item, block.type)
        self.converted = Block(<char*>floats, n_rows, d, 4 * d, 4, FLOAT32)
        if block.feature_stride != item or d <= 2:
            self.primitives.decide.to_columns(block, floats, n_rows)
            self.converted.row_stride, self.converted.feature_stride = 4, 4 * n_rows
        elif 0 < block.row_stride <= d * item:
            # Packed or overlapping rows are one run of elements.
            run.n_rows += (n_rows - 1) * block.row_stride // item
            self.primitives.decide.to_columns(&run, floats, 0)
            self.converted.row_stride = 4 * block.row_stride // item
        else:
            for row in range(n_rows):
                run.data = block.data + row * block.row_stride
                self.primitives.decide.to_columns(&run, floats + row * d, 0)
        return &self.converted

    cdef void write_labels(self, const int32_t* picks, Py_ssize_t n_rows, char* out) noexcept nogil:
        if self.labels == NULL:
            memcpy(out, picks, n_rows * sizeof(int32_t))
        # A constant size turns each memcpy into one move.
        elif self.item_size == 1:
            copy_labels(self.labels, 1, picks, n_rows, out)
        elif self.item_size == 2:
            copy_labels(self.labels, 2, picks, n_rows, out)
        elif self.item_size == 4:
            copy_labels(self.labels, 4, picks, n_rows, out)
        elif self.item_size == 8:
            copy_labels(self.labels, 8, picks, n_rows, out)
        else:
            copy_labels(self.labels, self.item_size, picks, n_rows, out)


cdef Block as_block(object X, Py_ssize_t n_features) except *:
    """Describe a 2-D array of at least one row, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
    try:
        if view.ndim != 2 or not view.shape[0] or view.shape[1] != n_features:
            raise ValueError("the rows do not fit the kernel")
        return Block(
            <const char*>view.buf, view.shape[0], view.shape[1], view.strides[0], view.strides[1],
            ELEMENT_TYPES[view.format[strlen(view.format) - 1]],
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
    # Four at a time, since the loop's own counting would otherwise cost as much as the copy.
    cdef Py_ssize_t i, whole = n_rows - n_rows % 4
    for row in range(0, whole, 4):
        for i in range(4):
            memcpy(out + (row + i) * size, labels + picks[row + i] * size, size)
    for row in range(whole, n_rows):
        memcpy(out + row * size, labels + picks[row] * size, size)
