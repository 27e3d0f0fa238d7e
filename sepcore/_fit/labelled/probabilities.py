"""Class probabilities from the training weight in each cell."""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.sample import group_sums
from sepcore._fit.common.weights import LEAST_COST

# The weight that the cells with the same label lend to each cell, and that all classes lend to those.
BORROWED = 2.0
UNIFORM = 1.0


def cell_probabilities(counts: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Smoothed class shares, shape (cells, c), in which each cell's own label is strictly the likeliest.

    Each class's share is weighed by its cost, as the labels were.
    """
    n_classes = counts.shape[-1]
    counts, labels = counts.reshape(-1, n_classes), labels.ravel()
    pooled = group_sums(labels, n_classes, np.ones(len(labels)), counts) + UNIFORM / n_classes
    smoothed = counts + BORROWED * (pooled / pooled.sum(axis=1, keepdims=True))[labels]
    smoothed *= np.maximum(costs / costs.max(), LEAST_COST)
    # A cell with few rows may take its label from a smooth model that outvotes them.
    own = np.arange(len(labels)), labels
    rivals = np.where(np.arange(n_classes) == labels[:, None], 0, smoothed).max(axis=1)
    smoothed[own] = np.maximum(smoothed[own], 1.01 * rivals)
    return smoothed / smoothed.sum(axis=1, keepdims=True)
