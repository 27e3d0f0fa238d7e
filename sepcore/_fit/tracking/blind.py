"""Following a partition with no labels: which way suits it, second starts, and the check on the result.

Partitions are compared by their classification likelihood: how well the regions that they decide cluster the
rows. It falls when a border cuts a cluster in two, and when one region holds two clusters.
"""

from __future__ import annotations

import contextlib

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._base.once import cached_property
from sepcore._base.outcomes import FitError
from sepcore._fit.common.regions import are_even, classification_bic, group_medians
from sepcore._fit.common.remembered import feature_range
from sepcore._fit.tracking import axes, clusters, sparse
from sepcore._fit.tracking.chunk import (
    DESIGNED,
    FEW_STATES,
    ROWS_TO_REFUSE,
    UNSEEN,
    Chunk,
    Geometry,
    Move,
    are_all_seen,
    inliers,
)

# A second start needs so many rows for each class, or for each level of a grid.
ROWS_A_CLASS = 10
# After a move that decides this share of the rows otherwise, a second start may do better.
LARGE_MOVE = 0.2
# A classification likelihood is clearly better by so many nats a row.
CLEARLY = 0.03
# Borders that labels placed need not cluster the rows best. It takes so many nats to give them up.
DECISIVE = 0.2
# A chunk that lacks an outer cluster has a smaller range. So a gain beyond this factor needs more evidence.
LARGE_GAIN = 1.25
# No class lies this share of the model's range outside it or, failing that, so many spacings beyond the cuts.
OUTSIDE, FAR = 0.05, 6
# The middle of the rows is found among so many.
SAMPLED_ROWS = 256
# Borders are clear if under this share of the rows lie within a median deviation of the noise from one.
CLEAR = 0.02


def follow(geometry: Geometry, chunk: Chunk, z: FloatArray, has_levels: bool, turns: bool) -> Move:
    search = _Search(geometry, chunk, z, has_levels, turns)
    if geometry.r == 1 and has_levels:
        move = search.followed(geometry.still)
    elif not search.designed and sparse.is_sparse(geometry, z, chunk.weights):
        move = search.sparse()
    else:
        move = search.regular()
    search.refuse_far_rows(move)
    return move


