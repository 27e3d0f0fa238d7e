"""Partitions for integer input, and the rows most likely to show a fault in whole-number arithmetic."""

import warnings

import numpy as np

import sepcore

INTEGER_TYPES = ["int8", "uint8", "int16", "uint16"]


def spread_partition(projections, shape, dtype, n_classes=7, seed=0):
    """Cuts all over what the projections reach, and a little beyond."""
    rng, limits, projections = np.random.default_rng(seed), np.iinfo(dtype), np.atleast_2d(projections)
    ends = np.sort([projections * float(limits.min), projections * float(limits.max)], axis=0).sum(axis=2)
    boundaries = []
    for low, high, k in zip(*ends, shape, strict=True):
        # Each cut has a stretch of its own, so that none collapse.
        places = (np.arange(k - 1) + rng.uniform(0.3, 0.7, k - 1)) / max(k - 1, 1)
        boundaries.append([-np.inf, *(low + (high - low) * (1.1 * places - 0.05)), np.inf])
    labels = rng.permutation(np.prod(shape)).reshape(shape) % n_classes
    return sepcore.Partition(projections, boundaries, labels, 1e-4 * (ends[1] - ends[0]))


def every_row(dtype, n_features):
    values = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    return np.stack(np.meshgrid(*[values] * n_features), axis=-1).reshape(-1, n_features)


def hard_rows(p, dtype, n_rows, seed=0):
    """Each projection's two extremes, other corners, random rows, and rows within a count of a cut."""
    rng, limits, n_features = np.random.default_rng(seed), np.iinfo(dtype), p.projections.shape[1]
    size, ends = (n_rows // 3, n_features), np.array([limits.min, limits.max])
    extremes = ends[(np.vstack([p.projections, -p.projections]) > 0).astype(int)]
    near = []
    for axis in rng.integers(len(p.shape), size=size[0]):
        # The line between the two extremes crosses every cut that can be reached.
        top, bottom = extremes[axis], extremes[len(p.shape) + axis]
        a, cut = p.projections[axis], rng.choice(p.boundaries[axis][1:])
        near.append(bottom + (top - bottom) * np.clip((cut - a @ bottom) / (a @ (top - bottom)), 0, 1))
    near = np.clip(np.rint(near + rng.uniform(-1, 1, size)), *ends)
    return np.vstack([extremes, rng.choice(ends, size), rng.integers(*ends, size), near]).astype(dtype)


def unwarned(export, *arguments, **options):
    """Quantise whether or not cuts are lost: the answers must be right either way."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "quantised for")
        return export(*arguments, **options)
