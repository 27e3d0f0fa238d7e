"""Soft decisions: posterior probabilities, the most probable class, and log-likelihood ratios.

Each kernel is a filter. It answers the rows for which its bound on the error is small enough, and returns the
first row that is not finite, or -1, and the numbers of the rows that it leaves to a slower method.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport PyObject
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport NAN, isnan
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from .axis cimport Locator, Projection
from .blocks cimport BLOCK_ROWS, Job, row_is_finite, tuple_items
from .primitives cimport FLOAT32, FLOAT64, MAX_LANES, Block, Primitives
from .soft_primitives cimport (
    DOUBLE_DEGREE, FLOAT_DEGREE, GROUP_BYTES, PIECE_COLUMNS, SOFT_ROWS, Bits, Factor, SoftBlock, Table,
    soft_of,
)
from .source cimport Source, source_of, view_of

import numpy as np

TABLE_PIECE_COLUMNS = PIECE_COLUMNS
TABLE_DEGREES = {np.dtype(np.float32): FLOAT_DEGREE, np.dtype(np.float64): DOUBLE_DEGREE}
# With more columns than this, a full block's results would not stay in the first-level cache.
cdef Py_ssize_t MANY_COLUMNS = 16
# Reading a table is so quick that a block's fixed cost would show in shorter blocks.
cdef Py_ssize_t TABLE_ROWS = 256


@cython.final
cdef class Scorer:
    """The compiled form of `Scores` (_model/soft/scores.py)."""

    cdef const Primitives* primitives
    cdef object owned
    # The projections, and then the weights of the error.
    cdef const double[:, ::1] weights
    cdef Factor* factors
    cdef Py_ssize_t n_dims, n_factors, most_components
    cdef bint in_doubles

    def __init__(self, scores, str backend):
        cdef const uint8_t[:, ::1] parameters
        cdef Py_ssize_t at
        self.primitives = Projection(scores.error_weights, backend).primitives
        self.weights = np.ascontiguousarray(np.vstack([scores.projections, scores.error_weights]))
        self.owned, self.n_factors = scores, len(scores.factors)
        self.factors = <Factor*>PyMem_Calloc(self.n_factors, sizeof(Factor))
        if self.factors == NULL:
            raise MemoryError()
        for at, factor in enumerate(scores.factors):
            parameters = factor.parameters.view(np.uint8)
            self.factors[at] = Factor(
                len(parameters), self.n_dims, factor.n_dims, scores.is_quadratic, &parameters[0, 0],
                scores.error,
            )
            self.n_dims += factor.n_dims
            self.most_components = max(self.most_components, len(parameters))
            self.in_doubles = factor.parameters.itemsize == 8

    def __dealloc__(self):
        PyMem_Free(self.factors)


cdef class SoftJob(Job):
    """Projects a block, bounds each row's error, and keeps the list of rows that are left unanswered."""

    cdef Scorer scorer
    cdef SoftBlock work
    cdef Py_ssize_t n_columns, rows_done
    cdef uint8_t[::1] left
    cdef bint any_left
    cdef Source source

    cdef void prepare(
        self, Scorer scorer, X, Py_ssize_t n_columns, Py_ssize_t passes, bint precise,
        Py_ssize_t pitch=BLOCK_ROWS,
    ) except *:
        self.take_rows(X, scorer.weights.shape[1], passes, scorer.primitives)
        self.source = source_of(X)
        self.scorer, self.n_columns, self.left = scorer, n_columns, np.zeros(self.rows.n_rows, np.uint8)
        pitch = SOFT_ROWS if n_columns > MANY_COLUMNS else pitch
        # Long rows have already made the blocks shorter.
        self.block_rows = pitch if self.block_rows == BLOCK_ROWS else min(self.block_rows, pitch)
        self.work.pitch, self.work.precise = pitch, precise
        self.work.z = <double*>self.allocate(8 * pitch * scorer.n_dims)
        self.work.error = <double*>self.allocate(8 * pitch)
        self.work.unsure = <int32_t*>self.allocate(4 * pitch)
        self.work.values = self.allocate(8 * (pitch * n_columns + PIECE_COLUMNS))

    cdef void prepare_scores(self, double tolerance) except *:
        self.work.tolerance = tolerance
        n_groups = 2 * self.scorer.most_components + self.scorer.n_dims
        self.work.scratch = self.allocate(n_groups * GROUP_BYTES)

    cdef tuple finish(self, out, bytes fill=None, labels=None):
        self.open(out[:1].nbytes, fill or np.array(np.nan, out.dtype).tobytes(), labels)
        first_bad_row = self.run(&self.source, <char*>view_of(out).buf)
        return first_bad_row, np.flatnonzero(np.asarray(self.left).view(bool)) if self.any_left else ()

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        cdef Py_ssize_t row
        cdef bint has_bad_row = False
        self.work.n_rows = block.n_rows
        # A block's first pass writes all over its results, so the next block's are fetched instead.
        self.streams[1].next += block.n_rows * self.row_bytes
        for row in range(block.n_rows if self.answer(block, out) else 0):
            if not self.work.unsure[row]:
                continue
            if row_is_finite(block, row):
                self.left[self.rows_done + row] = self.any_left = True
            else:
                has_bad_row = True
        self.rows_done += block.n_rows
        return has_bad_row

    cdef bint answer(self, const Block* block, char* out) noexcept nogil:
        """Write a block's results. Return whether any row is unsure, and if so mark them in `self.work`."""
        return False

    cdef void project(self, const Block* block) noexcept nogil:
        soft_of(self.primitives).project_with_error(
            block, self.scorer.n_dims, &self.scorer.weights[0, 0], <double*>self.work.z,
            <double*>self.work.error, self.work.pitch,
        )

    cdef void write_values(self, char* out) noexcept nogil:
        if not self.scorer.in_doubles:
            write_rows(&self.work, <float*>self.work.values, self.n_columns, <float*>out)
        elif self.item_size == 4:
            write_rows(&self.work, <double*>self.work.values, self.n_columns, <float*>out)
        else:
            write_rows(&self.work, <double*>self.work.values, self.n_columns, <double*>out)


