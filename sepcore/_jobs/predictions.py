"""A model's answers for each block of a table."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Generator, Iterable, Iterator

import numpy as np
import pyarrow as pa

from sepcore._base.interrupts import raise_pending
from sepcore._base.text import label_text
from sepcore._jobs.doubts import FAR, MISSING, NoCalls
from sepcore._model.base import Model, Outputs, class_positions_of
from sepcore._tables import arrays
from sepcore._tables.features import UnitCheck, check_gaps, stack
from sepcore._tables.table import Table
from sepcore._tables.writers import Answers, Layout

# However many outputs a row has, and however long its label, a batch of answers is about this large.
_BATCH_BYTES = 1 << 23
# For a row's position, and the name of its file.
_ROW_BYTES = 48


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Labels come from `model`. The outputs of a network, or a mixture's probabilities, may come too."""

    model: Model
    outputs: Outputs | None
    features: list[int]
    keep: list[int]
    skip_missing: bool
    no_calls: NoCalls = dataclasses.field(default_factory=NoCalls)
    units: UnitCheck = dataclasses.field(default_factory=UnitCheck)

    @property
    def n_outputs(self) -> int:
        return 0 if self.outputs is None else self.outputs.width

    def layout(self, kept: list[str], types: list[pa.DataType], files: list[str]) -> Layout:
        """`files` is empty unless there are several."""
        names, outputs, taken = ["label"], self.outputs, set(kept)
        if outputs is not None:
            suffixes = range(1, outputs.width + 1) if outputs.classes is None else outputs.classes.tolist()
            names += [f"{outputs.singular}_{label_text(suffix)}" for suffix in suffixes]
        names = [*(_untaken(name, "predicted_", taken) for name in names), *kept]
        if files:
            names, types = [*names, _untaken("file", "input_", taken)], [*types, pa.string()]
        field = "" if outputs is None else outputs.plural
        may_be_empty = self.skip_missing or self.no_calls != NoCalls()
        return Layout(self.model.classes, names, self.n_outputs, field, types, may_be_empty, files)

    def answers(self, table: Table, workers: int | None = None) -> Generator[Answers, None, None]:
        longest = max(len(label_text(label)) for label in self.model.classes.tolist())
        width = max(self.n_outputs, 0 if self.no_calls.min_probability is None else len(self.model.classes))
        step = max(1, _BATCH_BYTES // (4 * longest + 16 * width + _ROW_BYTES))
        self.units.check(table, self.features)
        for block in table.blocks(self.features, self.keep):
            raise_pending()
            self.units.check(table, self.features)
            matrix = stack(block.numbers, block.size)
            positions = class_positions_of(self.model, matrix, workers)
            if positions.min(initial=0) < 0:
                check_gaps(table, block, self.features, matrix, self.skip_missing)
            for start in range(0, block.size, step):
                rows = slice(start, start + step)
                outputs = None
                if self.outputs is not None:
                    outputs = self.outputs.evaluate(matrix[rows], nan_policy="propagate", workers=workers)
                doubts = self._withhold(matrix[rows], positions[rows], workers)
                kept = [column[rows] for column in block.cells]
                yield Answers(positions[rows], outputs, kept, doubts, block.fraction_read)

    def _withhold(
        self, matrix: np.ndarray, positions: np.ndarray, workers: int | None
    ) -> collections.Counter[str]:
        """Set the positions of no-calls to -1, and count each doubtful row under its first cause."""
        counts = collections.Counter({MISSING: int(np.count_nonzero(positions < 0))})
        for cause, rows in self.no_calls.find(self.model, matrix, workers).items():
            rows &= positions >= 0
            counts[cause] = int(np.count_nonzero(rows))
            if cause != FAR or self.no_calls.doubtful:
                positions[rows] = -1
        return +counts


def _untaken(name: str, prefix: str, taken: set[str]) -> str:
    while name in taken:
        name = prefix + name
    return name


def with_file(batches: Iterable[Answers], file: str, types: list[pa.DataType]) -> Iterator[Answers]:
    """The answers of one file among several: kept columns in the shared `types`, and the file's name."""
    name = arrays.text_scalar(file)
    for answers in batches:
        kept = [cells.cast(kind) for cells, kind in zip(answers.kept, types, strict=False)] or answers.kept
        yield dataclasses.replace(answers, kept=[*kept, pa.repeat(name, len(answers.positions))])
