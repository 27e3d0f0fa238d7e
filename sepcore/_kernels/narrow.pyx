"""The narrow filter: a float32 estimate of every projection, which decides all rows but those near an edge.

An *edge* is a place on an axis where the answer changes, and a row's *rank* is the number of edges below it.
The ranks make up its *pick*: either the flat index of its cell, or the number of axes along which its rank
has the wrong parity to be in the support.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT16_MAX, int16_t, int32_t, uint16_t, uintptr_t
from libc.string cimport memset

from .axis cimport Locator
from .blocks cimport Job, tuple_items
from .primitives cimport (
    IN_DOUBT, LONG_ROW, MAX_LEVELS, NARROW_ROWS, Axes, Block, Stream, Tree, element_size, is_integer,
    prefetch,
)

import math

import numpy as np

cdef double ROUNDOFF = 2.0 ** -24
# Sums below this cannot overflow a float.
cdef double LARGEST_SUM = 2.0 ** 100
# More than underflow can lose in a whole sum, and still large enough to divide by.
cdef double UNDERFLOW = 2.0 ** -100
# float32 has too few digits to tell more edges apart.
cdef Py_ssize_t MOST_EDGES = 1 << 16
# With too many edges for 16-bit lanes, the search is float64's, and only the projection gains.
cdef Py_ssize_t FEWEST_FEATURES_FOR_TABLES = 8
# Enough rows to spread the fixed cost of a block.
cdef Py_ssize_t MOST_BLOCK_ROWS = 1024
# A block of pairs stays in the first-level cache, beside the next one and the results.
cdef Py_ssize_t PAIR_BLOCK_BYTES = 8192
# A block's numbers. They take 256 kB as floats, which fits a second-level cache.
cdef Py_ssize_t BLOCK_NUMBERS = 1 << 16
# Rows are not copied to more columns than this: even the smallest block would leave that cache.
cdef Py_ssize_t MOST_COLUMNS = 1024
# How far ahead of a long row to prefetch: more than memory delivers in the time that a load takes.
cdef Py_ssize_t PREFETCH_BYTES = 4096


@cython.final
cdef class Edges:
    """One axis's edges, measured from their middle, in a tree for 16-bit lanes or in float64's tables."""

    cdef double weight_sum, origin, reach
    # Only its `lowest_rank` counts if there is a `locator`.
    cdef Tree tree
    cdef int32_t n_ranks
    cdef Locator locator

    cdef void plant_tree(self, const double[::1] edges) noexcept:
        """Node j of level l is the edge in the middle of the j-th of 2^l equal parts of the padded list."""
        cdef Py_ssize_t level, node, position, n_edges = edges.shape[0]
        cdef Tree* tree = &self.tree
        tree.reach, tree.n_ranks = self.reach, self.n_ranks
        while 1 << tree.n_levels <= n_edges:
            tree.n_levels += 1
        for level in range(tree.n_levels):
            for node in range(1 << level):
                position = ((2 * node + 1) << (tree.n_levels - 1 - level)) - 1
                tree.cuts[(1 << level) + node] = edges[position] if position < n_edges else INFINITY


@cython.final
cdef class NarrowModel:
    """The filter's tables, if they are `usable`. `edges` are sorted, and right to one rounding in float64."""

    def __init__(self, projections, edges, lowest_ranks, str backend):
        """With `lowest_ranks`, which are added to the ranks, the picks count parities."""
        cdef Edges axis
        kept = [position for position, values in enumerate(edges) if len(values)]
        most = max(map(len, edges))
        self.n_picks = len(edges) + 1 if lowest_ranks else math.prod([len(values) + 1 for values in edges])
        self.in_lanes = most < 1 << MAX_LEVELS and self.n_picks <= INT16_MAX
        gains = self.in_lanes or projections.shape[1] >= FEWEST_FEATURES_FOR_TABLES
        if not (gains and 0 < most <= MOST_EDGES):
            return
        # A power of two changes no digit, and brings each axis's largest weight near 1.
        shifts = -np.frexp(np.abs(projections[kept]).max(axis=1))[1]
        weights = np.ldexp(projections[kept], shifts[:, None]).astype(np.float32, order="C")
        scaled = [np.ldexp(edges[position], shift) for position, shift in zip(kept, shifts)]
        axes = []
        for position, values, weight_sum in zip(kept, scaled, np.abs(weights).sum(axis=1, dtype=float)):
            if not max(-values[0], values[len(values) - 1]) < LARGEST_SUM:
                return
            axis = Edges()
            axis.weight_sum, axis.n_ranks = weight_sum, 0 if lowest_ranks else len(values) + 1
            axis.tree.lowest_rank = lowest_ranks[position] if lowest_ranks else 0
            axis.origin = <float>((values[0] + values[len(values) - 1]) / 2)
            values -= axis.origin
            axis.reach = max(-values[0], values[len(values) - 1])
            if self.in_lanes:
                axis.plant_tree(values)
            elif np.diff(values).min(initial=INFINITY) > 0:
                axis.locator = Locator(values, backend)
            else:
                return
            axes.append(axis)
        # The weights start on a cache line, as most of the vectors that are loaded from them then do.
        spare = np.empty(weights.size + LONG_ROW, np.float32)
        cdef float[::1] aligned = spare[-spare.__array_interface__["data"][0] // 4 % LONG_ROW:]
        np.asarray(aligned)[:weights.size] = weights.ravel()
        cdef const float[::1] origins = np.array([(<Edges>each).origin for each in axes], np.float32)
        self.owned, self.arrays = tuple(axes), (aligned, origins)
        self.edges = tuple_items(self.owned)
        self.axes = Axes(len(axes), projections.shape[1], &aligned[0], &origins[0])
        self.usable = True


cdef NarrowFilter narrow_filter(NarrowModel model, Job job, bint any_layout):
    """The filter for a job's rows, in that job's memory, or None where it would not pay.

    Rows of a few features must be taken apart one element at a time, and float64 reads a few columns of
    floats just as fast. There the filter pays only for a job that asks for `any_layout`.
    """
    cdef Py_ssize_t feature, d = job.rows.n_features, item = element_size(job.rows.type)
    cdef Py_ssize_t step = job.rows.row_stride // item
    cdef bint adjacent = job.rows.feature_stride == item
    # Overlapping windows of one series: feature j + step of a row is feature j of the next.
    cdef bint is_window = adjacent and 0 < step < min(d, LONG_ROW)
    cdef bint in_place = adjacent and d >= LONG_ROW and not is_window
    cdef bint in_columns = step == 1 and (d == 1 or d >= LONG_ROW or is_integer(job.rows.type))
    cdef bint is_pairs = adjacent and d == step == 2
    cdef bint pays = in_place or is_window or is_pairs or ((in_columns or any_layout) and d <= MOST_COLUMNS)
    if not (model.usable and pays and d <= BLOCK_NUMBERS):
        return None
    cdef NarrowFilter self = NarrowFilter.__new__(NarrowFilter)
    self.model, self.primitives, self.n_columns = model, job.primitives, step if is_window else d
    self.block_rows = min(max(BLOCK_NUMBERS // d // NARROW_ROWS, 1) * NARROW_ROWS, MOST_BLOCK_ROWS)
    if is_pairs:
        self.block_rows = min(self.block_rows, PAIR_BLOCK_BYTES // job.rows.row_stride)
    self.pitch = self.block_rows
    self.z = <float*>job.allocate(model.axes.n_axes * self.pitch * sizeof(float))
    self.doubts = <uint16_t*>job.allocate(self.pitch * sizeof(uint16_t))
    self.is_pairs = is_pairs
    if model.in_lanes:
        self.short_picks = <int16_t*>job.allocate(self.pitch * sizeof(int16_t))
    else:
        self.wide_z = <double*>job.allocate(self.pitch * sizeof(double))
        self.ranks = <int32_t*>job.allocate(self.pitch * sizeof(int32_t))
    # Beside those of the sum: one for the weight, and one for a float64 element.
    cdef double roundings = 2 + (d // 16 + 12 if in_place else d + 1)
    # Higham's γ, with a thousandth to spare for the rounding of the edges and of the bound itself.
    self.relative = roundings * ROUNDOFF / (0.999 - roundings * ROUNDOFF)
    if not in_place:
        self.column_pitch = self.pitch + (d // self.n_columns // NARROW_ROWS + 1) * NARROW_ROWS + LONG_ROW
        self.columns = <float*>job.allocate(self.n_columns * self.column_pitch * sizeof(float))
        self.starts = <int32_t*>job.allocate(d * sizeof(int32_t))
        for feature in range(d):
            self.starts[feature] = feature % self.n_columns * self.column_pitch + feature // self.n_columns
    return self


@cython.final
cdef class NarrowFilter:
    cdef double estimate(self, const Block* block, Stream* ahead) noexcept nogil:
        """Fill `z`, and return a bound on the size of the block's elements; NaN if one is not finite."""
        cdef Block series
        cdef double largest, more
        if self.columns == NULL:
            ahead.bytes_per_row = 0
            return self.primitives.decide.estimate_rows(
                &self.model.axes, block, self.z, self.pitch, <uintptr_t>block.data + PREFETCH_BYTES
            )
        if self.is_pairs and block.n_rows % LONG_ROW == 0:
            # The memory bus stays busy only if this step and the search each fetch a part of the next block.
            largest = self.primitives.decide.estimate_pairs(
                &self.model.axes, block, self.z, self.pitch, ahead.next
            )
            ahead.next += block.n_rows * block.feature_stride
            ahead.bytes_per_row = (ahead.bytes_per_row + 1) // 2
            return largest
        # Windows are copied once, as rows that do not overlap. The last window may end partway through one.
        series = block[0]
        series.n_features = self.n_columns
        series.n_rows += block.n_features // self.n_columns - 1
        largest = self.primitives.decide.to_columns(&series, self.columns, self.column_pitch)
        cdef float* rest = self.columns + series.n_rows
        if block.n_features % self.n_columns:
            series.data += series.n_rows * series.row_stride
            series.n_rows, series.n_features = 1, block.n_features % self.n_columns
            more = self.primitives.decide.to_columns(&series, rest, self.column_pitch)
            largest = largest if more <= largest else largest + more
        self.primitives.decide.estimate_columns(
            &self.model.axes, block.n_rows, self.columns, self.starts, self.z, self.pitch
        )
        return largest

    cdef Py_ssize_t decide(
        self, const Block* block, int32_t* picks, int32_t* unsure, Py_ssize_t most, const Stream* ahead
    ) noexcept nogil:
        """Fill `short_picks` if the model is in lanes, and else `picks`. List the `unsure` rows.

        Return their number, or -1 if that is over `most` or float32 cannot hold the block.
        """
        cdef Py_ssize_t axis, n_rows = block.n_rows
        cdef Stream share = Stream(ahead.next, ahead.bytes_per_row)
        cdef double size, error, largest = self.estimate(block, &share)
        cdef PyObject* edges
        for axis in range(self.model.axes.n_axes):
            edges = self.model.edges[axis]
            # The sizes of the terms of a·x - origin add up to no more than this.
            size = (<Edges>edges).weight_sum * largest + fabs((<Edges>edges).origin)
            if not size < LARGEST_SUM:
                return -1
            error = size * self.relative + UNDERFLOW
            if self.model.in_lanes:
                self.primitives.decide.rank(
                    &(<Edges>edges).tree, <float>error, n_rows, self.z + axis * self.pitch, axis == 0,
                    self.short_picks, self.doubts, share,
                )
                share.next += n_rows * share.bytes_per_row
            else:
                prefetch(&share, n_rows)
                self.locate(axis, error, n_rows, picks)
        return self.primitives.decide.find_unsure(n_rows, self.doubts, unsure, most)

    cdef void locate(self, Py_ssize_t axis, double error, Py_ssize_t n_rows, int32_t* picks) noexcept nogil:
        """What the primitive `rank` does, by float64's tables."""
        cdef PyObject* edges = self.model.edges[axis]
        cdef int32_t n_ranks = (<Edges>edges).n_ranks, lowest_rank = (<Edges>edges).tree.lowest_rank
        cdef const float* z = self.z + axis * self.pitch
        cdef double* wide_z = self.wide_z
        cdef int32_t* ranks = self.ranks
        cdef Py_ssize_t row
        if axis == 0:
            memset(picks, 0, n_rows * sizeof(int32_t))
            memset(self.doubts, 0, n_rows * sizeof(uint16_t))
        for row in range(n_rows):
            wide_z[row] = z[row]
        # The edges were rounded twice, which a tree's own allowance covers and the tables' does not.
        error += 4 * DBL_EPSILON * (<Edges>edges).reach
        if self.primitives.decide.locate(
            &(<Edges>edges).locator.tables, n_rows, wide_z, wide_z, 0, error, ranks
        ):
            for row in range(n_rows):
                if ranks[row] < 0:
                    ranks[row], self.doubts[row] = 0, IN_DOUBT
        if n_ranks:
            for row in range(n_rows):
                picks[row] = picks[row] * n_ranks + ranks[row]
        else:
            for row in range(n_rows):
                picks[row] += (ranks[row] + lowest_rank) & 1
