"""Checks on the description of a mixture. Each message names the argument and the position."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import FloatArray, as_array, check_finite, exact_float64
from sepcore._fit.inputs import one_label_each, one_weight_each

# How far a correlation matrix may be from symmetric, or from semi-definite, through rounding in float32.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Components:
    """Means (q, d), covariances (q, d, d), labels (q,), and weights (q,) that add up to 1."""

    means: FloatArray
    covariances: FloatArray
    labels: NDArray[Any]
    weights: FloatArray


def as_components(
    means: ArrayLike, covariances: ArrayLike, labels: ArrayLike, weights: ArrayLike | None
) -> Components:
    centres = exact_float64(as_array(means, "means"), "means")
    spreads = exact_float64(as_array(covariances, "covariances"), "covariances")
    if centres.ndim not in (1, 2) or not centres.size:
        raise ValueError(f"means has shape {centres.shape}; expected (q, d), one row for each component")
    check_finite(centres, "means")
    check_finite(spreads, "covariances")
    count, width = len(centres), centres[0].size
    if spreads.shape != (count, width, width) and (width, spreads.shape) != (1, (count,)):
        raise ValueError(
            f"covariances has shape {spreads.shape}; expected {(count, width, width)}, one for each mean"
        )
    spreads = spreads.reshape(count, width, width)
    for at, covariance in enumerate(spreads):
        _check_covariance(covariance, f"covariances[{at}]")
    shares = one_weight_each(weights, "weights", count, "mean")
    return Components(
        centres.reshape(count, width),
        spreads / 2 + spreads.transpose(0, 2, 1) / 2,
        one_label_each(labels, "labels", count, "mean"),
        shares / shares.sum(),
    )


def _check_covariance(covariance: FloatArray, name: str) -> None:
    variances = np.diagonal(covariance)
    # Judged as correlations, so that a fault among small features cannot hide behind a large one.
    floor = max(np.abs(covariance).max() * 1e-9 * (variances <= 0).any(), 1e-300)
    sizes = np.sqrt(np.where(variances > 0, variances, floor))
    correlations = covariance / sizes / sizes[:, None]
    if np.abs(correlations - correlations.T).max() > ROUNDING:
        raise ValueError(f"{name} is not symmetric, and so not a positive semi-definite covariance")
    if np.linalg.eigvalsh(correlations)[0] < -ROUNDING:
        least = np.linalg.eigvalsh(covariance)[0]
        raise ValueError(f"{name} is not positive semi-definite: it has an eigenvalue of {least:.3g}")
