"""The Bayes rule of a mixture: its label anywhere, and points on the borders between its classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from sepcore._fit.common.grids.sample import squared_distances, unit
from sepcore._fit.common.progress import still_working
from sepcore._model.components import Components

# Added to singular covariances, in units of the whole mixture's, so that they have a density.
THICKNESS = 1e-13
BLOCK_NUMBERS = 2**19
N_RAYS = 192
N_NEIGHBOURS = 6
# Tens of thousands of points are drawn and judged, so a wider mixture is seen in this many dimensions.
MOST_DIMENSIONS = 64


@dataclass(frozen=True)
class Border:
    """Points where the Bayes label changes, the unit normal there, and the relative density."""

    points: np.ndarray
    normals: np.ndarray
    weights: np.ndarray


def _informative_coordinates(means: np.ndarray, covariances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A matrix that whitens the centred mixture, and drops the directions in which all components agree."""
    total = np.tensordot(weights, covariances, 1) + (means.T * weights) @ means
    sizes = np.sqrt(np.where(np.diagonal(total) > 0, np.diagonal(total), np.inf))
    variances, axes = np.linalg.eigh(total / sizes / sizes[:, None])
    kept = variances > 1e-14 * len(variances)
    matrix = axes[:, kept] / np.sqrt(variances[kept]) / sizes[:, None]
    excess = matrix.T @ covariances @ matrix - np.eye(matrix.shape[1])
    differences = np.vstack([means @ matrix, *excess])
    if not differences.size:
        return matrix
    _, strengths, axes = np.linalg.svd(differences, full_matrices=False)
    return matrix @ axes[strengths > 1e-7].T


