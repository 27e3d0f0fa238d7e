"""Following a partition with labels: candidates for its place, and the check against the unchanged one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._base.outcomes import FitError
from sepcore._fit.common.procrustes import similarity
from sepcore._fit.common.regression import least_squares, regress
from sepcore._fit.common.shrinkage import by_chance
from sepcore._fit.tracking import axes, clusters
from sepcore._fit.tracking.chunk import Chunk, Geometry, Move, inliers
from sepcore._fit.tracking.turning import better_regression

# While the partition mislabels under this share of the rows, the search starts from where it is.
STILL_LOCKED = 0.2
# A partition with this share of the errors that shuffled labels would give has not found the levels.
NEAR_CHANCE = 0.75
# A cut moves to fewer errors if it saves so many standard errors. The best of many places saves some.
CLEARLY = 2.5


class Candidate(NamedTuple):
    move: Move  # from the features
    z: FloatArray  # each row's reading, by a projection that the row did not turn

    def then(self, move: Move) -> Candidate:
        return Candidate(self.move.then(move), move(self.z))


def follow(geometry: Geometry, chunk: Chunk, turns: bool) -> Move:
    """The move that reads the features. It raises FitError with the bare reason if the levels are lost."""
    points, weights, classes = chunk
    assert classes is not None
    costs = weights * geometry.costs[classes]
    unchanged = Candidate(geometry.reading, points @ geometry.basis)

    def wrong(candidate: Candidate) -> np.ndarray:
        return geometry.decide(candidate.z, candidate.move.cuts) != classes

    def excess(errors: np.ndarray, others: np.ndarray) -> float:
        """McNemar's statistic: by how many standard errors the first errs more. See `_slid` for the costs."""
        variance = weights @ (errors != others) * geometry.costs.min() * geometry.costs.max()
        return costs @ (errors * 1.0 - others) / np.sqrt(variance + 1e-300)

    def placed(start: Candidate) -> Candidate:
        if geometry.has_levels(start.z, weights):
            move = axes.follow_labelled(geometry, start.z, weights, classes, trusted, turns)
        else:
            move = clusters.follow(geometry, start.z, weights, classes, trusted, turns)
        return _slid(geometry, start.then(move), chunk)

    before = wrong(unchanged)
    if np.ptp(classes) == 0:
        # Only an even grid says where one level was: in the middle of its cell.
        is_designed = geometry.independent and geometry.is_even and geometry.share_of_borders == 1
        mean = np.average(unchanged.z, 0, weights * inliers(unchanged.z, classes))
        shifted = unchanged.then(geometry.still._replace(offset=geometry.sites[classes[0]] - mean))
        best = shifted if is_designed and excess(before, wrong(shifted)) > CLEARLY else unchanged
        if weights @ wrong(best) > min(STILL_LOCKED * weights.sum() + CLEARLY**2, weights.sum() / 2):
            raise FitError("its labels name only one class, and many of its rows lie in the cells of others")
        return best.move
    anew, trusted, has_turned = _from_sites(geometry, chunk, unchanged, turns)
    candidates = [placed(unchanged), *([placed(anew)] if anew else [])]
    # In one feature, labels place the levels from any start.
    if has_turned or (points.shape[1] > 1 and weights @ before > STILL_LOCKED * weights.sum()):
        candidates.reverse()
    # Few rows cannot tell two good partitions apart by their errors. Then the likelier one stays.
    best, errors = candidates[0], wrong(candidates[0])
    for candidate in (*candidates[1:], unchanged):
        if excess(errors, others := wrong(candidate)) > 1:
            best, errors = candidate, others
    decided = geometry.decide(best.z, best.move.cuts)
    agreement = np.bincount(decided, weights, len(geometry.costs))[classes] @ costs / weights.sum()
    share = np.average(errors, 0, weights)
    if share > STILL_LOCKED and costs @ errors > NEAR_CHANCE * (costs.sum() - agreement):
        raise FitError(f"even the best cuts mislabel {share:.0%} of its rows")
    return best.move


