"""`fit`: checks the input, runs the pipeline, and verifies its answer with the exact kernel."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sepcore._base.checks import FloatArray, frozen, whole_number
from sepcore._base.labels import number_classes
from sepcore._base.one_each import check_same_order, one_label_each, one_weight_each
from sepcore._base.outcomes import FitWarning
from sepcore._base.pickles import public
from sepcore._fit.common.blas import one_blas_thread
from sepcore._fit.common.classes import as_class_points, as_costs
from sepcore._fit.common.grids.grid import majority, tally
from sepcore._fit.common.grids.problem import FEW_ROWS
from sepcore._fit.common.grids.sample import Sample, canonical
from sepcore._fit.common.inputs import as_limits, as_points, unit_projections
from sepcore._fit.common.margins.placing import as_boundaries
from sepcore._fit.common.progress import Report, reporting
from sepcore._fit.common.remembered import remembered
from sepcore._fit.common.suspects import MOST_ROWS, resemblances
from sepcore._fit.common.weights import units_of, weighed
from sepcore._fit.labelled.doubts import of_class_sizes
from sepcore._fit.labelled.pipeline import Found, Task, find_grid
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import replaced
from sepcore._model.partition import Partition, cell_classes


@public()
@dataclass(frozen=True, eq=False)
class FitResult:
    """What `fit` found.

    Attributes
    ----------
    partition : Partition
        Its outer boundaries are infinite, and its projections are unit vectors in the features of X.
        A feature that is not needed has a weight of exactly 0.
    separable : bool
        True only if every training row is in the support, with its own label.
    training_error : float
        The weighted fraction of the training rows that the partition mislabels.
    counts : ndarray of shape ``partition.shape + (c,)``
        The training weight in each cell, for each of ``partition.classes``.
    cross_validated_error : float or None
        The share of held-out rows that the chosen kind of rule mislabelled. None for very few rows.
    """

    partition: Partition
    separable: bool
    training_error: float
    counts: FloatArray
    cross_validated_error: float | None = None

    def __repr__(self) -> str:
        verdict = f"separable={self.separable}, training_error={self.training_error:.4g}"
        return f"FitResult({self.partition}, {verdict})"


@one_blas_thread()
@in_default_mode
def fit(
    X: Any,
    y: ArrayLike,
    *,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    points: Mapping[Any, Any] | ArrayLike | None = None,
    projections: ArrayLike | None = None,
    max_projections: int | None = None,
    max_cells: int | None = None,
    sample_weight: ArrayLike | None = None,
    seed: int | None = 0,
    progress: bool | Report = False,
) -> FitResult:
    """Find the projections, cuts, labels and margin that explain labelled rows.

    Several kinds of rule are compared by their cross-validated cost, and the simpler wins a tie. The winner
    uses only the features that it needs.

    Parameters
    ----------
    X : array_like of shape (N, d)
        Also shape (N,) for one feature, or a pandas, Polars or Arrow table, whose column names the partition
        keeps. A complex column is two features.
    y : array_like of shape (N,)
        Classes: integers, strings or booleans.
    class_weight : "balanced" or mapping from label to cost, optional
        What an error in each class costs; 1 for a class that is not named. "balanced" makes every class as
        a whole count the same. A cost is no evidence: it moves cuts, but cannot win a row its own cell.
    points : mapping from label to point, or array_like of shape (c,) or (c, r), optional
        Where each class would lie with no noise or distortion, real or complex; row i of an array belongs
        to label i. The linear map from X to there is learnt, and the result is the nearest-point rule, or
        a close partition within the limits. It decides every class in `points`, seen or not.
    projections : array_like of shape (d,) or (n, d), optional
        Directions to use, all of them and no others. They are scaled to length one.
    max_projections, max_cells : int, optional
        Hard limits. Without them the partition grows as far as the rows support, up to 16 projections and
        262,144 cells.
    sample_weight : array_like of shape (N,), optional
        A weight of 2 acts as a repeated row, and a weight of 0 as no row. In otherwise continuous data,
        a row's repeats add to what its error costs, and are no further evidence.
    seed : int or None
        One seed gives one result, in whatever order the rows come.
    progress : bool or callable
        True reports on standard error. A callable is called with the fraction done and a message.

    Returns
    -------
    FitResult
        With `partition`, `separable`, `training_error`, `counts` and `cross_validated_error`.

    Raises
    ------
    FitError
        If some of `points` could never be decided, or the rows do not follow them.

    Warns
    -----
    FitWarning
        If a limit or a lack of rows makes the result poor, or it leans on a counter or a clock.

    Examples
    --------
    >>> import sepcore
    >>> X, y, _ = sepcore.make_separable(2000, shape=(4, 3), n_features=10, seed=0)
    >>> result = sepcore.fit(X, y)
    >>> sorted(result.partition.shape), result.separable
    ([3, 4], True)

    Four levels after an unknown gain and offset, from pilots of only two of them:

    >>> pilots, sent = [9.9, 10.1, 14.0, 14.1], ["a", "a", "c", "c"]
    >>> p = sepcore.fit(pilots, sent, points={"a": -3, "b": -1, "c": 1, "d": 3}).partition
    >>> p.predict([10, 12, 14, 16]).tolist()
    ['a', 'b', 'c', 'd']
    """
    check_same_order(X, y=y, sample_weight=sample_weight)
    features = as_points(X)
    classes, labels = number_classes(one_label_each(y, "y", len(features), "row of X"))
    weights = one_weight_each(sample_weight, "sample_weight", len(features), "row of X")
    if points is not None:
        if projections is not None:
            raise ValueError("points and projections are both given, but the points decide the projections")
        seen, (classes, points) = classes, as_class_points(points, classes)
        labels = np.searchsorted(classes, seen).astype(np.int32)[labels]
    totals = np.bincount(labels, weights, len(classes)).astype(float)
    # The nearest-point rule decides every class, and takes no account of how often each was seen.
    costs = as_costs(class_weight, classes, totals if points is None else None)
    decided = np.flatnonzero(totals) if points is None else np.arange(len(classes))
    limits = as_limits(max_projections, max_cells, len(classes))
    rng = np.random.default_rng(None if seed is None else whole_number(seed, "seed", 0))
    memory = remembered(X, features, weights, labels)
    looks = resemblances(features[np.flatnonzero(weights)[:MOST_ROWS]], memory["feature_names"])
    task = Task(
        limits,
        np.array([look is not None for look in looks]),
        memory["feature_range"],
        costs,
        None if projections is None else unit_projections(projections, features.shape[1]),
        points,
    )
    units = units_of(weights, labels, len(classes))[decided]

    with reporting(progress) as report:
        report(0.0, "merging equal rows")
        numbers = np.searchsorted(decided[:-1], np.arange(len(classes))).astype(np.intc)
        merged = canonical(Sample(features, numbers[labels], weights, len(decided)), rng)
        del features, labels, weights
        if points is not None:
            _check_pilots(merged)
        found = find_grid(weighed(merged, units, costs[decided]), task, rng, report)
        assert found.grid.labels is not None
        partition = Partition(
            found.grid.directions,
            as_boundaries(found.grid),
            classes[decided[found.grid.labels]],
            found.margins,
            classes=classes,
            class_costs=None if class_weight is None else costs / costs[costs > 0].min(),
            **memory,
        )
        merged = Sample(merged.points, decided.astype(np.intc)[merged.labels], merged.weights, len(classes))
        result = _verified(partition, merged, found)
        # Rows with a code fall anywhere. They must not relabel the cells that enough others have labelled.
        if points is None and (len(merged) <= 2 * FEW_ROWS or not found.unseen.any()):
            result = _no_worse_than_a_guess(result, merged, costs / costs.max(), found)
        report(1.0, "done")
    doubts = found.doubts + (of_class_sizes(totals[decided] / units, found.error) if points is None else [])
    for doubt in doubts + (_suspects_in_use(result.partition, looks) if projections is None else []):
        # The levels are `fit` and its decorator.
        warnings.warn(doubt, FitWarning, stacklevel=3)
    return result


def _check_pilots(rows: Sample) -> None:
    if np.count_nonzero(rows.class_weights) < 2 or not (rows.points != rows.points[0]).any():
        raise ValueError(
            "points needs rows of at least two classes that differ, to learn where the points lie"
        )


def _no_worse_than_a_guess(result: FitResult, rows: Sample, costs: FloatArray, found: Found) -> FitResult:
    """The search moves the wildest outliers in, and so may have seen them in other cells."""
    p, worth = result.partition, result.counts * costs
    saved = np.take_along_axis(worth.reshape(-1, len(costs)), cell_classes(p)[:, None], axis=1).sum()
    if saved >= (rows.class_weights * costs).max() * (1 - 1e-12):
        return result
    return _verified(replaced(p, labels=p.classes[majority(worth)]), rows, found)


def _suspects_in_use(partition: Partition, looks: list[str | None]) -> list[str]:
    names, cutting = partition.feature_names, partition.projections[np.array(partition.shape) > 1]
    return [
        f"the model uses the column {repr(names[at]) if names else f'X[:, {at}]'}, which looks like "
        f"{looks[at]}, so it may fail on later rows; leave the column out unless it is a measurement"
        for at in np.flatnonzero(cutting.any(axis=0))
        if looks[at]
    ]


def _verified(partition: Partition, rows: Sample, found: Found) -> FitResult:
    cells = partition.assign(rows.points).astype(np.intp)
    wrong = cell_classes(partition)[cells] != rows.labels
    separable = not wrong.any() and bool(partition.contains(rows.points).all())
    error = float(rows.weights[wrong].sum()) / rows.total
    held_out = found.error
    if held_out is not None:
        held_out += float(rows.weights[found.unseen] @ (wrong[found.unseen] - held_out)) / rows.total
    return FitResult(partition, separable, error, frozen(tally(cells, partition.shape, rows)), held_out)
