"""What a linear rule leaves unexplained, and whether that is worth a search."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri, ndtr

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import Sample, group_means, scatter
from sepcore._fit.labelled.clusters.regression import Ridge

# From this many features on, the search costs a hundred times as much as the linear rule.
WIDE = 128
# Normal noise has a kurtosis of 3, and uniform noise 1.8. Above this it counts as bell-shaped...
BELL_KURTOSIS = 2.6
# ...and n normal rows fall short of 3·exp(−this / √n) less than once in a hundred times.
KURTOSIS_LUCK = 3.4
LEAST_RESIDUALS = 8
# Things count as even unless chance would stray so far less often than this.
UNEVEN = 1e-3
# Classes whose widths vary by this share still have their best cuts about midway.
ALIKE = 0.1
# A rule that keeps more than this share of the errors of guessing may be a faint trace of something else.
FAINT = 0.85
# Classes that overlap by less than this share of what normal noise would give have a sharp border.
SHARP = 0.75
# Bends are sought along this many directions of each kind, and must put right this share of the rows.
BENT_DIRECTIONS, WORTH_A_BEND = 2, 0.005


def _residuals(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    means = group_means(sample.labels, sample.n_classes, sample.weights, sample.points)
    return means, sample.points - means[sample.labels]


def is_bell_shaped(sample: Sample, beyond_doubt: bool = False) -> bool:
    """Do the classes thin out towards their edges, rather than end abruptly?"""
    if len(sample) == sample.n_classes:
        return True  # A class that is one point has no edge but its mean.
    sample = sample.sighted
    squares = _residuals(sample)[1] ** 2
    variances, count = np.average(squares, axis=0, weights=sample.weights), sample.total * sample.n_features
    if len(sample) - sample.n_classes < LEAST_RESIDUALS or not (variances > 1e-20).all():
        return False
    kurtosis = np.mean(np.average(squares**2, axis=0, weights=sample.weights) / variances**2)
    # More classes get the benefit of the doubt, since each of their edges rests on fewer rows.
    doubtful = (
        3 * np.exp(-KURTOSIS_LUCK / np.sqrt(count)) if sample.n_classes > 2 and not beyond_doubt else np.inf
    )
    return bool(kurtosis > min(BELL_KURTOSIS, doubtful))


def spread_alike(sample: Sample) -> bool:
    """Is every class about as wide as the others along each feature? This is Levene's test."""
    sample = sample.sighted
    widths, deviations = _residuals(sample.at(np.abs(_residuals(sample)[1])))
    mean = sample.class_weights @ widths / sample.total
    differences = sample.class_weights @ (widths - mean) ** 2
    chance = np.average(deviations**2, axis=0, weights=sample.weights) * chdtri(sample.n_classes - 1, UNEVEN)
    chance *= sample.total / max(sample.total - 2 * sample.n_classes, 1)
    return bool((differences <= chance + sample.total * (ALIKE * mean) ** 2 + 1e-20).all())


def worth_searching(grid: Grid, sample: Sample, held_out: np.ndarray, ridge: Ridge) -> bool:
    """Might anything beat the linear rule `grid` of the `held_out` scores, whose noise has variance 1?"""
    scores = sample.at(held_out)
    errors = grid.errors(scores) / sample.total
    if not 0 < errors < FAINT * (1 - sample.class_weights.max() / sample.total) or not is_bell_shaped(scores):
        return True
    # A class is wrong at least as often as it crosses its nearest border.
    means = _residuals(scores)[0]
    distances = np.abs(grid.project(means) - np.array(grid.cuts))
    own = np.sort(distances, axis=0)[-2 if sample.n_classes == 3 else 0]
    foreseen = sample.class_weights @ ndtr(-own) / sample.total
    if errors + 2 * np.sqrt(errors / sample.effective_rows) < SHARP * foreseen:
        return True
    return _gain_from_bending(scores, ridge) > WORTH_A_BEND


def _gain_from_bending(scores: Sample, ridge: Ridge) -> float:
    """The share of errors that a quadratic rule surely saves. Half of the rows suggest where it may bend."""
    half, labels = len(scores) // 2, scores.labels
    white = (ridge.scores / np.sqrt(ridge.variances + 0.1 * ridge.variances.mean())).astype(np.float32)
    spreads = [
        scatter(white[:half][own], scores.weights[:half][own].astype(np.float32))
        for own in (labels[:half] == label for label in np.unique(labels[:half]))
    ]
    differences = sum((spread - spreads[0]) @ (spread - spreads[0]) for spread in spreads)
    directions = np.linalg.eigh(differences)[1][:, -BENT_DIRECTIONS:]
    test = scores.take(slice(half, None))
    plain = np.hstack([test.points, white[half:] @ directions, white[half:, -BENT_DIRECTIONS:]])
    first, second = np.triu_indices(plain.shape[1])
    bent = np.hstack([plain, plain[:, first] * plain[:, second]])
    targets = np.eye(scores.n_classes)[test.labels]
    right = [
        Ridge(terms, test.weights).fit(targets).held_out.argmax(axis=1) == test.labels
        for terms in (test.points, bent)
    ]
    gains = test.weights * (right[1] * 1.0 - right[0])
    return float(gains.sum() - 2 * np.linalg.norm(gains)) / test.total
