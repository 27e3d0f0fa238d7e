"""Exact answers about a partition: assign, predict, count, contains and clearance.

Each is a chain of filters. The narrow filter decides most rows, float64 most of the rest, and exact
arithmetic what is left.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from .blocks cimport Job, tuple_items
from .intervals cimport Axis, Located
from .narrow cimport NarrowFilter, narrow_axes, narrow_filter
from .primitives cimport (
    BYTE_RANKS, FLOAT64, FORTRAN, MAX_LANES, MAX_STEPS, MOST_TILE, Block, Output, Primitives, Steps, Stream,
    element_size, is_integer,
)
from .source cimport view_of

from .edges import Edges, steps_in
from .planes import plan_planes, small_numbers

# A call on fewer numbers is over before the narrow filter would have set up.
cdef Py_ssize_t FEWEST_NARROW_NUMBERS = 2048
# The filter and the steps need no memory for each row, so their blocks are long.
cdef Py_ssize_t LONG_BLOCK_ROWS = 1 << 15
# When the filter stops, it rests for one tile. If it stops again within so many rows, it rests for twice as
# long, up to so many blocks. On data that defeats it, it then wastes about 1% of the time.
cdef Py_ssize_t SHORT_RUN = 2 * MOST_TILE, LONGEST_REST = 512

ctypedef fused label_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


def look_up(labels, uint64_t least, const int32_t[::1] table, int32_t[::1] found):
    """Give each of the contiguous integers its entry, counted from `least`, or else the last entry.

    Return whether none is negative.
    """
    cdef Py_buffer view = view_of(labels)
    cdef Py_ssize_t size = view.itemsize
    cdef int32_t signs
    with nogil:
        if size == 1:
            signs = look_up_typed(<const uint8_t*>view.buf, least, table, found)
        elif size == 2:
            signs = look_up_typed(<const uint16_t*>view.buf, least, table, found)
        elif size == 4:
            signs = look_up_typed(<const uint32_t*>view.buf, least, table, found)
        else:
            signs = look_up_typed(<const uint64_t*>view.buf, least, table, found)
    return signs >= 0


cdef int32_t look_up_typed(
    const label_t* labels, uint64_t least, const int32_t[::1] table, int32_t[::1] found
) noexcept nogil:
    cdef Py_ssize_t row
    cdef uint64_t last = table.shape[0] - 1
    cdef int32_t entry, signs = 0
    for row in range(found.shape[0]):
        # A label under `least` wraps around, to beyond every class that its type can hold.
        found[row] = entry = table[min(<uint64_t><label_t>(labels[row] - least), last)]
        signs |= entry
    return signs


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

    def count(self, X):
        """Adds each row to the count at its label, or else its cell, plus any side input of int32."""
        cdef Classify job = Classify(self, X)
        job.output.counts = True
        return job

    def contains(self, X):
        """A row's pick is the number of axes along which it is outside the support."""
        cdef Classify job = Classify(self, X)
        job.has_margins = True
        return job

    def clearance(self, X):
        return Clearance(self, X)

    cdef list edges(self, bint has_margins):
        """The `Edges` of each axis that has any."""
        if has_margins not in self.tables:
            make = Edges.of_support if has_margins else Edges.of_cells
            every = map(make, self.projections, self.boundaries, self.margins)
            self.tables[has_margins] = [edges for edges in every if len(edges.ends)]
        return self.tables[has_margins]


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
        return (min(n_rows, self.rows.n_rows) + MAX_LANES - 1) // MAX_LANES * MAX_LANES


