"""The few sigmoid units around a point that must be evaluated. `_model/windows.py` chooses how many."""

cimport cython
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t

from .axis cimport Locator
from .mixer cimport Mixer, float_type, start_of
from .network_primitives cimport WindowTables

import numpy as np


def least_width(const double[::1] knots, double reach):
    """The most knots that lie within `reach` of any one point."""
    cdef Py_ssize_t first, width = 1
    for first in range(knots.shape[0]):
        while first + width < knots.shape[0] and (knots[first + width] - knots[first]) / 2 < reach:
            width += 1
    return width


def midpoints(const double[::1] lower, const double[::1] upper, double reach):
    """The points halfway between pairs of knots, rounded up where the lower would come within `reach`."""
    cdef double[::1] points = np.empty(lower.shape[0])
    cdef double point
    cdef Py_ssize_t i
    for i in range(lower.shape[0]):
        point = lower[i] / 2 + upper[i] / 2
        if point - lower[i] < min(reach, upper[i] - point):
            point = nextafter(point, INFINITY)
        points[i] = point
    return np.asarray(points)


@cython.final
cdef class Window:
    """The units σ(scale · (z - knot)) of `width` neighbouring knots, which slide along with z.

    The `cuts` divide the line into pieces. In piece i the window starts at knot `starts[i]`, or at knot i if
    there are no `starts`. A start of -1 means that the knots are too crowded there, and `wider` takes the
    row. A window that `compares` has the primitives compare z with each cut. The output stage's windows have
    a `mixer`. `sepcore_window` in src_c/network describes the rest.
    """

    def __init__(
        self, knots, Py_ssize_t n_knots, double scale, Py_ssize_t width, dtype, int32_t first_weighted,
        sharing, cuts, bint compares, const int32_t[::1] starts, Window wider, Mixer mixer, str backend,
    ):
        anchors, ratios, spread = sharing or (None, None, 0)
        self.owned, self.starts, self.wider, self.mixer = (knots, anchors, ratios, cuts), starts, wider, mixer
        self.tables = WindowTables(
            <const double*>start_of(knots), <const double*>start_of(cuts if compares else None), scale, width,
            first_weighted, n_knots - width, float_type(dtype), <const double*>start_of(anchors),
            start_of(ratios), spread,
        )
        self.locator = Locator(cuts, backend)

    @property
    def width(self):
        return self.tables.width

    cdef Py_ssize_t place(self, Py_ssize_t n_rows, const double* z, int32_t* start) noexcept nogil:
        """Find each row's start, and return how many rows need a wider window."""
        cdef Py_ssize_t row
        cdef int32_t n_crowded = 0
        self.locator.primitives.decide.locate(&self.locator.tables, n_rows, z, NULL, 0, 0, start)
        if self.starts is None:
            return 0
        for row in range(n_rows):
            start[row] = self.starts[start[row]]
        for row in range(n_rows):
            n_crowded += start[row] < 0
        return n_crowded
