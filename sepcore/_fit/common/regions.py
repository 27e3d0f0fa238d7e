"""What a partition's cells say about where its classes lie."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sepcore._base.checks import FloatArray

# Each cell counts as a cluster of its own if that explains the rows better by so many nats each.
CLEAR_GAIN = 0.1
# Intervals are even if the widest is less than this many times the narrowest.
EVEN = 1.25


def faces_of(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper cell of each two that touch."""
    cells = np.arange(np.prod(shape)).reshape(shape)
    lower, upper = (
        np.concatenate([np.delete(cells, end, axis).ravel() for axis in range(cells.ndim)]) for end in (-1, 0)
    )
    return lower, upper


def regions_of(classes: np.ndarray) -> np.ndarray:
    """For each cell, flat, a number that it shares with the cells of its class that it touches."""
    lower, upper = faces_of(classes.shape)
    joined = classes.flat[lower] == classes.flat[upper]
    graph = coo_array((joined[joined], (lower[joined], upper[joined])), shape=(classes.size, classes.size))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def cells_are_clusters(
    z: FloatArray, weights: FloatArray, cells: np.ndarray, regions: np.ndarray, floor: FloatArray
) -> bool:
    """Cells of one class that touch may be steps along a curved border, or each hold a cluster."""
    by_cell, by_region = (classification_bic(z, weights, keys, floor) for keys in (cells, regions))
    return by_cell < by_region - CLEAR_GAIN


def classification_bic(z: FloatArray, weights: FloatArray, keys: np.ndarray, floor: FloatArray) -> float:
    """In nats a row, of a Gaussian for each key, with one covariance."""
    positions = np.unique(keys, return_inverse=True)[1]
    counts, means = group_means(z, weights, positions)
    offsets, n = z - means[positions], counts.sum()
    volume = np.linalg.slogdet(offsets.T * weights @ offsets / n + floor)[1] / 2
    price = len(counts) * (z.shape[1] + 1) * np.log(max(n, 2)) / (2 * n)
    return float(volume - counts @ np.log(counts / n) / n + price)


def group_means(
    z: FloatArray, weights: FloatArray, groups: np.ndarray, n_groups: int = 0
) -> tuple[FloatArray, FloatArray]:
    """Each group's weight, and its mean (0 if it has no weight)."""
    counts: np.ndarray = np.bincount(groups, weights, n_groups)
    sums = np.column_stack([np.bincount(groups, weights * column, n_groups) for column in z.T])
    return counts, sums / (counts[:, None] + 1e-300)


def group_medians(z: FloatArray, groups: np.ndarray, n_groups: int = 0) -> FloatArray:
    """Of each column within each group. A group with no rows gets any value."""
    sizes = np.bincount(groups, minlength=n_groups)
    middles = (np.cumsum(sizes) - (sizes + 1) // 2).clip(max=len(z) - 1)
    return np.column_stack([column[np.lexsort((column, groups))[middles]] for column in z.T])


def split_by(keys: np.ndarray) -> list[np.ndarray]:
    """The positions that have each key which occurs, in the order of the keys."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def are_even(cuts: FloatArray, within: float = EVEN) -> bool:
    """Are there enough cuts to tell that the levels are evenly spaced?"""
    widths = cuts[1:] - cuts[:-1]
    return len(cuts) > 2 and widths.max() < within * widths.min()


def nominal_levels(cuts: FloatArray, half_width: float = 1.0) -> FloatArray:
    """Where levels would lie if each were in the middle of its interval. One cut gives no width."""
    if len(cuts) < 2:
        return cuts + np.array([-half_width, half_width])
    edges = np.concatenate([[2 * cuts[0] - cuts[1]], cuts, [2 * cuts[-1] - cuts[-2]]])
    return edges[:-1] / 2 + edges[1:] / 2
