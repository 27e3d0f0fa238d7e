"""Is a grid really there, or did the search only bend it around the rows?"""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.grid import Grid, distances_to_cuts
from sepcore._fit.common.grids.sample import Sample

# A valley is this many times emptier than its surroundings, even after each fitted number has cleared a
# few rows from it.
VALLEY_DEPTH, ROWS_CLEARED_PER_PARAMETER = 8, 3
# Wrong labels pass for noise up to this rate, if no cell has too many by this many standard deviations.
MOST_LABEL_NOISE, UNEVEN_NOISE = 0.12, 4


def axes_with_gaps(grid: Grid, sample: Sample) -> int:
    """The number of axes whose cuts run through valleys, emptier than the fitting alone could make them."""
    count = 0
    for cuts, z in zip(grid.cuts, grid.project(sample.points), strict=True):
        if len(cuts):
            distances = np.sort(distances_to_cuts(cuts, z))
            # Were there no valley, the rows would come as thickly near a cut as further out.
            ranks, half = np.arange(len(z) // 16 + 1), len(z) // 2
            expected = half * distances[ranks] / max(distances[half], 1e-100)
            freedom = sample.n_features - 1 + len(cuts)
            count += bool((expected > VALLEY_DEPTH * ranks + ROWS_CLEARED_PER_PARAMETER * freedom + 2).any())
    return count


def has_gaps(grid: Grid, sample: Sample) -> bool:
    return axes_with_gaps(grid, sample) == sum(size > 1 for size in grid.shape) > 0


def is_settled(grid: Grid, sample: Sample) -> bool:
    """Is there nothing left to find: gaps at the cuts, and any wrong labels few and evenly strewn?"""
    counts = grid.counts(sample).reshape(-1, sample.n_classes)
    totals = counts.sum(axis=1)
    wrong = totals - counts.max(axis=1)
    rate = wrong.sum() / sample.total
    if rate > MOST_LABEL_NOISE or (wrong > rate * totals + UNEVEN_NOISE * np.sqrt(rate * totals) + 1).any():
        return False
    return has_gaps(grid, sample)
