"""Where to cut an axis, and which axes explain the labels together."""

from libc.math cimport INFINITY, fabs, lgamma
from libc.string cimport memset

import numpy as np


cdef inline double rising(const double[::1] table, double prior, double count) noexcept nogil:
    """log Γ(prior + count) − log Γ(prior), from `table` (its values at 0, 1, ...) while that lasts."""
    cdef Py_ssize_t whole
    if count >= table.shape[0] - 1:
        return lgamma(prior + count) - lgamma(prior)
    whole = <Py_ssize_t>count
    return table[whole] + (count - whole) * (table[whole + 1] - table[whole])


cdef class IntervalCost:
    """What `cheapest_cuts` minimises. Override `fill` in Cython, or `ending_at` in Python.

    A start that trails the best by two penalties and `slack` is dropped for good; infinity keeps them all.
    """

    def __init__(self, Py_ssize_t n_bins, double slack=INFINITY):
        self.n_bins, self.slack = n_bins, slack

    cdef int fill(self, Py_ssize_t first, Py_ssize_t end, double[::1] costs) except -1 nogil:
        """Set costs[start] to the cost of the bins start:end as one interval, for first ≤ start < end."""
        with gil:
            np.asarray(costs)[first:end] = self.ending_at(first, end)
        return 0


cdef class DirichletCost(IntervalCost):
    """Minus the log Dirichlet-multinomial likelihood of the labels in an interval's cells, one a group.

    Bin i holds the rows order[edges[i]:edges[i + 1]]. `prior` is each class's; the tables are for `rising`.
    """

    # The weight of each (group, class) pair in each bin, with empty pairs left out.
    cdef Py_ssize_t[::1] starts, group, pair
    cdef double[::1] weight
    # The interval's counts, each beside its share of the cost. They are zero between calls.
    cdef double[:, ::1] pairs, cells
    cdef const double[::1] class_table, cell_table
    cdef double prior, cell_prior

    def __init__(
        self, const Py_ssize_t[::1] order, const Py_ssize_t[::1] edges, const Py_ssize_t[::1] groups,
        const int[::1] labels, const double[::1] weights, Py_ssize_t n_groups, Py_ssize_t n_classes,
        double prior, class_table, cell_table,
    ):
        cdef Py_ssize_t[::1] slot = np.full(n_groups * n_classes, -1, np.intp)
        cdef Py_ssize_t index, place, row, pair
        cdef Py_ssize_t used = 0
        # The slack is about what the new cells of one more interval cost.
        super().__init__(edges.shape[0] - 1, 2 * n_groups)
        self.prior, self.cell_prior = prior, prior * n_classes
        self.class_table, self.cell_table = class_table, cell_table
        self.pairs, self.cells = np.zeros((n_groups * n_classes, 2)), np.zeros((n_groups, 2))
        self.starts, self.weight = np.zeros(edges.shape[0], np.intp), np.zeros(order.shape[0])
        self.group, self.pair = np.empty((2, order.shape[0]), np.intp)
        with nogil:
            for index in range(self.n_bins):
                for place in range(edges[index], edges[index + 1]):
                    row = order[place]
                    pair = groups[row] * n_classes + labels[row]
                    if slot[pair] < self.starts[index]:
                        slot[pair] = used
                        self.group[used], self.pair[used] = groups[row], pair
                        used += 1
                    self.weight[slot[pair]] += weights[row]
                self.starts[index + 1] = used

    cdef int fill(self, Py_ssize_t first, Py_ssize_t end, double[::1] costs) except -1 nogil:
        cdef Py_ssize_t start, entry
        cdef double change, cost = 0
        cdef double* pair
        cdef double* cell
        for start in range(end - 1, first - 1, -1):
            for entry in range(self.starts[start], self.starts[start + 1]):
                pair = &self.pairs[self.pair[entry], 0]
                cell = &self.cells[self.group[entry], 0]
                change = pair[1] - cell[1]
                pair[0] += self.weight[entry]
                cell[0] += self.weight[entry]
                pair[1] = rising(self.class_table, self.prior, pair[0])
                cell[1] = rising(self.cell_table, self.cell_prior, cell[0])
                cost += change + cell[1] - pair[1]
            costs[start] = cost
        for entry in range(self.starts[first], self.starts[end]):
            memset(&self.pairs[self.pair[entry], 0], 0, 2 * sizeof(double))
            memset(&self.cells[self.group[entry], 0], 0, 2 * sizeof(double))
        return 0


