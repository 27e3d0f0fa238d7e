"""Linear discriminant analysis: each class as one Gaussian, and all with the same noise."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from sepcore._fit.common.grids.problem import FEW_ROWS, LEAST_EVIDENCE
from sepcore._fit.common.grids.sample import MEDIAN_ROWS, Sample, group_means, scatter
from sepcore._fit.common.regions import split_by
from sepcore._fit.common.regression import (
    LEAST_GROUP,
    NOISE_QUANTILE,
    RIDGES,
    likeliest_ridge,
    principal_axes,
)
from sepcore._fit.labelled.clusters.nearest import NearestPoint

# A row this many times further from its class's median than is usual is a glitch, or has the wrong label.
STRAY = 6
# The noise is taken to be at least this share of the rows' variance, so that clean rows have some.
LEAST_NOISE = 1e-12
MOST_FREEDOM = 0.75
# A direction counts if the means vary along it by this share of the variance within a class.
LEAST_SIGNAL = 0.5
# Strays along the discriminants are worth a new fit if they make this share of the noise there.
STRAYS_NOISE = 0.2


@dataclass(frozen=True)
class Discriminants:
    """After ``x @ matrix`` the noise is round, with variance 1. The most telling coordinate comes first."""

    matrix: np.ndarray
    nearest: NearestPoint  # the class means there
    evidence: float  # the log Bayes factor for means that differ
    typical: Sample  # the rows that shaped it

    @classmethod
    def of(cls, sample: Sample, log_priors: np.ndarray) -> Discriminants:
        """Without the strays. Each class weighs as much as its count; costs only compare its rows.

        A glitch shows in the features. A wrong label may show only along the discriminants, which it bends.
        """
        if sample.counts is not None:
            factors = sample.counted.class_weights[sample.labels] / sample.class_weights[sample.labels]
            sample = replace(sample, weights=sample.weights * factors, counts=None)
        strays = _strays(sample.points, sample.labels)
        while True:
            sample = sample.take(~strays) if strays.any() else sample
            found = cls._of_typical(sample, log_priors)
            means = found.nearest.points
            telling = means.var(axis=0) > LEAST_SIGNAL
            z = sample.points @ found.matrix[:, telling]
            squares = sample.weights * ((z - means[:, telling][sample.labels]) ** 2).sum(axis=1)
            strays = _strays(z, sample.labels)
            if squares[strays].sum() <= STRAYS_NOISE * squares.sum():
                return found

    @classmethod
    def _of_typical(cls, sample: Sample, log_priors: np.ndarray) -> Discriminants:
        """The noise is shrunk towards a sphere as held-out rows favour."""
        shares, rows = sample.weights / sample.total, sample.total
        centred = sample.points - shares @ sample.points
        variances, axes = principal_axes(centred.T * np.sqrt(shares))
        means = group_means(sample.labels, sample.n_classes, shares, centred) @ axes
        moments = means * np.sqrt(sample.class_weights / rows)[:, None]
        contrasts = sample.n_classes - 1
        ridge, evidence = likeliest_ridge(variances, (moments**2).sum(axis=0), contrasts, rows)
        ridge = 0.0 if _parts_beyond_chance(moments / np.sqrt(variances), rows) else ridge
        scorings = np.linalg.svd(moments / np.sqrt(variances + ridge), full_matrices=False)[0][:, :contrasts]
        squares = (scorings.T @ moments) ** 2
        # Means along a line show in one scoring, which the others would drown. It pays for being chosen.
        leading = likeliest_ridge(variances, squares[:1].sum(axis=0), 1, rows)[1]
        leading -= (contrasts - 1) / 2 * np.log(rows)
        squares = squares[:1] if leading > contrasts * evidence else squares
        ridge = _sharpest_ridge(variances, squares, rows, sample.n_classes)
        scales = 1 / np.sqrt(variances + ridge)
        directions = np.linalg.svd(moments * scales, full_matrices=False)[2]
        directions = (directions[:contrasts] * scales).T
        # A ridge leaves the noise correlated. New rows have more of it, by generalised cross-validation.
        spare, size = max(rows - sample.n_classes, 1), directions.shape[1]
        noise = scatter(centred @ (axes @ directions) - (means @ directions)[sample.labels], shares)
        noise *= (spare + size * np.eye(size)) / (spare + size) * rows / spare
        noise /= max(1 - np.sum(variances * scales**2) / rows, 1 - MOST_FREEDOM) ** 2
        directions = directions @ np.linalg.inv(np.linalg.cholesky(noise + LEAST_NOISE * np.eye(size))).T
        matrix = axes @ directions @ np.linalg.svd(moments @ directions, full_matrices=False)[2].T
        means = group_means(sample.labels, sample.n_classes, shares, sample.points @ matrix)
        return cls(matrix, NearestPoint(means, log_priors), max(leading, contrasts * evidence), sample)

    def predict(self, points: np.ndarray) -> np.ndarray:
        return self.nearest.predict(points @ self.matrix)

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return softmax(self.nearest.scores(points @ self.matrix), axis=1)


def _parts_beyond_chance(correlations: np.ndarray, rows: float) -> bool:
    """Roy's test: does some direction leave clearly less within the classes than Wachter's law has it?"""
    n_classes, rank = correlations.shape
    if not 0 < rank < rows - n_classes:
        return False
    a, b = (rows - n_classes) / (rows - 1), rank / (rows - 1)
    chance = (np.sqrt(a * (1 - b)) - np.sqrt(b * (1 - a))) ** 2
    ratio = np.clip((1 - np.linalg.norm(correlations, 2) ** 2) / chance, LEAST_NOISE, 1)
    return bool((rows - n_classes - rank + 1) / 2 * (ratio - 1 - np.log(ratio)) > LEAST_EVIDENCE)


def _sharpest_ridge(variances: np.ndarray, squared_moments: np.ndarray, rows: float, n_classes: int) -> float:
    """The heaviest ridge whose held-out scores correlate with the scorings within half a nat of the best.

    A heavy ridge shrinks the scores, which likelihood would punish and a decision does not mind. By
    generalised cross-validation, they are in proportion to the fitted ones less the leverage times the truth.
    """
    explained = squared_moments / variances
    spare = max(rows - 1 - len(variances), 0)
    # The last column stands for all directions among the rows that no feature reaches.
    explained = np.column_stack([explained, np.maximum(1 - explained.sum(axis=1), 0) * (spare > 0)])
    lost = RIDGES[:, None] / (np.append(variances, 0) + RIDGES[:, None])
    factors = (lost @ np.append(np.ones(len(variances)), spare) / max(len(variances) + spare, 1))[
        :, None
    ] - lost
    squares = np.maximum(factors @ explained.T, 0) ** 2 / np.maximum(factors**2 @ explained.T, 1e-300)
    nats = rows / 2 * np.log(np.maximum(1 - squares, LEAST_NOISE)).sum(axis=1)
    # With nearly as many free weights as the noise has rows, some scoring would fit by chance.
    nats[:-1][(1 - lost[:-1]).sum(axis=1) > MOST_FREEDOM * (rows - n_classes)] = np.inf
    return float(RIDGES[nats <= nats.min() + 0.5][-1])


def _strays(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    groups = [rows for rows in split_by(labels) if len(rows) >= LEAST_GROUP]
    medians, usual = np.zeros((labels.max() + 1, points.shape[1])), np.zeros(labels.max() + 1)
    for rows in groups:
        medians[labels[rows[0]]] = _median(points[rows[:MEDIAN_ROWS]])
    offsets = points - medians[labels]
    offsets[np.bincount(labels)[labels] < LEAST_GROUP] = 0
    # Each feature is measured by its own noise. Otherwise a flag would make strays in a tight cluster.
    noises = np.sort(np.abs(offsets[:MEDIAN_ROWS].T))[:, int(NOISE_QUANTILE * min(len(points), MEDIAN_ROWS))]
    offsets /= np.where(noises > LEAST_NOISE, noises, 1)
    distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    for rows in groups:
        usual[labels[rows[0]]] = _median(distances[rows])
    # Where most rows of a class are equal, as whole numbers may be, the others are no strays.
    usual = np.maximum(usual, _median(distances[distances > 0]) if distances.any() else 0)
    # Few rows measure the usual distance poorly.
    return (
        distances > STRAY * (1 + FEW_ROWS / max(int(np.count_nonzero(distances)), FEW_ROWS)) * usual[labels]
    )


def _median(values: np.ndarray) -> np.ndarray:
    return np.sort(np.ascontiguousarray(values.T))[..., len(values) // 2]


def log_priors(rows: Sample) -> np.ndarray:
    """What each class's errors cost in all. The counts are shrunk towards equality, after James and Stein."""
    counts = rows.counted.class_weights
    chi_squared = counts.var() / counts.mean() * len(counts)
    kept = max(1 - (len(counts) - 1) / max(chi_squared, 1e-300), 0)
    shrunk = rows.class_weights / counts * (kept * counts + (1 - kept) * counts.mean())
    # Costs that were chosen to balance the counts must go on doing so.
    return min(np.log(shrunk), np.log(rows.class_weights), key=np.var)
