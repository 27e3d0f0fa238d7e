"""The few directions that best predict the class together: the narrow first layer of a small network."""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.sample import Sample

HIDDEN_UNITS = 48
STEPS = 1000
BATCH_ROWS = 256
FIRST_RATE = 0.03


def bottleneck(sample: Sample, width: int, rng: np.random.Generator) -> np.ndarray:
    """An orthonormal basis (d, width) for the first layer of a network trained, by Adam, on whitened rows."""
    points = np.clip(sample.points - np.median(sample.points[:1000], axis=0), -8, 8).astype(np.float32)
    weights = sample.weights.astype(np.float32)[:, None]
    hidden = HIDDEN_UNITS
    shapes = (sample.n_features, width), (width, hidden), (hidden,), (hidden, sample.n_classes)
    sizes = 0.3 / np.sqrt(sample.n_features), 0.7, 0.5, 0.1
    layers = [rng.normal(0, *pair).astype(np.float32) for pair in zip(sizes, shapes, strict=True)]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step, start in enumerate(rng.integers(max(len(points) - BATCH_ROWS, 1), size=STEPS), 1):
        rows = slice(start, start + BATCH_ROWS)
        gradients = _gradients(layers, points[rows], sample.labels[rows], weights[rows])
        for layer, mean, square, gradient in zip(layers, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            layer -= FIRST_RATE * (1 - step / STEPS) * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-6)
    return np.linalg.qr(layers[0].astype(float))[0]


def _gradients(
    layers: list[np.ndarray], points: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    neck, spread, bias, output = layers
    z = points @ neck
    hidden = np.maximum(z @ spread + bias, 0)
    scores = hidden @ output
    errors = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
    errors /= errors.sum(axis=1, keepdims=True)
    errors[np.arange(len(labels)), labels] -= 1
    errors *= weights
    hidden_errors = errors @ output.T * (hidden > 0)
    return (
        points.T @ (hidden_errors @ spread.T),
        z.T @ hidden_errors,
        hidden_errors.sum(axis=0),
        hidden.T @ errors,
    )
