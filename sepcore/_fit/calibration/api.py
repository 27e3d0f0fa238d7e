"""`calibrate`: checks the input, picks the way to fit, and builds the Mixture."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import FloatArray, positive_number
from sepcore._base.limits import check_limit
from sepcore._base.one_each import check_same_order, one_weight_each
from sepcore._base.outcomes import FitError
from sepcore._base.text import listed
from sepcore._fit.calibration import candidates
from sepcore._fit.calibration.cells import ABSENT_ROWS, Cells
from sepcore._fit.calibration.choice import checked, keeps_to_cells
from sepcore._fit.calibration.rows import Frame, read
from sepcore._fit.common.blas import one_blas_thread
from sepcore._fit.common.classes import as_class_points
from sepcore._fit.common.gaussians import Gaussians
from sepcore._fit.common.inputs import MAX_FIT_CLASSES
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import rows_for
from sepcore._model.counting import TrueLabels
from sepcore._model.mixture import Mixture
from sepcore._model.network import Network, partition_of
from sepcore._model.partition import Partition, cell_classes
from sepcore._runner.rows import as_rows

# With fewer rows than this in an average class, the classes of an even grid are better placed as a lattice.
FEW_ROWS = 32


def calibrate(
    p: Partition | Network,
    X: Any,
    y: ArrayLike | None = None,
    *,
    points: Mapping[Any, Any] | ArrayLike | None = None,
    priors: Literal["equal"] | Mapping[Any, float] | None = None,
    sample_weight: ArrayLike | None = None,
) -> Mixture:
    """Fit the noise around a partition's classes, so that decisions come with probabilities.

    The classes share one Gaussian noise unless the rows show more: unequal widths, heavy tails, separate
    regions, or rows that lie in another class's cluster, as decayed shots do.

    Parameters
    ----------
    p : Partition or Network
    X : array_like of shape (N, d)
        As for `Partition.assign`.
    y : array_like of shape (N,), optional
        The true labels. Without them, EM starts from the decisions of `p` and lets rows change class.
    points : mapping from label to point, or array_like of shape (c,) or (c, r), optional
        As for `fit`. The means are then one affine image of them, and all classes share one noise.
    priors : "equal" or mapping from label to prior, optional
        By default the classes' shares of the rows, or equal with `points`.
    sample_weight : array_like of shape (N,), optional
        How often each row occurred, as in a histogram.

    Returns
    -------
    Mixture
        On the projections of `p`, with its classes, feature names and units. A class with no rows is placed
        in its cells, with the others' noise.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=4000)
    >>> X = y + rng.normal(scale=0.25, size=4000)
    >>> m = calibrate(Partition([1.0], [-np.inf, 0.5, np.inf], [0, 1], margin=0.1), X, y)
    >>> m.predict_proba([0.2, 0.5]).round(1).tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    return calibrated(partition_of(p, "p"), X, y, points, priors, sample_weight, decides=True)


@one_blas_thread()
@in_default_mode
def calibrated(
    p: Partition, X: Any, y: Any, points: Any, priors: Any, sample_weight: Any, *, decides: bool
) -> Mixture:
    """A mixture that `decides` must do so as well as `p`. One that does not is judged by log loss alone."""
    check_limit(len(p.classes), MAX_FIT_CLASSES, "classes to calibrate")
    check_same_order(X, y=y, sample_weight=sample_weight)
    source = rows_for(p, X) if p.units else as_rows(X, p.projections.shape[1], p.feature_names)
    if not (n_rows := source.shape[0]):
        raise ValueError(f"X has shape {source.shape}; expected at least one row")
    classes, places = (p.classes, None) if points is None else _as_points(points, p)
    shares = _as_priors(priors, classes)
    weights = one_weight_each(sample_weight, "sample_weight", n_rows, "row of X")
    labels = None if y is None else TrueLabels(y, classes, *source.leading).positions(0, n_rows)

    reading = read(p, source, weights, labels)
    decided = np.searchsorted(classes, p.classes)[cell_classes(p)[reading.cells]]
    frame = Frame(p, reading, weights, decided if labels is None else labels)
    known = y is not None
    found = _fit(p, frame, known, decides) if places is None else _on_points(p, frame, places, known)
    totals = np.bincount(found.classes, found.weights)
    return Mixture(
        frame.means_outward(found.means),
        frame.covariances_outward(found.covariances),
        classes[found.classes],
        found.weights if shares is None else found.weights * (shares / totals)[found.classes],
        projections=p.projections,
        feature_names=p.feature_names,
        feature_range=reading.feature_range,
        units=p.units or source.units,
    )


