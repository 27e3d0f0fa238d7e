"""Boxes of inputs on which a network provably keeps its label, or demonstrably loses it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._model.network import Network, parts_of
from sepcore._model.partition import cell_classes

Float32Array = NDArray[np.float32]
Runner = Callable[[Float32Array], NDArray[Any]]

# Random search tries this many uniform samples of each violated box.
RANDOM_SAMPLES = 100_000
# A counterexample violates by at least this share of the codes' distance, above a verifier's tolerance.
_LEAST_DEPTH = 1e-4
_PROBES = 33


@dataclass(frozen=True)
class Box:
    """The property that every x from `lower` to `upper` gets the class `target`."""

    lower: Float32Array
    upper: Float32Array
    target: int
    counterexample: Float32Array | None = None
    random_hits: int = 0


def _around(centre: FloatArray, radius: float, target: int) -> Box:
    with np.errstate(over="ignore"):
        return Box((centre - radius).astype(np.float32), (centre + radius).astype(np.float32), target)


def code_limits(net: Network, target: int) -> tuple[FloatArray, FloatArray] | None:
    """An output at or past these is unsafe. None for one-hot codes, where no other output may catch up."""
    if net.codes is None:
        return None
    radius = parts_of(net).codes.least_distance / 2
    return net.codes[target] - radius, net.codes[target] + radius


def violation(net: Network, target: int, outputs: NDArray[Any]) -> FloatArray:
    """How deep each row of `outputs` is in the unsafe region, in code distances; negative if it is safe."""
    outputs = outputs.astype(np.float64)
    if (limits := code_limits(net, target)) is None:
        return np.delete(outputs, target, axis=1).max(axis=1) - outputs[:, target]
    return (
        np.maximum(limits[0] - outputs, outputs - limits[1]).max(axis=1) / parts_of(net).codes.least_distance
    )


class BoxSearch:
    """Draws boxes beside the places where the label changes. A draw may fail, and then gives None.

    `runners` run the exported network: a counterexample must violate in every one of them.
    """

    def __init__(self, net: Network, runners: list[Runner], rng: np.random.Generator) -> None:
        self.net, self.partition, self.runners, self.rng = net, net.partition, runners, rng
        p = net.partition
        grid = cell_classes(p).reshape(p.shape)
        self.changes = [np.flatnonzero(np.diff(grid, axis=axis)) for axis in range(grid.ndim)]
        if not any(changes.size for changes in self.changes):
            raise ValueError("every cell has the same label, so no property can be violated")
        self.norms = np.abs(p.projections).sum(axis=1)
        # A fitted rule for three classes has projections that are dependent but for rounding.
        self.inverse = np.linalg.pinv(p.projections / self.norms[:, None], 1e-7) / self.norms
        # With dependent projections, a cell is only open some way beyond the widest of the margins.
        depths = 10 * (p.margin / self.norms).max() * self.norms
        self.edges = list(map(_finite_edges, p.boundaries, depths))

    def holding(self) -> Box | None:
        """A box inside the support of one cell, where the certificate proves the label."""
        centre, radius, _, target = self._draw()
        box = _around(centre, radius, target)
        return box if self._is_proven(box) else None

    def violated(self, narrow: bool) -> Box | None:
        """A proven box, slid towards the change of label until a corner, or much of it, is unsafe."""
        centre, radius, (axis, slide), target = self._draw()
        if not self._is_proven(_around(centre, radius, target)):
            return None
        lead = radius * np.sign(self.partition.projections[axis] * slide)
        move = slide * self.inverse[:, axis] / (self.partition.projections[axis] @ self.inverse[:, axis])
        corner = self._first_violation(centre + lead, move, target, narrow)
        if corner is None or violation(self.net, target, self.runners[0](corner[None]))[0] <= 0:
            return None
        slid = _around(corner - lead, radius, target)
        lower, upper = np.minimum(slid.lower, corner), np.maximum(slid.upper, corner)
        return Box(lower, upper, target, corner, self._count_hits(lower, upper, target))

    def _draw(self) -> tuple[FloatArray, float, tuple[int, float], int]:
        """A centre, a radius that fits its cell, a move along one axis into another class, and the class."""
        p, rng = self.partition, self.rng
        counts = np.array([changes.size for changes in self.changes])
        axis, upwards = int(rng.choice(len(counts), p=counts / counts.sum())), bool(rng.integers(2))
        faces = tuple(k - (at == axis) for at, k in enumerate(p.shape))
        cell = np.array(np.unravel_index(rng.choice(self.changes[axis]), faces))
        cell[axis] += not upwards
        low, high = np.array([edges[i : i + 2] for edges, i in zip(self.edges, cell, strict=True)]).T
        room = (high - low) / 2 - p.margin
        wanted = (low + high) / 2 + room * rng.uniform(-0.3, 0.3, len(room))
        noise = rng.standard_normal(len(self.inverse)) * (room / self.norms).min()
        centre = noise + self.inverse @ (wanted - p.projections @ noise)
        # Dependent projections cannot reach every wanted place: the radius is for where the centre did land.
        radius = ((room - np.abs(p.projections @ centre - (low + high) / 2)) / self.norms).min()
        neighbour = cell[axis] + (1 if upwards else -1)
        slide = self.edges[axis][neighbour : neighbour + 2].mean() - wanted[axis]
        target = int(cell_classes(p)[np.ravel_multi_index(tuple(cell), p.shape)])
        return centre, float(radius * rng.uniform(0.8, 0.999)), (axis, float(slide)), target

    def _is_proven(self, box: Box) -> bool:
        p = self.partition
        if not (np.isfinite([box.lower, box.upper]).all() and (box.lower < box.upper).all()):
            return False
        # Each projection is least and greatest at two of these corners, and both calls are exact.
        corners = np.where(np.vstack([p.projections > 0, p.projections < 0]), box.upper, box.lower)
        cells = p.assign(corners)
        if not p.contains(corners).all() or np.ptp(cells) or cell_classes(p)[cells[0]] != box.target:
            return False
        return self.net.certify("float32", np.maximum(np.abs(box.lower), np.abs(box.upper))).labels_correct

    def _first_violation(
        self, start: FloatArray, move: FloatArray, target: int, narrow: bool
    ) -> Float32Array | None:
        """A point on the way that every runner finds unsafe: the very first, if `narrow`."""
        low, high, needed, found = 0.0, 1.0, _LEAST_DEPTH, None
        for _ in range(6 if narrow else 1):
            steps = np.linspace(low, high, _PROBES)
            points = (start + steps[:, None] * move).astype(np.float32)
            depths = np.array([violation(self.net, target, run(points)) for run in self.runners])
            # Another runtime rounds in its own way, so stay well clear of what rounding does here.
            needed = max(needed, 4 * float(np.ptp(depths, axis=0).max()))
            unsafe = np.flatnonzero(depths.min(axis=0) >= needed)
            if not unsafe.size or unsafe[0] == 0:
                break
            at = unsafe[0] if narrow else self.rng.choice(unsafe)
            low, high, found = steps[at - 1], steps[min(at + 1, _PROBES - 1)], points[at]
        return found

    def _count_hits(self, lower: Float32Array, upper: Float32Array, target: int) -> int:
        rows, hits = max(2**20 // (len(lower) + parts_of(self.net).n_outputs), 1), 0
        for start in range(0, RANDOM_SAMPLES, rows):
            samples = self.rng.uniform(lower, upper, (min(rows, RANDOM_SAMPLES - start), len(lower)))
            if self.net.codes is None:
                hits += int((self.net.predict(samples) != self.partition.classes[target]).sum())
            else:
                hits += int((violation(self.net, target, self.net(samples)) >= 0).sum())
        return hits


def _finite_edges(boundaries: FloatArray, depth: float) -> FloatArray:
    """An unbounded interval is cut off at the usual width, or at `depth` if there is none."""
    finite = boundaries[np.isfinite(boundaries)]
    width = float(np.median(np.diff(finite))) if len(finite) > 1 else depth
    first, last = (finite[0], finite[-1]) if finite.size else (0.0, 0.0)
    return np.where(boundaries == -math.inf, first - width, np.minimum(boundaries, last + width))
