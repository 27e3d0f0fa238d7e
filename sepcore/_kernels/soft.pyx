"""Soft decisions: posterior probabilities, the most probable class, and log-likelihood ratios.

A call is a chain of stages. Each answers the rows for which its bound on the error is small enough. The rows
that the first leaves are collected, so that the later ones work on full vectors too.
"""

cimport cython
from cpython.buffer cimport PyBuffer_IsContiguous
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport PyObject
from libc.math cimport isinf
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcmp, memcpy, memmove, memset

from .axis cimport Locator, primitives_named
from .blocks cimport Job, row_is_finite, tuple_items
from .primitives cimport CACHE_LINE, FLOAT32, FLOAT64, INT8, Block, Primitives, Stream, element
from .soft_primitives cimport (
    DOUBLE_DEGREE, FLOAT_DEGREE, GROUP_BYTES, SEPCORE_COORDINATES, SEPCORE_DISTANCE, SEPCORE_FOLDS,
    SEPCORE_LINEAR, SEPCORE_MAXIMA, SEPCORE_MOST_PROBABLE, SEPCORE_NEAREST, SEPCORE_POSTERIORS,
    SEPCORE_QUADRATIC, SEPCORE_SUMS, SEPCORE_TABLES, SPARE_ROWS, Factor, Piece, StageTables, Work, soft_of,
)
from .source cimport Source, view_of

import numpy as np

PLACE_BYTES = GROUP_BYTES
TABLE_DEGREES = {np.dtype(np.float32): FLOAT_DEGREE, np.dtype(np.float64): DOUBLE_DEGREE}
cdef dict FORMS = {"linear": SEPCORE_LINEAR, "distance": SEPCORE_DISTANCE, "quadratic": SEPCORE_QUADRATIC}
cdef dict METHODS = {
    "levels": SEPCORE_COORDINATES, "nearest": SEPCORE_NEAREST, "posteriors": SEPCORE_POSTERIORS,
    "most probable": SEPCORE_MOST_PROBABLE, "folds": SEPCORE_FOLDS, "sums": SEPCORE_SUMS,
    "maxima": SEPCORE_MAXIMA, "tables": SEPCORE_TABLES,
}
# Of a lone factor that is not mirrored, sums need to know only one column.
cdef int32_t FIRST_COLUMN = 0
cdef object ndarray = np.ndarray, SINGLE = np.dtype(np.float32), DOUBLE = np.dtype(np.float64)

cdef enum:
    # A block has so many rows if they and their results are very short, half as many if they are short, and
    # otherwise one or two groups of floats.
    MOST_ROWS = 512
    VERY_SHORT_ROW = 4
    FEWEST_ROWS = GROUP_BYTES // 4
    SHORT_ROW = 16
    # The rows that wait for later stages take no more than this, and nor do their results.
    WAITING_BYTES = 1 << 18
    MOST_STAGES = 8
    # For so few rows, spreading their noise scales takes less time than the runner would.
    FEW_ROWS = 1 << 16
    # A larger bit map is remembered as booleans, which saves memory but is slower to compare.
    FEW_BITS = 1 << 17


class BadNoiseScale(ValueError):
    """Some row's is zero, negative or NaN."""


cdef const void* address(array) except? NULL:
    if array is None:
        return NULL
    cdef Py_buffer view = view_of(array)
    if not PyBuffer_IsContiguous(&view, b"C"):
        raise ValueError("a stage's arrays must be contiguous")
    return view.buf


