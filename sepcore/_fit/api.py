"""`fit`: checks the input, runs the pipeline, and verifies its answer with the exact kernel."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepcore._base.checks import FloatArray, frozen, whole_number
from sepcore._base.labels import number_classes
from sepcore._fit.blas import one_blas_thread
from sepcore._fit.grids.grid import majority, tally
from sepcore._fit.grids.sample import Sample, canonical
from sepcore._fit.inputs import as_limits, as_points, one_label_each, one_weight_each, unit_projections
from sepcore._fit.margins.placing import as_boundaries
from sepcore._fit.pipeline import find_grid
from sepcore._fit.progress import Report, as_report
from sepcore._model.geometry import as_feature_names
from sepcore._model.partition import Partition
from sepcore._runner.rows import column_names


@dataclass(frozen=True, eq=False)
class FitResult:
    """What `fit` found.

    Attributes
    ----------
    partition : Partition
        Its outer boundaries are infinite, and its projections are unit vectors in the features of X.
    separable : bool
        True only if every training row is in the support, with its own label.
    training_error : float
        The weighted fraction of the training rows that the partition mislabels.
    counts : ndarray of shape ``partition.shape + (c,)``
        The training weight in each cell, for each of ``partition.classes``.
    """

    partition: Partition
    separable: bool
    training_error: float
    counts: FloatArray

    def __repr__(self) -> str:
        verdict = f"separable={self.separable}, training_error={self.training_error:.4g}"
        return f"FitResult({self.partition}, {verdict})"


@one_blas_thread()
def fit(
    X: Any,
    y: ArrayLike,
    *,
    projections: ArrayLike | None = None,
    max_projections: int = 4,
    max_cells: int = 4096,
    sample_weight: ArrayLike | None = None,
    seed: int | None = 0,
    progress: bool | Report = False,
) -> FitResult:
    """Find the projections, cuts, labels and margin that explain labelled rows.

    If the classes lie in slabs or grid cells with gaps between them, the result is the smallest such
    partition that the search finds, with the widest margin. Otherwise it is the partition that should do
    best on new rows.

    Parameters
    ----------
    X : array_like of shape (N, d)
        Also shape (N,) for one feature, complex of shape (N,) for two, or a pandas, Polars or Arrow table,
        whose column names the partition keeps.
    y : array_like of shape (N,)
        Classes: integers, strings or booleans.
    projections : array_like of shape (d,) or (n, d), optional
        Directions to use, all of them and no others. They are scaled to length one.
    max_projections : int
        The most directions to search for.
    max_cells : int
        The most cells that the partition may have.
    sample_weight : array_like of shape (N,), optional
        A weight of 2 acts as a repeated row, and a weight of 0 as no row.
    seed : int or None
        One seed gives one result, in whatever order the rows come.
    progress : bool or callable
        True reports on standard error. A callable is called with the fraction done and a message.

    Returns
    -------
    FitResult
        With `partition`, `separable`, `training_error` and `counts`.

    Examples
    --------
    >>> import sepcore
    >>> X, y, _ = sepcore.make_separable(2000, shape=(4, 3), n_features=10, seed=0)
    >>> result = sepcore.fit(X, y)
    >>> sorted(result.partition.shape), result.separable
    ([3, 4], True)
    """
    points = as_points(X)
    names = as_feature_names(column_names(X), points.shape[1])
    classes, labels = number_classes(one_label_each(y, "y", len(points), "row of X"))
    weights = one_weight_each(sample_weight, "sample_weight", len(points), "row of X")
    directions = None if projections is None else unit_projections(projections, points.shape[1])
    limits = as_limits(max_projections, max_cells, len(classes))
    rng = np.random.default_rng(None if seed is None else whole_number(seed, "seed", 0))
    report = as_report(progress)
    if weights[weights > 0].mean() < 1 - 1e-9:
        message = "sample_weight averages under 1, so it cannot count repeated rows"
        warnings.warn(f"{message}; only its proportions are used", stacklevel=2)

    report(0.0, "merging equal rows")
    present = np.flatnonzero(np.bincount(labels, weights))
    rows = Sample(points, np.searchsorted(present, labels).astype(np.intc), weights, len(present))
    rows = canonical(rows, rng)
    grid, margins = find_grid(rows, directions, limits, rng, report)
    assert grid.labels is not None
    rows = Sample(rows.points, present[rows.labels], rows.weights, len(classes))

    def with_labels(cell_classes: np.ndarray) -> FitResult:
        geometry = grid.directions, as_boundaries(grid)
        partition = Partition(*geometry, classes[cell_classes], margins, classes=classes, feature_names=names)
        return _verified(partition, cell_classes, rows)

    result = with_labels(present[grid.labels])
    if result.training_error > 1 - rows.class_weights.max() / rows.total + 1e-12:
        # The search moves the wildest outliers in, and so may have seen them in other cells.
        result = with_labels(majority(result.counts))
    report(1.0, "done")
    return result


def _verified(partition: Partition, cell_classes: np.ndarray, rows: Sample) -> FitResult:
    cells = partition.assign(rows.points).astype(np.intp)
    wrong = cell_classes.ravel()[cells] != rows.labels
    separable = not wrong.any() and bool(partition.contains(rows.points).all())
    error = float(rows.weights[wrong].sum()) / rows.total
    return FitResult(partition, separable, error, frozen(tally(cells, partition.shape, rows)))
