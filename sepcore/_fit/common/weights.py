"""A weight says two things, which a fit keeps apart: how often a row was seen, and what its error costs.

Only counts are evidence. Otherwise one heavy row, or its copies, would be proof enough for a cell. A row of
weight 0 is no row: it adds no class, no range and no evidence.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.common.grids.sample import CLASHES, Sample, clashing_share, row_keys
from sepcore._fit.common.quantisers import distinct_values, steps_between, without_rounding

# Rows may repeat by themselves if there are only so many, or if they fill this share of a lattice.
FEW_VALUES, CROWDED = 64, 1 / 16
# Random rows that fill this share of a lattice would often coincide. So equal counts there are replicates.
DESIGNED = 1 / 2
# The counts of fewer rows, besides the first of each class, may have a common factor by chance.
ROWS_TO_SEE_A_FACTOR = 7
# A feature with so few values is discrete.
MOST_LEVELS = 16
# Counts above this are no longer exact once they are added up, and are taken for proportions.
MOST_COUNTED = 2**40
# Beside the costliest class. A class that costs nothing still gets the cells that no other wants.
LEAST_COST = 1e-12


def unit_weight(weights: FloatArray) -> float | None:
    """The weight of one row if the weights are counts: 1, or else the lightest, if that makes all whole."""
    if (weights == 1).all():
        return 1.0
    for unit in (1.0, float(weights.min(where=weights > 0, initial=np.inf))):
        with np.errstate(over="ignore", invalid="ignore"):
            if _are_whole(weights / unit) and weights.sum() / unit < MOST_COUNTED:
                return unit
    return None


def as_counts(weights: FloatArray) -> FloatArray:
    """Weights as numbers of rows. If they give only proportions, the average row that has any counts once."""
    unit = unit_weight(weights)
    return weights / weights[weights > 0].mean() if unit is None else np.rint(weights / unit)


def independent_counts(
    points: FloatArray, weights: FloatArray, labels: np.ndarray | None = None
) -> FloatArray:
    """How many independent observations each row stands for.

    Equal rows count in full where readings repeat by themselves, as whole numbers do. In otherwise continuous
    data they are copies, and share a count of one.
    """
    labels = np.zeros(len(points), np.intc) if labels is None else labels
    counts, present = as_counts(weights), np.flatnonzero(weights)
    keys = row_keys(points)[present] + labels[present].astype(np.uint64)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    rows, totals = present[firsts], np.bincount(places, counts[present])
    merged = Sample(points[rows], labels[rows], totals, int(labels.max()) + 1)
    counts[present] *= (_independent(merged) / totals)[places]
    return counts


def units_of(weights: FloatArray, labels: np.ndarray, n_classes: int) -> FloatArray:
    """For each class, the weight that stands for one row.

    Whole weights count rows. Any others give only proportions, so the lightest row is one row if that makes
    all whole; if not, the average row of each class is.
    """
    if (unit := unit_weight(weights)) is not None:
        return np.full(n_classes, unit)
    rows = np.bincount(labels, weights > 0, n_classes)
    return np.where(rows > 0, np.bincount(labels, weights, n_classes) / np.maximum(rows, 1), 1.0)


def _are_whole(values: FloatArray) -> bool:
    return bool((np.abs(values - np.rint(values)) <= 1e-9 * values).all())


def weighed(rows: Sample, units: FloatArray, costs: FloatArray) -> Sample:
    """Merged rows with their counts, and with weights that say what an error costs and add up alike."""
    if np.ptp(costs) == 0 and (units == 1).all() and (rows.weights == 1).all():
        return rows
    counts = rows.weights / units[rows.labels]
    counts = np.rint(counts) if _are_whole(counts) else np.maximum(counts, 1e-12)
    seen = _independent(replace(rows, weights=counts))
    worth = units / units.max() * (costs / costs.max())
    weights = counts * np.maximum(worth / worth.max(), LEAST_COST)[rows.labels]
    weights = weights * (seen.sum() / weights.sum())
    if np.allclose(weights, seen, rtol=1e-9, atol=0):
        return replace(rows, weights=seen)
    return replace(rows, weights=weights, counts=seen)


def _independent(rows: Sample) -> FloatArray:
    """The counts of merged rows, less what copying explains.

    Chance gives many counts no common factor, so one comes from copying a table or a class. What is left is
    evidence if the rows would repeat by themselves.
    """
    if (rows.weights == 1).all():
        return np.ones(len(rows))
    factors = _common_factors(rows)
    counts, filled = rows.weights / factors, _filled_share(rows)
    if filled > DESIGNED and (counts == 1).all():
        return counts * factors.min()
    # By Good and Turing, a source that has shown no row just once has no new rows left.
    exhausted = len(rows) <= FEW_VALUES and counts.min() > 1
    clashing = clashing_share(replace(rows, weights=np.ones(len(rows)))) > CLASHES
    return counts if exhausted or clashing or filled > CROWDED else np.ones(len(rows))


def _common_factors(rows: Sample) -> FloatArray:
    """For each row, the greatest common divisor of its class's counts; in a small class, of all counts."""
    sizes = np.bincount(rows.labels, minlength=rows.n_classes)
    if len(rows) - np.count_nonzero(sizes) < ROWS_TO_SEE_A_FACTOR or not _are_whole(rows.weights):
        return np.ones(len(rows))
    factors = np.zeros(rows.n_classes, np.int64)
    np.gcd.at(factors, rows.labels, np.rint(rows.weights).astype(np.int64))
    return np.where(sizes > ROWS_TO_SEE_A_FACTOR, factors, np.gcd.reduce(factors))[rows.labels]


def _filled_share(rows: Sample) -> float:
    """The distinct rows for each site of the lattice that the columns' values span; 0 if they are sparse."""
    sites = 1.0
    for column in rows.points.T:
        values, counts = without_rounding(*distinct_values(column, rows.weights))
        if len(values) <= min(MOST_LEVELS, len(rows) / 2):
            sites *= len(values)
        elif len(values) > 2 and (steps := steps_between(values, counts)) is not None:
            # An empty stretch, as between two levels or before a glitch, is no part of the lattice.
            sites *= 1 + np.minimum(np.diff(values / 2) / (steps / 2), 1 / CROWDED).sum()
        else:
            return 0.0
        if sites * CROWDED > len(rows):
            return 0.0
    return len(rows) / sites
