"""Definitions 1 and 2: slabs or grid cells along a few projections, with a margin."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import FLOAT64, FloatArray, frozen
from sepcore._base.labels import as_labels, index_classes, short_list
from sepcore._base.limits import MAX_CELLS, MAX_LABEL_BYTES, check_limit
from sepcore._base.once import cached_property
from sepcore._base.pickles import public
from sepcore._kernels.backend import backend
from sepcore._kernels.cells import Cells
from sepcore._kernels.edges import BYTE_RANKS
from sepcore._kernels.kernel import Kernel
from sepcore._kernels.mode import DefaultMode
from sepcore._model.base import INT32, INT64, NO_POSITION, Decision, Model
from sepcore._model.features import REMEMBERED, as_features
from sepcore._model.geometry import as_boundaries, as_class_costs, as_margin, as_projections
from sepcore._runner.run import NanPolicy, run_counts


@public()
class Partition(Model):
    """Labelled cells, cut by boundaries along one or more projections.

    Along a projection ``a``, a row ``x`` lies in interval ``i`` if ``b[i] <= a·x < b[i + 1]``; the first and
    last intervals extend for ever. The *support* is every ``x`` with
    ``b[i] + margin < a·x < b[i + 1] - margin`` for some ``i``, along every projection.

    `predict` gives a row the label of its cell. It is exact, as are `count` and `confusion`.

    A partition is immutable, picklable and comparable with ``==``.

    Parameters
    ----------
    projections : array_like of shape (d,) or (n, d)
        Non-zero directions, stored as given. They need not be unit vectors, orthogonal or independent.
    boundaries : sequence of k + 1 numbers, or n such sequences
        Increasing. The first may be ``-inf`` and the last ``inf``.
    labels : array_like of shape (k_1, ..., k_n)
        The label of each cell: integers, strings or booleans. Labels may repeat.
    margin : float or array_like of shape (n,)
        Positive, in the units of ``a·x``. Every interval must be wider than twice its margin.
    classes : array_like, optional
        Sorted and distinct; may include labels that no cell has. By default, the labels that occur.
    feature_names : sequence of d str, optional
        If given, the columns of a table are matched by name.
    feature_range : array_like of shape (d, 2), optional
        Each feature's least and greatest training value. Exports prove their precision for twice this range.
    units : sequence of d str or None, optional
        Input that states other units is refused.
    class_costs : array_like of shape (c,), optional
        What an error on a row of each class costs, which `refit` keeps. Equal by default.

    Attributes
    ----------
    projections : ndarray of shape (n, d)
    boundaries : tuple of n ndarrays
    labels : ndarray of shape (k_1, ..., k_n)
    margin : ndarray of shape (n,)
    shape : tuple of n int
    classes : ndarray of shape (c,)
    feature_names : tuple of d str, or None
    feature_range : ndarray of shape (d, 2), or None
    units : tuple of d str or None, or None
    class_costs : ndarray of shape (c,), or None

    Examples
    --------
    >>> p = Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], margin=0.1)
    >>> p.predict([0.5, 1.0, 7.0]).tolist()
    ['A', 'B', 'C']
    """

    projections: FloatArray
    boundaries: tuple[FloatArray, ...]
    labels: NDArray[Any]
    margin: FloatArray
    shape: tuple[int, ...]
    classes: NDArray[Any]
    class_costs: FloatArray | None
    # The position in `classes` of each cell's label, flat.
    _cell_classes: NDArray[np.int32]

    def __init__(
        self,
        projections: ArrayLike,
        boundaries: ArrayLike | Iterable[ArrayLike],
        labels: ArrayLike,
        margin: ArrayLike,
        *,
        classes: ArrayLike | None = None,
        feature_names: Iterable[str] | None = None,
        feature_range: ArrayLike | None = None,
        units: Iterable[str | None] | None = None,
        class_costs: ArrayLike | None = None,
    ) -> None:
        with DefaultMode():
            projections = as_projections(projections)
            margin = as_margin(margin, len(projections))
            boundaries = as_boundaries(boundaries, margin)
        shape = tuple(len(axis) - 1 for axis in boundaries)
        check_limit(getattr(labels, "size", 0), MAX_CELLS, "cells")
        labels = as_labels(labels, "labels")
        if labels.shape != shape:
            raise ValueError(f"labels has shape {labels.shape}; expected {shape}, one label per cell")
        check_limit(labels.nbytes, MAX_LABEL_BYTES, "bytes of labels")
        classes, positions = index_classes(labels, classes)
        self._set(
            projections=projections,
            boundaries=boundaries,
            labels=frozen(labels.copy()),
            margin=margin,
            shape=shape,
            classes=frozen(classes),
            class_costs=as_class_costs(class_costs, len(classes)),
            _cell_classes=frozen(positions),
            **as_features(projections.shape[1], feature_names, feature_range, units),
        )

    def assign(
        self,
        X: Any,
        *,
        workers: int | None = None,
        out: NDArray[np.int32] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[np.int32]:
        """Find the cell of each row, exactly as real arithmetic on the given floats would.

        Parameters
        ----------
        X : array_like of shape (N, d)
            Or (..., d): the result then has those leading axes in place of N.
            Any real dtype and layout. Also shape (N,) if d = 1, or a pandas, Polars or Arrow table. A
            complex column is two features: its real and its imaginary part.
        workers : int, optional
            The most threads to use. By default, all cores that the affinity and ``OMP_NUM_THREADS`` allow.
        out : ndarray, optional
            Where to write; it has the result's shape and dtype, and does not overlap X.
        nan_policy : {"raise", "propagate"}
            A row with NaN or infinity raises a ValueError, or gets -1.

        Returns
        -------
        ndarray of int32, shape (N,)
            The flat cell index, in C order.

        Examples
        --------
        >>> p = Partition([0.5] * 4, [-1, 0.75, 2], [0, 1], margin=0.1)
        >>> p.assign([[1e16, 1, -1e16, 1]]).tolist()  # a·x is exactly 1
        [1]
        """
        return self._run(Partition._assigning, X, workers, out, nan_policy)

    def contains(
        self,
        X: Any,
        *,
        workers: int | None = None,
        out: NDArray[np.bool_] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[np.bool_]:
        """Tell which rows lie in the support, where the theorems apply. Exact. Arguments as for `assign`.

        Returns
        -------
        ndarray of bool, shape (N,)
            False for a row with NaN or infinity under ``nan_policy="propagate"``.

        Examples
        --------
        >>> p = Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1)
        >>> p.contains([0.5, 0.95, 7.0]).tolist()
        [True, False, False]
        """
        return self._run(Partition._containing, X, workers, out, nan_policy)

    def clearance(
        self,
        X: Any,
        *,
        workers: int | None = None,
        out: FloatArray | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> FloatArray:
        """Measure the Euclidean distance to the nearest inner boundary. Arguments as for `assign`.

        It is never overestimated, so no smaller change of a row alters its label.

        Returns
        -------
        ndarray of float64, shape (N,)
            ``inf`` if there is no inner boundary. NaN for a row with NaN or infinity under
            ``nan_policy="propagate"``.

        Examples
        --------
        >>> p = Partition([3.0, 4.0], [-np.inf, 0, np.inf], ["A", "B"], margin=0.1)
        >>> p.clearance([[3.0, 4.0]]).round(9).tolist()
        [5.0]
        """
        return self._run(Partition._measuring, X, workers, out, nan_policy)

    def count(
        self,
        X: Any,
        *,
        by: Literal["cell", "class"] = "cell",
        workers: int | None = None,
        out: NDArray[np.int64] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[np.int64]:
        """Count the rows in each cell, or of each class. Exact, and with no memory for each row.

        The other arguments are those of `assign`. `out` is overwritten, not added to.

        Parameters
        ----------
        by : {"cell", "class"}

        Returns
        -------
        ndarray of int64, of shape `shape` or (c,)
            A row with NaN or infinity is not counted under ``nan_policy="propagate"``.

        Examples
        --------
        >>> p = Partition([1.0], [0, 1, 2, 3], ["A", "B", "A"], margin=0.1)
        >>> p.count([0.5, 1.0, 2.5, 7.0]).tolist(), p.count([0.5, 1.0, 2.5, 7.0], by="class").tolist()
        ([1, 1, 2], [3, 1])
        """
        if by not in ("cell", "class"):
            raise ValueError(f"by is {by!r:.60}; expected 'cell' or 'class'")
        prepare = Partition._cell_counting if by == "cell" else Partition._class_counting
        return self._run(prepare, X, workers, out, nan_policy, run_counts)

    def _decision(self, dtype: np.dtype[Any]) -> Decision:
        return Decision.of_jobs(self._cells.classify, self._row_work, self.labels.ravel(), self._cell_classes)

    def _assigning(self, dtype: np.dtype[Any]) -> Kernel:
        return Kernel(self._cells.classify, INT32, (), self._row_work, NO_POSITION)

    def _containing(self, dtype: np.dtype[Any]) -> Kernel:
        return Kernel(self._cells.contains, np.dtype(bool), (), self._row_work, b"\0", self._is_inside)

    def _measuring(self, dtype: np.dtype[Any]) -> Kernel:
        return Kernel(self._cells.clearance, FLOAT64, (), self._float64_work, np.float64(np.nan).tobytes())

    def _cell_counting(self, dtype: np.dtype[Any]) -> Kernel:
        return Kernel(self._cells.count, INT64, self.shape, self._row_work, b"", totals=True)

    def _counting(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Kernel:
        return Kernel(self._cells.count, INT64, shape, self._row_work, b"", self._cell_classes, totals=True)

    @cached_property
    def _cells(self) -> Cells:
        with DefaultMode():
            return Cells(self.projections, self.boundaries, self.margin, backend())

    @cached_property
    def _is_inside(self) -> NDArray[np.bool_]:
        """By the number of axes along which a row is outside the support."""
        return np.arange(len(self.shape) + 1) == 0

    @cached_property
    def _float64_work(self) -> int:
        return self.projections.size + 8 * len(self.shape)

    @cached_property
    def _row_work(self) -> int:
        """The narrow filter reads a row once, and its products and ranks cost less than float64's."""
        n, d = self.projections.shape
        if max(self.shape) > BYTE_RANKS:
            return self._float64_work
        # One feature costs about as much as reading the row and writing its result.
        return 2 if n == d == 1 else d + n * d // 4 + 3 * n

    def _arguments(self) -> dict[str, Any]:
        names = ("projections", "boundaries", "labels", "margin", "classes", "class_costs", *REMEMBERED)
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        margin = ", ".join(f"{delta:.6g}" for delta in self.margin)
        return (
            f"Partition(shape={self.shape}, n_features={self.projections.shape[1]}, "
            f"margin=[{margin}], classes={short_list(self.classes)})"
        )


# What the rest of the package needs of a partition. These are functions so that they add no public name.


def cell_classes(p: Partition) -> NDArray[np.int32]:
    """The position in ``p.classes`` of each cell's label, flat."""
    return p._cell_classes
