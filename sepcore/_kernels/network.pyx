"""The network's output, at a cost that does not grow with the number of intervals.

Summed by parts, a stage is a convex mix of codes: interval i gets the weight σ_i - σ_{i+1}. Only a window of
units around a row is evaluated.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t
from libc.string cimport memset

from .axis cimport Projection
from .blocks cimport BLOCK_ROWS, Job, row_is_finite, tuple_items
from .mixer cimport MOST_ROWS, Mixer, mixes, scatters, take_share
from .network_primitives cimport ROW_GROUP, MixerTables, Units, network_of
from .primitives cimport CACHE_LINE, Block, Stream
from .window cimport Window

import math

import numpy as np

# The units take at most this many doubles, to stay in the first-level cache, or those of one group of rows.
cdef Py_ssize_t UNIT_BUDGET = 3072
# One-hot outputs take little arithmetic to write. Where they outweigh the input, a block holds only so many.
cdef Py_ssize_t BURST_BYTES = 5120
# How far ahead the output is prefetched, unless a block is longer.
cdef Py_ssize_t OUTPUT_AHEAD = 8192
# The work of a stage's widest window counts this many times less. In full, it would cut rows far from a
# cluster into tiny chunks; left out, it would let a chunk of rows near one take too long for Ctrl-C.
cdef Py_ssize_t WIDEST_DISCOUNT = 16
cdef int32_t EVERY_ROW[MOST_ROWS]
EVERY_ROW[:] = list(range(MOST_ROWS))


# Some rows of a block, and where each lies along the axis.
ctypedef struct Selection:
    Py_ssize_t n_rows
    int32_t rows[MOST_ROWS]
    double z[MOST_ROWS]


@cython.final
cdef class Evaluator:
    """The narrowest window of each of the Lemma's `axes` and of the `output` stage.

    A row at or beyond one of the two `limits` of a projection is predicted as its cell's class in `targets`.
    """

    cdef tuple owned
    cdef PyObject** projections
    cdef PyObject** axes
    cdef const double[:, ::1] limits
    cdef const double[::1] strides, boundaries
    cdef const int32_t[::1] shape, targets
    cdef Window output
    cdef Py_ssize_t n_axes, n_features, widest, scratch_size
    cdef readonly Py_ssize_t row_work

    def __init__(self, projections, boundaries, limits, targets, axes, Window output, str backend):
        cdef Window window
        shape = [len(edges) - 1 for edges in boundaries]
        self.shape, self.limits, self.targets = np.array(shape, np.int32), limits, targets
        self.boundaries = np.concatenate(boundaries) if axes else boundaries[0]
        self.owned = (*[Projection(weights, backend) for weights in projections], *axes)
        self.projections = tuple_items(self.owned)
        self.axes = self.projections + <Py_ssize_t>len(projections)
        self.strides = np.array([math.prod(shape[axis + 1:]) for axis in range(len(shape))], float)
        self.output, self.n_axes, self.n_features = output, len(axes), projections.shape[1]
        self.row_work = projections.size
        for window in (*axes, output):
            works = []
            while window is not None:
                per_unit = 8
                if window.mixer is not None:
                    self.scratch_size = max(self.scratch_size, window.mixer.scratch_size)
                    per_unit += window.mixer.tables.n_outputs if mixes(&window.mixer.tables) else 0
                works.append(per_unit * max(window.tables.width, 1))
                self.widest, window = max(self.widest, window.tables.width), window.wider
            self.row_work += max(min(works), max(works) // WIDEST_DISCOUNT)

    def evaluate(self, X):
        return Evaluate(self, X)

    def predict(self, X):
        return Predict(self, X)


cdef class NetworkJob(Job):
    """Runs the layers up to the output stage's weights. A subclass supplies `finish`."""

    cdef Evaluator net
    # MOST_ROWS for each projection.
    cdef double* z
    cdef double* flat_index
    cdef int32_t start[MOST_ROWS + ROW_GROUP]
    # Those of the block and of the axis in hand.
    cdef Py_ssize_t n_rows
    cdef double stride
    cdef Py_ssize_t projecting_share
    # `predict` needs every weight, and each row's place among bumps. The outputs need neither.
    cdef bint predicts
    cdef double* values
    cdef double* scratch

    def __init__(self, Evaluator net, X):
        self.take_rows(X, net.n_features, 1, net.output.locator.primitives)
        self.block_rows *= MOST_ROWS // BLOCK_ROWS
        cdef Py_ssize_t per_row = net.widest + 3, n_rows = min(self.rows.n_rows + ROW_GROUP - 1, MOST_ROWS)
        cdef Py_ssize_t n_values = min(per_row * n_rows, max(per_row * ROW_GROUP, UNIT_BUDGET))
        self.net = net
        self.values = <double*>self.allocate((n_values + net.scratch_size) * sizeof(double))
        self.scratch = self.values + n_values
        self.flat_index = <double*>self.allocate((1 + net.shape.shape[0]) * MOST_ROWS * sizeof(double))
        self.z = self.flat_index + MOST_ROWS

    cdef void finish(self, Mixer mixer, const Units* weights, const int32_t* rows, char* out) noexcept nogil:
        pass

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        cdef Py_ssize_t axis
        cdef const double* z
        cdef bint has_bad_row = False
        self.n_rows = block.n_rows
        for axis in range(self.net.shape.shape[0]):
            has_bad_row |= self.project(block, axis)
        if self.net.n_axes:
            memset(self.flat_index, 0, min(block.n_rows + ROW_GROUP, MOST_ROWS) * sizeof(double))
        for axis in range(self.net.n_axes):
            self.stride, z = self.net.strides[axis], self.z + axis * MOST_ROWS
            self.run_stage(<Window>self.net.axes[axis], block.n_rows, EVERY_ROW, z, NULL)
        z = self.flat_index if self.net.n_axes else self.z
        self.run_stage(self.net.output, block.n_rows, EVERY_ROW, z, out)
        return has_bad_row

    cdef bint project(self, const Block* block, Py_ssize_t axis) noexcept nogil:
        """Make every z finite: exact where the sum overflowed, and 0 for a bad row. Say if there is one."""
        cdef Py_ssize_t row
        cdef double* z = self.z + axis * MOST_ROWS
        cdef bint has_bad_row = False
        cdef Stream ahead = take_share(self.streams, block.n_rows, 0 if axis else self.projecting_share)
        if (<Projection>self.net.projections[axis]).project(block, z, NULL, &ahead):
            return False
        for row in range(block.n_rows):
            if isfinite(z[row]):
                continue
            if row_is_finite(block, row):
                z[row] = (<Projection>self.net.projections[axis]).offset(block, row, 0, 0)
            else:
                z[row], has_bad_row = 0, True
        return has_bad_row

    cdef void run_stage(
        self, Window window, Py_ssize_t n_rows, const int32_t* rows, const double* z, char* out
    ) noexcept nogil:
        """Give each row the narrowest window that is wide enough where it lies."""
        cdef Py_ssize_t row, n_crowded = 0
        cdef Selection served, crowded
        cdef int32_t start
        # Otherwise the primitives find the starts themselves.
        if window.tables.handovers == NULL and (
            window.tables.knots != NULL or (window.tables.width == 0 and self.predicts)
        ):
            n_crowded = window.place(n_rows, z, self.start)
        if n_crowded == 0:
            self.run_window(window, n_rows, rows, z, out)
            return
        if n_crowded == n_rows:
            self.run_stage(window.wider, n_rows, rows, z, out)
            return
        memset(served.z, 0, sizeof(served.z))
        memset(crowded.z, 0, sizeof(crowded.z))
        served.n_rows = crowded.n_rows = 0
        for row in range(n_rows):
            # Both lists get the row, and one keeps it: rows in random order would mispredict a branch.
            start = self.start[row]
            self.start[served.n_rows] = start
            served.rows[served.n_rows] = crowded.rows[crowded.n_rows] = rows[row]
            served.z[served.n_rows] = crowded.z[crowded.n_rows] = z[row]
            served.n_rows += start >= 0
            crowded.n_rows += start < 0
        self.run_window(window, served.n_rows, served.rows, served.z, out)
        self.run_stage(window.wider, crowded.n_rows, crowded.rows, crowded.z, out)

    cdef void run_window(
        self, Window window, Py_ssize_t n_rows, const int32_t* rows, const double* z, char* out
    ) noexcept nogil:
        cdef Py_ssize_t done = 0, per_row = window.tables.width + 3
        cdef Py_ssize_t most = max(UNIT_BUDGET // per_row // ROW_GROUP, 1) * ROW_GROUP
        cdef Units units
        cdef bint defers = not self.predicts and window.tables.ratios and window.mixer.tables.columns
        # The last vector's spare lanes must point at knots too.
        memset(self.start + n_rows, 0, ROW_GROUP * sizeof(int32_t))
        while done < n_rows:
            units = Units(min(most, n_rows - done), 0, &self.start[done], self.values, defers)
            if window.mixer is None:
                self.add_axis(window, &units, rows + done, z + done)
            else:
                network_of(self.primitives).weigh(&window.tables, &units, z + done, self.streams)
                self.finish(window.mixer, &units, rows + done, out)
            done += units.n_rows

    cdef void add_axis(
        self, Window window, Units* units, const int32_t* rows, const double* z
    ) noexcept nogil:
        """The Lemma: each unit of an axis adds one stride to the flat cell index."""
        cdef double shares[MOST_ROWS]
        cdef Py_ssize_t row
        if units.n_rows == self.n_rows:
            network_of(self.primitives).add_units(
                &window.tables, units, z, self.stride, self.flat_index, self.streams
            )
            return
        memset(shares, 0, sizeof(shares))
        network_of(self.primitives).add_units(&window.tables, units, z, self.stride, shares, self.streams)
        for row in range(units.n_rows):
            self.flat_index[rows[row]] += shares[row]


@cython.final
cdef class Evaluate(NetworkJob):
    # The bytes a row that the mixer prefetches as it mixes and as it scatters, and the stream of the latter.
    cdef Py_ssize_t mixing_share, scattering_share, scattering_stream

    cdef void take_output(self, Py_ssize_t row_bytes) except *:
        """Spread the prefetching over all passes. A burst stalls, since few lines can be on their way."""
        cdef const MixerTables* tables = &self.net.output.mixer.tables
        NetworkJob.take_output(self, row_bytes)
        # What is left of a row's input and output, once each pass has taken its share.
        cdef Py_ssize_t[2] left = [self.streams[0].bytes_per_row, self.streams[1].bytes_per_row]
        cdef Py_ssize_t i, n_stages = self.net.n_axes + 1
        if tables.codes == NULL and not tables.order and left[1] > 2 * left[0] > 0:
            self.block_rows = min(self.block_rows, max(BURST_BYTES // row_bytes // ROW_GROUP, 2) * ROW_GROUP)
        if scatters(tables):
            i = self.scattering_stream = 0 if mixes(tables) and left[0] > left[1] else 1
            self.scattering_share = min(left[i] // 2 if mixes(tables) else left[i], CACHE_LINE)
            left[i] -= self.scattering_share
        if mixes(tables):
            self.mixing_share = min(left[1], CACHE_LINE)
            left[1] -= self.mixing_share
        # Beside a series the projection is too short a pass.
        if not tables.order:
            self.projecting_share = min(left[0] // (n_stages + 1), CACHE_LINE)
            left[0] -= self.projecting_share
        for i in range(2):
            self.streams[i].bytes_per_row = (left[i] + n_stages - 1) // n_stages

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        self.streams[1].next += max(block.n_rows * self.row_bytes, OUTPUT_AHEAD)
        return NetworkJob.compute(self, block, out)

    cdef void finish(self, Mixer mixer, const Units* weights, const int32_t* rows, char* out) noexcept nogil:
        cdef Stream shares[2]
        shares[0] = take_share(&self.streams[1], weights.n_rows, self.mixing_share)
        shares[1] = take_share(&self.streams[self.scattering_stream], weights.n_rows, self.scattering_share)
        mixer.write(weights, rows, out, self.scratch, shares)


@cython.final
cdef class Predict(NetworkJob):
    cdef int32_t picks[MOST_ROWS]

    cdef void take_output(self, Py_ssize_t row_bytes) except *:
        # The projection and each stage prefetch the same share of the input.
        self.passes = self.net.n_axes + 2
        NetworkJob.take_output(self, row_bytes)
        self.projecting_share, self.predicts = self.streams[0].bytes_per_row, True

    cdef void finish(self, Mixer mixer, const Units* weights, const int32_t* rows, char* out) noexcept nogil:
        mixer.pick(weights, rows, self.picks, self.scratch)

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        cdef bint has_bad_row = NetworkJob.compute(self, block, out)
        cdef const double* z
        cdef double low, high
        cdef Py_ssize_t axis, row, n_rows = block.n_rows
        for axis in range(self.net.shape.shape[0]):
            z, low, high = self.z + axis * MOST_ROWS, self.net.limits[axis, 0], self.net.limits[axis, 1]
            for row in range(0 if network_of(self.primitives).all_between(z, n_rows, low, high) else n_rows):
                if z[row] <= low or z[row] >= high:
                    self.picks[row] = self.net.targets[self.cell_of(row)]
        self.write_labels(self.picks, n_rows, out)
        return has_bad_row

    cdef Py_ssize_t cell_of(self, Py_ssize_t row) noexcept nogil:
        cdef const double* boundaries = &self.net.boundaries[0]
        cdef Py_ssize_t axis, interval, left, cell = 0
        for axis in range(self.net.shape.shape[0]):
            interval, left = 0, self.net.shape[axis]
            while left > 1:
                interval += left // 2 * (self.z[axis * MOST_ROWS + row] >= boundaries[interval + left // 2])
                left -= left // 2
            cell, boundaries = cell * self.net.shape[axis] + interval, boundaries + self.net.shape[axis] + 1
        return cell
