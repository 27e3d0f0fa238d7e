"""Following a grid that has clusters in only some of its cells, with no labels.

An interval then holds clusters at different places, which are no one level, and any of them may be absent
from a chunk. So the map is read from the range of the rows, and counts only if it brings every cut between
the clusters that face it. Then a single cut gives way to a cluster that is too near.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from sepcore._base.checks import FloatArray
from sepcore._base.outcomes import FitError
from sepcore._fit.common.regions import group_means
from sepcore._fit.tracking.chunk import FEW_STATES, LEAST_GROUP, NO_VALLEYS, UNSEEN, Geometry, Move, inliers
from sepcore._fit.tracking.levels import SINGLE_CUT, Levels, crossings

# A grid is sparse if it has this many classes for each cell, and this share of them are unseen.
OWN_CELLS, EMPTY_SHARE = 0.6, 0.2
# Two groups whose means are fewer standard deviations apart than this are one cluster that lies on a cut.
ONE_CLUSTER = 3.5
# The clusters are lost if, by their own widths, over this share of the rows lie beyond their cuts.
MOST_OVERLAP = 0.15
# In halves of the way between facing clusters: how far off their crossings cuts may be, and what is a gain.
BETWEEN, BETTER = 0.4, 0.1
# A cut gives way until it is so many standard deviations from a cluster.
SAFE = 4.5


def is_sparse(geometry: Geometry, z: FloatArray, weights: FloatArray) -> bool:
    counts = geometry.class_counts(z, weights, geometry.still)
    empty = np.mean(counts < UNSEEN * counts.mean()) - 2 * np.exp(-counts.mean() / 2)
    are_many = np.count_nonzero(counts > LEAST_GROUP) > FEW_STATES
    # Among many clusters, the cells that share a class with another are empty too.
    empty += are_many * (1 - len(counts) / geometry.classes.size)
    # With no range to go by, a small grid whose rows have jumped would pass for a sparse one.
    is_known = are_many or geometry.feature_range is not None
    return bool(is_known and len(counts) > OWN_CELLS * geometry.classes.size and empty > EMPTY_SHARE)


def follow(geometry: Geometry, z: FloatArray, weights: FloatArray) -> Move:
    cuts, _, overlap = _between_clusters(geometry, z, weights)
    if overlap > MOST_OVERLAP * weights.sum():
        raise FitError(NO_VALLEYS)
    return (
        geometry.still._replace(cuts=cuts)
        if all((np.diff(each) > 0).all() for each in cuts)
        else geometry.still
    )


def is_better(geometry: Geometry, z: FloatArray, weights: FloatArray, move: Move) -> bool:
    before, after = (_between_clusters(geometry, each, weights)[1] for each in (z, move(z)))
    return after < min(BETWEEN, before - BETTER)


def _clusters(
    geometry: Geometry, z: FloatArray, weights: FloatArray
) -> tuple[np.ndarray, FloatArray, FloatArray, FloatArray]:
    """The cell and weight of each, and its mean and variance along each axis."""
    cells = geometry.cells(z)
    weights, z = weights * inliers(z, cells), z @ geometry.mixing.T
    owners, groups = np.unique(cells, return_inverse=True)
    counts, means = group_means(z, weights, groups)
    variances = group_means((z - means[groups]) ** 2, weights, groups)[1]
    usual = np.average(variances, 0, np.sqrt(counts)) + 1e-6 * z.var(axis=0) + 1e-300
    joins, order = np.arange(len(owners)), np.argsort(-counts)
    for rank, heavy in enumerate(order):
        if joins[heavy] == heavy:
            lighter, spread = order[rank + 1 :], np.maximum(variances[heavy], usual / 4)
            distances = (means[lighter] - means[heavy]) ** 2 @ (1 / spread)
            joins[lighter[(distances < ONE_CLUSTER**2) & (joins[lighter] == lighter)]] = heavy
    groups = joins[groups]
    counts, means = group_means(z, weights, groups, len(owners))
    variances = group_means((z - means[groups]) ** 2, weights, groups, len(owners))[1]
    variances += usual / (counts[:, None] + 1)
    real = counts >= LEAST_GROUP
    return owners[real], counts[real], means[real], variances[real]


def _between_clusters(
    geometry: Geometry, z: FloatArray, weights: FloatArray
) -> tuple[tuple[FloatArray, ...], float, float]:
    """The cuts once they gave way, and how far off they were, and the rows beyond the crossings."""
    cells, counts, centres, variances = _clusters(geometry, z, weights)
    labels, index = geometry.classes, np.unravel_index(cells, geometry.classes.shape)
    cuts, misfits, overlap = tuple(map(np.copy, geometry.cuts)), [], 0.0
    for axis, (means, widths) in enumerate(zip(centres.T, np.sqrt(variances.T), strict=True)):
        for at, cut in enumerate(geometry.cuts[axis]):
            below, above = (labels[(*index[:axis], side, *index[axis + 1 :])] for side in (at, at + 1))
            # A cut within one class may run right through its cluster.
            facing = (np.where(index[axis] <= at, below, above) == labels.flat[cells]) & (below != above)
            lower, upper = (np.flatnonzero(facing & side) for side in (index[axis] <= at, index[axis] > at))
            if not (len(lower) and len(upper)):
                misfits.append(1.0)
                continue
            pair = [lower[(means + 3 * widths)[lower].argmax()], upper[(means - 3 * widths)[upper].argmin()]]
            found = crossings(Levels(counts[pair], means[pair], widths[pair] ** 2, False), np.ones(2))
            crossing, ends = found.weighted[0], means[pair] + SAFE * widths[pair] * [1, -1]
            misfits.append(min(2 * abs(crossing - cut) / (np.ptp(means[pair]) + 1e-300), 1))
            overlap += counts[pair] @ ndtr((means[pair] - crossing) * [1, -1] / widths[pair])
            if (crossing - cut) ** 2 * found.precisions[0] > SINGLE_CUT**2 and np.ptp(index[axis][pair]) == 1:
                cuts[axis][at] = np.clip(cut, min(ends[0], crossing), max(ends[1], crossing))
    return cuts, float(np.mean(misfits)), overlap
