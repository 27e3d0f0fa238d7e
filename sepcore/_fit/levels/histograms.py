"""Weights as numbers of rows. Those of a histogram may be counts, densities or rates, less a background."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri

from sepcore._base.checks import as_array, exact_float64
from sepcore._base.one_each import one_weight_each
from sepcore._fit.common.quantisers import ROUNDING, steps_between
from sepcore._fit.common.weights import MOST_COUNTED, unit_weight
from sepcore._runner.rows import Rows

# However heavy a row is, it counts for no more than this: alone it must not make a peak.
HEAVIEST_ROW = 2.0
# Fewer bins have no scatter to speak of.
LEAST_BINS = 12
# The fourth difference leaves little of a smooth curve, and at this scale all the variance of white noise.
DIFFERENCE = np.array([1, -4, 6, -4, 1]) / np.sqrt(70)
# The relative standard error of the median of n such squared differences is about this over √n.
MEDIAN_ERROR = 3.0
# A peak of a few bins looks like scatter. It counts for at most so many rows.
NARROW_PEAK = 200


def weights_and_bins(sample_weight: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray | None]:
    """The checked weights, and the order of the rows if they are the bins of a histogram.

    Only bins may be negative, as noise leaves some once a background is taken off.
    """
    weights, order = exact_float64(as_array(sample_weight, "sample_weight"), "sample_weight"), None
    if rows.shape[1] == 1 and weights.shape == rows.shape[:1] and len(weights) >= LEAST_BINS:
        values = np.asarray(rows.read(0, len(weights)), np.float64)[:, 0]
        order = np.argsort(values)
        values = values[order]
        if not (values[1:] > values[:-1]).all() or steps_between(values, np.ones(len(values))) is None:
            order = None
    has_signs = order is not None and np.isfinite(weights).all() and weights.max() > -weights.min()
    one_weight_each(np.abs(weights) if has_signs else weights, "sample_weight", rows.shape[0], "row of X")
    return weights, order


def as_rows_seen(weights: np.ndarray, order: np.ndarray | None) -> np.ndarray:
    """Counts whose Poisson noise is as large as the noise of the weights."""
    weights = np.where(np.abs(weights) > ROUNDING * weights.max(), weights, 0)
    if weights.min() >= 0 and (unit := unit_weight(weights) or (order is not None and _common_unit(weights))):
        return np.rint(weights / unit)
    weights /= weights.max()
    if order is None:
        # They only compare rows, and uneven ones are worth fewer (Kish's effective sample size).
        return np.minimum(weights * (weights.sum() / (weights @ weights)), HEAVIEST_ROW)
    bins, values, most = weights[order], np.unique(weights), np.inf
    squares = np.convolve(bins, DIFFERENCE, "valid") ** 2
    # Noise is as large in every order of difference. If the first is far larger, the scatter is signal, and
    # no count is heavier than the lightest bins are apart.
    if squares.mean() < 0.3 * np.mean(np.diff(bins) ** 2):
        most = max(values[len(values) // 8 + 1] - values[0], np.ptp(values) / NARROW_PEAK)
    squares, heights = squares / ndtri(0.75) ** 2, np.convolve(bins.clip(0), DIFFERENCE**2, "valid")
    ranked = np.argsort(heights)[np.sum(heights <= 0) :]
    highest, lowest = ranked[np.cumsum(heights[ranked]) > heights.sum() / 4], ranked[: len(ranked) // 2 + 1]
    unit = np.clip(np.median(squares[highest] / heights[highest]), bins.sum() / MOST_COUNTED, most)
    # Beside a bin with nothing left in it lies the noise of the background alone. Put that much back.
    beside = np.r_[bins[1:][bins[:-1] <= 0], bins[:-1][bins[1:] <= 0], 0]
    background = max(min(np.quantile(beside, 0.9) / ndtri(0.9), 2 * most) ** 2 / unit, -bins.min())
    unit = max(unit, np.median(squares[lowest] / (heights[lowest] + background)))
    # A median of so few squares is itself uncertain, and too small a unit would make levels of noise.
    return (weights + background) / min(unit * np.exp(2 * MEDIAN_ERROR / np.sqrt(len(lowest))), most)


def _common_unit(weights: np.ndarray) -> float | None:
    """What many distinct weights are all multiples of, unless that is only their last decimal place."""
    values = np.unique(weights)
    gaps = np.diff(values)[np.diff(values) > values[-1] / 1e7]
    if len(gaps) >= LEAST_BINS:
        for unit in gaps.min() / np.arange(1, 33):
            if np.abs(values / unit - np.rint(values / unit)).max() < 1e-3:
                return None if np.isclose(np.log10(unit), np.rint(np.log10(unit))) else unit
    return None
