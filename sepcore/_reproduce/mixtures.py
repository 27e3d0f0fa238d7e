"""The talk's last question: how much is lost by treating a Gaussian mixture as separable?"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import multivariate_normal

from sepcore._base.checks import FloatArray
from sepcore._fit.mixture.error import mixture_error
from sepcore._fit.mixture.fit import fit_mixture
from sepcore._reproduce.result import Result, ResultTable

NOISES = (0.25, 0.35, 0.5, 0.7, 1.0)
N_SIMULATED = 400_000
_QUADRATURE_POINTS = 600


class Mixture(NamedTuple):
    """Equally likely components in the plane. `shapes` are their covariances at noise level 1."""

    means: FloatArray
    shapes: FloatArray
    labels: Any


def qam16() -> Mixture:
    """Its Bayes rule is itself a grid, so nothing need be lost."""
    levels = np.array([-3.0, -1, 1, 3])
    means = np.stack(np.meshgrid(levels, levels), axis=-1).reshape(-1, 2)
    return Mixture(means, np.tile(np.eye(2), (16, 1, 1)), np.arange(16))


def pinwheel() -> Mixture:
    """Six long components round a circle, in three classes. Its Bayes rule is curved."""
    angles = np.arange(6) * np.pi / 3
    along = np.stack([np.cos(angles + 1), np.sin(angles + 1)], axis=1)
    shapes = 0.5 * np.eye(2) + 1.5 * along[:, :, None] * along[:, None, :]
    return Mixture(2 * np.stack([np.cos(angles), np.sin(angles)], axis=1), shapes, np.arange(6) % 3)


MIXTURES = {"16-QAM": qam16, "Pinwheel": pinwheel}


def bayes_error(means: FloatArray, covariances: FloatArray, labels: Any) -> float:
    """The mass of every class but the likeliest, by the midpoint rule."""
    reach = np.abs(means).max() + 6 * np.sqrt(covariances.max())
    # Turned, so that the grid's points do not line up with a decision boundary.
    ticks, step = np.linspace(-reach, reach, _QUADRATURE_POINTS, retstep=True)
    turn = np.array([[np.cos(0.3), np.sin(0.3)], [-np.sin(0.3), np.cos(0.3)]])
    points = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2) @ turn
    densities = np.zeros((labels.max() + 1, len(points)))
    for mean, covariance, label in zip(means, covariances, labels, strict=True):
        densities[label] += multivariate_normal.pdf(points, mean, covariance) / len(means)
    return float((densities.sum(axis=0) - densities.max(axis=0)).sum() * step**2)


class Level(NamedTuple):
    noise: float
    shape: tuple[int, ...]
    computed: float
    simulated: float
    standard_error: float
    bayes: float


def _measure(mixture: Mixture, noise: float, rng: np.random.Generator) -> Level:
    means, covariances, labels = mixture.means, mixture.shapes * noise**2, mixture.labels
    p = fit_mixture(means, covariances, labels, max_projections=2)
    drawn = rng.integers(len(means), size=N_SIMULATED)
    offsets = np.linalg.cholesky(covariances)[drawn] @ rng.standard_normal((N_SIMULATED, 2, 1))
    simulated = float(np.mean(p.predict(means[drawn] + offsets[:, :, 0]) != labels[drawn]))
    return Level(
        noise,
        p.shape,
        mixture_error(p, means, covariances, labels).error,
        simulated,
        float(np.sqrt(simulated * (1 - simulated) / N_SIMULATED)),
        bayes_error(means, covariances, labels),
    )


def run() -> Result:
    rng = np.random.default_rng(0)
    levels = {name: [_measure(make(), noise, rng) for noise in NOISES] for name, make in MIXTURES.items()}
    tables = [
        ResultTable(
            f"{name}: the error of a fitted partition of two projections, computed, and simulated on "
            f"{N_SIMULATED:,} samples, beside the least possible. The talk gives no figure.",
            ["noise", "cells", "computed", "simulated", "standard error", "Bayes error"],
            [
                [
                    f"{level.noise}",
                    " x ".join(map(str, level.shape)),
                    *(f"{value:.6f}" for value in level[2:]),
                ]
                for level in measured
            ],
        )
        for name, measured in levels.items()
    ]
    return Result("Gaussian mixtures", tables, partial(_draw, levels))


def _draw(levels: dict[str, list[Level]], figure: Any) -> None:
    figure.set_size_inches(10, 4.2)
    for ax, (name, measured) in zip(figure.subplots(1, len(levels)), levels.items(), strict=True):
        noise, _, computed, simulated, standard_error, bayes = map(list, zip(*measured, strict=True))
        ax.plot(noise, bayes, color="0.75", linewidth=5, label="Bayes error")
        ax.plot(noise, computed, color="black", linewidth=1, label="partition, computed")
        bars = 2 * np.array(standard_error)
        ax.errorbar(noise, simulated, bars, fmt="C1o", markersize=4, label="simulated, ± 2 standard errors")
        ax.set(title=name, xlabel="noise level", ylabel="probability of a wrong label", yscale="log")
        ax.legend(loc="lower right")
