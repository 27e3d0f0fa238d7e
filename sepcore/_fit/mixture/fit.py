"""The partition with the least error on a Gaussian mixture."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize

from sepcore._base.labels import number_classes
from sepcore._base.limits import check_limit
from sepcore._fit.common.blas import one_blas_thread
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.inputs import as_limits
from sepcore._fit.common.margins.placing import as_boundaries, margins
from sepcore._fit.common.progress import Report, reporting
from sepcore._fit.mixture.bayes import BayesRule
from sepcore._fit.mixture.bayes_grids import N_POINTS, BayesGrids
from sepcore._fit.mixture.error import Projected
from sepcore._fit.mixture.given import as_given
from sepcore._kernels.mode import in_default_mode
from sepcore._model.components import Components
from sepcore._model.mixture import Mixture
from sepcore._model.partition import Partition

MAX_COMPONENTS = 4096
# How many Gaussians the last descent may integrate.
DESCENT_BUDGET = 1500


@one_blas_thread()
@in_default_mode
def fit_mixture(
    means: Mixture | ArrayLike,
    covariances: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    max_projections: int | None = None,
    max_cells: int | None = None,
    progress: bool | Report = False,
) -> Partition:
    """Find the partition with the least `mixture_error`.

    Where the Bayes rule is itself a partition within the limits, this is that partition. Where its borders
    curve, it is the best approximation that the search finds. The margin leaves about 1% of the mass
    outside the support.

    Parameters
    ----------
    means, covariances, labels, weights
        As for `mixture_error`: a `Mixture`, or its arrays.
    max_projections, max_cells : int, optional
    progress : bool or callable
        As for `fit`.

    Returns
    -------
    Partition

    Examples
    --------
    >>> import sepcore
    >>> p = sepcore.fit_mixture([0, 2, 4], [0.1, 0.1, 0.1], ["a", "b", "a"])
    >>> p.labels.tolist(), p.boundaries[0].round(3).tolist()
    (['a', 'b', 'a'], [-inf, 1.0, 3.0, inf])
    """
    source = as_given(means, covariances, labels, weights)
    given = source.components
    check_limit(len(given.means), MAX_COMPONENTS, "components")
    classes, positions = number_classes(given.labels)
    limits = as_limits(max_projections, max_cells, len(classes))
    order = np.argsort(positions, kind="stable")
    order = order[given.weights[order] > 0]
    present, numbers = np.unique(positions[order], return_inverse=True)
    mixture = Components(given.means[order], given.covariances[order], numbers, given.weights[order])
    with reporting(progress) as report:
        report(0.0, "finding the Bayes rule's borders")
        rule, rng = BayesRule(mixture), np.random.default_rng(0)
        likeliest = np.bincount(numbers, rule.weights).argmax()
        best = Grid(np.empty((0, rule.means.shape[1])), (), np.array(likeliest))
        if len(present) > 1 and rule.means.size:
            best = _least_error(best, BayesGrids(rule, limits, rng), rule, report)
        partition = _as_partition(best, rule, classes[present], classes, rng)
        report(1.0, "done")
    return source.to_features(partition)


def _least_error(constant: Grid, bayes: BayesGrids, rule: BayesRule, report: Report) -> Grid:
    report(0.1, "following flat borders")
    grids = [constant]
    for grid in bayes.flat():
        if bayes.is_bayes(grid):
            return grid
        grids.append(grid)

    def cost(grid: Grid) -> float:
        """A larger grid has to earn its cells, or the integral's own error would choose it."""
        return (_error(grid, rule) + 1e-300) * grid.n_cells**3e-4

    # Beyond two axes the integral is slow, so the draws pick which of those grids are worth it.
    larger = sorted((grid for grid in grids if grid.n_axes > 2), key=bayes.regret)
    flat = min([grid for grid in grids if grid.n_axes <= 2] + larger[:2], key=cost)
    report(0.4, "following curved borders")
    curved = bayes.curved()
    report(0.7, "integrating the errors")
    return min(constant, _descended(flat, rule), _descended(curved, rule), key=cost)


def _error(grid: Grid, rule: BayesRule) -> float:
    assert grid.labels is not None
    if not grid.n_axes:
        return float(rule.weights @ (rule.labels != grid.labels))
    partition = Partition(grid.directions, as_boundaries(grid), grid.labels, 5e-324)
    components = zip(rule.means, rule.covariances, rule.labels, strict=True)
    return float(
        rule.weights @ [Projected(partition, *gaussian).error(label) for *gaussian, label in components]
    )


def _descended(grid: Grid, rule: BayesRule) -> Grid:
    """Descend on the error itself, where the grid is small enough for finite differences."""
    start = np.concatenate([grid.directions.ravel(), *grid.cuts])
    evaluations = DESCENT_BUDGET // len(rule.means)
    if not 0 < grid.n_axes <= 2 or evaluations < 4 * len(start):
        return grid
    ends = np.cumsum([grid.directions.size, *map(len, grid.cuts)])[:-1]

    def unpacked(step: np.ndarray) -> Grid:
        directions, *cuts = np.split(start + 0.02 * step, ends)
        return Grid(directions.reshape(grid.directions.shape), tuple(map(np.sort, cuts)), grid.labels)

    def log_error(step: np.ndarray) -> float:
        return float(np.log(_error(unpacked(step), rule) + 1e-300))

    options = {"maxfun": evaluations, "ftol": 1e-7, "eps": 1e-6}
    return unpacked(minimize(log_error, np.zeros(len(start)), method="L-BFGS-B", options=options).x)


def _as_partition(
    grid: Grid, rule: BayesRule, names: NDArray[Any], classes: NDArray[Any], rng: np.random.Generator
) -> Partition:
    assert grid.labels is not None
    if not grid.n_axes:
        return Partition(
            np.eye(1, len(rule.centre)), [-np.inf, np.inf], names[grid.labels[None]], 1, classes=classes
        )
    lengths = np.linalg.norm(grid.directions @ rule.matrix.T, axis=1)
    grid = Grid(grid.directions / lengths[:, None], tuple(map(np.divide, grid.cuts, lengths)), grid.labels)
    draws = Sample(rule.draw(N_POINTS, 1.0, rng), np.zeros(N_POINTS, np.intc), np.ones(N_POINTS), 1)
    widths = margins(grid, draws, grid.project(draws.points), exact=False)
    grid = grid.before(rule.matrix)
    cuts = tuple(map(np.add, grid.cuts, grid.directions @ rule.centre))
    grid = Grid(grid.directions, cuts, grid.labels).oriented()
    return Partition(grid.directions, as_boundaries(grid), names[grid.labels], widths, classes=classes)
