"""Finds whether points form a rectangular grid, at any rotation, in any order and with any spacing."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray

# Points lie on one level if they differ by less than this share of the step between two neighbours.
SAME_LEVEL = 1e-3


def find_levels(points: FloatArray) -> NDArray[np.intp] | None:
    """For each axis, the number of each point's level, in order along the axis. None if there is no grid.

    In a rectangular grid, a point and its nearest neighbour differ along one axis alone. That gives one axis,
    and the points on the same level of it form a grid of the remaining axes.
    """
    levels: list[NDArray[np.intp]] = []
    remaining = np.arange(len(points))
    while len(remaining) > 1 and len(levels) < points.shape[1]:
        steps = points[remaining[1:]] - points[remaining[0]]
        lengths = np.linalg.norm(steps, axis=1)
        if not 0 < lengths.min() <= lengths.max() < np.inf:
            return None
        direction = steps[lengths.argmin()] / lengths.min()
        # The farthest point on the same line gives the direction more exactly.
        aside = np.linalg.norm(steps - np.outer(steps @ direction, direction), axis=1)
        farthest = np.argmax(lengths * (aside < SAME_LEVEL * lengths.min()))
        along = points @ steps[farthest] / lengths[farthest]
        order = np.argsort(along)
        level = np.zeros(len(points), np.intp)
        level[order[1:]] = np.cumsum(np.diff(along[order]) > SAME_LEVEL * lengths.min())
        levels.append(level)
        remaining = remaining[level[remaining] == level[remaining[0]]]
    shape = [level.max() + 1 for level in levels]
    if not levels or min(shape) < 2 or np.prod(shape, dtype=float) != len(points):
        return None
    return np.array(levels) if np.bincount(np.ravel_multi_index(levels, shape)).max() == 1 else None
