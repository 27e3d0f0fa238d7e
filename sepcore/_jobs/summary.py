"""What a partition makes of a table, gathered block by block, in memory that does not grow with the rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from sepcore._model.base import replaced
from sepcore._model.partition import Partition, cell_classes
from sepcore._tables import arrays
from sepcore._tables.features import check_gaps, missing_fault, stack
from sepcore._tables.labels import class_positions, is_blank, read_labels
from sepcore._tables.table import Block, Table, TableError

# The confusion matrix of more classes would take longer to add up than a block takes to read.
_MOST_CONFUSED_CLASSES = 1024
# A column with more labels than this that the model lacks is not one of classes. The rest are only counted.
_MOST_UNKNOWN_LABELS = 100
# A plot shows no more with more rows than these, and they must fit in memory.
_PLOTTED_ROWS, _PLOTTED_NUMBERS = 2**20, 2**24


class Spread:
    """Each feature's standard deviation, from sums that are merged without cancellation."""

    def __init__(self, n_features: int) -> None:
        self._rows, self._mean, self.deviation = 0, np.zeros(n_features), np.zeros(n_features)

    def add(self, matrix: np.ndarray) -> None:
        self._rows += len(matrix)
        share = len(matrix) / self._rows
        # Squares of very large or small readings would leave float64's range.
        unit = np.abs(matrix).max(axis=0).clip(np.finfo(float).tiny)
        scaled = matrix / unit
        shift = scaled.mean(axis=0) * unit - self._mean
        within = np.hypot(self.deviation * (1 - share) ** 0.5, scaled.std(axis=0) * unit * share**0.5)
        self.deviation = np.hypot(within, shift * (share * (1 - share)) ** 0.5)
        self._mean += share * shift


class Score:
    """Rows by their true class. Position c stands for every label that the model lacks."""

    def __init__(self, partition: Partition) -> None:
        self._classes = partition.classes
        numbers = np.arange(len(self._classes) + 1)
        cells = cell_classes(partition).reshape(partition.shape)
        self._numbered = replaced(partition, labels=cells, classes=numbers)
        self.totals, self.right = np.zeros((2, len(numbers)), np.int64)
        is_small = len(self._classes) <= _MOST_CONFUSED_CLASSES
        self.confusion = np.zeros((len(numbers), len(numbers)), np.int64) if is_small else None
        self.unknown: dict[object, None] = {}

    def add(self, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Count the rows, and return their labels as the model spells them."""
        positions, unknown = class_positions(labels, self._classes)
        self.unknown.update(dict.fromkeys(unknown[: _MOST_UNKNOWN_LABELS - len(self.unknown)]))
        true = np.minimum(positions, len(self._classes))
        if self.confusion is None:
            np.add.at(self.totals, true, 1)
            np.add.at(self.right, true[self._numbered.predict(matrix) == true], 1)
        else:
            self.confusion += self._numbered.confusion(matrix, true)
            self.totals, self.right = self.confusion.sum(axis=1), self.confusion.diagonal()
        return np.array([*self._classes.tolist(), *unknown], dtype=object)[positions]


class RandomRows:
    """All rows, or if they are too many for a plot, a share of them drawn evenly from the whole table."""

    def __init__(self, n_features: int) -> None:
        self._most = max(min(_PLOTTED_ROWS, _PLOTTED_NUMBERS // n_features), 2)
        self._rng, self._share, self._size = np.random.default_rng(0), 1.0, 0
        self._pieces: list[list[np.ndarray]] = []

    def add(self, *columns: np.ndarray) -> None:
        self._pieces.append(self._thinned(list(columns), self._share))
        self._size += len(self._pieces[-1][0])
        while self._size > self._most:
            self._pieces, self._share = [self._thinned(self.columns(), 0.5)], self._share / 2
            self._size = len(self._pieces[0][0])

    def columns(self) -> list[np.ndarray]:
        return [np.concatenate(pieces) for pieces in zip(*self._pieces, strict=True)]

    def _thinned(self, columns: list[np.ndarray], share: float) -> list[np.ndarray]:
        kept = self._rng.random(len(columns[0])) < share
        return [column[kept] for column in columns]


class Summary:
    """The complete rows of a table: how many each class gets, and with labels, how many of those rightly."""

    def __init__(self, partition: Partition, has_labels: bool, for_plot: bool) -> None:
        self._partition, n_features = partition, partition.projections.shape[1]
        self.predicted = np.zeros(len(partition.classes), np.int64)
        self.in_support = self.skipped = 0
        self.spread = Spread(n_features)
        self.score = Score(partition) if has_labels else None
        self.plotted = RandomRows(n_features) if for_plot else None

    def read(
        self,
        table: Table,
        features: list[int],
        label: list[int],
        skip_missing: bool,
        report: Callable[[float | None, str], None],
    ) -> None:
        """`label` holds the column of labels, if there is one."""
        n_labels = 0
        for block in table.blocks(features, label):
            matrix = stack(block.numbers, block.size)
            complete = np.isfinite(matrix).all(axis=1)
            if not complete.all():
                check_gaps(table, block, features, matrix, skip_missing)
            if label:
                blank = is_blank(block.cells[0])
                if blank.any() and not skip_missing:
                    raise missing_fault(table, block, int(blank.argmax()), label[0])
                complete &= ~blank
                n_labels += block.size - int(np.count_nonzero(blank))
            self.skipped += block.size - int(np.count_nonzero(complete))
            if complete.any():
                self._add(block, matrix, complete)
            report(block.fraction_read, "reading")
        if not self.predicted.any():
            cause = "every row has a missing value; choose other columns with --features"
            if not self.skipped or (label and not n_labels):
                cause = "the column of labels is empty" if self.skipped else "the file has no rows"
            raise TableError(f"{table.name}: {cause}")

    def _add(self, block: Block, matrix: np.ndarray, complete: np.ndarray) -> None:
        matrix = matrix if complete.all() else matrix[complete]
        self.predicted += self._partition.count(matrix, by="class")
        self.in_support += int(np.count_nonzero(self._partition.contains(matrix)))
        with np.errstate(all="ignore"):
            self.spread.add(matrix)
        columns = [matrix]
        if self.score:
            labels = read_labels(pa.chunked_array([block.cells[0].filter(arrays.from_numpy(complete))]))
            columns.append(self.score.add(matrix, labels))
        if self.plotted:
            self.plotted.add(*columns)
