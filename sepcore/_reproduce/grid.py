"""The Lemma and Theorem 2 on a grid of two projections."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._model.dense import run_layers
from sepcore._model.network import build_network, parts_of
from sepcore._model.synthetic import make_separable
from sepcore._model.theorems import Stage
from sepcore._reproduce.result import Result, ResultTable
from sepcore._reproduce.simulation import EPSILON, MARGIN, N_SAMPLES, errors

SHAPE, N_CLASSES = (5, 4), 6


def _count(stage: Stage) -> int:
    """The numbers that specify a stage: its projection, its knots and its steps."""
    return stage.slabs.projection.size + stage.slabs.targets.size * (1 + stage.slabs.n_outputs)


def run() -> Result:
    X, y, p = make_separable(N_SAMPLES, shape=SHAPE, n_classes=N_CLASSES, margin=MARGIN, seed=0)
    net, (n, d), cells = build_network(p, EPSILON), p.projections.shape, p.assign(X)
    flattened = run_layers(net.layers[:2], X) @ parts_of(net).output.slabs.projection
    edges = parts_of(net).output.slabs.boundaries
    clearance = np.minimum(flattened - edges[cells], edges[cells + 1] - flattened).min()
    promised, n_cells = 1 / (4 * math.sqrt(n)), math.prod(SHAPE)
    lemma = ResultTable(
        f"{N_SAMPLES:,} samples in a {SHAPE[0]} x {SHAPE[1]} grid, {N_CLASSES} classes, margin {MARGIN}. "
        "Layers 1 and 2 flatten the grid onto one coordinate, and layers 3 and 4 are Theorem 1 along it.",
        ["", "talk", "ours"],
        [
            [
                "intervals of the flattened coordinate",
                f"{n_cells}",
                f"{len(set(np.digitize(flattened, edges)))}",
            ],
            ["its margin, 1 / (4 sqrt(n))", f"at least {promised:.4f}", f"{clearance:.4f}"],
            ["worst error on the samples", f"at most {EPSILON}", f"{errors(net, X, y).max():.3g}"],
            ["proven bound on the whole support", f"{EPSILON}", f"{net.certify().error_bound:.3g}"],
            ["accuracy", "100%", f"{np.mean(net.predict(X) == y):.2%}"],
        ],
    )
    front, back = sum(map(_count, parts_of(net).axes)), _count(parts_of(net).output)
    formula = n * (d + 1) + 2 * sum(SHAPE) + (N_CLASSES + 1) * n_cells
    counts = ResultTable(
        "Parameters, by the talk's formulas and counted in the network:",
        ["", "talk", "ours"],
        [
            ["Theorem 1 on the flattened data, n + (m+1)K", f"{n + (N_CLASSES + 1) * n_cells}", f"{back}"],
            ["Theorem 2, n(d+1) + 2 sum(k) + (m+1)K", f"{formula}", f"{front + back}"],
            [
                "as dense layers, with no weight shared",
                "-",
                f"{sum(w.size + b.size for w, b, _ in net.layers)}",
            ],
        ],
    )
    draw = partial(_draw, X, y, cells, flattened, edges, promised)
    return Result("The Lemma and Theorem 2", [lemma, counts], draw)


def _draw(
    X: FloatArray, y: Any, cells: Any, flattened: FloatArray, edges: FloatArray, margin: float, figure: Any
) -> None:
    figure.set_size_inches(12, 4.8)
    plane, line = figure.subplots(1, 2, width_ratios=[2, 3])
    colours = [f"C{label}" for label in y]
    plane.scatter(*X.T, c=colours, s=2, linewidths=0)
    for cell in range(len(edges) - 1):
        centre = X[cells == cell].mean(axis=0)
        plane.text(*centre, cell, ha="center", va="center", bbox={"fc": "white", "lw": 0, "pad": 1.5})
    plane.set(title="The grid: cells by number, classes by colour", xlabel="x₁", ylabel="x₂", aspect="equal")
    for edge in edges:
        band = line.axvspan(edge - margin, edge + margin, color="0.88", linewidth=0)
        cut = line.axvline(edge, color="0.3", linewidth=0.6)
    line.scatter(flattened, X[:, 1], c=colours, s=4, linewidths=0, zorder=3)
    line.set(title="After layers 1 and 2", xlabel="flattened coordinate, (p₁ + p₂) / √2", ylabel="x₂")
    line.secondary_xaxis("top").set_xticks((edges[1:] + edges[:-1]) / 2, range(len(edges) - 1))
    line.legend([cut, band], ["boundary", f"promised margin, {margin:.3f}"], loc="upper right", framealpha=1)
