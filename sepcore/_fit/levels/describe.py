"""`describe_levels`: how many rows each label has, and where they lie along each projection."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from sepcore._base.one_each import check_same_order
from sepcore._fit.common.inputs import rows_to_fit
from sepcore._fit.common.margins.placing import project
from sepcore._fit.common.quantisers import distinct_values, steps_between
from sepcore._fit.common.regions import split_by
from sepcore._fit.levels.histograms import weights_and_bins
from sepcore._fit.levels.tally import tally
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import class_positions_of
from sepcore._model.partition import Partition


@in_default_mode
def describe_levels(
    p: Partition, X: Any, *, sample_weight: ArrayLike | None = None, in_features: bool = False
) -> dict[str, np.ndarray]:
    """Tabulate the rows that `p` gives each label.

    Parameters
    ----------
    p : Partition
    X : array_like of shape (N, d)
        Finite rows with the features of `p`. It is read in blocks, and only its distinct rows are kept.
    sample_weight : array_like of shape (N,), optional
        What each row counts for, as in `find_levels`.
    in_features : bool
        Give a centre and a width for each feature of X, in its own units, instead of each projection.

    Returns
    -------
    dict of ndarray
        Columns that ``pandas.DataFrame`` accepts, with an entry for each label that has rows, in the order of
        the first cell in which it has any: along one projection, lowest first.

        - ``label``; ``rows``, their number or total weight; and ``share``, of all rows.
        - ``centre_0``, ``width_0``, ... for each projection: the median, and the standard deviation of a
          Gaussian with the same quartiles. A quantised reading counts as spread over its step.

    Examples
    --------
    >>> p = Partition([1.0], [-np.inf, 5, np.inf], ["low", "high"], margin=1)
    >>> table = describe_levels(p, [0.9, 1.0, 1.2, 9.5])
    >>> table["label"].tolist(), table["rows"].tolist(), table["centre_0"].tolist()
    (['low', 'high'], [3, 1], [1.0, 9.5])
    """
    if not isinstance(p, Partition):
        raise TypeError(f"p is a {type(p).__name__}; expected a Partition")
    check_same_order(X, sample_weight=sample_weight)
    source = rows_to_fit(X, p)
    weights = None if sample_weight is None else weights_and_bins(sample_weight, source)[0]
    rows = tally(source, weights, 0, p.feature_names)
    positions, cells = class_positions_of(p, rows.points, 1), p.assign(rows.points, workers=1)
    levels = [level for level in split_by(positions) if rows.weights[level].sum() > 0]
    levels.sort(key=lambda level: cells[level].min())
    totals = np.array([rows.weights[level].sum() for level in levels])
    table = {
        "label": p.classes[[positions[level[0]] for level in levels]],
        "rows": totals.astype(np.int64) if (totals == np.rint(totals).clip(max=2**53)).all() else totals,
        "share": totals / totals.sum(),
    }
    for axis, z in enumerate(rows.points.T if in_features else project(rows.points, p.projections)):
        quartiles = np.array([_quartiles(z[level], rows.weights[level]) for level in levels]).reshape(-1, 3)
        table[f"centre_{axis}"] = quartiles[:, 1]
        table[f"width_{axis}"] = (quartiles[:, 2] / 2 - quartiles[:, 0] / 2) / ndtri(0.75)
    return table


def _quartiles(z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    values, counts = distinct_values(z, weights)
    through, quarters = np.cumsum(counts), counts.sum() * np.array([0.25, 0.5, 0.75])
    steps = steps_between(values, np.abs(counts)) if len(values) > 1 and np.any(counts != 1) else None
    if steps is None and np.any(counts != 1):
        at = [np.searchsorted(np.maximum.accumulate(through), quarters, side) for side in ("left", "right")]
        return values[at[0]] / 2 + values[at[1]] / 2
    if steps is None:
        return np.interp(quarters, through - counts / 2, values)
    at = np.searchsorted(np.maximum.accumulate(through), quarters)
    return values[at] + np.r_[steps, steps[-1]][at] * (0.5 - (through[at] - quarters) / counts[at])
