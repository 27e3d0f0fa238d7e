"""A partition in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sepcore._base.text import counted, formula, label_text, listed, shortened
from sepcore._cli._models import describe_shape, digits_for
from sepcore._model.partition import cell_classes

if TYPE_CHECKING:
    from sepcore import Partition

# More lines than anyone reads, and few enough to print in a second or two.
_MOST_BOXES = 1 << 16


def rule_in_words(partition: Partition) -> Iterator[str]:
    yield f"shape: {describe_shape(partition)}"
    yield f"classes: {listed(partition.classes.tolist(), 100)}"
    cuts = []
    for axis, (weights, boundaries, margin) in enumerate(
        zip(partition.projections, partition.boundaries, partition.margin, strict=True), 1
    ):
        digits = digits_for(boundaries, margin)
        edges = [f"{edge:.{digits}g}" for edge in boundaries]
        yield ""
        yield f"z{axis} = {formula(weights.tolist(), partition.feature_names, digits)}"
        yield f"  cuts: {', '.join(edges[1:-1]) or 'none'}"
        yield f"  margin: {margin:.4g}"
        if np.isfinite(boundaries[[0, -1]]).any():
            yield f"  the support ends a margin inside {edges[0]} and {edges[-1]}"
        cuts.append(_Cuts(f"z{axis}", edges[1:-1]))
    yield ""
    yield "labels:"
    cells_left = partition.labels.size
    for number, box in enumerate(_boxes(cell_classes(partition).reshape(partition.shape))):
        if number == _MOST_BOXES:
            yield f"  and {counted(cells_left, 'more cell')}"
            return
        conditions = "  and  ".join(axis.condition(span) for axis, span in zip(cuts, box, strict=True))
        labels = partition.labels[box]
        cells_left -= labels.size
        yield f"  {conditions}  ->  {shortened(label_text(labels.flat[0]), 200)}"


class _Cuts:
    """One axis's cuts as text."""

    def __init__(self, name: str, cuts: list[str]) -> None:
        self._name, self._cuts, self._width = name, cuts, max(map(len, cuts), default=0)

    def condition(self, span: slice) -> str:
        """What it takes to lie in some neighbouring intervals, padded so that the conditions line up."""
        if not self._cuts:
            return f"any {self._name}"
        low = f"{self._cuts[span.start - 1]} <= " if span.start else ""
        high = f" < {self._cuts[span.stop - 1]}" if span.stop <= len(self._cuts) else ""
        return f"{low if low or high else 'any ':>{self._width + 4}}{self._name}{high:<{self._width + 3}}"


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
