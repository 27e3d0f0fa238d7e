"""Checks on the description of a mixture. Each message names the argument and the position."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import (
    FLOAT64,
    FloatArray,
    as_array,
    check_finite,
    check_real,
    exact_float64,
    first_index,
    frozen,
    position,
)
from sepcore._base.limits import MAX_COMPONENTS, MAX_COVARIANCE_ENTRIES, check_limit
from sepcore._base.one_each import one_label_each, one_weight_each

# How far a correlation matrix may be from symmetric, or from semi-definite, through rounding in float32.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Components:
    """Means (q, d), covariances (q, d, d), labels (q,), and weights (q,) that add up to 1.

    The covariances are read-only. One that all components share is kept once, with a stride of zero.
    """

    means: FloatArray
    covariances: FloatArray
    labels: NDArray[Any]
    weights: FloatArray


def as_components(
    means: ArrayLike, covariances: ArrayLike, labels: ArrayLike | None, weights: ArrayLike | None
) -> Components:
    centres = _as_means(means)
    count, width = centres.shape
    if weights is None:
        shares = np.empty(count)
        shares.fill(1 / count)
    else:
        shares = one_weight_each(weights, "weights", count, "mean")
        # Shares that already add up to 1 keep their bits, so that a mixture's attributes give it back.
        shares /= shares.sum() if abs(shares.sum() - 1) > 1e-14 else 1
    return Components(
        centres,
        _as_covariances(covariances, count, width),
        np.arange(count) if labels is None else one_label_each(labels, "labels", count, "mean"),
        shares,
    )


def _as_means(values: ArrayLike) -> FloatArray:
    given = as_array(values, "means")
    if given.ndim not in (1, 2) or not given.size:
        raise ValueError(f"means has shape {given.shape}; expected (q, d), one row for each component")
    # Both limits come before any copy, since a broadcast array takes no memory until then.
    width = given.size // len(given) * (2 if given.dtype.kind == "c" else 1)
    check_limit(len(given), MAX_COMPONENTS, "components")
    check_limit(len(given) * width**2, MAX_COVARIANCE_ENTRIES, "numbers in covariances")
    if given.dtype.kind == "c":
        check_finite(given, "means")
        means = exact_float64(np.ascontiguousarray(given)[..., None].view(given.real.dtype), "means")
    else:
        means = exact_float64(given, "means")
        check_finite(means, "means")
    return means.reshape(len(means), -1)


def _as_covariances(values: ArrayLike, count: int, width: int) -> FloatArray:
    shape = count, width, width
    # The usual case, which a receiver may meet for every frame.
    if isinstance(values, float) and 0 <= values < math.inf:
        return _shared(values, shape)
    given = as_array(values, "covariances")
    if given.ndim and given.shape != shape and (width, given.shape) != (1, (count,)):
        raise ValueError(
            f"covariances has shape {given.shape}; expected {shape}, one for each mean, or one number"
        )
    if given.ndim and (not given.strides[0] or (given == given[0]).all()):
        given = given[:1]
    given = exact_float64(given, "covariances")
    check_finite(given, "covariances")
    if given.ndim == 0:
        if given < 0:
            raise ValueError(f"covariances is {given}; a variance is positive semi-definite, never negative")
        return _shared(float(given), shape)
    given = given.reshape(-1, width, width)
    _check_covariances(given)
    mirrored = given.transpose(0, 2, 1)
    return np.broadcast_to(frozen(np.where(given == mirrored, given, given / 2 + mirrored / 2)), shape)


def _shared(variance: float, shape: tuple[int, int, int]) -> FloatArray:
    diagonal = struct.pack("d", variance) + bytes(8 * shape[1])
    return np.ndarray(shape, FLOAT64, diagonal * shape[1], 0, (0, 8 * shape[1], 8))


def distinct_covariances(covariances: FloatArray) -> FloatArray:
    """The covariances of `Components`, or the first alone if all share it."""
    return covariances if covariances.strides[0] else covariances[:1]


def shortest_form(covariances: FloatArray) -> FloatArray | float:
    """One variance if that says it all."""
    first, *others = distinct_covariances(covariances)[:2]
    return covariances if others or (first != first[0, 0] * np.eye(len(first))).any() else float(first[0, 0])


def _check_covariances(covariances: FloatArray) -> None:
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    # Judged as correlations, so that a fault among small features cannot hide behind a large one.
    floors = np.maximum(np.abs(covariances).max(axis=(1, 2)) * 1e-9, 1e-300)
    sizes = np.sqrt(np.where(variances > 0, variances, floors[:, None]))
    with np.errstate(over="ignore"):
        correlations = np.clip(covariances / sizes[:, :, None] / sizes[:, None, :], -1e300, 1e300)
    skewed = np.abs(correlations - correlations.transpose(0, 2, 1)).max(axis=(1, 2)) > ROUNDING
    faulty = skewed | (np.linalg.eigvalsh(correlations)[:, 0] < -ROUNDING)
    if faulty.any():
        at = int(faulty.argmax())
        if skewed[at]:
            raise ValueError(
                f"covariances[{at}] is not symmetric, and so not a positive semi-definite covariance"
            )
        least = np.linalg.eigvalsh(covariances[at])[0]
        raise ValueError(
            f"covariances[{at}] is not positive semi-definite: it has an eigenvalue of {least:.3g}"
        )


def as_bits(values: ArrayLike, n_classes: int) -> NDArray[np.bool_]:
    given = as_array(values, "bits")
    if given.ndim != 2 or len(given) != n_classes or not given.size:
        raise ValueError(f"bits has shape {given.shape}; expected ({n_classes}, b), one row for each class")
    check_real(given.dtype, "bits")
    ones = given == 1
    if np.count_nonzero(other := (given == 0) == ones):
        index = first_index(other)
        raise ValueError(f"{position('bits', index)} is {given[index]}; expected 0 or 1")
    return ones
