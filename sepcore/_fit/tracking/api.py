"""`refit`: checks the input, lets the grid follow the rows, and builds the partition again."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepcore._fit.common.blas import one_blas_thread
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.inputs import as_points
from sepcore._fit.tracking import blind, guided
from sepcore._fit.tracking.drift import Lost, moved
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import as_model, replaced
from sepcore._model.counting import TrueLabels
from sepcore._model.partition import Partition, cell_classes

# BLAS keeps to one thread on so few numbers anyway, and setting a limit would take a tenth of the time.
SMALL_CHUNK = 2**13
# Outliers are moved in this far, so that sums of squares stay finite.
FARTHEST = 1e120


@in_default_mode
def refit(p: Partition, X: Any, y: ArrayLike | None = None, *, keep_projections: bool = False) -> Partition:
    """Move the cuts and projections of `p` to follow levels that have drifted.

    It is cheap enough to call on every chunk of a stream, and it never renumbers the levels. A level that X
    lacks moves with its neighbours.

    Parameters
    ----------
    p : Partition
    X : array_like of shape (N, d)
        In any form that `p.predict` takes.
    y : array_like of shape (N,), optional
        The true labels, such as a receiver's pilots. With them the drift may be of any size. Without them
        the decisions of `p` are trusted to begin with, so most rows must still lie in their own cells.
    keep_projections : bool
        Move only the cuts.

    Returns
    -------
    Partition
        With the shape, labels, classes and feature names of `p`, and projections of the same lengths.

    Warns
    -----
    UserWarning
        If X no longer looks like `p`. The result is then `p` itself.

    Examples
    --------
    >>> import numpy as np
    >>> p = Partition([1.0], [-np.inf, 0.5, 1.5, np.inf], ["low", "mid", "high"], margin=0.1)
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(rng.choice([0.3, 1.3, 2.3], 3000), 0.12)
    >>> refit(p, x).boundaries[0].round(1).tolist()
    [-inf, 0.8, 1.8, inf]
    """
    as_model(p, "p", ["Partition"])
    points = as_points(X, p)
    classes = None if y is None else TrueLabels(y, p.classes, len(points)).positions(0, len(points))
    cuts = tuple(boundaries[1:-1].copy() for boundaries in p.boundaries)
    grid = Grid(p.projections, cuts, cell_classes(p).reshape(p.shape))
    if not grid.n_cuts:
        return p
    if max(-points.min(), points.max()) > FARTHEST:
        if np.median(np.abs(points)) > FARTHEST:
            raise ValueError("X is too large to square in float64; scale it down")
        points = points.clip(-FARTHEST, FARTHEST)
    may_turn = not keep_projections and points.shape[1] > 1
    try:
        with one_blas_thread() if points.size > SMALL_CHUNK else contextlib.nullcontext():
            if classes is None:
                grid = blind.follow(grid, points, may_turn)
            else:
                grid = guided.follow(grid, points, classes, may_turn)
    except Lost as reason:
        warnings.warn(f"X no longer looks like the partition, which is unchanged: {reason}", stacklevel=2)
        return p
    boundaries = list(map(_with_ends, p.boundaries, grid.cuts))
    margin = p.margin * list(map(_stretch, p.boundaries, boundaries))
    return replaced(p, projections=grid.directions, boundaries=boundaries, margin=margin)


def _with_ends(old: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Finite outer boundaries move with the cuts."""
    if not len(cuts):
        return old
    new = np.concatenate([old[:1], cuts, old[-1:]])
    for end in (0, -1):
        if abs(old[end]) < np.inf:
            new[end] = moved(old[end], old[1:-1], cuts)
    return new


def _stretch(old: np.ndarray, new: np.ndarray) -> float:
    """The margin keeps its share of the narrowest interval. So it still fits, and it does not creep."""
    narrowest = (old[1:] - old[:-1]).min()
    return (new[1:] - new[:-1]).min() / narrowest * (1 - 1e-15) if narrowest < np.inf else 1.0
