"""Only the features that are needed: those that add no more than chance would get a weight of exactly 0."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from sepcore._fit.common.grids.grid import Grid, distances_to_cuts
from sepcore._fit.common.grids.problem import FALSE_ALARMS, NEGLIGIBLE, ROWS_PER_PARAMETER, SEARCHED_ROWS
from sepcore._fit.common.grids.sample import Sample, group_means, scatter
from sepcore._fit.common.margins.widest import turned
from sepcore._fit.common.progress import still_working
from sepcore._fit.common.remembered import without_glitches
from sepcore._fit.labelled.judge import paired_standard_error

# Where the weights taper off, the faint ones are real too. They pass for noise only if the next is this
# many times past the threshold, or if each feature has so many rows that nothing that matters is faint.
DISTINCT = 20
# The rows beyond a margin's edge by which their density there is judged.
EDGE_ROWS = 24
# The relative accuracy of a widest margin.
SOLVED = 1e-5
# By chance a widest margin gives a feature of spread 1 about this many rows' worth of weight, times the
# root of the number of features.
CHANCE_WEIGHT = 2


def _eliminations(
    directions: np.ndarray, covariance: np.ndarray, order: np.ndarray | None
) -> Iterator[tuple[float, np.ndarray]]:
    """Take features out, the least missed first, and let the others stand in for each as best they can.

    Yields the variance by which the projections change, and the directions afterwards.
    """
    inverse = np.linalg.inv(_definite(covariance))
    pivots, diagonal = np.empty_like(inverse), np.diagonal(inverse).copy()
    gone, directions = np.zeros(len(inverse), bool), directions.copy()
    for step in range(len(inverse) - 1 if order is None else min(len(order), len(inverse) - 1)):
        still_working()
        changes = np.where(gone, np.inf, (directions**2).sum(axis=0) / np.maximum(diagonal, 1e-300))
        feature = int(changes.argmin() if order is None else order[step])
        column = inverse[feature] - pivots[:step, feature] @ pivots[:step]
        if column[feature] <= 0:
            return
        directions = directions - np.outer(directions[:, feature], column / column[feature])
        pivots[step], gone[feature] = column / np.sqrt(column[feature]), True
        diagonal -= pivots[step] ** 2
        directions[:, gone] = 0
        yield float(changes[feature]), directions


def _sparser(
    directions: np.ndarray, covariance: np.ndarray, count: float, suspects: np.ndarray
) -> Iterator[np.ndarray]:
    """The directions without their faint features, and then without ever fewer of those.

    They are scaled so that the error of `count` rows' fit would be that of a regression with noise 1. Faint
    features can add up, as an equaliser's outer taps do. Then only the `suspects` among them go.
    """
    free = int(np.linalg.matrix_rank(directions))
    faint = chdtri(free, FALSE_ALARMS)
    for order in (None, np.flatnonzero(suspects))[: 1 + suspects.any()]:
        # The Wald statistic is what a feature's absence costs the fit. Without signal it is chi-squared.
        trials, total, faintest_kept = [], 0.0, np.inf
        for change, trial in _eliminations(directions, covariance, order):
            if (wald := count * change * free / len(directions)) > faint:
                faintest_kept = wald
                break
            trials.append(trial)
            total += wald
        dropped = free * len(trials)
        # What goes may hide a negligible share of the noise, beyond what fitting it would add.
        noise = total <= min(chdtri(max(dropped, 1), FALSE_ALARMS), 2 * dropped + NEGLIGIBLE * free * count)
        distinct = faintest_kept > DISTINCT * faint or count > ROWS_PER_PARAMETER * len(covariance)
        while trials and (order is not None or (noise and distinct)):
            yield trials[-1]
            trials = trials[: len(trials) // 2]


def within_noise(grid: Grid, rows: Sample, suspects: np.ndarray) -> Grid:
    """Drop the features whose weights are no larger than noise would make them."""
    sample = without_glitches(rows.head(SEARCHED_ROWS))
    count = sample.effective_rows - sample.n_features
    if count < sample.n_features:
        return grid
    centre = np.average(sample.points, axis=0, weights=sample.weights)
    covariance = scatter(sample.points - centre, sample.weights)
    scales = _noise_scales(grid, sample)[:, None]
    for directions in _sparser(grid.directions / scales, covariance, count, suspects):
        shifts = (directions * scales - grid.directions) @ centre
        trial = Grid(directions * scales, tuple(map(np.add, grid.cuts, shifts)), grid.labels)
        keeps_exact = grid.errors(rows) or not trial.errors(rows)
        if keeps_exact and _is_as_good(trial, grid, rows.head(SEARCHED_ROWS)):
            return trial
    return grid


def _is_as_good(trial: Grid, grid: Grid, sample: Sample) -> bool:
    rise = (trial.errors(sample) - grid.errors(sample)) / sample.total
    return bool(trial.directions.any(axis=1).all()) and rise <= 2 * paired_standard_error(trial, grid, sample)


def _noise_scales(grid: Grid, sample: Sample) -> np.ndarray:
    """For each axis, how far noise would move a projection that one row had fitted."""
    projected = grid.project(sample.points).T
    means = group_means(sample.labels, sample.n_classes, sample.weights, projected)
    within = np.average((projected - means[sample.labels]) ** 2, axis=0, weights=sample.weights)
    within *= len(sample) / max(len(sample) - len(np.unique(sample.labels)), 1)
    total = np.diagonal(scatter(projected - sample.class_weights @ means / sample.total, sample.weights))
    # A single cut follows the class means, and the less they differ, the less sure is its direction.
    explained = np.where(np.array(grid.shape) == 2, 1 - within / np.maximum(total, 1e-300), 1)
    return np.sqrt((within + 1e-12 * total) / np.maximum(explained, 1e-3)) + 1e-150


def within_margin(grid: Grid, rows: Sample, suspects: np.ndarray) -> tuple[Grid, np.ndarray]:
    """On each axis, drop the features that widen the margin by no more than a few rows' worth.

    Returns the grid, with every row in the same cell as before, and which features each axis may use.
    """
    sample, used = rows.head(SEARCHED_ROWS), np.ones(grid.directions.shape, bool)
    if len(sample) < 2 * sample.n_features or sample.n_features == 1:
        return grid, used
    covariance = scatter(sample.points - sample.points.mean(axis=0), np.ones(len(sample)))
    for axis in range(grid.n_axes):
        alone = Grid(grid.directions[[axis]], (grid.cuts[axis],))
        narrow = _narrowed(alone, sample.points, covariance, suspects)
        if narrow and len(rows) > len(sample):
            # The other rows must keep their intervals too. Whitening them all would take a copy.
            intervals, kept = alone.cells(alone.project(rows.points)), 1.0 * (narrow.directions[0] != 0)
            checked = turned(narrow, 0, rows.points, intervals, np.arange(alone.n_cuts), kept)
            narrow = None if checked is narrow else checked
        if narrow:
            grid, used[axis] = (
                grid.with_axis(axis, narrow.directions[0], narrow.cuts[0]),
                narrow.directions[0] != 0,
            )
    return grid, used


def _narrowed(axis: Grid, points: np.ndarray, covariance: np.ndarray, suspects: np.ndarray) -> Grid | None:
    """The axis with fewer features, if it can spare any. Its margin is taken to be about the widest."""
    distances = _relative_distances(axis, points)
    # As many rows touch the margin as it has fitted numbers; those after them show the density.
    touching = min(len(covariance) + 2 * axis.n_cuts, len(points) // 4)
    ranks = np.minimum(touching + EDGE_ROWS * np.array([0, 1, 4]), len(points) * np.array([1, 2, 3]) // 4)
    per_row = np.min(np.diff(distances[ranks]) / np.diff(ranks)) if len(points) >= EDGE_ROWS else 0.0
    chance = (CHANCE_WEIGHT * per_row) ** 2 * len(covariance) + SOLVED**2
    scale = np.sqrt(chance * len(points)) * axis.project(points).std()
    for (start,) in _sparser(axis.directions / scale, covariance, len(points), suspects):
        trial = _widest(axis, start * scale, points, covariance)
        # A feature that adds nothing still gains a little: about one row's worth, exponentially distributed.
        allowed = per_row * chdtri(2 * np.count_nonzero(start == 0), FALSE_ALARMS) / 2 + SOLVED * distances[0]
        if trial and distances[0] - _relative_distances(trial, points)[0] <= allowed:
            return trial
    return None


def _relative_distances(axis: Grid, points: np.ndarray) -> np.ndarray:
    """The rows' distances to the cuts, sorted, in units of their spread along the axis."""
    (z,) = axis.project(points)
    return np.sort(distances_to_cuts(axis.cuts[0], z)) / z.std()


def _widest(axis: Grid, start: np.ndarray, points: np.ndarray, covariance: np.ndarray) -> Grid | None:
    """The intervals of `axis`, as widely parted for their spread as the features of `start` allow."""
    used = np.flatnonzero(start)
    if not len(used):
        return None
    root = np.linalg.cholesky(_definite(covariance[np.ix_(used, used)]))
    matrix = np.zeros((len(start), len(used)))
    matrix[used] = np.linalg.inv(root).T
    white = Grid((start[used] @ root)[None], axis.cuts)
    if not np.linalg.norm(white.directions) > 0:
        return None
    intervals = axis.cells(axis.project(points))
    found = turned(white, 0, points @ matrix, intervals, np.arange(axis.n_cuts), np.ones(len(used)))
    return None if found is white else Grid(found.directions @ matrix.T, found.cuts)


def _definite(covariance: np.ndarray) -> np.ndarray:
    """A covariance that has an inverse, even if features are constant or copies of each other."""
    return covariance + 1e-10 * np.diag(np.diagonal(covariance) + 1e-10)
