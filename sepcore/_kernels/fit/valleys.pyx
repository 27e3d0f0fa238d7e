"""Valleys in the density of one projection: how clear each is, and where its lowest point lies.

A density is given by its knots: places x, in order, and the number of rows `below` each. Between two knots
the rows lie evenly.
"""

from libc.math cimport INFINITY, fabs, log

from sepcore._kernels.fit.cutting cimport IntervalCost

import numpy as np

cdef enum:
    # A peak has at least this many rows, so that a few outliers that lie together make none.
    LEAST_PEAK = 4
    # The bins in a valley's window when its lowest point is sought, and in the bell that smooths them.
    WINDOW_BINS = 16
    BELL_BINS = 20
    # Two neighbouring levels have this many bins when the valley between them is followed.
    PAIR_BINS = 64

# Added to a width, so that no density is infinite.
cdef double TINY = 1e-200
# Of the valleys between two levels, the old cut moves to the nearest with this share of the best evidence.
cdef double RIVAL = 0.6
# A level's flank is where this share of its rows lie further out.
cdef double FLANK = 0.08


cdef inline double misfit(double rows, double width) noexcept nogil:
    """Minus the log likelihood of rows that lie evenly on a width, but for a constant for each row."""
    return rows * log((width + TINY) / rows) if rows > 0 else 0


cpdef double contrast(double peak_rows, double peak_width, double rows, double width) noexcept nogil:
    """The log likelihood ratio for a window being thinner than a peak, against their being alike."""
    if width <= 0 or rows * peak_width >= peak_rows * width:
        return 0
    return misfit(peak_rows + rows, peak_width + width) - misfit(peak_rows, peak_width) - misfit(rows, width)


cdef class StepCost(IntervalCost):
    """The misfit of a constant density on an interval, so that the cheapest cuts are a histogram's edges."""

    cdef const double[::1] x, below

    def __init__(self, const double[::1] x, const double[::1] below):
        # Parting an interval never makes it fit worse, so no slack is needed.
        super().__init__(x.shape[0] - 1, 0)
        self.x, self.below = x, below

    cdef int fill(self, Py_ssize_t first, Py_ssize_t end, double[::1] costs) except -1 nogil:
        cdef Py_ssize_t start
        for start in range(first, end):
            costs[start] = misfit(self.below[end] - self.below[start], self.x[end] - self.x[start])
        return 0


cdef struct Window:
    Py_ssize_t start, end


cdef class Histogram:
    """Bins between knots. Each knot's place is known only to within its `blur`."""

    cdef const double[::1] x, below, blur

    def __init__(self, const double[::1] x, const double[::1] below, const double[::1] blur):
        self.x, self.below, self.blur = x, below, blur

    cdef double evidence(self, Window peak, Window valley, double lump) noexcept nogil:
        """The contrast, less the log of the number of places where chance could have made its like.

        The valley could have lain anywhere, and the peak anywhere among the `lump` rows on its side.
        """
        cdef double total = self.below[self.below.shape[0] - 1] - self.below[0]
        cdef double rows = self.below[peak.end] - self.below[peak.start]
        cdef double peak_width = self.x[peak.end] - self.x[peak.start] + TINY
        cdef double width = self.x[valley.end] - self.x[valley.start]
        cdef double ratio
        if rows < LEAST_PEAK:
            return -INFINITY
        ratio = contrast(
            rows, peak_width + self.blur[peak.start] + self.blur[peak.end],
            self.below[valley.end] - self.below[valley.start],
            width - self.blur[valley.start] - self.blur[valley.end],
        )
        if ratio <= 0:
            return -INFINITY
        return ratio - log(total / (rows * min(1, width / peak_width)) * lump / rows)

    cdef Window best_peak(self, Py_ssize_t first, Py_ssize_t last, Window valley, double lump) noexcept nogil:
        cdef Window peak, best = Window(first, last)
        cdef Py_ssize_t start, end
        cdef double value, most = -INFINITY
        for start in range(first, last):
            for end in range(start + 1, last + 1):
                peak = Window(start, end)
                value = self.evidence(peak, valley, lump)
                if value > most:
                    most, best = value, peak
        return best

    def clearest(self, Py_ssize_t first, Py_ssize_t floor, Py_ssize_t last):
        """The clearest valley around the bin `floor`, with its two peaks in the bins first:last.

        Returns the evidence against the weaker peak, and the knots at which the left peak, the valley and
        the right peak start and end. Peaks and valley are improved in turns.
        """
        cdef Window left, right, trial, earlier, valley = Window(floor, floor + 1)
        cdef Py_ssize_t start, end
        cdef double value, most = -INFINITY
        cdef double lower = self.below[floor] - self.below[first]
        cdef double upper = self.below[last] - self.below[floor + 1]
        with nogil:
            while True:
                earlier = valley
                left = self.best_peak(first, valley.start, valley, lower)
                right = self.best_peak(valley.end, last, valley, upper)
                most = min(self.evidence(left, valley, lower), self.evidence(right, valley, upper))
                for start in range(left.end, floor + 1):
                    for end in range(floor + 1, right.start + 1):
                        trial = Window(start, end)
                        value = min(self.evidence(left, trial, lower), self.evidence(right, trial, upper))
                        if value > most:
                            most, valley = value, trial
                if valley.start == earlier.start and valley.end == earlier.end:
                    break
        return most, (left.start, left.end, valley.start, valley.end, right.start, right.end)


