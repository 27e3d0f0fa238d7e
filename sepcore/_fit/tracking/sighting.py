"""One look along an axis whose cuts are roughly known: where its valleys are, and whether to trust them."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from sepcore._fit.common.valleys.axes import Axis
from sepcore._fit.common.valleys.tally import unlabelled
from sepcore._fit.tracking.drift import completed
from sepcore._kernels.fit.cutting import locate
from sepcore._kernels.fit.valleys import SortedRows

# The contrast that a valley needs, in nats. A flat density shows as much at about one cut in twenty.
SEEN = 6.0
# An interval with less than this share of its neighbour's rows may hold only that neighbour's tail.
SPILL = 0.05
# Plain drift stretches the intervals little, and alike, to within this factor.
# Cuts that jump to other valleys do not.
REGULAR = 1.25
# Valleys with less contrast than this for each row are shallow: the levels overlap by about a tenth.
SHALLOW = 0.03
# At least this share of the rows must lie in levels that valleys set apart.
LEAST_EXPLAINED = 0.6


class Sighting(NamedTuple):
    direction: np.ndarray
    z: np.ndarray
    rows: SortedRows
    cuts: np.ndarray
    contrasts: np.ndarray  # of the valley at each cut
    counts: np.ndarray
    present: np.ndarray  # which intervals hold a level
    is_plain: bool  # every cut lies in a valley, and the intervals have about their old widths

    @property
    def clarity(self) -> float:
        return self.contrasts.sum()

    @property
    def n_levels(self) -> int:
        return int(np.count_nonzero(self.present))


def look(direction: np.ndarray, z: np.ndarray, old: np.ndarray, step: float) -> Sighting:
    """Move each of the `old` cuts to its valley in z, or with its neighbours if it has none."""
    rows, cuts = SortedRows(np.sort(z), step), old
    # Where a level spills far into an empty neighbour, the first look mistakes the spill for a level.
    for _ in range(3):
        found = rows.follow(cuts)
        counts, medians, valleys, contrasts = found[0], found[1], found[2, 1:], found[3, 1:]
        # Valleys that are clear on average vouch for each other, which matters when the rows are few.
        if (least := contrasts.min()) > SEEN or (
            least > SEEN / 2 and contrasts.mean() > SEEN and counts.min() > SPILL * counts.max()
        ):
            stretches = [1, *((valleys[1:] - valleys[:-1]) / (old[1:] - old[:-1])).tolist()]
            if min(stretches) > 0:
                is_plain = max(stretches) < REGULAR * min(stretches)
                return Sighting(direction, z, rows, valleys, contrasts, counts, counts > 0, is_plain)
        # With no valley between them, the lighter of two levels is only the flank of the other.
        seen, lighter = contrasts > SEEN, counts[:-1] < counts[1:]
        present = (counts > 0) & np.r_[seen | ~lighter, True] & np.r_[True, seen | lighter]
        cuts = completed(old, valleys, seen & present[:-1] & present[1:], medians, present)
        if not (cuts[1:] > cuts[:-1]).all():
            present[:] = False
        if not present.any() or counts[~present].sum() < SPILL * counts.max():
            break
    # A lump with no valley or empty interval on either side is not known to be a level.
    parted = seen | (np.minimum(counts[:-1], counts[1:]) < SPILL * np.maximum(counts[:-1], counts[1:]))
    present &= np.r_[parted, False] | np.r_[False, parted]
    return Sighting(
        direction, z, rows, cuts if present.sum() > 1 else old, contrasts * seen, counts, present, False
    )


def doubt(sighting: Sighting) -> str | None:
    """Why the levels that were seen may not be the partition's."""
    if _is_comb(sighting):
        return "there are as many valleys between the cuts as at them"
    if sighting.is_plain:
        return None
    if sighting.counts[sighting.present].sum() < LEAST_EXPLAINED * len(sighting.z):
        return "most of the cuts lie in no valley"
    # Either of these could be so from the start. They are bad signs only because the drift is not plain.
    if _has_crowded_interval(sighting):
        return "two levels share an interval, so they may have slipped"
    if sighting.counts.min() > SPILL * sighting.counts.max() and sighting.clarity < SHALLOW * len(sighting.z):
        return "the valleys are shallow, and not where the cuts would have them"
    return None


def _is_comb(sighting: Sighting) -> bool:
    """A grid of sharp levels, seen askew, has valleys everywhere. The middle intervals are enough to tell."""
    cuts, contrasts = sighting.cuts, sighting.contrasts.tolist()
    middle = range(max(len(cuts) // 2 - 2, 0), min(len(cuts) // 2 + 2, len(cuts) - 1))
    single = (
        at
        for at in middle
        if sighting.rows.contrast_within(cuts[at], cuts[at + 1]) <= max(SEEN, min(contrasts[at : at + 2]) / 2)
    )
    # Of three or four intervals, one may show no valley by chance.
    return len(middle) > 1 and next(itertools.islice(single, len(middle) > 2, None), None) is None


def _has_crowded_interval(sighting: Sighting) -> bool:
    """Does a valley part any interval into two levels, each at least a quarter of an average one?"""
    axis = Axis(np.ones(1), unlabelled(sighting.z[:, None], np.ones(len(sighting.z))))
    edges = np.sort(np.r_[sighting.cuts, axis.cuts(axis.profile.valleys)])
    pieces = np.bincount(locate(edges, sighting.z), minlength=len(edges) + 1)
    intervals = locate(sighting.cuts, np.r_[-np.inf, edges])
    return bool(np.bincount(intervals[pieces > sighting.counts.mean() / 4]).max(initial=0) > 1)
