"""Linear discriminant analysis: each class as one Gaussian, and all with the same noise."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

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


@dataclass(frozen=True)
class Discriminants:
    """After ``x @ matrix`` the noise is round, with variance 1. The most telling coordinate comes first."""

    matrix: np.ndarray
    nearest: NearestPoint  # the class means there
    evidence: float  # the log Bayes factor for means that differ

    @classmethod
    def of(cls, sample: Sample, log_priors: np.ndarray) -> Discriminants:
        """For rows from `typical_rows`. The noise is shrunk towards a sphere as held-out rows favour."""
        shares, rows = sample.weights / sample.total, sample.total
        centred = sample.points - shares @ sample.points
        variances, axes = principal_axes(centred.T * np.sqrt(shares))
        means = group_means(sample.labels, sample.n_classes, shares, centred) @ axes
        moments = means * np.sqrt(sample.class_weights / rows)[:, None]
        contrasts = sample.n_classes - 1
        ridge, evidence = likeliest_ridge(variances, (moments**2).sum(axis=0), contrasts, rows)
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
        return cls(matrix, NearestPoint(means, log_priors), max(leading, contrasts * evidence))

    def predict(self, points: np.ndarray) -> np.ndarray:
        return self.nearest.predict(points @ self.matrix)

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return softmax(self.nearest.scores(points @ self.matrix), axis=1)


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


def typical_rows(sample: Sample) -> Sample:
    """The rows that are no strays. Each class weighs as much as its count; costs only compare its rows."""
    groups = [rows for rows in split_by(sample.labels) if len(rows) >= LEAST_GROUP]
    offsets, usual = np.zeros_like(sample.points), np.zeros(len(sample))
    for rows in groups:
        offsets[rows] = sample.points[rows] - _median(sample.points[rows[:MEDIAN_ROWS]])
    # Each feature is measured by its own noise. Otherwise a flag would make strays in a tight cluster.
    noises = np.quantile(np.abs(offsets[:MEDIAN_ROWS]), NOISE_QUANTILE, axis=0)
    offsets /= np.where(noises > LEAST_NOISE, noises, 1)
    distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    for rows in groups:
        usual[rows] = _median(distances[rows])
    # Where most rows of a class are equal, as whole numbers may be, the others are no strays.
    usual = np.maximum(usual, _median(distances[distances > 0]) if distances.any() else 0)
    if sample.counts is not None:
        factors = sample.counted.class_weights[sample.labels] / sample.class_weights[sample.labels]
        sample = replace(sample, weights=sample.weights * factors, counts=None)
    typical = distances <= STRAY * usual
    return sample if typical.all() else sample.take(typical)


def _median(values: np.ndarray) -> np.ndarray:
    return np.partition(values, len(values) // 2, axis=0)[len(values) // 2]


def log_priors(rows: Sample) -> np.ndarray:
    """What each class's errors cost in all. The counts are shrunk towards equality, after James and Stein."""
    counts = rows.counted.class_weights
    chi_squared = counts.var() / counts.mean() * len(counts)
    kept = max(1 - (len(counts) - 1) / max(chi_squared, 1e-300), 0)
    shrunk = rows.class_weights / counts * (kept * counts + (1 - kept) * counts.mean())
    # Costs that were chosen to balance the counts must go on doing so.
    return min(np.log(shrunk), np.log(rows.class_weights), key=np.var)
