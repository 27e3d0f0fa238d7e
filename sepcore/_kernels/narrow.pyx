"""The narrow filter: a float32 estimate of every projection, which decides all rows but those near an edge.

An *edge* is a place on an axis where the answer changes. Each row's pick is built axis by axis, as
``pick * factor + (rank & mask)``, where the rank grows by 1 at each edge. A row that may be on either
side of an edge gets -1.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT16_MAX, int16_t, int32_t, uintptr_t

from .axis cimport Locator
from .blocks cimport Job, tuple_items
from .primitives cimport (
    LONG_ROW, MAX_LEVELS, NARROW_ROWS, Axes, Block, Stream, Tree, element_size, prefetch,
)

import math

import numpy as np

cdef double ROUNDOFF = 2.0 ** -24
# Sums below this cannot overflow a float. An error above its inverse covers all that underflow can lose.
cdef double LARGEST_SUM = 2.0 ** 100
# float32 has too few digits to tell more edges apart.
cdef Py_ssize_t MOST_EDGES = 1 << 16
# With too many edges for 16-bit lanes, the search is float64's, and only the projection gains.
cdef Py_ssize_t FEWEST_FEATURES_FOR_TABLES = 8
# Enough rows to spread the fixed cost of a block, and few enough that a block of pairs stays in cache.
cdef Py_ssize_t MOST_BLOCK_ROWS = 512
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
    cdef int32_t lowest_rank, factor, mask
    cdef Tree tree
    cdef Locator locator

    cdef void plant_tree(self, const double[::1] edges) noexcept:
        """Node j of level l is the edge in the middle of the j-th of 2^l equal parts of the padded list."""
        cdef Py_ssize_t level, node, position, n_edges = edges.shape[0]
        cdef Tree* tree = &self.tree
        tree.reach, tree.lowest_rank = self.reach, self.lowest_rank
        tree.factor, tree.mask = self.factor, self.mask
        while 1 << tree.n_levels <= n_edges:
            tree.n_levels += 1
        for level in range(tree.n_levels):
            for node in range(1 << level):
                position = ((2 * node + 1) << (tree.n_levels - 1 - level)) - 1
                tree.cuts[(1 << level) + node] = edges[position] if position < n_edges else INFINITY


@cython.final
cdef class NarrowModel:
    """The filter's tables, if they are `usable`. `edges` are sorted, and right to one rounding in float64."""

    def __init__(self, projections, edges, lowest_ranks, int32_t mask, str backend):
        cdef Edges axis
        factors = [len(values) + 1 if mask < 0 else min(len(values), mask) + 1 for values in edges]
        kept = [position for position, values in enumerate(edges) if len(values)]
        most = max(map(len, edges))
        self.in_lanes = most < 1 << MAX_LEVELS and math.prod(factors) <= INT16_MAX
        gains = self.in_lanes or projections.shape[1] >= FEWEST_FEATURES_FOR_TABLES
        if not (gains and 0 < most <= MOST_EDGES):
            return
        # A power of two changes no digit, and brings each axis's largest weight near 1.
        shifts = -np.frexp(np.abs(projections[kept]).max(axis=1))[1]
        with np.errstate(all="ignore"):
            weights = np.ldexp(projections[kept], shifts[:, None]).astype(np.float32, order="C")
            scaled = [np.ldexp(edges[position], shift) for position, shift in zip(kept, shifts)]
        axes = []
        for position, values, weight_sum in zip(kept, scaled, np.abs(weights).sum(axis=1, dtype=float)):
            if not max(-values[0], values[len(values) - 1]) < LARGEST_SUM:
                return
            axis = Edges()
            axis.factor, axis.mask, axis.weight_sum = factors[position], mask, weight_sum
            axis.lowest_rank = int(lowest_ranks[position])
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
        cdef const float[:, ::1] narrow_weights = weights
        cdef const float[::1] origins = np.array([(<Edges>each).origin for each in axes], np.float32)
        self.owned, self.arrays = tuple(axes), (weights, origins)
        self.edges = tuple_items(self.owned)
        self.axes = Axes(len(axes), projections.shape[1], &narrow_weights[0, 0], &origins[0])
        self.usable = True


