"""Following a grid whose axes are independent, and each have levels: turn the axes, then place their cuts."""

from __future__ import annotations

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._base.outcomes import FitError
from sepcore._fit.common.regions import are_even
from sepcore._fit.common.shrinkage import by_chance, share_kept
from sepcore._fit.tracking.blind_axis import Axis
from sepcore._fit.tracking.chunk import Geometry, Move, inliers
from sepcore._fit.tracking.levels import crossings, joined, labelled_levels, mapped, with_single_cuts

# Turning stops when a step moves no row by this share of the spacing, or after so many steps.
SETTLED, MOST_STEPS = 0.04, 30
# Where one axis's level all but gives away another's, as in a chunk of a few points, wrong decisions are all
# that varies. This share of the variance must be left for a turn to be measured.
INDEPENDENT = 0.6


def follow_labelled(
    geometry: Geometry,
    z: FloatArray,
    weights: FloatArray,
    classes: np.ndarray,
    trusted: np.ndarray,
    turns: bool,
) -> Move:
    cells = geometry.nearest_cells(z, classes, np.arange(geometry.classes.size))
    levels = list(np.unravel_index(cells, geometry.classes.shape))
    kept = np.all([inliers(z[:, [axis]], level, trusted) for axis, level in enumerate(levels)], 0)
    if not kept.any():
        return geometry.still
    z, weights, levels, move = z[kept], weights[kept], [level[kept] for level in levels], geometry.still
    if turns and geometry.r > 1:
        slopes, centre, statistic = _crosstalk(z.T, weights, levels)
        move = _undoing(slopes * share_kept(statistic, by_chance(slopes.size - len(slopes), 0)), centre, move)
    placements = []
    for axis, (along, cuts) in enumerate(zip(move(z).T, geometry.cuts, strict=True)):
        fitted = labelled_levels(along, weights, levels[axis], len(cuts) + 1, are_even(cuts))
        found = crossings(fitted, _costs(geometry, axis))
        if not fitted.is_even:
            found = found._replace(precisions=found.precisions * (fitted.counts[1:] * fitted.counts[:-1] > 0))
        placement, places = mapped(cuts, found, fitted.is_even, blind=False)
        placements.append(placement if fitted.is_even else with_single_cuts(placement, found, places))
    return move.then(joined(placements))


def follow_unlabelled(
    geometry: Geometry, z: FloatArray, weights: FloatArray, steps: FloatArray, turns: bool
) -> Move:
    move, placements = _turn(geometry, z, weights) if turns and geometry.r > 1 else geometry.still, []
    for axis, (along, cuts) in enumerate(zip(np.ascontiguousarray(move(z).T), move.cuts, strict=True)):
        try:
            placements.append(Axis(along, weights, cuts, _costs(geometry, axis), steps[axis]).follow())
        except FitError as error:
            where = f"along projection {geometry.axes[axis]}, " if geometry.r > 1 else ""
            raise FitError(f"{where}{error}") from None
    return move.then(joined(placements))


def _costs(geometry: Geometry, axis: int) -> FloatArray:
    """The mean cost of each level of an axis."""
    return geometry.costs[geometry.classes.swapaxes(0, axis)].mean(axis=tuple(range(1, geometry.r)))


def _crosstalk(
    columns: FloatArray, weights: FloatArray, levels: list[np.ndarray]
) -> tuple[FloatArray, FloatArray, float]:
    """Within each level of an axis, the slopes of the readings on the other axes' levels.

    Also the rows' centre, and Wald's statistic for all the slopes. A slope stays 0 unless INDEPENDENT of
    the other levels' variance lies within this axis's.
    """
    r, total = len(columns), weights.sum()
    centre = columns @ weights / total
    counts = [np.bincount(level, weights) + 1e-300 for level in levels]
    means = [
        np.bincount(level, weights * column) / count
        for level, column, count in zip(levels, columns, counts, strict=True)
    ]
    sent = np.array([(means[axis] - centre[axis]).take(level) for axis, level in enumerate(levels)])
    residuals, weighted = columns - centre[:, None] - sent, sent * weights
    products, gram = weighted @ residuals.T, weighted @ sent.T
    slopes, statistic = np.zeros((r, r)), 0.0
    for axis in range(r):
        others = [other for other in range(r) if other != axis]
        sums = np.array([np.bincount(levels[axis], weighted[other]) for other in others])
        # One row that spans the other axes and shows no slope keeps a lopsided chunk from turning freely.
        ridge = np.array([np.ptp(means[other][counts[other] > 1e-9]) ** 2 + 1e-300 for other in others])
        within = gram[others][:, others] - (sums / counts[axis]) @ sums.T + np.diag(ridge / 12)
        if ridge.min() <= 1e-300 or (within.diagonal() < INDEPENDENT * gram.diagonal()[others]).any():
            continue
        slopes[others, axis] = np.linalg.solve(within, products[others, axis])
        explained = slopes[others, axis] @ products[others, axis]
        spare = total - np.count_nonzero(counts[axis] > 1e-9) - r
        left = residuals[axis] * weights @ residuals[axis] - explained
        statistic += max(spare, 0) * explained / max(left, 1e-12 * explained, 1e-300)
    return slopes, centre, statistic


def _undoing(crosstalk: FloatArray, centre: FloatArray, move: Move) -> Move:
    if not crosstalk.any() or np.linalg.det(mixed := np.eye(len(centre)) + crosstalk) < 0.1:
        return move
    slopes: np.ndarray = np.linalg.inv(mixed)
    return move.then(Move(slopes, centre - centre @ slopes, move.cuts))


def _turn(geometry: Geometry, z: FloatArray, weights: FloatArray) -> Move:
    """Decide, take out the crosstalk, and repeat. The first step tests whether there is any."""
    still = move = geometry.still
    distances = np.abs(z.T - geometry.centre[:, None])
    spans = np.array([cuts[-1] - cuts[0] for cuts in geometry.cuts])
    reach = spans / 2 + 1.5 * geometry.spacings
    if geometry.feature_range is None and not spans.all():
        reach = np.where(spans > 0, reach, 3 * np.quantile(distances, 0.75, axis=1))
    near = (distances <= reach[:, None]).all(axis=0)
    if not near.all():
        z, weights = z[near], weights[near]
    if len(z) <= 2 * geometry.r:
        return still
    n_slopes, kept = geometry.r * (geometry.r - 1), 0.0
    for step in range(MOST_STEPS):
        moved = move(z) if step else z
        slopes, centre, statistic = _crosstalk(np.ascontiguousarray(moved.T), weights, geometry.levels(moved))
        kept = max(kept, share_kept(statistic, by_chance(n_slopes)))
        if not kept:
            break
        move = _undoing(slopes, centre, move)
        if statistic < n_slopes or (reach @ np.abs(slopes) < SETTLED * geometry.spacings).all():
            break
    return Move(kept * move.slopes + (1 - kept) * still.slopes, kept * move.offset, still.cuts)
