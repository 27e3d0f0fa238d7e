"""Labelled rows as the search sees them: merged, in a canonical order, and in convenient coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sepcore._base.once import cached_property
from sepcore._kernels.fit.cutting import add_to_groups

BLOCK_ROWS = 4096
# Rows enough for a median.
MEDIAN_ROWS = 1000
# A draw keeps this many rows of each class, enough to place its cell.
ROWS_PER_RARE_CLASS = 24
# If this share of the rows meet an equal row with another label, equal rows were drawn apart, not copied.
CLASHES = 0.02


@dataclass(frozen=True)
class Sample:
    """Rows (n, d), the number of each row's class, and positive weights: what an error on each row costs.

    `counts` say how often each row was seen, where that is not its weight. Both have the same total.
    """

    points: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    n_classes: int
    counts: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_features(self) -> int:
        return self.points.shape[1]

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def class_weights(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.n_classes)

    @property
    def counted(self) -> Sample:
        """The rows as evidence: weighted by their counts, whatever they cost."""
        return self if self.counts is None else replace(self, weights=self.counts, counts=None)

    @cached_property
    def effective_rows(self) -> float:
        """So many rows of equal cost would measure an error rate as well (Kish's effective sample size)."""
        return self.total**2 / float(np.sum(self.weights**2 / self.counted.weights))

    def take(self, rows: np.ndarray | slice) -> Sample:
        counts = None if self.counts is None else self.counts[rows]
        return Sample(self.points[rows], self.labels[rows], self.weights[rows], self.n_classes, counts)

    def at(self, points: np.ndarray) -> Sample:
        """The same rows in other coordinates."""
        return replace(self, points=points)

    def head(self, size: int) -> Sample:
        """About `size` rows, with every class among them. The canonical order makes them a random draw."""
        if len(self) <= size:
            return self
        chosen = np.arange(len(self)) < size
        chosen[self.counted.weights > 4 * self.total / size] = True
        quotas = np.full(self.n_classes, ROWS_PER_RARE_CLASS)
        if self.counts is not None:
            # A rare class that costs much needs its share of the rows as well.
            quotas = np.maximum(quotas, size / 2 * self.class_weights / self.total)
        seen = np.bincount(self.labels[:size], minlength=self.n_classes)
        rare = np.flatnonzero(~chosen & (seen < quotas)[self.labels])
        rare = rare[np.argsort(self.labels[rare], kind="stable")]
        place_in_class = np.arange(len(rare)) - np.searchsorted(self.labels[rare], self.labels[rare])
        chosen[rare[place_in_class < quotas[self.labels[rare]]]] = True
        drawn = self.take(np.flatnonzero(chosen))
        if self.counts is None:
            return drawn
        factors = self.class_weights[drawn.labels] / drawn.class_weights[drawn.labels]
        return replace(drawn, weights=drawn.weights * factors * (drawn.counted.total / self.total))


def group_sums(groups: np.ndarray, n_groups: int, weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The weighted sum of the points of each group, shape (n_groups, d)."""
    if not len(groups) == len(weights) == len(points) or (
        len(groups) and not 0 <= groups.min() <= groups.max() < n_groups
    ):
        raise IndexError("each point needs a weight, and a group that exists")
    sums = np.zeros((n_groups, points.shape[1]))
    add_to_groups(
        np.ascontiguousarray(groups, np.intp),
        np.ascontiguousarray(weights, float),
        np.asarray(points, float),
        sums,
    )
    return sums.astype(np.result_type(weights, points), copy=False)


def group_means(groups: np.ndarray, n_groups: int, weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The weighted mean of the points of each group; zero for an empty one."""
    totals = np.bincount(groups, weights, n_groups)
    sums = group_sums(groups, n_groups, weights, points)
    return sums / np.where(totals > 0, totals, 1).astype(sums.dtype)[:, None]


def scatter(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of the outer products of the points."""
    scaled = points * np.sqrt(weights / weights.sum())[:, None]
    return scaled.T @ scaled


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = points @ (-2 * others.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.maximum(distances, 0, out=distances)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row at length one; a zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def _scramble(words: np.ndarray) -> np.ndarray:
    words = (words ^ (words >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return words ^ (words >> np.uint64(29))


def row_keys(points: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row's values."""
    salts = _scramble(np.arange(1, points.shape[1] + 1, dtype=np.uint64))
    keys = np.empty(len(points), np.uint64)
    for start in range(0, len(points), BLOCK_ROWS):
        # Adding zero turns −0.0 into 0.0.
        words = np.ascontiguousarray(points[start : start + BLOCK_ROWS] + 0.0).view(np.uint64)
        keys[start : start + BLOCK_ROWS] = _scramble(_scramble(words) + salts).sum(axis=1)
    return keys


def canonical(sample: Sample, rng: np.random.Generator) -> Sample:
    """Merge equal rows, drop those without weight, and shuffle in a way that only values and `rng` decide.

    After this a weight of 2 cannot be told from a repeated row, nor one row order from another.
    """
    salts = rng.integers(2**63, size=sample.n_classes, dtype=np.uint64)
    keys = _scramble(_scramble(row_keys(sample.points) + salts[sample.labels]))
    order = np.argsort(keys)
    order = order[sample.weights[order] > 0]
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    del keys
    earlier, later = order[repeats], order[repeats + 1]
    equal = (sample.points[earlier] == sample.points[later]).all(axis=1)
    is_first = np.ones(len(order), bool)
    is_first[repeats[equal & (sample.labels[earlier] == sample.labels[later])] + 1] = False
    firsts = np.flatnonzero(is_first)
    weights = np.add.reduceat(sample.weights[order], firsts)
    rows = order[firsts]
    del order, firsts
    return Sample(sample.points.take(rows, axis=0), sample.labels[rows], weights, sample.n_classes)


def unmerged(sample: Sample, rng: np.random.Generator) -> Sample:
    """Repeat rows again if equal ones often differ in label, and so were drawn apart.

    Holding out such a row with all its repeats would leave only the rival label to learn from.
    """
    seen = sample.counted
    if clashing_share(seen) < CLASHES:
        return sample
    repeats = np.rint(seen.weights * min(1, max(BLOCK_ROWS, len(sample)) / seen.total)).clip(1).astype(int)
    rows = rng.permutation(np.repeat(np.arange(len(sample)), repeats))
    counts = None if sample.counts is None else sample.counts / repeats
    return replace(sample, weights=sample.weights / repeats, counts=counts).take(rows)


def clashing_share(sample: Sample) -> float:
    """The share of the weight of merged rows that meets an equal row with another label."""
    _, places, sizes = np.unique(row_keys(sample.points), return_inverse=True, return_counts=True)
    return float(sample.weights[sizes[places] > 1].sum()) / sample.total
