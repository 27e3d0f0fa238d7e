"""One axis: projecting rows onto it, and locating the results among its cuts."""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs, isfinite
from libc.stdint cimport int32_t

from .primitives cimport Block, Bucket, Primitives, Stream, exact_offset, supported

import numpy as np

# A bucket is this share of the least gap between cuts. A cut other than the one nearest to its centre is then
# over 0.05 buckets outside it, of which SLACK is claimed and the rest covers rounding.
cdef double BUCKET_SHARE = 0.9
cdef double SLACK = 0.04
# A row whose error bound is larger could be near enough to overflow for the bound to fail.
cdef double LARGEST_ERROR = 1e280
# Cuts that would need more buckets than this count as clustered.
cdef Py_ssize_t SPARE_BUCKETS = 16384, BUCKETS_PER_CUT = 2


def supported_backends():
    """The names of the kernel sets that this processor can run, best first."""
    names = []
    while supported(len(names)) != NULL:
        names.append(supported(len(names)).name.decode())
    return names


cdef const Primitives* primitives_named(str backend) except NULL:
    return supported(supported_backends().index(backend))


@cython.final
cdef class Projection:
    def __init__(self, const double[::1] weights, str backend):
        self.primitives = primitives_named(backend)
        self.weights = weights
        if np.count_nonzero(weights) == 1 and np.abs(weights).max() == 1:
            # A plain coordinate has no error, so quantised readings on a cut need no exact arithmetic.
            self.relative = self.absolute = 0
        else:
            # Twice the textbook bound, to cover the rounding of the size and of the distance to a cut too.
            # DBL_MIN covers every product that underflows.
            self.relative, self.absolute = (weights.shape[0] + 2) * DBL_EPSILON, DBL_MIN

    cdef bint project(self, const Block* block, double* z, double* size, Stream* ahead) noexcept nogil:
        cdef Stream share = ahead[0]
        ahead.next += block.n_rows * ahead.bytes_per_row
        return self.primitives.decide.project(block, &self.weights[0], z, size, share)

    cdef double offset(
        self, const Block* block, Py_ssize_t row, double first, double second, int shift=0
    ) noexcept nogil:
        """(a·x - first - second) * 2^shift, exact but for a last rounding towards zero."""
        return exact_offset(block, row, &self.weights[0], first, second, shift)


@cython.final
cdef class Locator:
    """The tables with which the primitives count the finite, increasing `cuts` at or below a value."""

    def __init__(self, const double[::1] cuts, str backend):
        cdef Py_ssize_t i, n_cuts = cuts.shape[0]
        cdef double least_gap = DBL_MAX
        self.primitives = primitives_named(backend)
        if n_cuts == 0:
            cuts, n_cuts = np.array([INFINITY]), 1
        for i in range(1, n_cuts):
            least_gap = min(least_gap, cuts[i] - cuts[i - 1])
        if n_cuts == 1 or (
            least_gap > 4 * DBL_MIN
            and (cuts[n_cuts - 1] - cuts[0]) / least_gap < SPARE_BUCKETS + BUCKETS_PER_CUT * n_cuts
        ):
            self._spread_out(cuts, BUCKET_SHARE * least_gap)
        else:
            self._cluster(cuts)

    cdef object bucket_ends(self, open_boundaries):
        """The two of `open_boundaries` around each bucket's centre, if the buckets are spread out and few."""
        if self.tables.buckets == NULL or self.tables.last_bucket > SPARE_BUCKETS or len(open_boundaries) < 3:
            return None
        cuts = open_boundaries[1:len(open_boundaries) - 1]
        with np.errstate(under="ignore"):
            positions = (cuts - self.tables.origin) * self.tables.density
        below = positions.searchsorted(np.arange(0.5, self.tables.last_bucket + 1))
        return open_boundaries[below[:, None] + [0, 1]]

    cdef void _spread_out(self, const double[::1] cuts, double bucket_width) except *:
        cdef Py_ssize_t bucket, nearest = 0, last = cuts.shape[0] - 1
        cdef double origin = cuts[0] if last else 0, density = 1 / bucket_width if last else 0
        cdef Py_ssize_t n_buckets = 1 + (<Py_ssize_t>((cuts[last] - origin) * density) if last else 0)
        cdef double[:, ::1] storage = np.empty((n_buckets, 2))
        cdef Bucket* buckets = <Bucket*>&storage[0, 0]
        for bucket in range(n_buckets):
            while nearest < last and (
                fabs((cuts[nearest + 1] - origin) * density - bucket - 0.5)
                < fabs((cuts[nearest] - origin) * density - bucket - 0.5)
            ):
                nearest += 1
            buckets[bucket] = Bucket(cuts[nearest], nearest)
        self.storage = storage
        self.tables.origin, self.tables.density, self.tables.last_bucket = origin, density, n_buckets - 1
        self.tables.buckets, self.tables.slack = buckets, min(SLACK * bucket_width, LARGEST_ERROR)

    cdef void _cluster(self, const double[::1] cuts) except *:
        # Only order matters here: a value's bucket is a monotone function of it, the same as for the cuts.
        cdef Py_ssize_t i, n_cuts = cuts.shape[0], n_buckets = BUCKETS_PER_CUT * n_cuts
        cdef double density = n_buckets / (cuts[n_cuts - 1] - cuts[0])
        cdef int32_t[::1] ranks = np.zeros(n_buckets + 1, np.int32)
        cdef int32_t fullest = 0, first_step = 1
        if not isfinite(density):
            density = 0
        for i in range(n_cuts):
            ranks[1 + (<Py_ssize_t>min((cuts[i] - cuts[0]) * density, n_buckets - 1) if density else 0)] += 1
        for i in range(n_buckets):
            fullest = max(fullest, ranks[i + 1])
            ranks[i + 1] += ranks[i]
        while 2 * first_step <= fullest:
            first_step *= 2
        cdef const double[::1] padded = np.concatenate([[-INFINITY], cuts, np.full(2 * first_step, INFINITY)])
        self.storage = ranks, padded
        self.tables.origin, self.tables.density, self.tables.last_bucket = cuts[0], density, n_buckets - 1
        self.tables.ranks, self.tables.cuts, self.tables.first_step = &ranks[0], &padded[1], first_step
        self.tables.slack = LARGEST_ERROR
