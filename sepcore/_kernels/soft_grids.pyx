"""Finds a grid among a mixture's points, and plans the tables of its axes.

These loops are compiled because a receiver may make a new mixture for each frame. Points are whitened and
centred, so that a component's score is its peak less the squared distance.
"""

cimport cython
from libc.math cimport INFINITY, NAN, ceil, fabs, log, pow, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from .source cimport view_of

import numpy as np

# Points lie on one line if they stray from it by less than this share of the step between two neighbours.
cdef double SAME_LINE = 1e-3
# Levels that differ by less than this share of their axis's length differ by rounding alone.
cdef double SAME_PLACE = 4e-15
cdef double LN_2 = log(2), PI = 3.141592653589793
# An exact table reaches so many standard deviations past the outer levels, and one step more.
cdef double SIGMAS = 6
# Shares of a table's tolerance: for interpolation, for the terms that its proof leaves out, and for a corner
# of max-log that lies just inside a cell.
cdef double INTERPOLATION_SHARE = 0.45, DROPPED_SHARE = 0.1, SLIVER_SHARE = 1.0 / 256
# A side that stays near a line may use this much of the first share, and leaves the rest to the other.
cdef double RISE_SHARE = 0.75
# Interpolating at up to 8 Chebyshev nodes magnifies an error at most so many times.
cdef double LEBESGUE = 2.3
NODE_MAGNIFICATION = LEBESGUE

ctypedef struct Level:
    double place, peak
    Py_ssize_t component


cdef int by_place(const void* a, const void* b) noexcept nogil:
    return ((<Level*>a).place > (<Level*>b).place) - ((<Level*>a).place < (<Level*>b).place)


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept:
    cdef double total = 0
    for at in range(n):
        total += a[at] * b[at]
    return total


cdef inline double distance(
    const double* a, const double* b, const double* way, double along, Py_ssize_t n
) noexcept:
    """Squared, from a to b + along * way."""
    cdef double total = 0
    for at in range(n):
        total += (a[at] - b[at] - along * way[at]) ** 2
    return total


cdef inline double* numbers(array) except NULL:
    return <double*>view_of(array).buf


