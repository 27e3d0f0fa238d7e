"""The components of a mixture that have weight, sorted by class and whitened."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray, frozen
from sepcore._model.components import ROUNDING, Components, distinct_covariances

# Stages are prepared in the platform's widest type, so that an ill-conditioned covariance costs no accuracy.
Wide = NDArray[np.longdouble]
# Where long double is double, as on Windows, np.finfo(np.longdouble) would change the types that NumPy gives
# for float64 in the whole process.
WIDE_ROUNDOFF = float(np.spacing(np.longdouble(1))) / 2
_ROOT_HALF_LOG2_E = np.sqrt(0.5 / np.log(np.longdouble(2)))
# A correlation matrix with an eigenvalue this small, for each dimension, is singular but for rounding.
SINGULAR = 1e-15


class Gaussians(NamedTuple):
    """q components in the r coordinates ``projections @ x``, which are x itself if it `is_plain`."""

    projections: FloatArray
    is_plain: bool
    means: FloatArray
    weights: FloatArray
    # The distinct covariances, and which of them each component has.
    covariances: FloatArray
    kinds: NDArray[np.int32]
    # Their Cholesky factors' inverses, or None if all are diagonal.
    inverses: Wide | None
    # How many times whitening can magnify a rounding error.
    amplification: float
    # The largest condition number of a correlation matrix.
    condition: float
    # Each component's log-weight and log-density at its mean, added. The largest is zero.
    peaks: FloatArray
    peak_error: float
    has_equal_peaks: bool
    # The position of each component's class.
    classes: NDArray[np.int32]
    n_classes: int

    @property
    def is_diagonal(self) -> bool:
        return self.inverses is None

    @property
    def whiteners(self) -> Wide:
        """For each covariance, the inverse of its Cholesky factor."""
        if self.inverses is not None:
            return self.inverses
        return _identity(self.means.shape[1]) / _deviations(self.covariances)[:, None]

    @property
    def log2_peaks(self) -> FloatArray:
        """A component's score is ``log2_peak - ‖log2_whitener @ (z - mean)‖²``."""
        return self.peaks if self.has_equal_peaks else self.peaks / math.log(2)

    @property
    def log2_whiteners(self) -> Wide:
        return self.whiteners * _ROOT_HALF_LOG2_E

    @property
    def whitener_error(self) -> float:
        """The relative error of a squared distance, from factoring the covariance."""
        return 4 * (self.means.shape[1] + 2) * WIDE_ROUNDOFF * self.amplification**2

    @property
    def projection_error(self) -> float:
        """Relative to Σ|projection * x|."""
        return 0 if self.is_plain else (self.projections.shape[1] + 2) * 2.0**-53


def as_gaussians(
    given: Components,
    projections: FloatArray | None,
    classes: NDArray[np.int32],
    n_classes: int,
    is_sorted: bool = False,
) -> Gaussians:
    means, weights, order = given.means, given.weights, np.arange(len(classes))
    # Comparing bytes is the quickest way, which counts if a receiver makes a mixture for each frame.
    has_equal_weights = (as_bytes := weights.tobytes())[8:] == as_bytes[:-8]
    if not (is_sorted and has_equal_weights):
        order = classes.argsort(kind="stable")
        order = order[weights[order] > 0]
        means, weights, classes = means.take(order, 0), weights.take(order), classes.take(order)
    covariances, kinds = distinct_covariances(given.covariances), np.zeros(len(order), np.int32)
    if len(covariances) > 1:
        # As bytes, since NumPy would otherwise compare the entries one by one.
        rows = covariances[order].reshape(len(order), -1)
        _, firsts, found = np.unique(rows.view(f"V{rows[0].nbytes}"), return_index=True, return_inverse=True)
        covariances, kinds = covariances[order[firsts]], found.ravel().astype(np.int32)
    conditions = _conditions(covariances)
    if projections is not None and conditions is not None and np.isinf(conditions).any():
        kept = _spanning(projections, means, covariances)
        projections, means, covariances = projections[kept], means[:, kept], covariances[:, kept][:, :, kept]
        conditions = _conditions(covariances)
    if conditions is None:
        roots, inverses, amplification, condition = None, None, 1.0, 1.0
    elif np.isinf(condition := float(conditions.max())):
        at = order[np.isinf(conditions)[kinds]].min()
        raise ValueError(
            f"covariances[{at}] is {'singular' if given.covariances[at].any() else 'zero'}, so that "
            "component has no density; soft decisions need some noise in every direction"
        )
    else:
        factors, inverses = _cholesky_and_inverse(covariances.astype(np.longdouble))
        products = np.abs(inverses).astype(float) @ np.abs(factors).astype(float)
        roots, amplification = factors.diagonal(0, 1, 2), float(np.linalg.norm(products, 2, (1, 2)).max())
    # In base 2. A logarithm is off by a few units in its last place, and that of a weight is under 2^11.
    peaks: NDArray[Any] = np.zeros(len(order)) if has_equal_weights else np.log(weights)
    r, peak_error = means.shape[1], 2.0**-39
    if len(covariances) > 1:
        logs = np.log(_deviations(covariances) if roots is None else roots)
        peaks = peaks - logs.sum(axis=1)[kinds]
        peak_error += (
            4 * (r + 2) * WIDE_ROUNDOFF * (float(np.abs(logs).sum(axis=1).max()) + r * amplification**2)
        )
    has_equal_peaks = has_equal_weights and len(covariances) == 1
    return Gaussians(
        _identity(r) if projections is None else np.ascontiguousarray(projections),
        projections is None,
        np.ascontiguousarray(means),
        weights,
        np.ascontiguousarray(covariances),
        kinds,
        inverses,
        amplification,
        condition,
        peaks if has_equal_peaks else np.asarray(peaks - peaks.max(), float),
        peak_error,
        has_equal_peaks,
        classes,
        n_classes,
    )


