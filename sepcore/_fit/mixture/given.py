"""A mixture as `mixture_error` and `fit_mixture` take it: four arrays, or a Mixture."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._base.units import Units
from sepcore._model.base import replaced
from sepcore._model.components import Components, as_components
from sepcore._model.mixture import Mixture
from sepcore._model.partition import Partition
from sepcore._model.soft.gaussians import independent_rows


@dataclass(frozen=True)
class Given:
    """The components describe ``basis @ x``, or x itself if there is no basis. Its rows are independent."""

    components: Components
    basis: FloatArray | None = None
    feature_names: tuple[str, ...] | None = None
    feature_range: FloatArray | None = None
    units: Units | None = None

    def from_features(self, p: Partition) -> Partition:
        """`p` as a partition of what the components describe."""
        projections, shape = p.projections, self.components.means.shape
        if p.feature_names and self.feature_names:
            if set(p.feature_names) != set(self.feature_names):
                raise ValueError(
                    f"p has the features {p.feature_names!r:.200}, "
                    f"and the mixture {self.feature_names!r:.200}"
                )
            projections = projections[:, list(map(p.feature_names.index, self.feature_names))]
        d = projections.shape[1]
        if self.basis is None:
            if shape[1] != d:
                raise ValueError(f"means has shape {shape}; expected (q, {d}), one column per feature of p")
            return p if projections is p.projections else replaced(p, projections=projections)
        if self.basis.shape[1] != d:
            raise ValueError(f"the mixture takes {self.basis.shape[1]} features, and p takes {d}")
        kept, mixing = independent_rows(np.vstack([self.basis, projections]))
        if len(kept) > shape[1]:
            raise ValueError(
                f"p.projections[{kept[shape[1]] - shape[1]}] is no combination of the mixture's projections, "
                "so the mixture does not say how rows fall along it"
            )
        return replaced(p, projections=mixing[shape[1] :], feature_names=None, feature_range=None, units=None)

    def to_features(self, p: Partition) -> Partition:
        """The reverse, with projections of length one."""
        memory = {
            "feature_names": self.feature_names,
            "feature_range": self.feature_range,
            "units": self.units,
        }
        if self.basis is None:
            if self.feature_range is None:
                memory["feature_range"] = _usual_range(self.components)
            return replaced(p, **memory)
        projections = p.projections @ self.basis
        lengths = np.hypot.reduce(projections, axis=1, initial=0)
        return replaced(
            p,
            projections=projections / lengths[:, None],
            boundaries=list(map(np.divide, p.boundaries, lengths)),
            margin=p.margin / lengths,
            **memory,
        )


def _usual_range(given: Components) -> FloatArray:
    """Where a million rows would lie: within five standard deviations of the means."""
    kept = given.weights > 0
    reach = 5 * np.sqrt(np.abs(np.diagonal(given.covariances, axis1=1, axis2=2)[kept]))
    return np.column_stack([(given.means[kept] - reach).min(axis=0), (given.means[kept] + reach).max(axis=0)])


def as_given(means: Any, covariances: Any, labels: Any, weights: Any) -> Given:
    if not isinstance(means, Mixture):
        if covariances is None or labels is None:
            missing = "covariances" if covariances is None else "labels"
            raise TypeError(f"{missing} is missing; expected a Mixture, or means, covariances and labels")
        return Given(as_components(means, covariances, labels, weights))
    if not (covariances is None and labels is None and weights is None):
        raise TypeError("a Mixture has its own covariances, labels and weights; pass none beside it")
    m = means
    components = Components(m.means, m.covariances, m.labels, m.weights)
    if m.projections is None:
        return Given(components, None, m.feature_names, m.feature_range, m.units)
    # No row leaves the span of dependent projections, so what the components put outside it is dropped.
    kept, mixing = independent_rows(m.projections)
    inward = np.linalg.pinv(mixing)
    within = replace(components, means=m.means @ inward.T, covariances=inward @ m.covariances @ inward.T)
    return Given(within, m.projections[kept], m.feature_names, m.feature_range, m.units)
