"""The test for a valley in the density of a projection.

A density is given by its knots: places x, in order, and the number of rows `below` each. A single lump has no
window that is thinner than a window on each side of it. The evidence for three such windows is minus the log
of the chance that a flat lump shows their like anywhere. Windows of any size are scored by their likelihood
ratio. For those that fill most of a lump, the excess mass is the sharper score (Müller and Sawitzki, 1991; it
is twice Hartigan's dip, in rows).
"""

from libc.math cimport INFINITY, log, sqrt

import heapq

import numpy as np

ctypedef const double[::1] Knots
ctypedef const double[:] Gaps

cdef enum:
    # A peak has at least this many rows, so that a few outliers that lie together make none.
    LEAST_PEAK = 4
    # A lump's excess mass is measured between about this many of its knots.
    MASS_KNOTS = 128
    # The bins from which a histogram starts hold at most this many rows, and no gap that is as wide as this
    # many on one side of it.
    MOST_FIRST_ROWS = 16
    BESIDE = 6

# Evidence is no lower than this where dips are ranked.
cdef double FAILED = -20
# Added to a width, so that no density is infinite.
cdef double TINY = 1e-200
# Bins are joined unless their contrast exceeds this, and a quarter of the log of the number of their like.
cdef double EDGE_PRICE = 1.2
# What turns each score into evidence. They are fitted to flat lumps, so that the two scores together stay
# within the false-alarm rate; bench/levels.py measures that.
cdef double RATIO_OFFSET = 1.6, MASS_SLOPE = 4.5, MASS_OFFSET = 1.92, MASS_ROWS = 1.0


cpdef double contrast(double peak_rows, double peak_width, double rows, double width) noexcept nogil:
    """The log likelihood ratio for a window being thinner than a peak, against their being alike."""
    cdef double ratio, pooled = (peak_width + width + 2 * TINY) / (peak_rows + rows + TINY)
    if rows * peak_width >= peak_rows * width:
        return 0
    ratio = peak_rows * log(pooled * peak_rows / (peak_width + TINY))
    return ratio + rows * log(pooled * rows / width) if rows > 0 else ratio


cdef struct Window:
    Py_ssize_t start, end


