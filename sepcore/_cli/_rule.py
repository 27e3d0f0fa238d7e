"""A model in words, in the names of its features."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sepcore._base.text import counted, formula, label_text, printable, shortened
from sepcore._cli._console import aligned, percent
from sepcore._cli._models import column_names, digits_for, has_probabilities
from sepcore._model.network import partition_of
from sepcore._model.partition import cell_classes

if TYPE_CHECKING:
    from sepcore import Mixture, Partition

# More lines than anyone reads, and few enough to print in a second or two.
_MOST_BOXES = 1 << 16
# What fits in the report of a command that made the model.
_BRIEF_BOXES, _BRIEF_TERMS, _BRIEF_CUTS = 32, 6, 64
_MOST_COORDINATES = 4


def model_in_words(model: Any, brief: bool = False) -> Iterator[str]:
    """A mixture's components, or any other model's cells."""
    if has_probabilities(model):
        return _components_in_words(model, _BRIEF_BOXES if brief else _MOST_BOXES)
    return _cells_in_words(partition_of(model), brief)


def _cells_in_words(partition: Partition, brief: bool) -> Iterator[str]:
    axes = [Axis(partition, axis, brief) for axis in range(len(partition.shape))]
    yield "labels:"
    cells_left = partition.labels.size
    for number, box in enumerate(_boxes(cell_classes(partition).reshape(partition.shape))):
        if number == (_BRIEF_BOXES if brief else _MOST_BOXES):
            yield f"  and {counted(cells_left, 'more cell')}" + ", which `sepcore show` prints" * brief
            break
        conditions = "  and  ".join(axis.condition(span) for axis, span in zip(axes, box, strict=True))
        labels = partition.labels[box]
        cells_left -= labels.size
        yield f"  {conditions}  ->  {shortened(label_text(labels.flat[0]), 200)}"
    for axis in axes:
        yield from ["", *axis.lines()]


def axis_name(model: Any, axis: int) -> tuple[str, float]:
    """A projection's name, and what to divide its values by. That of one feature takes its name."""
    if model.projections is None:
        return column_names(model)[axis], 1.0
    used = np.flatnonzero(model.projections[axis])
    if len(used) > 1:
        return f"z{axis + 1}", 1.0
    return column_names(model)[used[0]], float(model.projections[axis, used[0]])


class Axis:
    """One projection's cuts as text."""

    def __init__(self, partition: Partition, axis: int, brief: bool) -> None:
        self._name, self._weight = axis_name(partition, axis)
        weights, boundaries = partition.projections[axis], partition.boundaries[axis]
        margin = float(partition.margin[axis])
        digits, used = digits_for(boundaries, margin), np.flatnonzero(weights)
        self._edges = [f"{edge / self._weight + 0:.{digits}g}" for edge in boundaries.tolist()]
        self._width = max(map(len, self._edges[1:-1]), default=0)
        self._margin, self._has_ends = (
            margin / abs(self._weight),
            np.isfinite(boundaries[[0, -1]]).any(),
        )
        self._most_cuts, self._heading = _BRIEF_CUTS if brief else None, self._name
        if len(used) > 1:
            terms = _BRIEF_TERMS if brief else None
            self._heading += f" = {formula(weights.tolist(), partition.feature_names, digits, terms)}"
        elif partition.units and partition.units[used[0]]:
            self._heading += f", in {partition.units[used[0]]}"

    def lines(self) -> Iterator[str]:
        first, *cuts, last = self._edges[:: 1 if self._weight > 0 else -1]
        shown = cuts[: self._most_cuts]
        yield self._heading
        yield f"  cuts: {', '.join(shown) or 'none'}" + f", ... {len(cuts):,} in all" * (
            len(shown) < len(cuts)
        )
        yield f"  margin: {self._margin:.4g}"
        if self._has_ends:
            yield f"  the support ends a margin inside {first} and {last}"

    def condition(self, span: slice) -> str:
        """What it takes to lie in some neighbouring intervals, padded so that the conditions line up."""
        if len(self._edges) == 2:
            return f"any {self._name}"
        ends = [(self._edges[span.start], "<=") if span.start else None]
        ends += [(self._edges[span.stop], "<") if span.stop < len(self._edges) - 1 else None]
        below, above = ends if self._weight > 0 else ends[::-1]
        low = f"{below[0]} {below[1]} " if below else ""
        high = f" {above[1]} {above[0]}" if above else ""
        return f"{low if low or high else 'any ':>{self._width + 4}}{self._name}{high:<{self._width + 4}}"


def _components_in_words(mixture: Mixture, most: int) -> Iterator[str]:
    count, width = mixture.means.shape
    axes = [axis_name(mixture, axis) for axis in range(min(width, _MOST_COORDINATES))]
    table = [["class", "weight", *(f"{what} {name}" for name, _ in axes for what in ("mean", "sd"))]]
    for at in range(min(count, most)):
        table.append(
            [shortened(printable(label_text(mixture.labels[at])), 40), percent(mixture.weights[at], 1)]
        )
        for axis, (_, weight) in enumerate(axes):
            deviation = mixture.covariances[at, axis, axis] ** 0.5 / abs(weight)
            table[-1] += [place(mixture.means[at, axis] / weight, deviation), f"{deviation:.3g}"]
    yield f"the most probable class, under {counted(count, 'Gaussian')} in {counted(width, 'dimension')}:"
    yield from aligned(table)
    if count > most:
        yield f"  and {count - most:,} more"
    yield from definitions(mixture, len(axes))


def definitions(model: Any, count: int) -> Iterator[str]:
    """The formula of each of the first projections that mixes features."""
    for axis, weights in enumerate([] if model.projections is None else model.projections[:count], 1):
        if np.count_nonzero(weights) > 1:
            yield f"z{axis} = {formula(weights.tolist(), model.feature_names, 6, _BRIEF_TERMS)}"


def place(value: float, width: float, least: int = 4) -> str:
    """A centre, with the digits that its width leaves meaningful, and an exponent only if it is huge."""
    digits = digits_for(np.array([value]), width, least) if 0 < width < np.inf else 6
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def _boxes(classes: np.ndarray) -> Iterator[tuple[slice, ...]]:
    """Cover the cells with boxes of one class each, by growing the first free cell along each axis."""
    free = classes.copy()
    flat, start = free.reshape(-1), 0
    while start < flat.size:
        corner = np.unravel_index(start, free.shape)
        box, own = [slice(int(at), int(at) + 1) for at in corner], flat[start]
        for axis in reversed(range(free.ndim)):
            # Steps that double, and start again from 1, cross a long run quickly.
            step = 1
            while box[axis].stop < free.shape[axis]:
                more = slice(box[axis].stop, min(box[axis].stop + step, free.shape[axis]))
                if (free[(*box[:axis], more, *box[axis + 1 :])] == own).all():
                    box[axis], step = slice(box[axis].start, more.stop), 2 * step
                elif step == 1:
                    break
                else:
                    step = 1
        yield tuple(box)
        free[tuple(box)] = -1
        while start < flat.size and flat[start] < 0:
            ahead = flat[start : start + 4096] >= 0
            start += int(ahead.argmax()) if ahead.any() else len(ahead)