@cython.final
cdef class Call:
    """A kernel and the arguments that chose it. The caller may change `bits` later, so this keeps a copy."""

    cdef readonly object kernel
    cdef object bits
    cdef tuple options
    cdef bint is_narrow

    def __init__(self, kernel, tuple options, bits, bint is_narrow):
        self.kernel, self.options, self.is_narrow = kernel, options, is_narrow
        self.bits = None if bits is None else bits.copy("K") if bits.size <= FEW_BITS else bits == 1

    cpdef bint is_for(self, tuple options, bits, bint is_narrow) except -1:
        cdef Py_ssize_t at
        for at in range(len(options)):
            given, known = options[at], self.options[at]
            if given is not known and not (type(given) is type(known) and given == known):
                return False
        if is_narrow != self.is_narrow or type(bits) is not type(self.bits):
            return False
        if bits is not None and bits.size > FEW_BITS:
            return np.array_equal(bits, self.bits)
        if bits is None or bits.dtype != self.bits.dtype or bits.shape != self.bits.shape:
            return bits is None
        cdef Py_buffer theirs = view_of(bits), ours = view_of(self.bits)
        if theirs.strides[0] != ours.strides[0] or theirs.strides[1] != ours.strides[1]:
            return bits.tobytes() == self.bits.tobytes()
        return memcmp(theirs.buf, ours.buf, ours.len) == 0


def repeat(tuple calls, tuple options, X, bits, noise, workers, out, nan_policy):
    """The result, if one of the calls was like this one and its kernel needs no runner. Otherwise None."""
    cdef Call call
    if type(X) is not ndarray:
        return None
    cdef bint is_narrow = X.dtype.char in "fF"
    for call in calls:
        if call.is_for(options, bits, is_narrow):
            break
    else:
        return None
    if noise is not None and type(noise) is not ndarray:
        if not isinstance(noise, (float, np.floating)):
            return None
        noise = np.asarray(noise)
    try:
        if noise is None or noise.dtype is SINGLE or noise.dtype is DOUBLE:
            result = call.kernel.repeat(X, workers, out, nan_policy, noise, True)
            if result is not None or noise is None:
                return result
            leading = X.shape[: max(X.ndim - 1, 1)]
            if noise.shape != leading and noise.ndim <= len(leading) and X.size <= FEW_ROWS:
                spread = np.empty(leading, noise.dtype)
                spread[...] = noise
                return call.kernel.repeat(X, workers, out, nan_policy, spread, True)
    except ValueError:
        # X does not fit, or the noise scales are bad or do not broadcast. The runner says why.
        pass


cdef class Stage:
    """The compiled form of `Scores` (_model/soft/scores.py), for one method."""

    cdef StageTables tables
    cdef readonly str name
    cdef object kept
    # How many groups of numbers it keeps at a time.
    cdef Py_ssize_t n_terms

    def __init__(
        self, str method, scores, Py_ssize_t n_columns=0, double tolerance=0, *, bint max_log=False,
        columns=None, sums=None, far_gains=(0, 0), bint adds_logarithms=False, bint has_priors=False,
        classes=None, runs=None, double lead=0, int32_t class_mask=0, int label_size=0,
        double largest_size=0, cells=None,
    ):
        cdef StageTables* own = &self.tables
        cdef Py_ssize_t at
        form, dtype, coordinates, bound, parts, whiteners, kinds = scores
        weights, origins, size_weights, own.least_size, own.has_long_rows = coordinates
        self.name = f"{method}, {form}, {dtype.type.__name__}"
        self.kept = scores, columns, sums, classes, runs, cells
        own.method, own.form, own.precise = METHODS[method], FORMS[form], dtype.itemsize == 8
        own.n_columns, own.tolerance, own.max_log = n_columns, tolerance, max_log
        own.adds_logarithms, own.has_priors, own.largest_size = adds_logarithms, has_priors, largest_size
        own.lead, own.class_mask, own.label_size = lead, class_mask, label_size
        own.runs = <int32_t*>address(sums.runs if sums else runs)
        own.n_dims = len(size_weights if weights is None else weights)
        own.weights, own.origins = <double*>address(weights), <double*>address(origins)
        own.size_weights = <double*>address(size_weights)
        own.root_error, own.gain_error, own.depth_error, own.error, own.shallowest = bound
        own.n_factors, own.n_pieces = len(parts), len(cells.pieces) if cells else 0
        own.factors = <Factor*>PyMem_Calloc(own.n_factors, sizeof(Factor))
        own.pieces = <Piece*>PyMem_Calloc(own.n_pieces, sizeof(Piece))
        if own.factors == NULL or own.pieces == NULL:
            raise MemoryError()
        cdef Factor* factor = <Factor*>own.factors
        for at in range(own.n_factors):
            factor.parameters, factor.n_components = address(parts[at]), len(parts[at])
            factor.n_dims = parts[at].shape[1] - 1
            factor.whiteners, factor.kinds = address(whiteners), <int32_t*>address(kinds)
            factor.classes, self.n_terms = <int32_t*>address(classes), max(self.n_terms, factor.n_components)
            if columns:
                factor.n_bits, factor.columns = len(columns[at][0]), <int32_t*>address(columns[at][0])
                factor.n_odd = columns[at][1]
            else:
                factor.columns = &FIRST_COLUMN
            factor += 1
        if sums:
            own.n_places, own.n_steps = sums.n_places, len(sums.steps)
            own.steps = <int32_t*>address(sums.steps)
            own.sides = <int32_t*>address(sums.sides)
            own.far_gains[0], own.far_gains[1] = far_gains
            self.n_terms = own.n_places * (1 if max_log else 2)
        if cells:
            own.piece_width, own.has_gaps = cells.width, cells.has_gaps
            own.reaches = <double*>address(cells.reaches)
            for at, (first_column, dim, cell_zero, shift) in enumerate(cells.pieces):
                start = <const char*>address(cell_zero) - <int>shift
                (<Piece*>own.pieces)[at] = Piece(start, dim, first_column)

    def __dealloc__(self):
        PyMem_Free(<void*>self.tables.factors)
        PyMem_Free(<void*>self.tables.pieces)

    cdef Py_ssize_t answer(
        self, const Primitives* primitives, const Block* block, const Work* work, char* out, Stream* streams
    ) noexcept nogil:
        return soft_of(primitives).answer(&self.tables, block, work, out, streams)