cdef class Histogram:
    """Bins of any width, made by joining neighbours whose densities are alike.

    A quantiser may have moved rows across the edge of a window: at most `rough` of them, and at most those
    within `reach` of the edge. Both are given for each gap between knots.
    """

    cdef double[::1] x, below, rough, reach, roughest, farthest
    cdef double total

    def __init__(self, Knots x, Knots below, Gaps rough, Gaps reach):
        cdef Py_ssize_t size
        self.x, self.below, self.rough, self.reach, self.roughest, self.farthest = np.empty((6, x.shape[0]))
        self.total = below[x.shape[0] - 1] - below[0]
        with nogil:
            size = self.join_bins(self.first_bins(x, below, rough, reach), self.roughest)
        self.x, self.below = self.x[:size], self.below[:size]

    cdef Py_ssize_t first_bins(self, Knots x, Knots below, Gaps rough, Gaps reach) noexcept nogil:
        """Of many knots, take those a few rows apart, and both ends of any gap that is wide for its place."""
        cdef Py_ssize_t knot, size = 0, last = x.shape[0] - 1
        cdef double beside, rows = min(last // 512, MOST_FIRST_ROWS)
        cdef bint was_wide, is_wide = True
        for knot in range(last):
            beside = min(x[knot] - x[max(knot - BESIDE, 0)], x[min(knot + 1 + BESIDE, last)] - x[knot + 1])
            was_wide, is_wide = is_wide, x[knot + 1] - x[knot] > beside
            if was_wide or is_wide or below[knot + 1] - self.below[size - 1] > rows:
                self.x[size], self.below[size] = x[knot], below[knot]
                self.rough[size] = self.reach[size] = 0
                size += 1
            self.rough[size - 1] = max(self.rough[size - 1], rough[knot])
            self.reach[size - 1] = max(self.reach[size - 1], reach[knot])
        self.x[size], self.below[size] = x[last], below[last]
        return size + 1

    cdef inline double compare(self, Window peak, Window valley, double rough, double reach) noexcept nogil:
        """The contrast of two windows, once the rows that the quantiser may have moved are put back."""
        cdef double peak_rows = self.below[peak.end] - self.below[peak.start]
        cdef double rows = self.below[valley.end] - self.below[valley.start]
        cdef double peak_width = self.x[peak.end] - self.x[peak.start]
        cdef double width = self.x[valley.end] - self.x[valley.start]
        cdef double moved = min(rough, reach * (peak_rows + rows) / (peak_width + width + TINY))
        return contrast(peak_rows - moved, peak_width, rows + moved, width)

    cdef double edge_worth(self, Py_ssize_t edge) noexcept nogil:
        cdef Window left = Window(edge - 1, edge), right = Window(edge, edge + 1)
        cdef double rough = max(self.rough[edge - 1], self.rough[edge])
        # With the whole allowance, the flanks of a narrow level would be joined to its floor.
        cdef double reach = max(self.reach[edge - 1], self.reach[edge]) / 4
        return self.compare(left, right, rough, reach) + self.compare(right, left, rough, reach)

    cdef Py_ssize_t join_bins(self, Py_ssize_t size, double[::1] worth) noexcept nogil:
        """In rounds, drop each edge that is worth less than its price and than the edges beside it."""
        cdef Py_ssize_t edge, kept, earlier = 0
        cdef double rows, here, before
        cdef bint joined, is_least
        worth[:] = -1
        while size != earlier:
            for edge in range(1, size - 1):
                if worth[edge] < 0:
                    worth[edge] = self.edge_worth(edge)
                    rows = self.below[edge + 1] - self.below[edge - 1]
                    if worth[edge] > EDGE_PRICE:
                        if worth[edge] > EDGE_PRICE + log(self.total / (rows + 1)) / 4:
                            worth[edge] = INFINITY
            worth[size - 1], before, kept, joined = INFINITY, INFINITY, 1, False
            for edge in range(1, size):
                here, before, is_least = worth[edge], worth[edge], worth[edge] <= before
                if is_least and not joined and here < INFINITY and here <= worth[edge + 1]:
                    self.rough[kept - 1] = max(self.rough[kept - 1], self.rough[edge])
                    self.reach[kept - 1] = max(self.reach[kept - 1], self.reach[edge])
                    worth[kept - 1], joined = -1, True
                else:
                    self.x[kept], self.below[kept] = self.x[edge], self.below[edge]
                    self.rough[kept], self.reach[kept] = self.rough[edge], self.reach[edge]
                    worth[kept], joined = -1 if joined else worth[edge], False
                    kept += 1
            earlier, size = size, kept
        return size

    cdef double evidence(self, Window peak, Window valley, double lump) noexcept nogil:
        """The valley could have lain anywhere, and the peak anywhere among the `lump` rows on its side."""
        cdef Py_ssize_t first = min(peak.start, valley.start), last = max(peak.end, valley.end) - 1
        cdef double rows = self.below[peak.end] - self.below[peak.start]
        cdef double ratio, narrowness, share
        if rows < LEAST_PEAK:
            return -INFINITY
        ratio = self.compare(
            peak, valley, max(self.roughest[first], self.roughest[last]),
            max(self.farthest[first], self.farthest[last]),
        )
        if ratio <= 0:
            return -INFINITY
        narrowness = (self.x[peak.end] - self.x[peak.start]) / (self.x[valley.end] - self.x[valley.start])
        narrowness, share = max(narrowness, 1), max(lump / rows, 1)
        return ratio - log(sqrt(self.total / rows) * narrowness ** 2 * share ** 3) - RATIO_OFFSET

    cdef Window best_peak(self, Window side, Window valley, double lump) noexcept nogil:
        """The best bin on one side of a valley, and then the best start and end for it in turns."""
        cdef Window trial, best = side, earlier = Window(0, 0)
        cdef Py_ssize_t edge
        cdef double value, most = self.evidence(side, valley, lump)
        for edge in range(side.start, side.end):
            value = self.evidence(Window(edge, edge + 1), valley, lump)
            if value > most:
                most, best = value, Window(edge, edge + 1)
        while best.start != earlier.start or best.end != earlier.end:
            earlier = best
            for edge in range(side.start, side.end + 1):
                trial = Window(edge, best.end) if edge <= earlier.start else Window(best.start, edge)
                value = self.evidence(trial, valley, lump)
                if value > most:
                    most, best = value, trial
        return best

    cdef tuple weigh(self, Py_ssize_t first, Py_ssize_t floor, Py_ssize_t last):
        """The clearest valley around the bin `floor`, with its peaks in the bins first:last.

        Returns the evidence against each peak, and the edges of the left peak, the valley and the right peak.
        """
        cdef Window left, right, trial, valley = Window(floor, floor + 1), earlier = Window(0, 0)
        cdef Py_ssize_t edge
        cdef double value, most
        cdef double lower = self.below[floor] - self.below[first]
        cdef double upper = self.below[last] - self.below[floor + 1]
        # From the floor outwards, the running maxima of what the quantiser may have done.
        self.roughest[floor], self.farthest[floor] = self.rough[floor], self.reach[floor]
        for edge in range(floor + 1, last):
            self.roughest[edge] = max(self.roughest[edge - 1], self.rough[edge])
            self.farthest[edge] = max(self.farthest[edge - 1], self.reach[edge])
        for edge in range(floor - 1, first - 1, -1):
            self.roughest[edge] = max(self.roughest[edge + 1], self.rough[edge])
            self.farthest[edge] = max(self.farthest[edge + 1], self.reach[edge])
        for _ in range(4):
            earlier = valley
            left = self.best_peak(Window(first, valley.start), valley, lower)
            right = self.best_peak(Window(valley.end, last), valley, upper)
            most = min(self.evidence(left, valley, lower), self.evidence(right, valley, upper))
            for edge in range(left.end, right.start + 1):
                trial = Window(edge, valley.end) if edge <= floor else Window(valley.start, edge)
                value = min(self.evidence(left, trial, lower), self.evidence(right, trial, upper))
                if value > most:
                    most, valley = value, trial
            if valley.start == earlier.start and valley.end == earlier.end:
                break
        return (
            self.evidence(left, valley, lower), self.evidence(right, valley, upper),
            (left.start, left.end, valley.start, valley.end, right.start, right.end),
        )

    cdef bint falls(self, Py_ssize_t edge) noexcept nogil:
        return (self.below[edge + 1] - self.below[edge]) * (self.x[edge] - self.x[edge - 1]) < (
            self.below[edge] - self.below[edge - 1]) * (self.x[edge + 1] - self.x[edge])

    cdef list valleys(self, double least, Py_ssize_t most):
        """Fill the weakest dip, which joins two lumps, until the rest are few and clear enough."""
        cdef Py_ssize_t at, n_bins = self.x.shape[0] - 1
        cdef double left, right
        cdef Window shallow, deep
        # The ends of the list stand for the ends of the histogram.
        dips = [at for at in range(1, n_bins - 1) if self.falls(at) and not self.falls(at + 1)]
        floors = [-1, *dips, n_bins]
        before, after = list(range(-1, len(floors))), list(range(1, len(floors) + 1))
        found, queue, stale = {}, [], range(len(floors))
        while True:
            for at in stale:
                if 0 < at < len(floors) - 1:
                    left, right, edges = self.weigh(floors[before[at]] + 1, floors[at], floors[after[at]])
                    # A chance dip in a level weakens the true valley beside it, which must outlast it. So
                    # dips that fail go in the order of both their sides together.
                    passes = min(left, right) >= least
                    rank = min(left, right) if passes else max(left, FAILED) + max(right, FAILED)
                    found[at] = passes, rank, at, left, right, edges
                    heapq.heappush(queue, found[at])
            while queue and found.get(queue[0][2]) is not queue[0]:
                heapq.heappop(queue)
            if not queue or (queue[0][0] and len(found) <= most):
                break
            _, _, at, left, right, _ = queue[0]
            # A weak lump joins the neighbour from which less parts it, so that a wide gap is never lost.
            beside = before[at] if left < right else after[at]
            if beside in found and not found[beside][0]:
                shallow, deep = Window(floors[beside], floors[beside] + 1), Window(floors[at], floors[at] + 1)
                if self.compare(shallow, deep, 0, 0) > EDGE_PRICE / 2:
                    at = beside
            del found[at]
            after[before[at]], before[after[at]] = after[at], before[at]
            stale = before[at], after[at]
        return [(found[at][1], *[self.x[edge] for edge in found[at][5]]) for at in sorted(found)]


cdef struct Mass:
    # The best sum so far, and the knots at which its windows start and end.
    double rows
    int edges[4]


cdef Mass excess_mass(const double* x, const double* below, int size, double height) noexcept nogil:
    """How many more rows lie above a density of `height` in two windows than in one (Kadane's algorithm)."""
    cdef Mass best[4]
    cdef int knot, stage
    cdef double excess, rows
    for stage in range(4):
        best[stage] = Mass(-INFINITY, [0, 0, 0, 0])
    for knot in range(size):
        excess = below[knot] - height * (x[knot] - x[0])
        for stage in range(4):
            rows = (best[stage - 1].rows if stage else 0) + (excess if stage % 2 else -excess)
            if rows > best[stage].rows:
                best[stage] = best[stage - 1 if stage else 0]
                best[stage].rows, best[stage].edges[stage] = rows, knot
    best[3].rows -= best[1].rows
    return best[3]


cdef tuple broad_valley(Knots x, Knots below, Gaps rough, Gaps reach, double total):
    """The evidence and edges of the valley with most excess mass among these knots."""
    cdef double places[2 * MASS_KNOTS]
    cdef double counts[2 * MASS_KNOTS]
    cdef Py_ssize_t knot, last = x.shape[0] - 1
    cdef int turn, size = 0, lower = 0, upper = 0
    cdef double rows = below[last] - below[0], roughest = 0, farthest = 0, height, trial, factor = 2 ** 0.25
    cdef Mass mass, best = Mass(0, [0, 0, 0, 0])
    for knot in range(last + 1):
        if knot == last or below[knot] - below[0] >= rows * size / MASS_KNOTS:
            places[size], counts[size] = x[knot], below[knot] - below[0]
            lower += counts[size] <= rows / 4
            upper += counts[size] < rows * 3 / 4
            size += 1
        if knot < last:
            roughest, farthest = max(roughest, rough[knot]), max(farthest, reach[knot])
    # Try heights from a quarter to twice that between the quartiles, and then close in on the best.
    trial = height = (counts[upper] - counts[lower - 1]) / (places[upper] - places[lower - 1] + TINY) / 4
    for turn in range(13 + 2 * 5):
        if turn >= 13:
            factor = factor ** 0.5 if turn % 2 else factor
            trial = height * factor if turn % 2 else height / factor
        mass = excess_mass(places, counts, size, trial)
        mass.rows -= min(roughest, farthest * trial)
        if mass.rows > best.rows:
            best, height = mass, trial
        trial *= factor
    return (
        MASS_SLOPE * (best.rows + MASS_ROWS) ** 2 / rows - MASS_OFFSET - 2 * log(total / rows),
        *[places[best.edges[turn]] for turn in (0, 1, 1, 2, 2, 3)],
    )


def clear_valleys(x, below, rough, reach, double least, Py_ssize_t most):
    """At most `most` valleys with `least` evidence, in order. See `Histogram` for the other arguments.

    Each row holds the evidence, and where the left peak, the valley and the right peak start and end.
    """
    found = Histogram(x, below, rough, reach).valleys(least, most)
    ends = [x[0], *[end for valley in found for end in valley[3:5]], x[len(x) - 1]]
    lumps = np.searchsorted(x, ends).reshape(-1, 2).tolist()
    cdef Knots places = x, counts = below
    cdef Gaps roughs = rough, reaches = reach
    cdef Py_ssize_t first, last
    cdef double total = counts[len(x) - 1] - counts[0]
    broad = []
    while lumps:
        first, last = lumps.pop()
        if last - first > 2 and counts[last] - counts[first] >= 2 * LEAST_PEAK:
            valley = broad_valley(
                places[first : last + 1], counts[first : last + 1], roughs[first:last], reaches[first:last],
                total,
            )
            if valley[0] >= least and valley[1] < valley[2] < valley[5] < valley[6]:
                broad.append(valley)
                start, end = np.searchsorted(x, valley[3:5])
                lumps += [(first, start), (end, last)]
    found = np.array(sorted(found + broad, reverse=True)[:most]).reshape(-1, 7)
    return found[np.argsort(found[:, 3])]
