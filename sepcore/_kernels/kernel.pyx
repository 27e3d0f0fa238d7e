"""A row-wise call of one model. It keeps its last job, so that a call like the last sets nothing up."""

cimport cython
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from .blocks cimport Job
from .mode cimport mode_is_default
from .primitives cimport element_size
from .source cimport Source, read_rows, read_side, source_of, view_of

import numpy as np

# Work is counted in numbers touched. A chunk takes a few milliseconds: short enough for Ctrl-C, even if
# every row needs exact arithmetic, and long enough that threads seldom meet on a page or on the GIL.
CHUNK_WORK = 2**22
LEAST_WORK_PER_THREAD = 2**19

cdef Py_ssize_t chunk_work = CHUNK_WORK, work_for_two_threads = 2 * LEAST_WORK_PER_THREAD
cdef object ndarray = np.ndarray, empty = np.empty


@cython.final
cdef class Kernel:
    """Runs jobs from ``make_job(X)``. A row gives `shape` values of `dtype`, and a bad one copies of `fill`.

    A job picks among `labels`, if it has any. If `totals` is true, `shape` is that of counts over all rows.
    """

    cdef object make_job, labels
    cdef bytes fill
    cdef readonly object dtype
    cdef readonly tuple shape
    cdef readonly Py_ssize_t row_work
    cdef bint totals
    cdef Py_ssize_t n_bytes
    # A call takes this out while it runs, so a call in another thread makes a job of its own.
    cdef Job spare

    def __init__(self, make_job, dtype, tuple shape, row_work, bytes fill, labels=None, bint totals=False):
        self.make_job, self.dtype, self.shape, self.row_work = make_job, dtype, shape, row_work
        self.fill, self.labels, self.totals, self.n_bytes = fill, labels, totals, dtype.itemsize
        for length in shape:
            self.n_bytes *= length

    def __call__(self, X, out, side=None):
        """Fill the contiguous `out`, or add to it, and return the first row that is not finite, or -1.

        X is an array of rows or `Columns`. `side` has a number for each row, for the job to read.
        """
        cdef Source source = source_of(X)
        cdef Py_buffer target = view_of(out)
        cdef Job job = self.take_spare()
        if target.len != self.n_bytes * (1 if self.totals else source.rows.n_rows):
            raise ValueError("the output does not fit the kernel")
        if side is not None and not read_side(side, &source):
            raise ValueError("the side input does not fit the rows")
        if job is None or not job.serves(&source.rows):
            job = self.new_job(X)
        return self.run(job, &source, X, out, side, <char*>target.buf)

    def repeat(self, X, workers, out, nan_policy, side=None, bint may_set_up=False):
        """The whole result, if this call is as plain as can be and suits the last job. Otherwise None.

        The runner then takes it from the start, so every message and every conversion stays there.
        With `may_set_up` a new job will do, and rows that do not fit it raise a ValueError.
        """
        cdef Source source
        cdef Py_buffer given, target
        cdef Py_ssize_t n_leading
        cdef Job job
        if type(X) is not ndarray or (nan_policy != "raise" and nan_policy != "propagate"):
            return None
        if not (workers is None or (type(workers) is int and workers > 0)) or not mode_is_default():
            return None
        n_leading = read_rows(X, &given, &source)
        if n_leading < 0 or not source.rows.n_rows:
            return None
        if source.rows.n_rows > (chunk_work if workers == 1 else work_for_two_threads) // self.row_work:
            return None
        if side is not None and not (
            type(side) is ndarray and side.shape == X.shape[:n_leading] and read_side(side, &source)
        ):
            return None
        if self.totals:
            n_leading = 0
        if out is None:
            out = empty(X.shape[:n_leading] + self.shape, self.dtype)
        elif type(out) is not ndarray or not (out.dtype is self.dtype or out.dtype == self.dtype):
            return None
        target = view_of(out)
        if not self.fits(&target, &given, n_leading) or overlaps(&target, &source):
            return None
        job = self.take_spare()
        if job is None or not job.serves(&source.rows):
            if not may_set_up:
                return None
            job = self.new_job(X)
        if self.totals:
            memset(target.buf, 0, target.len)
        all_finite = self.run(job, &source, X, out, side, <char*>target.buf) < 0
        return out if all_finite or nan_policy == "propagate" else None

    cdef bint fits(self, const Py_buffer* target, const Py_buffer* given, Py_ssize_t n_leading) except -1:
        """Whether `target` is writable, contiguous and aligned, with the shape of the result."""
        cdef Py_ssize_t axis, length, stride = target.itemsize
        if target.readonly or target.ndim != n_leading + len(self.shape):
            return False
        for axis in reversed(range(target.ndim)):
            length = given.shape[axis] if axis < n_leading else self.shape[axis - n_leading]
            if target.shape[axis] != length or (length > 1 and target.strides[axis] != stride):
                return False
            stride *= length
        return <uintptr_t>target.buf % min(target.itemsize & -target.itemsize, 8) == 0

    cdef Job new_job(self, X):
        cdef Job job = self.make_job(X)
        job.open(0 if self.totals else self.n_bytes, self.fill, self.labels)
        return job

    cdef Job take_spare(self):
        with cython.critical_section(self):
            job, self.spare = self.spare, None
        return job

    cdef Py_ssize_t run(self, Job job, const Source* source, X, out, side, char* results) except -2:
        cdef Py_ssize_t first_bad_row = job.run(source, results)
        if job.has_left_rows:
            job.answer_left_rows(X, out, side)
        with cython.critical_section(self):
            self.spare = job
        return first_bad_row


cdef bint overlaps(const Py_buffer* target, const Source* source) noexcept:
    """Whether the span of memory that holds the rows, or their side input, meets `target`."""
    cdef Py_ssize_t down = (source.rows.n_rows - 1) * source.rows.row_stride
    cdef Py_ssize_t across = (source.rows.n_features - 1) * source.rows.feature_stride
    cdef Py_ssize_t beside = (source.rows.n_rows - 1) * source.side_stride
    return meets(target, source.rows.data, down, across, element_size(source.rows.type)) or (
        source.side != NULL and meets(target, source.side, beside, 0, source.side_item_size)
    )


cdef bint meets(
    const Py_buffer* target, const char* start, Py_ssize_t down, Py_ssize_t across, Py_ssize_t item_size
) noexcept:
    cdef uintptr_t low = <uintptr_t>start + min(down, 0) + min(across, 0)
    cdef uintptr_t high = <uintptr_t>start + max(down, 0) + max(across, 0) + item_size
    return low < <uintptr_t>target.buf + target.len and <uintptr_t>target.buf < high
