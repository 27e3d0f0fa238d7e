"""A grid on the features' own axes: a decision tree, grown while a split shortens the labels' description.

A tree pools the evidence that a grid would spread over its cells, and so finds limits that few rows exceed.
"""

from __future__ import annotations

import heapq
import itertools
import math

import numpy as np

from sepcore._fit.common.grids.costs import dirichlet_tables
from sepcore._fit.common.grids.cuts import TIE, at_fewest_errors
from sepcore._fit.common.grids.gaps import has_gaps
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.problem import LEAST_EVIDENCE, NEGLIGIBLE, ROWS_PER_PARAMETER, Problem
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.margins.widest import decisive
from sepcore._fit.common.progress import still_working
from sepcore._fit.common.regression import LEAST_GROUP
from sepcore._fit.common.remembered import without_glitches
from sepcore._fit.labelled.judge import Candidate, Finish, Freedom
from sepcore._kernels.fit.cutting import split_gains

# Splits stop once the average row has passed so many. Peeling off thin slabs one by one takes quadratic time.
DEEPEST = 32
SCREENED_FEATURES = 32

# The splits that lead to a node: a feature, a cut, and whether the node lies above it.
Path = tuple[tuple[int, float, bool], ...]


def from_tree(problem: Problem, every_axis: bool, to_beat: float) -> Candidate | None:
    """With `every_axis`, the features that are not cut stay among the axes. `to_beat` is an error rate."""
    tree = _Tree(problem)
    if tree.evidence < LEAST_EVIDENCE or tree.error() > to_beat + NEGLIGIBLE:
        return None
    grid, sample = tree.as_grid(), problem.larger_sample.counted
    nearly_exact = grid.errors(sample) < grid.n_cuts
    if nearly_exact and len(problem.rows) > len(sample):
        grid = at_fewest_errors(grid, decisive(grid, problem.rows))
    gapped = has_gaps(grid, problem.sample.counted)
    # Limits that rows press against from both sides, and hardly cross, are no staircase of something else.
    are_limits = not gapped and max(grid.shape, default=1) <= 3
    return Candidate(
        _on_every_axis(grid) if every_axis else grid,
        lambda rows: _Tree(problem.on(rows)).as_grid(),
        min(len(tree.leaves), grid.n_cells),
        Freedom.FEATURES,
        Finish.WIDEST_MARGIN if gapped else Finish.CENTRE,
        are_limits and nearly_exact and grid.n_cuts < len(sample) / ROWS_PER_PARAMETER,
        tree.refused > LEAST_EVIDENCE,
    )


def _on_every_axis(grid: Grid) -> Grid:
    assert grid.labels is not None
    cuts = [np.empty(0)] * grid.directions.shape[1]
    for feature, along in zip(grid.directions.argmax(axis=1), grid.cuts, strict=True):
        cuts[feature] = along
    return Grid(np.eye(len(cuts)), tuple(cuts), grid.labels.reshape([len(along) + 1 for along in cuts]))


