"""The network's output, at a cost that does not grow with the number of intervals.

Summed by parts, a stage is a convex mix of codes: interval i gets the weight σ_i - σ_{i+1}. Only the window
around a row has weight. All arithmetic is in double; float32 output is rounded once, when it is written.
Each call returns the first row that is not finite, or -1.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t
from libc.string cimport memset

from .axis cimport Projection
from .blocks cimport BLOCK_ROWS, Job, row_is_finite, tuple_items
from .codebook cimport Codebook
from .primitives cimport FLOAT32, MAX_LANES, Block, ElementType, Stream
from .window cimport Window

import math

import numpy as np

ctypedef fused output_t:
    float
    double

# The units of a block take at most this many doubles, unless one vector of rows already needs more.
cdef Py_ssize_t UNIT_BUDGET = 4096
# Weights add up to at most 1, so one above this wins whatever the rounding.
cdef double MAJORITY = 0.51
cdef dict NOT_A_NUMBER = {4: np.float32(np.nan).tobytes(), 8: np.float64(np.nan).tobytes()}


ctypedef struct Workspace:
    double z[BLOCK_ROWS]
    double flat_index[BLOCK_ROWS]
    int32_t start[BLOCK_ROWS]
    int32_t picks[BLOCK_ROWS]
    # The most rows in a block, which is also the step from one unit to the next in `units`.
    Py_ssize_t pitch
    double* units
    # One row's sums: by output for given codes; by place in the window, after as many zeros, for one-hot.
    double* sums


# A place in the output stage. Place i + 1 is interval i; place 0, below the first knot, has the zero code.
ctypedef struct Place:
    int32_t target
    # How far back the same class last stood; more than the window's width if it is out of reach.
    int32_t back


@cython.final
cdef class Evaluator:
    cdef tuple owned
    cdef PyObject** projections
    cdef PyObject** axes
    cdef const double[::1] strides
    cdef Window output
    cdef const int32_t[:, ::1] places
    cdef Codebook codebook
    # `repeats`: whether a class can stand twice in one window.
    cdef bint one_hot, repeats
    cdef Py_ssize_t n_axes, n_features, n_outputs, widest, n_pairs
    cdef readonly Py_ssize_t row_work

    def __init__(
        self, projections, shape, axes, Window output, targets, Py_ssize_t n_outputs, Codebook codebook,
        str backend,
    ):
        self.owned = (*[Projection(weights, backend) for weights in projections], *axes)
        self.projections = tuple_items(self.owned)
        self.axes = self.projections + <Py_ssize_t>len(projections)
        self.strides = np.array([math.prod(shape[axis + 1:]) for axis in range(len(shape))], float)
        self.output, self.codebook, self.one_hot = output, codebook, codebook is None
        self.n_axes, self.n_features, self.n_outputs = len(axes), projections.shape[1], n_outputs
        self.places = link_places(targets, output.knots.shape[0] + 1, output.width)
        self.repeats = np.min(self.places[2:, 1], initial=output.width + 1) <= output.width
        widths = [window.width for window in (*axes, output)]
        self.widest = max(widths) + 1
        self.n_pairs = sum(widths) // 2
        self.row_work = projections.size + 8 * sum(widths) + (0 if self.one_hot else output.width * n_outputs)

    cdef bint activate(self, const Block* block, Workspace* work, Stream* streams) noexcept nogil:
        """Run all layers but the last, which leaves the output stage's window in `work`.

        Return whether there is a bad row.
        """
        cdef Py_ssize_t axis
        cdef bint has_bad_row = False
        if self.n_axes == 0:
            has_bad_row = project(<Projection>self.projections[0], block, work.z)
            self.output.weigh(block.n_rows, work.z, work.start, work.units, work.pitch, streams)
            return has_bad_row
        memset(work.flat_index, 0, work.pitch * sizeof(double))
        for axis in range(self.n_axes):
            has_bad_row = project(<Projection>self.projections[axis], block, work.z)
            add_axis(<Window>self.axes[axis], self.strides[axis], block.n_rows, work, streams)
        self.output.weigh(block.n_rows, work.flat_index, work.start, work.units, work.pitch, streams)
        return has_bad_row

    cdef inline const Place* first_place(self) noexcept nogil:
        return <const Place*>&self.places[0, 0]

    cdef int32_t mix_codes(self, Workspace* work, Py_ssize_t row) noexcept nogil:
        """Leave a row's output in `work.sums`, and return the class of its heaviest interval."""
        cdef const Place* places = self.first_place() + work.start[row]
        cdef Py_ssize_t i, column, heaviest = 0
        cdef double weight, most = 0
        cdef const double* code
        cdef double* sums = work.sums
        for column in range(self.n_outputs):
            sums[column] = 0
        for i in range(self.output.width + 1):
            weight = work.units[i * work.pitch + row]
            heaviest, most = (i if weight > most else heaviest), max(weight, most)
            code = &self.codebook.codes[places[i].target, 0]
            for column in range(self.n_outputs):
                sums[column] += weight * code[column]
        return places[heaviest].target

    def evaluate(self, X, out):
        return Evaluate(self, X).run(out, NOT_A_NUMBER[out.itemsize])

    def predict(self, X, out, classes, bytes fill):
        return Predict(self, X).run(out, fill, classes)


