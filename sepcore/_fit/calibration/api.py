"""`calibrate`: project the rows, group them, fit Gaussians to each group, and place the absent classes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepcore._base.checks import FloatArray, check_finite
from sepcore._base.limits import check_limit
from sepcore._fit.calibration.blobs import Blobs, fit_blobs
from sepcore._fit.calibration.cells import Indices, cell_centres, groups_of, regions_of, split_by
from sepcore._fit.calibration.cores import STRONG_EVIDENCE, Cores, fit_cores
from sepcore._fit.common.blas import one_blas_thread
from sepcore._fit.common.inputs import MAX_FIT_CLASSES
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import rows_for
from sepcore._model.counting import TrueLabels
from sepcore._model.mixture import Mixture
from sepcore._model.network import Network, partition_of
from sepcore._model.partition import Partition, cell_classes
from sepcore._model.soft.gaussians import independent_rows
from sepcore._runner.rows import Rows

# X is read in pieces of so many numbers. As many, taken evenly, show how finely it was rounded.
PIECE_NUMBERS = 2**20
# No Gaussian is narrower than this share of the typical distance between rows.
LEAST_SPREAD = 1e-7
# The typical distance must lie within this factor of 1, and rows beyond so many of them are moved in.
LARGEST_UNIT, FARTHEST = 1e120, 1e20
# A class with no rows counts as this much of one.
ABSENT_ROWS = 0.5
# By chance, a group of Gaussian rows gains under so many nats on average, with a standard deviation under 1.
CHANCE_GAIN = 0.3
# A group may borrow from so many of the nearest others.
NEIGHBOURS = 24
# No row leaves the span of dependent projections. This share of a variance there lets covariances invert.
OUTSIDE_SPAN = 1e-4


@one_blas_thread()
@in_default_mode
def calibrate(p: Partition | Network, X: Any, y: ArrayLike | None = None) -> Mixture:
    """Fit the noise around a partition's classes, so that decisions come with probabilities.

    Each class gets one Gaussian, and more where the rows call for them: for heavy tails, for separate
    regions, or for rows that lie in another class's cluster, as decayed shots do.

    Parameters
    ----------
    p : Partition or Network
    X : array_like of shape (N, d)
        As for `Partition.assign`.
    y : array_like of shape (N,), optional
        The true labels, each among ``p.classes``. Without them each row takes the label that `p` gives it.
        That hides the errors of `p`, so the probabilities are too sure where classes overlap.

    Returns
    -------
    Mixture
        On the projections of `p`, with its classes and feature names. The weights are the classes' shares
        of the rows. A class with no rows is placed in its cells, with the others' noise.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=4000)
    >>> X = y + rng.normal(scale=0.25, size=4000)
    >>> m = calibrate(Partition([1.0], [-np.inf, 0.5, np.inf], [0, 1], margin=0.1), X, y)
    >>> m.predict_proba([0.2, 0.5]).round(1).tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    p = partition_of(p, "p")
    check_limit(len(p.classes), MAX_FIT_CLASSES, "classes to calibrate")
    z, cells, steps = _read(p, rows_for(p, X))
    labels = cell_classes(p)[cells] if y is None else TrueLabels(y, p.classes, len(z)).positions(0, len(z))

    frame = _Frame(p, z, steps)
    inward = frame.inward(z)
    groups = groups_of(p, inward, cells, labels, frame.floor)
    points = [inward[rows] for rows in groups]
    cores = fit_cores(points, frame.floor)
    parts = _fit_groups(points, cores, frame.floor)

    counts = np.concatenate([part.weights * len(rows) for part, rows in zip(parts, groups, strict=True)])
    classes = np.repeat([labels[rows[0]] for rows in groups], [len(part.weights) for part in parts])
    means = frame.means_outward(np.concatenate([part.means for part in parts]))
    absent, centres, shares = _stand_ins(p, z, cells, labels, means[counts.argmax()], frame.onto_span)
    covariances = [*(part.covariances for part in parts), np.tile(cores.pooled, (len(absent), 1, 1))]
    return Mixture(
        np.concatenate([means, centres @ frame.onto_span]),
        frame.covariances_outward(np.concatenate(covariances)),
        p.classes[np.concatenate([classes, absent])],
        np.concatenate([counts, ABSENT_ROWS * shares]),
        projections=p.projections,
        feature_names=p.feature_names,
    )


class _Frame:
    """The coordinates of the fit: the independent projections, centred, in units of their typical size."""

    def __init__(self, p: Partition, z: FloatArray, steps: FloatArray) -> None:
        self.kept, self.mixing = independent_rows(p.projections)
        self.onto_span = self.mixing @ np.linalg.pinv(self.mixing)
        self.origin = np.median(z[:, self.kept], axis=0)
        units = np.quantile(np.abs(z[:, self.kept] - self.origin), 0.75, axis=0, method="lower")
        # Values that differ only in their last bits have no spread.
        self.units = np.where(units > 1e-14 * np.abs(self.origin), units, p.margin[self.kept])
        if not ((self.units > 1 / LARGEST_UNIT) & (self.units < LARGEST_UNIT)).all():
            raise ValueError("X is too large or too small for float64 to hold its variance; rescale it")
        rounding = p.projections[self.kept] * steps / self.units[:, None]
        # No Gaussian may be narrower than this: the variance of rounding, and a little to keep it invertible.
        self.floor = rounding @ rounding.T / 12
        self.floor += np.diag(LEAST_SPREAD**2 + LEAST_SPREAD * np.diagonal(self.floor))

    def inward(self, z: FloatArray) -> FloatArray:
        return (
            np.clip(z[:, self.kept] - self.origin, -FARTHEST * self.units, FARTHEST * self.units) / self.units
        )

    def means_outward(self, means: FloatArray) -> FloatArray:
        return (means * self.units + self.origin) @ self.mixing.T

    def covariances_outward(self, covariances: FloatArray) -> FloatArray:
        outward = self.mixing * self.units
        covariances = outward @ covariances @ outward.T
        if len(self.kept) == len(outward):
            return covariances
        typical = np.median(np.trace(covariances, axis1=1, axis2=2))
        return covariances + OUTSIDE_SPAN * typical * (np.eye(len(outward)) - self.onto_span)


