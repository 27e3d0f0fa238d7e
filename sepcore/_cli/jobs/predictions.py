"""A model's answers for each block of a table."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sepcore._base.text import label_text
from sepcore._cli.jobs.features import check_gaps, stack
from sepcore._model.mixture import Mixture, numbered
from sepcore._model.network import parts_of
from sepcore._model.partition import cell_classes
from sepcore._tables.table import Table

if TYPE_CHECKING:
    from sepcore import Network, Partition

# However many outputs a row has, and however long its label, a batch of answers is about this large.
_BATCH_BYTES = 1 << 23


@dataclasses.dataclass
class Answers:
    """Consecutive rows: the flat cell index of each, -1 for a row with a missing value."""

    cells: np.ndarray
    outputs: np.ndarray | None
    kept: list[pa.Array]
    skipped: int
    fraction_done: float | None


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Labels come from `model`. The outputs of a network, or a mixture's probabilities, may come too."""

    model: Partition | Mixture
    outputs: Network | Mixture | None
    features: list[int]
    keep: list[int]
    skip_missing: bool

    @property
    def n_outputs(self) -> int:
        if isinstance(self.outputs, Mixture):
            return len(self.outputs.classes)
        return 0 if self.outputs is None else parts_of(self.outputs).n_outputs

    @property
    def class_of_cell(self) -> np.ndarray:
        """Positions in the model's classes. A mixture's cells are its classes."""
        return (
            np.arange(len(self.model.classes))
            if isinstance(self.model, Mixture)
            else cell_classes(self.model)
        )

    def answers(self, table: Table, workers: int | None = None) -> Generator[Answers, None, None]:
        longest = max(len(label_text(label)) for label in self.model.classes.tolist())
        step = max(1, _BATCH_BYTES // (4 * longest + 16 * self.n_outputs + 4))
        model = self.model
        assign = (
            partial(numbered(model).predict, fill_value=-1) if isinstance(model, Mixture) else model.assign
        )
        evaluate = self.outputs.predict_proba if isinstance(self.outputs, Mixture) else self.outputs
        for block in table.blocks(self.features, self.keep):
            matrix = stack(block.numbers, block.size)
            cells = assign(matrix, nan_policy="propagate", workers=workers)
            if cells.min(initial=0) < 0:
                check_gaps(table, block, self.features, matrix, self.skip_missing)
            for start in range(0, block.size, step):
                rows = slice(start, start + step)
                outputs = None
                if evaluate is not None:
                    outputs = evaluate(matrix[rows], nan_policy="propagate", workers=workers)
                skipped = int(np.count_nonzero(cells[rows] < 0))
                kept = [column[rows] for column in block.cells]
                yield Answers(cells[rows], outputs, kept, skipped, block.fraction_read)
