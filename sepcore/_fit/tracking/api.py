"""`refit`: checks the input, lets the model follow the rows, and builds it again."""

from __future__ import annotations

import contextlib
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from sepcore._base.checks import FloatArray, check_finite
from sepcore._base.limits import check_limit
from sepcore._base.one_each import check_same_order, one_weight_each
from sepcore._base.outcomes import FitError
from sepcore._fit.common.blas import one_blas_thread
from sepcore._fit.common.inputs import MAX_FIT_FEATURES
from sepcore._fit.common.remembered import feature_range
from sepcore._fit.common.weights import as_counts
from sepcore._fit.tracking import blind, mixtures, partitions
from sepcore._fit.tracking.chunk import Chunk, Geometry, Move, without_codes
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import Model, as_model, feature_count, replaced, rows_for
from sepcore._model.counting import TrueLabels
from sepcore._model.mixture import Mixture
from sepcore._model.network import Network, build_network
from sepcore._model.partition import Partition
from sepcore._runner.rows import Rows, as_rows

M = TypeVar("M", bound=Partition | Network | Mixture)

# BLAS keeps to one thread on so few numbers anyway, and setting a limit would take a tenth of the time.
SMALL_CHUNK = 2**14
# Outliers are moved in this far, so that sums of squares stay finite.
FARTHEST = 1e120
# A cut has jumped if it passed over this share of the rows. Its margin then goes halfway to the nearest few.
JUMPED, IN_MARGIN = 0.02, 0.002


@in_default_mode
def refit(
    p: M,
    X: Any,
    y: ArrayLike | None = None,
    *,
    keep_projections: bool = False,
    sample_weight: ArrayLike | None = None,
) -> M:
    """Move a model to follow readings that have drifted.

    It estimates one affine map of the readings, and applies as much of it as chance does not explain. Only
    then does it move single cuts. It is cheap enough to call on every chunk of a stream.

    Parameters
    ----------
    p : Partition, Network or Mixture
    X : array_like of shape (N, d)
        In any form that `p.predict` takes.
    y : array_like of shape (N,), optional
        The true labels, such as a receiver's pilots. With them the drift may be of any size. Without them
        most rows must still lie nearest to their own levels, or every level must be seen.
    keep_projections : bool
        Move only the cuts, or a mixture's means and noise.
    sample_weight : array_like of shape (N,), optional
        How often each row occurred, as in a histogram.

    Returns
    -------
    Partition, Network or Mixture
        Of the kind of `p`, with its labels, classes, class costs or weights, feature names and units. A
        network keeps its `epsilon` and `codes`.

    Raises
    ------
    FitError
        If the levels are lost.

    Examples
    --------
    >>> import numpy as np
    >>> p = Partition([1.0], [-np.inf, 0.5, 1.5, np.inf], ["low", "mid", "high"], margin=0.1)
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(rng.choice([0.3, 1.3, 2.3], 3000), 0.12)
    >>> refit(p, x).boundaries[0].round(1).tolist()
    [-inf, 0.8, 1.8, inf]
    """
    as_model(p, "p")
    check_same_order(X, y=y, sample_weight=sample_weight)
    rows = rows_for(p, X) if p.units else as_rows(X, feature_count(p), p.feature_names)
    chunk = without_codes(p, _read(rows, p, y, sample_weight))
    stated = {"units": p.units or rows.units}
    try:
        with one_blas_thread() if chunk.points.size > SMALL_CHUNK else contextlib.nullcontext():
            if isinstance(p, Mixture):
                new, readings = mixtures.follow(p, chunk, not keep_projections)
                places = new.means if new.projections is None else None
                return _with(new, {"feature_range": _moved_range(p, chunk, *readings, places), **stated})
            old = p.partition if isinstance(p, Network) else p
            followed = _with(old, _follow(old, chunk, not keep_projections) | stated)
    except FitError as reason:
        remedy = "refit with labelled rows" if y is None else "check the labels"
        raise FitError(f"refit has lost the levels in X: {reason}; {remedy}, or fit anew") from None
    if isinstance(p, Network):
        return cast(M, p if followed is old else build_network(followed, p.epsilon, codes=p.codes))
    return cast(M, followed)


def _read(rows: Rows, p: Model, y: ArrayLike | None, sample_weight: ArrayLike | None) -> Chunk:
    if not rows.shape[0]:
        raise ValueError(f"X has shape {rows.shape}; expected at least one row")
    check_limit(rows.shape[1], MAX_FIT_FEATURES, "features to refit")
    points = np.ascontiguousarray(rows.read(0, rows.shape[0]), np.float64)
    check_finite(points, "X", columns=p.feature_names)
    classes = None if y is None else TrueLabels(y, p.classes, *rows.leading).positions(0, len(points))
    weights = one_weight_each(sample_weight, "sample_weight", len(points), "row of X")
    if sample_weight is not None:
        points, weights, classes = Chunk(points, as_counts(weights), classes).take(weights > 0)
    if max(-points.min(), points.max()) > FARTHEST:
        if np.median(np.abs(points)) > FARTHEST:
            raise ValueError("X is too large to square in float64; scale it down")
        points = points.clip(-FARTHEST, FARTHEST)
    return Chunk(points, weights, classes)