def _read(p: Partition, rows: Rows) -> tuple[FloatArray, Indices, FloatArray]:
    """Each row's projections and cell, and the step to which each feature was rounded."""
    n_rows, d = rows.shape
    if not n_rows:
        raise ValueError(f"X has shape {rows.shape}; expected at least one row")
    z, cells, sample = np.empty((n_rows, len(p.shape))), np.empty(n_rows, np.intp), []
    piece = max(PIECE_NUMBERS // d, 1)
    for start in range(0, n_rows, piece):
        block = np.ascontiguousarray(rows.read(start, min(start + piece, n_rows)), np.float64)
        check_finite(block, "X", start)
        z[start : start + piece], cells[start : start + piece] = block @ p.projections.T, p.assign(block)
        sample.append(block[:: -(-n_rows // piece)].copy())
    return z, cells, _steps(np.concatenate(sample), max(p.shape))


def _steps(sample: FloatArray, n_levels: int) -> FloatArray:
    """The least gap between a feature's values, if they repeat and are more than just the levels."""
    gaps = np.diff(np.sort(sample, axis=0), axis=0)
    n_distinct = 1 + np.count_nonzero(gaps, axis=0)
    repeat = (n_levels < n_distinct) & (n_distinct < len(sample) / 2)
    least = gaps.min(axis=0, initial=np.inf, where=gaps > 0)
    return np.where(repeat, least, (sample == np.round(sample)).all(axis=0))


def _fit_groups(points: list[FloatArray], cores: Cores, floor: FloatArray) -> list[Blobs]:
    """The cores alone, unless the groups together show beyond chance that the noise is not Gaussian."""
    parts, gains = zip(*(_fit_group(rows, at, cores, floor) for at, rows in enumerate(points)), strict=True)
    if sum(gains) > CHANCE_GAIN * len(gains) + 3 * np.sqrt(len(gains)) + STRONG_EVIDENCE:
        return list(parts)
    return [
        Blobs(np.ones(1), *core, 1)
        for core in zip(cores.means[:, None], cores.covariances[:, None], strict=True)
    ]


def _fit_group(points: FloatArray, at: int, cores: Cores, floor: FloatArray) -> tuple[Blobs, float]:
    """The group's Gaussians, fitted in coordinates that make its core the standard normal."""
    mean, root = cores.means[at], np.linalg.cholesky(cores.covariances[at])
    inverse = np.linalg.inv(root)
    offsets = (cores.means - mean) @ inverse.T
    near = np.argsort((offsets**2).sum(axis=1))[: NEIGHBOURS + 1]
    near = near[near != at]
    others = Blobs(np.ones(len(near)), offsets[near], inverse @ cores.covariances[near] @ inverse.T, 0)
    blobs, gain = fit_blobs((points - mean) @ inverse.T, others, inverse @ floor @ inverse.T)
    means, covariances = mean + blobs.means @ root.T, root @ blobs.covariances @ root.T
    return blobs._replace(means=means, covariances=covariances), gain


def _stand_ins(
    p: Partition, z: FloatArray, cells: Indices, labels: Indices, elsewhere: FloatArray, onto_span: FloatArray
) -> tuple[Indices, FloatArray, FloatArray]:
    """Components for the classes with no rows: their classes, their means, and their shares of a class."""
    absent, owners = np.setdiff1d(np.arange(len(p.classes)), labels), cell_classes(p)
    empty = np.flatnonzero(np.isin(owners, absent))
    homeless = np.setdiff1d(absent, owners)
    classes, means = homeless.tolist(), [elsewhere] * len(homeless)
    if len(empty):
        centres = cell_centres(p, z, cells, empty)
        # With dependent projections no row can reach some cells, whose labels then say nothing.
        places = zip((centres @ onto_span).T, p.boundaries, np.unravel_index(empty, p.shape), strict=True)
        reached = np.all(
            [cuts[1:-1].searchsorted(along, "right") == at for along, cuts, at in places], axis=0
        )
        kept = reached | ~np.isin(owners[empty], owners[empty[reached]])
        empty, centres = empty[kept], centres[kept]
        for region in split_by(regions_of(p)[empty]):
            classes.append(owners[empty[region[0]]])
            means.append(centres[region].mean(axis=0))
    positions = np.array(classes, np.intp)
    return positions, np.reshape(means, (-1, z.shape[1])), 1 / np.bincount(positions)[positions]
