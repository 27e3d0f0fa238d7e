"""Following a partition with no labels: a first start from where it is, second ones, and the check.

A jump is judged by the classification likelihood: how well the regions that a partition decides cluster the
rows. It falls when a border cuts a cluster in two, and when one region holds two clusters. A small move is
judged by the rows that lie near the borders, which assumes no shape of cluster.
"""

from __future__ import annotations

import contextlib

import numpy as np
from scipy.spatial import KDTree

from sepcore._base.checks import FloatArray
from sepcore._base.once import cached_property
from sepcore._base.outcomes import FitError
from sepcore._fit.common.regions import are_even, classification_bic, group_means
from sepcore._fit.common.remembered import feature_range, within
from sepcore._fit.tracking import axes, clusters, sparse
from sepcore._fit.tracking.chunk import (
    FEW_STATES,
    IDLE,
    LEAST_GROUP,
    LEAST_ROWS,
    ROWS_TO_REFUSE,
    Chunk,
    Geometry,
    Move,
    are_all_seen,
    inliers,
    lengths_of,
)
from sepcore._fit.tracking.turning import turned

# A second start needs so many rows for each class, or for each level of a grid.
ROWS_A_CLASS = 10
# After a move that decides this share of the rows otherwise, a second start may do better.
LARGE_MOVE = 0.1
# A classification likelihood is clearly better by so many nats a row.
CLEARLY = 0.03
# Borders that labels placed need not cluster the rows best. It takes so many nats to give them up.
DECISIVE = 0.2
# A chunk that lacks an outer cluster has a smaller range. So a gain beyond this factor needs more evidence.
LARGE_GAIN = 1.25
# Rows lie less than this share of the model's range outside it, on average, or so many spacings off the cuts.
OUTSIDE, FAR = 0.03, 6
# Their middle, and the steps to which they were rounded, are found among so many.
SAMPLED_ROWS = 256
# The bulk is this share of the rows. Rows so many times as far out are glitches, unless they are a cluster.
BULK, BEYOND_BULK = 0.8, 2.0
# A cluster is so many times as dense as if its rows filled the way to it.
DENSE = 50.0
# Errors come from the tails. So near a border is where this share of the rows are, or so many deviations.
NEAR_SHARE, NEAR = 0.02, 0.2
# Rows spread evenly over square cells put about a tenth that near a border, and clusters under this share.
CROWDED = 0.06
# Labels see more than clusters show. A move that clears under this share of the near rows is no drift.
LEAST_CLEARED = 0.07
# Intervals that are alike to within this factor were drawn, not learned.
EXACT = 1.01


def follow(geometry: Geometry, chunk: Chunk, turns: bool) -> Move:
    """The move that reads the features."""
    points, weights, _ = chunk
    start = unchanged = geometry.reading
    if weights.sum() < LEAST_ROWS:
        return unchanged
    z = unchanged(points)
    has_levels = geometry.has_levels(z, weights)
    # With fewer rows, a projection would turn to agree with its own mistakes; and an unseen class may be
    # anywhere outside the span.
    may_turn = turns and geometry.r < points.shape[1] < len(points) / 4
    if may_turn and are_all_seen(geometry.class_counts(z, weights, geometry.still)):
        groups = geometry.cells(z) if has_levels else geometry.regions[geometry.cells(z)]
        if found := turned(points, geometry.basis, weights * inliers(z, groups), groups):
            start, z = Move(*found[:2], geometry.cuts), found[2]
    unturned = None if start is unchanged else unchanged(points)
    move = _Search(geometry, chunk, z, has_levels, turns).best(unturned)
    return unchanged if move is None else start.then(move)


