"""The probability that a partition mislabels a draw from a Gaussian mixture."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepcore._base.checks import FloatArray
from sepcore._base.labels import check_comparable
from sepcore._base.pickles import public
from sepcore._fit.common.progress import still_working
from sepcore._fit.mixture.given import as_given
from sepcore._fit.mixture.integrals import correlated_mass, interval_masses
from sepcore._kernels.mode import in_default_mode
from sepcore._model.mixture import Mixture
from sepcore._model.network import Network, partition_of
from sepcore._model.partition import Partition

# A correlation this small changes even a probability of 1e-15 by under one part in 1e7.
UNCORRELATED = 1e-9
# No float64 is as small as the mass beyond this many standard deviations.
UNDERFLOW = 39.0


@public()
@dataclass(frozen=True)
class MixtureError:
    """What `mixture_error` computed.

    Attributes
    ----------
    error : float
        The probability that the partition gives a draw the wrong label.
    outside_support : float
        The probability that a draw lies outside the support, where the theorems do not apply.
    """

    error: float
    outside_support: float


@in_default_mode
def mixture_error(
    p: Partition | Network,
    means: Mixture | ArrayLike,
    covariances: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> MixtureError:
    """Compute a partition's error rate on a labelled Gaussian mixture.

    The relative error is under 1e-6, down to rates of 1e-15, wherever a component's projections are
    independent or span at most two dimensions; so always for one or two projections. Otherwise seeded
    quasi-Monte Carlo gives about three digits, and two for very small rates.

    Parameters
    ----------
    p : Partition or Network
        A network classifies with its partition.
    means : Mixture, or array_like of shape (q, d)
        A `Mixture` stands for all four arguments. If it has projections, those of `p` must be combinations
        of them.
    covariances, labels, weights
        As for `Mixture`. Covariances may be singular.

    Returns
    -------
    MixtureError
        With `error` and `outside_support`.

    Examples
    --------
    Two levels, each three standard deviations from the cut:

    >>> import numpy as np, sepcore
    >>> p = sepcore.Partition([1.0], [-np.inf, 0, np.inf], ["low", "high"], margin=0.5)
    >>> round(sepcore.mixture_error(p, [-3, 3], [1, 1], ["low", "high"]).error, 9)
    0.001349898
    """
    given = as_given(means, covariances, labels, weights)
    partition, mixture = given.from_features(partition_of(p, "p")), given.components
    check_comparable(mixture.labels, "labels", partition.classes)
    totals = np.zeros(2)
    for at in np.flatnonzero(mixture.weights):
        projected = Projected(partition, mixture.means[at], mixture.covariances[at])
        totals += mixture.weights[at] * np.array([projected.error(mixture.labels[at]), projected.outside()])
    return MixtureError(*np.minimum(totals, 1).tolist())


class Projected:
    """One Gaussian, seen along the projections of a partition."""

    def __init__(self, partition: Partition, mean: FloatArray, covariance: FloatArray) -> None:
        self.partition, self.mean = partition, mean
        projections = partition.projections
        covariances = projections @ covariance @ projections.T
        rounding = 2.0**-52 * np.einsum(
            "ij,ij->i", np.abs(projections) @ np.abs(covariance), np.abs(projections)
        )
        varies = np.diagonal(covariances) > rounding
        self.varying, self.constant = np.flatnonzero(varies).tolist(), np.flatnonzero(~varies).tolist()
        self.centres = projections[varies] @ mean
        self.spreads = np.sqrt(np.diagonal(covariances)[varies])
        self.correlations = covariances[np.ix_(varies, varies)] / self.spreads / self.spreads[:, None]
        self.independent = (np.abs(self.correlations - np.eye(len(self.spreads))) < UNCORRELATED).all()

    def error(self, label: Any) -> float:
        still_working()
        place: list[Any] = [slice(None)] * len(self.partition.shape)
        for axis in self.constant:
            place[axis] = self._alone(axis).assign([self.mean])[0]
        labels = self.partition.labels[(*place, ...)]
        edges = [
            self._standard(at, self.partition.boundaries[axis][1:-1]) for at, axis in enumerate(self.varying)
        ]
        if not self.independent:
            wrong = labels != label
            return correlated_mass(edges, self.correlations, lambda cells: wrong[tuple(cells)])
        windows = [slice(*np.searchsorted(axis, [-UNDERFLOW, UNDERFLOW])) for axis in edges]
        mass = np.asarray(labels[tuple(slice(near.start, near.stop + 1) for near in windows)] != label)
        for along, near in zip(edges[::-1], windows[::-1], strict=True):
            mass = mass @ interval_masses(along[near])
        return float(mass)

    def outside(self) -> float:
        if not all(self._alone(axis).contains([self.mean])[0] for axis in self.constant):
            return 1.0
        # Between these edges, the intervals with an odd number are the support.
        edges = [
            self._standard(at, self.partition.boundaries[axis], self.partition.margin[axis])
            for at, axis in enumerate(self.varying)
        ]
        if not self.independent:
            return correlated_mass(
                edges, self.correlations, lambda cells: reduce(np.bitwise_and, cells) % 2 == 0
            )
        outside = 0.0
        for along in edges:
            outside += (1 - outside) * interval_masses(along)[::2].sum()
        return outside

    def _standard(self, at: int, boundaries: FloatArray, margin: float = 0.0) -> FloatArray:
        """In standard deviations from the mean: the boundaries, or with a margin the ends of the support."""
        edges = boundaries - self.centres[at]
        if margin:
            edges = np.column_stack([edges[:-1] + margin, edges[1:] - margin]).ravel()
        with np.errstate(over="ignore"):
            return edges / self.spreads[at]

    def _alone(self, axis: int) -> Partition:
        """One axis as a partition of its own, whose exact kernel places a mean that does not vary."""
        whole = self.partition
        labels = np.zeros(whole.shape[axis], bool)
        return Partition(whole.projections[axis], whole.boundaries[axis], labels, whole.margin[axis])
