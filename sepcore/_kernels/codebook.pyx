"""Nearest codes in max-norm, by a k-d tree. The core cannot use SciPy's, and a row loop could not call it."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

import numpy as np

cdef Py_ssize_t LEAF_CODES = 8
# How many of a node's codes are looked at to choose the column that splits it.
cdef Py_ssize_t SAMPLE_CODES = 16


@cython.final
cdef class Codebook:
    """A complete tree: node i has children 2i + 1 and 2i + 2, each with half of its stretch of `order`."""

    def __init__(self, codes):
        n_codes = len(codes)
        depth = ((n_codes - 1) // LEAF_CODES).bit_length()
        # Some codes stand twice, so that all leaves are of one size.
        order = np.resize(np.arange(n_codes, dtype=np.int32), ((n_codes - 1 >> depth) + 1) << depth)
        rng = np.random.default_rng(0) if depth else None
        levels = [(np.empty(0, np.int32), np.empty(0), np.empty(0))]
        for level in range(depth):
            nodes = order.reshape(1 << level, -1)
            half = nodes.shape[1] // 2
            sample = codes[nodes[:, rng.permutation(2 * half)[:SAMPLE_CODES]]]
            columns = np.abs(sample - sample.mean(axis=1, keepdims=True)).sum(axis=1).argmax(axis=1)
            values = codes[nodes, columns[:, None]]
            split = values.argpartition(half, axis=1)
            order, values = np.take_along_axis(nodes, split, 1).ravel(), np.take_along_axis(values, split, 1)
            levels.append((columns.astype(np.int32), values[:, :half].max(axis=1), values[:, half].copy()))
        self.codes, self.order = codes, order
        self.columns, self.left_most, self.right_least = map(np.concatenate, zip(*levels))

    def closest_pair(self):
        """Return the least distance between two codes, inf if there is only one, and their positions."""
        cdef Search search = Search(NULL, INFINITY, -1, -1)
        cdef int32_t code, first = 0, second = 0
        # Two distinct codes differ by at least a column's least step. Lattices reach that at once.
        cdef double floor = least_step(np.asarray(self.codes))
        for code in self.order:
            PyErr_CheckSignals()
            search.point, search.excluded, search.nearest = &self.codes[code, 0], code, -1
            self.visit(&search, 0, 0, self.order.shape[0])
            if search.nearest >= 0:
                first, second = min(code, search.nearest), max(code, search.nearest)
                if search.distance <= floor:
                    break
        self.least_distance = search.distance
        return search.distance, first, second

    cdef double distance(self, const double* point, Py_ssize_t code, double enough) noexcept nogil:
        """The distance, or anything above `enough` if it is."""
        cdef Py_ssize_t column
        cdef double largest = 0
        for column in range(self.codes.shape[1]):
            largest = max(largest, fabs(point[column] - self.codes[code, column]))
            if largest > enough:
                break
        return largest

    cdef void visit(self, Search* search, Py_ssize_t node, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i, side, half = size // 2
        cdef int32_t code
        cdef double distance
        cdef double gaps[2]
        if node >= self.columns.shape[0]:
            for i in range(start, start + size):
                code = self.order[i]
                distance = self.distance(search.point, code, search.distance)
                if code != search.excluded and (
                    distance < search.distance or (distance == search.distance and code < search.nearest)
                ):
                    search.distance, search.nearest = distance, code
            return
        gaps[0] = search.point[self.columns[node]] - self.left_most[node]
        gaps[1] = self.right_least[node] - search.point[self.columns[node]]
        for i in range(2):
            side = i ^ (gaps[1] < gaps[0])
            if gaps[side] <= search.distance:
                self.visit(search, 2 * node + 1 + side, start + side * half, half)

    cdef int32_t nearest(self, const double* point, int32_t guess) noexcept nogil:
        """The first of the nearest codes. On the support the `guess` is too near to have a rival."""
        cdef Search search = Search(point, self.distance(point, guess, INFINITY), guess, -1)
        if not search.distance < 0.499 * self.least_distance:
            self.visit(&search, 0, 0, self.order.shape[0])
        return search.nearest


def least_step(codes):
    """The least non-zero difference within a column, or 0 if two codes are equal."""
    rows = (codes + 0.0).view(f"V{codes[0].nbytes}")
    if len(np.unique(rows)) < len(codes):
        return 0
    steps = np.diff(np.sort(codes, axis=0), axis=0)
    return steps.min(initial=INFINITY, where=steps > 0)
