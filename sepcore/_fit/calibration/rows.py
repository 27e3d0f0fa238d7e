"""The rows as `calibrate` sees them: projected, without glitches, merged, and in units of their own size."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray, check_finite
from sepcore._fit.common.gaussians import invertible
from sepcore._fit.common.quantisers import column_steps
from sepcore._fit.common.regions import group_medians
from sepcore._fit.common.remembered import feature_range, within
from sepcore._fit.common.weights import as_counts, independent_counts
from sepcore._model.partition import Partition, cell_classes
from sepcore._model.soft.gaussians import independent_rows

# X is read in pieces of so many numbers. As many, taken evenly, show how finely it was rounded.
PIECE_NUMBERS = 2**20
# No Gaussian is narrower than this share of the typical distance between rows.
LEAST_SPREAD = 1e-7
# The typical distance must lie within this factor of 1, and rows beyond so many of them are moved in.
LARGEST_UNIT, FARTHEST = 1e120, 1e50
# A projection with at most so many values, as of flags, would let a Gaussian collapse on to one of them.
FEW_VALUES = 16
# There, and between codes that the noise never crosses, this share of the variance at stake is the least.
LEAST_SHARE = 0.01
# No row leaves the span of dependent projections. This share of a variance there lets covariances invert.
OUTSIDE_SPAN = 1e-4


class Rows(NamedTuple):
    z: FloatArray  # (n, r)
    weights: FloatArray  # in proportion to those given, and adding up to the number of independent rows
    labels: np.ndarray
    cells: np.ndarray

    def take(self, which: np.ndarray) -> Rows:
        return Rows(*(part[which] for part in self))


class Reading(NamedTuple):
    z: FloatArray  # along every projection
    cells: np.ndarray
    steps: FloatArray  # to which each feature was rounded
    feature_range: FloatArray


def read(p: Partition, source: Any, weights: FloatArray, labels: np.ndarray | None) -> Reading:
    n_rows, d = source.shape
    z, cells, sample, ranges = np.empty((n_rows, len(p.shape))), np.empty(n_rows, np.intp), [], []
    piece = max(PIECE_NUMBERS // d, 1)
    for start in range(0, n_rows, piece):
        rows = slice(start, min(start + piece, n_rows))
        block = np.ascontiguousarray(source.read(start, rows.stop), np.float64)
        check_finite(block, "X", start, columns=p.feature_names)
        with np.errstate(over="ignore", invalid="ignore"):
            z[rows], cells[rows] = np.nan_to_num(block @ p.projections.T), p.assign(block)
        if weights[rows].any():
            weighted = np.column_stack([block, weights[rows]])[weights[rows] > 0]
            sample.append(weighted[:: -(-n_rows // piece)].copy())
            ranges.append(feature_range(block, weights[rows], None if labels is None else labels[rows]))
    ranges += [] if p.feature_range is None else [p.feature_range]
    seen, ends = np.concatenate(sample), np.array(ranges)
    steps = column_steps(seen[:, :-1], seen[:, -1])
    return Reading(z, cells, steps, np.column_stack([ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)]))


class Frame:
    """The coordinates of the fit: the independent projections, centred, in units of their typical size."""

    def __init__(self, p: Partition, reading: Reading, weights: FloatArray, labels: np.ndarray) -> None:
        self.kept, self.mixing = independent_rows(p.projections)
        self.onto_span = self.mixing @ np.linalg.pinv(self.mixing)
        rows = Rows(reading.z[:, self.kept], as_counts(weights), labels, reading.cells).take(weights > 0)
        ordinary = within(rows.z, feature_range(rows.z))
        # A class that lies far out as a whole is no glitch.
        ordinary |= np.bincount(rows.labels, ordinary)[rows.labels] == 0
        rows = rows.take(ordinary)
        self.origin = np.median(rows.z, axis=0)
        distances, self.units = np.abs(rows.z - self.origin), np.zeros(len(self.kept))
        # Values that differ only in their last bits have no spread.
        for at, is_apart in enumerate((distances > 1e-14 * np.abs(self.origin)).T):
            if is_apart.any():
                self.units[at] = np.quantile(distances[is_apart, at], 0.6, method="lower")
        if not self.units.all():
            self.units = np.where(self.units > 0, self.units, _distances_to_cuts(p, self.kept, self.origin))
        if not ((self.units > 1 / LARGEST_UNIT) & (self.units < LARGEST_UNIT)).all():
            raise ValueError("X is too large or too small for float64 to hold its variance; rescale it")
        evidence = independent_counts(rows.z, rows.weights, rows.labels).sum()
        weights = rows.weights * (evidence / rows.weights.sum())
        self.rows = rows._replace(z=self.inward(rows.z), weights=weights)
        self.floor = self._floor(p.projections[self.kept] * reading.steps / self.units[:, None])

    def _floor(self, rounding: FloatArray) -> FloatArray:
        """No Gaussian may be narrower than this: the variance of rounding, if the rows show as much."""
        z, weights, labels, _ = self.rows
        offsets = (z - group_medians(z, labels)[labels]).clip(-10, 10)
        shown, floor = weights @ offsets**2 / weights.sum(), rounding @ rounding.T / 12
        scales = np.sqrt((shown / (np.diagonal(floor) + 1e-300)).clip(LEAST_SHARE, 1))
        floor *= scales[:, None] * scales
        few = [len(np.unique(column[:: len(z) // 4096 + 1])) <= min(FEW_VALUES, len(z) / 4) for column in z.T]
        least = LEAST_SPREAD**2 + LEAST_SPREAD * np.diagonal(floor) + LEAST_SHARE * shown * few
        return floor + np.diag(least)

    def inward(self, z: FloatArray) -> FloatArray:
        """From the independent projections."""
        return np.clip(z - self.origin, -FARTHEST * self.units, FARTHEST * self.units) / self.units

    def means_outward(self, means: FloatArray) -> FloatArray:
        return (means * self.units + self.origin) @ self.mixing.T

    def classes_at(self, p: Partition, means: FloatArray) -> np.ndarray:
        """The positions of the classes that the partition gives to these places."""
        along = zip(p.boundaries, self.means_outward(means).T, strict=True)
        return cell_classes(p)[
            np.ravel_multi_index([edges[1:-1].searchsorted(z) for edges, z in along], p.shape)
        ]

    def covariances_outward(self, covariances: FloatArray) -> FloatArray:
        outward, shared = self.mixing * self.units, (covariances == covariances[0]).all()
        found = outward @ (covariances[:1] if shared else covariances) @ outward.T
        if len(self.kept) < len(outward):
            typical = np.median(np.trace(found, axis1=1, axis2=2))
            found = found + OUTSIDE_SPAN * typical * (np.eye(len(outward)) - self.onto_span)
        return np.broadcast_to(invertible(found), (len(covariances), *found.shape[1:]))


def _distances_to_cuts(p: Partition, axes: list[int], origin: FloatArray) -> FloatArray:
    """The only scale there is along a projection that does not vary."""
    farthest = [np.abs(p.boundaries[axis][1:-1] - origin[at]).max(initial=0) for at, axis in enumerate(axes)]
    return np.maximum(np.maximum(farthest, p.margin[axes]), 1e-6 * np.abs(origin))
