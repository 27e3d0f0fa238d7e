"""Maps that only turn, scale and shift, as a complex gain and an offset do."""

from __future__ import annotations

import numpy as np

from sepcore._base.checks import FloatArray


def rotation(matrix: FloatArray) -> FloatArray:
    """The nearest orthogonal matrix. Where that is open, it turns least and mirrors nothing."""
    left, sizes, right = np.linalg.svd(matrix + 1e-9 * np.abs(matrix).max() * np.eye(len(matrix)))
    if sizes[-1] < 1e-8 * sizes[0] and np.linalg.det(left @ right) < 0:
        left[:, -1] *= -1
    return left @ right


def similarity(places: FloatArray, targets: FloatArray, weights: FloatArray, least: float) -> FloatArray:
    """The best such map (r + 1, r): the offset, then the slopes. Places within `least` show only a shift."""
    kept = weights > 0
    places, targets, weights = places[kept], targets[kept], weights[kept]
    middle, mean = np.average(places, 0, weights), np.average(targets, 0, weights)
    cross = (places - middle).T * weights @ (targets - mean)
    spread = weights @ ((places - middle) ** 2).sum(axis=1)
    slopes = np.eye(len(middle))
    if spread > least**2 * weights.sum() and cross.any():
        slopes = rotation(cross)
        slopes *= np.sum(slopes * cross) / spread
    return np.vstack([mean - middle @ slopes, slopes])
