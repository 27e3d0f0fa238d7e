"""Where rows lie along one axis, exactly.

float64 decides a row when its proven error is too small to matter, and exact arithmetic decides the rest.
"""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs, isfinite, ldexp
from libc.stdint cimport int32_t, int64_t

from .axis cimport Locator, Projection
from .blocks cimport row_is_finite
from .primitives cimport Block, ExactEdges, Ruler, Stream

import math

import numpy as np

# A clearance is recomputed exactly when rounding could take more than this share of it.
cdef double CLEARANCE_TOLERANCE = 1e-10
# With weights beyond 2 to this power, either way, 1 / ‖a‖ could leave the range of normal numbers.
cdef int EXTREME_SHIFT = 1000
# The distance from a cut beyond this to a finite z could overflow.
cdef double EXTREME_CUT = 2.0 ** 960


@cython.final
cdef class Axis:
    def __init__(self, weights, boundaries, double margin, str backend):
        cdef const double[:, ::1] bucket_ends
        self.projection = Projection(weights, backend)
        self.boundaries, self.n_intervals, self.margin = boundaries, len(boundaries) - 1, margin
        cuts = boundaries[1:self.n_intervals]
        self.open_boundaries = open_boundaries = np.concatenate([[-INFINITY], cuts, [INFINITY]])
        self.locator = Locator(cuts, backend)
        self.cuts = ExactEdges(
            &self.projection.weights[0], &self.boundaries[1], NULL, self.n_intervals - 1,
            self.projection.relative, self.projection.absolute,
        )
        self.shift = -math.frexp(np.abs(weights).max())[1]
        self.norm = math.hypot(*[ldexp(a, self.shift) for a in weights.tolist()]) * (1 + 8 * DBL_EPSILON)
        self.ruler = Ruler(
            self.projection.relative, self.projection.absolute, CLEARANCE_TOLERANCE,
            ldexp(1 / self.norm, self.shift), &self.open_boundaries[0], NULL,
        )
        if abs(self.shift) > EXTREME_SHIFT or (len(cuts) and max(-cuts[0], cuts.max()) > EXTREME_CUT):
            # No estimate is then good enough.
            self.ruler.absolute = INFINITY
        self.bucket_ends = self.locator.bucket_ends(open_boundaries)
        if self.bucket_ends is not None:
            bucket_ends = self.bucket_ends
            self.ruler.bucket_ends = &bucket_ends[0, 0]

    cdef inline double offset(
        self, const Block* block, const Located* at, Py_ssize_t row, double boundary, double shift
    ) noexcept nogil:
        """A number with the sign of a·x - boundary - shift."""
        if not isfinite(boundary):
            return -boundary
        cdef double estimate = (at.z[row] - boundary) - shift, error = 2 * DBL_EPSILON * fabs(shift)
        if self.projection.relative:
            error += at.size[row] * self.projection.relative + self.projection.absolute
        if error < fabs(estimate) <= DBL_MAX:
            return estimate
        return self.projection.offset(block, row, boundary, shift)

    cdef bint locate(self, const Block* block, Located* at, Stream* ahead) noexcept nogil:
        """Fill `at`, and return whether there is a bad row."""
        cdef Py_ssize_t row
        cdef bint has_bad_row = False
        if self.projection.relative == 0 and self.projection.project(block, at.z, NULL, ahead):
            self.locator.primitives.decide.locate(
                &self.locator.tables, block.n_rows, at.z, NULL, 0, 0, at.interval
            )
            return False
        self.projection.project(block, at.z, at.size, ahead)
        if not self.locator.primitives.decide.locate(
            &self.locator.tables, block.n_rows, at.z, at.size,
            self.projection.relative, self.projection.absolute, at.interval,
        ):
            return False
        for row in range(block.n_rows):
            if at.interval[row] >= 0:
                continue
            if isfinite(at.size[row]) or row_is_finite(block, row):
                at.interval[row] = self.locator.primitives.decide.exact_rank(
                    &self.cuts, block, row, at.z[row], at.size[row], ~at.interval[row]
                )
            else:
                # Its result is replaced later. A finite z spares it the exact arithmetic until then.
                at.z[row], at.size[row], at.interval[row], has_bad_row = 0, 0, 0, True
        return has_bad_row

    cdef void mark_outside(self, const Block* block, const Located* at, int32_t* outside) noexcept nogil:
        """Set `outside` for the located rows that are not in this axis's support."""
        cdef Py_ssize_t row
        cdef const double* ends
        for row in range(block.n_rows):
            ends = &self.boundaries[at.interval[row]]
            outside[row] |= (self.offset(block, at, row, ends[0], self.margin) <= 0) | (
                self.offset(block, at, row, ends[1], -self.margin) >= 0
            )

    cdef bint lower_clearance(
        self, const Block* block, Located* at, Stream* streams, const double* before, double* least,
        int64_t* unsure,
    ) noexcept nogil:
        """Set `least` to each row's distance from this axis's cuts, or to `before` if that is given and less.

        Return whether there is a bad row.
        """
        cdef Py_ssize_t row
        cdef Stream nothing = Stream(0, 0)
        cdef const double* ends
        cdef double along
        cdef int side
        cdef bint all_finite = self.projection.project(block, at.z, at.size, streams)
        cdef Stream output = streams[1]
        streams[1].next += block.n_rows * output.bytes_per_row
        if not self.locator.primitives.decide.clearance(
            &self.locator.tables, &self.ruler, block.n_rows, at.z, at.size, at.interval, before, least,
            unsure, output,
        ):
            return False
        self.locate(block, at, &nothing)
        for row in range(block.n_rows):
            if not unsure[row] or not (all_finite or row_is_finite(block, row)):
                continue
            ends, along = &self.open_boundaries[at.interval[row]], DBL_MAX
            for side in range(2):
                if isfinite(ends[side]):
                    along = min(along, fabs(self.projection.offset(block, row, ends[side], 0, self.shift)))
            # Subnormal numbers round by more than `norm` allows for.
            least[row] = min(least[row], max(min((along - DBL_MIN) / self.norm, DBL_MAX) - DBL_MIN, 0))
        return not all_finite
