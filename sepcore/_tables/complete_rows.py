"""The rows of one or more tables that have all their features, their label and their weight."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sepcore._base.interrupts import raise_pending
from sepcore._tables.features import UnitCheck, check_gaps, stack, text_fault
from sepcore._tables.labels import MISSING, MISSING_CAUSE, LabelReader
from sepcore._tables.numbers import Numbers
from sepcore._tables.table import Block, Table, TableError


@dataclasses.dataclass
class Columns:
    """What to read of a table. Each of the `candidates` moves to `features` once it shows a number."""

    features: list[int]
    label: int | None = None
    weights: int | None = None
    candidates: list[int] = dataclasses.field(default_factory=list)


class Rows(NamedTuple):
    """`labels` are the numbers that a LabelReader gave."""

    matrix: np.ndarray
    labels: np.ndarray | None
    weights: np.ndarray | None

    @staticmethod
    def joined(batches: Iterable[Rows]) -> Rows:
        parts = zip(*batches, strict=True)
        return _as_rows(None if part[0] is None else np.concatenate(part) for part in parts)

    def total(self, chosen: np.ndarray | None = None) -> float:
        """The weight of all the rows, or of the chosen."""
        if self.weights is None:
            return float(len(self.matrix) if chosen is None else np.count_nonzero(chosen))
        return float(self.weights.sum(where=True if chosen is None else chosen))

    def where(self, chosen: np.ndarray) -> Rows:
        return self if chosen.all() else _as_rows(None if part is None else part[chosen] for part in self)


def _as_rows(parts: Iterable[Any]) -> Rows:
    return Rows(*parts)


@dataclasses.dataclass
class RowReader:
    """Refuses a row with a gap or, with `skip_missing`, counts it as `skipped`."""

    labels: LabelReader | None
    units: UnitCheck
    skip_missing: bool
    report: Callable[[float | None, str], None]
    # A histogram with its background taken off has negative counts.
    allows_negative_weights: bool = False
    skipped: int = 0

    def read(self, table: Table, columns: Columns) -> Iterator[Rows]:
        """Yield the complete rows of each block. A table that has none is an error."""
        weights = [] if columns.weights is None else [columns.weights]
        wanted = [*weights, *columns.features, *columns.candidates]
        faults: dict[int, Callable[[], TableError]] = {}
        n_rows = n_complete = n_labels = 0
        for block in table.blocks(wanted, [] if columns.label is None else [columns.label]):
            raise_pending()
            found = dict(zip(wanted, block.numbers, strict=True))
            self._admit_candidates(table, block, columns, found, faults)
            self.units.check(table, columns.features)
            used = [*weights, *columns.features]
            block.numbers = [found[column] for column in used]
            matrix = stack(block.numbers, block.size)
            complete = np.isfinite(matrix).all(axis=1)
            labels = None
            if self.labels and columns.label is not None:
                labels = self.labels.read(table, block, columns.label)
                n_labels += int(np.count_nonzero(has_label := labels != MISSING))
                row = int(has_label.argmin())
                if not has_label[row] and not self.skip_missing and complete[: row + 1].all():
                    raise table.fault(block, row, columns.label, MISSING_CAUSE)
            if not complete.all():
                check_gaps(table, block, used, matrix, self.skip_missing)
            if weights and not self.allows_negative_weights and (negative := matrix[:, 0] < 0).any():
                raise table.fault(block, int(negative.argmax()), weights[0], "a weight cannot be negative")
            complete &= labels is None or labels != MISSING
            rows = Rows(matrix[:, len(weights) :], labels, matrix[:, 0] if weights else None).where(complete)
            n_rows, n_complete = n_rows + block.size, n_complete + len(rows.matrix)
            if len(rows.matrix):
                yield rows
            self.report(block.fraction_read, "reading")
        self.skipped += n_rows - n_complete
        if not n_rows:
            raise TableError(f"{table.name}: the file has no rows")
        if columns.label is not None and not n_labels:
            raise TableError(f"{table.name}: the column of labels is empty")
        if not n_complete:
            raise TableError(
                f"{table.name}: every row has a missing value; choose other columns with --features"
            )

    def _admit_candidates(
        self,
        table: Table,
        block: Block,
        columns: Columns,
        found: dict[int, Numbers],
        faults: dict[int, Callable[[], TableError]],
    ) -> None:
        """`faults` has what would be wrong with each candidate so far, should it turn out to hold numbers."""
        admitted = set()
        for column in columns.candidates:
            numbers = found[column]
            has_numbers = not np.isnan(numbers.values).all()
            if numbers.first_text:
                advice = ", but other cells of the column are; mend it, or leave it out with --features"
                faults.setdefault(
                    column, functools.partial(text_fault, table, block, column, numbers, advice)
                )
            elif not has_numbers and not self.skip_missing:
                faults.setdefault(column, functools.partial(table.fault, block, 0, column, MISSING_CAUSE))
            if has_numbers:
                if column in faults:
                    raise faults[column]()
                admitted.add(column)
        if admitted:
            columns.features = sorted({*columns.features, *admitted})
            columns.candidates = [column for column in columns.candidates if column not in admitted]

    def gather(self, batches: Iterable[Rows]) -> Rows:
        """All rows in memory. Those that came before a candidate's first number lack that feature."""
        read = list(batches)
        width = read[-1].matrix.shape[1]
        self.skipped += sum(len(rows.matrix) for rows in read if rows.matrix.shape[1] < width)
        return Rows.joined(rows for rows in read if rows.matrix.shape[1] == width)
