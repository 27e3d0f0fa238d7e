"""Exact answers about a partition: assign, predict, contains and clearance.

Each is a filter. Floating point decides a row when its proven error is too small to matter, and exact
arithmetic decides the rest. Each call returns the first row that is not finite, or -1.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs, isfinite
from libc.stdint cimport int32_t

from .axis cimport Locator, Projection
from .blocks cimport BLOCK_ROWS, Job, row_is_finite, tuple_items
from .primitives cimport Block, Stream

import math

import numpy as np

cdef bytes NO_CELL = np.int32(-1).tobytes(), NOT_A_NUMBER = np.float64(np.nan).tobytes()
# A clearance is recomputed exactly when rounding could take more than this share of it.
cdef double CLEARANCE_TOLERANCE = 1e-10


# One axis's view of a block. `interval` is exact, for every row that is finite.
ctypedef struct Located:
    double z[BLOCK_ROWS]
    double size[BLOCK_ROWS]
    int32_t interval[BLOCK_ROWS]


@cython.final
cdef class Axis:
    cdef Projection projection
    cdef Locator locator
    # `open_boundaries` are the same, but infinite at both ends.
    cdef const double[::1] boundaries, open_boundaries
    cdef int32_t n_intervals
    # `norm` is no less than ‖a‖, with room for the rounding of a clearance.
    cdef double margin, norm

    def __init__(self, weights, boundaries, double margin, str backend):
        self.projection = Projection(weights, backend)
        self.boundaries, self.n_intervals, self.margin = boundaries, len(boundaries) - 1, margin
        cuts = boundaries[1:self.n_intervals]
        self.open_boundaries = np.concatenate([[-INFINITY], cuts, [INFINITY]])
        self.locator = Locator(cuts, backend)
        self.norm = math.nextafter(math.hypot(*weights.tolist()) * (1 + 4 * DBL_EPSILON), INFINITY)

    cdef inline double error(self, const Located* at, Py_ssize_t row) noexcept nogil:
        if self.projection.relative == 0:
            return 0
        return at.size[row] * self.projection.relative + self.projection.absolute

    cdef inline double offset(
        self, const Block* block, const Located* at, Py_ssize_t row, double boundary, double shift
    ) noexcept nogil:
        """A number with the sign of a·x - boundary - shift."""
        if not isfinite(boundary):
            return -boundary
        cdef double estimate = (at.z[row] - boundary) - shift
        if self.error(at, row) + 2 * DBL_EPSILON * fabs(shift) < fabs(estimate) <= DBL_MAX:
            return estimate
        return self.projection.offset(block, row, boundary, shift)

    cdef int32_t settle(
        self, const Block* block, const Located* at, Py_ssize_t row, int32_t guess
    ) noexcept nogil:
        """The exact interval, by a bisection that tries both ends of the `guess` first."""
        cdef int32_t low = 0, high = self.n_intervals - 1, probe
        while low < high:
            if low < guess <= high:
                probe = guess
            elif low == guess or high == guess - 1:
                probe = low + 1 if low == guess else high
            else:
                probe = high - (high - low) // 2
            if self.offset(block, at, row, self.boundaries[probe], 0) >= 0:
                low = probe
            else:
                high = probe - 1
        return low

    cdef bint locate(self, const Block* block, Located* at, Stream* ahead) noexcept nogil:
        """Fill `at`, and return whether there is a bad row."""
        cdef Py_ssize_t row
        cdef bint has_bad_row = False
        if self.projection.relative == 0 and self.projection.project(block, at.z, NULL, ahead):
            self.locator.primitives.locate(&self.locator.tables, block.n_rows, at.z, NULL, 0, 0, at.interval)
            return False
        self.projection.project(block, at.z, at.size, ahead)
        if not self.locator.primitives.locate(
            &self.locator.tables, block.n_rows, at.z, at.size,
            self.projection.relative, self.projection.absolute, at.interval,
        ):
            return False
        for row in range(block.n_rows):
            if at.interval[row] >= 0:
                continue
            if isfinite(at.size[row]) or row_is_finite(block, row):
                at.interval[row] = self.settle(block, at, row, ~at.interval[row])
            else:
                # Its result is replaced later. A finite z spares it the exact arithmetic until then.
                at.z[row], at.size[row], at.interval[row], has_bad_row = 0, 0, 0, True
        return has_bad_row

    cdef inline bint supports(self, const Block* block, const Located* at, Py_ssize_t row) noexcept nogil:
        cdef const double* ends = &self.boundaries[at.interval[row]]
        return (self.offset(block, at, row, ends[0], self.margin) > 0) & (
            self.offset(block, at, row, ends[1], -self.margin) < 0
        )

    cdef inline double clearance(self, const Block* block, const Located* at, Py_ssize_t row) noexcept nogil:
        cdef const double* ends = &self.open_boundaries[at.interval[row]]
        cdef double along = min(at.z[row] - ends[0], ends[1] - at.z[row]), error = self.error(at, row)
        cdef int side
        if error <= CLEARANCE_TOLERANCE * along <= DBL_MAX and fabs(at.z[row]) <= DBL_MAX:
            along -= error
        elif self.n_intervals == 1:
            return INFINITY
        else:
            along = DBL_MAX
            for side in range(2):
                if isfinite(ends[side]):
                    along = min(along, fabs(self.projection.offset(block, row, ends[side], 0)))
        # Subnormal numbers round by more than `norm` allows for.
        return max(min((along - DBL_MIN) / self.norm, DBL_MAX) - DBL_MIN, 0)


@cython.final
cdef class Cells:
    cdef tuple owned
    cdef PyObject** axes
    cdef Py_ssize_t n_axes, n_features

    def __init__(self, projections, boundaries, margins, str backend):
        self.n_axes, self.n_features = projections.shape
        self.owned = tuple([Axis(*axis, backend) for axis in zip(projections, boundaries, margins)])
        self.axes = tuple_items(self.owned)

    def assign(self, X, out):
        return Decide(self, X).run(out, NO_CELL)

    def predict(self, X, out, labels, bytes fill):
        return Decide(self, X).run(out, fill, labels)

    def contains(self, X, out):
        return Contains(self, X).run(out, b"\0")

    def clearance(self, X, out):
        return Clearance(self, X).run(out, NOT_A_NUMBER)


cdef class CellJob(Job):
    cdef PyObject** axes
    cdef Py_ssize_t n_axes
    cdef Located at

    def __init__(self, Cells cells, X):
        self.take_rows(X, cells.n_features, cells.n_axes)
        self.axes, self.n_axes = cells.axes, cells.n_axes

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        cdef Py_ssize_t axis
        cdef bint has_bad_row = False
        for axis in range(self.n_axes):
            has_bad_row = (<Axis>self.axes[axis]).locate(block, &self.at, self.streams)
            self.add_axis(<Axis>self.axes[axis], axis, block, out)
        return has_bad_row

    cdef void add_axis(self, Axis axis, Py_ssize_t position, const Block* block, char* out) noexcept nogil:
        """Combine what `self.at` says of this axis with the result of those before it."""


@cython.final
cdef class Decide(CellJob):
    cdef int32_t cells[BLOCK_ROWS]

    cdef void add_axis(self, Axis axis, Py_ssize_t position, const Block* block, char* out) noexcept nogil:
        cdef Py_ssize_t row
        cdef int32_t n_intervals = axis.n_intervals
        cdef int32_t* cells = &self.at.interval[0] if self.n_axes == 1 else &self.cells[0]
        cdef Py_ssize_t n_rows = block.n_rows
        if position:
            for row in range(n_rows):
                self.cells[row] = self.cells[row] * n_intervals + self.at.interval[row]
        elif self.n_axes > 1:
            self.cells = self.at.interval
        if position == self.n_axes - 1:
            self.write_labels(cells, block.n_rows, out)


@cython.final
cdef class Contains(CellJob):
    cdef void add_axis(self, Axis axis, Py_ssize_t position, const Block* block, char* out) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(block.n_rows):
            out[row] = axis.supports(block, &self.at, row) & (out[row] if position else 1)


@cython.final
cdef class Clearance(CellJob):
    cdef void add_axis(self, Axis axis, Py_ssize_t position, const Block* block, char* out) noexcept nogil:
        cdef Py_ssize_t row
        cdef double* least = <double*>out
        for row in range(block.n_rows):
            least[row] = min(axis.clearance(block, &self.at, row), least[row] if position else INFINITY)
