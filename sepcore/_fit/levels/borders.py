"""A grid in which some cut parts each pair of clusters, and the cluster that each of its cells belongs to."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import unit
from sepcore._fit.levels.clusters import Cluster, Clusters, separations
from sepcore._fit.levels.search import Option, Search

# A cut will do for two clusters if both lie this many standard deviations from it, or nearly as many as from
# the best border between them.
AMPLE, NEARLY = 4.0, 0.95


class Border:
    """An axis with its cuts; and along it each cluster's centre and width, and the cuts that bound it."""

    def __init__(self, search: Search, whitened: np.ndarray, clusters: list[Cluster]) -> None:
        centres = np.array([each.mean @ whitened for each in clusters])
        widths = np.sqrt([whitened @ each.covariance @ whitened for each in clusters])
        self.direction, self.centres = search.in_features(whitened, *centres)
        self.widths = widths * np.ptp(search.in_features(whitened, 0, 1)[1])
        self.cuts, self.offered = np.empty((2, 0))
        self.lows, self.highs = np.full(len(clusters), -np.inf), np.full(len(clusters), np.inf)

    def best_of(self, cuts: np.ndarray, pair: tuple[int, int]) -> tuple[float, float, Border]:
        """The cut that is most standard deviations from the nearer cluster, after that number.

        A cut costs a cluster nothing where another already bounds it.
        """
        lower, upper = sorted(pair, key=self.centres.__getitem__)
        below = np.where(cuts < self.highs[lower], (cuts - self.centres[lower]) / self.widths[lower], np.inf)
        above = np.where(cuts > self.lows[upper], (self.centres[upper] - cuts) / self.widths[upper], np.inf)
        clearances = np.r_[np.minimum(below, above), -np.inf]
        return clearances.max(), np.r_[cuts, 0][clearances.argmax()], self

    def middle(self, pair: tuple[int, int]) -> np.ndarray:
        return np.array([np.average(self.centres[list(pair)], weights=1 / self.widths[list(pair)])])

    def part(self, pair: tuple[int, int], cut: float) -> None:
        lower, upper = sorted(pair, key=self.centres.__getitem__)
        self.cuts = np.union1d(self.cuts, cut)
        self.highs[lower], self.lows[upper] = min(self.highs[lower], cut), max(self.lows[upper], cut)


def parted(found: Clusters, clusters: list[Cluster], start: Sequence[Option]) -> Grid:
    """The grid, labelled by cluster.

    The closest pairs choose first. Each takes a cut that is in use if that will do, else one of `start`, else
    a new cut on an axis that is in use, else an axis of its own.
    """
    search, limits = found.source, found.source.limits
    borders = [Border(search, option.whitened, clusters) for option in start]
    for axis, option in zip(borders, start, strict=True):
        # A feature keeps its exact zeros.
        axis.direction, axis.offered = option.axis.direction, option.cuts
    pairs: list[tuple[float, int, int, np.ndarray]] = []
    for at, cluster in enumerate(clusters[:-1]):
        directions, distances = separations(cluster, clusters[at + 1 :])
        pairs += zip(distances, itertools.repeat(at), itertools.count(at + 1), unit(directions))
    for best, one, other, direction in sorted(pairs, key=itemgetter(0)):
        if any(b.highs[one] <= b.lows[other] or b.highs[other] <= b.lows[one] for b in borders):
            continue
        pair, used = (one, other), [border for border in borders if len(border.cuts)]
        n_cells = math.prod(len(border.cuts) + 1 for border in used)
        growing = [
            border
            for border in (borders if len(used) < limits.axes else used)
            if n_cells + n_cells // (len(border.cuts) + 1) <= limits.cells
        ]
        kinds = [
            [border.best_of(border.cuts, pair) for border in used],
            [border.best_of(border.offered, pair) for border in growing],
            [border.best_of(border.middle(pair), pair) for border in growing if border in used],
        ]
        tried = [max(kind, key=itemgetter(0), default=(-np.inf, 0.0, None)) for kind in kinds]
        enough = min(AMPLE, NEARLY * best)
        if clusters[one].is_cell and clusters[other].is_cell:
            # The grid's own cut will do for two of its cells, unless they lie much further apart.
            enough = min(enough, max(tried[0][0], tried[1][0], best - AMPLE / 2))
        clearance, cut, border = next((c for c in tried if c[0] >= enough), max(tried, key=itemgetter(0)))
        if clearance < enough and len(used) < limits.axes and 2 * n_cells <= limits.cells:
            borders.append(Border(search, direction, clusters))
            cuts = search.in_features(
                direction, *found.cuts_between(clusters[one], clusters[other], direction)
            )[1]
            borders[-1].part(pair, cuts[0] if len(cuts) == 1 else borders[-1].middle(pair)[0])
        elif border and clearance >= enough / 2:
            border.part(pair, cut)
    used = [border for border in borders if len(border.cuts)]
    return Grid(np.array([b.direction for b in used]), tuple(b.cuts for b in used), _owners(used))


def _owners(borders: list[Border]) -> np.ndarray:
    """Each cell's nearest cluster, in that cluster's widths. Beyond its bounds, distances count double."""
    least = np.full([len(border.cuts) + 1 for border in borders], np.inf)
    owners = np.zeros(least.shape, np.intp)
    for at in range(len(borders[0].centres)):
        distance, outside = np.zeros(()), np.zeros((), bool)
        for border in borders:
            lows, highs = np.r_[-np.inf, border.cuts], np.r_[border.cuts, np.inf]
            away = np.abs(border.centres[at] - border.centres[at].clip(lows, highs)) / border.widths[at]
            distance = np.maximum(distance[..., None], away)
            outside = outside[..., None] | (lows < border.lows[at]) | (highs > border.highs[at])
        distance *= 1 + outside
        owners[distance < least], least = at, np.minimum(distance, least)
    return owners
