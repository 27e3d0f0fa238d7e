"""The benchmark's models and rows."""

import functools

import numpy as np

import sepcore

N_ROWS = 2_000_000
WORKLOADS = {
    "slabs-20": {"shape": 20, "n_features": 2, "n_classes": 20},
    "slabs-1024": {"shape": 1024, "n_features": 16, "n_classes": 10},
    "grid-16x16": {"shape": (16, 16), "n_features": 8, "n_classes": 10},
}


@functools.lru_cache(maxsize=1)
def workload(name, dtype, seed):
    """Rows from the support, in random order, and the network with the paper's scale at ε = 0.5."""
    X, _, partition = sepcore.make_separable(N_ROWS, seed=seed, **WORKLOADS[name])
    return X.astype(dtype), sepcore.build_network(partition)


def binary_codes(n_classes):
    """Each class's number in binary."""
    return np.arange(n_classes)[:, None] >> np.arange((n_classes - 1).bit_length()) & 1


def qam_receiver(levels):
    """Minimum-distance decisions for the square constellation with these levels on each axis."""
    boundaries = np.concatenate([[-np.inf], (levels[1:] + levels[:-1]) / 2, [np.inf]])
    symbols = np.arange(len(levels) ** 2).reshape(len(levels), -1)
    return sepcore.Partition(np.eye(2), [boundaries, boundaries], symbols, np.diff(levels).min() / 8)


def noisy_symbols(levels, seed):
    rng = np.random.default_rng(seed)
    received = rng.choice(levels, (N_ROWS, 2)) + rng.normal(0, 0.5, (N_ROWS, 2))
    return received.astype(np.float32).view(np.complex64).ravel()
