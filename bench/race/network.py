"""Small networks against the dense network."""

import numpy as np

import sepcore
from race.harness import DISTINCT_ROWS, race, tiled


def network(rng, d, shape, classes, codes="one-hot", scale="paper", epsilon=0.01, dtype="f4"):
    X, _, p = sepcore.make_separable(
        DISTINCT_ROWS, shape=shape, n_features=d, n_classes=classes, seed=int(rng.integers(1 << 30))
    )
    bits = np.arange(classes)[:, None] >> np.arange((classes - 1).bit_length()) & 1
    net = sepcore.build_network(p, epsilon, codes=bits if codes == "bits" else None, scale=scale)
    (first, bias, _), *middle, (steps, _, _) = net.layers
    strides, cell_bias = (middle[0][0] @ middle[1][0][:, 0], middle[1][1]) if middle else (bias, bias)
    model = np.concatenate([first[:, :: shape[0]].T.ravel(), bias, strides, cell_bias, steps.ravel()])
    X, m = tiled(X.astype(dtype))[: 1 << 21], steps.shape[1]
    sizes = {"D": d, "P": len(shape), "K": shape[0], "CELLS": len(steps), "M": m}
    return race(net, X, np.empty((len(X), m), dtype), "NETWORK", model, **sizes)


NETWORKS = [
    (1, (2,), 2, "bits"),
    (1, (4,), 4, "bits"),
    (2, (4,), 4),
    (8, (8,), 3),
    (2, (8,), 8, "bits", "tight"),
    (2, (20,), 20),
    (2, (20,), 2, "bits"),
    (2, (2, 2), 2),
    (2, (4, 4), 16, "bits"),
    (6, (3, 3), 3),
    (4, (2, 2, 2), 3),
]
GROUPS = {"network": {"network " + " ".join(map(str, case)): (network, *case) for case in NETWORKS}}