class _Search:
    def __init__(self, geometry: Geometry, chunk: Chunk, z: FloatArray, has_levels: bool, turns: bool):
        self.geometry, self.points, self.z, self.weights = geometry, chunk.points, z, chunk.weights
        self.has_levels, self.turns, self.still = has_levels, turns, geometry.still
        self.designed = has_levels and all(are_even(cuts, DESIGNED) for cuts in geometry.cuts)

    def followed(self, start: Move) -> Move:
        geometry, z, weights = self.geometry, start(self.z), self.weights
        if not self.has_levels:
            return start.then(clusters.follow(geometry, z, weights, None, np.ones(len(z), bool), self.turns))
        steps = self._steps * start.slopes.diagonal()
        return start.then(axes.follow_unlabelled(geometry, z, weights, steps, self.turns))

    def sparse(self) -> Move:
        if (start := self._on_to_range()) is not None:
            is_small = np.abs(np.log(start.slopes.diagonal())).max() < np.log(LARGE_GAIN)
            start = start if self._gain(start) > (-CLEARLY if is_small else DECISIVE) else None
        return sparse.follow(self.geometry, self.z, self.weights, start)

    def regular(self) -> Move:
        try:
            best, lost = self.followed(self.still), None
        except clusters.IdleError:
            raise
        except FitError as error:
            best, lost = self.still, error
        if not self.designed and self._gain(best) < -CLEARLY:
            best = self.still
        seen, in_doubt = self._counts(best), lost is not None or self.differ(best, self.still)
        if self.designed and are_all_seen(seen) and not in_doubt:
            return best
        least = max(self._gain(best) + CLEARLY, 0 if self.designed else DECISIVE)
        is_enough = self.weights.sum() >= max(ROWS_A_CLASS * len(seen), ROWS_TO_REFUSE)
        for start in (self._by_moments(), self._on_to_range()) if is_enough else ():
            if start is not None and (in_doubt or self.differ(start, best)):
                with contextlib.suppress(FitError):
                    anew = self.followed(start)
                    if are_all_seen(self._counts(anew)) and (gain := self._gain(anew)) > least:
                        best, lost, least = anew, None, gain + CLEARLY
        # Classes need not be round clusters. Borders that few rows come near still hold.
        most_are_seen = np.mean(seen > UNSEEN * seen.mean()) > 0.5
        if lost and (self.designed or not most_are_seen or not self._borders_are_clear()):
            raise lost
        return best

    def refuse_far_rows(self, move: Move) -> None:
        """Rows that have jumped into a few outer cells would pass for a lopsided chunk."""
        geometry, ends = self.geometry, self.geometry.feature_range
        middle = np.median(self.points[:: len(self.z) // SAMPLED_ROWS + 1], axis=0)
        if ends is not None:
            # A range that a lopsided chunk has set says nothing of where the other classes lie.
            corners = np.sort(ends[:, :, None] * geometry.basis[:, None], axis=1).sum(axis=0)
            is_whole = ((corners[0] < geometry.centre) & (geometry.centre < corners[1])).all()
            outside = np.abs((middle - middle.clip(*ends.T)) @ geometry.basis)
            is_far = is_whole and (outside > OUTSIDE * _lengths(ends, geometry.basis)).any()
        else:
            reach = np.array([np.ptp(cuts) for cuts in geometry.cuts]) / 2 + FAR * geometry.spacings
            is_far = self.designed and (np.abs(middle @ geometry.basis - geometry.centre) > reach).any()
        if is_far and not self.differ(move, self.still) and not are_all_seen(self._counts(move)):
            raise FitError("most rows lie far beyond where the levels were")

    def differ(self, one: Move, other: Move) -> bool:
        first, second = (self.geometry.decide(move(self.z), move.cuts) for move in (one, other))
        return bool(self.weights @ (first != second) > LARGE_MOVE * self.weights.sum())

    def _counts(self, move: Move) -> FloatArray:
        """Of the classes, or of a designed grid's levels, of which fewer rows tell."""
        geometry = self.geometry
        if not self.designed:
            return geometry.class_counts(self.z, self.weights, move)
        levels = zip(geometry.levels(move(self.z), move.cuts), geometry.classes.shape, strict=True)
        return np.concatenate([n * np.bincount(level, self.weights, n) for level, n in levels])

    def _borders_are_clear(self) -> bool:
        z, cells = self.z, self.geometry.cells(self.z)
        steps = np.diag(np.median(np.abs(z - group_medians(z, cells)[cells]), axis=0))
        decided = [self.geometry.decide(z + step) for step in (*steps, *-steps)]
        return bool(np.average(np.ptp(decided, axis=0) > 0, 0, self.weights) <= CLEAR)

    @cached_property
    def _steps(self) -> FloatArray:
        """Along each projection, the widest step of the rounded features that it mixes."""
        sample = np.sort(self.points[:: len(self.z) // SAMPLED_ROWS + 1], axis=0)
        gaps = np.diff(sample, axis=0, append=sample[-1:])
        changes = np.count_nonzero(gaps, axis=0) * (sample.shape[1] > 1)
        is_rounded = (changes > FEW_STATES) & (changes < len(sample) / 2)
        steps = np.where(is_rounded, gaps.min(axis=0, where=gaps > 0, initial=np.inf), 0)
        return np.abs(steps[:, None] * self.geometry.basis).max(axis=0)

    @cached_property
    def _sound(self) -> tuple[FloatArray, FloatArray]:
        kept = inliers(self.z, np.zeros(len(self.z), np.intp))
        return self.z[kept], self.weights[kept]

    def _gain(self, move: Move) -> float:
        """Over the unchanged partition, in nats a row."""
        geometry, (z, weights) = self.geometry, self._sound
        floor = np.diag(1e-6 * z.var(axis=0) + 1e-300)
        regions = (geometry.regions[geometry.cells(each(z), each.cuts)] for each in (self.still, move))
        before, after = (classification_bic(z, weights, each, floor) for each in regions)
        return before - after

    def _by_moments(self) -> Move | None:
        """If every class is seen about equally, the rows' mean and spread give an offset and a gain."""
        sites, (z, weights) = self.geometry.sites[~np.isnan(self.geometry.sites[:, 0])], self._sound
        mean = np.average(z, 0, weights)
        if not (spread := np.average((z - mean) ** 2, 0, weights)).all():
            return None
        gain = np.sqrt(np.mean(sites.var(axis=0) / spread))
        return Move(gain * self.still.slopes, sites.mean(axis=0) - gain * mean, self.still.cuts)

    def _on_to_range(self) -> Move | None:
        """The gains and offsets that bring the range of the rows on to the one that the model remembers."""
        if self.geometry.feature_range is None:
            return None
        ranges, basis = (self.geometry.feature_range, feature_range(self.points)), self.geometry.basis
        old, new = (_lengths(ends, basis) for ends in ranges)
        if not (old.all() and new.all()):
            return None
        gains = old / new if self.geometry.independent else np.full(len(old), np.mean(old / new))
        old, new = (ends.mean(axis=1) @ basis for ends in ranges)
        return Move(np.diag(gains), old - gains * new, self.still.cuts)


def _lengths(ends: FloatArray, basis: FloatArray) -> FloatArray:
    """Of the ellipse within a range, along each projection."""
    return np.hypot.reduce(np.diff(ends) * basis, axis=0, initial=0)
