"""Small grids that decide nearly as the nearest-point rule does, where its borders face too many ways.

Few classes get a cut for each border that matters. Many classes in few dimensions get a staircase. Both allow
for more noise than was measured, since new rows may be noisier: see `_Design`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial import KDTree
from scipy.special import log_ndtr, ndtr, softmax

from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.problem import NEGLIGIBLE
from sepcore._fit.common.grids.sample import group_means, unit
from sepcore._fit.common.progress import still_working
from sepcore._fit.labelled.clusters.nearest import NearestPoint, all_pairs

# Grids are designed for noise that brings each point within this many standard deviations of its neighbour.
DESIGN_SPACING = 5
SIMULATED_ROWS = 30_000
# More classes have too many pairs for a cut each.
MOST_PAIRED_CLASSES = 64
# How many of the worst pairs propose a cut in each step, and how many neighbours shape a staircase.
WORST_PAIRS, NEIGHBOURS = 12, 6


def approximate(
    rule: NearestPoint, limits: Limits, rng: np.random.Generator, exact: Grid | None = None
) -> tuple[Grid, float]:
    """The first grid whose errors exceed the rule's by a negligible share, or the closest; and that share."""
    design, tried = _Design(rule, rng), []
    for grid in design.grids(limits, exact):
        tried.append((grid, design.regret(grid)))
        if tried[-1][1] <= NEGLIGIBLE:
            break
    return min(tried, key=lambda trial: trial[1])


