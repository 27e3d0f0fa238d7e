"""A grid in which some cut parts each pair of clusters, and the cluster that each of its cells belongs to."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.sample import unit
from sepcore._fit.levels.clusters import Cluster, Clusters, separations

# A cut will do for two clusters if both lie this many standard deviations from it, or nearly as many as from
# the best border between them.
AMPLE, NEARLY = 4.0, 0.95


@dataclass(eq=False)
class Border:
    """An axis, with each cluster's centre and width along it."""

    direction: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    cuts: list[float] = field(default_factory=list)

    @classmethod
    def along(cls, direction: np.ndarray, clusters: list[Cluster]) -> Border:
        widths = np.sqrt([direction @ each.covariance @ direction for each in clusters])
        return cls(direction, np.array([each.mean @ direction for each in clusters]), widths)

    def clearance(self, pair: list[int], cut: float) -> float:
        """In standard deviations, of the nearer cluster. Negative if both lie on one side."""
        one, other = (self.centres[pair] - cut) / self.widths[pair]
        return min(abs(one), abs(other)) * (1 if one * other < 0 else -1)

    def middle(self, pair: list[int]) -> float:
        return self.centres[pair] @ self.widths[pair[::-1]] / self.widths[pair].sum()


def parted(found: Clusters, clusters: list[Cluster], start: Grid, limits: Limits) -> tuple[Grid, np.ndarray]:
    """The grid, labelled by cluster, and for each axis that of `start` which it is, or a later number.

    The closest pairs choose first. Each takes a cut that is in use if that will do, else a new cut on an axis
    that is, else an axis of its own.
    """
    offered = [Border.along(direction, clusters) for direction in start.directions]
    borders = list(offered)
    pairs: list[tuple[float, int, int, np.ndarray]] = []
    for at, cluster in enumerate(clusters[:-1]):
        directions, distances = separations(cluster, clusters[at + 1 :])
        pairs += zip(distances, itertools.repeat(at), itertools.count(at + 1), unit(directions))
    # Each cluster lies between its borders with all the others.
    bounds: dict[Border, np.ndarray] = {}
    given = [(border, cut) for border, cuts in zip(offered, start.cuts, strict=True) for cut in cuts]
    for best, first, second, direction in sorted(pairs, key=lambda each: each[0]):
        pair, one, other = [first, second], clusters[first], clusters[second]
        enough = min(AMPLE, NEARLY * best)
        if one.is_cell and other.is_cell and given:
            # The grid's own cut will do for two of its cells, unless they lie much further apart.
            own = max(border.clearance(pair, cut) for border, cut in given)
            enough = min(enough, max(own, best - AMPLE / 2))
        n_cells = math.prod(len(border.cuts) + 1 for border in borders)
        may_add = sum(bool(border.cuts) for border in borders) < limits.axes
        growing = [
            border
            for border in borders
            if (border.cuts or may_add) and n_cells + n_cells // (len(border.cuts) + 1) <= limits.cells
        ]
        kinds = [
            [(border, cut) for border in borders for cut in border.cuts],
            [(border, cut) for border, cut in given if border in growing or cut in border.cuts],
            [(border, border.middle(pair)) for border in growing if border.cuts],
        ]
        tried = [max(kind, key=lambda each: each[0].clearance(pair, each[1])) for kind in kinds if kind]
        chosen = next((each for each in tried if each[0].clearance(pair, each[1]) >= enough), None)
        if chosen is None and may_add and 2 * n_cells <= limits.cells:
            borders.append(Border.along(direction, clusters))
            cuts = found.cuts_between(one, other, direction)
            chosen = borders[-1], cuts[0] if len(cuts) == 1 else borders[-1].middle(pair)
        if chosen or tried:
            border, cut = chosen or max(tried, key=lambda each: each[0].clearance(pair, each[1]))
            border.cuts = sorted({*border.cuts, cut})
            low, high = bounds.setdefault(border, np.repeat([[-np.inf], [np.inf]], len(clusters), axis=1))
            lower, upper = sorted(pair, key=border.centres.__getitem__)
            if border.clearance(pair, cut) > 0:
                high[lower], low[upper] = min(high[lower], cut), max(low[upper], cut)
    used = [border for border in borders if border.cuts]
    grid = Grid(
        np.array([border.direction for border in used]), tuple(np.array(border.cuts) for border in used)
    )
    least, labels = np.full(grid.shape, np.inf), np.zeros(grid.shape, np.intp)
    # A cell goes to the cluster within whose borders it lies; between them all, to the nearest.
    for at in range(len(clusters)):
        cost = np.zeros(())
        for border in used:
            lows, highs = np.r_[-np.inf, border.cuts], np.r_[border.cuts, np.inf]
            away = (border.centres[at] - border.centres[at].clip(lows, highs)) / border.widths[at]
            outside = (lows < bounds[border][0, at]) | (highs > bounds[border][1, at])
            cost = cost[..., None] + away**2 * np.where(outside, 1, 1e-6)
        labels[cost < least], least = at, np.minimum(cost, least)
    return Grid(grid.directions, grid.cuts, labels), np.array([borders.index(border) for border in used])
