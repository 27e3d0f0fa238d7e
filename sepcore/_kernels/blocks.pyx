"""The one loop over rows. It cuts them into blocks, says what to prefetch, and deals with bad rows."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcpy

from .primitives cimport (
    FLOAT32, FLOAT64, LEAST_TILE, MAX_LANES, Block, Primitives, Stream, copy_labels, element_size, is_integer,
    prefetch,
)
from .source cimport Source, source_of, view_of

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


cdef class Job:
    """The working memory for rows of one layout, which call after call may use. A subclass has `compute`."""

    cdef void take_rows(
        self, object X, Py_ssize_t n_features, Py_ssize_t passes, const Primitives* primitives
    ) except *:
        self.rows, self.passes, self.primitives = source_of(X).rows, passes, primitives
        if self.rows.n_features != n_features:
            raise ValueError("the rows do not fit the kernel")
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

    cdef void open(self, Py_ssize_t row_bytes, bytes fill, object labels) except *:
        """Say once what a row's result is: its size, what a bad row gets copies of, and any labels."""
        cdef Py_ssize_t float_bytes = 4 * self.rows.n_features
        self.kept, self.fill, self.item_size = (fill, labels), fill, len(fill)
        if labels is not None:
            self.labels = <const char*>view_of(labels).buf
        self.take_output(row_bytes)
        if is_integer(self.rows.type):
            self.block_rows = min(self.block_rows, max(MOST_CONVERTED_BYTES // float_bytes, 1))
            self.converted.data = <char*>self.allocate(min(self.block_rows, self.rows.n_rows) * float_bytes)

    cdef bint serves(self, const Block* rows) noexcept:
        return (
            rows.type == self.rows.type and rows.n_features == self.rows.n_features
            and rows.row_stride == self.rows.row_stride and rows.feature_stride == self.rows.feature_stride
            and rows.n_rows <= self.rows.n_rows
        )

    cdef Py_ssize_t run(self, const Source* source, char* results) except -2:
        """Write the results, which are contiguous. Return the first bad row, or -1."""
        cdef Block block = source.rows
        cdef const Block* given
        cdef bint may_have_bad_row
        cdef Py_ssize_t row, ahead, first_bad_row = -1
        if source.columns != NULL and self.gathered == NULL:
            self.gathered = <char*>self.allocate(block.n_features * block.feature_stride)
        self.side_stride, self.side_item_size = source.side_stride, source.side_item_size
        self.side, self.first_row, self.has_left_rows = source.side, 0, False
        self.source_columns = source.columns
        with nogil:
            while self.first_row < source.rows.n_rows:
                block.n_rows = min(self.block_rows, source.rows.n_rows - self.first_row)
                if source.columns != NULL:
                    self.gather(source, &block)
                ahead = 0 if source.columns != NULL else max(block.n_rows * block.row_stride, PAGE_BYTES)
                self.streams[0].next, self.streams[1].next = <uintptr_t>block.data + ahead, <uintptr_t>results
                given = &block if self.reads_integers else self.as_floats(&block)
                self.rows_done = block.n_rows
                may_have_bad_row = self.compute(given, results)
                block.n_rows = self.rows_done
                for row in range(block.n_rows if may_have_bad_row else 0):
                    if not row_is_finite(&block, row):
                        first_bad_row = self.first_row + row if first_bad_row < 0 else first_bad_row
                        self.discard(row, results)
                self.first_row += block.n_rows
                block.data = <char*>(<uintptr_t>block.data + block.n_rows * block.row_stride)
                self.side = <char*>(<uintptr_t>self.side + block.n_rows * self.side_stride)
                results += block.n_rows * self.row_bytes
        return first_bad_row

    cdef void gather(self, const Source* source, Block* block) noexcept nogil:
        """Copy a block's piece of each column into the cache, and start to fetch the next."""
        cdef Py_ssize_t feature, item = block.row_stride, room = block.feature_stride // item
        cdef const char* piece
        cdef Stream next_piece
        # Whole tiles, or else whole vectors of any width.
        room -= room % (LEAST_TILE if room >= LEAST_TILE else (8 if room >= 8 * MAX_LANES else 4) * MAX_LANES)
        block.data, block.n_rows = self.gathered, min(block.n_rows, room)
        if self.fetches_columns and block.n_rows % (8 * MAX_LANES) == 0:
            return
        for feature in range(block.n_features):
            piece = source.columns[feature] + self.first_row * item
            memcpy(self.gathered + feature * block.feature_stride, piece, block.n_rows * item)
            next_piece = Stream(<uintptr_t>piece + block.n_rows * item, item)
            prefetch(&next_piece, block.n_rows)

    cdef void answer_left_rows(self, X, out, side) except *:
        """X and `out` are as the kernel was given them: they may have leading axes, and X may be complex."""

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
        copy_labels(self.labels, self.item_size, picks, n_rows, out)


cdef inline Py_ssize_t share_of(Py_ssize_t row_bytes, Py_ssize_t passes) noexcept:
    """How many bytes of a row each pass prefetches."""
    return (row_bytes + passes - 1) // passes if 0 < row_bytes <= WIDEST_PREFETCHED_ROW else 0
