"""Exact answers about a partition: assign, predict, count, contains and clearance.

Each is a chain of filters. The narrow filter decides most rows, float64 most of the rest, and exact
arithmetic what is left.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from .blocks cimport Job, tuple_items
from .intervals cimport Axis, Located
from .narrow cimport NarrowFilter, NarrowModel, narrow_filter
from .primitives cimport (
    FLOAT32, FLOAT64, MAX_LANES, MAX_STEPS, NARROW_ROWS, Block, Primitives, Steps, Stream, element,
    element_size,
)

import numpy as np

from .edges import steps_in, support_edges

# A call on fewer numbers is over before the narrow filter would have set up.
cdef Py_ssize_t FEWEST_NARROW_NUMBERS = 2048
# An unsure row costs several times what float64 alone would, so past one in this many the block is redone.
cdef Py_ssize_t ROWS_PER_UNSURE = 16
# After failing, the narrow filter rests for twice as many blocks as last time, up to this many. On data that
# defeats it, it then wastes about 1% of the time.
cdef Py_ssize_t LONGEST_REST = 256
# A step function has so little to do for each row that its blocks must be long. Integers that go straight to
# the output need neither working memory nor prefetching, and take several such blocks at once.
cdef Py_ssize_t STEP_BLOCK_ROWS = 2048, DIRECT_STEP_BLOCKS = 16


@cython.final
cdef class Cells:
    cdef tuple owned
    cdef PyObject** axes
    cdef Py_ssize_t n_axes, n_features
    cdef const Primitives* primitives
    cdef object projections, boundaries, margins
    cdef str backend
    # The faster ways' tables, made on first use.
    cdef dict tables

    def __init__(self, projections, boundaries, margins, str backend):
        self.n_axes, self.n_features = projections.shape
        self.projections, self.boundaries, self.margins = projections, boundaries, margins
        self.owned = tuple([Axis(*axis, backend) for axis in zip(projections, boundaries, margins)])
        self.axes, self.backend, self.tables = tuple_items(self.owned), backend, {}
        self.primitives = (<Axis>self.axes[0]).locator.primitives

    def classify(self, X):
        return Classify(self, X)

    def count(self, const int32_t[::1] columns, X):
        """Adds each row to ``counts[side[row] + columns[cell]]``. With no `columns`, to that of its cell."""
        cdef Count job = Count(self, X)
        job.columns = columns
        return job

    def contains(self, X):
        return Contains(self, X)

    def clearance(self, X):
        return Clearance(self, X)


cdef class CellJob(Job):
    cdef Cells cells
    cdef Located at

    cdef void take_cells(self, Cells cells, object X) except *:
        self.take_rows(X, cells.n_features, cells.n_axes, cells.primitives)
        self.cells = cells

    cdef int32_t* make_room(self, Py_ssize_t n_rows, Py_ssize_t n_spare) except NULL:
        """Give `at` room for `n_rows`, and return `n_spare` more arrays of int32, `n_rows` apart."""
        self.at.z = <double*>self.allocate(n_rows * (2 * sizeof(double) + (1 + n_spare) * sizeof(int32_t)))
        self.at.size = self.at.z + n_rows
        self.at.interval = <int32_t*>(self.at.size + n_rows)
        return self.at.interval + n_rows

    cdef Py_ssize_t padded(self, Py_ssize_t n_rows) noexcept:
        """The room that the primitives need for a block of at most `n_rows` of this job's rows."""
        return (min(n_rows, self.rows.n_rows) + NARROW_ROWS - 1) // NARROW_ROWS * NARROW_ROWS


