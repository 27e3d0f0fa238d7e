"""Following a partition with no labels: which way suits it, a second start, and the check on the result."""

from __future__ import annotations

import contextlib

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._base.outcomes import FitError
from sepcore._fit.common.regions import are_even, group_medians
from sepcore._fit.tracking import axes, clusters, sparse
from sepcore._fit.tracking.chunk import ROWS_TO_REFUSE, Geometry, Move, inliers

# If a class has under this share of the average rows, a second start is tried, given so many rows a class.
UNSEEN, ROWS_A_CLASS = 0.1, 10
# A grid of fewer cells could be laid over a single lump. Its levels' order does the second start's work.
LEAST_CELLS = 9
# No class lies so many spacings beyond the outer cuts of a grid.
FAR = 6
# Borders are clear if under this share of the rows lie within a standard deviation of the noise from one.
CLEAR = 0.02
# A grid whose intervals are alike to within this factor has a cluster in each cell by design.
DESIGNED = 1.1
# Rows beside the borders are counted among this many.
SAMPLED_ROWS = 4096


def follow(geometry: Geometry, z: FloatArray, weights: FloatArray, has_levels: bool, turns: bool) -> Move:
    if geometry.r == 1 and has_levels:
        return axes.follow_unlabelled(geometry, z, weights, turns)
    if has_levels and all(are_even(cuts, DESIGNED) for cuts in geometry.cuts):
        return _regular(geometry, z, weights, has_levels, turns)
    if geometry.independent and sparse.is_sparse(geometry, z, weights):
        return sparse.follow(geometry, z, weights)
    # Clusters may lie in any pattern, with cuts anywhere between them. Then a regular pattern does not fit.
    try:
        move = _regular(geometry, z, weights, has_levels, turns)
    except FitError:
        seen = (
            _class_counts(geometry, z, weights, geometry.still)
            > UNSEEN * weights.sum() / geometry.classes.size
        )
        if (
            seen.mean() < 0.5
            or seen.sum() < 3
            or _beside_borders(geometry, z, weights, geometry.still)[0] > CLEAR * weights.sum()
        ):
            raise
    else:
        if move is geometry.still:
            return move
        before, after = _beside_borders(geometry, z, weights, move)
        if after - 1.3 * before <= 2 * np.sqrt(before + after):
            return move
    return sparse.follow(geometry, z, weights) if geometry.independent else geometry.still


def _regular(geometry: Geometry, z: FloatArray, weights: FloatArray, has_levels: bool, turns: bool) -> Move:
    def followed(z: FloatArray) -> Move:
        if has_levels:
            return axes.follow_unlabelled(geometry, z, weights, turns)
        return clusters.follow(geometry, z, weights, None, np.ones(len(z), bool), turns)

    if has_levels and geometry.classes.size < LEAST_CELLS:
        return followed(z)
    try:
        near: Move | FitError = followed(z)
        if (
            isinstance(near, Move)
            and (seen := _class_counts(geometry, z, weights, near)).min() > UNSEEN * seen.mean()
        ):
            return near
    except FitError as error:
        near = error
    if (centred := _centred(geometry, z, weights)) is not None:
        with contextlib.suppress(FitError):
            anew = centred.then(followed(centred(z)))
            seen = _class_counts(geometry, z, weights, anew)
            if np.abs(seen - seen.mean()).max() < seen.mean() / 2 + 3 * np.sqrt(seen.mean()):
                return anew
    if isinstance(near, FitError):
        raise near
    middle = geometry.mixing @ (np.median(near(z), axis=0) - geometry.centre)
    for along, cuts, spacing in zip(middle, geometry.cuts, geometry.spacings, strict=True):
        if len(cuts) > 1 and abs(along) > (cuts[-1] - cuts[0]) / 2 + FAR * spacing:
            raise FitError("most rows lie far beyond the cuts")
    return near


def _class_counts(geometry: Geometry, z: FloatArray, weights: FloatArray, move: Move) -> FloatArray:
    """Of the classes that have cells."""
    decided = geometry.classes.flat[geometry.cells(move(z), move.cuts)]
    counts: np.ndarray = np.bincount(decided, weights, len(geometry.costs))
    return counts[np.unique(geometry.classes)]


def _centred(geometry: Geometry, z: FloatArray, weights: FloatArray) -> Move | None:
    """If every class is seen about equally, the rows' mean and spread give the offset and the gain."""
    sites = geometry.sites[~np.isnan(geometry.sites[:, 0])]
    if weights.sum() < max(ROWS_A_CLASS * len(sites), ROWS_TO_REFUSE):
        return None
    weights = weights * inliers(z, np.zeros(len(weights), np.intp))
    mean = np.average(z, 0, weights)
    spread = np.average((z - mean) ** 2, 0, weights)
    if not spread.all():
        return None
    gain = np.sqrt(np.mean(sites.var(axis=0) / spread))
    return Move(gain * np.eye(geometry.r), sites.mean(axis=0) - gain * mean, geometry.cuts)


def _beside_borders(geometry: Geometry, z: FloatArray, weights: FloatArray, move: Move) -> FloatArray:
    """How many rows a standard deviation of noise could give another class, before and after the move."""
    stride = len(z) // SAMPLED_ROWS + 1
    z, weights = z[::stride], weights[::stride] * stride
    cells = np.unique(geometry.cells(z), return_inverse=True)[1]
    noise = 1.48 * np.median(np.abs(z - group_medians(z, cells)[cells]), axis=0)
    shaken = (z + np.vstack([np.diag(noise), -np.diag(noise)])[:, None]).reshape(-1, geometry.r)
    decided = [
        geometry.classes.flat[geometry.cells(each(shaken), each.cuts)] for each in (geometry.still, move)
    ]
    return np.array([weights @ (np.ptp(each.reshape(-1, len(z)), axis=0) > 0) for each in decided])
