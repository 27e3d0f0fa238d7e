"""X as its distinct rows and their counts. It is read in blocks, so readings need only their histogram."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sepcore._base.checks import check_finite
from sepcore._fit.common.grids.sample import Sample, canonical
from sepcore._fit.common.quantisers import distinct_values
from sepcore._runner.rows import Rows

BLOCK_VALUES = 2**17


def unlabelled(points: np.ndarray, weights: np.ndarray | None = None) -> Sample:
    return Sample(
        points, np.zeros(len(points), np.intc), np.ones(len(points)) if weights is None else weights, 1
    )


def tally(rows: Rows, weights: np.ndarray | None, seed: int, names: Sequence[str] | None) -> Sample:
    """One feature comes back sorted, and more in their canonical order. Rows of weight 0 are left out."""
    (n_rows, n_features), parts, held, waiting = rows.shape, [], 0, 0
    size = max(BLOCK_VALUES // n_features, 1)
    for start in range(0, n_rows, size):
        stop = min(start + size, n_rows)
        points = np.ascontiguousarray(rows.read(start, stop), np.float64)
        check_finite(points, "X", start, names)
        counts = np.ones(len(points)) if weights is None else weights[start:stop]
        if n_features == 1 and weights is None and 0 < held < size / 2:
            # Readings repeat, and a block sorts faster before it has weights.
            values, counts = distinct_values(points[:, 0])
            points = values[:, None]
        parts.append((points, counts) if counts.all() else (points[counts != 0], counts[counts != 0]))
        waiting += len(parts[-1][1])
        # Waiting for several times the rows that are held keeps both the work and the memory linear.
        if waiting > 8 * held or stop == n_rows:
            points, counts = map(np.concatenate, zip(*parts, strict=True))
            if n_features == 1:
                values, counts = distinct_values(points[:, 0], counts)
                merged = unlabelled(values[:, None], counts)
            else:
                merged = canonical(unlabelled(points, counts), np.random.default_rng(seed))
            parts, held, waiting = [(merged.points, merged.weights)], len(merged), 0
    return merged
