"""What turns a fitted partition and its calibration into probabilities that rank rows well."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._base.one_each import one_weight_each
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.problem import SEARCHED_ROWS, prepare
from sepcore._fit.common.grids.sample import Sample, canonical, unit
from sepcore._fit.common.inputs import DEFAULT_PROJECTIONS
from sepcore._fit.common.weights import LEAST_COST, as_counts
from sepcore._fit.labelled.clusters.discriminants import Discriminants, log_priors, typical_rows
from sepcore._model.base import replaced
from sepcore._model.mixture import Mixture
from sepcore._model.partition import Partition


def with_discriminants(p: Partition, X: FloatArray, y: NDArray[Any], sample_weight: Any) -> Partition:
    """The same rule, with an uncut axis for each discriminant that its projections do not span.

    A direction may tell the classes' odds apart and yet change no decision, as where one class is rare.
    """
    weights = as_counts(one_weight_each(sample_weight, "sample_weight", len(X), "row of X"))
    kept = np.flatnonzero(weights)
    present, labels = np.unique(y[kept], return_inverse=True)
    rows = Sample(np.asarray(X[kept], float), labels.astype(np.intc), weights[kept], len(present))
    sample, standardiser = prepare(canonical(rows, np.random.default_rng(0)).head(2 * SEARCHED_ROWS))
    typical = typical_rows(sample)
    model = Discriminants.of(typical, log_priors(sample))
    cutting = np.array(p.shape) > 1
    spanned = typical.points @ unit(p.projections[cutting] * np.nan_to_num(standardiser.spread, posinf=0)).T
    added = []
    for direction in model.matrix.T[: DEFAULT_PROJECTIONS - np.count_nonzero(cutting)]:
        z = typical.points @ direction
        known = np.column_stack([spanned, np.ones(len(z))])
        # The noise along a discriminant has a variance of 1.
        if np.var(z - known @ np.linalg.lstsq(known, z, rcond=None)[0]) > 0.01 * min(z.var(), 1):
            added.append(direction)
            spanned = np.column_stack([spanned, z])
    if not added:
        return p
    boundaries = [b for b, cut in zip(p.boundaries, cutting, strict=True) if cut]
    boundaries += [np.array([-np.inf, np.inf])] * len(added)
    return replaced(
        p,
        projections=np.vstack(
            [p.projections[cutting], standardiser.restore(Grid.uncut(np.array(added))).directions]
        ),
        boundaries=boundaries,
        labels=p.labels.reshape([len(ends) - 1 for ends in boundaries]),
        margin=np.append(p.margin[cutting], np.ones(len(added))),
    )


def with_costs(m: Mixture, costs: FloatArray) -> Mixture:
    """The mixture with each class's prior multiplied by its cost."""
    if not np.ptp(costs):
        return m
    factors = np.maximum(costs / costs.max(), LEAST_COST)[np.searchsorted(m.classes, m.labels)]
    weights = m.weights * factors
    return replaced(m, weights=weights / weights.sum())
