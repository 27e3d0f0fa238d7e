"""A whole table in memory, for fitting, scoring and plotting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sepcore._tables import arrays
from sepcore._tables.features import infinite_fault, missing_fault, text_fault
from sepcore._tables.labels import is_blank, read_labels
from sepcore._tables.table import Block, Numbers, Table, TableError


@dataclass
class CompleteRows:
    """The complete rows of a table: `matrix` has the columns `columns`, and `skipped` rows had gaps."""

    matrix: np.ndarray
    columns: list[int]
    labels: np.ndarray | None
    skipped: int


@dataclass
class _Column:
    """One column so far. Whether its faults matter is known only once it has been read to the end."""

    position: int
    pieces: list[np.ndarray] = field(default_factory=list)
    has_numbers: bool = False
    text: TableError | None = None
    infinite: TableError | None = None
    missing: tuple[int, TableError] | None = None

    def add(self, table: Table, block: Block, start: int, numbers: Numbers, optional: bool) -> None:
        values = np.array(numbers.values, np.float64)
        finite = np.isfinite(values)
        self.has_numbers |= bool(finite.any())
        if numbers.first_text and not self.text:
            advice = ", but other cells of the column are; mend it, or leave it out with --features"
            self.text = text_fault(table, block, self.position, numbers, advice if optional else "")
        if self.text:
            if self.has_numbers or not optional:
                raise self.text
            return
        self.pieces.append(values)
        if not self.infinite and np.isinf(values).any():
            self.infinite = infinite_fault(table, block, int(np.isinf(values).argmax()), self.position)
        if not self.missing and np.isnan(values).any():
            row = int(np.isnan(values).argmax())
            self.missing = (start + row, missing_fault(table, block, row, self.position))


def read_complete_rows(
    table: Table,
    required: Sequence[int],
    optional: Sequence[int],
    label: int | None,
    skip_missing: bool,
    report: Callable[[float | None, str], None],
    weighted: bool = False,
) -> CompleteRows:
    """Read the `required` columns as numbers, and those of `optional` that turn out to hold numbers.

    If `weighted`, the first required column holds weights.
    """
    columns = [_Column(position) for position in [*required, *optional]]
    labels: list[pa.Array] = []
    gaps: list[tuple[int, TableError]] = []
    rows = 0
    for block in table.blocks([column.position for column in columns], [] if label is None else [label]):
        for index, (column, numbers) in enumerate(zip(columns, block.numbers, strict=True)):
            column.add(table, block, rows, numbers, optional=index >= len(required))
        if weighted and (negative := block.numbers[0].values < 0).any():
            raise table.fault(block, int(negative.argmax()), required[0], "a weight cannot be negative")
        labels += block.cells
        if label is not None and not gaps and (blank := is_blank(block.cells[0])).any():
            gaps.append((rows + int(blank.argmax()), missing_fault(table, block, int(blank.argmax()), label)))
        rows += block.size
        report(block.fraction_read, "reading")
    if not rows:
        raise TableError(f"{table.name}: the file has no rows")
    columns = [column for index, column in enumerate(columns) if index < len(required) or column.has_numbers]
    for column in columns:
        if column.infinite:
            raise column.infinite
    gaps += [column.missing for column in columns if column.missing]
    if gaps and not skip_missing:
        raise min(gaps, key=lambda gap: gap[0])[1]
    return _complete_rows(table, columns, pa.chunked_array(labels) if labels else None, rows)


def _complete_rows(
    table: Table, columns: list[_Column], labels: pa.ChunkedArray | None, rows: int
) -> CompleteRows:
    matrix = np.empty((rows, len(columns)))
    for index, column in enumerate(columns):
        matrix[:, index] = np.concatenate(column.pieces)
        column.pieces.clear()
    complete = ~np.isnan(matrix).any(axis=1)
    if labels is not None:
        blank = np.concatenate([is_blank(piece) for piece in labels.chunks])
        if blank.all():
            raise TableError(f"{table.name}: the column of labels is empty")
        complete &= ~blank
        labels = labels.filter(arrays.from_numpy(complete))
    kept = int(np.count_nonzero(complete))
    if not kept:
        raise TableError(f"{table.name}: every row has a missing value; choose other columns with --features")
    return CompleteRows(
        matrix if kept == rows else matrix[complete],
        [column.position for column in columns],
        None if labels is None else read_labels(labels),
        rows - kept,
    )