ctypedef fused computed:
    float
    double

ctypedef fused written:
    float
    double


cdef inline void write_rows(
    const SoftBlock* work, computed* values, Py_ssize_t n, written* out
) noexcept nogil:
    """Turn `n` columns into rows, a few at a time, so that the loop's own counting costs little."""
    cdef Py_ssize_t first = 0
    while n - first > 4:
        write_columns(work, values + first * work.pitch, 4, n, out + first)
        first += 4
    values, out = values + first * work.pitch, out + first
    if n - first == 1:
        write_columns(work, values, 1, n, out)
    elif n - first == 2:
        write_columns(work, values, 2, n, out)
    elif n - first == 3:
        write_columns(work, values, 3, n, out)
    else:
        write_columns(work, values, 4, n, out)


cdef inline void write_columns(
    const SoftBlock* work, computed* values, Py_ssize_t n_columns, Py_ssize_t stride, written* out
) noexcept nogil:
    cdef Py_ssize_t row, column, n_rows = work.n_rows, pitch = work.pitch
    for row in range(n_rows):
        for column in range(n_columns):
            out[row * stride + column] = <written>values[column * pitch + row]


cdef class Posteriors(SoftJob):
    cdef const int32_t[::1] ends

    def __init__(self, Scorer scorer, const int32_t[::1] ends, double tolerance, X, bint precise):
        self.prepare(scorer, X, ends.shape[0], 1, precise)
        self.prepare_scores(tolerance)
        self.ends = ends

    cdef bint answer(self, const Block* block, char* out) noexcept nogil:
        self.project(block)
        cdef bint any_unsure = soft_of(self.primitives).posteriors(
            self.scorer.factors, self.n_columns, &self.ends[0], &self.work, self.streams
        )
        self.write_values(out)
        return any_unsure


