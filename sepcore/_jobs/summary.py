"""What a model makes of a table, gathered block by block, in memory that does not grow with the rows."""

from __future__ import annotations

import collections

import numpy as np

from sepcore._jobs.doubts import NoCalls, cells_of
from sepcore._model.base import Model, class_positions_of, classifier_of, feature_count
from sepcore._tables.complete_rows import Rows

# The confusion matrix of more classes would take longer to add up than a block takes to read.
_MOST_CONFUSED_CLASSES = 1024
# A plot or a median shows no more with more rows than these, and they must fit in memory.
_SAMPLED_ROWS, _SAMPLED_NUMBERS = 2**18, 2**23


class Spread:
    """Each feature's standard deviation, from sums that are merged without cancellation."""

    def __init__(self, n_features: int) -> None:
        self._total, self._mean, self.deviation = 0.0, np.zeros(n_features), np.zeros(n_features)

    def add(self, matrix: np.ndarray, weights: np.ndarray | None) -> None:
        total = len(matrix) if weights is None else weights.sum()
        self._total += total
        share = total / self._total
        # Squares of very large or small readings would leave float64's range.
        unit = np.abs(matrix).max(axis=0).clip(float(np.finfo(float).tiny))
        scaled = matrix / unit
        mean = np.average(scaled, 0, weights)
        deviation = np.sqrt(np.average((scaled - mean) ** 2, 0, weights))
        shift = mean * unit - self._mean
        within = np.hypot(self.deviation * (1 - share) ** 0.5, deviation * unit * share**0.5)
        self.deviation = np.hypot(within, shift * (share * (1 - share)) ** 0.5)
        self._mean += share * shift


class Score:
    """Rows by their true class. Position c stands for every label that the model lacks."""

    def __init__(self, n_classes: int) -> None:
        self.totals, self.right = np.zeros((2, n_classes + 1))
        self.confusion = np.zeros((n_classes + 1,) * 2) if n_classes <= _MOST_CONFUSED_CLASSES else None

    def add(self, true: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> None:
        size = len(self.totals)
        true = np.minimum(true, size - 1)
        self.totals += np.bincount(true, weights, size)
        self.right += np.bincount(true, (true == predicted) * (1 if weights is None else weights), size)
        if self.confusion is not None:
            self.confusion += np.bincount(true * size + predicted, weights, size**2).reshape(size, size)


class RandomRows:
    """All rows, or if they are too many, a share of them drawn evenly from the whole table."""

    def __init__(self, n_features: int) -> None:
        self._most = max(min(_SAMPLED_ROWS, _SAMPLED_NUMBERS // n_features), 2)
        self._rng, self._share, self._size = np.random.default_rng(0), 1.0, 0
        self._pieces: list[Rows] = []

    def add(self, rows: Rows) -> None:
        self._pieces.append(self._thinned(rows, self._share))
        self._size += len(self._pieces[-1].matrix)
        while self._size > self._most:
            self._pieces, self._share = [self._thinned(self.rows(), 0.5)], self._share / 2
            self._size = len(self._pieces[0].matrix)

    def rows(self) -> Rows:
        return Rows.joined(self._pieces)

    def _thinned(self, rows: Rows, share: float) -> Rows:
        return rows.where(self._rng.random(len(rows.matrix)) < share)


class Summary:
    """How many rows, by weight, each class gets; and with labels, how many of those rightly."""

    def __init__(self, model: Model, has_labels: bool) -> None:
        self._model, n_features = classifier_of(model), feature_count(model)
        self.n_rows, self.has_whole_weights = 0, True
        self.predicted = np.zeros(len(model.classes))
        # The rows that `predict --no-call` leaves without a label, by cause.
        self.no_calls: dict[str, float] = collections.defaultdict(float)
        self.in_support: float | None = None
        self.spread, self.sample = Spread(n_features), RandomRows(n_features)
        self.score = Score(len(model.classes)) if has_labels else None

    def add(self, rows: Rows) -> None:
        if rows.weights is not None:
            self.has_whole_weights &= bool((rows.weights == np.floor(rows.weights)).all())
            rows = rows.where(rows.weights > 0)
        matrix, labels, weights = rows
        if not len(matrix):
            return
        self.n_rows += len(matrix)
        predicted = class_positions_of(self._model, matrix)
        self.predicted += np.bincount(predicted, weights, len(self.predicted))
        if cells := cells_of(self._model):
            self.in_support = (self.in_support or 0) + rows.total(cells.contains(matrix))
        called = np.ones(len(matrix), bool)
        for cause, doubtful in NoCalls(doubtful=True).find(self._model, matrix).items():
            self.no_calls[cause] += rows.total(doubtful & called)
            called &= ~doubtful
        with np.errstate(all="ignore"):
            self.spread.add(matrix, weights)
        if self.score and labels is not None:
            self.score.add(labels, predicted, weights)
        self.sample.add(rows)
