"""The directions along which unlabelled rows have valleys, and the grid that they make together."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sepcore._fit.common.grids.coordinates import inlier_weights, whitening
from sepcore._fit.common.grids.directions import COARSE, Cloud, mixtures_of
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.problem import SEARCHED_ROWS, prepare
from sepcore._fit.common.grids.sample import group_means, scatter, unit
from sepcore._fit.common.progress import Report
from sepcore._fit.common.valleys.search import Valleys
from sepcore._fit.levels.axes import Axis, Scatter
from sepcore._fit.levels.tally import unlabelled
from sepcore._kernels.fit.cutting import locate

# Each free weight of a direction can turn a few rows out of a chance valley, and so costs this many nats.
PRICE_PER_WEIGHT = 2.0
# The features, the principal axes, the sought directions and the clusters share the false alarms.
SHARED = math.log(4)
# No direction is sought with fewer rows than this for each of its weights.
ROWS_PER_WEIGHT = 4
# Directions are compared on at most this many rows.
COMPARED_ROWS = 2**17
# How many of the best directions are polished, and tried as a grid's first axis.
FINALISTS = 5
# Directions with a larger cosine are one axis found twice.
SAME_AXIS = 0.9995
# One axis replaces a grid that is mostly empty if it parts this share of the grid's lumps.
NEARLY_ALL_LUMPS = 0.9
# Of more features than this, only those with the least bell-like densities are tried as they are.
MOST_FEATURES_TRIED = 24


@dataclass(frozen=True, eq=False)
class Option:
    axis: Axis
    whitened: np.ndarray  # its direction among the whitened rows
    price: float
    # Once it is chosen: its cuts, and the most levels that it was allowed.
    cuts: np.ndarray = field(default_factory=lambda: np.empty(0))
    size: int = 1


@dataclass(frozen=True)
class Choice:
    """Axes in the order of the features that lead them."""

    options: tuple[Option, ...] = ()
    gain: float = 0.0
    n_lumps: int = 1

    @property
    def grid(self) -> Grid:
        directions = np.array([option.axis.direction for option in self.options])
        return Grid(directions, tuple(option.cuts for option in self.options))


class Search:
    def __init__(
        self, rows: Scatter, shape: tuple[int, ...] | None, limits: Limits, rng: np.random.Generator
    ) -> None:
        self.rows, self.shape, self.limits, self.rng = rows, shape, limits, rng
        self.points = rows.points[:COMPARED_ROWS]
        standard, self.standardiser = prepare(unlabelled(self.points))
        self.matrix = whitening(standard.head(SEARCHED_ROWS))
        self.whitened = standard.at(standard.points @ self.matrix)
        self.rank = self.matrix.shape[1]
        self.widest = np.linalg.eigh(self.matrix.T @ self.matrix)[1].T[:2]
        self.cloud = Cloud.of(self.whitened.head(SEARCHED_ROWS), Grid.uncut(np.empty((0, self.rank))))

    def in_features(self, whitened: np.ndarray, *places: float) -> tuple[np.ndarray, np.ndarray]:
        """A direction among the whitened rows, and places along it, as they are among the features."""
        grid = self.standardiser.restore(Grid(whitened[None] @ self.matrix.T, (np.array(places),)))
        return grid.directions[0], grid.cuts[0]

    def run(self, report: Report) -> Choice:
        features = self._features()
        # Principal axes were not sought for their valleys, so they cost no more than one weight would.
        price = PRICE_PER_WEIGHT + math.log(max(self.rank, 1))
        options = features + [
            replace(self._option(axis), price=price) for axis in self.widest if self.rank > 1
        ]
        # Among few rows, some direction shows any levels that one cares to see.
        if 1 < self.rank <= len(self.points) / ROWS_PER_WEIGHT:
            for done, starts in enumerate(self._starts(), 1):
                options += map(self._option, starts)
                report(0.1 + 0.15 * done, "looking for valleys")
            options += [self._polished(option) for option in self._finalists(options)]
            found = self._extended(Choice(), options)
            while 0 < (count := len(found.options)) < min(self.rank, self.limits.axes):
                options += map(self._polished, map(self._option, self._across(found.options)))
                found = self._extended(found, options)
                if len(found.options) == count:
                    break
        report(0.7, "choosing the projections")
        singles = [self._extended(Choice(), [option]) for option in self._finalists(options) + features]
        grids = singles[:FINALISTS]
        for at in range(len(grids)):
            while grids[at] is not (longer := self._extended(grids[at], options)):
                grids[at] = longer
        best = max(grids, key=lambda choice: choice.gain, default=Choice())
        # Lumps along a curve are clearest from two sides, but they are one row of levels.
        if self.shape is None and best.grid.n_cells > 2 * best.n_lumps:
            simpler = [single for single in singles if single.n_lumps >= NEARLY_ALL_LUMPS * best.n_lumps]
            return max(simpler, key=lambda single: (single.n_lumps, single.gain), default=best)
        return best

    def _features(self) -> list[Option]:
        """The features are few and were not sought, so each pays only for being one of them."""
        varying = np.flatnonzero(np.isfinite(self.standardiser.spread))
        whitened = unit(np.linalg.pinv(self.matrix).T[varying])
        tried = np.sort(
            np.argsort(-self.cloud.likelihoods(whitened, 0.05), kind="stable")[:MOST_FEATURES_TRIED]
        )
        axes = [self.rows.along(np.eye(1, len(self.matrix), varying[at])[0]) for at in tried]
        return [Option(*pair, math.log(len(varying))) for pair in zip(axes, whitened[tried], strict=True)]

    def _starts(self) -> Iterator[np.ndarray]:
        cloud, rank, rng = self.cloud, self.rank, self.rng
        # Levels shorten the tails along their axis.
        yield self._climbed(cloud.low_kurtosis_directions(min(3 * rank + 6, 48), 6, rng), 3)
        turned = np.linalg.qr(rng.normal(size=(rank, rank)))[0]
        yield self._climbed(cloud.independent_components(turned, 40), 4)
        # Levels whose weights form a bell do not. Then they may still spread the features most.
        anywhere = cloud.ranked(mixtures_of(np.eye(rank), 128, rng), 16)
        yield self._climbed(np.vstack([self.widest, cloud.climb(anywhere, COARSE[1:])]), 4)

    def _climbed(self, starts: np.ndarray, count: int) -> np.ndarray:
        return self.cloud.ranked(self.cloud.local_maxima(starts), count)

    def _across(self, chosen: Sequence[Option]) -> np.ndarray:
        """Whitening sets the axes of a full grid at right angles, so look for a further one there."""
        others = np.linalg.svd(np.array([option.whitened for option in chosen]))[2][len(chosen) :]
        starts = mixtures_of(others, min(4 * len(others), 24), self.rng)
        # Some climb back to the chosen axes.
        climbed = self._climbed(np.vstack([starts, self.cloud.descend_kurtosis(starts, 12)]), len(chosen) + 2)
        return np.vstack([climbed, others]) if len(others) == 1 else climbed

    def _option(self, whitened: np.ndarray) -> Option:
        axis = self.rows.along(self.in_features(whitened)[0], COMPARED_ROWS)
        return Option(axis, whitened, PRICE_PER_WEIGHT * (self.rank - 1))

    def _polished(self, option: Option) -> Option:
        """Turn to where the levels are narrowest, for as long as that clears the valleys."""
        best = self._extended(Choice(), [option])
        weights = inlier_weights(self.whitened.points / 4, self.whitened.weights)
        points = self.whitened.points - np.average(self.whitened.points, axis=0, weights=weights)
        while best.options and len(cuts := best.options[0].cuts):
            levels = locate(cuts, self.points @ option.axis.direction)
            places = (group_means(levels, levels.max() + 1, weights, points) @ option.whitened)[levels]
            closest = np.linalg.lstsq(scatter(points, weights), (weights * places) @ points, rcond=None)[0]
            turned = self._option(unit(closest))
            earlier, trial = best.gain, self._extended(Choice(), [turned])
            if trial.gain > earlier:
                option, best = turned, trial
            if trial.gain < earlier + max(0.01 * abs(earlier), 1):
                break
        return option

    def _finalists(self, options: list[Option]) -> list[Option]:
        finalists: list[Option] = []
        for option in sorted(options, key=lambda option: -self._extended(Choice(), [option]).gain):
            if len(finalists) < FINALISTS and _is_new(option, finalists):
                finalists.append(option)
        return finalists

    def _extended(self, choice: Choice, options: list[Option]) -> Choice:
        """With the axis that adds most evidence. Unless a shape calls for it, that must exceed its price."""
        if len(choice.options) == self.limits.axes:
            return choice
        if self.shape is None:
            sizes, least, best = [self.limits.cells // choice.grid.n_cells], self.rows.least, choice
        else:
            sizes, least = list(Counter(self.shape) - Counter(each.size for each in choice.options)), 0
            best = replace(choice, gain=-np.inf)
        cells = choice.grid.cells(choice.grid.project(self.points)) if choice.options else None
        for option in options:
            for size in sizes if _is_new(option, choice.options) else ():
                valleys = option.axis.valleys(size - 1, hints_too=self.shape is not None)
                evidence, parted = valleys.evidence, np.ones(len(valleys.cuts), int)
                if cells is not None and len(evidence):
                    evidence, parted = _within_cells(valleys, self.points @ option.axis.direction, cells)
                kept, price = evidence >= least, option.price + SHARED * (cells is None)
                gain = choice.gain + np.sum(evidence[kept] - least) - price
                if gain > best.gain:
                    axes = [*choice.options, replace(option, cuts=valleys.cuts[kept], size=size)]
                    axes.sort(key=lambda each: np.abs(each.axis.direction).argmax())
                    best = Choice(tuple(axes), gain, choice.n_lumps + parted[kept].sum())
        return best if len(best.options) > len(choice.options) else choice


def _is_new(option: Option, others: Sequence[Option]) -> bool:
    return all(abs(option.whitened @ other.whitened) < SAME_AXIS for other in others)


def _within_cells(valleys: Valleys, z: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The evidence that is left for each valley within the cells of earlier axes, and how many it parts.

    Two clusters show a valley in nearly every direction, and only one of those is worth a cut. So each peak
    counts only as far as its rows lie in the same cells as the other's.
    """
    windows = np.concatenate([valleys.windows[:, None], valleys.peaks], axis=1)
    edges, places = np.unique(windows, return_inverse=True)
    bins = cells * (len(edges) + 1) + locate(edges, z)
    below = np.bincount(bins, minlength=(cells.max() + 1) * (len(edges) + 1))
    below = below.reshape(-1, len(edges) + 1).cumsum(axis=1)
    rows = np.diff(below[:, places.reshape(windows.shape)])[..., 0]
    with np.errstate(all="ignore"):
        heights = rows / np.diff(windows)[..., 0]
        floor, shared = heights[..., 0].sum(axis=0), heights[..., 1:].min(axis=2)
        # A feature's valley may be too shallow to show in the rows that are compared.
        depths = (heights[..., 1:].sum(axis=0).min(axis=1) - floor).clip(0)
        left = (shared.sum(axis=0) - floor) / depths
    return valleys.evidence * np.nan_to_num(left).clip(0, 1), np.sum(4 * shared > shared.max(axis=0), axis=0)
