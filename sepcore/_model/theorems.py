"""The constructions of Min and Chung: Theorem 1, the Lemma and Theorem 2."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._model.partition import Partition, cell_classes


@dataclass(frozen=True, eq=False)
class Slabs:
    """Definition 1, with codes: what Theorem 1 is given.

    Interval ``i`` wants the output ``codes[targets[i]]``; if `codes` is None, the one-hot vector of length
    `n_outputs` for ``targets[i]``.
    """

    projection: FloatArray
    boundaries: FloatArray
    margin: float
    targets: NDArray[np.int32]
    codes: FloatArray | None
    n_outputs: int


@dataclass(frozen=True, eq=False)
class Stage:
    """The two layers ``g(x) = Σ_i σ(scale · (a·x - b_i)) · W_i``, with ``W_i = f(y_i) - f(y_{i-1})``."""

    slabs: Slabs
    scale: float


def log_step_norm(slabs: Slabs) -> float:
    """``ln max_j ‖column j of W‖₂``, without forming W."""
    targets = slabs.targets
    if slabs.codes is None:
        changes = np.flatnonzero(targets[1:] != targets[:-1])
        entries = np.bincount(np.concatenate([targets[:1], targets[changes], targets[changes + 1]]))
        return math.log(entries.max()) / 2
    n_codes = len(slabs.codes)
    pairs, repeats = np.unique(targets[:-1].astype(np.int64) * n_codes + targets[1:], return_counts=True)
    largest = 0.0
    for column in slabs.codes.T:
        steps = np.append(
            (column[pairs % n_codes] - column[pairs // n_codes]) * np.sqrt(repeats), column[targets[0]]
        )
        # Scaled, so that squares neither overflow nor vanish.
        if size := np.abs(steps).max():
            largest = max(largest, size * math.sqrt(np.square(steps / size).sum()))
    return math.log(largest) if largest else -math.inf


def theorem1(slabs: Slabs, epsilon: float) -> Stage:
    """Two layers within `epsilon` on the support: ``c = ln(√k · max_j ‖w_j‖₂ / ε) / δ``."""
    log_ratio = math.log(len(slabs.targets)) / 2 + log_step_norm(slabs) - math.log(epsilon)
    # The error is at most √k·‖w_j‖₂·σ(-cδ). If √k·‖w_j‖₂ ≤ ε, to rounding, every positive scale holds.
    scale = (log_ratio if log_ratio > 1e-12 else 1.0) / slabs.margin
    if not math.isfinite(scale):
        raise ValueError(f"margin {slabs.margin} is too small: the scale overflows. Rescale the projection")
    return Stage(slabs, scale)


def axis_slabs(partition: Partition, axis: int) -> Slabs:
    """One axis of a grid, where interval ``i`` wants its share of the flat cell index, ``i · stride``."""
    targets = np.arange(partition.shape[axis], dtype=np.int32)
    codes = targets[:, None].astype(np.float64) * math.prod(partition.shape[axis + 1 :])
    margin = float(partition.margin[axis])
    return Slabs(partition.projections[axis], partition.boundaries[axis], margin, targets, codes, 1)


def lemma(partition: Partition) -> tuple[Stage, ...]:
    """One Theorem 1 network per axis. On the support their outputs add up to the flat cell index ± 1/4."""
    n = len(partition.shape)
    return tuple(theorem1(axis_slabs(partition, axis), 1 / (4 * n)) for axis in range(n))


def output_slabs(partition: Partition, codes: FloatArray | None) -> Slabs:
    """What the last two layers see: the partition itself, or a grid as the Lemma has flattened it."""
    n = len(partition.shape)
    wanted = (cell_classes(partition), codes, len(partition.classes) if codes is None else codes.shape[1])
    if n == 1:
        return Slabs(partition.projections[0], partition.boundaries[0], float(partition.margin[0]), *wanted)
    root = math.sqrt(n)
    return Slabs(
        np.full(n, 1 / root), (np.arange(partition.labels.size + 1) - 0.5) / root, 1 / (4 * root), *wanted
    )


def theorem2(partition: Partition, codes: FloatArray | None, epsilon: float) -> tuple[Sequence[Stage], Stage]:
    """Four layers within `epsilon` on the support of a grid: the Lemma, then Theorem 1."""
    return lemma(partition), theorem1(output_slabs(partition, codes), epsilon)


def count_parameters(shape: tuple[int, ...], n_features: int, n_outputs: int) -> int:
    """``d + (m+1)k`` for Theorem 1, and ``n(d+1) + 2Σk_s + (m+1)Πk_s`` for Theorem 2."""
    front = n_features if len(shape) == 1 else len(shape) * (n_features + 1) + 2 * sum(shape)
    return front + (n_outputs + 1) * math.prod(shape)
