"""Following a grid that has clusters in only some of its cells, with no labels.

An interval then holds clusters at different places, which are no one level. So each cut belongs between the
nearest cluster on either side, and the gain and offset of its axis follow from that.
"""

from __future__ import annotations

import functools

import numpy as np
from scipy.special import ndtr

from sepcore._base.checks import FloatArray
from sepcore._base.outcomes import FitError
from sepcore._fit.common.regions import group_means
from sepcore._fit.tracking.chunk import LEAST_GROUP, ROWS_TO_REFUSE, Geometry, Move, inliers
from sepcore._fit.tracking.levels import Crossings, Levels, crossings, joined, mapped, with_single_cuts

# A grid is sparse if so many of its cells have under a tenth of the rows that independent levels would give.
EMPTY_SHARE = 0.2
# Two groups whose means are fewer standard deviations apart than this are one cluster that lies on a cut.
ONE_CLUSTER = 3.5
# The clusters are lost if, by their own widths, over this share of the rows lie beyond their cuts.
MOST_OVERLAP = 0.15
ROUNDS = 3


def is_sparse(geometry: Geometry, z: FloatArray, weights: FloatArray) -> bool:
    if geometry.r == 1 or weights.sum() < ROWS_TO_REFUSE:
        return False
    counts = np.bincount(geometry.cells(z), weights, geometry.classes.size).reshape(geometry.classes.shape)
    shares = [
        np.bincount(levels, weights, len(cuts) + 1) / weights.sum()
        for levels, cuts in zip(geometry.levels(z), geometry.cuts, strict=True)
    ]
    expected = weights.sum() * functools.reduce(np.multiply.outer, shares)
    telling = expected > LEAST_GROUP
    return bool(
        np.count_nonzero(telling & (counts < expected / 10)) > EMPTY_SHARE * np.count_nonzero(telling)
    )


def follow(geometry: Geometry, z: FloatArray, weights: FloatArray) -> Move:
    move = geometry.still
    for _ in range(ROUNDS):
        moved = move(z)
        cells, counts, means, variances = _clusters(geometry, moved, weights, move.cuts)
        placements, errors = [], 0.0
        for axis, cuts in enumerate(move.cuts):
            levels = Levels(counts, means[:, axis], variances[:, axis], False)
            found, overlap = _crossings(geometry, axis, cells, levels)
            placement, places = mapped(cuts, found, False, 2.0)
            placements.append(with_single_cuts(placement, found, places))
            errors += overlap
        if errors > MOST_OVERLAP * weights.sum():
            raise FitError("the cuts lie in no valleys (a Mixture can follow clusters that overlap so much)")
        move = move.then(joined(placements))
        if not any(placement.statistic for placement in placements):
            break
    return move


def _clusters(
    geometry: Geometry, z: FloatArray, weights: FloatArray, cuts: tuple[FloatArray, ...]
) -> tuple[np.ndarray, FloatArray, FloatArray, FloatArray]:
    """The cell, weight, mean and variances of each."""
    cells = geometry.cells(z, cuts)
    weights = weights * inliers(z, cells)
    owners, groups = np.unique(cells, return_inverse=True)
    counts, means = group_means(z, weights, groups)
    variances = group_means((z - means[groups]) ** 2, weights, groups)[1]
    usual = np.average(variances, 0, np.sqrt(counts)) + 1e-6 * z.var(axis=0) + 1e-300
    joins = np.arange(len(owners))
    order = np.argsort(-counts)
    for rank, heavy in enumerate(order):
        if joins[heavy] == heavy:
            lighter = order[rank + 1 :]
            distances = ((means[lighter] - means[heavy]) ** 2 / np.maximum(variances[heavy], usual / 4)).sum(
                axis=1
            )
            joins[lighter[(distances < ONE_CLUSTER**2) & (joins[lighter] == lighter)]] = heavy
    groups = joins[groups]
    counts, means = group_means(z, weights, groups, len(owners))
    variances = group_means((z - means[groups]) ** 2, weights, groups, len(owners))[1]
    variances += usual / (counts[:, None] + 1)
    real = counts >= LEAST_GROUP
    return owners[real], counts[real], means[real], variances[real]


def _crossings(geometry: Geometry, axis: int, cells: np.ndarray, clusters: Levels) -> tuple[Crossings, float]:
    """At each cut of an axis; and the rows that the clusters have beyond those crossings."""
    labels, widths = geometry.classes, np.sqrt(clusters.variances)
    index = np.unravel_index(cells, labels.shape)
    found, overlap = np.zeros((3, labels.shape[axis] - 1)), 0.0
    for at in range(found.shape[1]):
        below, above = (labels[(*index[:axis], side, *index[axis + 1 :])] for side in (at, at + 1))
        # A cut within one class may run right through its cluster.
        own = np.where(index[axis] <= at, below, above) == labels.flat[cells]
        lower, upper = (
            np.flatnonzero(side & own & (below != above)) for side in (index[axis] <= at, index[axis] > at)
        )
        if len(lower) and len(upper):
            pair = [
                lower[(clusters.means + 3 * widths)[lower].argmax()],
                upper[(clusters.means - 3 * widths)[upper].argmin()],
            ]
            counts, means = clusters.counts[pair], clusters.means[pair]
            found[:, at] = np.ravel(
                crossings(Levels(counts, means, clusters.variances[pair], False), np.ones(2))
            )
            overlap += counts @ ndtr((means - found[1, at]) * [1, -1] / widths[pair])
    return Crossings(*found), overlap
