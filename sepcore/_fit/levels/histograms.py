"""Weights as numbers of rows. Those of a histogram may be counts, densities or rates, less a background."""

from __future__ import annotations

import math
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
# The two bins that are most alike differ by at most so many rows.
MOST_APART = 4096
# The fourth difference leaves little of a smooth curve, and at this scale all the variance of white noise.
DIFFERENCE = np.array([1, -4, 6, -4, 1]) / np.sqrt(70)
# The relative standard error of the median of n such squared differences is about this over √n.
MEDIAN_ERROR = 3.0
# Scatter that would leave fewer rows than the first is that of narrow peaks. The highest bin then counts for
# about the second.
FEW_ROWS, NARROW_PEAK = 60, 200


def weights_and_bins(sample_weight: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray | None]:
    """The checked weights, and the order of the rows if they are the bins of a histogram.

    Only bins may be negative, as noise leaves some once a background is taken off.
    """
    weights, order = exact_float64(as_array(sample_weight, "sample_weight"), "sample_weight"), None
    if rows.shape[1] == 1 and weights.shape == rows.shape[:1] and len(weights) >= LEAST_BINS:
        column = np.asarray(rows.read(0, len(weights)), np.float64)[:, 0]
        values = column[order := np.argsort(column)]
        if not (values[1:] > values[:-1]).all() or steps_between(values, np.ones(len(values))) is None:
            order = None
    has_signs = order is not None and np.isfinite(weights).all() and weights.max() > -weights.min()
    one_weight_each(np.abs(weights) if has_signs else weights, "sample_weight", rows.shape[0], "row of X")
    is_logarithmic = order is not None and values[0] > 0 and np.ptp(np.diff(np.log(values))) < ROUNDING
    if is_logarithmic and not _unit_of_counts(weights):
        # The widths of logarithmic bins grow as their places do. Densities times widths are counts again.
        weights = counts if _unit_of_counts(counts := weights * (column / values[-1])) else weights
    return weights, order


def as_rows_seen(weights: np.ndarray, order: np.ndarray | None) -> np.ndarray:
    """Counts whose Poisson noise is as large as the noise of the weights."""
    top = weights.max()
    weights = np.where(np.abs(weights) > ROUNDING * top, weights, 0)
    # Other weights of rows may be multiples of something by convention, as those of a survey are.
    is_histogram = order is not None or np.isclose(weights.sum(), 1)
    count = _unit_of_counts(weights) if is_histogram else unit_weight(weights)
    if count and (count == 1 or order is None):
        return np.rint(weights / count)
    shares = weights / top
    if order is None:
        # They only compare rows, and uneven ones are worth fewer (Kish's effective sample size). Once the
        # heaviest are trimmed, the rest are worth more.
        for _ in range(8):
            shares = np.minimum(shares * (shares.sum() / (shares @ shares)), HEAVIEST_ROW)
        return shares
    bins, values = shares[order], np.unique(shares)
    # Beside a bin with nothing left in it lies the noise of the background alone.
    noise = np.quantile(np.r_[bins[1:][bins[:-1] <= 0], bins[:-1][bins[1:] <= 0], 0], 0.9) / ndtri(0.9)
    widths = [4**power for power in range(int(math.log(len(bins) / LEAST_BINS, 4)) + 1)]
    leasts, units = np.transpose([_scatter(bins, noise, width) for width in widths])
    unit = units[0]
    # White noise gives half here. Much less means that the bins were smoothed, or that peaks are narrow.
    is_smooth = np.mean(np.convolve(bins, DIFFERENCE, "valid") ** 2) < 0.4 * np.mean(np.diff(bins) ** 2)
    # A moving average of counts has a common unit too, but scatters less than Poisson's.
    if count and (not is_smooth or leasts[0] > count / top / 3):
        return np.rint(weights / count)
    if is_smooth:
        # Noise shows in full in sums of so many bins that longer ones add little.
        at = np.argmax(np.r_[leasts[1:] < 3 * leasts[:-1], True])
        unit = units[at : at + 1 + (at > 0)].max()
        if at == len(units) - 1 or unit > bins.sum() / FEW_ROWS:
            # What scatters is the signal. No count is heavier than the lightest bins are apart.
            most = max(values[len(values) // 8 + 1] - values[0], np.ptp(values) / NARROW_PEAK)
            most = min(most, count / top) if count and _is_a_decimal_place(count) else most
            unit, noise = min(unit, most), min(noise, 2 * most)
    return (shares + max(noise**2 / unit, -bins.min())) / unit


def _scatter(bins: np.ndarray, noise: float, width: int) -> tuple[float, float]:
    """The weight of one count, as the scatter of sums of `width` bins shows it.

    High bins give one estimate and low bins another. Returns the lesser, and the greater with a margin.
    """
    taps = np.repeat(DIFFERENCE, width)
    squares = (np.convolve(bins, taps, "valid") / ndtri(0.75)) ** 2
    heights = np.convolve(bins.clip(0), taps**2, "valid")
    ranked = np.argsort(heights)[np.sum(heights <= 0) :]
    highest, lowest = ranked[np.cumsum(heights[ranked]) > heights.sum() / 4], ranked[: len(ranked) // 2 + 1]
    high = max(np.median(squares[highest] / heights[highest]), bins.sum() / MOST_COUNTED)
    low = np.median(squares[lowest] / (heights[lowest] + width * max(noise**2 / high, -bins.min())))
    # A median of so few squares is itself uncertain, and too small a unit would make levels of noise.
    return min(low, high), max(low, high) * np.exp(2 * MEDIAN_ERROR / np.sqrt(len(lowest)))


def _unit_of_counts(weights: np.ndarray) -> float | None:
    """What the weights are all multiples of, unless that is only their last decimal place."""
    if weights.min() < 0:
        return None
    if unit := unit_weight(weights):
        return unit
    values = np.unique(weights)
    gaps = np.diff(values)[np.diff(values) > values[-1] / 1e7]
    # A few weights that many rows share are those of classes.
    if len(gaps) < np.clip(np.count_nonzero(weights) / 2, 3, LEAST_BINS):
        return None
    units = gaps.min() / np.arange(1, MOST_APART + 1)
    for some in (values[:LEAST_BINS], values):
        counts = some / units[:, None]
        units = units[np.abs(counts - np.rint(counts)).max(axis=1) < 1e-3][:LEAST_BINS]
    if not len(units) or _is_a_decimal_place(units[0]):
        return None
    # With a few significant digits the heaviest weights share a coarser step, which counts seldom do.
    return float(units[0]) if np.gcd.reduce(np.rint(values[-8:] / units[0]).astype(np.int64)) == 1 else None


def _is_a_decimal_place(unit: float) -> bool:
    return bool(np.isclose(np.log10(unit), np.rint(np.log10(unit))))