def _most_telling(means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """An orthonormal basis of `MOST_DIMENSIONS` in which whitened components differ most.

    Up to half is for what parts their means. The rest is where one is far narrower or wider than the whole.
    """
    slopes, shapes = [], np.zeros_like(covariances[0])
    for mean, covariance in zip(means, covariances, strict=True):
        still_working()
        variances, axes = np.linalg.eigh(covariance)
        variances = np.maximum(variances, THICKNESS)
        slopes.append(unit((mean - means[:MOST_DIMENSIONS]) @ axes / variances) @ axes.T)
        shapes += (axes * np.log(variances) ** 2) @ axes.T
    parting = [np.linalg.svd(rows, full_matrices=False)[2] for rows in (means, np.vstack(slopes))]
    leading = [rows[: MOST_DIMENSIONS // 4] for rows in parting]
    return np.linalg.qr(np.vstack([*leading, np.linalg.eigh(shapes)[1].T[::-1]])[:MOST_DIMENSIONS].T)[0]


class BayesRule:
    """Works in the coordinates `(x − centre) @ matrix`. The components come sorted by class number."""

    def __init__(self, mixture: Components) -> None:
        self.weights, self.labels = mixture.weights, mixture.labels
        self.centre = self.weights @ mixture.means
        self.matrix = _informative_coordinates(mixture.means - self.centre, mixture.covariances, self.weights)
        self.means = (mixture.means - self.centre) @ self.matrix
        self.covariances = self.matrix.T @ mixture.covariances @ self.matrix
        if self.matrix.shape[1] > MOST_DIMENSIONS:
            basis = _most_telling(self.means, self.covariances)
            self.matrix, self.means = self.matrix @ basis, self.means @ basis
            self.covariances = basis.T @ self.covariances @ basis
        variances, axes = np.linalg.eigh(self.covariances)
        spreads = np.sqrt(np.maximum(variances, THICKNESS))[:, None]
        self.roots, self.inverse_roots = axes * spreads, axes / spreads
        self.log_heights = np.log(self.weights) - np.log(spreads).sum(axis=(1, 2))
        self.class_starts = np.flatnonzero(np.diff(self.labels, prepend=-1))

    def _standardised(self, points: np.ndarray) -> np.ndarray:
        """Each point in the standard coordinates of each component, shape (q, count, rank)."""
        still_working()
        return (points - self.means[:, None]) @ self.inverse_roots

    def _blocks(self, points: np.ndarray) -> list[np.ndarray]:
        return np.array_split(points, 1 + points.size * len(self.means) // BLOCK_NUMBERS)

    def _squares(self, points: np.ndarray) -> np.ndarray:
        standard = self._standardised(points)
        return np.einsum("qnr,qnr->nq", standard, standard)

    def _by_class(self, squares: np.ndarray) -> np.ndarray:
        logs = self.log_heights - squares / 2
        if len(self.class_starts) == len(self.labels):
            return logs
        return np.logaddexp.reduceat(logs, self.class_starts, axis=1)

    def predict(self, points: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [self._by_class(self._squares(block)).argmax(axis=1) for block in self._blocks(points)]
        )

    def draw(self, count: int, widening: float, rng: np.random.Generator) -> np.ndarray:
        """Points from the mixture with its components made wider; every component has its share."""
        shares = np.cumsum(self.weights + 0.1 / len(self.weights))
        chosen = rng.permutation(np.searchsorted(shares, (np.arange(count) + 0.5) / count * shares[-1]))
        return self._away(chosen, widening * rng.standard_normal((count, self.means.shape[1])))

    def _away(self, chosen: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The points at `steps`, each in the standard coordinates of its `chosen` component."""
        points = self.means[chosen]
        for component in np.unique(chosen):
            rows = chosen == component
            points[rows] += steps[rows] @ self.roots[component].T
        return points

    def judge(self, points: np.ndarray, widenings: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The class probabilities of points drawn equally at `widenings`, and weights that undo those."""
        posteriors, weights = [], []
        rank = self.means.shape[1]
        for block in self._blocks(points):
            squares = self._squares(block)
            logs = self._by_class(squares)
            drawn = [
                logsumexp(self.log_heights - squares / (2 * s * s), axis=1) - rank * np.log(s)
                for s in widenings
            ]
            posteriors.append(softmax(logs, axis=1))
            weights.append(np.exp(np.maximum(logsumexp(logs, axis=1) - logsumexp(drawn, axis=0), -300)))
        return np.vstack(posteriors), np.concatenate(weights)

    def border(self, rng: np.random.Generator) -> Border:
        """Walk from each mean to its rivals, and along random rays, and bisect wherever the label changes."""
        brackets = [self._changes(*self._between_rivals(), 5), self._changes(*self._rays(rng), 80)]
        near, far = (np.vstack(ends) for ends in zip(*brackets, strict=True))
        if not len(near):
            return Border(near, near, np.empty(0))
        labels = self.predict(near)
        for _ in range(28):
            middle = near / 2 + far / 2
            same = (self.predict(middle) == labels)[:, None]
            near, far = np.where(same, middle, near), np.where(same, far, middle)
        slopes, logs = zip(*map(self._slopes, self._blocks(near)), strict=True)
        densities = np.concatenate(logs)
        return Border(near, unit(np.vstack(slopes)), np.exp(densities - densities.max()))

    def _between_rivals(self) -> tuple[np.ndarray, np.ndarray]:
        pooled = np.linalg.inv(
            np.linalg.cholesky(np.mean(self.roots @ self.roots.transpose(0, 2, 1), axis=0))
        )
        distances = squared_distances(self.means @ pooled.T, self.means @ pooled.T)
        distances[self.labels[:, None] == self.labels] = np.inf
        rivals = np.argsort(distances, axis=1)[:, :N_NEIGHBOURS]
        pairs = np.column_stack([np.repeat(np.arange(len(rivals)), rivals.shape[1]), rivals.ravel()])
        pairs = np.unique(np.sort(pairs), axis=0)
        return self.means[pairs[:, 0]], self.means[pairs[:, 1]]

    def _rays(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        chosen = np.resize(rng.permutation(len(self.means)), N_RAYS)
        headings = unit(rng.standard_normal((N_RAYS, self.means.shape[1])))
        return self.means[chosen], self._away(chosen, 12 * headings)

    def _changes(self, starts: np.ndarray, ends: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        points = np.linspace(starts, ends, steps + 1)
        labels = self.predict(points.reshape(-1, starts.shape[1])).reshape(points.shape[:2])
        changed = labels[1:] != labels[:-1]
        return points[:-1][changed], points[1:][changed]

    def _slopes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of the log odds between the two likeliest classes, and the log density."""
        squares = self._squares(points)
        logs = self._by_class(squares)
        ranking = np.argsort(logs, axis=1)
        signs = (self.labels == ranking[:, [-1]]) * 1.0 - (self.labels == ranking[:, [-2]])
        shares = signs * np.exp(self.log_heights - squares / 2 - logs[:, self.labels])
        slopes = self._standardised(points) @ self.inverse_roots.transpose(0, 2, 1)
        return np.einsum("nq,qnr->nr", shares, slopes), logs.max(axis=1)