def _with(model: Any, changes: dict[str, Any]) -> Any:
    """The model itself if nothing changes, which keeps its compiled tables."""
    changes = {name: value for name, value in changes.items() if value is not getattr(model, name)}
    return replaced(model, **changes) if changes else model


def _follow(p: Partition, chunk: Chunk, turns: bool) -> dict[str, Any]:
    """The arguments of the partition that change."""
    if p.labels.size == 1:
        return {}
    geometry = Geometry(p)
    if chunk.classes is not None:
        has_cell = np.isin(chunk.classes, geometry.classes)
        if not has_cell.any():
            raise FitError("its labels name only classes that have no cell")
        chunk = chunk.take(has_cell)
    move = (blind if chunk.classes is None else partitions).follow(geometry, chunk, turns)
    places = None
    if p.feature_range is None and move.slopes.shape[0] == geometry.r and max(map(len, geometry.cuts)) > 1:
        places = (geometry.sites[~np.isnan(geometry.sites[:, 0])] - move.offset) @ np.linalg.pinv(move.slopes)
    changes = {"feature_range": _moved_range(p, chunk, geometry.basis, move.slopes, move.offset, places)}
    same_cuts = all(map(np.array_equal, move.cuts, geometry.cuts))
    if same_cuts and not move.offset.any() and (move.slopes == geometry.basis).all():
        return changes
    return changes | _rebuilt(p, geometry, move, chunk.points, turns)


def _rebuilt(p: Partition, geometry: Geometry, move: Move, points: FloatArray, turns: bool) -> dict[str, Any]:
    """Projections keep their lengths, and each margin its share of the narrowest interval."""
    projections, boundaries, margin = np.array(p.projections), list(p.boundaries), np.array(p.margin)
    directions, offsets = geometry.mixing @ move.slopes.T, geometry.mixing @ move.offset
    scales = geometry.lengths / np.hypot.reduce(directions, axis=1, initial=0)
    for axis, direction, offset, scale, cuts in zip(
        geometry.axes, directions, offsets, scales, move.cuts, strict=True
    ):
        old = p.boundaries[axis]
        change = np.abs(scale * direction - projections[axis]).max()
        if turns and change > 1e-14 * np.abs(projections[axis]).max():
            projections[axis] = scale * direction
        # Finite outer boundaries keep their distance from the outer cuts.
        ends = old[[0, -1]] + (cuts[[0, -1]] - old[[1, -2]])
        new = boundaries[axis] = scale * (np.concatenate([ends[:1], cuts, ends[1:]]) - offset)
        if (narrowest := np.diff(old).min()) < np.inf:
            margin[axis] *= np.diff(new).min() / narrowest * (1 - 1e-15)
            continue
        # One cut shows no gain. So after a jump, the rows say how wide a margin they leave.
        before, after = points @ p.projections[axis] - old[1], points @ projections[axis] - new[1]
        if np.mean((before < 0) != (after < 0)) > JUMPED and after.any():
            margin[axis] = np.quantile(np.abs(after[after != 0]), IN_MARGIN) / 2
    return {"projections": projections, "boundaries": boundaries, "margin": margin}


def _moved_range(
    p: Partition | Mixture,
    chunk: Chunk,
    before: FloatArray,
    after: FloatArray,
    offset: FloatArray,
    places: FloatArray | None,
) -> FloatArray:
    """The model's range, moved from the readings ``X @ before`` to ``X @ after + offset``, and widened.

    A model with no range starts from the `places` of its classes, so that a lopsided chunk does not set it.
    """
    ends = p.feature_range
    if ends is None:
        ends = None if places is None else np.column_stack([places.min(axis=0), places.max(axis=0)])
    elif offset.any() or (before != after).any():
        undo = np.linalg.pinv(after)
        slopes = np.eye(len(ends)) + (before - after) @ undo
        # The box moves as the ellipse within it does. Its corners would make it grow with every turn.
        middle = ends.mean(axis=1) @ slopes - offset @ undo
        reach = np.hypot.reduce((ends[:, 1:] / 2 - ends[:, :1] / 2) * slopes, axis=0, initial=0)
        ends = np.column_stack([middle - reach, middle + reach])
    if ends is not None and all(
        low <= x.min() and x.max() <= high for x, (low, high) in zip(chunk.points.T, ends, strict=True)
    ):
        return ends
    seen = feature_range(chunk.points, None, chunk.classes)
    if ends is None:
        return seen
    return np.column_stack([np.minimum(ends[:, 0], seen[:, 0]), np.maximum(ends[:, 1], seen[:, 1])])
