"""Where the classes would lie without noise, guessed from their means: in levels, or on a ring.

Means that line up share their rows. Five rows place one mean poorly, and a whole line of means well.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sepcore._fit.common.grids.sample import Sample, group_means, unit
from sepcore._fit.labelled.clusters.nearest import bordering_pairs, facing_pairs
from sepcore._fit.labelled.clusters.regression import Ridge

# A direction counts if the means vary along it by this share of the variance within a class.
LEAST_SIGNAL = 0.5
# The noise is taken to be at least this share of the rows' variance, so that clean rows have some.
LEAST_NOISE = 1e-4
# Steps between neighbours within this cosine run along one axis.
ALIGNED = 0.94
# Neighbours face each other clearly; the diagonals of a square, at best, only just.
CLEARANCE = 0.01
# Means closer than this share of a step are on one level; those further from their place are off a ring.
SAME_PLACE = 0.35
# Levels explain the means only if these fill this share of their cells.
LEAST_FILLED = 0.6
# A full rectangle is sought at this many angles, and the means may stray from it by this share of a step.
N_ANGLES, STRAYING = 90, 0.25


@dataclass(frozen=True)
class Layout:
    points: np.ndarray  # one for each class
    pairs: np.ndarray  # of classes that need a border
    levels: np.ndarray | None = None  # each class's level on each axis, if they lie in levels

    def as_found(self, held_out: Sample) -> Layout:
        """With each level moved to the mean of its rows, which a map has taken near the points."""
        assert self.levels is not None
        places = [
            group_means(level[held_out.labels], level.max() + 1, held_out.weights, z[:, None])[level]
            for level, z in zip(self.levels.T, held_out.points.T, strict=True)
        ]
        return Layout(np.hstack(places), self.pairs, self.levels)


def discriminant_means(sample: Sample, ridge: Ridge, most: int) -> np.ndarray:
    """The class means along up to `most` directions that part them, best first, in units of the noise."""
    # With few rows for each feature, the faintest principal axes would part any labels.
    damping = 0.01 * (sample.n_features / len(sample)) ** 2 * ridge.variances.mean()
    damping *= len(sample) > sample.n_classes
    means = group_means(sample.labels, sample.n_classes, sample.weights, ridge.scores)
    scales = 1 / np.sqrt(ridge.variances + damping)
    roots = np.sqrt(sample.class_weights / sample.total)[:, None]
    directions = (np.linalg.svd(roots * means * scales, full_matrices=False)[2][:most] * scales).T
    scores, means = ridge.scores @ directions, means @ directions
    noise = ridge.shares @ (scores - means[sample.labels]) ** 2 + LEAST_NOISE * ridge.shares @ scores**2
    means /= np.sqrt(noise)
    return means[:, means.var(axis=0) > LEAST_SIGNAL]


def regular_layouts(means: np.ndarray) -> Iterator[Layout]:
    """Evenly spaced layouts that the means resemble, in their first dimension, their first two, and so on."""
    for rank in range(1, means.shape[1] + 1):
        layout = _levels(means[:, :rank])
        if rank == 2 and len(means) > 4:
            layout = _ring(means[:, :2]) or layout or _rows_and_columns(means)
        if layout:
            yield layout


def _levels(means: np.ndarray) -> Layout | None:
    """A class at each crossing of a few levels on each axis, as in amplitude modulation."""
    pairs = facing_pairs(means, CLEARANCE)
    steps = means[pairs[:, 1]] - means[pairs[:, 0]]
    basis = _commonest_steps(steps)
    if basis is None:
        return None
    cells = np.empty(means.shape)
    for level, z in zip(cells.T, (means @ np.linalg.inv(basis)).T, strict=True):
        order = np.argsort(z)
        level[order] = np.cumsum(np.diff(z[order], prepend=z.min()) > (SAME_PLACE if len(basis) > 1 else 0))
    sizes = cells.max(axis=0) + 1
    if len(np.unique(cells, axis=0)) < len(means) or len(means) <= LEAST_FILLED * sizes.prod() or 1 in sizes:
        return None
    # One more mean than dimensions fits any grid.
    return _on_levels(cells) if len(basis) == 1 or len(means) > len(basis) + 1 else None


def _on_levels(cells: np.ndarray) -> Layout:
    pairs = facing_pairs(cells)
    along_one_axis = np.count_nonzero(cells[pairs[:, 0]] - cells[pairs[:, 1]], axis=1) == 1
    return Layout(cells, pairs[along_one_axis], levels=cells.astype(int))


def _commonest_steps(steps: np.ndarray) -> np.ndarray | None:
    """A typical step along each of the commonest independent directions, if there are enough."""
    basis = np.empty((0, steps.shape[1]))
    while len(basis) < steps.shape[1]:
        if not len(steps):
            return None
        normals = unit(steps)
        cosines = normals[:: 1 + len(steps) // 256] @ normals.T
        cosines = cosines[(np.abs(cosines) > ALIGNED).sum(axis=1).argmax()]
        for _ in range(2):
            aligned = np.abs(cosines) > ALIGNED
            direction = unit(np.sign(cosines[aligned]) @ steps[aligned])
            cosines = normals @ direction
        basis = np.vstack([basis, direction * np.median(np.abs(steps[aligned] @ direction))])
        steps = steps[np.linalg.norm(normals @ np.linalg.qr(basis.T)[0], axis=1) < ALIGNED]
    return basis


def _rows_and_columns(means: np.ndarray) -> Layout | None:
    """A full rectangle of even levels, found by counting, where the means stray too far to show gaps."""
    white = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0]
    turns = np.exp(1j * np.linspace(0, np.pi, N_ANGLES, endpoint=False))
    turned = np.outer(turns, (means[:, :2] / means[:, :2].std(axis=0)) @ [1, 1j])
    best, least = None, STRAYING**2
    for n_rows in (size for size in range(3, math.isqrt(len(means)) + 1) if len(means) % size == 0):
        rows = np.argsort(np.argsort(turned.real)) * n_rows // len(means)
        columns = np.argsort(np.lexsort((turned.imag, rows))) % (len(means) // n_rows)
        cells = np.stack([rows, columns], axis=2).astype(float)
        centred = cells - cells.mean(axis=1, keepdims=True)
        misfits = ((centred - white @ (white.T @ centred)) ** 2).mean(axis=(1, 2))
        if misfits.min() < least:
            best, least = cells[misfits.argmin()], misfits.min()
    return None if best is None else _on_levels(best)


def _ring(means: np.ndarray) -> Layout | None:
    """Equal steps round an ellipse, as in phase modulation."""
    round_ = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0] @ [1, 1j]
    turns = np.exp(2j * np.pi * np.argsort(np.argsort(np.angle(round_))) / len(means))
    gain = np.vdot(turns, round_) / len(means)
    if np.abs(round_ - gain * turns).max() > SAME_PLACE * abs(gain) * 2 * np.sin(np.pi / len(means)):
        return None
    points = np.column_stack([turns.real, turns.imag])
    return Layout(points, bordering_pairs(points))
