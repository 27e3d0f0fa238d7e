"""Finds a grid among a mixture's points, and plans the tables of its axes.

These loops are compiled because a receiver may make a new mixture for each frame. Points are whitened and
centred, so that a component's score is its peak less the squared distance.
"""

cimport cython
from libc.math cimport INFINITY, NAN, ceil, fabs, log, logl, pow, sqrt, sqrtl
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from .source cimport view_of

import numpy as np

# Points lie on one line if they stray from it by less than this share of the step between two neighbours.
cdef double SAME_LINE = 1e-3
# Levels that differ by less than this share of their axis's length differ by rounding alone.
cdef double SAME_PLACE = 4e-15
# Means and weights that were rounded to float32 still make a grid. Beyond this share, a misfit is real.
cdef double LARGEST_MISFIT = 1e-5
# Grids whose whitened size is out of this range are left to the general stages, so nothing here overflows.
cdef double LEAST_RADIUS = 1e-50, LARGEST_RADIUS = 1e50
cdef double LN_2 = log(2), PI = 3.141592653589793, ROUNDOFF = 2.0**-53
# A table reaches so many standard deviations past the outer levels, and one step more.
cdef double SIGMAS = 6
# Shares of a table's tolerance: for interpolation, and for the terms that its proof leaves out.
cdef double INTERPOLATION_SHARE = 0.45, DROPPED_SHARE = 0.1
# A side that stays near a line may use this much of the first share, and leaves the rest to the other.
cdef double RISE_SHARE = 0.75
# Interpolating at up to 8 Chebyshev nodes magnifies an error at most so many times.
cdef double LEBESGUE = 2.3
NODE_MAGNIFICATION = LEBESGUE
cdef object empty = np.empty, zeros = np.zeros, INT32 = np.dtype(np.int32), UINT8 = np.dtype(np.uint8)

ctypedef struct Level:
    double place, peak
    Py_ssize_t component

# A coefficient of every cell: where it is found, where it goes, and its sign in the cell's mirror image.
ctypedef struct Slot:
    Py_ssize_t source, target
    double sign