cdef inline Py_ssize_t rank(const double[::1] x, double place) noexcept nogil:
    """How many of the sorted x are less than `place`."""
    cdef Py_ssize_t half, base = 0, span = x.shape[0]
    while span > 1:
        half = span >> 1
        base += half * (x[base + half - 1] < place)
        span -= half
    return base + (x[base] < place)


cdef class Density:
    cdef const double[::1] x, below

    def __init__(self, const double[::1] x, const double[::1] below):
        self.x, self.below = x, below

    cdef double rows_below(self, double place) noexcept nogil:
        cdef Py_ssize_t knot = rank(self.x, place)
        cdef double share
        if knot == 0 or knot == self.x.shape[0]:
            return self.below[knot - (knot > 0)]
        share = (place - self.x[knot - 1]) / (self.x[knot] - self.x[knot - 1])
        return self.below[knot - 1] + share * (self.below[knot] - self.below[knot - 1])

    cdef double lowest_in(self, double low, double high) noexcept nogil:
        """Where in a valley's window the density is least, once it is smoothed by a bell."""
        cdef double below[WINDOW_BINS + BELL_BINS + 1]
        cdef double heights[WINDOW_BINS + 1]
        cdef double offset, bend, width = (high - low) / WINDOW_BINS
        cdef Py_ssize_t edge, tap, last, first = 0
        for edge in range(WINDOW_BINS + BELL_BINS + 1):
            below[edge] = self.rows_below(low + (edge - BELL_BINS // 2) * width)
        for edge in range(WINDOW_BINS + 1):
            heights[edge] = 0
            for tap in range(BELL_BINS):
                offset = (2.0 * tap + 1) / BELL_BINS - 1
                heights[edge] += (1 - offset * offset) ** 2 * (below[edge + tap + 1] - below[edge + tap])
            if heights[edge] < heights[first] - 1e-6:
                first = edge
        last = first
        while last < WINDOW_BINS and heights[last + 1] < heights[first] + 1e-6:
            last += 1
        if first < last or first == 0 or last == WINDOW_BINS:
            return low + (first + last) / 2.0 * width
        bend = heights[first - 1] - 2 * heights[first] + heights[first + 1]
        return low + (first + (heights[first - 1] - heights[first + 1]) / (2 * bend)) * width

    def lowest_point(self, double low, double high):
        return self.lowest_in(low, high)


cdef class SortedRows(Density):
    """The density of sorted rows that were not merged. Each is spread over the `step` of its quantiser."""

    cdef double step, spread

    def __init__(self, const double[::1] z, double step):
        self.x, self.step = z, step

    cdef double rows_below(self, double place) noexcept nogil:
        cdef Py_ssize_t end, first = rank(self.x, place - self.spread / 2)
        if first == self.x.shape[0] or self.x[first] >= place + self.spread / 2:
            return first
        end = rank(self.x, place + self.spread / 2)
        return first + (end - first) * (0.5 + (place - self.x[(first + end) // 2]) / self.spread)

    cdef double roomiest(self, double cut, double lighter) noexcept nogil:
        """In an empty valley the few nearest rows place a cut badly, and the flanks of the levels better."""
        cdef Py_ssize_t below = rank(self.x, cut), flank = <Py_ssize_t>(FLANK * lighter)
        cdef double middle
        if below <= flank or below + flank >= self.x.shape[0]:
            return cut
        middle = self.x[below - 1 - flank] / 2 + self.x[below + flank] / 2
        return middle if -1 <= rank(self.x, middle) - below <= 1 else cut

    cdef (double, double) valley_near(self, double cut, double lower, double upper) noexcept nogil:
        """The lowest point and the contrast of the valley between two levels' medians."""
        cdef double below[PAIR_BINS + 1]
        cdef double peaks[PAIR_BINS + 1]
        # The clearest window around each bin: its contrast, and its number of bins.
        cdef double ratios[PAIR_BINS]
        cdef Py_ssize_t sizes[PAIR_BINS]
        cdef Py_ssize_t start, middle, best = 0, size = 1
        cdef double peak, ratio
        # The peaks lie about the medians, so the bins reach half their distance past them.
        cdef double width = 2 * (upper - lower) / PAIR_BINS, low = lower - (upper - lower) / 2
        for start in range(PAIR_BINS + 1):
            below[start] = self.rows_below(low + start * width)
        for middle in range(PAIR_BINS):
            ratios[middle], sizes[middle] = 0, 0
        while 3 * size <= PAIR_BINS:
            peaks[size - 1] = peak = 0
            for start in range(size, PAIR_BINS - 2 * size + 1):
                peaks[start] = max(peaks[start - 1], below[start] - below[start - size])
            for start in range(PAIR_BINS - 2 * size, size - 1, -1):
                peak = max(peak, below[start + 2 * size] - below[start + size])
                if PAIR_BINS // 4 <= start <= 3 * PAIR_BINS // 4 - size:
                    ratio = rough_contrast(min(peak, peaks[start]), below[start + size] - below[start])
                    middle = start + size // 2
                    if ratio > ratios[middle]:
                        ratios[middle], sizes[middle] = ratio, size
                        best = middle if ratio > ratios[best] else best
            size += (size + 1) // 2
        ratio, cut = ratios[best], (cut - low) / width - 0.5
        for middle in range(PAIR_BINS):
            if ratios[middle] > RIVAL * ratio and fabs(middle - cut) < fabs(best - cut):
                if is_summit(ratios, middle, sizes[middle]):
                    best = middle
        low += (best - sizes[best] // 2) * width
        return self.lowest_in(low, low + sizes[best] * width), ratios[best]

    def follow(self, const double[::1] cuts):
        """Each interval's number of rows and median, and the place and contrast of the valley below it."""
        cdef Py_ssize_t interval, end, first = 0, edge = 0
        cdef double[:, ::1] found = np.zeros((4, cuts.shape[0] + 1))
        cdef double place, lower, upper = 0
        with nogil:
            for interval in range(cuts.shape[0] + 1):
                end = rank(self.x, cuts[interval]) if interval < cuts.shape[0] else self.x.shape[0]
                if end > edge:
                    lower, upper = upper, self.x[(edge + end) // 2]
                    found[0, interval], found[1, interval] = end - edge, upper
                    if edge > first:
                        # Levels with no noise at all have no step but their own distance.
                        self.spread = min(self.step, (upper - lower) / 3)
                        place, found[3, interval] = self.valley_near(cuts[interval - 1], lower, upper)
                        found[2, interval] = self.roomiest(place, min(edge - first, end - edge))
                first, edge = edge, end
        return np.asarray(found)

    def rows_near(self, const double[::1] cuts, double near):
        return sum([rank(self.x, cut + near) - rank(self.x, cut - near) for cut in cuts])

    def contrast_within(self, double low, double high):
        """The contrast of the clearest valley between the quartiles of the rows in an interval."""
        cdef Py_ssize_t first = rank(self.x, low), count = rank(self.x, high) - first
        if count <= 0:
            return 0.0
        low, high, self.spread = self.x[first + count // 4], self.x[first + 3 * count // 4], self.step
        return self.valley_near(low / 2 + high / 2, low, high)[1] if high - low > 2 * self.step else 0.0


def level_sums(const double[:, ::1] columns, const double[::1] z, const double[::1] cuts, double near):
    """For each interval of z: the sum of each column, the number of rows, and the number `near` a cut."""
    cdef Py_ssize_t row, column, n_columns = columns.shape[0], n_rows = z.shape[0]
    cdef double[:, ::1] sums = np.zeros((cuts.shape[0] + 1, n_columns + 2))
    cdef const double[::1] edges = np.concatenate([[-INFINITY], cuts, [INFINITY]])
    cdef Py_ssize_t level
    with nogil:
        for row in range(n_rows):
            level = rank(cuts, z[row])
            sums[level, n_columns] += 1
            sums[level, n_columns + 1] += min(z[row] - edges[level], edges[level + 1] - z[row]) < near
            for column in range(n_columns):
                sums[level, column] += columns[column, row]
    return np.asarray(sums)


cdef inline double rough_contrast(double peak_rows, double rows) noexcept nogil:
    """Nearly the `contrast` of windows of one width, with no logarithm."""
    return (peak_rows - rows) ** 2 / (2 * (peak_rows + rows)) if peak_rows > rows else 0


cdef bint is_summit(const double* values, Py_ssize_t place, Py_ssize_t reach) noexcept nogil:
    cdef Py_ssize_t other
    for other in range(max(place - reach, 0), min(place + reach + 1, PAIR_BINS)):
        if values[other] > values[place]:
            return False
    return True
