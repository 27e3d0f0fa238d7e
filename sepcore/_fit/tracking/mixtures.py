"""Following a Mixture, which knows where its classes lie and so needs no valleys."""

from __future__ import annotations

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._base.outcomes import FitError
from sepcore._fit.common.gaussians import Gaussians, invertible
from sepcore._fit.common.layout import follow_layout
from sepcore._fit.common.regression import least_squares, regress
from sepcore._fit.common.shrinkage import by_chance
from sepcore._fit.tracking.chunk import FEW_STATES, LEAST_ROWS, Chunk, are_all_seen, inliers
from sepcore._fit.tracking.turning import better_regression, turned
from sepcore._model.base import class_positions_of, replaced
from sepcore._model.mixture import Mixture
from sepcore._model.soft.gaussians import independent_rows

# A mixture with this share of the errors that shuffled labels would give has not found the layout.
NEAR_CHANCE = 0.9


def follow(
    m: Mixture, chunk: Chunk, turns: bool
) -> tuple[Mixture, tuple[FloatArray, FloatArray, FloatArray]]:
    """The mixture, and the readings that it takes for the same: ``X @ basis + offset``, before and after."""
    points, weights, classes = chunk
    projections = np.eye(points.shape[1]) if m.projections is None else m.projections
    kept, mixing = (slice(None), projections) if m.projections is None else independent_rows(projections)
    basis = old_basis = projections[kept].T
    r = basis.shape[1]
    # A constellation's map in the plane overfits a few rows more than that of a few states does.
    if classes is None and weights.sum() < LEAST_ROWS * (1 + (r > 1 and len(m.classes) > FEW_STATES)):
        return m, (basis, basis, np.zeros(r))
    positions = np.searchsorted(m.classes, m.labels)
    inward = np.linalg.pinv(mixing) if r < len(mixing) else mixing
    old = Gaussians(m.weights, m.means @ inward.T, inward @ m.covariances @ inward.T, positions)
    live = old.take(m.weights > 0)
    if (np.linalg.eigvalsh(live.covariances)[:, 0] <= 0).any():
        raise ValueError("the mixture has a singular covariance; refit needs some noise in every direction")
    if classes is not None and not (known := np.isin(classes, live.classes)).all():
        if not known.any():
            raise FitError("its labels name only classes that have no weight")
        points, weights, classes = chunk = chunk.take(known)
    z = points @ basis
    if turns and r < points.shape[1]:
        basis, z = _turned(m, live, chunk, basis) or (basis, z)
    followed = follow_layout(live, z, weights, classes)
    means, covariances = old.means @ followed.slopes + followed.offset, np.array(old.covariances)
    covariances[m.weights > 0] = followed.gaussians.covariances
    new = m
    if basis is not old_basis or (means != old.means).any() or (covariances != old.covariances).any():
        # Dependent projections leave a little variance outside their span, which keeps its share.
        inside, outward = mixing @ covariances @ mixing.T, np.eye(len(mixing)) - mixing @ inward
        outside = (
            outward @ m.covariances @ outward * (np.trace(covariances[0]) / np.trace(old.covariances[0]))
        )
        new = replaced(
            m,
            means=means @ mixing.T,
            covariances=invertible(inside + outside),
            projections=m.projections if basis is old_basis else mixing @ basis.T,
        )
    if classes is not None:
        new = _checked(m, new, chunk)
    if new is m:
        return m, (old_basis, old_basis, np.zeros(r))
    undo = np.linalg.pinv(followed.slopes)
    return new, (old_basis, basis @ undo, -followed.offset @ undo)


def _turned(
    m: Mixture, live: Gaussians, chunk: Chunk, basis: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    points, weights, classes = chunk
    z = points @ basis
    if classes is not None:
        sites = np.zeros((len(m.classes), basis.shape[1]))
        sites[live.classes[live.cores()]] = live.means[live.cores()]
        within = least_squares(z, sites[classes], regress(sites[classes], z, weights, groups=classes).weights)
        found = better_regression(points, basis, sites[classes], within)
        if found is None or np.linalg.matrix_rank(found.slopes) < basis.shape[1]:
            return None
        return found.slopes, sites[classes] - found.held_out - found.offset
    decided = class_positions_of(m, points, 1)
    counts = np.bincount(decided, weights, len(m.classes))[live.classes]
    if len(points) <= 4 * points.shape[1] or not are_all_seen(counts):
        return None
    turn = turned(points, basis, weights * inliers(z, decided), decided)
    if turn is None:
        return None
    # A mixture has no offset of its own. One within the old span keeps the means where they were.
    return turn[0], turn[2] - turn[1]


def _checked(old: Mixture, new: Mixture, chunk: Chunk) -> Mixture:
    """The unchanged mixture if it clearly errs less on the labelled rows."""
    points, weights, classes = chunk
    assert classes is not None
    before, after = (class_positions_of(m, points, 1) for m in (old, new))
    saved = (after == classes) * 1.0 - (before == classes)
    lost, won = weights @ (saved < 0), weights @ (saved > 0)
    best, decided = (old, before) if lost - won > 2 * np.sqrt(lost + won) else (new, after)
    errors = weights @ (decided != classes) / weights.sum()
    agreement = np.bincount(decided, weights, len(old.classes))[classes] @ weights / weights.sum() ** 2
    # Among a few pilots, a map that is fitted to any labels gets some more right.
    overfit = by_chance(agreement * weights.sum(), 2) / weights.sum()
    if errors > max(min(NEAR_CHANCE * (1 - agreement), 1 - overfit), 0.2):
        raise FitError(f"even the best map mislabels {errors:.0%} of its rows")
    return best
