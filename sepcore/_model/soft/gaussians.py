"""The components of a mixture that have weight, sorted by class and whitened."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._model.components import ROUNDING, Components

# Tables are prepared in the platform's widest type, so that an ill-conditioned covariance costs no accuracy.
Wide = NDArray[np.longdouble]
WIDE_ROUNDOFF = float(np.finfo(np.longdouble).eps) / 2
# A correlation matrix with an eigenvalue this small, for each dimension, is singular but for rounding.
SINGULAR = 1e-15


@dataclass(frozen=True)
class Gaussians:
    """q components in the r coordinates ``projections @ x``."""

    projections: FloatArray
    means: FloatArray
    # The distinct covariances, and which of them each component has.
    covariances: FloatArray
    kinds: NDArray[np.intp]
    # For each covariance, the inverse of its Cholesky factor.
    whiteners: Wide
    # How many times whitening can magnify a rounding error.
    amplification: float
    # Each component's log-weight and log-density at its mean, added. The largest is zero.
    peaks: Wide
    # The position of each component's class.
    classes: NDArray[np.int32]
    n_classes: int


def as_gaussians(
    given: Components, projections: FloatArray | None, classes: NDArray[np.int32], n_classes: int
) -> Gaussians:
    order = np.argsort(classes, kind="stable")
    order = order[given.weights[order] > 0]
    means, covariances = given.means[order], given.covariances[order]
    if projections is None:
        projections = np.eye(means.shape[1])
    elif _singular(covariances).any():
        kept = _spanning(projections, means, covariances)
        projections, means, covariances = projections[kept], means[:, kept], covariances[:, kept][:, :, kept]
    if (singular := _singular(covariances)).any():
        at = order[singular].min()
        raise ValueError(
            f"covariances[{at}] is {'singular' if given.covariances[at].any() else 'zero'}, so that "
            "component has no density; soft decisions need some noise in every direction"
        )
    if (covariances == covariances[0]).all():
        distinct, kinds = covariances[:1], np.zeros(len(order), np.intp)
    else:
        distinct, kinds = np.unique(covariances, axis=0, return_inverse=True)
        kinds = kinds.ravel()
    roots, whiteners = _cholesky_and_inverse(distinct.astype(np.longdouble))
    log_volumes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    peaks = np.log(given.weights[order].astype(np.longdouble)) - log_volumes[kinds]
    amplification = float(np.linalg.norm((np.abs(whiteners) @ np.abs(roots)).astype(float), 2, (1, 2)).max())
    return Gaussians(
        projections,
        means,
        distinct,
        kinds,
        whiteners,
        amplification,
        peaks - peaks.max(),
        classes[order],
        n_classes,
    )


def _singular(covariances: FloatArray) -> NDArray[np.bool_]:
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    sizes = np.sqrt(np.where(variances > 0, variances, 1))
    least = np.linalg.eigvalsh(covariances / sizes[:, :, None] / sizes[:, None, :])[:, 0]
    return least <= SINGULAR * covariances.shape[1]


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