class _Design:
    def __init__(self, rule: NearestPoint, rng: np.random.Generator) -> None:
        self.rule, points = rule, rule.points
        distances, self.neighbours = KDTree(points).query(points, min(NEIGHBOURS + 1, len(points)))
        self.noises = np.maximum(np.maximum(distances[:, 1] / DESIGN_SPACING, rule.noise), 1e-100)
        # Under more noise than the rule was made for, its borders are those of more even priors.
        self.priors = softmax(rule.offsets / np.median(self.noises) ** 2)
        sources = np.arange(SIMULATED_ROWS) % len(points)
        self.rows = rng.standard_normal((len(sources), points.shape[1])) * self.noises[sources, None]
        self.rows += points[sources]
        self.sources, self.nearest = sources, rule.predict(self.rows)

    def grids(self, limits: Limits, exact: Grid | None) -> Iterator[Grid]:
        """The one that is likely to be the smaller comes first."""
        count, rank = self.rule.points.shape
        for paired in (True, False) if count <= 3**rank else (False, True):
            if not paired:
                yield exact or self._labelled(self._staircase(limits))
            elif count <= MOST_PAIRED_CLASSES:
                yield self._labelled(_PairCuts(self).grown(limits))

    def regret(self, grid: Grid) -> float:
        """The grid's excess of errors over the rule's, as a share of those, plus 1 for each lost point."""
        rule, labels = self.rule, grid.predict(self.rows)
        rows = np.flatnonzero(labels != self.nearest)
        best, chosen = self.nearest[rows], labels[rows]
        squares = [((self.rows[rows] - rule.points[each]) ** 2).sum(axis=1) for each in (best, chosen)]
        log_odds = (squares[1] - squares[0]) / 2 + rule.offsets[best] - rule.offsets[chosen]
        weights = self.priors[self.sources]
        excess = weights[rows] @ np.tanh(log_odds / self.noises[self.sources[rows]] ** 2 / 2)
        errors = weights @ (self.nearest != self.sources) + weights.mean()
        return float(excess / errors) + np.count_nonzero(
            grid.predict(rule.points) != rule.predict(rule.points)
        )

    def _staircase(self, limits: Limits) -> Grid:
        """Cuts along the coordinates, as dense as high-resolution quantisation theory has them.

        Steps of width h add errors in proportion to h² and to the density of rows on the borders, so the
        best density of cuts is the cube root of that.
        """
        points = self.rule.points
        pairs = np.column_stack(
            [np.repeat(np.arange(len(points)), self.neighbours.shape[1]), self.neighbours.ravel()]
        )
        pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
        steps, noises = points[pairs[:, 1]] - points[pairs[:, 0]], self.noises[pairs].mean(axis=1)
        halves, shares = np.linalg.norm(steps, axis=1) / noises / 2, np.sqrt(self.priors[pairs].prod(axis=1))
        stakes = shares * halves * np.exp(-(halves**2) / 2) / (2 * np.pi) / noises**3
        profiles = []
        for middles, cosines in zip(points[pairs].mean(axis=1).T[: limits.axes], unit(steps).T, strict=False):
            still_working()
            z = np.unique(middles + noises * np.arange(-DESIGN_SPACING, DESIGN_SPACING + 0.5, 0.5)[:, None])
            z = z[np.linspace(0, len(z) - 1, min(len(z), 2**22 // len(pairs))).astype(int)]
            density = np.exp(-np.minimum(((z[:, None] - middles) / noises) ** 2 / 2, 50)) @ (
                stakes * cosines**2
            )
            profiles.append((z, cumulative_trapezoid(np.cbrt(density), z, initial=0)))
        excesses = np.array([mass[-1] ** 3 / 24 for _, mass in profiles])
        sizes, allowed = np.ones(len(profiles), int), NEGLIGIBLE / 2 * shares @ ndtr(-halves)
        while (excesses / sizes**2).sum() > allowed:
            gains = excesses * (1 / sizes**2 - 1 / (sizes + 1) ** 2) / np.log1p(1 / sizes)
            gains[sizes.prod() // sizes * (sizes + 1) > limits.cells] = 0
            if not gains.any():
                break
            sizes[gains.argmax()] += 1
        cuts = [
            np.interp(np.arange(1, size) / size * mass[-1], mass, z)
            for size, (z, mass) in zip(sizes, profiles, strict=True)
        ]
        return Grid(np.eye(len(cuts), points.shape[1]), tuple(cuts))

    def _labelled(self, grid: Grid) -> Grid:
        """Each cell's likeliest class: from its rows, or else as if the axes' noises were independent."""
        rule, grid = self.rule, grid.without_idle_axes()
        noise = self.noises.min()
        best, labels = np.full(grid.shape, -np.inf), np.zeros(grid.shape, np.intp)
        for label, places in enumerate(grid.project(rule.points).T):
            still_working()
            scores = np.array(rule.offsets[label] / noise**2)
            for cuts, z in zip(grid.cuts[::-1], places[::-1], strict=True):
                scores = np.add.outer(_log_masses((cuts - z) / noise), scores)
            np.copyto(labels, label, where=scores > best)
            np.maximum(best, scores, out=best)
        if not np.allclose(grid.directions @ grid.directions.T, np.eye(grid.n_axes)):
            filled, cells = np.unique(grid.cells(grid.project(self.rows)), return_inverse=True)
            labels.flat[filled] = rule.predict(
                group_means(cells, len(filled), self.priors[self.sources], self.rows)
            )
        return replace(grid, labels=labels)


def _log_masses(cuts: np.ndarray) -> np.ndarray:
    """The log probability of each interval under the standard normal, however far out it lies."""
    low, high = np.append(-np.inf, cuts), np.append(cuts, np.inf)
    near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    return near + np.log(np.maximum(-np.expm1(far - near), 1e-300))


class _PairCuts:
    """A greedy cover: each pair of classes is parted by whichever cut confuses them least."""

    def __init__(self, design: _Design) -> None:
        self.rule, self.pairs = design.rule, all_pairs(len(design.priors))
        self.ends, self.priors = design.rule.points[self.pairs], design.priors[self.pairs]
        self.noises = design.noises[self.pairs].mean(axis=1)
        self.normals = unit(self.ends[:, 1] - self.ends[:, 0])

    def grown(self, limits: Limits) -> Grid:
        """Add the cut that saves most errors for the cells that it adds, and drop any that it makes idle."""
        everyone = np.arange(len(self.pairs))
        own = self._bisectors(self.normals, everyone)
        uncut = self.priors.min(axis=1)
        least = np.minimum(
            self._errors(np.einsum("pr,per->pe", self.normals, self.ends), own, everyone), uncut
        )
        closeness = least / uncut + 1e-4
        # Each cut belongs to the pair whose normal is its axis.
        owners, cuts, table = np.empty(0, int), np.empty(0), uncut[None]
        while (excess := table.min(axis=0) - least).sum() > NEGLIGIBLE / 2 * least.sum():
            still_working()
            axes, sizes = np.unique(owners, return_counts=True)
            worst, open_ = np.argsort(-excess * closeness)[:WORST_PAIRS], np.flatnonzero(excess > 0)
            # Each of the worst pairs proposes a cut on each axis, and an axis of its own.
            tried = np.append(np.repeat(axes, len(worst)), worst)
            growth = np.append(np.repeat(1 + 1 / (sizes + 1), len(worst)), np.full(len(worst), 2.0))
            places = self._bisectors(self.normals[tried], np.resize(worst, len(tried)))
            errors = self._errors(
                np.moveaxis(self.ends[open_] @ self.normals[tried].T, 2, 0), places[:, None], open_
            )
            gains = np.maximum(table.min(axis=0)[open_] - errors, 0).sum(axis=1) / np.log(growth)
            gains[math.prod(sizes + 1) * growth > limits.cells + 0.5] = 0
            gains[-len(worst) :] *= len(axes) < limits.axes
            best = gains.argmax()
            if gains[best] <= NEGLIGIBLE**2 * excess.sum():
                break
            owners, cuts = np.append(owners, tried[best]), np.append(cuts, places[best])
            table = np.vstack(
                [table, self._errors(self.ends @ self.normals[tried[best]], places[best], everyone)]
            )
            lowest, second = np.partition(table, 1, axis=0)[:2]
            losses = np.bincount(table.argmin(axis=0), second - lowest, len(table))[1:]
            # Each step must gain on the whole, or the same cut would come and go for ever.
            if losses.min() < NEGLIGIBLE * losses[-1]:
                idle = losses.argmin()
                owners, cuts, table = (
                    np.delete(owners, idle),
                    np.delete(cuts, idle),
                    np.delete(table, idle + 1, 0),
                )
        # Early cuts were placed before the later ones were known.
        for cut, normal in enumerate(self.normals[owners]):
            others = np.delete(table, cut + 1, axis=0).min(axis=0)
            worst = np.argsort((least - others) * closeness)[:WORST_PAIRS]
            places = np.append(cuts[cut], self._bisectors(np.tile(normal, (len(worst), 1)), worst))
            errors = self._errors(self.ends @ normal, places[:, None], everyone)
            best = np.minimum(errors, others).sum(axis=1).argmin()
            cuts[cut], table[cut + 1] = places[best], errors[best]
        axes = np.unique(owners)
        return Grid(self.normals[axes], tuple(np.unique(cuts[owners == axis]) for axis in axes))

    def _bisectors(self, directions: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The best cut for each pair, along its row of `directions`."""
        first, second = np.einsum("pr,per->ep", directions, self.ends[pairs])
        push = -np.diff(self.rule.offsets[self.pairs[pairs]])[:, 0]
        return first / 2 + second / 2 + push / np.where(second == first, np.inf, second - first)

    def _errors(self, z: np.ndarray, cuts: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """How often the cuts confuse the pairs, whose two points project to the last axis of `z`."""
        scales = np.sign(z[..., 1] - z[..., 0] + 1e-300) / self.noises[pairs]
        priors = self.priors[pairs]
        return priors[:, 0] * ndtr((z[..., 0] - cuts) * scales) + priors[:, 1] * ndtr(
            (cuts - z[..., 1]) * scales
        )
