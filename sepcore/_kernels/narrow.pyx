"""Sets up the narrow filter, src_c/decide/filter.h, which decides rows from float32 estimates."""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from .axis cimport Locator, primitives_named
from .blocks cimport Job
from .primitives cimport (
    ALONG_ROWS, BUCKETS, BYTE_RANKS, FEATURES, LEAST_TILE, LONG_ROW, MOST_TILE, TREE, WINDOWS, ExactEdges,
    FilterAxis, element_size,
)
from .source cimport view_of

import numpy as np

from .edges import narrow_axis

# A tile's columns stay in the first-level cache, beside the rows to come.
cdef Py_ssize_t TILE_NUMBERS = 2048
# From so many adjacent features on, summing along a row is faster than taking it apart.
cdef Py_ssize_t FEWEST_ALONG_ROWS = 40
# Shorter windows are read as rows of their own.
cdef Py_ssize_t SHORTEST_WINDOW = 8
# Rows are not copied to more columns than this: a tile of them would leave the second-level cache.
cdef Py_ssize_t MOST_COLUMNS = 1024
# The error of a longer sum in float32 leaves most rows in doubt.
cdef Py_ssize_t MOST_FEATURES = 1 << 16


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
    """The filter for a job's rows, in that job's memory, or None if they have too many features."""
    cdef Py_ssize_t position, d = job.rows.n_features, item = element_size(job.rows.type)
    cdef Py_ssize_t step = job.rows.row_stride // item
    cdef bint adjacent = job.rows.feature_stride == item
    cdef NarrowFilter self = NarrowFilter.__new__(NarrowFilter)
    cdef float* aligned
    cdef FilterAxis* axis
    if adjacent and 0 < step < LONG_ROW and d >= max(2 * step, SHORTEST_WINDOW):
        self.state.reading = WINDOWS
    else:
        self.state.reading = ALONG_ROWS if adjacent and d >= FEWEST_ALONG_ROWS else FEATURES
    if d > (MOST_COLUMNS if self.state.reading == FEATURES else MOST_FEATURES):
        return None
    self.kept, (narrow, locators, weights) = [axes, planes], axes
    self.state.n_axes, self.state.limit = len(narrow), -1
    self.state.axes = <FilterAxis*>job.allocate(self.state.n_axes * sizeof(FilterAxis))
    cdef Py_ssize_t n_columns = d if self.state.reading == FEATURES else self.state.n_axes
    cdef Py_ssize_t copied = step if self.state.reading == WINDOWS else d
    self.state.tile_rows = min(max(TILE_NUMBERS // copied // LEAST_TILE, 1) * LEAST_TILE, MOST_TILE)
    # One cache line more, so that the columns do not compete for the same places in the cache.
    self.state.pitch = self.state.tile_rows + LONG_ROW
    self.state.columns = <float*>job.allocate(n_columns * self.state.pitch * sizeof(float))
    if self.state.reading != FEATURES:
        # The copy starts on a cache line, as most of the vectors that are loaded from it then do.
        self.state.weights = aligned = <float*>job.allocate(weights.nbytes)
        memcpy(aligned, self.address(weights), weights.nbytes)
    if self.state.reading == WINDOWS:
        self.take_windows(job, step)
    if planes is not None:
        self.state.n_planes, self.state.n_entries = planes.n_planes, planes.n_entries
        self.state.table = <const uint8_t*>self.address(planes.table)
    for position in range(self.state.n_axes):
        axis = self.state.axes + position
        self.take_axis(job, axis, position, narrow[position], locators[position])
        if planes is not None:
            axis.addends = <const uint8_t*>self.address(planes.addends) + 2 * BYTE_RANKS * position
    return self


@cython.final
cdef class NarrowFilter:
    cdef const void* address(self, array) except? NULL:
        return NULL if array is None else view_of(array).buf

    cdef void take_windows(self, Job job, Py_ssize_t n_series) except *:
        cdef Py_ssize_t feature, d = job.rows.n_features
        cdef Py_ssize_t pitch = self.state.tile_rows + (d // n_series // LONG_ROW + 1) * LONG_ROW
        cdef int32_t* starts = <int32_t*>job.allocate(d * sizeof(int32_t))
        for feature in range(d):
            starts[feature] = feature % n_series * pitch + feature // n_series
        self.state.n_series, self.state.series_pitch, self.state.series_starts = n_series, pitch, starts
        self.state.series = <float*>job.allocate(n_series * pitch * sizeof(float))

    cdef void take_axis(self, Job job, FilterAxis* axis, Py_ssize_t position, given, locator) except *:
        cdef Py_ssize_t feature, d = job.rows.n_features, most = d if self.state.reading == FEATURES else 1
        cdef const double* dense = <const double*>self.address(given.weights)
        cdef double* weights = <double*>job.allocate(most * sizeof(double))
        cdef int32_t* starts = <int32_t*>job.allocate(most * sizeof(int32_t))
        edges = given.edges
        # The float64 bound is a `Projection`'s.
        axis.edges = ExactEdges(
            <const double*>self.address(edges.weights), <const double*>self.address(edges.ends),
            <const double*>self.address(edges.margins), len(edges.ends), (d + 2) * DBL_EPSILON, DBL_MIN,
        )
        axis.weights, axis.starts, axis.scaled = weights, starts, <float*>job.allocate(most * sizeof(float))
        if self.state.reading != FEATURES:
            axis.n_terms, weights[0], starts[0] = 1, 1, position * self.state.pitch
        for feature in range(d if self.state.reading == FEATURES else 0):
            if dense[feature]:
                weights[axis.n_terms], starts[axis.n_terms] = dense[feature], feature * self.state.pitch
                axis.n_terms += 1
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
        return {("features", "windows", "along rows")[self.state.reading], *rankings, combining}
