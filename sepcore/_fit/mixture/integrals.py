"""The probability that correlated standard normals fall in some of the cells of a grid.

Write them as `factor @ u`, with u independent. Along any line of u the answer is a sum of differences of
the normal distribution function. What is left is to integrate over parallel lines: nothing at rank 1,
Gauss-Legendre at rank 2, and quasi-Monte Carlo above. Only positive terms are added, each taken from its
nearer tail, so small probabilities keep their relative accuracy.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from sepcore._fit.common.grids.sample import unit

# Takes the interval on each axis, and says which of those cells count.
Counted = Callable[[Sequence[np.ndarray]], np.ndarray]

# Standard deviations beyond which the mass, under 1e-32, is left out.
REACH = 12.0
NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(12)
SOBOL_POINTS = 2**14
# Half of the Sobol points are spread this much wider, so that the tails get some.
WIDENING = 3.0
BLOCK_NUMBERS = 2**18


def interval_masses(edges: np.ndarray) -> np.ndarray:
    """The standard normal mass below, between and above `edges`, which are sorted along the last axis."""
    ends = np.full((*edges.shape[:-1], 1), np.inf)
    edges = np.concatenate([-ends, edges, ends], axis=-1)
    tails = ndtr(-np.abs(edges))
    straddles = (edges[..., :-1] < 0) & (edges[..., 1:] >= 0)
    return np.where(straddles, 1 - tails[..., :-1] - tails[..., 1:], np.abs(np.diff(tails)))


def correlated_mass(edges: Sequence[np.ndarray], correlations: np.ndarray, counted: Counted) -> float:
    skipped = [int(np.searchsorted(axis, -REACH)) for axis in edges]
    edges = [axis[(axis >= -REACH) & (axis <= REACH)] for axis in edges]
    factor = _factor(correlations)
    offsets, weights = _lines(edges, factor)
    rows = max(BLOCK_NUMBERS // (1 + sum(map(len, edges))), 1)
    total = 0.0
    for start in range(0, len(weights), rows):
        intervals, masses = _along_lines(edges, offsets[start : start + rows] @ factor[:, 1:].T, factor[:, 0])
        wanted = counted([interval + first for interval, first in zip(intervals, skipped, strict=True)])
        total += weights[start : start + rows] @ (masses * wanted).sum(axis=1)
    return float(total)


def _factor(correlations: np.ndarray) -> np.ndarray:
    """A factor (n, rank) whose first column, the direction of the lines, grazes no axis's cuts."""
    if len(correlations) == 2 and abs(rho := correlations[0, 1]) < 0.9:
        # Lines that run along the first axis's cuts never meet them, which saves many panels.
        return np.array([[0, 1], [np.sqrt(1 - rho**2), rho]])
    variances, axes = np.linalg.eigh(correlations)
    kept = variances > 1e-15 * len(variances)
    factor = axes[:, kept] * np.sqrt(variances[kept])
    trials = unit(np.random.default_rng(0).standard_normal((256, factor.shape[1])))
    best = trials[np.abs(trials @ factor.T).min(axis=1).argmax()]
    return factor @ np.linalg.qr(best[:, None], mode="complete")[0]


def _lines(edges: Sequence[np.ndarray], factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each line passes, shape (count, rank − 1), and its weight."""
    if factor.shape[1] == 1:
        return np.empty((1, 0)), np.ones(1)
    if factor.shape[1] > 2:
        return _sobol_lines(factor.shape[1] - 1)
    # The mass along a line is smooth except where the line passes a corner, so panels end there.
    steepest = max(abs(across / along) for along, across in factor if along)
    breaks = [np.linspace(-REACH, REACH, 1 + int(2 * REACH * max(2, steepest)))]
    for first, second in itertools.combinations(range(len(edges)), 2):
        determinant = factor[second, 0] * factor[first, 1] - factor[first, 0] * factor[second, 1]
        if not factor[first, 0]:
            breaks.append(edges[first] / factor[first, 1])
        elif determinant:
            corners = np.subtract.outer(edges[first] * factor[second, 0], edges[second] * factor[first, 0])
            breaks.append(corners[np.abs(corners) < REACH * abs(determinant)] / determinant)
    ends = np.unique(np.concatenate(breaks))
    halves = np.diff(ends)[:, None] / 2
    offsets = ends[:-1, None] + halves * (1 + NODES)
    weights = halves * NODE_WEIGHTS * np.exp(-(offsets**2) / 2) / np.sqrt(2 * np.pi)
    return offsets.reshape(-1, 1), weights.ravel()


@functools.lru_cache(maxsize=4)
def _sobol_lines(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.stats import qmc  # Slow to import, and seldom needed.

    normals = ndtri(qmc.Sobol(dimensions, seed=0).random(SOBOL_POINTS) + 2.0**-31)
    offsets = np.vstack([normals, WIDENING * normals])
    log_ratios = (offsets**2).sum(axis=1) * (1 - WIDENING**-2) / 2 - dimensions * np.log(WIDENING)
    weights = np.exp(-np.logaddexp(0, log_ratios))
    return offsets, weights / weights.sum()


def _along_lines(
    edges: Sequence[np.ndarray], starts: np.ndarray, slopes: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Cut each line z = start + slope·u where it crosses an edge: the intervals and mass of each piece."""
    crossed = [axis for axis, slope in enumerate(slopes) if slope]
    crossings = np.hstack([(edges[axis] - starts[:, [axis]]) / slopes[axis] for axis in crossed])
    order = np.argsort(crossings, axis=1)
    owners = np.repeat(crossed, [len(edges[axis]) for axis in crossed])[order]
    intervals = []
    for axis, slope in enumerate(slopes):
        if slope:
            passed = np.pad(np.cumsum(owners == axis, axis=1), ((0, 0), (1, 0)))
            intervals.append(passed if slope > 0 else len(edges[axis]) - passed)
        else:
            intervals.append(np.searchsorted(edges[axis], starts[:, [axis]], side="right"))
    return intervals, interval_masses(np.take_along_axis(crossings, order, axis=1))
