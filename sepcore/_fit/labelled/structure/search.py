"""The search for slabs and grids: gather directions, put them together, and keep the cheapest grid."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from sepcore._fit.common.grids.cuts import quantile_grid, with_best_axis
from sepcore._fit.common.grids.directions import COARSE, MEDIUM, Cloud, distinct, mixtures_of
from sepcore._fit.common.grids.gaps import has_gaps
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.labelled.structure.best import BestGrid
from sepcore._kernels.fit.cutting import agreements

N_SOURCES = 5
# Directions with a larger cosine are one axis found twice.
DISTINCT_AXES = 0.95
# In the pool a slight turn is worth keeping, since it can open a gap.
DISTINCT_IN_POOL = 0.9999
# How many directions are kept from one source to the next: with gaps, informative, and in the pool, which
# begins with the best few that have gaps. At first there are only these few, and some features and means.
GAPPED, INFORMATIVE, POOL, BEST_FEW, FIRST_INFORMATIVE = 8, 60, 64, 4, 12
# Leading directions of the class means and covariances, and the random mixtures of each, that start a climb.
MEANS, MIXED_MEANS, SPREADS, MIXED_SPREADS = 4, 3, 3, 4
# Steps down the kurtosis from a first guess, and from one within cells; and steps of FastICA.
KURTOSIS_STEPS, KURTOSIS_STEPS_IN_CELLS, ICA_STEPS = 12, 8, 40
# Short tails are sought among this many leading directions, and on a second try among more.
NARROW_SPAN, WIDE_SPAN = 6, 12
# The most starts that are climbed together; and the random ones, for each dimension and in all.
MOST_STARTS, RANDOM_PER_DIMENSION, MOST_RANDOM = 48, 8, 64
# A grid's axes are sought among mixtures of so many diagonals, with this many mixtures for each diagonal.
DIAGONALS, MIXTURES_PER_DIAGONAL = (2, 3, 5), 64
# A further axis is chosen among this many of the pool, at a bandwidth that is wide enough for a small cell.
POOL_FOR_NEXT_AXIS, BANDWIDTH_IN_CELLS = 16, 0.05
# Ranks are screened as bytes, and a grid starts with at most 2**6 intervals on an axis.
N_RANKS, MOST_START_BITS = 256, 6
# For tuples of each size: how many of the best directions to draw from, and the bits of resolution to try.
SCREENS: dict[int, tuple[int, list[tuple[int, ...]]]] = {
    1: (64, [(3,), (6,), (8,)]),
    2: (32, [(2, 2), (4, 4), (5, 5), (3, 7), (7, 3)]),
    3: (12, [(2, 2, 2), (3, 3, 3), (4, 4, 4), (2, 2, 6), (2, 6, 2), (6, 2, 2)]),
    4: (8, [(2, 2, 2, 2), (3, 3, 3, 3)]),
}


def search(
    sample: Sample,
    features: np.ndarray,
    limits: Limits,
    rng: np.random.Generator,
    report: Callable[[float], object],
) -> Grid:
    """Try ever costlier sources of directions on whitened rows; `features` are the columns, as directions."""
    best, pool = BestGrid(sample, limits), features[:0]
    cloud = Cloud.of(sample, best.grid)
    unlabelled = cloud.without_labels()

    def sources() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Directions to climb from with the labels in view, and without."""
        rank = sample.n_features
        means, spreads = (
            cloud.mean_directions(min(sample.n_classes - 1, MEANS)),
            cloud.spread_directions(SPREADS),
        )
        mixed = [mixtures_of(means[:MIXED_MEANS], MIXED_MEANS, rng), mixtures_of(spreads, MIXED_SPREADS, rng)]
        starts = np.vstack([means, spreads, *mixed])
        starts = distinct(starts, len(starts))
        found = cloud.descend_kurtosis(starts, KURTOSIS_STEPS)
        yield np.vstack([cloud.climb(starts, COARSE), found]), found
        found = cloud.low_kurtosis_directions(min(3 * (rank + 2), MOST_STARTS), NARROW_SPAN, rng)
        yield found, found
        found = cloud.independent_components(np.linalg.qr(rng.standard_normal((rank, rank)))[0], ICA_STEPS)
        yield found, found
        anywhere = mixtures_of(np.eye(rank), min(RANDOM_PER_DIMENSION * rank, MOST_RANDOM), rng)
        found = cloud.low_kurtosis_directions(2 * (rank + BEST_FEW), WIDE_SPAN, rng)
        yield cloud.climb(anywhere, COARSE), np.vstack([found, anywhere])
        # Bell-shaped rows have no short tails to follow, but a grid's axes are mixtures of its diagonals.
        mixed = [mixtures_of(pool[BEST_FEW:][:size], MIXTURES_PER_DIAGONAL * size, rng) for size in DIAGONALS]
        found = unlabelled.climb(unlabelled.ranked(np.vstack([*mixed, anywhere]), MOST_STARTS), COARSE[1:])
        yield found[:GAPPED], found

    informative = cloud.ranked(np.vstack([cloud.mean_directions(MEANS), features]), FIRST_INFORMATIVE)
    gapped, extended = unlabelled.ranked(features, BEST_FEW), best.grid
    for done, (for_labels, for_gaps) in enumerate(sources(), 1):
        # A diagonal of a grid says more about the label than its axes do, but only they have gaps.
        gapped = unlabelled.ranked(
            np.vstack([unlabelled.local_maxima(for_gaps), gapped]), GAPPED, DISTINCT_AXES
        )
        _assemble(best, gapped[: limits.axes], in_order=True)
        if has_gaps(best.grid, sample):
            _extend(best, pool)
        if not best.settled:
            informative = cloud.ranked(np.vstack([cloud.local_maxima(for_labels), informative]), INFORMATIVE)
            pool = distinct(np.vstack([gapped[:BEST_FEW], informative]), POOL, DISTINCT_IN_POOL)
            _assemble(best, pool, in_order=False)
            if best.grid is not extended:
                _extend(best, pool)
                extended = best.grid
        report(done / N_SOURCES)
        if best.settled:
            break
    return best.grid