class _Tree:
    """Grown best first. A node is its rows in the order of each feature, and the splits that led to it."""

    def __init__(self, problem: Problem) -> None:
        self.sample, self.limits = problem.larger_sample, problem.limits
        self.n_features = self.sample.n_features
        self.features = np.arange(self.n_features)
        if self.n_features > SCREENED_FEATURES:
            # Of many features, only those whose own best split gains most are worth sorting at every node.
            columns = np.ascontiguousarray(self.sample.points.T)
            gains = _gains(self.sample.counted, columns, np.argsort(columns, axis=1))
            best = np.argsort(-gains.max(axis=1, initial=-np.inf), kind="stable")
            self.features = np.sort(best[:SCREENED_FEATURES])
            self.sample = self.sample.at(columns[self.features].T)
        # A cut in a tail is cheap, and would fence off a glitch. Many may well tell the class.
        sound = without_glitches(self.sample)
        self.sample = sound if self.sample.counted.total - sound.counted.total < LEAST_GROUP else self.sample
        self.columns = np.ascontiguousarray(self.sample.points.T)
        self.cuts: dict[int, list[float]] = {}
        self.leaves: list[tuple[np.ndarray, Path]] = []
        # The nats that the splits save, and the most that one would have saved but for the limits.
        self.evidence, self.refused, self._visited, self._serial = 0.0, 0.0, 0, itertools.count()
        self._heap: list[tuple] = []  # type: ignore[type-arg]
        self._consider(np.argsort(self.columns, axis=1), ())
        while self._heap:
            self._split(*heapq.heappop(self._heap))

    def _consider(self, order: np.ndarray, path: Path) -> None:
        still_working()
        sample, size = self.sample, order.shape[1]
        self._visited += size
        if np.ptp(sample.labels[order[0]]) and self._visited <= DEEPEST * len(sample):
            gains = _gains(sample.counted, self.columns, order)
            # A split names its feature, and its rank from the nearer end: so a limit in a tail is cheap.
            ranks = np.arange(1, size)
            odds = 1 / np.minimum(ranks, size - ranks)
            net = gains - np.log(self.n_features * odds.sum() / odds)
            feature, gap = map(int, np.unravel_index(net.argmax(), net.shape))
            if net[feature, gap] > 0:
                split = order, path, feature, gap, gains[feature].copy()
                heapq.heappush(self._heap, (-net[feature, gap], next(self._serial), *split))
                return
        self.leaves.append((order[0].copy(), path))

    def _split(
        self, loss: float, _: int, order: np.ndarray, path: Path, feature: int, gap: int, gains: np.ndarray
    ) -> None:
        z, known = self.columns[feature, order[feature]], np.array(self.cuts.get(feature, []))
        # A cut that the grid has already is cheaper to name, and adds no cells.
        gaps = np.searchsorted(z, known) - 1
        reused = np.where((gaps >= 0) & (gaps < len(gains)), gains[gaps.clip(0, len(gains) - 1)], -np.inf)
        reused -= math.log(self.n_features * max(len(known), 1))
        sizes = {at: len(cuts) + 1 for at, cuts in self.cuts.items()} | {feature: len(known) + 2}
        allowed = len(sizes) <= self.limits.axes and math.prod(sizes.values()) <= self.limits.cells
        if reused.max(initial=-np.inf) >= (-loss if allowed else 0):
            cut, gap, loss = known[reused.argmax()], gaps[reused.argmax()], -reused.max()
        elif allowed:
            cut = z[gap] / 2 + z[gap + 1] / 2
            self.cuts[feature] = sorted([*known, cut])
        else:
            self.refused = max(self.refused, -loss)
            self.leaves.append((order[0].copy(), path))
            return
        self.evidence -= loss
        above = self.columns[feature][order] >= cut
        for side in (False, True):
            self._consider(order[above == side].reshape(len(order), -1), (*path, (feature, cut, side)))

    def error(self) -> float:
        right = [
            np.bincount(self.sample.labels[rows], self.sample.weights[rows]).max() for rows, _ in self.leaves
        ]
        return float(1 - sum(right) / self.sample.total)

    def as_grid(self) -> Grid:
        features, sample = sorted(self.cuts), self.sample
        grid = Grid(np.eye(len(self.features))[features], tuple(np.array(self.cuts[at]) for at in features))
        labels = np.zeros(grid.shape, np.intp)
        for rows, path in self.leaves:
            box = {at: [0, size] for at, size in zip(features, grid.shape, strict=True)}
            for feature, cut, above in path:
                box[feature][not above] = self.cuts[feature].index(cut) + 1
            label = np.bincount(sample.labels[rows], sample.weights[rows]).argmax()
            labels[tuple(slice(*ends) for ends in box.values())] = label
        grid = at_fewest_errors(Grid(grid.directions, grid.cuts, labels).without_idle_cuts(), sample)
        grid = grid.without_idle_axes()
        return grid.before(1.0 * (np.arange(self.n_features)[:, None] == self.features))


def _gains(sample: Sample, columns: np.ndarray, order: np.ndarray) -> np.ndarray:
    tables = dirichlet_tables(sample.n_classes)
    return split_gains(columns, order, sample.labels, sample.weights, sample.n_classes, TIE, *tables)
