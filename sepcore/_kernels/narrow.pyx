"""Sets up the narrow filter, src_c/decide/filter.h, which decides rows from float32 estimates."""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from .axis cimport Locator, primitives_named
from .blocks cimport Job
from .primitives cimport (
    ALONG_ROWS, BUCKETS, BYTE_RANKS, FEATURES, FLOAT64, FORTRAN, LEAST_TILE, LONG_ROW, MOST_TILE, PAIRS, TREE,
    WINDOWS, ExactEdges, FilterAxis, element_size,
)
from .source cimport view_of

import numpy as np

from .edges import narrow_axis

# A tile's columns stay in the first-level cache, beside the rows to come.
cdef Py_ssize_t TILE_NUMBERS = 2048
# Summing along a row is faster than taking it apart from so many adjacent features on. With fewer, it still
# is if the row has so many bytes for each axis and as many again: waiting for memory then hides the work.
cdef Py_ssize_t FEWEST_ALONG_ROWS = 40, BYTES_PER_AXIS = 32
# Shorter windows are read as rows of their own.
cdef Py_ssize_t SHORTEST_WINDOW = 5
# Rows are not copied to more columns than this: a tile of them would leave the second-level cache.
cdef Py_ssize_t MOST_COLUMNS = 1024
# The error of a longer sum in float32 leaves most rows in doubt.
cdef Py_ssize_t MOST_FEATURES = 1 << 16
# The weight of a column that already holds an axis's sum.
cdef double ONE = 1


cdef tuple narrow_axes(list edges, bint reads_integers, str backend):
    """Each `NarrowAxis`, its `Locator` or None, and all weights as floats. None if one does not suit."""
    axes, locators = [], []
    for each in edges:
        with np.errstate(all="ignore"):
            axis = narrow_axis(each, reads_integers)
        if axis is None:
            return None
        in_bytes = axis.gap or len(axis.places) <= primitives_named(backend).decide.most_tree_edges
        if not in_bytes and not np.diff(axis.places).min() > 0:
            return None
        axes.append(axis)
        locators.append(None if in_bytes else Locator(axis.places, backend))
    with np.errstate(under="ignore"):
        return axes, locators, np.array([axis.weights for axis in axes], np.float32)


cdef NarrowFilter narrow_filter(Job job, tuple axes, planes):
    """The filter for a job's rows, in that job's memory, or None where it would not pay."""
    cdef Py_ssize_t position, d = job.rows.n_features, item = element_size(job.rows.type)
    cdef Py_ssize_t step = job.rows.row_stride // item
    cdef bint adjacent = job.rows.feature_stride == item
    cdef NarrowFilter self = NarrowFilter.__new__(NarrowFilter)
    cdef float* aligned
    cdef FilterAxis* axis
    self.kept, (narrow, locators, weights) = [axes, planes], axes
    cdef bint is_wide = adjacent and (d >= FEWEST_ALONG_ROWS or d * item // BYTES_PER_AXIS > len(narrow))
    if adjacent and d == step == 2 and not any(locators):
        self.state.reading = PAIRS
    elif step == 1 and not adjacent and not any(locators):
        self.state.reading = FORTRAN
    elif adjacent and 0 < step < LONG_ROW and d >= max(2 * step, SHORTEST_WINDOW):
        self.state.reading = WINDOWS
    elif is_wide and d >= LONG_ROW:
        self.state.reading = ALONG_ROWS
    elif job.rows.type == FLOAT64 and (is_wide or all(locators)):
        # float64 then sums along the row, or does the same search, and need not take the rows apart.
        return None
    else:
        self.state.reading = FEATURES
    if d > (MOST_COLUMNS if self.state.reading in (FEATURES, FORTRAN) else MOST_FEATURES):
        return None
    self.state.n_axes, self.state.n_terms, self.state.limit = len(narrow), d, -1
    self.state.axes = <FilterAxis*>job.allocate(self.state.n_axes * sizeof(FilterAxis))
    if self.state.reading == ALONG_ROWS:
        # The copy starts on a cache line, as most of the vectors that are loaded from it then do.
        self.state.weights = aligned = <float*>job.allocate(weights.nbytes)
        memcpy(aligned, self.address(weights), weights.nbytes)
        self.state.n_terms = 1
        self.take_columns(job, self.state.n_axes)
    else:
        self.take_columns(job, step if self.state.reading == WINDOWS else d)
    if planes is not None:
        self.state.n_planes, self.state.n_entries = planes.n_planes, planes.n_entries
        self.state.table, self.state.n_numbers = <const uint8_t*>self.address(planes.table), planes.n_numbers
    for position in range(self.state.n_axes):
        axis = self.state.axes + position
        self.take_axis(job, axis, narrow[position], locators[position])
        if self.state.reading == ALONG_ROWS:
            axis.weights, axis.first_column = &ONE, position * self.state.pitch
        if planes is not None:
            axis.addends = <const uint8_t*>self.address(planes.addends) + 2 * BYTE_RANKS * position
    return self


@cython.final
cdef class NarrowFilter:
    cdef const void* address(self, array) except? NULL:
        return NULL if array is None else view_of(array).buf

    cdef void take_columns(self, Job job, Py_ssize_t n_columns) except *:
        """With more terms than columns, as in a window, the later terms come from the later rows."""
        cdef Py_ssize_t term, n_terms = self.state.n_terms
        cdef int32_t* starts = <int32_t*>job.allocate(n_terms * sizeof(int32_t))
        self.state.tile_rows = min(max(TILE_NUMBERS // n_columns // LEAST_TILE, 1) * LEAST_TILE, MOST_TILE)
        # At least a cache line more, so that the columns do not compete for the same places in the cache.
        self.state.pitch = self.state.tile_rows + (n_terms // n_columns // LONG_ROW + 1) * LONG_ROW
        self.state.columns = <float*>job.allocate(n_columns * self.state.pitch * sizeof(float))
        self.state.n_series, self.state.starts = n_columns, starts
        for term in range(n_terms):
            starts[term] = term % n_columns * self.state.pitch + term // n_columns

    cdef void take_axis(self, Job job, FilterAxis* axis, given, locator) except *:
        cdef Py_ssize_t d = job.rows.n_features
        edges = given.edges
        # The float64 bound is a `Projection`'s.
        axis.edges = ExactEdges(
            <const double*>self.address(edges.weights), <const double*>self.address(edges.ends),
            <const double*>self.address(edges.margins), len(edges.ends), (d + 2) * DBL_EPSILON, DBL_MIN,
        )
        axis.weights = <const double*>self.address(given.weights)
        axis.scaled = <float*>job.allocate(self.state.n_terms * sizeof(float))
        axis.weight_sum, axis.places = given.weight_sum, <const double*>self.address(given.places)
        axis.origin, axis.gap, axis.unevenness = given.origin, given.gap, given.unevenness
        axis.ranking = TREE if locator is None else BUCKETS
        axis.locator = NULL if locator is None else &(<Locator>locator).tables
        if edges.lowest_rank is None:
            axis.multiplier, axis.mask = axis.edges.n_edges + 1, -1
        else:
            axis.multiplier, axis.mask, axis.lowest_rank = 1, 1, edges.lowest_rank

    def paths(self):
        """The names of the ways in which it reads rows, last ranked them on each axis, and combines ranks."""
        rankings = [("even", "tree", "buckets")[self.state.axes[i].ranking] for i in range(self.state.n_axes)]
        combining = "picks" if not self.state.n_planes else "table" if self.state.table != NULL else "sums"
        reading = ("features", "windows", "along rows", "pairs", "Fortran")[self.state.reading]
        return {reading, *rankings, combining}