cdef enum:
    MOST_SLOTS = 64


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
    With that as a row's size, the axes' scores add up to a component's within
    ``gain * misfit * (size + radius) + peak_misfit``.
    """

    cdef readonly Py_ssize_t n_axes
    cdef readonly double misfit, peak_misfit, radius, offset
    cdef readonly object g
    cdef readonly object weights, origins, norms, places
    # For each axis: a row (peak, place) for each level, which like axes share; the least gap; and the mean
    # step, the middle, and the most steps by which a level strays from its even place.
    cdef readonly list levels, gaps, spacings
    cdef list symmetric

    def __init__(self, g):
        """A point and its nearest neighbour differ along one axis, and their line has all its levels."""
        self.g, means, peaks = g, g.means, g.log2_peaks
        cdef Py_ssize_t q = len(means), r = means.shape[1], most = min(r, len(means).bit_length() - 1)
        cdef Py_ssize_t k, j, axis = 0, n_levels, n_cells = 1, low, high = 0
        self.weights, self.origins, self.norms = zeros((most, r)), zeros(most), zeros(r)
        self.levels, self.gaps, self.spacings, self.symmetric = [], [], [], []
        self.places = zeros((most + 2, q), INT32)
        room = zeros((q + 1) * (2 * r + 5))
        cdef const double* peak = numbers(peaks)
        if g.is_diagonal:
            whitener = zeros((r, r))
            for j in range(0, r * r, r + 1):
                numbers(whitener)[j] = sqrtl(0.5 / logl(2)) / sqrtl(numbers(g.covariances)[j])
        else:
            whitener = g.log2_whiteners[0].astype(float, "C")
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
        # The most by which the grid misses a point, its squared length and its peak.
        cdef double stray = 0, square_stray = 0, peak_stray = 0
        self.whiten(numbers(means), w, q, r, centre, p)
        while n_cells < q and axis < most:
            step, low = INFINITY, 0
            for k in range(1, q):
                if cell[k] == cell[0] and (along := distance(p + k * r, p, p, 0, r)) < step:
                    step, low = along, k
            if not 0 < step < INFINITY:
                return
            for j in range(r):
                way[j] = (p[low * r + j] - p[j]) / sqrt(step)
            n_levels, farthest, start, top = 0, 0, dot(p, way, r), -INFINITY
            for k in range(q):
                if cell[k] != cell[0]:
                    continue
                along = dot(p + k * r, way, r) - start
                if distance(p + k * r, p, way, along, r) < SAME_LINE**2 * step:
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
            self.radius = max(self.radius, along)
            stray = max(stray, distance(p + k * r, rebuilt + k * r, p, 0, r))
            square_stray = max(square_stray, fabs(along - sums[2 * k]))
            peak_stray = max(peak_stray, fabs(peak[k] - sums[2 * k + 1] - peak[0] + sums[1]))
        self.radius, stray = sqrt(self.radius), sqrt(stray)
        # Rounding moved the points, and may have hidden some of the misfit.
        cdef double rounding = 4 * (r + axis + 2) * ROUNDOFF * (<double>g.amplification + 1)
        cdef bint fits = stray <= LARGEST_MISFIT * self.radius and peak_stray <= LARGEST_MISFIT
        if fits and LEAST_RADIUS < self.radius < LARGEST_RADIUS:
            rounding += 2 * <double>g.whitener_error
            self.misfit = max(2 * stray, square_stray / self.radius) + rounding * self.radius
            self.n_axes, self.peak_misfit = axis, peak_stray + (axis + 1) * <double>g.peak_error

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
        self.levels.append(self.levels[last] if is_same else empty((n, 2)))
        self.symmetric.append(self.symmetric[last] if is_same else is_symmetric)
        row = numbers(self.levels[last + 1])
        for j in range(0 if is_same else n):
            image = line[n - 1 - j]
            row[2 * j] = (line[j].peak + image.peak) / 2 if is_symmetric else line[j].peak
            row[2 * j + 1] = (line[j].place - image.place) / 2 if is_symmetric else line[j].place
        cdef double step = (row[2 * n - 1] - row[1]) / (n - 1), unevenness = 0
        for j in range(n):
            line[j].peak, line[j].place = row[2 * j], row[2 * j + 1]
            gap = min(gap, line[j].place - line[j - 1].place) if j else gap
            unevenness = max(unevenness, fabs((line[j].place - row[1]) / step - j))
        self.gaps.append(gap)
        self.spacings.append((step, (row[1] + row[2 * n - 1]) / 2, unevenness))

    def axes_of(self, ones):
        """An `Axis` (grids.py) for each that has bits, if each column of `ones` varies along one alone."""
        cdef Py_ssize_t axis, n_left = ones.shape[1]
        axes = []
        for axis in range(self.n_axes):
            found = self.bits_along(axis, ones)
            if found[1]:
                axes.append(found)
                n_left -= len(found[1])
        return None if n_left else axes

    cdef tuple bits_along(self, Py_ssize_t axis, ones):
        cdef Py_ssize_t k, column, n_ones, n_turned, n_found = 0
        cdef Py_ssize_t q = len(ones), b = ones.shape[1], n = len(self.levels[axis])
        room, columns, odd = bytearray(2 * n * b), [], [] if self.symmetric[axis] else None
        cdef const uint8_t* bit = <uint8_t*>view_of(ones).buf
        cdef const int32_t* place = <int32_t*>view_of(self.places).buf + axis * q
        # A row for each level, and then a column for each bit that is found: 1 + its values.
        cdef char* by_level = room
        cdef char* own = by_level + n * b
        for column in range(b):
            n_ones = n_turned = 0
            memset(own, 0, n)
            for k in range(q):
                own[place[k]] |= 1 + bit[k * b + column]
                if own[place[k]] == 3:
                    break
            else:
                for k in range(n):
                    n_ones, n_turned = n_ones + own[k] - 1, n_turned + (own[k] != own[n - 1 - k])
            if 0 < n_ones < n:
                columns.append(column)
                own, n_found = own + n, n_found + 1
                odd = None if odd is None or 0 < n_turned < n else [*odd, n_turned > 0]
        for k in range(n * n_found):
            by_level[k] = by_level[n * (b + k % n_found) + k // n_found] - 1
        return axis, tuple(columns), by_level[: n * n_found], odd

    cpdef double coordinate_error(self, double roundoff):
        """Relative to the size."""
        return (len(self.norms) + 3) * (roundoff + ROUNDOFF) + <double>self.g.projection_error

    def in_units(self, list units, precision, double slope, double error, double limit):
        """`Coordinates` (scores.py) ``(coordinate - middle) / width``, for units of (axis, middle, width).

        A row's size is then the error of a ratio with this `slope`, and `error` more. None if that would pass
        `limit` even among the levels, or a weight would not fit the type.
        """
        cdef Py_ssize_t axis, j, at = 0, r = len(self.norms)
        cdef double middle, width, farthest = 0, steepest = 0, roundoff, tiny, least_weight, largest_weight
        roundoff, tiny, least_weight, largest_weight = precision
        cdef double steepness = slope * self.coordinate_error(roundoff), misfit = 2 * LN_2 * self.misfit
        weights, origins, sizes = empty((len(units), r)), empty(len(units)), empty(r)
        cdef double* weight = numbers(weights)
        cdef const double* rows = numbers(self.weights)
        cdef const double* norms = numbers(self.norms)
        for axis, middle, width in units:
            numbers(origins)[at] = (numbers(self.origins)[axis] - middle) / width
            for j in range(r):
                weight[at * r + j] = rows[axis * r + j] / width
                steepest = max(steepest, norms[j] / fabs(width))
            at, farthest = at + 1, max(farthest, fabs(middle))
        error += steepness * (self.offset + farthest) + misfit * (self.offset + self.radius) + tiny
        steepness += misfit
        if steepest > largest_weight or not error + steepness * (self.offset + 2 * self.radius) < limit:
            return None
        weight = numbers(sizes)
        for j in range(r):
            weight[j] = steepness * norms[j] + least_weight
            error += tiny * weight[j]
        return weights, origins, sizes, error, False


@cython.final
cdef class Cells:
    """Equal cells along one axis, on each of which a polynomial of `degree` is proven to give the ratios f.

    Cell i, from -reach up, is centred on ``middle + i * width``. On all cells
    |f'| <= sensitivity * (unit + |f|).

    Each side of a bit is a sum of exponentials of lines, whose logarithm generates cumulants. Without the
    terms that stay negligible on a cell, the slopes span some D. The third derivative is then at most
    D³ / (6 √3). The n-th is at most 2 n! (D / π)^n, since within π / D of the real line the sum turns by
    under π / 2. On a half width h, Chebyshev's n nodes err by 2 (h / 2)^n / n! times the n-th.
    """

    cdef readonly double middle, width, sensitivity
    cdef readonly Py_ssize_t reach, n_cells
    cdef readonly bint has_gaps
    cdef readonly object levels
    cdef readonly bytes ones
    # The coefficients are by power, cell and bit.
    cdef object coefficients, room, odd
    cdef bytearray gaps
    # If the ratios are odd or even, the cells before this one are mirror images.
    cdef Py_ssize_t first
    cdef const double* pairs
    cdef const uint8_t* is_one
    cdef double* scores
    cdef Py_ssize_t n_levels, n_bits, degree
    cdef double unit, tolerance, span, negligible

    def __init__(
        self, levels, bytes ones, odd, Py_ssize_t degree, double tolerance, double unit, Py_ssize_t most_cells
    ):
        cdef Py_ssize_t n = len(levels), n_coarse, first, parts, cell, part
        self.levels, self.ones, self.odd, self.room = levels, ones, odd, empty(n)
        self.n_levels, self.n_bits = n, len(ones) // n
        self.pairs, self.is_one = numbers(levels), ones
        self.scores, self.degree = numbers(self.room), degree
        self.tolerance, self.unit = tolerance, unit
        cdef double low = self.pairs[1], high = self.pairs[2 * n - 1], sigma = sqrt(0.5 / LN_2), worst = 0
        self.span = 2 * LN_2 * (high - low)
        self.negligible = log(DROPPED_SHARE * tolerance / (1 + LEBESGUE) / n)
        # Where levels are even, the ratios bend at the borders between them, or halfway.
        cdef double step = (high - low) / (n - 1), edge = 0 if odd else low + step / 2
        low, high = low - step - SIGMAS * sigma, high + step + SIGMAS * sigma
        # What holds on a coarse cell holds on its parts, so few of those need a look of their own.
        step = max(step / 4, sigma / 2)
        low = edge - ceil((edge - low) / step) * step
        first = <Py_ssize_t>ceil(high / step) if odd else 0
        n_coarse = 2 * first or <Py_ssize_t>ceil((high - low) / step)
        room = empty(n_coarse)
        cdef double* needs = numbers(room)
        for cell in range(first, n_coarse):
            needs[cell] = self.examine(low + (cell + 0.5) * step, step / 2)
            worst = max(worst, needs[cell])
        parts = <Py_ssize_t>min(ceil(pow(worst, 1.0 / (degree + 1))), 8 * degree, most_cells // n_coarse) or 1
        self.n_cells, self.width, self.first = n_coarse * parts, step / parts, first * parts
        self.reach, self.gaps = (self.n_cells - 1) // 2, bytearray(self.n_cells)
        self.middle = low + (self.reach + 0.5) * self.width
        cdef char* gaps = self.gaps
        for cell in range(first, n_coarse):
            if needs[cell] <= power(parts, degree + 1):
                continue
            for part in range(cell * parts, (cell + 1) * parts):
                gaps[part] = not self.examine(low + (part + 0.5) * self.width, self.width / 2) <= 1
                self.has_gaps |= gaps[part]

    cdef double examine(self, double centre, double half) noexcept:
        """The bound on a cell's error, as a share of what it may be. Raises `sensitivity`."""
        cdef Py_ssize_t level, bit, side, n = self.degree + 1, b = self.n_bits
        cdef double excess, slope, least, error, allowed, worst = 0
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
            least = max(fabs(best[0] - best[1]) - half * fabs(leading[0] - leading[1]), 0)
            lowest, highest = leading, leading
            rise[0] = rise[1] = n_kept[0] = n_kept[1] = 0
            for level in range(self.n_levels):
                side, slope = self.is_one[level * b + bit], 2 * LN_2 * self.pairs[2 * level + 1]
                # The most that this term rises above its side's leader on the cell.
                excess = self.scores[level] - best[side] + half * fabs(slope - leading[side])
                if excess > self.negligible:
                    lowest[side], highest[side] = min(lowest[side], slope), max(highest[side], slope)
                    rise[side], n_kept[side] = max(rise[side], excess), n_kept[side] + 1
            slope = max(highest[0] - lowest[1], highest[1] - lowest[0])
            slope += DROPPED_SHARE * self.tolerance * self.span
            for side in range(2):
                rise[side] += 0 if n_kept[side] == 1 else LN_2 if n_kept[side] == 2 else log(n_kept[side])
            least = max(least - max(rise[0], rise[1]), 0)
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
        places, ratios = empty(n * n_cells), empty((n, n_cells * self.n_bits))
        cdef double* z = numbers(places)
        cdef const double* given = numbers(nodes)
        for node in range(n):
            for i in range(n_cells):
                z[node * n_cells + i] = (given[node] + (i + lowest)) * self.width + self.middle
        evaluate(places, ratios)
        self.coefficients = to_coefficients.dot(ratios)

    def piece(self, tuple lanes, Py_ssize_t size):
        """The table of one piece, from cell 0 on, in numbers of `size` bytes. A lane takes a bit, or -1.

        Zeros come before the first cell.
        """
        cdef Py_ssize_t lane, bit, at, cell, n = self.degree + 1, n_own = self.n_cells - self.first
        cdef Py_ssize_t width = len(lanes), b = self.n_bits, cell_bytes = n * width * size, n_slots = 0
        room = zeros(self.n_cells * cell_bytes + 128, UINT8)
        cdef Py_ssize_t start = 64 + -<size_t>numbers(room) % 64
        cdef char* table = <char*>numbers(room) + start + self.first * cell_bytes
        cdef const double* own = numbers(self.coefficients)
        cdef const char* gaps = self.gaps
        cdef double sign, value
        cdef Slot[MOST_SLOTS] slots
        for lane, bit in enumerate(lanes):
            sign = 1 if self.first and bit >= 0 and self.odd[bit] else -1
            for at in range(n if bit >= 0 else 0):
                sign = -sign
                slots[n_slots], n_slots = Slot(at * n_own * b + bit, at * width + lane, sign), n_slots + 1
        for cell in range(n_own):
            here = table + cell * cell_bytes
            image = table - (cell + 1) * cell_bytes if self.first else here
            blank = <double>(NAN if gaps[self.first + cell] else 0)
            for at in range(n_slots):
                value = own[cell * b + slots[at].source] + blank
                put(image, slots[at].target, size, slots[at].sign * value)
                put(here, slots[at].target, size, value)
        return room[start + self.reach * cell_bytes :]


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