def _from_sites(
    geometry: Geometry, chunk: Chunk, unchanged: Candidate, turns: bool
) -> tuple[Candidate | None, np.ndarray, bool]:
    """Regress the rows on where their classes lie in the partition, which undoes a drift of any size.

    Also which rows that regression trusts, and whether it shows a turn that no other start would.
    """
    points, weights, classes = chunk
    assert classes is not None
    sites = geometry.sites[classes]
    weights = weights * ~np.isnan(sites[:, 0])
    if not weights.any():
        return None, np.ones(len(points), bool), False
    sites, start = np.nan_to_num(sites), unchanged
    if turns and geometry.r < points.shape[1]:
        within = least_squares(start.z, sites, regress(sites, start.z, weights, groups=classes).weights)
        if found := better_regression(points, geometry.basis, sites, within):
            start = Candidate(Move(found.slopes, found.offset, geometry.cuts), sites - found.held_out)
    found = regress(sites, start.z, weights, groups=classes, prior=np.eye(geometry.r))
    if is_flat := turns and found.freedom < geometry.r + 0.5:
        # Pilots that lie on a line, as in a preamble, show a turn and a gain. The rest is taken to follow.
        root = np.linalg.qr(geometry.basis)[1]
        inverse = np.linalg.inv(root)
        turn = inverse @ similarity(sites @ inverse, start.z @ inverse, found.weights, 0)[1:] @ root
        found = least_squares(sites, start.z, found.weights, prior=turn)
    trusted, slopes, offset = (found.weights > 0) | (weights == 0), found.slopes, found.offset
    # Among a few pilots of an idle link, some map always fits. It must explain more than chance does.
    mean = np.average(start.z[trusted], 0, found.weights[trusted])
    explained = np.average((sites[trusted] @ slopes + offset - mean) ** 2, 0, found.weights[trusted])
    if found.weights.sum() * explained @ (1 / found.noise.diagonal().clip(1e-100)) < by_chance(
        geometry.r**2, 3
    ):
        return None, trusted, False
    if not turns:
        pairs = zip(sites.T[:, :, None], start.z.T[:, :, None], strict=True)
        gains = np.array([least_squares(*pair, found.weights).slopes.item() for pair in pairs])
        slopes = np.diag(gains if geometry.independent else np.full(geometry.r, gains.mean()))
        offset = np.average(start.z[trusted] - sites[trusted] @ slopes, 0, chunk.weights[trusted])
    spacings = geometry.spacings[geometry.kept]
    if not np.linalg.cond(slopes * spacings[:, None] / spacings) < 1e9 or (not turns and slopes.min() < 0):
        return None, trusted, False
    undo = np.linalg.inv(slopes)
    # Flat pilots cannot tell a turn from a gain for each axis. A link, with its even grid, turns.
    has_turned = start is not unchanged or (is_flat and geometry.is_even)
    return start.then(Move(undo, -offset @ undo, geometry.cuts)), trusted, has_turned


def _slid(geometry: Geometry, candidate: Candidate, chunk: Chunk) -> Candidate:
    """Slide each cut, between its neighbours, to where it clearly errs less. This assumes no shape."""
    _, weights, classes = chunk
    assert classes is not None
    cuts, projected = [each.copy() for each in candidate.move.cuts], geometry.mixing @ candidate.z.T
    levels, labels = geometry.levels(candidate.z, candidate.move.cuts), geometry.classes
    for axis, z in enumerate(projected):
        wrong = labels[tuple(levels)] != classes
        # A cut can save no more rows than are wrong beside it.
        beside = np.bincount(levels[axis], weights * wrong, len(cuts[axis]) + 1)
        doubtful = np.flatnonzero(beside[1:] + beside[:-1] > CLEARLY**2)
        if not len(doubtful):
            continue
        order = np.argsort(z)
        ordered = z[order]
        for at in doubtful:
            first, middle, last = ordered.searchsorted(np.r_[-np.inf, cuts[axis], np.inf][at : at + 3])
            rows = order[first:last]
            index = [level[rows] for level in levels]
            lower, upper = (labels[(*index[:axis], side, *index[axis + 1 :])] for side in (at, at + 1))
            worth = ((lower == classes[rows]) * 1.0 - (upper == classes[rows])) * geometry.costs[
                classes[rows]
            ]
            # Where a cut belongs, the costlier class is the rarer in proportion. So a row's variance is the
            # product of the two costs, even if no costly row happens to be among these.
            spread = (worth != 0) * geometry.costs[lower] * geometry.costs[upper]
            gains, variances = (np.append(0, np.cumsum(weights[rows] * each)) for each in (worth, spread))
            gaps = np.flatnonzero(ordered[first + 1 : last] > ordered[first:last][:-1]) + 1
            # With no rows of the class on one side, a cut would always gain by taking that class's room.
            if len(gaps) and worth.min() < 0 < worth.max():
                ties = gaps[gains[gaps] == gains[gaps].max()]
                best, now = ties[len(ties) // 2], middle - first
                if gains[best] - gains[now] > CLEARLY * np.sqrt(abs(variances[best] - variances[now])):
                    cuts[axis][at] = ordered[first + best - 1] / 2 + ordered[first + best] / 2
                    levels[axis][rows] = at + (z[rows] >= cuts[axis][at])
    return candidate._replace(move=candidate.move._replace(cuts=tuple(cuts)))