def _fit(p: Partition, frame: Frame, known: bool, decides: bool) -> Gaussians:
    cells, rows = Cells(p, frame), frame.rows
    total = rows.weights.sum()
    few_rows = bool(total < FEW_ROWS * len(p.classes))
    groups = cells.groups(rows)
    if not known and not few_rows:
        frame.rows = candidates.without_spill(rows, groups, frame.floor)
        if frame.rows is not rows:
            rows, groups = frame.rows, cells.groups(frame.rows)
    classes, means, counts = cells.stand_ins()
    lattice = cells.lattice() if few_rows else None
    if lattice is not None and candidates.fits_points(lattice, rows):
        with contextlib.suppress(FitError):
            return _on_points(p, frame, lattice, known)
    found = None
    if not known and len(p.shape) > 1 and total < FEW_ROWS / 4 * len(p.classes):
        # The means of so few rows would place the borders worse than the partition has them.
        found = next(cells.imitations(least=1), None)
    elif not known:
        found = candidates.unlabelled(rows, groups, frame.floor)
    if found is None or not keeps_to_cells(found, rows, cells, few_rows):
        found = checked(candidates.labelled(rows, groups, frame.floor), rows, cells, decides)
    # A mixture that imitates the partition already has a Gaussian in every cell.
    wanted = ~np.isin(classes, found.classes)
    unplaced = np.setdiff1d(np.arange(len(p.classes)), np.append(found.classes, classes))
    classes = np.append(classes[wanted], unplaced)
    means = np.vstack([means[wanted], np.tile(found.means[found.weights.argmax()], (len(unplaced), 1))])
    counts = np.append(counts[wanted], np.full(len(unplaced), ABSENT_ROWS))
    cores = found.take(found.cores())
    pooled = cores.covariances[0]
    if (cores.covariances != pooled).any():
        pooled = np.average(cores.covariances, 0, cores.weights)
    stand_ins = Gaussians(counts / total, means, np.tile(pooled, (len(means), 1, 1)), classes)
    return Gaussians(*map(np.concatenate, zip(found, stand_ins, strict=True)))


def _on_points(p: Partition, frame: Frame, places: FloatArray, known: bool) -> Gaussians:
    if np.ptp(frame.rows.labels) == 0 or not np.ptp(frame.rows.z, axis=0).any():
        raise ValueError("points needs rows of at least two classes that differ, to learn where they lie")
    directions = p.projections[frame.kept] / frame.units[:, None]
    metric = directions @ directions.T
    # Where the features' units differ so much, white noise among them means nothing.
    if np.linalg.cond(metric) > 1e6:
        metric = np.eye(len(metric))
    # Pilots that lie on a line fit the mirror image as well. Then the partition says which way round it is.
    seen = places[np.unique(frame.rows.labels)]
    is_flat = np.linalg.matrix_rank(seen - seen[0]) < np.linalg.matrix_rank(places - places[0])
    mirrored = places * np.append(np.ones(places.shape[1] - 1), -1)
    try:
        fits = [
            candidates.on_points(each, frame.rows, metric / metric.trace(), frame.floor, known)
            for each in (places, mirrored)[: 1 + is_flat]
        ]
    except FitError as reason:
        raise FitError(f"calibrate cannot find the points in X: {reason}; give labels") from None
    return max(fits, key=lambda found: found.weights @ (frame.classes_at(p, found.means) == found.classes))


def _as_points(points: Any, p: Partition) -> tuple[NDArray[Any], FloatArray]:
    classes, places = as_class_points(points, p.classes[:0])
    if missing := sorted(set(p.classes.tolist()) - set(classes.tolist())):
        raise ValueError(f"points has no point for the model's class(es) {listed(missing)}")
    return (p.classes if len(classes) == len(p.classes) else classes), places


def _as_priors(priors: Any, classes: NDArray[Any]) -> FloatArray | None:
    if priors is None or (isinstance(priors, str) and priors == "equal"):
        return None if priors is None else np.ones(len(classes))
    if not hasattr(priors, "items"):
        kind = ValueError if isinstance(priors, str) else TypeError
        raise kind(f'priors is {priors!r:.60}; expected "equal" or a mapping from label to prior')
    given, labels = dict(priors.items()), classes.tolist()
    if unknown := [label for label in given if label not in set(labels)]:
        raise ValueError(f"priors has the label(s) {listed(unknown)}, but the classes are {listed(labels)}")
    if missing := [label for label in labels if label not in given]:
        raise ValueError(f"priors has no prior for the class(es) {listed(missing)}")
    shares = np.zeros(len(labels))
    for at, label in enumerate(labels):
        if not (isinstance(given[label], numbers.Real) and given[label] == 0):
            shares[at] = positive_number(given[label], f"priors[{label!r:.60}]")
    if not shares.any():
        raise ValueError("priors is zero for every class; at least one must be positive")
    return shares / shares.max()
