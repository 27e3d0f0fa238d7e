"""Where the classes would lie without noise, guessed from their means: in levels, or on a ring.

Means that line up share their rows. Five rows place one mean poorly, and a whole line of means well.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from sepcore._fit.common.grids.problem import FALSE_ALARMS
from sepcore._fit.common.grids.sample import Sample, group_means, unit
from sepcore._fit.labelled.clusters.discriminants import LEAST_SIGNAL
from sepcore._fit.labelled.clusters.nearest import bordering_pairs, facing_pairs

# Steps between neighbours within this cosine run along one axis.
ALIGNED = 0.94
# Neighbours face each other clearly; the diagonals of a square, at best, only just.
CLEARANCE = 0.01
# Means closer than this share of a step are on one level; those further from their place are off a ring.
SAME_PLACE = 0.35
# Levels explain the means only if these fill this share of their cells.
LEAST_FILLED = 0.7


@dataclass(frozen=True)
class Layout:
    points: np.ndarray  # one for each class
    pairs: np.ndarray  # of classes that need a border
    levels: np.ndarray | None = None  # each class's level on each axis, if they lie in levels

    def fits(self, held_out: Sample) -> bool:
        """Do the class means of rows, which a map has taken near the points, lie there but for chance?"""
        means = group_means(held_out.labels, held_out.n_classes, held_out.weights, held_out.points)
        misfit = held_out.class_weights @ ((means - self.points) ** 2).sum(axis=1)
        squares = held_out.weights @ ((held_out.points - means[held_out.labels]) ** 2).sum(axis=1)
        noise = squares / max(held_out.total - len(means), 1) / means.shape[1]
        return bool(misfit <= chdtri(means.size, FALSE_ALARMS) * noise + 1e-12)

    def as_found(self, held_out: Sample) -> Layout:
        """With each level moved to the mean of its rows, which a map has taken near the points."""
        assert self.levels is not None
        places = [
            group_means(level[held_out.labels], level.max() + 1, held_out.weights, z[:, None])[level]
            for level, z in zip(self.levels.T, held_out.points.T, strict=True)
        ]
        return Layout(np.hstack(places), self.pairs, self.levels)


def regular_layouts(means: np.ndarray) -> Iterator[Layout]:
    """Even layouts that the means resemble, in their first discriminant, their first two, and so on."""
    means = means[:, : np.count_nonzero(means.var(axis=0) > LEAST_SIGNAL)]
    for rank in range(1, min(means.shape[1], int(np.log2(len(means) / LEAST_FILLED))) + 1):
        layout = (rank == 2 and len(means) > 4 and _ring(means[:, :2])) or _levels(means[:, :rank])
        if layout and (rank > 1 or _is_thin(means)):
            yield layout


def _is_thin(means: np.ndarray) -> bool:
    """Do most steps between the means run along the first direction? It might part them by a fluke."""
    steps = np.diff(means[np.argsort(means[:, 0])], axis=0)
    return bool(np.median(steps[:, 0] / 2) ** 2 > LEAST_SIGNAL and np.median(unit(steps)[:, 0]) > ALIGNED)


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


def _ring(means: np.ndarray) -> Layout | None:
    """Equal steps round an ellipse, as in phase modulation."""
    round_ = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0] @ [1, 1j]
    turns = np.exp(2j * np.pi * np.argsort(np.argsort(np.angle(round_))) / len(means))
    gain = np.vdot(turns, round_) / len(means)
    if np.abs(round_ - gain * turns).max() > SAME_PLACE * abs(gain) * 2 * np.sin(np.pi / len(means)):
        return None
    points = np.column_stack([turns.real, turns.imag])
    return Layout(points, bordering_pairs(points))
