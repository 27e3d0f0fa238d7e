"""Exact answers about a partition: assign, predict, contains and clearance.

Each is a filter. Floating point decides a row when its proven error is too small to matter, and exact
arithmetic decides the rest. Each call returns the first row that is not finite, or -1.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, isfinite
from libc.stdint cimport int32_t

from .axis cimport Locator, Projection
from .blocks cimport (
    BLOCK_ROWS, Labels, as_block, as_labels, block_at, coming_rows, earlier_bad_row, row_is_finite,
    rows_per_block, tuple_items, write_labels,
)
from .primitives cimport Block, Stream

import math

import numpy as np

# A clearance is recomputed exactly when rounding could take more than this share of it.
cdef double CLEARANCE_TOLERANCE = 1e-10


# One axis's view of a block. `interval` is exact; a row that is not finite has interval 0.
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
    # Each axis prefetches its share of the coming rows.
    cdef Py_ssize_t position, n_axes
    # `norm` is no less than ‖a‖, with room for the rounding of a clearance.
    cdef double margin, norm

    def __init__(self, weights, boundaries, double margin, position, n_axes, str backend):
        self.position, self.n_axes = position, n_axes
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

    cdef Py_ssize_t locate(self, const Block* block, Located* at) noexcept nogil:
        cdef Py_ssize_t row, bad_row = -1
        cdef Stream ahead = coming_rows(block, self.n_axes)
        ahead.next += self.position * block.n_rows * ahead.bytes_per_row
        if self.projection.relative == 0 and self.projection.project(block, at.z, NULL, ahead):
            self.locator.primitives.locate(&self.locator.tables, block.n_rows, at.z, NULL, 0, 0, at.interval)
            return -1
        self.projection.project(block, at.z, at.size, ahead)
        if not self.locator.primitives.locate(
            &self.locator.tables, block.n_rows, at.z, at.size,
            self.projection.relative, self.projection.absolute, at.interval,
        ):
            return -1
        for row in range(block.n_rows):
            if at.interval[row] >= 0:
                continue
            if isfinite(at.size[row]) or row_is_finite(block, row):
                at.interval[row] = self.settle(block, at, row, ~at.interval[row])
            else:
                at.interval[row] = 0
                bad_row = earlier_bad_row(bad_row, 0, row)
        return bad_row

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
        self.owned = tuple([
            Axis(projections[i], boundaries[i], margins[i], i, self.n_axes, backend)
            for i in range(self.n_axes)
        ])
        self.axes = tuple_items(self.owned)

    cdef Py_ssize_t find_cells(self, const Block* block, Located* at, Located* spare) noexcept nogil:
        """Leave the flat cell index, or -1, in `at.interval`."""
        cdef Py_ssize_t axis, row, bad_row = (<Axis>self.axes[0]).locate(block, at)
        cdef int32_t n_intervals
        for axis in range(1, self.n_axes):
            (<Axis>self.axes[axis]).locate(block, spare)
            n_intervals = (<Axis>self.axes[axis]).n_intervals
            for row in range(block.n_rows):
                at.interval[row] = at.interval[row] * n_intervals + spare.interval[row]
        for row in range(bad_row if bad_row >= 0 else block.n_rows, block.n_rows):
            if not row_is_finite(block, row):
                at.interval[row] = -1
        return bad_row

    cdef Py_ssize_t write_cells(self, object X, char* out, Labels labels) except -2:
        cdef Block block, rows = as_block(X, self.n_features)
        cdef Py_ssize_t found, start = 0, bad_row = -1, most = rows_per_block(&rows)
        cdef Located at, spare
        with nogil:
            while start < rows.n_rows:
                block = block_at(&rows, start, most)
                found = self.find_cells(&block, &at, &spare)
                bad_row = earlier_bad_row(bad_row, start, found)
                write_labels(labels, at.interval, found >= 0, start, block.n_rows, out)
                start += most
        return bad_row

    def assign(self, X, int32_t[::1] out):
        return self.write_cells(X, <char*>&out[0], Labels(NULL, NULL, 0))

    def predict(self, X, unsigned char[::1] out, const unsigned char[::1] labels, bytes fill):
        return self.write_cells(X, <char*>&out[0], as_labels(labels, fill))

    cdef Py_ssize_t measure(self, object X, unsigned char* inside, double* clearance) except -2:
        """Fill whichever of `inside` and `clearance` is not NULL."""
        cdef Block block, rows = as_block(X, self.n_features)
        cdef Py_ssize_t axis, found, start = 0, bad_row = -1, most = rows_per_block(&rows)
        cdef Located at
        cdef PyObject* current
        with nogil:
            while start < rows.n_rows:
                block = block_at(&rows, start, most)
                for axis in range(self.n_axes):
                    current = self.axes[axis]
                    found = (<Axis>current).locate(&block, &at)
                    bad_row = earlier_bad_row(bad_row, start, found)
                    if inside != NULL:
                        narrow_support(<Axis>current, &block, &at, axis == 0, found >= 0, inside + start)
                    else:
                        narrow_clearance(<Axis>current, &block, &at, axis == 0, found >= 0, clearance + start)
                start += most
        return bad_row

    def contains(self, X, unsigned char[::1] out):
        return self.measure(X, &out[0], NULL)

    def clearance(self, X, double[::1] out):
        return self.measure(X, NULL, &out[0])


cdef void narrow_support(
    Axis axis, const Block* block, const Located* at, bint is_first, bint has_bad_rows, unsigned char* out
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(block.n_rows):
        if has_bad_rows and not row_is_finite(block, row):
            out[row] = False
        else:
            out[row] = axis.supports(block, at, row) & (1 if is_first else out[row])


cdef void narrow_clearance(
    Axis axis, const Block* block, const Located* at, bint is_first, bint has_bad_rows, double* out
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(block.n_rows):
        if has_bad_rows and not row_is_finite(block, row):
            out[row] = NAN
        else:
            out[row] = min(axis.clearance(block, at, row), INFINITY if is_first else out[row])
