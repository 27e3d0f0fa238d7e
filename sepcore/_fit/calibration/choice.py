"""The check on a calibration: against a plainer one on held-out rows, and against the partition."""

from __future__ import annotations

import numpy as np

from sepcore._fit.calibration import candidates
from sepcore._fit.calibration.cells import Cells
from sepcore._fit.calibration.rows import Rows
from sepcore._fit.calibration.scores import SCORED_ROWS, sampled, scores
from sepcore._fit.common.gaussians import Gaussians

# With more rows than this for each Gaussian, overfitting costs too little to be worth cross-validation.
AMPLE_ROWS = 300
FOLDS = 3
# A mixture may err on this share of the rows more than the partition does, and on a standard error more.
TOLERATED = 0.01


def checked(found: Gaussians, rows: Rows, cells: Cells) -> Gaussians:
    floor = cells.frame.floor
    options = [found]
    plain = candidates.linear(rows, floor)
    is_plain = len(found.means) == len(plain.means) and (found.covariances == found.covariances[0]).all()
    if rows.weights.sum() < min(AMPLE_ROWS * len(found.means), SCORED_ROWS):
        options = [plain, found] if is_plain or _plain_is_better(rows, cells) else [found, plain]
    sample = sampled(rows, len(found.means))
    theirs = cells.classes[sample.cells] != sample.labels

    def excess(g: Gaussians) -> float:
        ours = scores(g, sample)[1]
        difference, error = sample.weights @ (ours * 1.0 - theirs), np.sqrt(sample.weights @ (ours != theirs))
        return (difference - error) / sample.weights.sum()

    for option in options:
        if excess(option) <= TOLERATED:
            return option
    sample = sampled(rows, len(cells.classes))
    theirs = cells.classes[sample.cells] != sample.labels
    faithful = [g for g in cells.imitations() if excess(g) <= TOLERATED]
    return min(faithful, key=lambda g: sample.weights @ scores(g, sample)[0], default=options[0])


def _plain_is_better(rows: Rows, cells: Cells) -> bool:
    """By cross-validated log loss. Equal rows share a fold, unless they are independent readings."""
    repeats = np.rint(rows.weights).astype(int).clip(1)
    rows = rows._replace(weights=rows.weights / repeats).take(np.repeat(np.arange(len(repeats)), repeats))
    order = np.lexsort((*rows.z.T, rows.labels))
    folds = np.empty(len(order), np.intp)
    folds[order] = ((np.cumsum(rows.weights[order]) - rows.weights[order] / 2) % FOLDS).astype(int)
    gain = 0.0
    for fold in range(FOLDS):
        seen, held = rows.take(folds != fold), rows.take(folds == fold)
        held = held.take(np.isin(held.labels, seen.labels))
        if len(held.z):
            rich = candidates.labelled(seen, cells.groups(seen), cells.frame.floor)
            plain = candidates.linear(seen, cells.frame.floor)
            gain += float(held.weights @ (scores(plain, held)[0] - scores(rich, held)[0]))
    return gain <= 0