cdef class Lattice:
    """Means as a rectangular grid, at any rotation, in any order and with any spacing, if `n_axes` is not 0.

    Along axis a, the coordinate of a row z is ``weights[a] @ z + origins[a]``, and `places` has the number of
    each point's level. A row lies within ``norms @ |z| + offset`` of the centre, and a point within `radius`.
    The grid misses a point by at most `stray`, its squared length by `square_stray` and its peak by
    `peak_stray`.
    """

    cdef readonly Py_ssize_t n_axes
    cdef readonly double stray, square_stray, peak_stray, radius, offset
    cdef readonly object weights, origins, norms, places
    # For each axis: a row (peak, place) for each level, which like axes share, and the least gap.
    cdef readonly list levels, gaps
    cdef list symmetric

    def __init__(self, means, whitener, peaks):
        """A point and its nearest neighbour differ along one axis, and their line has all its levels."""
        cdef Py_ssize_t q = len(means), r = len(whitener), most = min(r, len(means).bit_length() - 1)
        cdef Py_ssize_t k, j, axis = 0, n_levels, n_cells = 1, low, high = 0
        self.weights, self.origins, self.norms = np.zeros((most, r)), np.zeros(most), np.zeros(r)
        self.levels, self.gaps, self.symmetric = [], [], []
        self.places = np.zeros((most + 2, q), np.int32)
        room = np.zeros((q + 1) * (2 * r + 5))
        cdef const double* peak = numbers(peaks)
        cdef const double* w = numbers(whitener)
        cdef int32_t* place = <int32_t*>view_of(self.places).buf
        cdef int32_t* cell = place + most * q
        cdef Level* line = <Level*>numbers(room)
        cdef double* p = <double*>(line + q)
        cdef double* centre = p + q * r
        cdef double* way = centre + r
        # What the axes so far make of each point, of its squared length and of its peak.
        cdef double* rebuilt = way + r
        cdef double* sums = rebuilt + q * r
        cdef double* row
        cdef double step, farthest, along, start, top
        self.whiten(numbers(means), w, q, r, centre, p)
        while n_cells < q and axis < most:
            step, low = INFINITY, 0
            for k in range(1, q):
                if cell[k] == cell[0] and distance(p + k * r, p, p, 0, r) < step:
                    step, low = distance(p + k * r, p, p, 0, r), k
            if not 0 < step < INFINITY:
                return
            for j in range(r):
                way[j] = (p[low * r + j] - p[j]) / sqrt(step)
            n_levels, farthest, start, top = 0, 0, dot(p, way, r), -INFINITY
            for k in range(q):
                along = dot(p + k * r, way, r) - start
                if cell[k] == cell[0] and distance(p + k * r, p, way, along, r) < SAME_LINE**2 * step:
                    line[n_levels].component, top = k, max(top, peak[k])
                    n_levels += 1
                    if fabs(along) > farthest:
                        farthest, high = fabs(along), k
            if n_levels < 2 or q % (n_cells * n_levels):
                return
            # The farthest point on the line gives the direction more exactly.
            for j in range(r):
                way[j] = (p[high * r + j] - p[j]) / sqrt(distance(p + high * r, p, p, 0, r))
            for j in range(n_levels):
                k = line[j].component
                line[j].place, line[j].peak = dot(p + k * r, way, r), peak[k] - top
            qsort(line, n_levels, sizeof(Level), by_place)
            self.add_axis(line, n_levels)
            if not self.gaps[axis] > sqrt(step) * SAME_LINE:
                return
            for k in range(q):
                along, low, high = 2 * dot(p + k * r, way, r), 0, n_levels - 1
                while low < high:
                    j = (low + high) // 2
                    low, high = (j + 1, high) if along > line[j].place + line[j + 1].place else (low, j)
                place[k], cell[k] = low, cell[k] * n_levels + low
                sums[2 * k] += line[low].place**2
                sums[2 * k + 1] += line[low].peak
                for j in range(r):
                    rebuilt[k * r + j] += line[low].place * way[j]
            row = numbers(self.weights) + axis * r
            for k in range(r):
                for j in range(k + 1):
                    row[j] += way[k] * w[k * r + j]
            numbers(self.origins)[axis] = -dot(row, centre, r)
            n_cells, axis, place = n_cells * n_levels, axis + 1, place + q
        for k in range(q if n_cells == q else 0):
            if cell[q + cell[k]]:
                return
            cell[q + cell[k]], along = True, dot(p + k * r, p + k * r, r)
            self.radius = max(self.radius, sqrt(along))
            self.stray = max(self.stray, sqrt(distance(p + k * r, rebuilt + k * r, p, 0, r)))
            self.square_stray = max(self.square_stray, fabs(along - sums[2 * k]))
            self.peak_stray = max(self.peak_stray, fabs(peak[k] - sums[2 * k + 1] - peak[0] + sums[1]))
        self.n_axes = axis if n_cells == q else 0

    cdef void whiten(
        self, const double* means, const double* w, Py_ssize_t q, Py_ssize_t r, double* centre, double* points
    ) except *:
        cdef Py_ssize_t i, j, k
        cdef double* norms = numbers(self.norms)
        for j in range(r):
            for k in range(q):
                centre[j] += means[k * r + j]
            centre[j] /= q
            for i in range(j, r):
                norms[j] += w[i * r + j] ** 2
                for k in range(q if w[i * r + j] else 0):
                    points[k * r + i] += w[i * r + j] * (means[k * r + j] - centre[j])
            norms[j] = sqrt(norms[j])
            self.offset += norms[j] * fabs(centre[j])

    cdef void add_axis(self, Level* line, Py_ssize_t n) except *:
        """A line that is its own mirror image or the last axis, but for rounding, is made exactly so."""
        cdef Py_ssize_t j, last = len(self.levels) - 1
        cdef bint is_symmetric = True, is_same = last >= 0 and len(self.levels[last]) == n
        cdef double gap = INFINITY, slack = SAME_PLACE * (line[n - 1].place - line[0].place)
        cdef double* row = numbers(self.levels[last]) if is_same else NULL
        for j in range(n):
            image = line[n - 1 - j]
            is_symmetric &= fabs(line[j].peak - image.peak) + fabs(line[j].place + image.place) <= slack
            if is_same:
                is_same = fabs(line[j].peak - row[2 * j]) + fabs(line[j].place - row[2 * j + 1]) <= slack
        self.levels.append(self.levels[last] if is_same else np.empty((n, 2)))
        self.symmetric.append(self.symmetric[last] if is_same else is_symmetric)
        row = numbers(self.levels[last + 1])
        for j in range(0 if is_same else n):
            image = line[n - 1 - j]
            row[2 * j] = (line[j].peak + image.peak) / 2 if is_symmetric else line[j].peak
            row[2 * j + 1] = (line[j].place - image.place) / 2 if is_symmetric else line[j].place
        for j in range(n):
            line[j].peak, line[j].place = row[2 * j], row[2 * j + 1]
            gap = min(gap, line[j].place - line[j - 1].place) if j else gap
        self.gaps.append(gap)

    def bits_along(self, Py_ssize_t axis, ones):
        """The columns of the (q, b) booleans that vary along this axis alone, and their values by level.

        Then whether each one's ratio is an odd function, if all are odd or even; otherwise None.
        """
        cdef Py_ssize_t k, column, n_ones, n_turned
        cdef Py_ssize_t q = len(ones), b = ones.shape[1], n = len(self.levels[axis])
        found, columns, odd = np.empty((n, b), bool), [], [] if self.symmetric[axis] else None
        cdef const uint8_t* bit = <uint8_t*>view_of(ones).buf
        cdef uint8_t* by_level = <uint8_t*>view_of(found).buf
        cdef const int32_t* place = <int32_t*>view_of(self.places).buf + axis * q
        for k in range(q):
            memcpy(by_level + place[k] * b, bit + k * b, b)
        for column in range(b):
            k = n_ones = n_turned = 0
            while k < q and bit[k * b + column] == by_level[place[k] * b + column]:
                k += 1
            for k in range(n if k == q else 0):
                n_ones += by_level[k * b + column]
                n_turned += by_level[k * b + column] != by_level[(n - 1 - k) * b + column]
            if 0 < n_ones < n:
                columns.append(column)
                odd = None if odd is None or 0 < n_turned < n else [*odd, n_turned > 0]
        return columns, found.take(columns, 1), odd