@cython.final
cdef class Levels(Stage):
    """The most probable point of a grid, from the cuts along each axis. `winners` has the class of each cell.

    A row within ``size * relative + absolute`` of a cut is unsure.
    """

    cdef tuple owned
    cdef PyObject** locators
    cdef const int32_t* shape
    cdef const int32_t* winners
    cdef double relative, absolute

    def __init__(self, scores, tuple locators, winners, double relative, double absolute):
        Stage.__init__(self, "levels", scores)
        self.owned = locators, winners, np.array(winners.shape, np.int32)
        self.locators, self.relative, self.absolute = tuple_items(locators), relative, absolute
        self.winners, self.shape = <int32_t*>address(winners), <int32_t*>address(self.owned[2])

    cdef Py_ssize_t answer(
        self, const Primitives* primitives, const Block* block, const Work* work, char* out, Stream* streams
    ) noexcept nogil:
        cdef int32_t* cells = work.picks
        cdef int32_t* ranks = work.unsure
        cdef Py_ssize_t axis, row, n_rows = block.n_rows, n_unsure = 0
        cdef int32_t n_levels
        cdef bint any_unsure = False
        soft_of(primitives).answer(&self.tables, block, work, out, streams)
        for axis in range(self.tables.n_dims):
            any_unsure |= primitives.decide.locate(
                &(<Locator>self.locators[axis]).tables, n_rows, <double*>work.z + axis * work.pitch,
                <double*>work.size, self.relative, self.absolute, ranks if axis else cells,
            )
            n_levels = self.shape[axis]
            for row in range(n_rows if axis else 0):
                cells[row] = -1 if (cells[row] | ranks[row]) < 0 else cells[row] * n_levels + ranks[row]
        for row in range(n_rows if any_unsure else 0):
            if cells[row] < 0:
                work.unsure[n_unsure], cells[row] = row, 0
                n_unsure += 1
        for row in range(n_rows):
            cells[row] = self.winners[cells[row]]
        return n_unsure