def cheapest_cuts(IntervalCost cost not None, double penalty):
    """The bins that start a new interval, in the split with the least cost plus `penalty` ≥ 0 a cut."""
    cdef double[::1] least = np.zeros(cost.n_bins + 1), through = np.zeros(cost.n_bins + 1)
    cdef Py_ssize_t[::1] previous = np.zeros(cost.n_bins + 1, np.intp)
    cdef Py_ssize_t start, end, earliest = 0
    with nogil:
        for end in range(1, cost.n_bins + 1):
            cost.fill(earliest, end, through)
            least[end] = INFINITY
            for start in range(end - 1, earliest - 1, -1):
                through[start] = least[start] + through[start] + penalty
                if through[start] <= least[end]:
                    least[end], previous[end] = through[start], start
            while earliest < end and through[earliest] > least[end] + 2 * penalty + cost.slack:
                earliest += 1
    starts = [previous[cost.n_bins]]
    while starts[0]:
        starts.insert(0, previous[starts[0]])
    return np.array(starts[1:], np.intp)


def split_gains(
    const double[:, ::1] columns, const Py_ssize_t[:, ::1] order, const int[::1] labels,
    const double[::1] weights, Py_ssize_t n_classes, double tie,
    double prior, const double[::1] class_table, const double[::1] cell_table,
):
    """The nats that a cut in each gap saves on the labels of some rows; −∞ where the values are tied.

    order[f] sorts the rows by columns[f]. The cost, the prior and the tables are those of `DirichletCost`.
    """
    cdef Py_ssize_t n_rows = order.shape[1]
    cdef double[:, ::1] gains = np.zeros((order.shape[0], n_rows - 1))
    # Each class's count so far, beside its share of the cost.
    cdef double[:, ::1] classes = np.empty((n_classes, 2))
    cdef Py_ssize_t feature, backwards, step, place, row
    cdef double total, terms, cost = 0, low, high
    cdef double* entry
    with nogil:
        for feature in range(order.shape[0]):
            for backwards in range(2):
                memset(&classes[0, 0], 0, 2 * n_classes * sizeof(double))
                total = terms = 0
                for step in range(n_rows):
                    place = n_rows - 1 - step if backwards else step
                    row = order[feature, place]
                    entry = &classes[labels[row], 0]
                    entry[0] += weights[row]
                    total += weights[row]
                    terms -= entry[1]
                    entry[1] = rising(class_table, prior, entry[0])
                    terms += entry[1]
                    cost = rising(cell_table, prior * n_classes, total) - terms
                    if step < n_rows - 1:
                        gains[feature, place - backwards] -= cost
            high = columns[feature, order[feature, 0]]
            for place in range(n_rows - 1):
                low, high = high, columns[feature, order[feature, place + 1]]
                gains[feature, place] += cost if high - low > tie * (1 + fabs(high)) else -INFINITY
    return np.asarray(gains)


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


def add_to_groups(
    const Py_ssize_t[::1] groups, const double[::1] weights, const double[:, :] points, double[:, ::1] sums
):
    """Add each weighted point to the row of `sums` that its group names."""
    cdef Py_ssize_t row, column
    with nogil:
        for row in range(points.shape[0]):
            for column in range(points.shape[1]):
                sums[groups[row], column] += weights[row] * points[row, column]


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
