"""A flexible model of the class probabilities, for a grid to imitate where the classes have no gaps.

It blends the linear rule, kernel ridge regression and a forest, by how each did on rows it had not seen.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import nnls

from sepcore._base.once import cached_property
from sepcore._fit.common.grids.problem import NEGLIGIBLE
from sepcore._fit.common.grids.sample import Sample, squared_distances
from sepcore._fit.common.progress import still_working
from sepcore._fit.labelled.clusters.discriminants import Discriminants
from sepcore._kernels.fit.forest import Voter

# Each trial width costs the cube of this.
N_LANDMARKS = 300
KERNEL_RIDGES = np.geomspace(1e-3, 3, 6)
# Each tree grows on two thirds of the rows, and the rest give each row about 20 held-out votes.
N_TREES = 60


class Model(Protocol):
    @property
    def held_out(self) -> np.ndarray: ...

    def probabilities(self, points: np.ndarray) -> np.ndarray: ...

    def refitted(self, sample: Sample, linear: Discriminants) -> Model:
        """The model for other rows, whose linear rule that is, with the same settings."""


def brier(probabilities: np.ndarray, sample: Sample) -> np.ndarray:
    """Each row's squared error."""
    own = probabilities[np.arange(len(sample)), sample.labels]
    return np.einsum("ij,ij->i", probabilities, probabilities) - 2 * own + 1


class Linear:
    """It has so few numbers that its training rows pass for held-out ones. That only raises the bar."""

    def __init__(self, sample: Sample, linear: Discriminants) -> None:
        self.linear, self.held_out = linear, linear.probabilities(sample.points)

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return self.linear.probabilities(points)

    def refitted(self, sample: Sample, linear: Discriminants) -> Linear:
        return Linear(sample, linear)


def _as_probabilities(scores: np.ndarray) -> np.ndarray:
    scores = np.maximum(scores, 1e-9)
    return scores / scores.sum(axis=1, keepdims=True)


class KernelRidge:
    """Gaussian kernels on some of the rows, with the width and ridge of least leave-one-out error."""

    def __init__(self, sample: Sample, known_width: float | None = None) -> None:
        self.landmarks = sample.points[:N_LANDMARKS]
        self.base = sample.class_weights / sample.total
        distances = squared_distances(sample.points, self.landmarks)
        width = known_width or 2 * max(float(np.median(distances[:N_LANDMARKS])), 1.0)
        least = math.inf
        for attempt in range(1 if known_width else 9):
            loss, held_out, coefficients = self._solve(sample, _gaussian(distances, width))
            if loss < least:
                least, self.width, self.held_out, self.coefficients = loss, width, held_out, coefficients
            elif attempt > 2 or loss > (1 + NEGLIGIBLE) * least:
                break
            width /= 3

    def refitted(self, sample: Sample, linear: Discriminants) -> KernelRidge:
        return KernelRidge(sample, self.width)

    def _solve(self, sample: Sample, kernel: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        still_working()
        sizes, axes = np.linalg.eigh(kernel[:N_LANDMARKS])
        kept = sizes > 1e-6
        basis = axes[:, kept] / np.sqrt(sizes[kept])
        roots = np.sqrt(sample.weights * len(sample) / sample.total)[:, None]
        design = roots * kernel @ basis
        variances, axes = np.linalg.eigh(design.T @ design)
        design, basis = design @ axes, basis @ axes
        targets = np.eye(sample.n_classes)[sample.labels] - self.base
        moments, squares = design.T @ (roots * targets), design**2
        solutions = []
        for ridge in KERNEL_RIDGES:
            coefficients = moments / (variances + ridge)[:, None]
            leverage = squares @ (1 / (variances + ridge))
            residuals = (targets - design @ coefficients / roots) / (1 - leverage)[:, None]
            held_out = _as_probabilities(self.base + targets - residuals)
            solutions.append((sample.weights @ brier(held_out, sample), held_out, basis @ coefficients))
        return min(solutions, key=lambda solution: solution[0])

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        kernel = _gaussian(squared_distances(points, self.landmarks), self.width)
        return _as_probabilities(self.base + kernel @ self.coefficients)


def _gaussian(squared: np.ndarray, width: float) -> np.ndarray:
    # The floor keeps subnormal numbers, which are slow, out of the products.
    return np.exp(np.maximum(squared / -width, -40))


class Forest:
    """Extremely randomised trees, each grown on part of the rows and judged on the rest."""

    def __init__(self, sample: Sample, seed: int) -> None:
        self.sample, self.seed = sample, seed

    @cached_property
    def held_out(self) -> np.ndarray:
        return self._votes(self.sample.points, own_rows=True)

    def refitted(self, sample: Sample, linear: Discriminants) -> Forest:
        return Forest(sample, self.seed)

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return self._votes(points, own_rows=False)

    def _votes(self, points: np.ndarray, own_rows: bool) -> np.ndarray:
        sample, rng = self.sample, np.random.default_rng(self.seed)
        columns, queries = (np.ascontiguousarray(array.T, np.float32) for array in (sample.points, points))
        votes = np.zeros((len(points), sample.n_classes))
        tries = min(math.ceil(1.5 * math.sqrt(sample.n_features)), 16)
        voter = Voter(columns, sample.labels, sample.weights, queries, votes, tries, 4, self.seed)
        size = 2 * len(sample) // 3
        for _ in range(N_TREES):
            still_working()
            rows = rng.permutation(len(sample))
            voter.vote(rows[:size], rows[size:] if own_rows else np.arange(len(points)))
        return _as_probabilities(votes)


@dataclass(frozen=True)
class Blend:
    models: list[Model]
    shares: np.ndarray

    @classmethod
    def of(cls, models: list[Model], sample: Sample) -> Blend:
        """The blend with the least squared error on held-out rows, without the models that add little."""
        roots = np.sqrt(sample.weights / sample.total)[:, None]
        design = np.column_stack([(roots * model.held_out).ravel() for model in models])
        targets = (roots * (sample.labels[:, None] == np.arange(sample.n_classes))).ravel()
        shares = nnls(design, targets)[0] + 1e-9
        kept = np.flatnonzero(shares > NEGLIGIBLE * shares.sum())
        return cls([models[at] for at in kept], shares[kept] / shares[kept].sum())

    @property
    def held_out(self) -> np.ndarray:
        return np.tensordot(self.shares, [model.held_out for model in self.models], 1)

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return np.tensordot(self.shares, [model.probabilities(points) for model in self.models], 1)

    def refitted(self, sample: Sample, linear: Discriminants) -> Blend:
        return Blend([model.refitted(sample, linear) for model in self.models], self.shares)
