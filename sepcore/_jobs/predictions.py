"""A model's answers for each block of a table."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator

import numpy as np

from sepcore._base.text import label_text
from sepcore._model.base import Model, Outputs, class_positions_of
from sepcore._tables.features import check_gaps, stack
from sepcore._tables.table import Table
from sepcore._tables.writers import Answers, Layout

# However many outputs a row has, and however long its label, a batch of answers is about this large.
_BATCH_BYTES = 1 << 23


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Labels come from `model`. The outputs of a network, or a mixture's probabilities, may come too."""

    model: Model
    outputs: Outputs | None
    features: list[int]
    keep: list[int]
    skip_missing: bool

    @property
    def n_outputs(self) -> int:
        return 0 if self.outputs is None else self.outputs.width

    def layout(self, table: Table, kept: list[str]) -> Layout:
        names, outputs = ["label"], self.outputs
        if outputs is not None:
            suffixes = range(1, outputs.width + 1) if outputs.classes is None else outputs.classes.tolist()
            names += [f"{outputs.singular}_{label_text(suffix)}" for suffix in suffixes]
        for at in range(len(names)):
            while names[at] in kept:
                names[at] = f"predicted_{names[at]}"
        types = [table.cell_type(column) for column in self.keep]
        field = "" if outputs is None else outputs.plural
        return Layout(self.model.classes, names + kept, self.n_outputs, field, types, self.skip_missing)

    def answers(self, table: Table, workers: int | None = None) -> Generator[Answers, None, None]:
        longest = max(len(label_text(label)) for label in self.model.classes.tolist())
        step = max(1, _BATCH_BYTES // (4 * longest + 16 * self.n_outputs + 4))
        for block in table.blocks(self.features, self.keep):
            matrix = stack(block.numbers, block.size)
            positions = class_positions_of(self.model, matrix, workers)
            if positions.min(initial=0) < 0:
                check_gaps(table, block, self.features, matrix, self.skip_missing)
            for start in range(0, block.size, step):
                rows = slice(start, start + step)
                outputs = None
                if self.outputs is not None:
                    outputs = self.outputs.evaluate(matrix[rows], nan_policy="propagate", workers=workers)
                skipped = int(np.count_nonzero(positions[rows] < 0))
                kept = [column[rows] for column in block.cells]
                yield Answers(positions[rows], outputs, kept, skipped, block.fraction_read)
