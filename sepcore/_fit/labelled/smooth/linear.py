"""The linear rule, shrunk by cross-validation. With two or three classes it is itself a partition."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import Sample, group_means, scatter
from sepcore._fit.common.progress import still_working

N_FOLDS = 10
SHRINKAGES = (1e-9, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.9)
# Plain discriminant analysis, the first rule, is given up only for one that does visibly better.
HEAD_START = 1.5
RIDGES = (10.0, 1.0, 0.1)  # strongest first, since each solution starts the next
MOST_LOGISTIC_CLASSES = 16  # with more, the regressions of every fold take too long


@dataclass(frozen=True)
class LinearRule:
    """Class scores `x @ weights[:-1] + weights[-1]`, and the probabilities it gave rows it had not seen."""

    weights: np.ndarray
    held_out: np.ndarray

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return softmax(_scores(self.weights, points), axis=1)

    def as_grid(self) -> Grid:
        """One axis for each pair of classes; a cell goes to the class that wins most of its pairs."""
        n_classes = self.weights.shape[1]
        pairs = list(itertools.combinations(range(n_classes), 2))
        planes = np.array([self.weights[:, second] - self.weights[:, first] for first, second in pairs])
        winners = itertools.product(*pairs)
        labels = np.array([np.bincount(winner).argmax() for winner in winners]).reshape((2,) * len(pairs))
        return Grid(planes[:, :-1], tuple(-planes[:, -1:]), labels)


def brier(probabilities: np.ndarray, sample: Sample) -> np.ndarray:
    """Each row's squared error."""
    own = probabilities[np.arange(len(sample)), sample.labels]
    return np.einsum("ij,ij->i", probabilities, probabilities) - 2 * own + 1


def linear_rule(sample: Sample) -> LinearRule:
    folds = np.empty(len(sample), int)
    n_folds = min(N_FOLDS if sample.points.size < 30_000 else 4, len(sample))
    folds[np.argsort(sample.labels, kind="stable")] = np.arange(len(sample)) % n_folds
    rules = np.array(_rules(sample))
    scores = np.empty((len(rules), len(sample), sample.n_classes))
    for fold in range(n_folds):
        inside = folds == fold
        scores[:, inside] = [_scores(rule, sample.points[inside]) for rule in _rules(sample.take(~inside))]
    losses = np.array([sample.weights @ brier(softmax(score, axis=1), sample) for score in scores])
    # Few rows cannot tell close rules apart, and a blend of them is steadier than the luckiest.
    merits = -losses * len(sample) / sample.total
    merits[0] += HEAD_START
    # The weights of a barely shrunk rule can be huge, so that even a tiny share of it would dominate.
    shares = softmax(np.where(merits > merits.max() - 3, merits, -np.inf))
    return LinearRule(np.tensordot(shares, rules, 1), softmax(np.tensordot(shares, scores, 1), axis=1))


def _scores(weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ weights[:-1] + weights[-1]


def _rules(sample: Sample) -> list[np.ndarray]:
    regressions = _regressions(sample) if sample.n_classes <= MOST_LOGISTIC_CLASSES else []
    return _discriminants(sample) + regressions


def _discriminants(sample: Sample) -> list[np.ndarray]:
    """Linear discriminant analysis, with the covariance shrunk ever further towards a sphere."""
    means = group_means(sample.labels, sample.n_classes, sample.weights, sample.points)
    variances, axes = np.linalg.eigh(scatter(sample.points - means[sample.labels], sample.weights))
    variances = np.maximum(variances, 0)
    log_priors = np.log(np.maximum(sample.class_weights / sample.total, 1e-300))
    rules = []
    for shrinkage in SHRINKAGES:
        shrunk = (1 - shrinkage) * variances + shrinkage * max(variances.mean(), 1e-3)
        slopes = axes @ (axes.T @ means.T / shrunk[:, None])
        rules.append(np.vstack([slopes, log_priors - np.einsum("ij,ji->i", means, slopes) / 2]))
    return rules


def _regressions(sample: Sample) -> list[np.ndarray]:
    """Logistic regression under ever weaker ridges, solved in coordinates that make it well conditioned."""
    design = np.column_stack([sample.points, np.ones(len(sample))])
    weights = sample.weights * len(sample) / sample.total
    variances, axes = np.linalg.eigh(scatter(sample.points, weights))
    targets = np.eye(sample.n_classes)[sample.labels] * weights[:, None]
    rule = np.zeros((design.shape[1], sample.n_classes))
    rules = []
    for ridge in RIDGES:
        basis = np.eye(design.shape[1]) / np.sqrt(0.05 * len(sample))
        basis[:-1, :-1] = axes / np.sqrt(0.05 * len(sample) * np.maximum(variances, 0) + ridge)
        penalties = ridge * np.append(np.sum(basis[:-1, :-1] ** 2, axis=0), 0)[:, None]
        start = np.linalg.solve(basis, rule).ravel()
        arguments = (design @ basis, targets, weights, penalties)
        best = minimize(_log_loss, start, arguments, "L-BFGS-B", True, options={"maxiter": 30, "ftol": 1e-4})
        rule = basis @ best.x.reshape(rule.shape)
        rules.append(rule)
    return rules


def _log_loss(
    flat: np.ndarray, design: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> tuple[float, np.ndarray]:
    still_working()
    rule = flat.reshape(design.shape[1], -1)
    logs = log_softmax(rule.T @ design.T, axis=0)
    gradient = (np.exp(logs) * weights - targets.T) @ design
    loss = np.sum(penalties * rule**2) / 2 - np.sum(targets.T * logs)
    return loss, (gradient.T + penalties * rule).ravel()
