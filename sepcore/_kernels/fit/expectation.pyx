"""Expectation-maximisation for Gaussians: the E step in any dimension, and all of it for levels on a line.

Every model here has a flat background, so that an outlier belongs to no Gaussian and no sum underflows.
"""

from libc.math cimport M_PI, exp, fabs, log, sqrt

import numpy as np

cdef enum:
    # On a line, a reading is compared with this many levels on each side of its own.
    NEIGHBOURS = 2
    MOST_STEPS = 80

# A Gaussian that is this many nats below the likeliest adds nothing that matters.
cdef double NEGLIGIBLE = 12
# EM has converged when a step gains under this many nats.
cdef double LEAST_GAIN = 0.02
# The background always has this many rows' worth of weight, so that it can take the first outlier.
cdef double BACKGROUND_ROWS = 0.1


cdef inline Py_ssize_t rank(const double[::1] x, double place) noexcept nogil:
    """How many of the sorted x are less than `place`."""
    cdef Py_ssize_t half, base = 0, span = x.shape[0]
    while span > 1:
        half = span >> 1
        base += half * (x[base + half - 1] < place)
        span -= half
    return base + (x[base] < place)


def moments(
    const double[:, ::1] z, const double[::1] weights, const double[::1] row_keys,
    const double[:, ::1] means, const double[:, :, ::1] whiteners, const double[::1] log_peaks,
    const double[::1] keys, double reach, double log_background,
):
    """For each Gaussian, the weighted sum of the products of (1, z - mean) with itself; and the likelihood.

    A row is compared only with the Gaussians whose sorted `keys` lie within `reach` of its own. `whiteners`
    are lower triangular. Only the lower triangle of each sum is filled.
    """
    cdef Py_ssize_t row, k, i, j, first, last, r = z.shape[1]
    cdef double[:, :, ::1] sums = np.zeros((means.shape[0], r + 1, r + 1))
    cdef double[::1] scores = np.empty(means.shape[0])
    cdef double along, score, top, total, share, likelihood = 0
    cdef const double* x
    cdef const double* mean
    with nogil:
        for row in range(z.shape[0]):
            x, top = &z[row, 0], log_background
            first, last = rank(keys, row_keys[row] - reach), rank(keys, row_keys[row] + reach)
            for k in range(first, last):
                score, mean = log_peaks[k], &means[k, 0]
                for i in range(r):
                    along = 0
                    for j in range(i + 1):
                        along += whiteners[k, i, j] * (x[j] - mean[j])
                    score -= 0.5 * along * along
                scores[k], top = score, max(top, score)
            total = exp(log_background - top) if log_background > top - NEGLIGIBLE else 0
            for k in range(first, last):
                scores[k] = exp(scores[k] - top) if scores[k] > top - NEGLIGIBLE else 0
                total += scores[k]
            likelihood += weights[row] * (top + log(total))
            total = weights[row] / total
            for k in range(first, last):
                if scores[k] > 0:
                    share, mean = scores[k] * total, &means[k, 0]
                    sums[k, 0, 0] += share
                    for i in range(r):
                        along = share * (x[i] - mean[i])
                        sums[k, i + 1, 0] += along
                        for j in range(i + 1):
                            sums[k, i + 1, j + 1] += along * (x[j] - mean[j])
    return np.asarray(sums), likelihood