cdef class Classify(CellJob):
    """Gives each row a *pick*, a number that changes only at edges along the axes, and writes it out."""

    cdef int32_t* picks
    cdef NarrowFilter narrow
    # The blocks that the narrow filter has yet to sit out, and how many that were at first.
    cdef Py_ssize_t rest, last_rest, wide_block_rows
    # The rows that it left unsure: their numbers, a float64 copy of them, and their picks.
    cdef int32_t* unsure
    cdef Block copied
    cdef int32_t* redone
    # The result for each of its picks, or NULL unless those are bytes.
    cdef uint8_t* byte_of
    # One feature with few edges needs no filter: comparing it with the last value before each edge is exact.
    cdef bint has_steps
    cdef Steps steps
    cdef uint8_t* byte_picks

    def __init__(self, Cells cells, X):
        self.take_cells(cells, X)
        self.wide_block_rows = self.block_rows
        if self.rows.n_rows * cells.n_features >= FEWEST_NARROW_NUMBERS:
            self.take_steps(X.dtype)
            if self.has_steps:
                return
            self.take_filter()
        cdef Py_ssize_t room = self.padded(self.block_rows)
        self.picks = self.make_room(room, 3)
        self.unsure, self.redone = self.picks + room, self.picks + 2 * room

    cdef void take_steps(self, dtype) except *:
        cdef Cells cells = self.cells
        cdef Py_ssize_t i
        cdef bint adjacent = self.rows.row_stride == element_size(self.rows.type)
        if cells.n_axes > 1 or cells.n_features > 1 or self.rows.type == FLOAT64 or not adjacent:
            return
        key = self.has_margins(), dtype.char
        if key not in cells.tables:
            edges, weight = self.edges()[0], cells.projections[0, 0]
            is_short = len(edges) <= MAX_STEPS
            cells.tables[key] = steps_in(dtype, edges, weight, self.picks_of) if is_short else None
        if cells.tables[key] is None:
            return
        after, picks = cells.tables[key]
        self.steps.n_steps = len(after)
        for i in range(len(after)):
            self.steps.after[i] = after[i]
        for i in range(MAX_STEPS + 1):
            self.steps.values[i] = picks[min(i, len(after))]
        self.has_steps, self.reads_integers, self.block_rows = True, True, STEP_BLOCK_ROWS

    cdef void take_filter(self) except *:
        cdef Cells cells = self.cells
        key = self.has_margins()
        if key not in cells.tables:
            # The support starts and stops by turns. Below a finite first boundary, rank 0 is outside it.
            lowest = [int(boundaries[0] > -INFINITY) for boundaries in cells.boundaries] if key else None
            with np.errstate(all="ignore"):
                cells.tables[key] = NarrowModel(cells.projections, self.edges(), lowest, cells.backend)
        # In float64 the margins take several times as long as the cells.
        self.narrow = narrow_filter(cells.tables[key], self, key)
        if self.narrow is not None:
            self.reads_integers, self.block_rows = True, self.narrow.block_rows
            self.copied = Block(NULL, 0, cells.n_features, 8 * cells.n_features, 8, FLOAT64)
            self.copied.data = <char*>self.allocate(
                min(self.block_rows, self.rows.n_rows) // ROWS_PER_UNSURE * self.copied.row_stride
            )

    cdef void take_output(self, Py_ssize_t row_bytes) except *:
        """Where a row's result is one byte and the picks are few, write each pick's byte down once."""
        cdef int32_t picks[256]
        cdef Py_ssize_t i
        CellJob.take_output(self, row_bytes)
        if row_bytes != 1:
            if self.has_steps:
                self.picks = <int32_t*>self.allocate(self.block_rows * (sizeof(int32_t) + 1))
                self.byte_picks = <uint8_t*>(self.picks + self.block_rows)
        elif self.has_steps:
            self.block_rows *= 1 if self.rows.type == FLOAT32 else DIRECT_STEP_BLOCKS
            for i in range(MAX_STEPS + 1):
                picks[i] = self.steps.values[i]
            self.write(picks, MAX_STEPS + 1, <char*>self.steps.values)
        elif self.narrow is not None and self.narrow.model.in_lanes and self.narrow.model.n_picks <= 256:
            for i in range(self.narrow.model.n_picks):
                picks[i] = i
            self.byte_of = <uint8_t*>self.allocate(256)
            self.write(picks, self.narrow.model.n_picks, <char*>self.byte_of)

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        if self.has_steps:
            return not self.by_steps(block, out)
        if self.narrow is not None and self.by_filter(block, out):
            return False
        cdef bint has_bad_row = self.pick_exactly(self.as_floats(block), self.picks, self.streams)
        self.write(self.picks, block.n_rows, out)
        return has_bad_row

    cdef bint by_steps(self, const Block* block, char* out) noexcept nogil:
        """Write a block's results, and return whether all its rows are finite."""
        cdef Py_ssize_t row, n_rows = block.n_rows
        cdef int32_t* picks = self.picks
        cdef uint8_t* byte_picks = <uint8_t*>out if self.row_bytes == 1 else self.byte_picks
        cdef bint all_finite = self.primitives.decide.step(&self.steps, block, byte_picks, self.streams)
        if self.row_bytes != 1:
            for row in range(n_rows):
                picks[row] = byte_picks[row]
            self.write(picks, n_rows, out)
        return all_finite

    cdef bint by_filter(self, const Block* block, char* out) noexcept nogil:
        """Write a block's results, unless the narrow filter is resting or fails. Return whether it did."""
        cdef Py_ssize_t i, n_unsure, n_rows = block.n_rows
        cdef const int16_t* short_picks = self.narrow.short_picks
        cdef int32_t* picks = self.picks
        if self.rest:
            self.rest -= 1
            return False
        n_unsure = self.narrow.decide(block, picks, self.unsure, n_rows // ROWS_PER_UNSURE, self.streams)
        if n_unsure < 0:
            self.rest = self.last_rest = min(2 * self.last_rest + 1, LONGEST_REST)
            self.block_rows = min(self.wide_block_rows, self.block_rows)
            return False
        self.last_rest, self.block_rows = 0, self.most_block_rows
        if n_unsure:
            self.redo(block, n_unsure)
        if self.byte_of != NULL:
            self.primitives.decide.write_bytes(
                self.byte_of, self.narrow.model.n_picks, n_rows, short_picks, <uint8_t*>out
            )
            for i in range(n_unsure):
                self.write(self.redone + i, 1, out + self.unsure[i])
            return True
        for i in range(n_rows if short_picks != NULL else 0):
            picks[i] = short_picks[i]
        for i in range(n_unsure):
            picks[self.unsure[i]] = self.redone[i]
        self.write(picks, n_rows, out)
        return True

    cdef void redo(self, const Block* block, Py_ssize_t n_unsure) noexcept nogil:
        """Find the exact picks of the rows that the narrow filter left unsure."""
        cdef Py_ssize_t i, feature
        cdef Stream nothing = Stream(0, 0)
        cdef double* copy = <double*>self.copied.data
        for i in range(n_unsure):
            for feature in range(block.n_features):
                copy[i * block.n_features + feature] = element(block, self.unsure[i], feature)
        self.copied.n_rows = n_unsure
        self.pick_exactly(&self.copied, self.redone, &nothing)

    def picks_of(self, X):
        """The picks of a few rows, for `steps_in`."""
        cdef Classify job = type(self)(self.cells, X)
        cdef Stream nothing = Stream(0, 0)
        job.pick_exactly(&job.rows, job.picks, &nothing)
        return [job.picks[row] for row in range(job.rows.n_rows)]

    # What follows is for subclasses to supply. Here a row's pick is its flat cell index.

    cdef bint has_margins(self) noexcept:
        return False

    cdef list edges(self):
        return [boundaries[1:len(boundaries) - 1] for boundaries in self.cells.boundaries]

    cdef bint pick_exactly(self, const Block* block, int32_t* picks, Stream* ahead) noexcept nogil:
        """Fill `picks` from floats or doubles, and return whether there is a bad row."""
        cdef Py_ssize_t axis, row, n_rows = block.n_rows
        cdef int32_t n_intervals
        cdef Located first = Located(self.at.z, self.at.size, picks)
        cdef const int32_t* intervals = self.at.interval
        cdef bint has_bad_row = (<Axis>self.cells.axes[0]).locate(block, &first, ahead)
        for axis in range(1, self.cells.n_axes):
            (<Axis>self.cells.axes[axis]).locate(block, &self.at, ahead)
            n_intervals = (<Axis>self.cells.axes[axis]).n_intervals
            for row in range(n_rows):
                picks[row] = picks[row] * n_intervals + intervals[row]
        return has_bad_row

    cdef void write(self, int32_t* picks, Py_ssize_t n_rows, char* out) noexcept nogil:
        self.write_labels(picks, n_rows, out)


@cython.final
cdef class Count(Classify):
    cdef const int32_t[::1] columns

    cdef void write(self, int32_t* picks, Py_ssize_t n_rows, char* out) noexcept nogil:
        cdef Py_ssize_t row
        cdef int64_t* counts = <int64_t*>out
        cdef const int32_t* columns = NULL if self.columns is None else &self.columns[0]
        cdef const int32_t* starts = <const int32_t*>self.side
        if columns != NULL:
            for row in range(n_rows):
                picks[row] = columns[picks[row]]
        if starts != NULL:
            for row in range(n_rows):
                picks[row] += starts[row]
        for row in range(n_rows):
            counts[picks[row]] += 1

    cdef void discard(self, Py_ssize_t row, char* out) noexcept nogil:
        (<int64_t*>out)[self.picks[row]] -= 1


@cython.final
cdef class Contains(Classify):
    """A row's pick is 0 if it is in the support."""

    cdef bint has_margins(self) noexcept:
        return True

    cdef list edges(self):
        return [support_edges(*axis) for axis in zip(self.cells.boundaries, self.cells.margins)]

    cdef bint pick_exactly(self, const Block* block, int32_t* picks, Stream* ahead) noexcept nogil:
        cdef Py_ssize_t axis
        cdef bint has_bad_row = False
        memset(picks, 0, block.n_rows * sizeof(int32_t))
        for axis in range(self.cells.n_axes):
            has_bad_row = (<Axis>self.cells.axes[axis]).locate(block, &self.at, ahead)
            (<Axis>self.cells.axes[axis]).mark_outside(block, &self.at, picks)
        return has_bad_row

    cdef void write(self, int32_t* picks, Py_ssize_t n_rows, char* out) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(n_rows):
            out[row] = picks[row] == 0


@cython.final
cdef class Clearance(CellJob):
    cdef double* least
    cdef int64_t* unsure
    # The last axis that has a cut, or -1.
    cdef Py_ssize_t last

    def __init__(self, Cells cells, X):
        self.take_cells(cells, X)
        # This job has few arrays, so short rows can come in larger blocks.
        self.block_rows *= 2 if cells.n_features <= 4 else 1
        cdef Py_ssize_t room = self.padded(self.block_rows)
        self.least = <double*>self.make_room(room, 4)
        self.unsure = <int64_t*>(self.least + room)
        self.last = cells.n_axes - 1
        while self.last >= 0 and (<Axis>cells.axes[self.last]).n_intervals == 1:
            self.last -= 1

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        cdef Py_ssize_t axis, row
        cdef const double* before = NULL
        cdef double* least = self.least
        cdef bint has_bad_row = False
        if self.last < 0:
            for row in range(block.n_rows):
                (<double*>out)[row] = INFINITY
            return True
        # The output is written too soon to wait for, so fetch the next block's.
        self.streams[1].next += block.n_rows * sizeof(double)
        for axis in range(self.last + 1):
            if (<Axis>self.cells.axes[axis]).n_intervals == 1:
                continue
            # The primitive writes whole vectors.
            if axis == self.last and block.n_rows % MAX_LANES == 0:
                least = <double*>out
            has_bad_row |= (<Axis>self.cells.axes[axis]).lower_clearance(
                block, &self.at, self.streams, before, least, self.unsure
            )
            before = least
        if least == self.least:
            memcpy(out, least, block.n_rows * sizeof(double))
        return has_bad_row
