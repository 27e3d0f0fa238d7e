"""Arrays with leading axes, seen as one run of rows in C order, and never copied whole."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Copying fewer rows than this takes less time than another call of a kernel on them would.
LONG_RUN = 2048


class Flat:
    """Its `array` has as few leading axes as a view can have. That is one if the rows are evenly spaced."""

    __slots__ = ("array", "leading")

    def __init__(self, array: NDArray[Any], n_leading: int) -> None:
        while n_leading > 1 and _can_merge(array, n_leading - 2):
            before, after = array.shape[: n_leading - 2], array.shape[n_leading:]
            array = array.reshape(*before, math.prod(array.shape[n_leading - 2 : n_leading]), *after)
            n_leading -= 1
        self.array, self.leading = array, array.shape[:n_leading]

    def seams(self, start: int, stop: int) -> range:
        """Where a new long run of evenly spaced rows begins, between two rows."""
        length = self.leading[-1]
        return range(start - start % length + length, stop, length) if length >= LONG_RUN else range(0)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """A view if the rows are evenly spaced, and otherwise a copy."""
        if len(self.leading) == 1:
            return self.array[start:stop]
        row_shape = self.array.shape[len(self.leading) :]
        boxes = [box.reshape(-1, *row_shape) for box in _boxes(self.array, self.leading, start, stop)]
        return boxes[0] if len(boxes) == 1 else np.concatenate(boxes)

    def write(self, start: int, rows: NDArray[Any]) -> None:
        for box in _boxes(self.array, self.leading, start, start + len(rows)):
            count = box.size // math.prod(rows.shape[1:])
            box[...], rows = rows[:count].reshape(box.shape), rows[count:]


def _can_merge(array: NDArray[Any], axis: int) -> bool:
    lengths, strides = array.shape[axis : axis + 2], array.strides[axis : axis + 2]
    return not array.size or 1 in lengths or strides[0] == lengths[1] * strides[1]


def _boxes(array: NDArray[Any], leading: tuple[int, ...], start: int, stop: int) -> Iterator[NDArray[Any]]:
    """Slices that hold the rows from `start` to `stop`, in order."""
    inner = math.prod(leading[1:])
    while start < stop:
        at, offset = divmod(start, inner)
        if offset == 0 and (whole := (stop - start) // inner):
            yield array[at : at + whole]
            start += whole * inner
        else:
            end = min(stop - at * inner, inner)
            yield from _boxes(array[at], leading[1:], offset, end)
            start += end - offset


def row_name(row: int, leading: tuple[int, ...]) -> str:
    return str(row if len(leading) == 1 else tuple(map(int, np.unravel_index(row, leading))))
