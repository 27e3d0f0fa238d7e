"""Following a partition whose axes only make sense together, as for PSK or a staircase along a border.

Two neighbouring clusters meet where their densities cross. One affine map brings those places on to the
partition's borders, which are found by probing it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from sepcore._base.checks import FloatArray
from sepcore._base.outcomes import FitError
from sepcore._fit.common.gaussians import crossing, expectation, log_volume
from sepcore._fit.common.regions import group_means
from sepcore._fit.common.shrinkage import by_chance, share_kept
from sepcore._fit.tracking.chunk import (
    FEW_STATES,
    IDLE,
    NO_VALLEYS,
    RESOLVED,
    ROWS_TO_REFUSE,
    Geometry,
    Move,
    inliers,
)
from sepcore._kernels.fit.modes import contrast

# Each path between two clusters is probed at this many places.
PROBES = 48
# So many steps of EM follow the decisions: more for a few states, unless a step gains under so many nats.
SHORT_EM, LONG_EM, LEAST_GAIN = 3, 25, 0.1
# Clusters are neighbours if they are at most so many times as far apart as either is from its nearest.
NEIGHBOURING = 1.35
# A cluster with under this share of a neighbour's rows may be only that neighbour's tail.
SPILL = 0.1
# Where the borders leave the map open, a shear is taken to be so many times rarer than a turn or a gain.
SHEAR_PRICE = 10.0
# The search stops when a step moves the clusters by under so many standard deviations of the noise.
SETTLED, MOST_STEPS = 0.1, 8
# After a move of over so many, the rows are decided again.
LARGE_MOVE, MOST_ROUNDS = 0.3, 6
# So many rows' worth of no change holds what the borders leave open, such as the gain of PSK.
LEAST_DOUBT = 0.1
# Valleys are looked for among this many rows.
SAMPLED_ROWS = 4096
# Clusters of unlike shapes do not cross where round ones would: in variances, so far off for each nat.
MISFIT = 0.5


class Clusters(NamedTuple):
    keys: np.ndarray  # the region of each
    counts: FloatArray
    means: FloatArray
    variances: FloatArray  # in coordinates that make the pooled noise white
    pairs: np.ndarray  # (2, m)
    misfit: float  # in nats a row: how far their shapes differ


def follow(
    geometry: Geometry,
    z: FloatArray,
    weights: FloatArray,
    classes: np.ndarray | None,
    trusted: np.ndarray,
    turns: bool,
) -> Move:
    keys = geometry.regions
    groups = keys[geometry.cells(z)] if classes is None else geometry.nearest_cells(z, classes, keys)
    kept = inliers(z, groups, trusted)
    if np.ptp(groups[kept]) == 0 if kept.any() else True:
        return geometry.still
    z, weights, groups = z[kept], weights[kept], groups[kept]
    frame = _Frame(geometry, z, weights, groups, turns)
    white, change, blind = frame.inward(z), np.zeros(frame.n_parameters), classes is None
    clusters = _clusters(white, weights, groups, blind)
    if blind:
        _refuse_idle_rows(frame, white, weights, clusters)
    gram, pulls = frame.normal_equations(clusters, change)
    # A partition does not say which priors placed its borders, so it stays if either kind agrees.
    inverse = np.linalg.inv(gram + LEAST_DOUBT * frame.prior)
    statistics = ((pulls @ inverse) * pulls).sum(axis=1)
    kind = int(statistics.argmin())
    share = share_kept(statistics[kind], by_chance(np.trace(inverse @ gram), 2 * blind) + 1e-9)
    for _ in range(MOST_ROUNDS if share else 0):
        doubt = ((1 / share - 1) * np.trace(gram[: frame.r, : frame.r]) / frame.r + LEAST_DOUBT) * frame.prior
        start = change
        for _ in range(MOST_STEPS):
            step = np.linalg.solve(gram + doubt, pulls[kind] - doubt @ change)
            change = change + step
            if step @ frame.prior @ step < SETTLED**2:
                break
            gram, pulls = frame.normal_equations(clusters, change)
        if not blind or (change - start) @ frame.prior @ (change - start) < LARGE_MOVE**2:
            break
        clusters = _clusters(white, weights, frame.regions_at(frame.move(change)(white)), blind)
        gram, pulls = frame.normal_equations(clusters, change)
    if blind and not _shows_valleys(white, weights, clusters):
        return geometry.still
    return frame.in_rows(change) if change.any() else geometry.still


def _clusters(z: FloatArray, weights: FloatArray, groups: np.ndarray, blind: bool) -> Clusters:
    keys, groups = np.unique(groups, return_inverse=True)
    counts, means = group_means(z, weights, groups)
    squares, r = np.bincount(groups, weights * ((z - means[groups]) ** 2).sum(axis=1)), z.shape[1]
    likelihood, scatters = -np.inf, None
    for _ in range((LONG_EM if len(keys) <= FEW_STATES else SHORT_EM) * blind):
        # Decisions cut off each cluster's tails and hand them to its neighbours. EM gives them back.
        width = np.sqrt(max(squares.sum() / r / max(counts.sum() - len(keys), 1), 0.25))
        whiteners = np.broadcast_to(np.eye(r) / width, (len(keys), r, r))
        background = np.log(1e-3) - log_volume(means, width)
        before = likelihood
        counts, means, scatters, likelihood = expectation(
            z, weights, counts / counts.sum(), means, whiteners, background
        )
        counts, squares = counts + 1e-9, np.trace(scatters, axis1=1, axis2=2)
        if likelihood - before < LEAST_GAIN:
            break
    misfit = 0.0 if scatters is None else _misfit(counts, scatters)
    spare = r * (counts - 1).clip(0)
    pooled = (squares.sum() + 1) / (spare.sum() + 1)
    excess = np.log((squares / pooled + 4) / (spare + 4))
    variances = pooled * np.exp(excess * share_kept(spare @ excess**2 / 2, by_chance(len(keys))))
    if len(keys) < 2:
        return Clusters(keys, counts, means, variances, np.zeros((2, 0), np.intp), misfit)
    distances, nearest = KDTree(means).query(means, min(len(keys), 2 * r + 3))
    first, second = np.broadcast_arrays(np.arange(len(keys))[:, None], nearest[:, 1:])
    near = distances[:, 1:] <= NEIGHBOURING * distances[:, 1:2]
    if blind:
        real = counts > SPILL * np.where(distances <= 2 * distances[:, 1:2], counts[nearest], 0).max(axis=1)
        near &= real[first] & real[second]
    near &= distances[:, 1:] > 0
    pairs = np.unique(np.sort([first[near], second[near]], axis=0), axis=1)
    return Clusters(keys, counts, means, variances, pairs, misfit)


def _misfit(counts: FloatArray, scatters: FloatArray) -> float:
    """Box's statistic for equal covariances, less what chance explains, in nats a row."""
    r, total = scatters.shape[1], counts.sum()
    shapes = (scatters + r * scatters.sum(axis=0) / total + 1e-3 * np.eye(r)) / (counts + r)[:, None, None]
    statistic = counts @ (np.linalg.slogdet(np.average(shapes, 0, counts))[1] - np.linalg.slogdet(shapes)[1])
    return float(max(statistic - by_chance((len(counts) - 1) * r * (r + 1) / 2), 0) / (2 * total))