cdef NarrowFilter narrow_filter(NarrowModel model, Job job):
    """The filter for a job's rows, in that job's memory, or None where it would not pay."""
    cdef Py_ssize_t feature, d = job.rows.n_features, item = element_size(job.rows.type)
    cdef Py_ssize_t step = job.rows.row_stride // item
    cdef bint adjacent = job.rows.feature_stride == item
    # Overlapping windows of one series: feature j + step of a row is feature j of the next.
    cdef bint is_window = adjacent and 0 < step < min(d, LONG_ROW)
    cdef bint in_place = adjacent and d >= LONG_ROW and not is_window
    if not model.usable or d > BLOCK_NUMBERS or not (in_place or is_window or d <= MOST_COLUMNS):
        return None
    cdef NarrowFilter self = NarrowFilter.__new__(NarrowFilter)
    self.model, self.primitives, self.n_columns = model, job.primitives, step if is_window else d
    self.block_rows = min(max(BLOCK_NUMBERS // d // NARROW_ROWS, 1) * NARROW_ROWS, MOST_BLOCK_ROWS)
    self.pitch = self.block_rows
    self.z = <float*>job.allocate(model.axes.n_axes * self.pitch * sizeof(float))
    if model.in_lanes:
        self.so_far = <int16_t*>job.allocate(self.pitch * sizeof(int16_t))
    else:
        self.wide_z = <double*>job.allocate(self.pitch * sizeof(double))
        self.ranks = <int32_t*>job.allocate(self.pitch * sizeof(int32_t))
    # Beside those of the sum: one for the weight, and one for a float64 element.
    self.roundings = 2 + (d // 4 + 6 if in_place else d + 1)
    if not in_place:
        self.column_pitch = self.pitch + (d // self.n_columns // NARROW_ROWS + 1) * NARROW_ROWS + LONG_ROW
        self.columns = <float*>job.allocate(self.n_columns * self.column_pitch * sizeof(float))
        self.starts = <int32_t*>job.allocate(d * sizeof(int32_t))
        for feature in range(d):
            self.starts[feature] = feature % self.n_columns * self.column_pitch + feature // self.n_columns
    return self


@cython.final
cdef class NarrowFilter:
    cdef double estimate(self, const Block* block) noexcept nogil:
        """Fill `z`, and return a bound on the size of the block's elements; NaN if one is not finite."""
        cdef Block series = block[0]
        cdef double largest, more
        if self.columns == NULL:
            return self.primitives.estimate_rows(
                &self.model.axes, block, self.z, self.pitch, <uintptr_t>block.data + PREFETCH_BYTES
            )
        # Windows are copied once, as rows that do not overlap. The last window may end partway through one.
        series.n_features = self.n_columns
        series.n_rows += block.n_features // self.n_columns - 1
        largest = self.primitives.to_columns(&series, self.columns, self.column_pitch)
        cdef float* rest = self.columns + series.n_rows
        if block.n_features % self.n_columns:
            series.data += series.n_rows * series.row_stride
            series.n_rows, series.n_features = 1, block.n_features % self.n_columns
            more = self.primitives.to_columns(&series, rest, self.column_pitch)
            largest = largest if more <= largest else largest + more
        self.primitives.estimate_columns(
            &self.model.axes, block.n_rows, self.columns, self.starts, self.z, self.pitch
        )
        return largest

    cdef int decide(self, const Block* block, int32_t* picks, Stream ahead) noexcept nogil:
        """Fill `picks` and return whether any is negative, or return -1 if float32 cannot hold the block."""
        cdef Py_ssize_t axis, n_axes = self.model.axes.n_axes
        cdef double size, error, largest = self.estimate(block)
        cdef PyObject* edges
        cdef bint any_unsure = False
        ahead.bytes_per_row = (ahead.bytes_per_row + n_axes - 1) // n_axes if self.columns else 0
        for axis in range(n_axes):
            edges = self.model.edges[axis]
            size = (<Edges>edges).weight_sum * largest + fabs((<Edges>edges).origin)
            if not size < LARGEST_SUM:
                return -1
            # The terms add up to at most `size`, and each is rounded `roundings` times. The divisor makes
            # that Higham's γ, with room for this line's own rounding.
            error = size * self.roundings * ROUNDOFF / (0.999 - self.roundings * ROUNDOFF) + 1 / LARGEST_SUM
            if self.model.in_lanes:
                any_unsure = self.primitives.rank(
                    &(<Edges>edges).tree, <float>error, block.n_rows, self.z + axis * self.pitch,
                    self.so_far if axis else NULL, self.so_far, picks if axis == n_axes - 1 else NULL, ahead,
                )
            else:
                any_unsure |= self.locate(axis, error, block.n_rows, picks, ahead)
            ahead.next += block.n_rows * ahead.bytes_per_row
        return any_unsure

    cdef bint locate(
        self, Py_ssize_t axis, double error, Py_ssize_t n_rows, int32_t* picks, Stream ahead
    ) noexcept nogil:
        """Add an axis to `picks` by float64's tables, and return whether it left a row unsure."""
        cdef PyObject* edges = self.model.edges[axis]
        cdef int32_t before, factor = (<Edges>edges).factor, mask = (<Edges>edges).mask
        cdef int32_t lowest = (<Edges>edges).lowest_rank
        cdef const float* z = self.z + axis * self.pitch
        cdef double* wide_z = self.wide_z
        cdef int32_t* ranks = self.ranks
        cdef Py_ssize_t row
        prefetch(&ahead, n_rows)
        for row in range(n_rows):
            wide_z[row] = z[row]
        # The edges were rounded twice, which a tree's own allowance covers and the tables' does not.
        error += 4 * DBL_EPSILON * (<Edges>edges).reach
        cdef bint any_unsure = self.primitives.locate(
            &(<Edges>edges).locator.tables, n_rows, wide_z, wide_z, 0, error, ranks
        )
        for row in range(n_rows):
            before = picks[row] if axis else 0
            picks[row] = (before * factor + ((ranks[row] + lowest) & mask)) | ((before | ranks[row]) >> 31)
        return any_unsure
