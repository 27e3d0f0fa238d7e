"""The true labels of a confusion matrix, as positions among the classes, a chunk at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.labels import as_labels, distinct_labels, family
from sepcore._base.one_each import check_one_label_each
from sepcore._kernels.cells import look_up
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
        # Python's numbers compare exactly whatever their types, which NumPy's do not.
        self._position_of = {label: at for at, label in enumerate(classes.tolist())}
        self._table = self._table_for(labels.dtype)
        # Numbering a chunk may copy its labels. With no table it also makes a few arrays of indices.
        self.row_bytes = 2 * labels.itemsize + (4 if self._table else 24)

    def positions(self, start: int, stop: int, step: int = 1) -> NDArray[np.int32]:
        """Each is multiplied by `step`."""
        labels = as_labels(self._labels.read(start, stop), f"y[{start}:]" if start else "y")
        if (found := family(labels)) != family(self._classes):
            raise TypeError(f"y holds {found}, but the model's classes are {family(self._classes)}")
        if self._table:
            least, table = self._table
            positions = np.empty(len(labels), np.int32)
            all_known = look_up(np.require(labels, None, ["C", "A"]), least % 2**64, table * step, positions)
        else:
            distinct, index = distinct_labels(labels)
            table = np.array([self._position_of.get(label, -1) for label in distinct.tolist()], np.int32)
            positions, all_known = (table * step).take(index), table.min() >= 0
        if not all_known:
            at = int(positions.argmin())
            raise ValueError(f"y[{start + at}] is {labels.item(at)!r:.60}, which is not among the classes")
        return positions

    def _table_for(self, dtype: np.dtype[Any]) -> tuple[int, NDArray[np.int32]] | None:
        """The least class that such integers can hold, and from there on each one's position or -1."""
        if dtype.kind not in "iu" or self._classes.dtype.kind not in "iuf":
            return None
        limits = np.iinfo(dtype)
        held = {
            int(label): at for label, at in self._position_of.items() if limits.min <= label <= limits.max
        }
        if not held or max(held) - (least := min(held)) >= _WIDEST_TABLE:
            return None
        # The last entry stands for all that are outside.
        table = np.full(max(held) - least + 2, -1, np.int32)
        table[[label - least for label in held]] = list(held.values())
        return least, table
