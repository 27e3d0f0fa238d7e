"""Grids that follow the Bayes rule: exactly where its borders are flat, and by imitation where they curve."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sepcore._fit.common.grids.grid import Grid, Limits, distances_to_cuts, majority, prune
from sepcore._fit.common.grids.imitate import from_soft_labels, imitate
from sepcore._fit.common.grids.sample import group_sums, unit
from sepcore._fit.mixture.bayes import BayesRule, Border

WIDENINGS = (1.0, 2.0, 4.0)
N_POINTS = 8192
# In standard deviations. Moving a Bayes border this far adds under 0.01% to any error rate down to 1e-15.
HARMLESS_SHIFT = 1e-3


class BayesGrids:
    def __init__(self, rule: BayesRule, limits: Limits, rng: np.random.Generator) -> None:
        self.rule, self.limits, self.rng = rule, limits, rng
        self.border = rule.border(rng)
        # Points just off the border reach the thin cells that draws would miss.
        beside = [self.border.points + step * self.border.normals for step in (-1e-5, 1e-5)]
        self.points = np.vstack([rule.means, *beside, *(rule.draw(N_POINTS, s, rng) for s in WIDENINGS)])
        self.posteriors, self.weights = rule.judge(self.points, WIDENINGS)
        self.weights[: -N_POINTS * len(WIDENINGS)] *= 1e-6

    def flat(self) -> Iterator[Grid]:
        """Grids along the commonest normals of the border, taken strictly and then loosely."""
        for tolerance in (1e-3, 0.3):
            axes = list(self._axes(self.border, tolerance))
            for count in range(1, len(axes) + 1):
                directions, cuts = zip(*axes[:count], strict=True)
                if np.prod([len(along) + 1.0 for along in cuts]) <= max(self.limits.cells, 4096):
                    yield self._labelled(Grid(np.array(directions), cuts))

    def _axes(self, border: Border, tolerance: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        weights = np.where(border.weights > 1e-3 * tolerance**2, border.weights, 0)
        for _ in range(self.limits.axes):
            if not weights.any():
                return
            cosines = border.normals[np.argsort(-weights)[:256]] @ border.normals.T
            aligned = np.abs(cosines) > np.cos(tolerance)
            best = (aligned @ weights).argmax()
            rows = np.flatnonzero(aligned[best] & (weights > 0))
            if not len(rows):
                return
            direction = unit((weights * np.sign(cosines[best]))[rows] @ border.normals[rows])
            yield direction, self._cuts(direction, border.points[rows], weights[rows], 3 * tolerance)
            weights[rows] = 0

    def _cuts(
        self, direction: np.ndarray, points: np.ndarray, weights: np.ndarray, reach: float
    ) -> np.ndarray:
        """One cut for each run of border points that lie within `reach` standard deviations of the next."""
        order = np.argsort(points @ direction)
        z, weights = points[order] @ direction, weights[order]
        runs = np.cumsum(np.diff(z, prepend=z[0]) > max(reach * self._spread(direction), 1e-7))
        return np.bincount(runs, weights * z) / np.bincount(runs, weights)

    def _spread(self, direction: np.ndarray) -> float:
        """The standard deviation of the narrowest component."""
        return float(np.linalg.norm(direction @ self.rule.roots, axis=1).min())

    def is_bayes(self, grid: Grid) -> bool:
        """Does the border, wherever it matters, lie on the cuts, and every point get its Bayes label?"""
        points = self.border.points[self.border.weights > 1e-9]
        on_a_cut = [
            distances_to_cuts(cuts, z) < max(HARMLESS_SHIFT * self._spread(direction), 1e-6)
            for direction, cuts, z in zip(grid.directions, grid.cuts, grid.project(points), strict=True)
        ]
        chosen = self.posteriors[np.arange(len(self.points)), grid.predict(self.points)]
        agrees = (chosen > self.posteriors.max(axis=1) - 1e-4) | (self.weights < 1e-20)
        return bool(grid.n_axes and np.any(on_a_cut, axis=0).all() and agrees.all())

    def regret(self, grid: Grid) -> float:
        """An estimate of the grid's error less the Bayes error, but for a common factor."""
        chosen = self.posteriors[np.arange(len(self.points)), grid.predict(self.points)]
        return float(self.weights @ (self.posteriors.max(axis=1) - chosen))

    def curved(self) -> Grid:
        """Imitate the rule on draws spread widely enough that a fair share of them come near the border."""
        for widening in 1.5 ** np.arange(12):
            points = self.rule.draw(N_POINTS, widening, self.rng)
            if np.mean(1 - self.rule.judge(points, (1.0,))[0].max(axis=1) > 1e-3) > 0.03:
                break
        points = self.rule.draw(8 * N_POINTS, widening, self.rng)
        hints = self.border.normals[np.argsort(-self.border.weights)[:16]]
        grid = imitate(from_soft_labels(points, self.rule.judge(points, (1.0,))[0]), hints, self.limits)
        return grid.without_idle_axes()

    def _labelled(self, grid: Grid) -> Grid:
        if grid.n_cells > self.limits.cells:
            sample = from_soft_labels(self.points, self.posteriors)
            sample = replace(sample, weights=sample.weights * self.weights)
            grid = prune(grid, sample, self.limits.cells, -np.inf)
        cells = grid.cells(grid.project(self.points))
        masses = group_sums(cells, grid.n_cells, self.weights, self.posteriors)
        grid = replace(grid, labels=majority(masses.reshape(*grid.shape, -1)))
        return grid.without_idle_cuts().without_idle_axes()
