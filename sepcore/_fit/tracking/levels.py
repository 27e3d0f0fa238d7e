"""The levels along one axis, and the gain, offset and single cuts that they call for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.common.gaussians import crossing
from sepcore._fit.common.shrinkage import by_chance, share_kept
from sepcore._fit.tracking.chunk import Move

# A single cut moves if it is this many standard errors from where it belongs. A partition has many cuts.
SINGLE_CUT = 3.3
# A gain needs evidence of its own if the cuts' variance is so many times that of those which the rows show.
LOPSIDED = 4.0


class Levels(NamedTuple):
    counts: FloatArray
    means: FloatArray
    variances: FloatArray
    is_even: bool  # they were fitted as evenly spaced, with one variance
    information: float = 1.0  # the share of it that overlap leaves, where labels are unknown


class Crossings(NamedTuple):
    """Where neighbouring densities cross: with equal priors, and as the rows and their costs weigh."""

    equal: FloatArray
    weighted: FloatArray
    precisions: FloatArray  # 0 where the rows do not tell


class Placement(NamedTuple):
    """``gain * z + offset`` is to be compared with `cuts`."""

    gain: float
    offset: float
    cuts: FloatArray
    statistic: float = 0.0


def crossings(levels: Levels, costs: FloatArray) -> Crossings:
    counts, means, variances = levels.counts + 1e-9, levels.means, levels.variances
    distances, shares = means[1:] - means[:-1], counts + 0.5
    # Differences in width and in weight count only as far as they exceed chance.
    if not levels.is_even:
        logs = np.log(variances)
        excess = logs - counts @ logs / counts.sum()
        kept = share_kept(levels.information * counts @ excess**2 / 2, by_chance(len(distances), 1))
        variances = np.exp(logs - (1 - kept * counts / (counts + 2)) * excess)
    usual = shares.sum() / len(shares)
    unevenness = ((shares - usual) ** 2).sum() / usual
    shares = usual + (shares - usual) * share_kept(unevenness, by_chance(len(distances), 1))
    odds = np.log(shares * costs)
    valid = distances > 0
    distances = np.where(valid, distances, 1.0)
    if levels.is_even:
        equal = distances / 2
        errors = 2 * variances[1:] / (counts[:-1] + counts[1:])
    else:
        equal = crossing(distances, variances[:-1], variances[1:], np.zeros(len(distances)))
        # A mean and a width each add their error, and the crossing is the nearer to the narrower level.
        own, ratio = variances / counts, equal / distances
        errors = own[:-1] * (1 - ratio) ** 2 + own[1:] * ratio**2
        errors += (distances * ratio * (1 - ratio)) ** 2 * (1 / counts[:-1] + 1 / counts[1:]) / 2
    weighted = crossing(distances, variances[:-1], variances[1:], odds[:-1] - odds[1:])
    return Crossings(means[:-1] + equal, means[:-1] + weighted, valid * levels.information / errors)


def mapped(cuts: FloatArray, found: Crossings, is_even: bool, blind: bool) -> tuple[Placement, FloatArray]:
    """The gain and offset that bring the crossings on to the cuts, shrunk towards none; and those crossings.

    A partition does not say which priors placed its cuts. So it stays if either kind of crossing agrees,
    or if its one cut lies between them.
    """
    total = found.precisions.sum()
    if not total > 0:
        return Placement(1.0, 0.0, cuts), found.weighted
    # Neighbouring crossings share a level, and so its error.
    precisions = found.precisions / (1 if is_even or len(cuts) == 1 else 2)
    total, middle = precisions.sum(), found.precisions @ cuts / total
    levers = cuts - middle
    spread = precisions @ levers**2
    has_gain = bool(np.count_nonzero(precisions) > 1 and spread > 0)
    fits = []
    for places in (found.equal, found.weighted):
        pulls = precisions * (places - cuts)
        shift, stretch = pulls.sum() / total, pulls @ levers / spread if has_gain else 0.0
        fits.append((total * shift**2 + spread * stretch**2, shift, stretch, places))
    closest, chance = min(fits, key=lambda fit: fit[0]), by_chance(1 + has_gain, 2 * blind)
    if closest[0] <= chance or (blind and not has_gain and fits[0][1] * fits[1][1] < 0):
        return Placement(1.0, 0.0, cuts), closest[3]
    statistic, shift, stretch, places = closest if is_even or blind else fits[1]
    kept = share_kept(statistic, chance)
    # A gain that only a few close cuts show would be carried too far by the others.
    reach = total * levers @ levers / len(cuts)
    own = min(kept, share_kept(spread * stretch**2, by_chance(1))) if reach > LOPSIDED * spread else kept
    stretch *= own * spread / (spread + (1 - kept) * reach + 1e-300)
    if not stretch > -1:
        return Placement(1.0, 0.0, cuts), places
    gain = 1 / (1 + stretch)
    return Placement(gain, middle - gain * (middle + kept * shift), cuts, statistic), places


def with_single_cuts(
    placement: Placement, found: Crossings, places: FloatArray, uneven: bool = False
) -> Placement:
    """Move each cut that the map leaves clearly off both of its crossings to its entry in `places`."""
    gain, offset, cuts, _ = placement
    now = (cuts - offset) / gain
    misses = np.minimum(np.abs(found.equal - now), np.abs(found.weighted - now))
    statistics = misses**2 * found.precisions
    # Where the cuts as a whole show that no one map fits, each needs less evidence of its own.
    uneven |= statistics.sum() > by_chance(float(np.count_nonzero(found.precisions)), 4)
    moves = statistics > (1 if uneven else SINGLE_CUT**2)
    new = np.where(moves, gain * places + offset, cuts)
    return placement._replace(cuts=new) if moves.any() and (new[1:] > new[:-1]).all() else placement


def joined(placements: list[Placement]) -> Move:
    gains, offsets, cuts, _ = zip(*placements, strict=True)
    return Move(np.diag(gains), np.array(offsets), cuts)


def labelled_levels(z: FloatArray, weights: FloatArray, levels: np.ndarray, n: int, even: bool) -> Levels:
    """Evenly spaced, if the cuts are `even` and the rows do not show otherwise."""
    counts: np.ndarray = np.bincount(levels, weights, n)
    means = np.bincount(levels, weights * z, n) / (counts + 1e-300)
    squares = np.bincount(levels, weights * (z - means[levels]) ** 2, n)
    present = counts > 0
    least = (1e-3 * np.ptp(means[present]) / n) ** 2 + 1e-300
    pooled = max(squares.sum() / max(counts.sum() - present.sum(), 1), least)
    variances = (squares + pooled) / np.maximum(counts, 1)
    if even and present.sum() > 1:
        index = np.arange(n) - counts @ np.arange(n) / counts.sum()
        line = counts @ means / counts.sum() + index * (counts * index @ means) / (counts @ index**2)
        misfit = counts @ (means - line) ** 2
        shared = max((squares.sum() + misfit) / max(counts.sum() - 2, 1), least)
        own = (squares + 4 * pooled) / (counts.clip(1) + 3)
        if counts @ np.log(shared / own) <= by_chance(2 * present.sum() - 3, 3):
            return Levels(counts, line, np.full(n, shared), True)
    return Levels(counts, means, variances, False)
