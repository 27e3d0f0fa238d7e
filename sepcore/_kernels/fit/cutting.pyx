"""Where to cut an axis, and which axes explain the labels together."""

from libc.math cimport INFINITY, lgamma
from libc.string cimport memset

import numpy as np


cdef inline double rising(const double[::1] table, double prior, double count) noexcept nogil:
    """log Γ(prior + count) − log Γ(prior), from `table` (its values at 0, 1, ...) while that lasts."""
    cdef Py_ssize_t whole
    if count >= table.shape[0] - 1:
        return lgamma(prior + count) - lgamma(prior)
    whole = <Py_ssize_t>count
    return table[whole] + (count - whole) * (table[whole + 1] - table[whole])


cdef class _Tallies:
    """The weight of each (group, class) pair in each bin, with empty pairs left out."""

    cdef Py_ssize_t[::1] starts, group, pair
    cdef double[::1] weight

    def __init__(
        self, const Py_ssize_t[::1] order, const Py_ssize_t[::1] edges, const Py_ssize_t[::1] groups,
        const int[::1] labels, const double[::1] weights, Py_ssize_t n_groups, Py_ssize_t n_classes,
    ):
        cdef Py_ssize_t[::1] slot = np.full(n_groups * n_classes, -1, np.intp)
        cdef Py_ssize_t index, place, row, pair
        cdef Py_ssize_t used = 0
        self.starts = np.zeros(edges.shape[0], np.intp)
        self.group = np.empty(order.shape[0], np.intp)
        self.pair = np.empty(order.shape[0], np.intp)
        self.weight = np.zeros(order.shape[0])
        with nogil:
            for index in range(edges.shape[0] - 1):
                for place in range(edges[index], edges[index + 1]):
                    row = order[place]
                    pair = groups[row] * n_classes + labels[row]
                    if slot[pair] < self.starts[index]:
                        slot[pair] = used
                        self.group[used] = groups[row]
                        self.pair[used] = pair
                        used += 1
                    self.weight[slot[pair]] += weights[row]
                self.starts[index + 1] = used


def cheapest_cuts(
    const Py_ssize_t[::1] order, const Py_ssize_t[::1] edges, const Py_ssize_t[::1] groups,
    const int[::1] labels, const double[::1] weights, Py_ssize_t n_groups, Py_ssize_t n_classes,
    double prior, const double[::1] class_table, const double[::1] cell_table, double penalty,
):
    """Split a run of bins into intervals at the least Dirichlet-multinomial cost, plus `penalty` a cut.

    Bin i holds the rows order[edges[i]:edges[i + 1]]. Each interval makes one cell with each group.
    Returns, for every edge, the edge at which the last interval before it starts.
    """
    cdef _Tallies tallies = _Tallies(order, edges, groups, labels, weights, n_groups, n_classes)
    cdef Py_ssize_t n_bins = edges.shape[0] - 1
    cdef double[::1] least = np.zeros(n_bins + 1)
    cdef double[::1] through = np.zeros(n_bins + 1)
    cdef Py_ssize_t[::1] previous = np.zeros(n_bins + 1, np.intp)
    # Each count is kept beside its share of the cost.
    cdef double[:, ::1] pairs = np.zeros((n_groups * n_classes, 2))
    cdef double[:, ::1] cells = np.zeros((n_groups, 2))
    cdef Py_ssize_t start, end, entry
    cdef Py_ssize_t earliest = 0
    cdef double cost, change
    cdef double* pair
    cdef double* cell
    with nogil:
        for end in range(1, n_bins + 1):
            cost = 0
            least[end] = INFINITY
            for start in range(end - 1, earliest - 1, -1):
                for entry in range(tallies.starts[start], tallies.starts[start + 1]):
                    pair = &pairs[tallies.pair[entry], 0]
                    cell = &cells[tallies.group[entry], 0]
                    change = pair[1] - cell[1]
                    pair[0] += tallies.weight[entry]
                    cell[0] += tallies.weight[entry]
                    pair[1] = rising(class_table, prior, pair[0])
                    cell[1] = rising(cell_table, prior * n_classes, cell[0])
                    cost += change + cell[1] - pair[1]
                through[start] = least[start] + cost + penalty
                if through[start] <= least[end]:
                    least[end] = through[start]
                    previous[end] = start
            for entry in range(tallies.starts[earliest], tallies.starts[end]):
                memset(&pairs[tallies.pair[entry], 0], 0, 2 * sizeof(double))
                memset(&cells[tallies.group[entry], 0], 0, 2 * sizeof(double))
            # A start that trails by more than a new interval can cost will not lead again.
            while through[earliest] > least[end] + 2 * penalty + 2 * n_groups:
                earliest += 1
    return np.asarray(previous)


def agreements(
    const unsigned char[:, ::1] ranks, const Py_ssize_t[:, ::1] tuples, const Py_ssize_t[::1] bits,
    const int[::1] labels,
):
    """For each tuple of axes, how many rows have the label of the previous row in their cell.

    ranks[axis, row] is the row's quantile out of 256; the s-th axis of a tuple has 2**bits[s] intervals.
    """
    cdef Py_ssize_t n_rows = labels.shape[0]
    cdef int[::1] last = np.empty(1 << np.sum(bits), np.intc)
    cdef unsigned short[::1] cell_array = np.empty(n_rows, np.ushort)
    cdef unsigned short* cells = &cell_array[0]
    cdef Py_ssize_t[::1] totals = np.empty(tuples.shape[0], np.intp)
    cdef Py_ssize_t index, axis, row, total
    cdef int width
    cdef const unsigned char* rank
    with nogil:
        for index in range(tuples.shape[0]):
            memset(cells, 0, n_rows * sizeof(unsigned short))
            memset(&last[0], 255, last.shape[0] * sizeof(int))
            for axis in range(tuples.shape[1]):
                rank = &ranks[tuples[index, axis], 0]
                width = bits[axis] & 15
                for row in range(n_rows):
                    cells[row] = (cells[row] << width) | (rank[row] >> (8 - width))
            total = 0
            for row in range(n_rows):
                total += last[cells[row]] == labels[row]
                last[cells[row]] = labels[row]
            totals[index] = total
    return np.asarray(totals)


def locate(const double[::1] cuts, const double[::1] z):
    """numpy.searchsorted(cuts, z, side="right"), with no branch to mispredict."""
    cdef Py_ssize_t[::1] intervals = np.zeros(z.shape[0], np.intp)
    cdef Py_ssize_t row, base, span, half
    if cuts.shape[0]:
        with nogil:
            for row in range(z.shape[0]):
                base = 0
                span = cuts.shape[0]
                while span > 1:
                    half = span >> 1
                    base += half * (cuts[base + half - 1] <= z[row])
                    span -= half
                intervals[row] = base + (cuts[base] <= z[row])
    return np.asarray(intervals)


def interval_extremes(const double[::1] z, const Py_ssize_t[::1] intervals, Py_ssize_t n_intervals):
    """The rows with the lowest and the highest z in each interval, or −1. NaN is passed over."""
    cdef Py_ssize_t[:, ::1] rows = np.full((2, n_intervals), -1, np.intp)
    cdef double[::1] lowest = np.full(n_intervals, INFINITY)
    cdef double[::1] highest = np.full(n_intervals, -INFINITY)
    cdef Py_ssize_t row, interval
    with nogil:
        for row in range(z.shape[0]):
            interval = intervals[row]
            if z[row] < lowest[interval]:
                lowest[interval], rows[0, interval] = z[row], row
            if z[row] > highest[interval]:
                highest[interval], rows[1, interval] = z[row], row
    return np.asarray(rows)