@cython.final
cdef class Classify(CellJob):
    """Gives each row a *pick*, a number that changes only at edges along the axes, and puts it out."""

    cdef bint has_margins
    cdef Output output
    cdef int32_t* picks
    cdef Py_ssize_t float64_block_rows
    # One narrow feature with few edges needs no filter: comparing it in its own type is exact.
    cdef bint has_steps
    cdef Steps steps
    cdef NarrowFilter narrow
    # The blocks that the filter has yet to sit out, how many that were at first, and its rows since.
    cdef Py_ssize_t rest, last_rest, run_length
    cdef int64_t rows_by_steps, rows_by_filter, rows_by_float64
    cdef object dtype

    def __init__(self, Cells cells, X):
        self.take_cells(cells, X)
        self.picks, self.dtype = self.make_room(self.padded(self.block_rows), 1), X.dtype

    cdef void open(self, Py_ssize_t row_bytes, bytes fill, object labels) except *:
        CellJob.open(self, row_bytes, fill, labels)
        self.output.labels, self.output.item_size = self.labels, row_bytes
        self.float64_block_rows, self.reads_integers = self.block_rows, True
        if self.rows.n_rows * self.rows.n_features < FEWEST_NARROW_NUMBERS:
            return
        edges = self.cells.edges(self.has_margins)
        cdef Py_ssize_t item = element_size(self.rows.type)
        cdef bint is_series = self.rows.n_features == 1 and self.rows.row_stride == item
        is_short = len(edges) == 1 and len(edges[0].ends) <= MAX_STEPS
        if is_series and is_short and self.rows.type != FLOAT64 and not self.output.counts:
            self.take_steps(edges[0], labels)
        if edges and not self.has_steps:
            self.take_filter(edges, labels)
        if self.has_steps:
            # A bad row has its whole block searched.
            self.block_rows = LONG_BLOCK_ROWS if is_integer(self.rows.type) else 4 * MOST_TILE
        elif self.narrow is not None:
            self.rest_for(0)

    cdef void rest_for(self, Py_ssize_t n_blocks) noexcept nogil:
        """Send so many blocks to float64, and then return to the filter."""
        self.rest, self.block_rows = n_blocks, self.float64_block_rows if n_blocks else LONG_BLOCK_ROWS
        self.fetches_columns = not n_blocks and self.narrow.state.reading == FORTRAN

    cdef void take_steps(self, edges, labels) except *:
        cdef Py_ssize_t i
        key = "steps", self.has_margins, self.dtype.char
        if key not in self.cells.tables:
            self.cells.tables[key] = steps_in(self.dtype, edges)
        after, picks = self.cells.tables[key]
        values = picks if labels is None else small_numbers(labels[picks])
        if values is None or max(values) >= BYTE_RANKS:
            return
        self.has_steps, self.steps.n_steps = True, len(after)
        for i in range(len(after)):
            self.steps.after[i] = after[i]
        for i in range(MAX_STEPS + 1):
            self.steps.values[i] = values[min(i, len(after))]

    cdef void take_filter(self, list edges, labels) except *:
        cdef dict tables = self.cells.tables
        key = "axes", self.has_margins, is_integer(self.rows.type)
        if key not in tables:
            tables[key] = narrow_axes(edges, is_integer(self.rows.type), self.cells.backend)
        axes = tables[key]
        if axes is None:
            return
        # A model's few arrays of labels never change, and this keeps each at its address.
        key = "planes", self.has_margins, <uintptr_t>self.labels
        if key not in tables:
            tables[key] = labels, None if any(axes[1]) else plan_planes(edges, labels)
        planes = tables[key][1]
        self.narrow = narrow_filter(self, axes, planes)
        if self.narrow is not None:
            self.narrow.state.output = self.output
            if planes is not None and planes.hold_label:
                self.narrow.state.output.labels = NULL

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        if self.has_steps:
            self.rows_by_steps += block.n_rows
            return not self.primitives.decide.step(&self.steps, block, self.row_bytes, out)
        if self.narrow is not None and not self.rest:
            self.by_filter(block, out)
            return False
        if self.rest:
            self.rest_for(self.rest - 1)
        return self.by_float64(self.as_floats(block), out)

    cdef void by_filter(self, const Block* block, char* out) noexcept nogil:
        self.narrow.state.output.starts = <const int32_t*>self.side
        self.narrow.state.table_columns = self.source_columns if self.fetches_columns else NULL
        self.narrow.state.table_offset = self.first_row * block.row_stride
        self.rows_done = self.primitives.decide.filter(&self.narrow.state, block, out)
        self.rows_by_filter += self.rows_done
        self.run_length = min(self.run_length + self.rows_done, SHORT_RUN)
        if self.narrow.state.has_stopped:
            self.last_rest = min(2 * self.last_rest, LONGEST_REST) if self.run_length < SHORT_RUN else 0
            self.last_rest = max(self.last_rest, self.narrow.state.tile_rows // self.float64_block_rows)
            self.run_length = 0
            self.rest_for(self.last_rest)

    cdef bint by_float64(self, const Block* block, char* out) noexcept nogil:
        """Return whether there is a bad row."""
        cdef Py_ssize_t axis, row, n_rows = block.n_rows
        cdef int32_t n_intervals
        cdef int32_t* picks = self.picks
        cdef const int32_t* intervals = self.at.interval
        cdef Located first = Located(self.at.z, self.at.size, picks)
        cdef bint has_bad_row = False
        if self.has_margins:
            memset(picks, 0, n_rows * sizeof(int32_t))
        else:
            has_bad_row = (<Axis>self.cells.axes[0]).locate(block, &first, self.streams)
        for axis in range(not self.has_margins, self.cells.n_axes):
            has_bad_row |= (<Axis>self.cells.axes[axis]).locate(block, &self.at, self.streams)
            if self.has_margins:
                (<Axis>self.cells.axes[axis]).mark_outside(block, &self.at, picks)
                continue
            n_intervals = (<Axis>self.cells.axes[axis]).n_intervals
            for row in range(n_rows):
                picks[row] = picks[row] * n_intervals + intervals[row]
        self.output.starts = <const int32_t*>self.side
        self.primitives.decide.emit(&self.output, picks, 0, n_rows, out, Stream(0, 0))
        self.rows_by_float64 += n_rows
        return has_bad_row

    cdef void discard(self, Py_ssize_t row, char* out) noexcept nogil:
        if self.output.counts:
            (<int64_t*>out)[self.picks[row]] -= 1
        else:
            CellJob.discard(self, row, out)

    def paths(self):
        """How many rows each named path has taken. Those that are "settled" count once for each axis."""
        taken = {"steps": self.rows_by_steps, "float64": self.rows_by_float64}
        if self.narrow is not None:
            taken.update(dict.fromkeys(self.narrow.paths(), self.rows_by_filter))
            taken["settled"] = self.narrow.state.n_settled
        return taken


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
