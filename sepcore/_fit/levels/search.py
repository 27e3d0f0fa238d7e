"""The directions along which unlabelled rows have valleys, and the grid that they make together."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sepcore._fit.common.grids.coordinates import inlier_weights, whitening
from sepcore._fit.common.grids.directions import COARSE, Cloud, distinct, mixtures_of
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.problem import SEARCHED_ROWS, prepare
from sepcore._fit.common.grids.sample import Sample, group_means, scatter, unit
from sepcore._fit.common.progress import Report
from sepcore._fit.common.valleys.axes import Axis, Scatter
from sepcore._fit.common.valleys.profile import CUT_EVIDENCE
from sepcore._kernels.fit.cutting import locate

# Each free weight of a direction can turn a few rows out of a chance valley, and so costs this many nats.
PRICE_PER_WEIGHT = 2.0
# No direction is sought with fewer rows than this for each of its weights.
ROWS_PER_WEIGHT = 4
# Directions are compared on at most this many rows.
COMPARED_ROWS = 2**17
# How many of the best directions are polished, and tried as a grid's first axis.
FINALISTS = 5
# The directions tried in a plane, 7.5° apart.
FAN = 24
# How often an axis may be swapped for one that parts more lumps.
SWAPS = 3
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


@dataclass(frozen=True)
class Choice:
    """Axes in the order of their choosing, each with its cuts and its place in `shape`."""

    options: tuple[Option, ...] = ()
    cuts: tuple[np.ndarray, ...] = ()
    places: tuple[int, ...] = ()
    gain: float = 0.0
    n_lumps: int = 1

    @property
    def axes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(option.axis.direction, cuts) for option, cuts in zip(self.options, self.cuts, strict=True)]

    @property
    def n_cells(self) -> int:
        return math.prod(len(cuts) + 1 for cuts in self.cuts)


class Search:
    def __init__(
        self, rows: Scatter, shape: tuple[int, ...] | None, limits: Limits, rng: np.random.Generator
    ) -> None:
        self.rows, self.shape, self.limits, self.rng = rows, shape, limits, rng
        standard, self.standardiser = prepare(rows.dithered.take(slice(COMPARED_ROWS)))
        self.matrix = whitening(standard.head(SEARCHED_ROWS))
        self.whitened = standard.at(standard.points @ self.matrix)
        self.rank = self.matrix.shape[1]
        self.widest = np.linalg.eigh(self.matrix.T @ self.matrix)[1].T[:2]
        self.cloud = Cloud.of(self.whitened.head(SEARCHED_ROWS), Grid.uncut(np.empty((0, self.rank))))

    def run(self, report: Report) -> Choice:
        features = self._features()
        options = features + self._principal_axes()
        # Among few rows, some direction shows any levels that one cares to see.
        if 1 < self.rank <= len(self.whitened) / ROWS_PER_WEIGHT:
            for done, starts in enumerate(self._starts(), 1):
                options += map(self._option, starts)
                report(0.1 + 0.12 * done, "looking for valleys")
            options += [self._polished(option) for option in self._finalists(options)]
            if self.limits.axes > 1:
                options += map(self._polished, map(self._option, self._across(self._finalists(options)[0])))
        report(0.8, "choosing the projections")
        singles = [self._extended(Choice(), [option]) for option in self._finalists(options) + features]
        grids = [self._completed(single, options) for single in singles[:FINALISTS]]
        best = max(grids, key=lambda choice: choice.gain, default=Choice())
        if self.shape is None and best.options:
            best = self._leaving_least(best, options + self._fan(best))
        # Lumps along a curve are clearest from two sides, but they are one row of levels.
        if self.shape is None and best.n_cells > 2 * best.n_lumps:
            simpler = [single for single in singles if single.n_lumps >= NEARLY_ALL_LUMPS * best.n_lumps]
            best = max(simpler, key=lambda single: (single.n_lumps, single.gain), default=best)
        return best

    def _features(self) -> list[Option]:
        """The features are few and were not sought, so each pays only for being one of them."""
        varying = np.flatnonzero(np.isfinite(self.standardiser.spread))
        whitened = unit(np.linalg.pinv(self.matrix).T[varying])
        tried = np.argsort(-self.cloud.likelihoods(whitened, 0.05), kind="stable")[:MOST_FEATURES_TRIED]
        axes = [self.rows.along(np.eye(1, len(self.matrix), varying[at])[0]) for at in np.sort(tried)]
        return [
            Option(*pair, math.log(len(varying))) for pair in zip(axes, whitened[np.sort(tried)], strict=True)
        ]

    def _principal_axes(self) -> list[Option]:
        """They were not sought for their valleys either, so they cost no more than one weight would."""
        price = PRICE_PER_WEIGHT + math.log(max(self.rank, 1))
        return [replace(self._option(axis), price=price) for axis in self.widest if self.rank > 1]

    def _starts(self) -> Iterator[np.ndarray]:
        cloud, rank, rng = self.cloud, self.rank, self.rng
        # Levels shorten the tails along their axis.
        yield self._climbed(cloud.low_kurtosis_directions(min(3 * rank + 6, 48), 6, rng), 3)
        yield self._climbed(
            cloud.independent_components(np.linalg.qr(rng.normal(size=(rank, rank)))[0], 40), 4
        )
        # Levels whose weights form a bell do not. Then they may still spread the features most.
        anywhere = cloud.ranked(mixtures_of(np.eye(rank), 128, rng), 16)
        yield self._climbed(np.vstack([self.widest, cloud.climb(anywhere, COARSE[1:])]), 4)
        yield self._towards_outskirts()

    def _climbed(self, starts: np.ndarray, count: int) -> np.ndarray:
        return self.cloud.ranked(self.cloud.local_maxima(starts), count)

    def _towards_outskirts(self) -> np.ndarray:
        """Light clusters lie out of the climb's sight. Start at far rows, and move to the far rows' means."""
        points = self.whitened.points
        lengths = np.linalg.norm(points, axis=1)
        far = np.argsort(-lengths, kind="stable")[: min(len(points) // 20 + 1, 1000)]
        rays = unit(points[far])
        starts = distinct(rays[:256], 8, 0.9)
        for _ in range(3):
            starts = unit(((starts @ rays.T > 0.8) * lengths[far].clip(max=8) ** 4) @ rays)
        return distinct(starts, 6)

    def _across(self, first: Option) -> np.ndarray:
        """Whitening sets the axes of a full grid at right angles, so look for a second one there."""
        others = np.linalg.svd(first.whitened[None])[2][1:]
        starts = mixtures_of(others, min(4 * len(others), 24), self.rng)
        return self._climbed(np.vstack([starts, self.cloud.descend_kurtosis(starts, 12)]), 2)

    def _option(self, whitened: np.ndarray) -> Option:
        direction = self.standardiser.restore(Grid.uncut(whitened[None] @ self.matrix.T)).directions[0]
        return Option(self.rows.along(direction, COMPARED_ROWS), whitened, PRICE_PER_WEIGHT * (self.rank - 1))

    def _polished(self, option: Option) -> Option:
        """Turn to where the levels are narrowest, for as long as that clears the valleys."""
        rows, best = self.whitened, self._extended(Choice(), [option])
        weights = inlier_weights(rows.points / 4, rows.weights)
        while best.cuts and len(best.cuts[0]):
            z = self.rows.dithered.points[:COMPARED_ROWS] @ option.axis.direction
            levels = locate(best.cuts[0], z)
            turned = self._option(unit(_discriminant(rows, weights, levels, option.whitened)))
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

    def _completed(self, choice: Choice, options: list[Option]) -> Choice:
        for _ in range(len(choice.options), self.limits.axes):
            choice = self._extended(choice, [option for option in options if _is_new(option, choice.options)])
        return choice

    def _fan(self, choice: Choice) -> list[Option]:
        """Directions all around the plane of the first two axes, for lumps too light to climb towards."""
        if len(choice.options) < 2 and self.rank != 2:
            return []
        span = np.array([option.whitened for option in choice.options[:2]])
        angles = np.pi * (np.arange(FAN) + 0.5) / FAN
        directions = np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.svd(span)[2][:2]
        return list(map(self._option, directions))

    def _leaving_least(self, best: Choice, options: list[Option]) -> Choice:
        """Heavy lumps have most of the evidence, so the best grid may leave two light ones in one cell.

        Then swap an axis for one that parts them, as long as that leaves less unparted.
        """
        least_gain = best.gain / 2
        for _ in range(SWAPS):
            witnesses = sorted((o for o in options if _unparted(best, o)), key=lambda o: -len(o.axis.proven))
            if not witnesses:
                break
            swapped = []
            for dropped in best.options:
                rest = Choice()
                for option in best.options:
                    rest = rest if option is dropped else self._extended(rest, [option])
                swapped += [self._extended(rest, [witness]) for witness in witnesses[: 2 * FINALISTS]]
            earlier, least = best, max(_unparted(best, witness) for witness in witnesses)
            for choice in sorted(swapped, key=lambda choice: -choice.gain):
                left = (_unparted(choice, option) for option in witnesses + options)
                # Most swaps fail at the first witness, and then the rest need no look.
                if choice.gain > least_gain and least and all(value < least / 2 for value in left):
                    best, least = choice, max(_unparted(choice, option) for option in options)
            if best is earlier:
                break
        return best

    def _extended(self, choice: Choice, options: list[Option]) -> Choice:
        """With the axis that adds most evidence. Unless a shape calls for it, that must exceed its price."""
        if self.shape is None:
            room = self.limits.cells // choice.n_cells
            sizes, least, choices = {room: len(choice.options)}, CUT_EVIDENCE, [choice]
        else:
            places = reversed(range(len(self.shape)))
            sizes, least, choices = {self.shape[at]: at for at in places if at not in choice.places}, 0, []
        for option in options:
            for size, place in sizes.items():
                axis = option.axis
                valleys = axis.adding_to(
                    choice.axes, axis.valleys(size - 1, doubtful_too=self.shape is not None)
                )
                gain = choice.gain + sum(valley.evidence - least for valley in valleys) - option.price
                if not choices or gain > choices[-1].gain:
                    cuts = (*choice.cuts, axis.cuts(valleys))
                    n_lumps = choice.n_lumps + sum(valley.n_parted for valley in valleys)
                    choices.append(
                        Choice((*choice.options, option), cuts, (*choice.places, place), gain, n_lumps)
                    )
        return choices[-1] if choices else choice


def _unparted(choice: Choice, option: Option) -> float:
    """The evidence for the clearest valley that `option` still sees within the cells of `choice`, or zero."""
    valleys = option.axis.adding_to(choice.axes, option.axis.proven)
    return max((valley.evidence for valley in valleys if valley.evidence > CUT_EVIDENCE), default=0.0)


def _is_new(option: Option, others: list[Option] | tuple[Option, ...]) -> bool:
    return all(abs(option.whitened @ other.whitened) < SAME_AXIS for other in others)


def _discriminant(rows: Sample, weights: np.ndarray, levels: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The direction along which the rows lie closest to their levels' places along `direction`."""
    points = rows.points - np.average(rows.points, axis=0, weights=weights)
    places = (group_means(levels, levels.max() + 1, weights, points) @ direction)[levels]
    return np.linalg.lstsq(scatter(points, weights), (weights * places) @ points, rcond=None)[0]