class _Frame:
    """Coordinates in which the rows are centred and their noise is white, and the maps that are allowed."""

    def __init__(
        self, geometry: Geometry, z: FloatArray, weights: FloatArray, groups: np.ndarray, turns: bool
    ) -> None:
        self.geometry, self.r = geometry, z.shape[1]
        counts, means = group_means(z, weights, groups)
        self.centre, within = means[counts > 0].mean(axis=0), z - means[groups]
        total = ((z - self.centre).T * weights) @ (z - self.centre) / weights.sum()
        noise = within.T * weights @ within / max(weights.sum() - np.count_nonzero(counts), 1)
        # Rows with no noise, or too few to show it, take their shape from the clusters' spread.
        noise += 1e-4 * (total + np.diag(np.diag(total) + 1e-12 * total.max()))
        self.root = np.linalg.cholesky(noise)
        self.inverse = np.linalg.inv(self.root)
        r = self.r
        # Each parameter is a matrix (r + 1, r) of an offset and slopes.
        self.generators = np.eye((r + 1) * r).reshape(-1, r + 1, r)
        if not turns:
            self.generators = np.concatenate([self.generators[:r], np.eye(r + 1)[None, :, 1:]])
        self.n_parameters = len(self.generators)
        slopes = self.generators[:, 1:] * np.sqrt(np.mean(self.inward(means[counts > 0]) ** 2))
        shears = (slopes + slopes.swapaxes(1, 2)) / 2
        shears -= np.trace(shears, axis1=1, axis2=2)[:, None, None] / r * np.eye(r)
        sizes = np.concatenate([self.generators[:, :1], slopes, np.sqrt(SHEAR_PRICE) * shears], axis=1)
        self.prior = np.einsum("aij,bij->ab", sizes, sizes)
        self.costs = np.zeros(geometry.regions.max() + 1)
        self.costs[geometry.regions] = geometry.costs[geometry.classes.ravel()]

    def inward(self, z: FloatArray) -> FloatArray:
        return (z - self.centre) @ self.inverse.T

    def outward(self, white: FloatArray) -> FloatArray:
        return white @ self.root.T + self.centre

    def move(self, change: FloatArray) -> Move:
        affine = np.tensordot(change, self.generators, 1)
        return Move(np.eye(self.r) + affine[1:], affine[0], self.geometry.cuts)

    def in_rows(self, change: FloatArray) -> Move:
        slopes, offset, cuts = self.move(change)
        if self.n_parameters > self.r + 1:
            slopes = self.inverse.T @ slopes @ self.root.T
        return Move(slopes, self.outward(offset) - self.centre @ slopes, cuts)

    def regions_at(self, white: FloatArray) -> np.ndarray:
        cells = self.geometry.cells(self.outward(white.reshape(-1, self.r)))
        return self.geometry.regions[cells].reshape(white.shape[:-1])

    def normal_equations(self, clusters: Clusters, change: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Of the map that puts crossings on borders: for equal priors, and as the rows and costs weigh."""
        keys, counts, means, variances, (first, second), misfit = clusters
        move = self.move(change)
        steps = means[second] - means[first]
        lengths = np.linalg.norm(steps, axis=1)
        normals = steps / lengths[:, None]
        # Paths a little to each side show which way the border runs.
        sideways = (np.eye(self.r) - normals[:, :, None] * normals[:, None]) * lengths[:, None, None] / 6
        starts = means[first, None] + np.concatenate([sideways, -sideways], axis=1)
        n_paths = starts.shape[1]
        along = (np.arange(PROBES) + (np.arange(n_paths)[:, None] + 0.5) / n_paths) / PROBES
        regions = self.regions_at(move(starts[:, :, None] + along[..., None] * steps[:, None, None]))
        own, other = ((regions == keys[end, None, None]).mean(axis=2) for end in (first, second))
        borders = (1 + own - other) / 2 * lengths[:, None]
        errors = (variances[first] / counts[first] + variances[second] / counts[second]) / 4
        errors += MISFIT * misfit * (variances[first] + variances[second]) / 2
        errors += (lengths / PROBES) ** 2 / (12 * n_paths)
        precisions = (own + other > 0.75) / (n_paths * errors[:, None])
        places = np.concatenate([np.ones((*starts.shape[:2], 1)), starts + steps[:, None] / 2], axis=2)
        normals = normals @ np.linalg.pinv(move.slopes).T
        design = np.einsum("mpi,gij,mj->mpg", places, self.generators, normals).reshape(-1, self.n_parameters)
        odds = np.log((counts + 2) * self.costs[keys])
        misses = [
            borders - crossing(lengths, variances[first], variances[second], log_odds)[:, None]
            for log_odds in (np.zeros(len(first)), odds[first] - odds[second])
        ]
        weighted = design.T * precisions.ravel()
        return weighted @ design, np.reshape(misses, (2, -1)) @ weighted.T


def _rows_near(z: FloatArray, weights: FloatArray, places: FloatArray, radii: FloatArray) -> FloatArray:
    total = min(weights.sum(), SAMPLED_ROWS)
    rows = np.cumsum(weights[:-1]).searchsorted(np.arange(0.5, total) * (weights.sum() / total))
    return KDTree(z[rows]).query_ball_point(places, radii, return_length=True).astype(float)


def _density(clusters: Clusters, places: FloatArray, radius: float) -> FloatArray:
    """In proportion to the rows that the clusters' Gaussians put in a ball around each place."""
    r = places.shape[1]
    variances = clusters.variances + radius**2 / (r + 2)
    squares = cdist(places, clusters.means, "sqeuclidean")
    return np.exp(-squares / (2 * variances)) @ (clusters.counts / variances ** (r / 2))


def _refuse_idle_rows(frame: _Frame, z: FloatArray, weights: FloatArray, clusters: Clusters) -> None:
    """Where nothing is sent, the rows lie in the middle of the partition, which may be on its borders."""
    middle = frame.inward(frame.geometry.centre)
    distances = np.linalg.norm(clusters.means - middle, axis=1)
    # Idle rows draw the clusters in. One that has most of the rows is there in its own right.
    distances *= 1 + (2 * clusters.counts > weights.sum())
    radius = np.linalg.norm(clusters.means[:, None] - clusters.means[:64], axis=2)
    radius = np.median(np.where(radius > 0, radius, np.inf).min(axis=0)) / 4
    if not np.isfinite(radius):
        return
    around = middle + radius / 2 * np.vstack([np.eye(frame.r), -np.eye(frame.r)])
    if np.ptp(frame.regions_at(around)):
        counts = _rows_near(z, weights, np.vstack([middle, clusters.means[distances > 2 * radius]]), radius)
        # States that overlap all reach into the middle.
        tails = _density(clusters, middle[None], radius)[0] / _density(clusters, clusters.means, radius).max()
        if counts[0] > 10 + counts[1:].max(initial=0) * np.clip(1.5 * tails, 0.5, 1.3):
            raise FitError(IDLE)


def _shows_valleys(z: FloatArray, weights: FloatArray, clusters: Clusters) -> bool:
    """Are there fewer rows between neighbouring clusters than at them? If clearly not, they are lost."""
    ends = clusters.means[clusters.pairs]
    radii = np.linalg.norm(ends[1] - ends[0], axis=1) / 4
    if not len(radii):
        return False
    counts = _rows_near(z, weights, np.vstack([*ends, ends.mean(axis=0)]), np.tile(radii, 3)).reshape(3, -1)
    # On a slope that is no valley, the middle has at least the geometric mean of the ends.
    peaks, valleys = np.sqrt(counts[0] * counts[1]).sum(), counts[2].sum()
    if len(clusters.keys) <= FEW_STATES and weights.sum() >= ROWS_TO_REFUSE:
        # A few states can be told apart with no valleys, if the rows look like their Gaussians.
        first, second, middle = (_density(clusters, at, radii.mean()) for at in (*ends, ends.mean(axis=0)))
        expected = middle.sum() / np.sqrt(first * second).sum()
        resolved = 4 * radii.min() > RESOLVED * np.sqrt(clusters.variances.mean())
        if resolved and contrast(valleys, 1.15 * expected, peaks, 1) < 4:
            return True
    if weights.sum() >= ROWS_TO_REFUSE and contrast(valleys, 0.6, peaks, 1) > 4:
        raise FitError(NO_VALLEYS)
    return valleys <= 0.75 * peaks and contrast(peaks, 1, valleys, 1) > 2