cdef class NetworkJob(Job):
    cdef Evaluator net
    cdef Workspace work

    def __init__(self, Evaluator net, X):
        self.take_rows(X, net.n_features, net.n_pairs, net.output.locator.primitives)
        cdef Py_ssize_t most = min(self.block_rows, UNIT_BUDGET // net.widest, self.rows.n_rows + MAX_LANES)
        cdef Py_ssize_t n_sums = 2 * (net.output.width + 1) if net.one_hot else net.n_outputs
        self.net = net
        self.block_rows = self.work.pitch = max(most - most % MAX_LANES, MAX_LANES)
        self.work.units = <double*>self.allocate((self.work.pitch * net.widest + n_sums) * sizeof(double))
        self.work.sums = self.work.units + self.work.pitch * net.widest


@cython.final
cdef class Evaluate(NetworkJob):
    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        cdef bint has_bad_row = self.net.activate(block, &self.work, self.streams)
        if self.rows.type == FLOAT32:
            write_outputs(self.net, &self.work, block.n_rows, <float*>out)
        else:
            write_outputs(self.net, &self.work, block.n_rows, <double*>out)
        return has_bad_row


@cython.final
cdef class Predict(NetworkJob):
    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        cdef bint has_bad_row = self.net.activate(block, &self.work, self.streams)
        pick_classes(self.net, &self.work, block.n_rows, self.rows.type)
        self.write_labels(self.work.picks, block.n_rows, out)
        return has_bad_row


cdef link_places(const int32_t[::1] targets, Py_ssize_t n_places, Py_ssize_t width):
    cdef int32_t[:, ::1] places = np.empty((n_places, 2), np.int32)
    cdef int32_t[::1] last_seen = np.full(np.max(targets) + 1, -width - 1, np.int32)
    cdef Py_ssize_t place
    cdef int32_t target
    for place in range(n_places):
        # Place 0, and the place after a knot at +inf, never get weight: any class will do.
        target = targets[min(max(place - 1, 0), targets.shape[0] - 1)]
        places[place, 0], places[place, 1] = target, min(place - last_seen[target], width + 1)
        last_seen[target] = place
    return places


cdef bint project(Projection projection, const Block* block, double* z) noexcept nogil:
    """Make every z finite: exact where the sum overflowed, and 0 for a bad row. Return if there is one."""
    cdef Py_ssize_t row
    cdef Stream nothing = Stream(0, 0)
    cdef bint has_bad_row = False
    for row in range(0 if projection.project(block, z, NULL, &nothing) else block.n_rows):
        if isfinite(z[row]):
            continue
        if row_is_finite(block, row):
            z[row] = projection.offset(block, row, 0, 0)
        else:
            z[row], has_bad_row = 0, True
    return has_bad_row


cdef void add_axis(
    Window window, double stride, Py_ssize_t n_rows, Workspace* work, Stream* streams
) noexcept nogil:
    """The Lemma: each unit of an axis adds one stride to the flat cell index."""
    cdef Py_ssize_t i, row, pitch = work.pitch
    cdef double* units = work.units
    if window.width == 0:
        return
    window.activate(n_rows, work.z, work.start, units, pitch, streams)
    for i in range(2, window.width):
        for row in range(n_rows):
            units[row] += units[i * pitch + row]
    for row in range(n_rows):
        work.flat_index[row] += stride * (work.start[row] + (units[row] + units[pitch + row]))


cdef inline void write_one_hot(
    Evaluator net, Py_ssize_t width, Workspace* work, Py_ssize_t n_rows, output_t* out
) noexcept nogil:
    cdef Py_ssize_t row, i, pitch = work.pitch, n_outputs = net.n_outputs
    cdef const Place* first_place = net.first_place()
    cdef const Place* places
    cdef const double* weights = work.units
    cdef double* sums = work.sums + width + 1
    cdef double total
    cdef bint repeats = net.repeats
    memset(out, 0, n_rows * n_outputs * sizeof(output_t))
    for row in range(n_rows):
        places = first_place + work.start[row]
        total = weights[row]
        out[places[0].target] = <output_t>total
        for i in range(1, width + 1):
            if not repeats:
                out[places[i].target] = <output_t>weights[i * pitch + row]
            elif output_t is double:
                out[places[i].target] += weights[i * pitch + row]
            else:
                # The same sum, kept in double beside the output, so that float32 is rounded only once.
                sums[i - 1] = total
                total = weights[i * pitch + row] + sums[i - places[i].back]
                out[places[i].target] = <float>total
        out += n_outputs


cdef void write_outputs(Evaluator net, Workspace* work, Py_ssize_t n_rows, output_t* out) noexcept nogil:
    cdef Py_ssize_t row, column
    if not net.one_hot:
        for row in range(n_rows):
            net.mix_codes(work, row)
            for column in range(net.n_outputs):
                out[row * net.n_outputs + column] = <output_t>work.sums[column]
    # The paper's scale nearly always gives one of these widths, and a constant lets the compiler unroll.
    elif net.output.width == 2:
        write_one_hot(net, 2, work, n_rows, out)
    elif net.output.width == 4:
        write_one_hot(net, 4, work, n_rows, out)
    else:
        write_one_hot(net, net.output.width, work, n_rows, out)


cdef void pick_classes(Evaluator net, Workspace* work, Py_ssize_t n_rows, ElementType type) noexcept nogil:
    cdef Py_ssize_t i, row
    cdef const Place* places = net.first_place()
    cdef const double* weights
    # One more than the place, if there is one, that outweighs all the others together.
    cdef double* heaviest = work.z
    cdef double number, majority = MAJORITY
    if not net.one_hot:
        for row in range(n_rows):
            work.picks[row] = nearest_code(net, work, row, type)
        return
    memset(heaviest, 0, n_rows * sizeof(double))
    for i in range(net.output.width + 1):
        weights, number = work.units + i * work.pitch, i + 1
        for row in range(n_rows):
            heaviest[row] += number if weights[row] > majority else 0
    for row in range(n_rows):
        if heaviest[row]:
            work.picks[row] = places[work.start[row] + <Py_ssize_t>heaviest[row] - 1].target
        else:
            work.picks[row] = largest_output(net, work, row, type)


cdef int32_t largest_output(Evaluator net, Workspace* work, Py_ssize_t row, ElementType type) noexcept nogil:
    """The first largest of what `write_one_hot` would write. A class's total only ever grows."""
    cdef Py_ssize_t i, width = net.output.width
    cdef const Place* places = net.first_place() + work.start[row]
    cdef double* sums = work.sums + width + 1
    cdef double total, most = 0
    cdef int32_t best = 0, wins
    for i in range(width + 1):
        sums[i] = work.units[i * work.pitch + row] + sums[i - places[i].back]
        total = <double><float>sums[i] if type == FLOAT32 else sums[i]
        # Without a branch, which rows in random order would mispredict.
        wins = (total > most) | ((total >= most) & (places[i].target < best))
        best ^= (best ^ places[i].target) & -wins
        most = max(most, total)
    return best


cdef int32_t nearest_code(Evaluator net, Workspace* work, Py_ssize_t row, ElementType type) noexcept nogil:
    cdef int32_t guess = net.mix_codes(work, row)
    cdef Py_ssize_t column
    for column in range(net.n_outputs if type == FLOAT32 else 0):
        work.sums[column] = <float>work.sums[column]
    return net.codebook.nearest(work.sums, guess)
