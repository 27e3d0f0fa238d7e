"""Binned kernel densities along many directions at once: what the direction search climbs."""

from libc.math cimport exp, logf
from libc.string cimport memset

import numpy as np

cdef enum:
    RADIUS = 5  # of the smoothing kernel, in bins
    TAPS = 2 * RADIUS + 1

cdef double BINS_PER_BANDWIDTH = 1.6
# Projections have unit variance. Rows further out than this are left out, so that tails cannot lead.
cdef float REACH = 4


cdef class _Density:
    """One histogram per group, each padded so that the kernel never reads outside it."""

    cdef Py_ssize_t width
    cdef float bins_per_unit, floor
    cdef float bell[TAPS]
    cdef float bell_slope[TAPS]
    cdef float[::1] mass, slope

    def __init__(self, Py_ssize_t n_groups, double bandwidth, double floor):
        cdef Py_ssize_t tap
        cdef double offset
        self.bins_per_unit = BINS_PER_BANDWIDTH / bandwidth
        self.width = <Py_ssize_t>(2 * REACH * self.bins_per_unit) + 2 * RADIUS + 6
        self.floor = floor
        self.mass = np.zeros(n_groups * self.width, np.float32)
        self.slope = np.zeros(n_groups * self.width, np.float32)
        for tap in range(TAPS):
            offset = (tap - RADIUS) / BINS_PER_BANDWIDTH
            self.bell[tap] = exp(-0.5 * offset * offset)
            self.bell_slope[tap] = self.bell[tap] * offset / bandwidth

    cdef void fill(self, const float* z, const int[::1] groups, const float[::1] weights) noexcept nogil:
        cdef Py_ssize_t row, index
        cdef float place, share
        cdef float scale = self.bins_per_unit
        cdef float* mass = &self.mass[0]
        memset(mass, 0, self.mass.shape[0] * sizeof(float))
        for row in range(groups.shape[0]):
            if -REACH < z[row] < REACH:
                place = (z[row] + REACH) * scale
                index = <int>place
                share = (place - index) * weights[row]
                index += groups[row] * self.width + RADIUS + 2
                mass[index] += weights[row] - share
                mass[index + 1] += share

    cdef double differentiate(self) noexcept nogil:
        """Store the slope of the log density, and return the weighted sum of minus its curvature."""
        cdef Py_ssize_t index, tap
        cdef float height, rise
        cdef float* mass = &self.mass[0]
        cdef float* slope = &self.slope[0]
        cdef double bend = 0
        for index in range(RADIUS, self.mass.shape[0] - RADIUS):
            height = self.floor
            rise = 0
            for tap in range(TAPS):
                height += self.bell[tap] * mass[index + tap - RADIUS]
                rise += self.bell_slope[tap] * mass[index + tap - RADIUS]
            slope[index] = rise / height
        for index in range(RADIUS, self.mass.shape[0] - RADIUS):
            bend += mass[index] * (slope[index - 1] - slope[index + 1])
        return 0.5 * bend * self.bins_per_unit

    cdef void pull(self, float* z, const int[::1] groups, const float[::1] weights) noexcept nogil:
        cdef Py_ssize_t row, index
        cdef float place, share
        cdef float scale = self.bins_per_unit
        cdef float* slope = &self.slope[0]
        for row in range(groups.shape[0]):
            if -REACH < z[row] < REACH:
                place = (z[row] + REACH) * scale
                index = <int>place
                share = place - index
                index += groups[row] * self.width + RADIUS + 2
                z[row] = weights[row] * (slope[index] + share * (slope[index + 1] - slope[index]))
            else:
                z[row] = 0

    cdef double log_likelihood(self) noexcept nogil:
        cdef Py_ssize_t index, tap
        cdef float height
        cdef float* mass = &self.mass[0]
        cdef double total = 0
        for index in range(RADIUS, self.mass.shape[0] - RADIUS):
            if mass[index] > 0:
                height = self.floor
                for tap in range(TAPS):
                    height += self.bell[tap] * mass[index + tap - RADIUS]
                total += mass[index] * logf(height * self.bins_per_unit)
        return total


def log_density_slopes(
    float[:, ::1] z, const int[::1] groups, const float[::1] weights, Py_ssize_t n_groups,
    double bandwidth, double floor,
):
    """Overwrite z, one direction a row, with weight × d/dz log p(z | group); return each bend.

    The bend is the weighted sum of −d²/dz² log p. `floor` is added to every density.
    """
    cdef _Density density = _Density(n_groups, bandwidth, floor)
    cdef double[::1] bends = np.empty(z.shape[0])
    cdef Py_ssize_t direction
    with nogil:
        for direction in range(z.shape[0]):
            density.fill(&z[direction, 0], groups, weights)
            bends[direction] = density.differentiate()
            density.pull(&z[direction, 0], groups, weights)
    return np.asarray(bends)


def log_likelihoods(
    const float[:, ::1] z, const int[::1] groups, const float[::1] weights, Py_ssize_t n_groups,
    double bandwidth, double floor,
):
    """The weighted sum of log p(z | group) for each row of z, up to a constant that all share."""
    cdef _Density density = _Density(n_groups, bandwidth, floor)
    cdef double[::1] totals = np.empty(z.shape[0])
    cdef Py_ssize_t direction
    with nogil:
        for direction in range(z.shape[0]):
            density.fill(&z[direction, 0], groups, weights)
            totals[direction] = density.log_likelihood()
    return np.asarray(totals)