@cython.final
cdef class MostProbable(Posteriors):
    cdef void write_values(self, char* out) noexcept nogil:
        cdef int32_t picks[BLOCK_ROWS]
        # The positions are doubles at first, which lets the compiler use vectors.
        cdef double positions[BLOCK_ROWS]
        cdef double best[BLOCK_ROWS]
        cdef const double* values = <double*>self.work.values
        cdef Py_ssize_t row, column, n_rows = self.work.n_rows
        for row in range(n_rows):
            positions[row], best[row] = 0, 0
        for column in range(self.n_columns):
            for row in range(n_rows):
                positions[row] = <double>column if values[row] > best[row] else positions[row]
                best[row] = max(best[row], values[row])
            values += self.work.pitch
        for row in range(n_rows):
            picks[row] = <int32_t>positions[row]
        self.write_labels(picks, n_rows, out)


@cython.final
cdef class LogRatios(SoftJob):
    cdef Bits* bits

    def __init__(self, Scorer scorer, sides, bint max_log, double tolerance, X, out):
        cdef const int32_t[::1] columns, n_zeros, components
        self.prepare(scorer, X, out.shape[1], scorer.n_factors, scorer.in_doubles)
        self.prepare_scores(tolerance)
        cdef double largest = FLT_MAX if out.itemsize == 4 else DBL_MAX
        self.bits = <Bits*>self.allocate(scorer.n_factors * sizeof(Bits))
        for at, side in enumerate(sides):
            columns, n_zeros, components = side.columns, side.n_zeros, side.components
            self.bits[at] = Bits(len(columns), &columns[0], &n_zeros[0], &components[0], max_log, largest)

    cdef bint answer(self, const Block* block, char* out) noexcept nogil:
        cdef Py_ssize_t at
        cdef bint any_unsure = False
        self.project(block)
        for at in range(self.scorer.n_factors):
            any_unsure |= soft_of(self.primitives).log_ratios(
                &self.scorer.factors[at], &self.bits[at], &self.work, self.streams
            )
        self.write_values(out)
        return any_unsure


