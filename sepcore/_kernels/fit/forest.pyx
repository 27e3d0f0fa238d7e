"""A randomised decision tree that votes as it grows, so that it is never stored."""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memset

import numpy as np

cdef enum:
    THRESHOLDS = 2  # tried on each feature
    DEEPEST = 48


cdef Py_ssize_t split(Py_ssize_t[::1] rows, const float* column, float threshold) noexcept nogil:
    """Move the rows below the threshold to the front, and count them."""
    cdef Py_ssize_t place, row
    cdef Py_ssize_t below = 0
    for place in range(rows.shape[0]):
        row = rows[place]
        rows[place] = rows[below]
        rows[below] = row
        below += column[row] < threshold
    return below


cdef class Voter:
    """Grows trees on `columns` (feature by row), and adds their class shares at `queries` to `votes`."""

    cdef const float[:, ::1] columns, queries
    cdef const int[::1] labels
    cdef const double[::1] weights
    cdef double[:, ::1] votes, sides
    cdef double[::1] counts
    cdef Py_ssize_t tries, least_rows, best_feature
    cdef float best_threshold
    cdef uint64_t state

    def __init__(self, columns, labels, weights, queries, votes, tries, least_rows, seed):
        self.columns, self.labels, self.weights = columns, labels, weights
        self.queries, self.votes = queries, votes
        self.tries, self.least_rows, self.state = tries, least_rows, seed
        self.counts = np.empty(votes.shape[1])
        self.sides = np.empty((2, votes.shape[1]))

    def vote(self, Py_ssize_t[::1] rows, Py_ssize_t[::1] asked):
        """Grow one tree on `rows`, and let it vote on the queries `asked`. Both are reordered."""
        with nogil:
            self.grow(rows, asked, 0)

    cdef double uniform(self) noexcept nogil:
        self.state = self.state * 6364136223846793005ULL + 1442695040888963407ULL
        return (self.state >> 11) / 9007199254740992.0

    cdef void grow(self, Py_ssize_t[::1] rows, Py_ssize_t[::1] asked, int depth) noexcept nogil:
        cdef Py_ssize_t place, label, below, asked_below
        cdef double total = 0
        if asked.shape[0] == 0:
            return
        self.counts[:] = 0
        for place in range(rows.shape[0]):
            self.counts[self.labels[rows[place]]] += self.weights[rows[place]]
            total += self.weights[rows[place]]
        if (
            self.counts[self.labels[rows[0]]] < total and depth < DEEPEST
            and rows.shape[0] >= self.least_rows and self.choose(rows)
        ):
            below = split(rows, &self.columns[self.best_feature, 0], self.best_threshold)
            asked_below = split(asked, &self.queries[self.best_feature, 0], self.best_threshold)
            self.grow(rows[:below], asked[:asked_below], depth + 1)
            self.grow(rows[below:], asked[asked_below:], depth + 1)
            return
        for label in range(self.counts.shape[0]):
            if self.counts[label] > 0:
                for place in range(asked.shape[0]):
                    self.votes[asked[place], label] += self.counts[label] / total

    cdef bint choose(self, Py_ssize_t[::1] rows) noexcept nogil:
        """Keep the purest of some random splits; False if none of them parts the rows."""
        cdef Py_ssize_t feature, place, _attempt, _draw
        cdef Py_ssize_t tried = 0
        cdef const float* column
        cdef float low, high, threshold
        cdef double purity
        cdef double best = 0
        for _attempt in range(4 * self.tries + 8):
            feature = <Py_ssize_t>(self.uniform() * self.columns.shape[0])
            column = &self.columns[feature, 0]
            low, high = INFINITY, -INFINITY
            for place in range(rows.shape[0]):
                low = min(low, column[rows[place]])
                high = max(high, column[rows[place]])
            if low == high:
                continue
            for _draw in range(THRESHOLDS):
                threshold = low + self.uniform() * (high - low)
                purity = self.purity(rows, column, threshold)
                if purity > best:
                    best, self.best_feature, self.best_threshold = purity, feature, threshold
            tried += 1
            if tried == self.tries:
                break
        return best > 0

    cdef double purity(self, Py_ssize_t[::1] rows, const float* column, float threshold) noexcept nogil:
        """Gini's: higher is purer, and 0 stands for a split that leaves one side empty."""
        cdef Py_ssize_t place, row, side, label
        cdef double total, squares
        cdef double purity = 0
        memset(&self.sides[0, 0], 0, 2 * self.sides.shape[1] * sizeof(double))
        for place in range(rows.shape[0]):
            row = rows[place]
            self.sides[column[row] < threshold, self.labels[row]] += self.weights[row]
        for side in range(2):
            total = squares = 0
            for label in range(self.sides.shape[1]):
                total += self.sides[side, label]
                squares += self.sides[side, label] * self.sides[side, label]
            if total == 0:
                return 0
            purity += squares / total
        return purity
