"""Stages written out as ordinary dense layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._base.limits import MAX_DENSE_WEIGHTS, check_limit
from sepcore._model.theorems import Stage

Layer = tuple[FloatArray, FloatArray, Literal["sigmoid", "identity"]]


def dense_size(groups: Sequence[Sequence[Stage]]) -> int:
    """How many weights and biases `dense_layers` would hold."""
    size = 0
    for stages in groups:
        units, outputs = _widths(stages)
        size += (len(stages[0].slabs.projection) + 1) * units + (units + 1) * outputs
    return size


def dense_layers(groups: Sequence[Sequence[Stage]]) -> tuple[Layer, ...]:
    """Two layers for each group of stages. The stages of a group share their input and run side by side."""
    check_limit(dense_size(groups), MAX_DENSE_WEIGHTS, "weights in the dense form of this network")
    with np.errstate(over="ignore"):
        layers = tuple(layer for stages in groups for layer in _side_by_side(stages))
    if not all(np.isfinite(weight).all() and np.isfinite(bias).all() for weight, bias, _ in layers):
        raise ValueError(
            "the dense weights overflow float64: scale × boundary or scale × projection is too large"
        )
    return layers


def run_layers(layers: Sequence[tuple[Any, Any, str]], x: FloatArray) -> FloatArray:
    """Run every unit, in float64."""
    with np.errstate(over="ignore", under="ignore"):
        for weight, bias, activation in layers:
            x = x @ weight + bias
            if activation == "sigmoid":
                x = 1 / (1 + np.exp(-x))
    return x


def _widths(stages: Sequence[Stage]) -> tuple[int, int]:
    return sum(len(stage.slabs.targets) for stage in stages), sum(stage.slabs.n_outputs for stage in stages)


def _side_by_side(stages: Sequence[Stage]) -> tuple[Layer, Layer]:
    n_units, n_outputs = _widths(stages)
    hidden_weight, hidden_bias = np.zeros((len(stages[0].slabs.projection), n_units)), np.zeros(n_units)
    output_weight, output_bias = np.zeros((n_units, n_outputs)), np.zeros(n_outputs)
    units = outputs = slice(0, 0)
    for stage in stages:
        slabs = stage.slabs
        units = slice(units.stop, units.stop + len(slabs.targets))
        outputs = slice(outputs.stop, outputs.stop + slabs.n_outputs)
        hidden_weight[:, units] = stage.scale * slabs.projection[:, None]
        hidden_bias[units] = -stage.scale * slabs.boundaries[:-1]
        _write_steps(stage, output_weight[units, outputs])
        if slabs.boundaries[0] == -np.inf:
            # That unit is the constant 1, so its step becomes a bias. It stays, idle, to keep k units.
            output_bias[outputs] = output_weight[units.start, outputs]
            hidden_weight[:, units.start] = hidden_bias[units.start] = output_weight[units.start] = 0
    return (hidden_weight, hidden_bias, "sigmoid"), (output_weight, output_bias, "identity")


def _write_steps(stage: Stage, steps: FloatArray) -> None:
    targets, codes = stage.slabs.targets, stage.slabs.codes
    if codes is None:
        units = np.arange(len(targets))
        steps[units, targets] = 1
        steps[units[1:], targets[:-1]] -= 1
    else:
        steps[:] = codes[targets]
        steps[1:] -= codes[targets[:-1]]
