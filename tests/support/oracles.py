"""Answers from the definitions, in rational or high-precision arithmetic, sharing no code with sepcore."""

import functools
import math
from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import pairwise

import numpy as np


def dot(a, x):
    return sum(Fraction(float(weight)) * Fraction(float(value)) for weight, value in zip(a, x, strict=True))


def cell(p, x):
    flat = 0
    for a, b in zip(p.projections, p.boundaries, strict=True):
        z = dot(a, x)
        flat = flat * (len(b) - 1) + sum(z >= cut for cut in b[1:-1].tolist())
    return flat


def in_support(p, x):
    def along(z, b, margin):
        below, above = z - margin, z + margin
        return any(low < below and above < high for low, high in pairwise(b))

    axes = zip(p.projections, p.boundaries, p.margin.tolist(), strict=True)
    return all(along(dot(a, x), b.tolist(), Fraction(margin)) for a, b, margin in axes)


def squared_clearance(p, x):
    squares = []
    for a, b in zip(p.projections, p.boundaries, strict=True):
        if len(b) > 2:
            z = dot(a, x)
            squares.append(min(abs(z - Fraction(cut)) for cut in b[1:-1].tolist()) ** 2 / dot(a, a))
    return min(squares, default=math.inf)


def paper_scale(codes_by_interval, margin, epsilon):
    steps = np.diff(codes_by_interval, axis=0, prepend=0)
    return math.log(math.sqrt(len(steps)) * np.linalg.norm(steps, axis=0).max() / epsilon) / margin


@functools.lru_cache(maxsize=16)
def _sigmoid(argument):
    """Most units of a large network are at one of two limits."""
    return 1 / (1 + (-argument).exp())


def _two_layers(z, boundaries, scale, codes_by_interval):
    units = [
        _sigmoid(max(min(Decimal(scale) * (z - Decimal(knot)), Decimal(200)), Decimal(-200)))
        for knot in boundaries[:-1]
    ]
    return np.array(units) @ np.diff(np.array(codes_by_interval, object), axis=0, prepend=0)


def network_output(net, x):
    """Every unit of the paper's construction, to 40 digits. Only the output scale comes from `net`."""
    p, n = net.partition, len(net.partition.shape)
    codes = np.eye(len(p.classes)) if net.codes is None else net.codes
    wanted = np.vectorize(Decimal, otypes=[object])(codes[np.searchsorted(p.classes, p.labels.ravel())])
    with localcontext() as context:
        context.prec = 40
        z = [Decimal(exact.numerator) / exact.denominator for exact in (dot(a, x) for a in p.projections)]
        if n == 1:
            return _two_layers(z[0], p.boundaries[0], net.scale, wanted).astype(float)
        flat, root = Decimal(0), Decimal(n).sqrt()
        for axis, k in enumerate(p.shape):
            shares = [i * math.prod(p.shape[axis + 1 :]) for i in range(k)]
            scale = paper_scale(np.array(shares)[:, None], p.margin[axis], 1 / (4 * n)) if k > 1 else 1
            flat += _two_layers(z[axis], p.boundaries[axis], scale, shares)
        knots = [(j - Decimal("0.5")) / root for j in range(len(wanted) + 1)]
        return _two_layers(flat / root, knots, net.scale, wanted).astype(float)
