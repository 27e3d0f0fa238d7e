"""Planted classification problems, made without sepcore so that they cannot share its blind spots."""

from dataclasses import dataclass

import numpy as np

NOISES = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "uniform": lambda rng, size: rng.uniform(-(3**0.5), 3**0.5, size),
    "heavy": lambda rng, size: rng.standard_t(3, size) / 3**0.5,
}


@dataclass(frozen=True)
class Problem:
    """Cells 0.8 to 1.2 wide with a margin of 0.1, hidden among noise of the same spread and rotated.

    Labels are "checker" (neighbours along every axis differ, in a cycle), "random" or "own" (a class for
    each cell). `skew` adds a linear map of condition 100, feature scales from 0.01 to 100, and offsets.
    """

    shape: tuple
    n_features: int
    labels: str = "checker"
    n_classes: int = 2
    noise: str = "normal"
    skew: bool = False
    wrong: float = 0.0

    def __str__(self):
        cells = " by ".join(map(str, self.shape)) + (" slabs" if len(self.shape) == 1 else " grid")
        classes = {
            "own": "a class each",
            "checker": f"{self.n_classes} alternating classes",
            "random": f"{self.n_classes} classes at random",
        }[self.labels]
        noise = self.noise.replace("heavy", "heavy-tailed")
        extras = ", skewed" * self.skew + f", {self.wrong:.0%} wrong labels" * (self.wrong > 0)
        return f"{cells}, {classes}, {self.n_features} features, {noise} noise{extras}"


class Planted:
    """One draw of a problem's geometry, from which any number of rows can be taken."""

    margin = 0.1

    def __init__(self, problem, seed):
        self.problem, self.rng = problem, np.random.default_rng(seed)
        self.edges = [np.cumsum(np.r_[0, self.rng.uniform(0.8, 1.2, size)]) for size in problem.shape]
        self.labels = self._labels()
        d = problem.n_features
        self.mixing, self.offset = self._rotation(), np.zeros(d)
        if problem.skew:
            scales = 10 ** self.rng.uniform(-2, 2, d)
            self.mixing = (self.mixing * np.geomspace(0.1, 10, d)) @ self._rotation() * scales
            self.offset = 100 * scales * self.rng.standard_normal(d)

    def _rotation(self):
        return np.linalg.qr(self.rng.standard_normal((self.problem.n_features,) * 2))[0]

    def _labels(self):
        shape, n_classes = self.problem.shape, self.problem.n_classes
        if self.problem.labels == "own":
            return self.rng.permutation(np.prod(shape)).reshape(shape)
        if self.problem.labels == "checker":
            return np.indices(shape).sum(axis=0) % n_classes
        return self.rng.permutation(np.arange(np.prod(shape)) % n_classes).reshape(shape)

    @property
    def needed_shape(self):
        """The intervals on each axis once neighbouring slices with equal labels are merged."""
        changes = [np.moveaxis(np.diff(self.labels, axis=axis), axis, 0) for axis in range(self.labels.ndim)]
        return tuple(1 + int(change.reshape(len(change), -1).any(axis=1).sum()) for change in changes)

    @property
    def distance_to_cuts(self):
        """The planted margin of the first axis, as a Euclidean distance in the features."""
        return self.margin / np.linalg.norm(np.linalg.inv(self.mixing)[:, 0])

    def rows(self, count, wrong=0.0):
        rng, problem = self.rng, self.problem
        latent = NOISES[problem.noise](rng, (count, problem.n_features)) * self.edges[0][-1] / 12**0.5
        cells = [rng.integers(size, size=count) for size in problem.shape]
        for axis, (edges, cell) in enumerate(zip(self.edges, cells, strict=True)):
            latent[:, axis] = rng.uniform(edges[cell] + self.margin, edges[cell + 1] - self.margin)
        y = self.labels[tuple(cells)]
        n_classes = self.labels.max() + 1
        y = np.where(rng.random(count) < wrong, (y + rng.integers(1, n_classes, count)) % n_classes, y)
        return latent @ self.mixing + self.offset, y
