"""X as its distinct rows and their weights. It is read in blocks, so readings need only their histogram."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sepcore._base.checks import check_finite
from sepcore._fit.common.grids.sample import Sample, canonical
from sepcore._runner.rows import Rows

BLOCK_VALUES = 2**17

Tally = tuple[np.ndarray, np.ndarray]


def unlabelled(points: np.ndarray, weights: np.ndarray) -> Sample:
    return Sample(points, np.zeros(len(points), np.intc), weights, 1)


def distinct_values(values: np.ndarray, weights: np.ndarray) -> Tally:
    """The distinct values in order, and the weight of each."""
    if (values[1:] > values[:-1]).all():
        return values, weights
    if (weights == 1).all():
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    firsts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    return (
        (values, weights)
        if len(firsts) == len(values)
        else (values[firsts], np.add.reduceat(weights, firsts))
    )


def tally(rows: Rows, weights: np.ndarray | None, rng: np.random.Generator) -> Sample:
    """One feature comes back sorted, and more in their canonical order."""
    seed = rng.integers(2**63)

    def merged(points: np.ndarray, counts: np.ndarray) -> Tally:
        if points.shape[1] == 1:
            values, counts = distinct_values(points[:, 0], counts)
            return values[:, None], counts
        sample = canonical(unlabelled(points, counts), np.random.default_rng(seed))
        return sample.points, sample.weights

    return unlabelled(*_in_blocks(rows, None if weights is None else _as_counts(weights), merged))


def _as_counts(weights: np.ndarray) -> np.ndarray:
    """Whole weights count repeated rows. Others only compare rows, and uneven ones are worth fewer."""
    if (weights == np.rint(weights)).all() and weights.sum() < 2**53:
        return weights
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))


def _in_blocks(
    rows: Rows, weights: np.ndarray | None, merged: Callable[[np.ndarray, np.ndarray], Tally]
) -> Tally:
    n_rows, size = rows.shape[0], max(BLOCK_VALUES // rows.shape[1], 1)
    parts: list[Tally] = []
    held = waiting = 0
    for start in range(0, n_rows, size):
        stop = min(start + size, n_rows)
        points = np.ascontiguousarray(rows.read(start, stop), np.float64)
        check_finite(points, "X", start)
        counts = np.ones(len(points)) if weights is None else weights[start:stop]
        parts.append((points, counts) if counts.all() else (points[counts > 0], counts[counts > 0]))
        waiting += len(parts[-1][1])
        # Waiting for several times the rows that are held keeps both the work and the memory linear.
        if waiting > 8 * held or stop == n_rows:
            points, counts = map(np.concatenate, zip(*parts, strict=True))
            parts = [merged(points, counts)]
            held, waiting = len(parts[0][1]), 0
    return parts[0]
