"""The talk's main idea: as the scale grows, all rows of an interval give the hidden layer one pattern."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._model.dense import run_layers
from sepcore._model.network import build_network
from sepcore._reproduce.result import Result, ResultTable
from sepcore._reproduce.simulation import EPSILON, N_INTERVALS, named_scales, samples


def run() -> Result:
    X, _, p = samples()
    X = X[np.argsort(X @ p.projections[0])]
    intervals, pattern = p.assign(X), np.tri(N_INTERVALS)
    scales = {"gentle": 0.5, **named_scales(p, EPSILON), "steep": 100.0}
    rows, activities = [], {}
    for name, scale in scales.items():
        activity = run_layers(build_network(p, scale=scale).layers[:1], X)
        groups = [activity[intervals == interval] for interval in range(N_INTERVALS)]
        distance = np.abs(activity - pattern[intervals])
        spread = max(np.ptp(group, axis=0).max() for group in groups)
        condition = np.linalg.cond([group.mean(axis=0) for group in groups])
        saturated = np.mean(distance < 0.01)
        rows.append(
            [
                name,
                f"{scale:.2f}",
                f"{distance.max():.3g}",
                f"{spread:.3g}",
                f"{saturated:.1%}",
                f"{condition:.3g}",
            ]
        )
        activities[f"{name}: {scale:.2f}"] = activity
    rows.append(["talk, in the limit", "inf", "0", "0", "100%", f"{np.linalg.cond(pattern):.3g}"])
    table = ResultTable(
        "In interval i the first i hidden units should be 1 and the rest 0. Below: the worst distance from "
        "that pattern, the worst spread of a unit within an interval, the share of activities within 0.01 of "
        "the pattern, and the condition number of the intervals' mean activities, which the talk inverts.",
        ["", "scale", "distance", "spread", "saturated", "condition"],
        rows,
    )
    return Result("Saturation of the hidden layer", [table], partial(_draw, activities, intervals))


def _draw(activities: dict[str, FloatArray], intervals: Any, figure: Any) -> None:
    figure.set_size_inches(13, 3.8)
    axes = figure.subplots(1, len(activities), sharey=True)
    shown = np.arange(0, N_INTERVALS, 3)
    middles = (np.searchsorted(intervals, shown) + np.searchsorted(intervals, shown + 1)) / 2
    for ax, (name, activity) in zip(axes, activities.items(), strict=True):
        image = ax.imshow(activity, aspect="auto", interpolation="nearest", vmin=0, vmax=1)
        ax.set(title=name, xlabel="hidden unit")
        ax.set_xticks(shown, shown + 1)
    axes[0].set_yticks(middles, shown + 1)
    axes[0].set_ylabel("interval (samples in order of a·x)")
    figure.colorbar(image, ax=axes, label="activity", pad=0.01)
