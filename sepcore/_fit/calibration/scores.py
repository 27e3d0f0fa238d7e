"""How well some Gaussians tell the classes of some rows."""

from __future__ import annotations

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._fit.calibration.rows import Rows
from sepcore._fit.common.gaussians import Gaussians, whiteners_of

# A mixture is scored on so many rows at most, and on fewer if they would take more than so many products.
SCORED_ROWS, MOST_PRODUCTS = 4096, 2**22


def sampled(rows: Rows, n_gaussians: int) -> Rows:
    most = min(SCORED_ROWS, MOST_PRODUCTS // (n_gaussians * rows.z.shape[1]) + 1)
    if len(rows.z) <= most:
        return rows
    chosen = np.random.default_rng(0).choice(len(rows.z), most, p=rows.weights / rows.weights.sum())
    return rows.take(chosen)._replace(weights=np.ones(most))


def log_densities(g: Gaussians, z: FloatArray) -> FloatArray:
    """Shape (q, n), with the weights, but for a constant."""
    whiteners = whiteners_of(g.covariances)
    peaks = np.log(g.weights + 1e-300) + np.log(np.diagonal(whiteners, 0, 1, 2)).sum(axis=1)
    return peaks[:, None] - ((whiteners @ (z.T - g.means[:, :, None])) ** 2).sum(axis=1) / 2


def scores(g: Gaussians, rows: Rows) -> tuple[FloatArray, np.ndarray]:
    """Each row's log loss, and whether another class is likelier than its own."""
    g = g.take(np.argsort(g.classes, kind="stable"))
    logs = log_densities(g, rows.z)
    classes, firsts = np.unique(g.classes, return_index=True)
    terms = np.add.reduceat(np.exp(logs - logs.max(axis=0)), firsts)
    own = (terms * (classes[:, None] == rows.labels)).sum(axis=0)
    return -np.log(own / terms.sum(axis=0) + 1e-15), own < terms.max(axis=0)