@cython.final
cdef class Interpolated(SoftJob):
    cdef Table* tables
    # Where the projections go, in the type of the results. NULL if the tables take the rows themselves.
    cdef char* coordinates
    cdef double largest_error

    def __init__(self, Scorer scorer, tables, largest_error, X, out):
        cdef const uint8_t[:, ::1] cells
        cdef const double[::1] weights
        cdef const char** middle_cells
        cdef Py_ssize_t n_pieces = len(tables[0].pieces)
        self.prepare(scorer, X, out.shape[1], n_pieces, out.itemsize == 8, TABLE_ROWS)
        self.work.scratch = self.allocate(2 * 8 * self.work.pitch * scorer.n_dims)
        if largest_error is not None:
            self.coordinates = <char*>self.allocate(8 * self.work.pitch * scorer.n_dims)
            self.largest_error = largest_error
        self.tables = <Table*>self.allocate(scorer.n_dims * sizeof(Table))
        for at, table in enumerate(tables):
            middle_cells, weights = <const char**>self.allocate(n_pieces * sizeof(char*)), table.weights
            for piece in range(n_pieces):
                if table.pieces[piece] is not None:
                    cells = table.pieces[piece]
                    middle_cells[piece] = <const char*>&cells[cells.shape[0] // 2, 0]
            self.tables[at] = Table(middle_cells, &weights[0], table.origin, table.reach)

    cdef bint answer(self, const Block* block, char* out) noexcept nogil:
        cdef Py_ssize_t item = self.item_size
        cdef Block projected = Block(
            self.coordinates, block.n_rows, self.scorer.n_dims, item, item * self.work.pitch,
            FLOAT64 if self.work.precise else FLOAT32,
        )
        if self.coordinates != NULL:
            self.project(block)
            if self.work.precise:
                keep_trusted(&self.work, self.scorer.n_dims, self.largest_error, <double*>self.coordinates)
            else:
                keep_trusted(&self.work, self.scorer.n_dims, self.largest_error, <float*>self.coordinates)
            block = &projected
        # Whole pieces of whole vectors can go straight to their place.
        cdef SoftBlock work = self.work
        if self.n_columns % PIECE_COLUMNS == 0 and block.n_rows % MAX_LANES == 0:
            work.values = out
        cdef bint any_unsure = soft_of(self.primitives).interpolate(
            self.tables, self.n_columns, block, &work, self.streams
        )
        if work.values != out:
            memcpy(out, work.values, block.n_rows * self.row_bytes)
        if any_unsure and self.work.precise:
            mark_missing(&self.work, self.n_columns, <double*>out)
        elif any_unsure:
            mark_missing(&self.work, self.n_columns, <float*>out)
        return any_unsure


cdef inline void keep_trusted(
    const SoftBlock* work, Py_ssize_t n_dims, double largest, written* out
) noexcept nogil:
    """Copy z, with NaN for the rows whose error is too large."""
    cdef Py_ssize_t dim, row, n_rows = work.n_rows, pitch = work.pitch
    cdef const double* z = work.z
    cdef const double* error = work.error
    for dim in range(n_dims):
        for row in range(n_rows):
            out[dim * pitch + row] = <written>(z[dim * pitch + row] + (0 if error[row] <= largest else NAN))


cdef inline void mark_missing(const SoftBlock* work, Py_ssize_t n_columns, written* out) noexcept nogil:
    cdef Py_ssize_t piece, row, n_rows = work.n_rows
    cdef int32_t* unsure = work.unsure
    memset(unsure, 0, n_rows * sizeof(int32_t))
    for piece in range((n_columns + PIECE_COLUMNS - 1) // PIECE_COLUMNS):
        for row in range(n_rows):
            unsure[row] |= isnan(out[row * n_columns + piece * PIECE_COLUMNS])


@cython.final
cdef class NearestLevels(SoftJob):
    cdef tuple owned
    cdef PyObject** locators
    cdef const double[::1] relative
    cdef const int32_t[::1] shape, winners

    def __init__(self, Scorer scorer, tuple locators, shape, relative, winners, X):
        self.prepare(scorer, X, 1, 1, True)
        self.owned, self.locators = locators, tuple_items(locators)
        self.shape, self.relative, self.winners = shape, relative, winners

    cdef bint answer(self, const Block* block, char* out) noexcept nogil:
        cdef int32_t cells[BLOCK_ROWS]
        cdef int32_t ranks[BLOCK_ROWS]
        cdef Py_ssize_t axis, row, n_rows = self.work.n_rows
        cdef int32_t n_levels
        cdef bint any_unsure = False
        self.project(block)
        memset(cells, 0, sizeof(cells))
        for axis in range(self.scorer.n_dims):
            any_unsure |= self.primitives.decide.locate(
                &(<Locator>self.locators[axis]).tables, n_rows, self.work.z + axis * self.work.pitch,
                self.work.error, self.relative[axis], self.relative[axis] * self.scorer.factors[axis].error,
                ranks,
            )
            n_levels = self.shape[axis]
            for row in range(n_rows):
                cells[row] = -1 if (cells[row] | ranks[row]) < 0 else cells[row] * n_levels + ranks[row]
        for row in range(n_rows if any_unsure else 0):
            self.work.unsure[row], cells[row] = cells[row] < 0, max(cells[row], 0)
        for row in range(n_rows):
            cells[row] = self.winners[cells[row]]
        self.write_labels(cells, n_rows, out)
        return any_unsure


def posteriors(Scorer scorer, ends, double tolerance, X, out):
    """`ends` counts the components, which are sorted by class, up to the end of each class."""
    return Posteriors(scorer, ends, tolerance, X, out.itemsize == 8).finish(out)


def most_probable(Scorer scorer, ends, double tolerance, X, out, labels, bytes fill):
    return MostProbable(scorer, ends, tolerance, X, True).finish(out, fill, labels)


def nearest_levels(Scorer scorer, tuple locators, shape, relative, winners, X, out, labels, bytes fill):
    """`winners` has the class of each cell. A row within `relative` times its error of a cut is unsure."""
    return NearestLevels(scorer, locators, shape, relative, winners, X).finish(out, fill, labels)


def log_ratios(Scorer scorer, sides, bint max_log, double tolerance, X, out):
    """`sides` has the arrays of a `sepcore_bits` for each factor."""
    return LogRatios(scorer, sides, max_log, tolerance, X, out).finish(out)


def interpolated(Scorer scorer, tables, largest_error, X, out):
    """With `largest_error` the tables take the projections of rows whose error is no larger; with None, X."""
    return Interpolated(scorer, tables, largest_error, X, out).finish(out)
