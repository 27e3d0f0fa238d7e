"""The check on a calibration: against a plainer one on held-out rows, and against the partition."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from sepcore._fit.calibration import candidates
from sepcore._fit.calibration.cells import MOST_IMITATED, Cells
from sepcore._fit.calibration.rows import Rows
from sepcore._fit.calibration.scores import SCORED_ROWS, log_densities, sampled, scores
from sepcore._fit.common.gaussians import Gaussians

FOLDS = 3
# A mixture may err on this share of the rows more than the partition does, and on a standard error more.
TOLERATED = 0.01
# If it decides over this share of the rows otherwise, either may be points better on new rows.
MOST_DIFFERENT = 0.1
# An imitation then stands in, if its log loss is under so many times the plain mixture's.
LOSS_TOLERATED = 1.1
# The plain mixture is mixed in with so many rows' worth for each Gaussian of the rich one, if that is
# at least this share.
HEDGE_ROWS, LEAST_HEDGE = 4.0, 0.05
# A class with less of a cell than this needs no Gaussian there.
LEAST_SHARE = 1e-3


def checked(found: Gaussians, rows: Rows, cells: Cells, decides: bool) -> Gaussians:
    plain, options = candidates.linear(rows, cells.frame.floor), [found]
    if rows.weights.sum() < min(candidates.AMPLE_ROWS * len(found.means), SCORED_ROWS):
        options = [plain]
        if len(found.means) > len(plain.means) or (found.covariances != found.covariances[0]).any():
            hedged, sample = _hedged(found, plain, rows), sampled(rows, len(found.means) + len(plain.means))
            gain = sample.weights @ (scores(plain, sample)[0] - scores(hedged, sample)[0])
            # A gain that overfitting cannot explain needs no cross-validation.
            is_clear = gain > len(found.means) * (rows.z.shape[1] + 1) * (rows.z.shape[1] + 2)
            options.insert(not is_clear and _plain_is_better(rows, cells), found if is_clear else hedged)
    if not decides:
        return options[0]
    faithful = next((g for g in options if _is_faithful(g, rows, cells)), None)
    if faithful is not None and not _is_a_gamble(faithful, rows, cells):
        return faithful
    wrong = np.average(cells.classes[rows.cells] != rows.labels, 0, rows.weights)
    doubt = min(2 * (wrong + (cells.n_cuts + 1) / rows.weights.sum()), 0.5)
    imitations = [_softened(g, plain, doubt) for g in cells.imitations()]
    sample = sampled(rows, len(imitations[0].means)) if imitations else rows
    imitations.sort(key=lambda g: sample.weights @ scores(g, sample)[0])
    if faithful is not None:
        most = sample.weights @ scores(plain, sample)[0] * LOSS_TOLERATED
        imitations = [g for g in imitations if sample.weights @ scores(g, sample)[0] < most]
    return next(
        (g for g in imitations if not _is_a_gamble(g, rows, cells) and _is_faithful(g, rows, cells)),
        faithful or options[0],
    )


def _is_a_gamble(g: Gaussians, rows: Rows, cells: Cells) -> bool:
    """Does it decide many rows otherwise than the partition does, without being clearly right?"""
    sample = sampled(rows, len(g.means))
    decided = cells.classes[sample.cells]
    ours, theirs = scores(g, sample)[1], decided != sample.labels
    differ = np.average(scores(g, sample._replace(labels=decided))[1], 0, sample.weights)
    gain, error = sample.weights @ (theirs * 1.0 - ours), np.sqrt(sample.weights @ (ours != theirs))
    is_unsure = gain < 2 * error + len(g.means) / 2 and error > TOLERATED * sample.weights.sum()
    return bool(differ > MOST_DIFFERENT and is_unsure)


def _is_faithful(g: Gaussians, rows: Rows, cells: Cells) -> bool:
    """Does it err about as little as the partition, which gained a little with each cut on these rows?"""
    sample = sampled(rows, len(g.means))
    ours, theirs = scores(g, sample)[1], cells.classes[sample.cells] != sample.labels
    excess = sample.weights @ (ours * 1.0 - theirs) - np.sqrt(sample.weights @ (ours != theirs))
    return excess / sample.weights.sum() <= TOLERATED + cells.n_cuts / 2 / rows.weights.sum()


def _hedged(rich: Gaussians, plain: Gaussians, rows: Rows) -> Gaussians:
    """Few rows make narrow Gaussians too sure. Mixing in the plain ones bounds that."""
    share = min(HEDGE_ROWS * len(rich.means) / rows.weights.sum(), 0.5)
    if share < LEAST_HEDGE:
        return rich
    parts = rich._replace(weights=(1 - share) * rich.weights), plain._replace(weights=share * plain.weights)
    return Gaussians(*map(np.concatenate, zip(*parts, strict=True)))


def _softened(imitation: Gaussians, plain: Gaussians, doubt: float) -> Gaussians:
    """Give `doubt` of each cell to the classes, as the plain mixture would."""
    if len(imitation.means) * len(plain.means) > MOST_IMITATED:
        return imitation
    shares = doubt * softmax(log_densities(plain, imitation.means), axis=0)
    others = [
        imitation._replace(weights=imitation.weights * share, classes=np.full_like(imitation.classes, label))
        for share, label in zip(shares, plain.classes, strict=True)
    ]
    own = imitation._replace(weights=(1 - doubt) * imitation.weights)
    found = Gaussians(*map(np.concatenate, zip(own, *others, strict=True)))
    return found.take(np.append(own.weights > 0, shares.ravel() > LEAST_SHARE * doubt))


def _plain_is_better(rows: Rows, cells: Cells) -> bool:
    """Unless the rich mixture's cross-validated log loss is lower by a standard error."""
    # Copies of a row share a fold, and equal readings that are independent do not.
    repeats = np.rint(rows.weights).astype(int).clip(1)
    rows = rows._replace(weights=rows.weights / repeats).take(np.repeat(np.arange(len(repeats)), repeats))
    order = np.lexsort((*rows.z.T, rows.labels))
    folds = np.empty(len(order), np.intp)
    folds[order] = ((np.cumsum(rows.weights[order]) - rows.weights[order] / 2) % FOLDS).astype(int)
    gains = []
    for fold in range(FOLDS):
        seen, held = rows.take(folds != fold), rows.take(folds == fold)
        held = held.take(np.isin(held.labels, seen.labels))
        if len(held.z):
            rich = candidates.labelled(seen, cells.groups(seen), cells.frame.floor)
            plain = candidates.linear(seen, cells.frame.floor)
            gains.append([held.weights, scores(plain, held)[0] - scores(_hedged(rich, plain, seen), held)[0]])
    weights, gain = np.hstack(gains) if gains else np.zeros((2, 1))
    return bool(weights @ gain <= np.sqrt(weights @ gain**2))


def keeps_to_cells(found: Gaussians, rows: Rows, cells: Cells, few_rows: bool) -> bool:
    """After EM with no labels: is each class still the one that the partition calls so?"""
    sample = sampled(rows, len(found.means))
    differ = scores(found, sample)[1]
    if np.average(differ, 0, sample.weights) <= 2 * TOLERATED:
        return True
    # Heavy classes rightly take rows from a lighter one's cells, even most. But its centre stays there.
    counts, lost = (np.bincount(sample.labels, sample.weights * each) for each in (1, differ))
    cores = found.take(found.cores())
    strayed = cores.classes[cells.frame.classes_at(cells.p, cores.means) != cores.classes]
    displaced = np.flatnonzero((2 * lost > counts) & (counts >= counts[counts > 0].mean() / 2))
    return not few_rows and not np.isin(displaced, strayed).any()
