"""Where an axis's cuts may now lie, when the rows show only some of its levels."""

from __future__ import annotations

import math

import numpy as np

from sepcore._base.checks import FloatArray

# Peaks whose spacing differs from the cuts' by more than this factor may be every other level.
NEW_GAIN = 1.4
# So many valleys are each tried on the cuts within so many ranks. A trial must gain so many cuts.
ANCHORS, SLACK, MORE_CUTS = 6, 3, 3


def by_spacing(cuts: FloatArray, peaks: FloatArray, rows: FloatArray) -> FloatArray:
    """Even cuts, as far apart as the peaks that show, which leave most rows their levels."""
    # Lumps further out are all in an outer cell, whichever levels they are.
    spacing = np.diff(cuts).mean()
    is_near = (cuts[0] - spacing < peaks) & (peaks < cuts[-1] + spacing)
    peaks, rows = peaks[is_near], rows[is_near]
    if len(peaks) < 3:
        return cuts
    step = np.median(np.diff(peaks))
    if not 1 / NEW_GAIN < step / spacing < NEW_GAIN:
        return cuts
    places = np.rint((peaks - peaks[rows.argmax()]) / step)
    levels, votes = np.unique(cuts.searchsorted(peaks) - places, return_inverse=True)
    return peaks[rows.argmax()] + step * (
        np.arange(len(cuts)) + 0.5 - levels[np.bincount(votes, rows).argmax()]
    )


def by_rough_order(cuts: FloatArray, valleys: FloatArray, peaks: FloatArray) -> FloatArray:
    """The cuts, under the gain and offset that bring clearly the most of them into valleys.

    A chunk may lack a few valleys, or show a few more. So two valleys are tried on cuts of about their rank.
    """
    if len(valleys) < max(len(cuts) / 2, MORE_CUTS + 1):
        return cuts
    places, depths = np.sort(np.append(peaks, valleys)), np.resize([-1.0, 1.0], 2 * len(valleys) + 1)
    ranks = np.unique(np.linspace(0, len(valleys) - 1, ANCHORS).astype(int))
    slack = np.arange(-SLACK, SLACK + 1)
    own = (ranks[:, None] * len(cuts) // len(valleys) + slack).clip(0, len(cuts) - 1).ravel()
    new, old = np.repeat(valleys[ranks], len(slack)), cuts[own]
    low, high = np.nonzero((new[:, None] < new) & (old[:, None] < old))
    gains = (new[high] - new[low]) / (old[high] - old[low])
    trials = np.vstack([cuts, new[low, None] + gains[:, None] * (cuts - old[low, None])])
    lumps = peaks.searchsorted(trials)
    scores = np.interp(trials, places, depths, 0, 0)
    # A valley counts for one cut.
    scores[:, 1:] = np.where(np.diff(lumps) > 0, scores[:, 1:], scores[:, 1:].clip(max=0))
    scores = scores.sum(axis=1)
    # Two cuts always fit. Each other depth has a variance of a third, and the best of many trials is far out.
    if scores.max() <= max(scores[0] + MORE_CUTS, 2 + math.sqrt(3 * (len(valleys) - 2))):
        return cuts
    # Levels that are nearly even fit about as well one further on.
    good = trials[scores > scores.max() - 0.5]
    return good[np.abs(good - cuts).sum(axis=1).argmin()]
