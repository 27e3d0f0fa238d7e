"""Nearest-mean rules: for a regular layout that the class means suggest, and for the means as they are."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import chdtri

from sepcore._fit.common.grids.coordinates import SEARCHED_DIMENSIONS
from sepcore._fit.common.grids.cuts import at_fewest_errors
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.polish import polish
from sepcore._fit.common.grids.problem import (
    FALSE_ALARMS,
    FEW_ROWS,
    LEAST_EVIDENCE,
    MANY,
    NEGLIGIBLE,
    SEARCHED_ROWS,
    Problem,
)
from sepcore._fit.common.grids.sample import BLOCK_ROWS, Sample
from sepcore._fit.common.margins.widest import decisive, separate
from sepcore._fit.common.regions import are_even
from sepcore._fit.common.regression import least_squares
from sepcore._fit.labelled.clusters.approximate import approximate
from sepcore._fit.labelled.clusters.discriminants import Discriminants, log_priors
from sepcore._fit.labelled.clusters.layouts import Layout, regular_layouts
from sepcore._fit.labelled.clusters.logistic import logistic_rule
from sepcore._fit.labelled.clusters.maps import onto
from sepcore._fit.labelled.clusters.nearest import NearestPoint, all_pairs, facing_pairs
from sepcore._fit.labelled.clusters.residuals import Diagnosis
from sepcore._fit.labelled.judge import Candidate, Finish, Freedom, Judge, Learnt

# Up to this many classes get a cut for every pair: 64 cells.
FEW_CLASSES = 4
# About as many rows touch a widest margin as there are features. They must be few among all, to be edges.
EDGE_ROWS_PER_FEATURE = 6


class Clusters:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.log_priors = problem, log_priors(problem.rows)
        self.model = Discriminants.of(problem.larger_sample, self.log_priors)
        self.typical = self.model.typical
        self.learnt = Learnt(self.model, lambda rows: self._without(rows).model)
        # Whether the classes are Gaussian as far as the rule for their means can tell, and well apart.
        self.look_gaussian = False
        self._regret, self._round, self._regions = 0.0, True, 0
        self._folds: dict[bytes, Clusters] = {}

    def _without(self, rows: Sample) -> Clusters:
        """The same for the training rows of a fold, which every candidate from here asks for."""
        key = rows.points[:BLOCK_ROWS, :8].tobytes() + rows.weights[:BLOCK_ROWS].tobytes()
        if key not in self._folds:
            self._folds[key] = Clusters(self.problem.on(rows))
        return self._folds[key]

    def candidates(self, judge: Judge) -> Iterator[Candidate]:
        rows = self.problem.rows
        evidence = np.inf if rows.counted.total <= max(FEW_ROWS, 2 * rows.n_classes) else self.model.evidence
        if not self.model.matrix.size or evidence < LEAST_EVIDENCE / 10:
            return
        if evidence < LEAST_EVIDENCE / 2 and rows.n_classes > 2:
            # Two cells cost little if the signal was chance after all.
            yield from self._variants(Clusters._by_commonest, Freedom.MEANS)
            return
        contested = False
        for layout in regular_layouts(self._clear_means()) if rows.n_classes > 2 else ():
            # The rule for a few means is small anyway, so a layout that ignores some of them is no simpler.
            lossy = rows.n_classes <= 2 * FEW_CLASSES and self._differ_beyond(layout)
            contested |= lossy
            learn = partial(Clusters._by_layout, layout=layout)
            yield from self._variants(learn, Freedom.MEANS if lossy else Freedom.LAYOUT)
        if contested or judge.could_win(self.learnt):
            yield from self._variants(Clusters._by_means, Freedom.MEANS)
        affordable = rows.n_classes > 2 and 1 < rows.n_features <= SEARCHED_DIMENSIONS / rows.n_classes
        if not self._round and affordable and not judge.is_unbeatable() and (grid := self._by_logistic()):
            learnt = Learnt(grid, lambda part: self._without(part)._by_logistic() or grid)
            # It has many more numbers to learn than the means have. So it must win clearly, or be faultless.
            freedom = Freedom.FEATURES if grid.errors(rows) or judge.error(learnt) else Freedom.MEANS
            candidate = Candidate(grid, learnt.relearn, self._regions, freedom)
            candidate.mistakes.update(learnt.mistakes)
            yield candidate

    def _by_logistic(self) -> Grid | None:
        """With a cut for each pair of classes, if the limits allow."""
        pairs, limits = all_pairs(self.typical.n_classes), self.problem.limits
        if len(pairs) > limits.axes:
            return None
        grid = logistic_rule(self.typical.head(SEARCHED_ROWS), self.log_priors).exact(limits, pairs)
        return grid and self._normalised(grid)

    def _clear_means(self) -> np.ndarray:
        """The means along the discriminants that part them more than noise would, by Marchenko and Pastur."""
        sample, means = self.typical, self.model.nearest.points
        shares = sample.class_weights / sample.total
        chance = 1.5 * (sample.n_features**0.5 + sample.n_classes**0.5) ** 2 / sample.total
        # Each feature uses up one of the rows that measure the noise. A few means lose little by a doubt.
        spare = sample.total - sample.n_classes
        if sample.n_classes > 2 * FEW_CLASSES and sample.n_features < spare:
            chance *= spare / (spare - sample.n_features)
        return means[:, : max(np.count_nonzero(shares @ (means - shares @ means) ** 2 > chance), 1)]

    def _differ_beyond(self, layout: Layout) -> bool:
        """Do the means stray from a line, or from an affine image of the layout?"""
        sample, means, rank = self.typical, self.model.nearest.points, layout.points.shape[1]
        means = least_squares(
            layout.points if rank > 1 else means[:, :1], means, sample.class_weights
        ).residuals
        freedom = max((sample.n_features - (rank == 1)) * (sample.n_classes - 1 - rank), 1)
        return bool((sample.class_weights @ means**2).sum() > chdtri(freedom, FALSE_ALARMS))

    def _by_layout(self, layout: Layout) -> Grid | None:
        sample, standardiser = self.typical, self.problem.standardiser
        found = onto(sample, layout.points, standardiser)
        if layout.levels is not None and not layout.fits(sample.at(found.held_out)):
            for _ in range(2):
                layout = layout.as_found(sample.at(found.held_out))
                found = onto(sample, layout.points, standardiser)
        squares = np.average(
            (found.held_out - layout.points[sample.labels]) ** 2, axis=0, weights=sample.weights
        )
        rule = NearestPoint(layout.points, self.log_priors, np.sqrt(squares.mean()))
        pairs = facing_pairs(layout.points) if layout.points.shape[1] == 1 else layout.pairs
        grid = rule.exact(self.problem.limits, pairs)
        return grid and self._normalised(found.pull_back(grid))

    def _by_means(self) -> Grid:
        rule, limits = self.model.nearest, self.problem.limits
        pairs = facing_pairs(rule.points) if rule.points.shape[1] == 1 else all_pairs(len(rule.points))
        grid = rule.exact(limits, pairs) if len(pairs) <= limits.axes or rule.points.shape[1] == 1 else None
        if grid is None or (len(rule.points) > FEW_CLASSES and grid.n_axes > 1):
            grid, self._regret = approximate(rule, limits, self.problem.rng, grid)
        return self._normalised(grid.before(self.model.matrix))

    def _by_commonest(self) -> Grid | None:
        two = np.argsort(self.log_priors)[-2:]
        rule = NearestPoint(self.model.nearest.points[two], self.log_priors[two])
        grid = rule.exact(self.problem.limits, all_pairs(2))
        return grid and self._normalised(replace(grid, labels=two[grid.labels]).before(self.model.matrix))

    def _normalised(self, grid: Grid) -> Grid:
        """With projections whose standard deviation is 1."""
        grid = grid.without_null_axes()
        spreads = grid.project(self.typical.points[:BLOCK_ROWS]).std(axis=1)
        spreads[spreads == 0] = 1
        return Grid(
            grid.directions / spreads[:, None], tuple(map(np.divide, grid.cuts, spreads)), grid.labels
        )

    def _variants(self, learn: Callable[[Clusters], Grid | None], freedom: Freedom) -> Iterator[Candidate]:
        """The rule that `learn` gives; and, if the classes are no such Gaussians, one set by the labels."""
        problem, grid = self.problem, learn(self)
        if grid is None or not grid.n_axes:
            return
        rows, sample = problem.rows, problem.larger_sample

        def relearn(part: Sample) -> Grid:
            return learn(self._without(part)) or grid

        approximated = freedom == Freedom.MEANS and grid.n_cells > MANY and grid.n_axes > 1
        wrong = (self.model if approximated else grid).predict(sample.points) != sample.labels
        counts = sample.counted.weights
        found = Diagnosis.of(grid, self.typical, counts @ wrong, self._foreseen_error() * counts.sum())
        gaussian = not (found.abrupt or found.excess) and rows.counted.total > FEW_ROWS
        right, guessed = 1 - sample.weights @ wrong / sample.total, sample.class_weights.max() / sample.total
        apart, alike = 2 * right > 1 + guessed, not found.unequal and rows.n_classes >= FEW_CLASSES
        self.look_gaussian = gaussian and (apart or (alike and right**2 > guessed))
        exhaustive, self._round = gaussian and apart and alike, gaussian and not found.unequal
        self._regions = grid.n_cells if approximated and not gaussian else 0
        candidate = Candidate(grid, relearn, self._regions, freedom, exhaustive=exhaustive)
        if approximated:
            # A grid that errs as the means do need not be built again for each fold.
            yield (
                replace(candidate, relearn=self.learnt.relearn)
                if self._regret < 3 * NEGLIGIBLE
                else candidate
            )
            return
        # One feature leaves no direction to overfit, so there all that can be parted is. But even steps
        # between Gaussians rest on every row, and a gap between two rows is no better.
        alone = rows.n_features == 1
        has_edges = found.abrupt and len(sample) >= EDGE_ROWS_PER_FEATURE * rows.n_features
        if has_edges or (alone and (not self._round or (grid.errors(rows) and not are_even(grid.cuts[0])))):
            parted = separate(at_fewest_errors(grid, sample), sample)
            if 0 < parted.errors(sample) < grid.errors(sample) and grid.n_axes > 1:
                # The axes that are now right put the rows in their true cells for the others.
                parted = separate(_logistic(parted, sample), sample)
            if not parted.errors(sample):
                parted = separate(parted, decisive(parted, rows)) if len(rows) > len(sample) else parted
                yield Candidate(parted, partial(separate, parted), 0, freedom, Finish.WIDEST_MARGIN)
                # The edges may be chance, but the rule that mislabels rows must show that clearly.
                yield replace(candidate, freedom=Freedom.FEATURES, exhaustive=False)
                return
        if alone and rows.counted.total > 2 * len(rows):
            # Rows that repeat many times place the cuts well by their counts.
            yield Candidate(at_fewest_errors(grid, rows), partial(at_fewest_errors, grid), 0, freedom)
            return
        yield candidate
        if found.unequal or not gaussian:
            yield Candidate(_logistic(grid, sample), lambda part: _logistic(relearn(part), part), 0, freedom)

    def _foreseen_error(self) -> float:
        posteriors = self.model.probabilities(self.typical.points[:BLOCK_ROWS])
        chosen = posteriors.argmax(axis=1)
        # Costs move the decisions, but do not make a class more common.
        posteriors = posteriors * (
            self.typical.class_weights / np.exp(self.log_priors - self.log_priors.max())
        )
        right = posteriors[np.arange(len(chosen)), chosen] / posteriors.sum(axis=1)
        return float(np.average(1 - right, weights=self.typical.weights[:BLOCK_ROWS]))


def _logistic(grid: Grid, sample: Sample) -> Grid:
    """Logistic regression for each border. A single cut's direction rests on one pair, so it gets a ridge."""
    ridge = 1.0 if max(grid.shape, default=0) == 2 and sample.n_features > 1 else None
    return polish(grid, sample, ridge, relabel=False)
