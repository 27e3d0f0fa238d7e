"""What turns a fitted partition and its calibration into probabilities that rank rows well."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit

from sepcore._base.checks import FloatArray
from sepcore._base.one_each import one_weight_each
from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.problem import SEARCHED_ROWS, prepare
from sepcore._fit.common.grids.sample import Sample, canonical, unit
from sepcore._fit.common.inputs import DEFAULT_PROJECTIONS
from sepcore._fit.common.weights import LEAST_COST, as_counts
from sepcore._fit.labelled.clusters.discriminants import Discriminants, log_priors
from sepcore._model.base import class_positions_of, replaced
from sepcore._model.mixture import Mixture
from sepcore._model.partition import Partition

# The logarithm of the largest factor on a label's odds.
SUREST = 14.0


def distinct_rows(X: FloatArray, y: NDArray[Any], sample_weight: Any) -> Sample:
    """A draw of the merged rows that have any weight."""
    weights = as_counts(one_weight_each(sample_weight, "sample_weight", len(X), "row of X"))
    kept = np.flatnonzero(weights)
    present, labels = np.unique(y[kept], return_inverse=True)
    rows = Sample(np.asarray(X[kept], float), labels.astype(np.intc), weights[kept], len(present))
    return canonical(rows, np.random.default_rng(0)).head(2 * SEARCHED_ROWS)


def with_discriminants(p: Partition, rows: Sample) -> Partition:
    """The same rule, with an uncut axis for each discriminant that its projections do not span.

    A direction may tell the classes' odds apart and yet change no decision, as where one class is rare.
    """
    sample, standardiser = prepare(rows)
    model = Discriminants.of(sample, log_priors(sample))
    typical, cutting = model.typical, np.array(p.shape) > 1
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


def label_odds(p: Partition, m: Mixture, rows: Sample, error: float | None) -> float:
    """The factor on the odds of the partition's label that makes it as sure as it is right on held-out rows.

    Gaussians blur a sharp limit. The factor is 1 unless they are unsure beyond two standard errors.
    """
    if error is None:
        return 1.0
    errors = error * len(rows) + 1
    wanted, chance = 1 - errors / len(rows), 2 * np.sqrt(errors) / len(rows)
    shares = np.array(m.predict_proba(rows.points))
    own = np.arange(len(rows)), class_positions_of(p, rows.points)
    labels, shares[own] = shares[own], 0
    logits = np.log(np.maximum(labels, shares.max(axis=1)) / (shares.sum(axis=1) + 1e-300))

    def shortfall(shift: float) -> float:
        return float(wanted - np.average(expit(logits + shift), weights=rows.weights))

    is_unsure = shortfall(0) > chance and shortfall(SUREST) < 0
    return float(np.exp(brentq(shortfall, 0, SUREST))) if is_unsure else 1.0


def with_costs(m: Mixture, costs: FloatArray) -> Mixture:
    """The mixture with each class's prior multiplied by its cost."""
    if not np.ptp(costs):
        return m
    factors = np.maximum(costs / costs.max(), LEAST_COST)[np.searchsorted(m.classes, m.labels)]
    weights = m.weights * factors
    return replaced(m, weights=weights / weights.sum())
