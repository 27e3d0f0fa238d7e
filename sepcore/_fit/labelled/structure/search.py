"""The search for slabs and grids: gather directions, put them together, and keep the cheapest grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from sepcore._fit.common.grids.cuts import quantile_grid, with_best_axis
from sepcore._fit.common.grids.directions import COARSE, MEDIUM, SAME_GAPS, Cloud, distinct, mixtures_of
from sepcore._fit.common.grids.gaps import has_gaps
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.problem import FEW, MANY
from sepcore._fit.common.grids.sample import Sample, unit
from sepcore._fit.labelled.structure.best import BestGrid
from sepcore._kernels.fit.cutting import agreements

# Directions with a larger cosine are one axis found twice.
DISTINCT_AXES = 0.95
# Steps down the kurtosis from a guess. FastICA starts anywhere, and gets a few times as many.
KURTOSIS_STEPS = 10
# Tuples of axes are screened on the rows' ranks, as bytes, in grids of about one cell for each row.
MOST_TUPLES, RANK_BITS, CELL_BITS = 256, 8, 12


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
        means, spreads = cloud.mean_directions(min(sample.n_classes - 1, FEW)), cloud.spread_directions(FEW)
        starts = np.vstack([means, spreads, mixtures_of(means, FEW, rng), mixtures_of(spreads, FEW, rng)])
        starts = distinct(starts, MANY)
        found = cloud.descend_kurtosis(starts, KURTOSIS_STEPS)
        yield np.vstack([cloud.climb(starts, COARSE), found]), found
        count = min(FEW * rank, MANY)
        found = cloud.low_kurtosis_directions(count, 2 * FEW, rng)
        yield found, found
        turned = np.linalg.qr(rng.standard_normal((rank, rank)))[0]
        found = cloud.independent_components(turned, FEW * KURTOSIS_STEPS)
        yield found, found
        anywhere = mixtures_of(np.eye(rank), count, rng)
        found = cloud.low_kurtosis_directions(2 * (rank + FEW), FEW**2, rng)
        yield cloud.climb(anywhere, COARSE), np.vstack([found, anywhere])
        # Bell-shaped rows have no short tails to follow, but a grid's axes are mixtures of its diagonals.
        mixed = [mixtures_of(pool[FEW:][:size], MANY * size, rng) for size in range(2, FEW + 1)]
        found = unlabelled.climb(unlabelled.ranked(np.vstack([*mixed, anywhere]), count), COARSE[1:])
        yield found[: 2 * FEW], found

    informative = cloud.ranked(np.vstack([cloud.mean_directions(FEW), features]), FEW**2)
    gapped, extended = unlabelled.ranked(features, FEW), best.grid
    for done, (for_labels, for_gaps) in enumerate(sources(), 1):
        # A diagonal of a grid says more about the label than its axes do, but only they have gaps.
        gapped = unlabelled.ranked(
            np.vstack([unlabelled.local_maxima(for_gaps), gapped]), 2 * FEW, DISTINCT_AXES
        )
        _assemble(best, gapped[: limits.axes], in_order=True)
        if has_gaps(best.grid, sample):
            _extend(best, pool)
        if not best.settled:
            informative = cloud.ranked(np.vstack([cloud.local_maxima(for_labels), informative]), MANY)
            pool = distinct(np.vstack([gapped[:FEW], informative]), MANY, SAME_GAPS)
            _assemble(best, pool, in_order=False)
            if best.grid is not extended:
                _extend(best, pool)
                extended = best.grid
        report(done / (done + 1))
        if best.settled:
            break
    if best.grid.n_axes == 2 and not best.settled:
        # A chequerboard's diagonals part its classes too, with more cells.
        _assemble(best, unit(np.array([[1, 1], [1, -1]]) @ best.grid.directions), in_order=False)
    return best.grid


def _assemble(best: BestGrid, directions: np.ndarray, in_order: bool) -> None:
    """Make grids of the tuples of directions whose quantile cells best predict the label.

    With `in_order`, the only tuples tried are the first direction, the first two, and so on.
    """
    order = np.argsort(directions @ best.sample.points.T)
    ranks = np.empty(order.shape, np.uint8)
    np.put_along_axis(ranks, order, np.arange(order.shape[1]) * 2**RANK_BITS // order.shape[1], axis=1)
    labels = best.sample.labels
    # What random labels would score, and about one standard deviation more.
    to_beat = np.sum(np.bincount(labels) ** 2) / len(labels) + np.sqrt(len(labels)) / 2
    for size in range(1, min(best.limits.axes, len(directions), FEW) + 1):
        count = max(count for count in range(MANY + 1) if math.comb(count, size) <= MOST_TUPLES)
        drawn, resolutions = range(size if in_order else min(count, len(ranks))), _resolutions(size)
        tuples = np.array(list(itertools.combinations(drawn, size)))
        scores = np.array([agreements(ranks, tuples, np.array(bits), labels) for bits in resolutions])
        if scores.max() > to_beat and not best.settled:
            to_beat = scores.max()
            resolution, index = np.unravel_index(scores.argmax(), scores.shape)
            shape = tuple(min(2**bits, MANY) for bits in resolutions[resolution])
            best.offer(quantile_grid(directions[tuples[index]], shape, best.sample))


def _resolutions(size: int) -> list[tuple[int, ...]]:
    """The bits of each axis: alike on all, or few on all but one."""
    alike = [(bits,) * size for bits in range(2, min(CELL_BITS // size, RANK_BITS) + 1)]
    return alike + sorted(
        set(itertools.permutations([min(CELL_BITS - 2 * size, RANK_BITS)] + [2] * (size - 1)))
    )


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
        np.vstack([starts, cloud.descend_kurtosis(starts, KURTOSIS_STEPS)]), np.append(COARSE[1], MEDIUM)
    )
    directions = np.vstack([starts[:1], found, pool[: FEW**2]])
    directions = cloud.most_informative(directions, MEDIUM[1], FEW)
    return with_best_axis(grid, directions, best.cost, best.limits.cells)