@cython.final
cdef class Cells:
    """Equal cells along one axis, on each of which a polynomial of `degree` is proven to give the ratios f.

    Cell i, from -reach up, is centred on ``middle + i * width``. The degree 1 stands for max-log. On all
    cells |f'| <= sensitivity * (unit + |f|).

    Each side of a bit is a sum of exponentials of lines, whose logarithm generates cumulants. Without the
    terms that stay negligible on a cell, the slopes span some D. The third derivative is then at most
    D³ / (6 √3). The n-th is at most 2 n! (D / π)^n, since within π / D of the real line the sum turns by
    under π / 2. On a half width h, Chebyshev's n nodes err by 2 (h / 2)^n / n! times the n-th.

    A cell of max-log has no error unless it holds a corner, and may miss by `sliver` * (unit + |f|).
    """

    cdef readonly double middle, width, sensitivity, sliver
    cdef readonly Py_ssize_t reach, n_cells
    cdef readonly bint has_gaps
    cdef readonly object levels, ones
    # The coefficients are by power, cell and bit.
    cdef object coefficients, room, gaps, odd
    # If the ratios are odd or even, the cells before this one are mirror images.
    cdef Py_ssize_t first
    cdef const double* pairs
    cdef const uint8_t* is_one
    cdef double* scores
    cdef Py_ssize_t n_levels, n_bits, degree
    cdef double unit, tolerance, span, negligible

    def __init__(
        self, levels, ones, odd, Py_ssize_t degree, double tolerance, double unit, Py_ssize_t most_cells
    ):
        cdef Py_ssize_t n = len(levels), n_coarse, first, parts, cell, part
        self.levels, self.ones, self.odd, self.room = levels, ones, odd, np.empty(n)
        self.n_levels, self.n_bits = n, ones.shape[1]
        self.pairs, self.is_one = numbers(levels), <uint8_t*>view_of(ones).buf
        self.scores, self.degree = numbers(self.room), degree
        self.tolerance, self.unit = tolerance, unit
        cdef double low = self.pairs[1], high = self.pairs[2 * n - 1], sigma = sqrt(0.5 / LN_2), worst = 0
        self.span = 2 * LN_2 * (high - low)
        self.negligible = log(DROPPED_SHARE * tolerance / (1 + LEBESGUE) / n)
        # Where levels are even, the corners of max-log lie on the borders between them, or halfway.
        cdef double step = (high - low) / (n - 1), edge = low + step / 2
        cdef double margin = step + (0 if degree == 1 else SIGMAS * sigma)
        low, high = low - margin, high + margin
        if degree == 1:
            self.fit_lines(edge - step, step, n)
            for parts in (2, max(min(64, most_cells // (n + 4)), 2)):
                if self.has_gaps:
                    start = edge - ceil((edge - low) / step) * step
                    self.fit_lines(start, step / parts, parts * <Py_ssize_t>ceil((high - start) / step))
            return
        # What holds on a coarse cell holds on its parts, so few of those need a look of their own.
        step = max(step / 4, sigma / 2)
        edge = 0 if odd else edge
        low = edge - ceil((edge - low) / step) * step
        first = <Py_ssize_t>ceil(high / step) if odd else 0
        n_coarse = 2 * first or <Py_ssize_t>ceil((high - low) / step)
        room = np.empty(n_coarse)
        cdef double* needs = numbers(room)
        for cell in range(first, n_coarse):
            needs[cell] = self.examine(low + (cell + 0.5) * step, step / 2, NULL)
            worst = max(worst, needs[cell])
        parts = <Py_ssize_t>min(ceil(pow(worst, 1.0 / (degree + 1))), 8 * degree, most_cells // n_coarse) or 1
        cdef uint8_t* gaps = self.lay_out(low, step / parts, n_coarse * parts)
        self.first = first * parts
        for cell in range(first, n_coarse):
            if needs[cell] <= power(parts, degree + 1):
                continue
            for part in range(cell * parts, (cell + 1) * parts):
                gaps[part] = not self.examine(low + (part + 0.5) * self.width, self.width / 2, NULL) <= 1
                self.has_gaps |= gaps[part]

    cdef uint8_t* lay_out(self, double start, double width, Py_ssize_t n_cells) except NULL:
        self.width, self.reach, self.gaps = width, (n_cells - 1) // 2, np.zeros(n_cells, np.uint8)
        self.middle, self.n_cells, self.has_gaps = start + (self.reach + 0.5) * width, n_cells, False
        return <uint8_t*>view_of(self.gaps).buf

    cdef void fit_lines(self, double low, double width, Py_ssize_t n_cells) except *:
        cdef Py_ssize_t cell, bit, end, b = self.n_bits
        cdef uint8_t* gaps = self.lay_out(low, width, n_cells)
        self.coefficients, self.sensitivity, self.sliver = np.empty((2, n_cells, b)), 0, 0
        cdef double* lines = numbers(self.coefficients)
        for cell in range(self.n_cells):
            gaps[cell] = self.examine(low + (cell + 0.5) * width, width / 2, lines + cell * b) != 0
            end = (cell == n_cells - 1) - (cell == 0)
            # An outer cell never ends. Its leaders must be the outermost levels, and its ratios only grow.
            for bit in range(b if end else 0):
                line = lines + cell * b + bit
                gaps[cell] |= not (end * line[0] * line[n_cells * b] > 0 and self.leads_for_ever(bit, end))
            self.has_gaps |= gaps[cell]

    cdef bint leads_for_ever(self, Py_ssize_t bit, Py_ssize_t end) noexcept:
        cdef Py_ssize_t at, level
        cdef double[2] outermost = [NAN, NAN]
        for at in range(self.n_levels):
            level = at if end < 0 else self.n_levels - 1 - at
            side = self.is_one[level * self.n_bits + bit]
            if outermost[side] != outermost[side]:
                outermost[side] = self.scores[level]
            elif self.scores[level] >= outermost[side]:
                return False
        return True

    cdef double examine(self, double centre, double half, double* lines) noexcept:
        """The bound on a cell's error, as a share of what it may be. Raises `sensitivity` and `sliver`."""
        cdef Py_ssize_t level, bit, side, n = self.degree + 1, b = self.n_bits
        cdef double excess, slope, least, threshold, error, allowed, worst = 0
        cdef double[2] best, leading, lowest, highest, rise
        cdef Py_ssize_t[2] n_kept
        for level in range(self.n_levels):
            self.scores[level] = LN_2 * (self.pairs[2 * level] - (centre - self.pairs[2 * level + 1]) ** 2)
        for bit in range(b):
            best[0] = best[1] = -INFINITY
            for level in range(self.n_levels):
                side = self.is_one[level * b + bit]
                if self.scores[level] > best[side]:
                    best[side], leading[side] = self.scores[level], 2 * LN_2 * self.pairs[2 * level + 1]
            if lines != NULL:
                lines[bit] = best[0] - best[1]
                lines[self.n_cells * b + bit] = 2 * half * (leading[0] - leading[1])
            least = max(fabs(best[0] - best[1]) - half * fabs(leading[0] - leading[1]), 0)
            threshold = SLIVER_SHARE * self.tolerance * (self.unit + least) if n == 2 else self.negligible
            lowest, highest = leading, leading
            rise[0] = rise[1] = n_kept[0] = n_kept[1] = 0
            for level in range(self.n_levels):
                side, slope = self.is_one[level * b + bit], 2 * LN_2 * self.pairs[2 * level + 1]
                # The most that this term rises above its side's leader on the cell.
                excess = self.scores[level] - best[side] + half * fabs(slope - leading[side])
                if excess > threshold:
                    lowest[side], highest[side] = min(lowest[side], slope), max(highest[side], slope)
                    rise[side], n_kept[side] = max(rise[side], excess), n_kept[side] + 1
                elif excess > 0:
                    self.sliver = max(self.sliver, excess / (self.unit + least))
            slope = max(highest[0] - lowest[1], highest[1] - lowest[0])
            if n == 2:
                least, worst = max(least - max(rise[0], rise[1]), 0), worst + n_kept[0] + n_kept[1]
            else:
                for side in range(2):
                    rise[side] += 0 if n_kept[side] == 1 else LN_2 if n_kept[side] == 2 else log(n_kept[side])
                least = max(least - max(rise[0], rise[1]), 0)
                slope += DROPPED_SHARE * self.tolerance * self.span
                error, allowed = 0, INTERPOLATION_SHARE * self.tolerance * (1 + least)
                for side in range(2):
                    # A side lies between its leader's line and that plus `rise`, however steep its terms are.
                    if rise[side] * (1 + LEBESGUE) / 2 < RISE_SHARE * allowed:
                        allowed -= rise[side] * (1 + LEBESGUE) / 2
                    else:
                        excess = half * (highest[side] - lowest[side])
                        error += power(excess, n) * interpolation_error(n, n_kept[side])
                worst = max(worst, error / allowed)
            self.sensitivity = max(self.sensitivity, slope / (self.unit + least))
        return worst

    def interpolate(self, evaluate, nodes, to_coefficients):
        """``evaluate(z, out)`` gives the ratios. The nodes are on a cell from -1/2 to 1/2."""
        cdef Py_ssize_t node, i, n = self.degree + 1, n_cells = self.n_cells - self.first
        cdef Py_ssize_t lowest = self.first - self.reach
        places, ratios = np.empty(n * n_cells), np.empty((n, n_cells * self.n_bits))
        cdef double* z = numbers(places)
        cdef const double* given = numbers(nodes)
        for node in range(n):
            for i in range(n_cells):
                z[node * n_cells + i] = (given[node] + (i + lowest)) * self.width + self.middle
        evaluate(places, ratios)
        self.coefficients = to_coefficients @ ratios

    def piece(self, tuple lanes, Py_ssize_t size):
        """The table of one piece, from cell 0 on, in numbers of `size` bytes. A lane takes a bit, or -1."""
        cdef Py_ssize_t lane, bit, at, cell, n = self.degree + 1, n_cells = self.n_cells, first = self.first
        cdef Py_ssize_t width = len(lanes), b = self.n_bits
        room = np.zeros(n_cells * n * width * size + 64, np.uint8)
        cdef Py_ssize_t start = -<size_t>numbers(room) % 64
        cdef char* table = <char*>numbers(room) + start
        cdef const double* coefficients = numbers(self.coefficients)
        cdef const uint8_t* gaps = <uint8_t*>view_of(self.gaps).buf
        cdef double value, sign
        for lane, bit in enumerate(lanes):
            sign = 1 if first and bit >= 0 and self.odd[bit] else -1
            for at in range(n if bit >= 0 else 0):
                sign = -sign
                own = coefficients + at * (n_cells - first) * b + bit
                for cell in range(first, n_cells):
                    value = NAN if gaps[cell] else own[(cell - first) * b]
                    put(table, (cell * n + at) * width + lane, size, value)
                    if first:
                        put(table, ((n_cells - 1 - cell) * n + at) * width + lane, size, sign * value)
        return room[start + self.reach * n * width * size :]


cdef inline double interpolation_error(Py_ssize_t n, Py_ssize_t n_terms) noexcept:
    """The error at n nodes, 3 or 8, over (h D)^n. The eighth cumulant of two terms is at most 17/16."""
    if n == 3:
        return 1 / (6 * sqrt(3)) / 24
    return (17.0 / 16 / 40320 if n_terms == 2 else 2 / power(PI, 8)) / 128


cdef inline double power(double x, Py_ssize_t n) noexcept:
    cdef double product = x
    for _ in range(n - 1):
        product *= x
    return product


cdef inline void put(char* table, Py_ssize_t at, Py_ssize_t size, double value) noexcept:
    if size == 4:
        (<float*>table)[at] = <float>value
    else:
        (<double*>table)[at] = value
