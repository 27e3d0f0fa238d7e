"""The talk's simulation: 6,000 samples in 20 intervals, as the scale sweeps."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._model.network import Network, build_network
from sepcore._model.partition import Partition
from sepcore._model.synthetic import make_separable
from sepcore._reproduce.result import Result, ResultTable

N_SAMPLES, N_INTERVALS, MARGIN = 6000, 20, 0.1
EPSILON, SMALL_EPSILON = 0.5, 0.01
TALK_SCALE = 11.02


class Trial(NamedTuple):
    scale: float
    worst: float
    bound: float
    beyond: int
    accuracy: float


def samples() -> tuple[FloatArray, Any, Partition]:
    return make_separable(N_SAMPLES, shape=N_INTERVALS, margin=MARGIN, seed=0)


def named_scales(p: Partition, epsilon: float) -> dict[str, float]:
    natural = build_network(p, epsilon).scale
    tight = build_network(p, epsilon, scale="tight").scale
    return {"tight": tight, "base 10": natural / math.log(10), "natural log": natural}


def errors(net: Network, X: FloatArray, y: Any) -> FloatArray:
    """Each row's distance from its one-hot code, where the classes are 0, 1, 2 and so on."""
    return np.abs(net(X) - np.eye(len(net.partition.classes))[y]).max(axis=1)


def run() -> Result:
    X, y, p = samples()

    def trial(epsilon: float, scale: float) -> Trial:
        net = build_network(p, epsilon, scale=scale)
        error, accuracy = errors(net, X, y), np.mean(net.predict(X) == y)
        return Trial(scale, error.max(), net.certify().error_bound, int((error > epsilon).sum()), accuracy)

    marks = {epsilon: named_scales(p, epsilon) for epsilon in (EPSILON, SMALL_EPSILON)}
    named = {e: {name: trial(e, scale) for name, scale in scales.items()} for e, scales in marks.items()}
    sweep = [("", trial(EPSILON, scale)) for scale in (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 50, 100)]
    sweep = sorted([*sweep, *named[EPSILON].items()], key=lambda entry: entry[1].scale)
    curve = [trial(EPSILON, scale) for scale in np.geomspace(0.05, 100, 80).tolist()]

    half, small = named[EPSILON], named[SMALL_EPSILON]
    summary = ResultTable(
        f"{N_SAMPLES:,} samples, {N_INTERVALS} intervals with a class each, margin {MARGIN}, one-hot codes, "
        f"epsilon = {EPSILON}. The talk's formula is log(sqrt(k) max|w_j| / epsilon) / margin.",
        ["", "talk", "ours"],
        [
            ["scale, with the logarithm in base 10", f"{TALK_SCALE}", f"{half['base 10'].scale:.2f}"],
            ["scale, with the natural logarithm", "-", f"{half['natural log'].scale:.2f}"],
            ["least scale that we can prove (tight)", "-", f"{half['tight'].scale:.2f}"],
            ["samples beyond epsilon at the talk's scale", "0", f"{half['base 10'].beyond}"],
            ["parameters", "d + (m+1)k", f"{build_network(p).n_parameters}"],
        ],
    )
    verdict = "breaks" if small["base 10"].beyond else "does not break"
    tables = [
        summary,
        _trials(f"As the scale grows, at epsilon = {EPSILON}:", sweep),
        _trials(f"At epsilon = {SMALL_EPSILON}, base 10 {verdict} the theorem:", list(small.items())),
    ]
    return Result("Theorem 1: the simulation", tables, partial(_draw, curve, marks))


def _trials(caption: str, trials: list[tuple[str, Trial]]) -> ResultTable:
    rows = [
        [name, f"{t.scale:.2f}", f"{t.worst:.3g}", f"{t.bound:.3g}", f"{t.beyond:,}", f"{t.accuracy:.2%}"]
        for name, t in trials
    ]
    header = ["", "scale", "worst error", "proven bound", "beyond epsilon", "accuracy"]
    return ResultTable(caption, header, rows)


def _draw(curve: list[Trial], marks: dict[float, dict[str, float]], figure: Any) -> None:
    figure.set_size_inches(13, 4.2)
    accuracy, half, small = figure.subplots(1, 3)
    scales = [t.scale for t in curve]
    accuracy.plot(scales, [100 * t.accuracy for t in curve], color="black")
    accuracy.set(title="Accuracy on the samples", xscale="log", ylabel="%", ylim=(0, 104))
    for ax, epsilon in (half, EPSILON), (small, SMALL_EPSILON):
        ax.plot(scales, [t.bound for t in curve], color="0.75", linewidth=4, label="proven bound")
        ax.plot(scales, [t.worst for t in curve], color="black", linewidth=1, label="worst error")
        ax.axhline(epsilon, color="tab:red", linestyle=":", label=f"ε = {epsilon}")
        ax.set(title=f"Error, with the scales for ε = {epsilon}", ylabel="error")
    half.set(xscale="log", ylim=(0, 1.04))
    small.set(yscale="log", xlim=(0, 100))
    for ax, epsilon in (accuracy, EPSILON), (half, EPSILON), (small, SMALL_EPSILON):
        for (name, scale), colour in zip(marks[epsilon].items(), ["C2", "C1", "C0"], strict=True):
            ax.axvline(scale, color=colour, linestyle="--", linewidth=1.2, label=f"{name}: {scale:.2f}")
        ax.set_xlabel("scale")
        ax.legend(loc="lower right" if ax is accuracy else "lower left", fontsize="small", framealpha=1)