def _deviations(covariances: FloatArray) -> Wide:
    return np.sqrt(covariances.diagonal(0, 1, 2), dtype=np.longdouble)


@lru_cache(1)
def _identity(r: int) -> Any:
    return frozen(np.eye(r))


def _conditions(covariances: FloatArray) -> FloatArray | None:
    """The correlation matrices' condition numbers, infinite if singular. None if all are the identity."""
    variances = covariances.diagonal(0, 1, 2)
    if np.count_nonzero(covariances) == variances.size and min(variances.flat) > 0:
        return None
    sizes = np.sqrt(np.where(variances > 0, variances, 1))
    spectra = np.linalg.eigvalsh(covariances / sizes[:, :, None] / sizes[:, None, :])
    return np.where(spectra[:, 0] > SINGULAR * covariances.shape[1], spectra[:, -1] / spectra[:, 0], np.inf)


def independent_rows(projections: FloatArray) -> tuple[list[int], FloatArray]:
    """The first projections that span them all, and the matrix that makes all of them from those."""
    sizes = np.abs(projections).max(axis=1, keepdims=True)
    # Scaled both ways, so that the units of the features do not matter.
    scaled = projections / sizes
    scaled = scaled[:, scaled.any(axis=0)]
    scaled /= np.abs(scaled).max(axis=0)
    kept: list[int] = []
    for row in range(len(scaled)):
        if np.linalg.matrix_rank(scaled[[*kept, row]], ROUNDING) > len(kept):
            kept.append(row)
    mixing = np.linalg.lstsq(scaled[kept].T, scaled.T, rcond=None)[0].T * sizes / sizes[kept].T
    mixing[kept] = np.eye(len(kept))
    return kept, mixing


def _spanning(projections: FloatArray, means: FloatArray, covariances: FloatArray) -> Any:
    """Dependent projections make a true covariance singular. Those that the others determine can then go."""
    kept, mixing = independent_rows(projections)
    pairs = (means, means[:, kept] @ mixing.T), (covariances, covariances[:, :, kept] @ mixing.T)
    follows = all(np.abs(given - implied).max() <= ROUNDING * np.abs(given).max() for given, implied in pairs)
    return kept if follows else slice(None)


def _cholesky_and_inverse(covariances: Wide) -> tuple[Wide, Wide]:
    """NumPy's own routines take no long doubles."""
    roots, inverses = np.zeros_like(covariances), np.zeros_like(covariances)
    for j, unit in enumerate(np.eye(covariances.shape[1])):
        column = covariances[:, j:, j] - (roots[:, j:, :j] @ roots[:, j, :j, None])[:, :, 0]
        roots[:, j:, j] = column / np.sqrt(column[:, :1])
        inverses[:, j] = (unit - (roots[:, j, None, :j] @ inverses[:, :j])[:, 0]) / roots[:, j, j, None]
    return roots, inverses