cdef class Line:
    """Sorted readings with their weights, gathered into bins that are narrow beside the levels."""

    cdef const double[::1] z, weights
    # Each bin's weight, mean and variance.
    cdef double[:, ::1] bins
    cdef Py_ssize_t n_bins
    cdef readonly double total

    def __init__(self, const double[::1] z, const double[::1] weights, double width, double most_rows):
        cdef Py_ssize_t row = 0, n = z.shape[0]
        cdef double start, count, first, second, offset
        self.z, self.weights, self.bins = z, weights, np.empty((n, 3))
        while row < n:
            start, count, first, second = z[row], 0, 0, 0
            while row < n and (z[row] == start or (z[row] - start < width and count < most_rows)):
                offset = z[row] - start
                count += weights[row]
                first += weights[row] * offset
                second += weights[row] * offset * offset
                row += 1
            first /= count
            self.bins[self.n_bins, 0], self.bins[self.n_bins, 1] = count, start + first
            self.bins[self.n_bins, 2] = max(second / count - first * first, 0)
            self.n_bins += 1
            self.total += count

    def near(self, const double[::1] places, const double[::1] widths):
        """The rows around each place, under a triangle that falls to nothing at its width."""
        cdef double[::1] counts = np.zeros(places.shape[0])
        cdef Py_ssize_t at, row
        cdef double count, slope
        for at in range(places.shape[0]):
            count, slope = 0, 1 / widths[at]
            for row in range(rank(self.z, places[at] - widths[at]), rank(self.z, places[at] + widths[at])):
                count += self.weights[row] * (1 - slope * fabs(self.z[row] - places[at]))
            counts[at] = max(count, 0)
        return np.asarray(counts)

    def quartiles(self, const double[::1] cuts):
        """For each interval: its rows, and its three quartiles."""
        cdef double[:, ::1] found = np.zeros((4, cuts.shape[0] + 1))
        cdef Py_ssize_t interval, row, end, quarter, first = 0
        cdef double total, passed
        for interval in range(cuts.shape[0] + 1):
            end = rank(self.z, cuts[interval]) if interval < cuts.shape[0] else self.z.shape[0]
            total, passed, quarter = 0, 0, 1
            for row in range(first, end):
                total += self.weights[row]
            for row in range(first, end):
                passed += self.weights[row]
                while quarter < 4 and 4 * passed >= quarter * total:
                    found[quarter, interval] = self.z[row]
                    quarter += 1
            found[0, interval], first = total, end
        return np.asarray(found)

    def fit(self, double[:, ::1] levels, const double[::1] priors, double span, bint even, bint idle):
        """Improve the levels' counts, means and variances in place; the last column is for idle rows.

        Each variance is mixed with one row's worth of its prior. `even` levels are evenly spaced and share a
        variance. Idle rows lie in the middle. The background spreads over `span`. Returns the log likelihood,
        and the share of the information about the means that overlap leaves.
        """
        cdef Py_ssize_t _, level, n = levels.shape[1] - 1
        cdef double[:, ::1] sums = np.empty((5, n + 1))
        cdef double before = -1e300, likelihood = 0, missing = 0, strays = 0.01 * self.total
        with nogil:
            for _ in range(MOST_STEPS):
                likelihood, missing = self.expect(levels, sums, (strays + BACKGROUND_ROWS) / span, idle)
                strays = self.total
                for level in range(n + 1):
                    levels[0, level] = sums[0, level]
                    strays -= sums[0, level]
                strays = max(strays, 0)
                if even:
                    space_evenly(levels, sums, priors[0])
                else:
                    for level in range(n):
                        sums[1, level] /= sums[0, level] + 1e-9
                        levels[1, level] += sums[1, level]
                        sums[2, level] -= sums[0, level] * sums[1, level] ** 2
                        levels[2, level] = (max(sums[2, level], 0) + priors[level]) / (sums[0, level] + 1)
                levels[1, n] = (levels[1, 0] + levels[1, n - 1]) / 2
                levels[2, n] = min((sums[2, n] + priors[0]) / (sums[0, n] + 1), 2 * levels[2, 0])
                if likelihood - before < LEAST_GAIN:
                    break
                before = likelihood
        return likelihood, 1 - missing / self.total

    cdef (double, double) expect(
        self, double[:, ::1] levels, double[:, ::1] sums, double background, bint idle
    ) noexcept nogil:
        """Fill `sums` with each level's weight, and the first two moments of its rows about its mean."""
        cdef Py_ssize_t at, level, slot, used, nearest = 0, n = levels.shape[1] - 1
        cdef Py_ssize_t near[2 * NEIGHBOURS + 2]
        cdef double terms[2 * NEIGHBOURS + 2]
        cdef double count, x, offset, power, total, share, pull, pulls, likelihood = 0, missing = 0
        for level in range(n + 1):
            sums[0, level] = sums[1, level] = sums[2, level] = 0
            sums[3, level] = levels[0, level] / sqrt(2 * M_PI * levels[2, level])
            sums[4, level] = 1 / levels[2, level]
        for at in range(self.n_bins):
            count, x, total, used = self.bins[at, 0], self.bins[at, 1], background, 0
            while nearest < n - 1 and levels[1, nearest + 1] + levels[1, nearest] < 2 * x:
                nearest += 1
            for slot in range(max(nearest - NEIGHBOURS, 0) - idle, min(nearest + NEIGHBOURS + 1, n)):
                level = n if slot < max(nearest - NEIGHBOURS, 0) else slot
                power = 0.5 * ((x - levels[1, level]) ** 2 + self.bins[at, 2]) * sums[4, level]
                if power < 1.5 * NEGLIGIBLE:
                    near[used], terms[used] = level, sums[3, level] * exp(-power)
                    total += terms[used]
                    used += 1
            likelihood += count * log(total / self.total)
            pull = pulls = 0
            for slot in range(used):
                level, share = near[slot], terms[slot] / total
                offset = x - levels[1, level]
                sums[0, level] += count * share
                sums[1, level] += count * share * offset
                sums[2, level] += count * share * (offset * offset + self.bins[at, 2])
                offset *= sqrt(sums[4, level])
                pull += share * offset
                pulls += share * offset * offset
            missing += count * (pulls - pull * pull)
        return likelihood, missing


cdef void space_evenly(double[:, ::1] levels, double[:, ::1] sums, double prior) noexcept nogil:
    """The M step for means on a straight line, with one variance."""
    cdef Py_ssize_t level, n = levels.shape[1] - 1
    cdef double move, rows = 1e-9, middle = 0, shift = 0, slope = 0, spread = 1e-3, squares = 0
    for level in range(n):
        rows += sums[0, level]
        middle += sums[0, level] * level
        shift += sums[1, level]
    middle, shift = middle / rows, shift / rows
    for level in range(n):
        slope += sums[1, level] * (level - middle)
        spread += sums[0, level] * (level - middle) ** 2
    for level in range(n):
        move = shift + slope / spread * (level - middle)
        levels[1, level] += move
        squares += sums[2, level] - 2 * move * sums[1, level] + sums[0, level] * move * move
    for level in range(n):
        levels[2, level] = (max(squares, 0) + prior) / (rows + 1)