class _Search:
    def __init__(self, geometry: Geometry, chunk: Chunk, z: FloatArray, has_levels: bool, turns: bool):
        self.geometry, self.points, self.z, self.weights = geometry, chunk.points, z, chunk.weights
        self.has_levels, self.turns, self.still = has_levels, turns, geometry.still
        self.designed = has_levels and geometry.is_even
        self.sample = self.points[:: len(z) // SAMPLED_ROWS + 1]

    def best(self, unturned: FloatArray | None) -> Move | None:
        """Or None, if the unchanged partition is as good. If z was turned, it read the rows as `unturned`."""
        geometry = self.geometry
        is_line = geometry.r == 1 and self.has_levels
        try:
            best, lost = self._followed(self.still), None
        except FitError as error:
            # A second start would take idle rows for a class.
            if error.args == (IDLE,):
                raise
            best, lost = self.still, error
        # No labels chose the cuts of an exact grid, and each cut that moved on a line has shown its valley.
        is_exact = self.has_levels and all(len(cuts) == 1 or are_even(cuts, EXACT) for cuts in geometry.cuts)
        is_kept = ((is_line or is_exact) and unturned is None) or self._clears_borders(best, unturned)
        best = best if is_kept else self.still
        seen, in_doubt = self._counts(best), lost is not None or self._differ(best, self.still)
        if is_far := not (in_doubt or are_all_seen(seen)) and self._is_far():
            in_doubt, lost = True, FitError("most rows lie far beyond where the levels were")
        is_enough = self.weights.sum() >= max(ROWS_A_CLASS * np.count_nonzero(seen), ROWS_TO_REFUSE)
        if is_enough and self._may_have_jumped(is_line, in_doubt, seen):
            # A first start that went far may have spun or stopped short, so a second one wins a tie.
            least = max(
                self._gain(best) + (-CLEARLY if in_doubt else CLEARLY), CLEARLY if self.designed else DECISIVE
            )
            least = -CLEARLY if is_far else least
            if anew := self._anew(None if in_doubt else best, least):
                return anew
        if lost:
            raise lost
        return best if is_kept else None

    def _may_have_jumped(self, is_line: bool, in_doubt: bool, seen: FloatArray) -> bool:
        has_range = self.geometry.feature_range is not None
        if is_line:
            # An outer cell may hold many levels. So only the model's range can tell of a jump.
            return has_range and (in_doubt or self._outside.any(axis=1).mean() > OUTSIDE)
        if in_doubt or not are_all_seen(seen):
            return True
        # Some other borders cluster most tables better. That is no jump while the rows keep their range.
        return not self.designed and (not has_range or self._outside.any(axis=1).mean() >= LARGE_MOVE)

    def _followed(self, start: Move) -> Move:
        geometry, z, weights = self.geometry, start(self.z), self.weights
        if self._is_sparse(z):
            return start.then(sparse.follow(geometry, z, weights))
        if not self.has_levels:
            return start.then(clusters.follow(geometry, z, weights, None, np.ones(len(z), bool), self.turns))
        steps = self._steps @ np.abs(start.slopes)
        return start.then(axes.follow_unlabelled(geometry, z, weights, steps, self.turns))

    def _anew(self, trusted: Move | None, least: float) -> Move | None:
        """From a second start unlike the `trusted` move, if that gains `least` and sees every class."""
        found, on_to_range = None, self._on_to_range()
        for start in (on_to_range, self._by_moments()):
            if start is not None and (trusted is None or self._differ(start, trusted)):
                with contextlib.suppress(FitError):
                    counts = self._counts(move := self._followed(start))
                    # Moments take the classes to be about equally common, and that has to come true.
                    enough = LEAST_GROUP if start is on_to_range else counts.mean() / 2
                    if (
                        counts.min() >= enough
                        and (gain := self._gain(move)) > least
                        and not self._has_slipped(move)
                    ):
                        found, least = move, gain + CLEARLY
        if found or on_to_range is None or not any(map(self._is_sparse, (self.z, on_to_range(self.z)))):
            return found
        # Clusters that slid into empty cells cluster the rows as well as before, but no cut parts them.
        is_small = np.abs(np.log(np.abs(np.linalg.eigvals(on_to_range.slopes)))).max() < np.log(LARGE_GAIN)
        is_sound = self._gain(on_to_range) > (-CLEARLY if is_small else least)
        if is_sound and sparse.is_better(self.geometry, self.z, self.weights, on_to_range):
            return self._followed(on_to_range)
        return None

    def _clears_borders(self, move: Move, unturned: FloatArray | None) -> bool:
        """Do clearly fewer rows lie near the borders than before? Every class counts alike."""
        geometry, weights, moved = self.geometry, self.weights, move(self.z)
        unchanged = self.z if unturned is None else unturned
        if (moved == unchanged).all() and all(map(np.array_equal, move.cuts, geometry.cuts)):
            return False
        decided = geometry.decide(unchanged), geometry.decide(moved, move.cuts)
        before, after = (np.bincount(each, weights, len(geometry.costs)) for each in decided)
        # Rows that have jumped may lie far from every border, but they leave classes empty.
        if self.has_levels and (after > 2 * before + LEAST_ROWS).any():
            return True
        margins = self._margins(unchanged, geometry.cuts, move), self._margins(moved, move.cuts, move)
        near = np.exp(-np.array(margins) / max(np.quantile(margins[1], NEAR_SHARE), NEAR))
        near /= (after + LEAST_ROWS)[decided[1]]
        gains = near[0] - near[1]
        # A map of many parameters finds some gain in any rows.
        doubt = geometry.r * weights @ gains**2 + (LEAST_CLEARED * weights @ near[0]) ** 2
        return bool(weights @ gains > np.sqrt(doubt)) and self._gain(move) > -DECISIVE

    def _has_slipped(self, move: Move) -> bool:
        margins = self._margins(move(self.z), move.cuts, move)
        return bool(np.average(margins < NEAR, 0, self.weights) > CROWDED)

    def _margins(self, z: FloatArray, cuts: tuple[FloatArray, ...], move: Move) -> FloatArray:
        """Each row's distance from the borders, in mean deviations of the clusters that `move` decides."""
        geometry, weights = self.geometry, self.weights * self._sound
        groups, along = geometry.cells(move(self.z), move.cuts), geometry.mixing @ z.T
        groups = groups if self.has_levels else geometry.regions[groups]
        offsets = np.abs(along - geometry.mixing @ group_means(z, weights, groups)[1][groups].T)
        deviations = offsets @ weights[:, None] / weights.sum() + 1e-100
        return (
            (geometry.margins(along, geometry.cells(z, cuts), cuts) / deviations).min(axis=0).clip(max=1e100)
        )

    def _is_far(self) -> bool:
        """Rows that have jumped into a few outer cells would pass for a lopsided chunk."""
        geometry, ends = self.geometry, self.geometry.feature_range
        if ends is None:
            reach = np.array([np.ptp(cuts) for cuts in geometry.cuts]) / 2 + FAR * geometry.spacings
            middle = np.median(self.sample @ geometry.basis, axis=0)
            return self.designed and bool((np.abs(middle - geometry.centre) > reach).any())
        # A range that a lopsided chunk has set says nothing of where the other classes lie.
        corners = np.sort(ends[:, :, None] * geometry.basis[:, None], axis=1).sum(axis=0)
        is_whole = ((corners[0] < geometry.centre) & (geometry.centre < corners[1])).all()
        lengths = lengths_of(ends, geometry.basis)
        return bool(is_whole and (np.minimum(self._outside, lengths).mean(axis=0) > OUTSIDE * lengths).any())

    @cached_property
    def _outside(self) -> FloatArray:
        """How far the sampled rows lie outside the model's range, along each projection."""
        assert self.geometry.feature_range is not None
        return np.abs((self.sample - self.sample.clip(*self.geometry.feature_range.T)) @ self.geometry.basis)

    def _is_sparse(self, z: FloatArray) -> bool:
        return self.geometry.r > 1 and not self.designed and sparse.is_sparse(self.geometry, z, self.weights)

    def _differ(self, one: Move, other: Move) -> bool:
        first, second = (self.geometry.decide(move(self.z), move.cuts) for move in (one, other))
        return bool(self.weights @ (first != second) > LARGE_MOVE * self.weights.sum())

    def _counts(self, move: Move) -> FloatArray:
        """Of the classes, or of a designed grid's levels, of which fewer rows tell."""
        geometry = self.geometry
        if not self.designed:
            return geometry.class_counts(self.z, self.weights, move)
        levels = zip(geometry.levels(move(self.z), move.cuts), geometry.classes.shape, strict=True)
        return np.concatenate(
            [np.bincount(level, self.weights, n) * n / max(geometry.classes.shape) for level, n in levels]
        )

    @cached_property
    def _steps(self) -> FloatArray:
        """Along each projection, the widest step of the rounded features that it mixes."""
        sample = np.sort(self.sample, axis=0)
        gaps = np.diff(sample, axis=0, append=sample[-1:])
        changes = np.count_nonzero(gaps, axis=0) * (sample.shape[1] > 1)
        is_rounded = (changes > FEW_STATES) & (changes < len(sample) / 2)
        steps = np.where(is_rounded, gaps.min(axis=0, where=gaps > 0, initial=np.inf), 0)
        return np.abs(steps[:, None] * self.geometry.basis).max(axis=0)

    @cached_property
    def _sound(self) -> np.ndarray:
        """The rows but for glitches, which lie far from the bulk and about as far from each other."""
        offsets = self.z - np.median(self.z, axis=0)
        offsets = (offsets / (np.quantile(np.abs(offsets), BULK, axis=0) + 1e-100)).clip(-1e100, 1e100)
        distances, sound = np.hypot.reduce(offsets, axis=1, initial=0), within(self.z, feature_range(self.z))
        if len(far := np.flatnonzero(sound & (distances > BEYOND_BULK))):
            some = offsets[far[:: len(far) // SAMPLED_ROWS + 1]]
            reach = KDTree(some).query(offsets[far], [max(len(some) // 10, LEAST_GROUP)])[0][:, 0]
            sound[far] = DENSE ** (1 / self.geometry.r) * reach < distances[far]
        return sound

    def _gain(self, move: Move) -> float:
        """Over the unchanged partition, in nats a row."""
        geometry, z, weights = self.geometry, self.z[self._sound], self.weights[self._sound]
        floor = np.diag(1e-6 * z.var(axis=0) + 1e-300)
        regions = (geometry.regions[geometry.cells(each(z), each.cuts)] for each in (self.still, move))
        before, after = (classification_bic(z, weights, each, floor) for each in regions)
        return before - after

    def _by_moments(self) -> Move | None:
        """If every class is seen about equally, the rows' mean and spread give an offset and a gain."""
        sites = self.geometry.sites[~np.isnan(self.geometry.sites[:, 0])]
        weights = self.weights * inliers(self.z, np.zeros(len(self.z), np.intp))
        mean = np.average(self.z, 0, weights)
        if not (spread := np.average((self.z - mean) ** 2, 0, weights)).all():
            return None
        gain = np.sqrt(np.mean(sites.var(axis=0) / spread))
        return Move(gain * self.still.slopes, sites.mean(axis=0) - gain * mean, self.still.cuts)

    def _on_to_range(self) -> Move | None:
        """The gains and offsets that bring the range of the rows on to the one that the model remembers."""
        if self.geometry.feature_range is None:
            return None
        old, new, basis = self.geometry.feature_range, feature_range(self.points), self.geometry.basis
        gains = np.divide(
            np.diff(old), np.diff(new), out=np.ones((len(old), 1)), where=np.diff(old) * np.diff(new) > 0
        )
        slopes = np.linalg.pinv(basis) @ (gains * basis)
        slopes = slopes if self.turns else np.trace(slopes) / len(slopes) * self.still.slopes
        return Move(slopes, old.mean(axis=1) @ basis - new.mean(axis=1) @ basis @ slopes, self.still.cuts)
