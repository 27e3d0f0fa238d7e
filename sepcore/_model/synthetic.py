"""Random separable data, with the partition that it came from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray, positive_number, whole_number
from sepcore._base.limits import MAX_CELLS, MAX_FEATURES, MAX_PROJECTIONS, check_limit
from sepcore._kernels.mode import in_default_mode
from sepcore._model.partition import Partition

# Intervals are about 1 wide, or this many margins if that is more.
_LEAST_MARGINS_PER_INTERVAL = 3.0
_BLOCK_NUMBERS = 2**18


@in_default_mode
def make_separable(
    n_samples: int,
    *,
    shape: int | Sequence[int] = 20,
    n_features: int = 2,
    n_classes: int | None = None,
    margin: float = 0.1,
    seed: int | np.random.Generator | None = None,
) -> tuple[FloatArray, NDArray[np.int64], Partition]:
    """Draw a random partition, and rows from its support.

    The projections are random unit vectors, orthogonal to each other. Interval widths are drawn from 0.8 to
    1.2, times ``3 * margin`` if that exceeds 1. A row picks a cell at random and is uniform within its
    support; in the other directions it is normal noise of the same spread.

    Parameters
    ----------
    n_samples : int
    shape : int or sequence of int
        The number of intervals along each projection.
    n_features : int
        At least the number of projections.
    n_classes : int, optional
        At most the number of cells; every class gets a cell, and with one projection neighbours differ.
        By default each cell is its own class.
    margin : float
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
    partition : Partition

    Examples
    --------
    >>> X, y, p = make_separable(1000, shape=(4, 3), n_features=5, n_classes=3, seed=0)
    >>> bool(p.contains(X).all() and (p.predict(X) == y).all())
    True
    """
    n_samples = whole_number(n_samples, "n_samples", 0)
    counts = tuple(whole_number(k, "shape", 1) for k in (shape if np.iterable(shape) else [shape]))
    check_limit(len(counts), MAX_PROJECTIONS, "projections")
    check_limit(math.prod(counts), MAX_CELLS, "cells")
    check_limit(whole_number(n_features, "n_features", 1), MAX_FEATURES, "features")
    if not 0 < len(counts) <= n_features:
        raise ValueError(f"shape has {len(counts)} projections; expected 1 to n_features = {n_features}")
    margin = positive_number(margin, "margin")
    rng = np.random.default_rng(seed)

    projections = np.linalg.qr(rng.standard_normal((n_features, len(counts))))[0].T
    unit = max(1.0, _LEAST_MARGINS_PER_INTERVAL * margin)
    edges = [np.append(0, np.cumsum(rng.uniform(0.8, 1.2, k))) * unit for k in counts]
    labels = _draw_labels(math.prod(counts), n_classes, rng).reshape(counts)
    partition = Partition(projections, [edge - edge[-1] / 2 for edge in edges], labels, margin)

    X = np.empty((n_samples, n_features))
    block_rows = max(_BLOCK_NUMBERS // n_features, 1)
    for start in range(0, n_samples, block_rows):
        block = X[start : start + block_rows]
        block[:] = _draw_rows(partition, len(block), rng)
        # Rounding can push a row at the very edge out of the support.
        while (outside := ~partition.contains(block)).any():
            block[outside] = _draw_rows(partition, int(outside.sum()), rng)
    return X, partition.predict(X), partition


def _draw_labels(n_cells: int, n_classes: Any, rng: np.random.Generator) -> NDArray[np.int64]:
    if n_classes is None:
        return np.arange(n_cells, dtype=np.int64)
    if whole_number(n_classes, "n_classes", 1) > n_cells:
        raise ValueError(f"n_classes is {n_classes}; expected at most the number of cells, {n_cells}")
    # Steps of 1 show every class; after that any step but 0 keeps neighbours apart.
    steps = rng.integers(1, max(n_classes, 2), n_cells)
    steps[:n_classes] = 1
    return rng.permutation(n_classes)[np.cumsum(steps) % n_classes].astype(np.int64)


def _draw_rows(partition: Partition, n_rows: int, rng: np.random.Generator) -> FloatArray:
    projections = partition.projections
    wanted = np.empty((n_rows, len(projections)))
    for axis, (edges, margin) in enumerate(zip(partition.boundaries, partition.margin, strict=True)):
        interval = rng.integers(len(edges) - 1, size=n_rows)
        wanted[:, axis] = rng.uniform(edges[interval] + margin, edges[interval + 1] - margin)
    spread = np.mean([edges[-1] - edges[0] for edges in partition.boundaries]) / math.sqrt(12)
    noise = rng.standard_normal((n_rows, projections.shape[1])) * spread
    return noise + (wanted - noise @ projections.T) @ projections
