"""A mixture's posteriors from the definition, in long decimal arithmetic, and some constellations."""

import math
from decimal import Decimal, localcontext

import numpy as np

from sepcore import Mixture

_decimals = np.vectorize(Decimal, otypes=[object])


def _cholesky(covariance):
    root = np.zeros_like(covariance)
    for i in range(len(root)):
        for j in range(i + 1):
            rest = covariance[i, j] - sum(root[i, :j] * root[j, :j])
            root[i, j] = rest.sqrt() if i == j else rest / root[j, j]
    return root


def log_densities(m, X, digits=80):
    """ln(weight × density) for each row and each component with weight, less the largest in its row."""
    X = np.asarray(X)
    X = (np.stack([X.real, X.imag], -1) if X.dtype.kind == "c" else X).reshape(len(X), -1)
    with localcontext() as context:
        context.prec = digits
        z = _decimals(X.astype(float))
        z = z if m.projections is None else z @ _decimals(m.projections).T
        columns = []
        for k in np.flatnonzero(m.weights):
            root, white = _cholesky(_decimals(m.covariances[k])), z - _decimals(m.means[k])
            for i in range(len(root)):
                white[:, i] = (white[:, i] - (white[:, :i] * root[i, :i]).sum(axis=1)) / root[i, i]
            peak = (Decimal(m.weights[k]) / math.prod(np.diagonal(root))).ln(type(context)(prec=30))
            columns.append(peak - (white * white).sum(axis=1) / 2)
        logs = np.column_stack(columns)
        return logs - logs.max(axis=1, keepdims=True)


def _classes(m):
    return np.searchsorted(m.classes, m.labels[m.weights > 0])


# A logarithm beyond float64 is infinite, which is what its term needs.
@np.errstate(over="ignore")
def posteriors(m, logs):
    terms = np.exp(logs.astype(float)) @ np.eye(len(m.classes))[_classes(m)]
    return terms / terms.sum(axis=1, keepdims=True)


@np.errstate(over="ignore")
def log_ratios(m, logs, bits, method="exact"):
    """One side of each bit holds the row's largest term, which is 0, so rounding the logs cancels nothing."""

    def log_sum(side):
        top = side.max(axis=1, keepdims=True)
        rest = np.log(np.exp((side - top).astype(float)).sum(axis=1))
        return top[:, 0].astype(float) + (rest if method == "exact" else 0)

    ones = np.asarray(bits, bool)[_classes(m)]
    return np.column_stack([log_sum(logs[:, ~one]) - log_sum(logs[:, one]) for one in ones.T])


def gray(n):
    codes = np.arange(n) ^ (np.arange(n) >> 1)
    return codes[:, None] >> np.arange(n.bit_length() - 1)[::-1] & 1


def qam(n_levels, variance, angle=0.0, levels=None, **options):
    """A square constellation and its Gray bits."""
    levels = np.arange(1.0 - n_levels, n_levels, 2) if levels is None else np.asarray(levels)
    points = (levels[:, None] + 1j * levels).ravel() * np.exp(1j * angle)
    bits = np.hstack([gray(n_levels).repeat(n_levels, 0), np.tile(gray(n_levels), (n_levels, 1))])
    return Mixture(points, variance, np.arange(len(points)), **options), bits


def psk(n, variance):
    return Mixture(np.exp(2j * np.pi * np.arange(n) / n), variance, np.arange(n)), gray(n)
