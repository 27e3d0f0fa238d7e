"""What a partition's cells say about where its classes lie."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sepcore._base.checks import FloatArray
from sepcore._model.partition import Partition, cell_classes

Indices = NDArray[np.signedinteger[Any]]

# A class's rows in one region are fitted apart from its others if there are at least so many.
LEAST_REGION_ROWS = 8
# Each cell counts as a region if that explains the rows better by so many nats each.
CLEAR_GAIN = 0.1


def regions_of(p: Partition) -> Indices:
    """A number for each cell, which it shares with the cells of its class that it touches."""
    classes, cells = cell_classes(p), np.arange(p.labels.size).reshape(p.shape)
    lower = np.concatenate([np.delete(cells, -1, axis).ravel() for axis in range(cells.ndim)])
    upper = np.concatenate([np.delete(cells, 0, axis).ravel() for axis in range(cells.ndim)])
    joined = classes[lower] == classes[upper]
    graph = coo_array((joined[joined], (lower[joined], upper[joined])), shape=(cells.size, cells.size))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def groups_of(
    p: Partition, z: FloatArray, cells: Indices, labels: Indices, floor: FloatArray
) -> list[Indices]:
    """The rows of each class, split by region. A row outside those regions joins the nearest of them."""
    regions = regions_of(p)[cells]
    at_home = cell_classes(p)[cells] == labels
    # Cells that touch may be steps along a curved border, or each hold a cluster of its own.
    if at_home.any():
        home = z[at_home]
        if _surprise(home, cells[at_home], floor) < _surprise(home, regions[at_home], floor) - CLEAR_GAIN:
            regions = cells
    at_home &= np.bincount(regions, at_home)[regions] >= LEAST_REGION_ROWS
    groups = []
    for rows in split_by(labels):
        home, strays = rows[at_home[rows]], rows[~at_home[rows]]
        parts = [home[part] for part in split_by(regions[home])]
        if len(parts) < 2:
            groups.append(rows)
            continue
        spreads = np.maximum(z[home].std(axis=0), np.finfo(float).tiny)
        centres = np.array([np.median(z[part], axis=0) for part in parts])
        nearest = KDTree(centres / spreads).query(z[strays] / spreads)[1]
        groups += [np.concatenate([part, strays[nearest == at]]) for at, part in enumerate(parts)]
    return groups


def _surprise(z: FloatArray, keys: Indices, floor: FloatArray) -> float:
    """Nats a row under a Gaussian for each key, with one covariance, and a price for each parameter."""
    _, positions, counts = np.unique(keys, return_inverse=True, return_counts=True)
    (n, r), shares = z.shape, counts / len(z)
    offsets = z - np.column_stack([np.bincount(positions, along) / counts for along in z.T])[positions]
    volume = np.linalg.slogdet(offsets.T @ offsets / n + floor)[1] / 2
    return float(volume - shares @ np.log(shares) + len(counts) * (r + 1) * np.log(n) / (2 * n))


def split_by(keys: Indices) -> list[Indices]:
    """The positions that have each key which occurs, in the order of the keys."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def cell_centres(p: Partition, z: FloatArray, cells: Indices, wanted: Indices) -> FloatArray:
    """Where rows of the `wanted` cells would lie along each projection, judging by the rows `z` of others."""
    columns = []
    places = zip(np.unravel_index(cells, p.shape), np.unravel_index(wanted, p.shape), strict=True)
    for along, boundaries, (seen, asked) in zip(z.T, p.boundaries, places, strict=True):
        medians = np.full(len(boundaries) - 1, np.nan)
        for rows in split_by(seen):
            medians[seen[rows[0]]] = np.median(along[rows])
        columns.append(_with_empty_intervals(medians, boundaries)[asked])
    return np.column_stack(columns)


def _with_empty_intervals(medians: FloatArray, boundaries: FloatArray) -> FloatArray:
    """An empty interval gets its middle, or if it has no end the mirror image of its neighbour's centre."""
    with np.errstate(invalid="ignore"):
        centres = np.where(np.isnan(medians), boundaries[:-1] / 2 + boundaries[1:] / 2, medians)
    for end, neighbour, cut in ((0, 1, 1), (-1, -2, -2)):
        if not np.isfinite(centres[end]):
            centres[end] = 2 * boundaries[cut] - centres[neighbour]
    return centres