def _assemble(best: BestGrid, directions: np.ndarray, in_order: bool) -> None:
    """Make grids of the tuples of directions whose quantile cells best predict the label.

    With `in_order`, the only tuples tried are the first direction, the first two, and so on.
    """
    order = np.argsort(directions @ best.sample.points.T)
    ranks = np.empty(order.shape, np.uint8)
    np.put_along_axis(ranks, order, np.arange(order.shape[1]) * N_RANKS // order.shape[1], axis=1)
    labels = best.sample.labels
    # What random labels would score, and about one standard deviation more.
    to_beat = np.sum(np.bincount(labels) ** 2) / len(labels) + np.sqrt(len(labels)) / 2
    for size in range(1, min(best.limits.axes, len(directions), len(SCREENS)) + 1):
        count, resolutions = SCREENS[size]
        drawn = range(size if in_order else min(count, len(ranks)))
        tuples = np.array(list(itertools.combinations(drawn, size)))
        scores = np.array([agreements(ranks, tuples, np.array(bits), labels) for bits in resolutions])
        if scores.max() > to_beat and not best.settled:
            to_beat = scores.max()
            resolution, index = np.unravel_index(scores.argmax(), scores.shape)
            shape = tuple(2 ** min(bits, MOST_START_BITS) for bits in resolutions[resolution])
            best.offer(quantile_grid(directions[tuples[index]], shape, best.sample))


def _extend(best: BestGrid, pool: np.ndarray) -> None:
    """Add or swap axes while that lowers the cost."""
    for _ in range(2 * best.limits.axes):
        if best.settled or not best.grid.n_axes:
            return
        grid = best.grid
        bases = sorted(map(grid.without_axis, range(grid.n_axes)), key=best.price)[:2]
        if grid.n_axes < best.limits.axes:
            bases = [grid, *bases[: 2 * (grid.n_axes > 1)]]
        if not any(best.offer(_with_next_axis(base, best, pool)) for base in bases):
            return


def _with_next_axis(grid: Grid, best: BestGrid, pool: np.ndarray) -> Grid:
    cloud = Cloud.of(best.sample, grid)
    starts = np.vstack([cloud.mean_directions(2), cloud.spread_directions(1)])
    found = cloud.climb(
        np.vstack([starts, cloud.descend_kurtosis(starts, KURTOSIS_STEPS_IN_CELLS)]), COARSE[1:] + MEDIUM[1:]
    )
    directions = np.vstack([starts[:1], found, pool[:POOL_FOR_NEXT_AXIS]])
    directions = cloud.most_informative(directions, BANDWIDTH_IN_CELLS, BEST_FEW)
    return with_best_axis(grid, directions, best.cost, best.limits.cells)
