"""The few sigmoid units around a point that are not saturated."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from .axis cimport Locator
from .primitives cimport Stream

import numpy as np


cdef Py_ssize_t half_width(const double[::1] knots, double scale, double saturation) noexcept:
    """The least h for which knots h places apart always differ by `saturation` / `scale`."""
    cdef Py_ssize_t first, half = 1
    for first in range(knots.shape[0]):
        while first + half < knots.shape[0] and (knots[first + half] - knots[first]) * scale < saturation:
            half += 1
    return half


@cython.final
cdef class Window:
    """The units σ(scale · (z - knot)), for increasing knots of which the first may be -inf.

    At any z, the `width` units from `start` on hold all whose argument is within ±`saturation`. Those before
    count as 1 and those after as 0.
    """

    def __init__(self, const double[::1] knots, double scale, double saturation, str backend):
        cdef Py_ssize_t half = min(half_width(knots, scale, saturation), (knots.shape[0] + 1) // 2)
        if 2 * half > knots.shape[0]:
            # Units come in pairs, and one at +inf is always 0.
            knots = np.append(knots, INFINITY)
        self.knots, self.scale, self.width = knots, scale, 2 * half
        # With n knots at or below z the window starts at n - half, kept within the array: that is the
        # count of these.
        self.locator = Locator(knots[half:knots.shape[0] - half], backend)

    cdef void activate(
        self, Py_ssize_t n_rows, const double* z, int32_t* start, double* units, Py_ssize_t pitch,
        Stream* streams,
    ) noexcept nogil:
        """Set `start[row]`, and `units[i * pitch + row]` to the value of unit `start[row] + i`."""
        cdef Py_ssize_t i
        self.locator.primitives.locate(&self.locator.tables, n_rows, z, NULL, 0, 0, start)
        for i in range(0, self.width, 2):
            self.locator.primitives.sigmoid_pair(
                n_rows, z, start, &self.knots[i], self.scale,
                NULL, units + i * pitch, units + (i + 1) * pitch, streams,
            )

    cdef void weigh(
        self, Py_ssize_t n_rows, const double* z, int32_t* start, double* weights, Py_ssize_t pitch,
        Stream* streams,
    ) noexcept nogil:
        """Like `activate`, but give the `width` + 1 differences of neighbouring units, from the one before.

        The first is that of the interval which ends at knot `start[row]`; there is none before knot 0.
        """
        cdef Py_ssize_t i, row
        self.locator.primitives.locate(&self.locator.tables, n_rows, z, NULL, 0, 0, start)
        for row in range(n_rows):
            weights[row] = <int32_t>(start[row] != 0)
        for i in range(0, self.width, 2):
            self.locator.primitives.sigmoid_pair(
                n_rows, z, start, &self.knots[i], self.scale,
                weights + i * pitch, weights + (i + 1) * pitch, weights + (i + 2) * pitch, streams,
            )