@cython.final
cdef class SoftJob(Job):
    """``chain.stage(i)`` gives the stages, and then None. ``chain.exactly`` answers what they leave.

    With no `n_columns` the results are labels. The side input, if any, is each row's noise scale, and `prior`
    is the result where that is infinite.
    """

    cdef object chain, scratch, error
    cdef readonly list stages
    cdef PyObject* loaded[MOST_STAGES]
    cdef Py_ssize_t n_given[MOST_STAGES]
    cdef Work work
    cdef Py_ssize_t n_columns, first_bad_row
    cdef const char* prior
    cdef bint has_noise, has_failed, has_bad_noise
    # Each waiting row is its noise scale and then its features, as doubles.
    cdef double* waiting
    cdef char** targets
    cdef char* results
    cdef Py_ssize_t n_waiting, most_waiting

    def __init__(self, chain, X):
        cdef Py_ssize_t d = chain.n_features, r = chain.n_dims, b = chain.n_columns
        cdef Py_ssize_t size = chain.dtype.itemsize
        self.take_rows(X, d, 1, primitives_named(chain.backend))
        self.chain, self.stages, self.n_columns, self.work.scale = chain, [], b, chain.scale
        self.has_noise, self.prior = chain.prior is not None, <const char*>address(chain.prior)
        self.work.out_type = FLOAT64 if size == 8 else FLOAT32 if size == 4 else INT8
        self.load(0)
        cdef const StageTables* first = &(<Stage>self.loaded[0]).tables
        if max(d, b) <= SHORT_ROW:
            self.block_rows = MOST_ROWS // (1 if d + b <= VERY_SHORT_ROW else 2)
        else:
            self.block_rows = FEWEST_ROWS * (1 if b > SHORT_ROW else 2)
        cdef Py_ssize_t pitch = self.block_rows + SPARE_ROWS, in_rows = b
        # There may be very many classes, whose posteriors are doubles and go straight to their place.
        if first.method == SEPCORE_POSTERIORS and b > SHORT_ROW:
            pitch = self.block_rows = GROUP_BYTES // 8
            in_rows = 0
        self.work.pitch = pitch
        self.work.x = self.allocate(8 * pitch * (3 * r + 4))
        self.work.z = <double*>self.work.x + pitch * r
        self.work.size = <double*>self.work.z + pitch * (2 * r + 1)
        self.work.gain = <double*>self.work.size + pitch
        self.work.picks = <int32_t*>(<double*>self.work.gain + pitch)
        self.work.unsure = self.work.picks + pitch
        self.work.values = self.allocate(8 * pitch * (b + 4))
        self.work.rows = self.allocate(8 * pitch * (in_rows + 4))
        self.most_waiting = max(min(WAITING_BYTES // max(8 * d, size * b, size), self.block_rows), 1)
        self.waiting = <double*>self.allocate(8 * (d + 1) * self.most_waiting)
        self.targets = <char**>self.allocate(sizeof(char*) * self.most_waiting)

    @property
    def rows_given(self):
        """How many rows have reached each stage, by its name."""
        names = [stage.name for stage in self.stages] + ["exact"]
        return {name: self.n_given[at] for at, name in enumerate(names) if self.n_given[at]}

    cdef bint load(self, Py_ssize_t at) except -1:
        """Whether there is such a stage. Each is made when a row first needs it."""
        cdef Stage stage = self.chain.stage(at)
        if stage is None:
            return False
        if self.scratch is None or len(self.scratch) < stage.n_terms * GROUP_BYTES + CACHE_LINE:
            self.scratch = None
            self.scratch = np.empty(stage.n_terms * GROUP_BYTES + CACHE_LINE, np.uint8)
            self.work.scratch = <void*>((<uintptr_t>address(self.scratch) | (CACHE_LINE - 1)) + 1)
        self.stages.append(stage)
        self.loaded[at] = <PyObject*>stage
        return True

    cdef Py_ssize_t run(self, const Source* source, char* results) except -2:
        """A row that is not looked at is not bad, so this job finds and discards the bad rows itself."""
        if self.has_noise and source.side == NULL:
            raise ValueError("the rows lack their noise scales")
        if self.results == NULL:
            self.results = <char*>self.allocate(self.row_bytes * self.most_waiting)
        self.first_bad_row, self.n_waiting, self.has_failed, self.has_bad_noise = -1, 0, False, False
        Job.run(self, source, results)
        if self.n_waiting:
            with nogil:
                self.answer_waiting()
        if self.has_failed:
            error, self.error = self.error, None
            raise error
        if self.has_bad_noise:
            raise BadNoiseScale
        return self.first_bad_row

    cdef bint compute(self, const Block* block, char* out) noexcept nogil:
        cdef int32_t unsure[MOST_ROWS]
        cdef Py_ssize_t at, row, feature, d = block.n_features
        cdef Block noise = Block(
            self.side, block.n_rows, 1, self.side_stride, self.side_item_size,
            FLOAT32 if self.side_item_size == 4 else FLOAT64,
        )
        cdef double scale
        if not self.has_noise:
            noise.data = NULL
        # A block's first pass writes all over its results, so the next block's are fetched instead.
        self.streams[1].next += block.n_rows * self.row_bytes
        cdef Py_ssize_t n_unsure = self.answer(0, block, &noise, out, self.streams)
        memcpy(unsure, self.work.unsure, n_unsure * sizeof(int32_t))
        for at in range(n_unsure):
            row = unsure[at]
            scale = element(&noise, row, 0) if self.has_noise else 1
            if not scale > 0:
                self.has_bad_noise = True
            elif isinf(scale):
                memcpy(out + row * self.row_bytes, self.prior, self.row_bytes)
            elif not row_is_finite(block, row):
                self.discard(row, out)
                self.first_bad_row = self.first_row + row if self.first_bad_row < 0 else self.first_bad_row
            else:
                self.waiting[self.n_waiting * (d + 1)] = scale
                for feature in range(d):
                    self.waiting[self.n_waiting * (d + 1) + 1 + feature] = element(block, row, feature)
                self.targets[self.n_waiting] = out + row * self.row_bytes
                self.n_waiting += 1
                if self.n_waiting == self.most_waiting:
                    self.answer_waiting()
        return False

    cdef Py_ssize_t answer(
        self, Py_ssize_t at, const Block* block, const Block* noise, char* out, Stream* streams
    ) noexcept nogil:
        self.work.noise = noise[0]
        self.n_given[at] += block.n_rows
        cdef PyObject* stage = self.loaded[at]
        cdef Py_ssize_t n_unsure = (<Stage>stage).answer(self.primitives, block, &self.work, out, streams)
        if not (self.n_columns or (<Stage>stage).tables.label_size):
            self.write_labels(self.work.picks, block.n_rows, out)
        return n_unsure

    cdef void answer_waiting(self) noexcept nogil:
        cdef Py_ssize_t row, at = 1, n_left, d = self.rows.n_features, stride = 8 * (d + 1)
        cdef Block rows = Block(<char*>(self.waiting + 1), self.n_waiting, d, stride, 8, FLOAT64)
        cdef Block noise = Block(<char*>(self.waiting if self.has_noise else NULL), 0, 1, stride, 8, FLOAT64)
        cdef Stream nothing[2]
        memset(nothing, 0, sizeof(nothing))
        self.n_waiting = 0
        while rows.n_rows and not self.has_failed:
            n_left, noise.n_rows = 0, rows.n_rows
            if self.loaded[at] != NULL or self.load_or_answer(at, rows.n_rows):
                n_left = self.answer(at, &rows, &noise, self.results, nothing)
            for row in range(rows.n_rows):
                memcpy(self.targets[row], self.results + row * self.row_bytes, self.row_bytes)
            for row in range(n_left):
                self.targets[row] = self.targets[self.work.unsure[row]]
                memmove(self.waiting + row * (d + 1), self.waiting + self.work.unsure[row] * (d + 1), stride)
            rows.n_rows, at = n_left, at + 1

    cdef bint load_or_answer(self, Py_ssize_t at, Py_ssize_t n_rows) noexcept with gil:
        """Return whether there is a further stage. If not, put the exact answers into `results`."""
        try:
            if self.load(at):
                return True
            self.n_given[at] += n_rows
            rows = np.frombuffer((<char*>self.waiting)[: 8 * (self.rows.n_features + 1) * n_rows])
            answers = self.chain.exactly(rows.reshape(n_rows, -1))
            if self.n_columns:
                memcpy(self.results, address(answers), n_rows * self.row_bytes)
            else:
                self.write_labels(<const int32_t*>address(answers), n_rows, self.results)
        except BaseException as error:
            self.error, self.has_failed = error, True
        return False
