"""The true labels of a confusion matrix, as positions among the classes, a chunk at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.labels import as_labels, distinct_labels, family
from sepcore._base.one_each import check_one_label_each
from sepcore._runner.leading import Flat

# Integer classes that span no more than this are looked up in a table, which stays in cache. Sorting
# them would take longer than deciding the rows does.
_WIDEST_TABLE = 2**16


class TrueLabels:
    """The argument `y`, which is never converted whole if it is an array."""

    def __init__(self, y: Any, classes: NDArray[Any], *leading: int) -> None:
        labels = y if isinstance(y, np.ndarray) else as_labels(y, "y")
        if len(leading) == 1:
            check_one_label_each(labels, "y", leading[0], "row of X")
        elif labels.shape != leading:
            raise ValueError(f"y has shape {labels.shape}; expected {leading}, one label for each row of X")
        self._labels = Flat(labels, labels.ndim)
        self._classes = classes
        # Numbering a chunk copies its labels, and makes a few arrays of indices.
        self.row_bytes = 2 * labels.itemsize + 24
        # Python's numbers compare exactly whatever their types, which NumPy's do not.
        self._position_of = {label: at for at, label in enumerate(classes.tolist())}
        self._are_positions = (
            classes.dtype.kind in "iu" and classes[0] == 0 and classes[-1] == len(classes) - 1
        )

    def positions(self, start: int, stop: int) -> NDArray[np.int32]:
        labels = as_labels(self._labels.read(start, stop), f"y[{start}:]" if start else "y")
        if (found := family(labels)) != family(self._classes):
            raise TypeError(f"y holds {found}, but the model's classes are {family(self._classes)}")
        if self._are_positions and labels.dtype.kind in "iu" and labels.dtype.isnative:
            # Without its sign a negative label is too large. Narrowing 64 bits could hide a large one.
            narrowed = labels.astype(np.int32)
            checked = narrowed if labels.itemsize <= 4 else labels
            if checked.view(f"u{checked.itemsize}").max() < len(self._classes):
                return narrowed
        candidates, index = _indexed(labels)
        positions = np.array([self._position_of.get(label, -1) for label in candidates], np.int32).take(index)
        if positions.min() < 0:
            at = int(positions.argmin())
            raise ValueError(f"y[{start + at}] is {labels.item(at)!r:.60}, which is not among the classes")
        return positions


def _indexed(labels: NDArray[Any]) -> tuple[Sequence[Any], NDArray[np.intp]]:
    """Values that include all `labels`, and the position among them of each."""
    if labels.dtype.kind in "iu":
        least = labels.min()
        span = range(int(least), int(labels.max()) + 1)
        if span.stop - span.start <= min(_WIDEST_TABLE, len(labels) // 8):
            return span, np.subtract(labels, least, dtype=np.intp, casting="unsafe")
    distinct, index = distinct_labels(labels)
    return distinct.tolist(), index
