"""Describes arrays and the columns of tables to the kernels, where they lie. The caller keeps them alive."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uintptr_t

from .primitives cimport (
    CACHE_LINE, FLOAT32, FLOAT64, INT8, INT16, UINT8, UINT16, Block, ElementType, element_size,
)

import numpy as np

# The kernels read these, and complex numbers as two features each.
cdef dict ELEMENT_TYPES = dict(
    zip(map(np.dtype, "fdbBhHFD"), [FLOAT32, FLOAT64, INT8, UINT8, INT16, UINT16, FLOAT32, FLOAT64])
)
KERNEL_DTYPES = frozenset([dtype for dtype in ELEMENT_TYPES if dtype.kind != "c"])
# A block of gathered columns stays in the first-level cache, unless that leaves a column too few lines.
cdef Py_ssize_t GATHERED_BYTES = 16384, FEWEST_GATHERED_LINES = 4


@cython.final
cdef class Columns:
    """Rows whose features are equally long, contiguous arrays of one of `KERNEL_DTYPES`."""

    cdef list arrays
    cdef const uintptr_t[::1] starts
    cdef readonly object dtype
    cdef readonly tuple shape

    def __init__(self, list arrays):
        self.arrays, self.dtype, self.shape = arrays, arrays[0].dtype, (len(arrays[0]), len(arrays))
        for array in arrays:
            if array.dtype != self.dtype or array.shape != self.shape[:1] or not array.flags.c_contiguous:
                raise ValueError("the columns differ, or are not contiguous")
        self.starts = np.array([<uintptr_t>view_of(array).buf for array in arrays], np.uintp)

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, rows):
        """A copy of some rows."""
        return np.stack([array[rows] for array in self.arrays], axis=-1)


cdef Py_buffer view_of(array) except *:
    """NumPy keeps the view's shape and strides for as long as the array lives."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    PyBuffer_Release(&view)
    return view


cdef Source source_of(X) except *:
    """X is `Columns`, or an array of rows that `read_rows` takes. It has at least one row."""
    cdef Source source
    cdef Py_buffer view
    cdef Py_ssize_t lines
    cdef ElementType element_type
    if type(X) is Columns:
        element_type, (n_rows, n_features) = ELEMENT_TYPES[X.dtype], X.shape
        # One line more, so that the columns do not compete for the same places in the cache.
        lines = max(GATHERED_BYTES // CACHE_LINE // n_features, FEWEST_GATHERED_LINES) | 1
        source = Source(
            Block(NULL, n_rows, n_features, element_size(element_type), lines * CACHE_LINE, element_type),
            <const char* const*>&(<Columns>X).starts[0], NULL, 0, 0,
        )
    elif read_rows(X, &view, &source) < 0:
        raise ValueError("the kernels cannot read these rows where they lie")
    if not source.rows.n_rows:
        raise ValueError("there are no rows")
    return source


cdef Py_ssize_t read_rows(X, Py_buffer* view, Source* source) except -2:
    """Return how many of the array's axes count rows, or -1 if it is no `Block`."""
    found = ELEMENT_TYPES.get(X.dtype)
    if found is None:
        return -1
    view[0] = view_of(X)
    cdef Block rows = Block(<const char*>view.buf, 0, 0, 0, 0, found)
    cdef Py_ssize_t item = element_size(rows.type), n_leading = view.ndim - (view.ndim > 1)
    cdef Py_ssize_t width = view.shape[n_leading] if view.ndim > 1 else 1
    if not view.ndim or not width or not evenly_spaced(view, n_leading, &rows.row_stride):
        return -1
    rows.n_rows, rows.n_features = view.len // view.itemsize // width, width * view.itemsize // item
    rows.feature_stride = item
    if width > 1 and view.strides[n_leading] != view.itemsize:
        if view.itemsize != item:
            return -1
        rows.feature_stride = view.strides[n_leading]
    if rows.n_rows == 1:
        rows.row_stride = rows.n_features * rows.feature_stride
    source[0] = Source(rows, NULL, NULL, 0, 0)
    return -1 if (<Py_ssize_t>view.buf | rows.row_stride | rows.feature_stride) & (item - 1) else n_leading


cdef bint read_side(side, Source* source) except -1:
    """Add an array with one number for each of the source's rows. Return whether it is one."""
    cdef Py_buffer view = view_of(side)
    source.side, source.side_item_size = <const char*>view.buf, view.itemsize
    return (
        view.len == source.rows.n_rows * view.itemsize
        and evenly_spaced(&view, view.ndim, &source.side_stride)
        and not (<Py_ssize_t>view.buf | source.side_stride) & (view.itemsize - 1)
    )


cdef bint evenly_spaced(const Py_buffer* view, Py_ssize_t n_axes, Py_ssize_t* stride) noexcept:
    """Whether one stride steps through all of the first axes, in C order."""
    cdef Py_ssize_t axis, count = 1
    stride[0] = 0
    for axis in reversed(range(n_axes)):
        if view.shape[axis] > 1:
            if count == 1:
                stride[0] = view.strides[axis]
            elif view.strides[axis] != count * stride[0]:
                return False
            count *= view.shape[axis]
    return True
