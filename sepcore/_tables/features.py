"""Which columns of a table a model reads, and how they become a matrix."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from sepcore._base.text import counted, listed, shortened
from sepcore._base.units import Units, check_units, same_unit
from sepcore._tables.labels import MISSING_CAUSE
from sepcore._tables.numbers import Numbers
from sepcore._tables.table import NO_NUMBER, Block, Table, TableError


def match_features(
    table: Table, names: Sequence[str] | None, count: int, spare: Sequence[int] = ()
) -> list[int]:
    """The columns for a model with `count` features: by name, or else in order if the width fits.

    `spare` are columns that the command uses for something else.
    """
    # A model fitted to a file without a header knows its features as column1, column2, ...
    numbers = [re.fullmatch("column([0-9]{1,9})", name) for name in names or ()]
    numbered = bool(names) and all(numbers)
    if names and ((table.has_header and not numbered) or (numbered and set(names) <= set(table.columns))):
        return table.find(names)
    columns = [column for column in range(len(table.columns)) if is_named(table, column)]
    if len(columns) != count or len(table.columns) != count:
        columns = [column for column in columns if table.holds_numbers(column)]
    if len(columns) != count:
        columns = [column for column in columns if column not in spare]
    if len(columns) == count:
        # The file lacks some of the model's columns, such as the label's. The others keep their order.
        ranks = (
            np.argsort([int(number[1]) for number in numbers if number]).argsort()
            if numbered
            else range(count)
        )
        return [columns[rank] for rank in ranks]
    unnamed = "the model's features have no names" if table.has_header else "the file has no header"
    raise TableError(
        f"{table.name}: {unnamed}, and the model takes {counted(count, 'feature')} where the file has "
        f"{counted(len(table.columns), 'column')} ({listed(table.columns)}); choose them with --features"
        + table.advice(wants_one_column=count == 1)
    )


def is_named(table: Table, column: int) -> bool:
    """False for the index that pandas and R save beside a table."""
    return column not in table.index_columns and not re.fullmatch(
        r"|__index_level_[0-9]+__|__null_dask_index__|Unnamed: [0-9]+", table.columns[column]
    )


class UnitCheck:
    """Refuses features in other units than a model's, or than those of an earlier file."""

    def __init__(self, of_model: Units | None = None) -> None:
        self._of_model = of_model
        self._first: dict[int, tuple[str, str]] = {}

    def check(self, table: Table, features: Sequence[int]) -> None:
        if not table.units:
            return
        stated, names = [*map(table.units.get, features)], [table.columns[column] for column in features]
        check_units(stated, self._of_model, names, table.name)
        if all(source == table.name for source, _ in self._first.values()):
            self._first.clear()  # The first file may still gain features.
        for at, unit in enumerate(stated):
            source, first = self._first.setdefault(at, (table.name, unit)) if unit else (None, None)
            if unit and first and not same_unit(unit, first):
                raise TableError(
                    f"{table.name} has {names[at]!r} in {unit!r:.40}, but {source} has it in {first!r:.40}; "
                    "convert one of them"
                )

    def stated(self, count: int) -> Units:
        """The unit of each feature, as far as the model or the files have told."""
        known = self._of_model or (None,) * count
        return tuple(known[at] or self._first.get(at, (None, None))[1] for at in range(count))


def stack(numbers: Sequence[Numbers], size: int) -> np.ndarray:
    """The columns as a float64 matrix."""
    columns = np.empty((len(numbers), size))
    for target, column in zip(columns, numbers, strict=True):
        target[:] = column.values
    return columns.T


def check_gaps(
    table: Table, block: Block, features: list[int], matrix: np.ndarray, skip_missing: bool
) -> None:
    """Raise for the first cell that is no finite number, unless it is missing and may be."""
    bad = np.isinf(matrix) if skip_missing else ~np.isfinite(matrix)
    for feature, numbers in enumerate(block.numbers):
        if numbers.first_text:
            bad[numbers.first_text[0], feature] = True
    if not bad.any():
        return
    row = int(bad.any(axis=1).argmax())
    feature = int(bad[row].argmax())
    numbers, column = block.numbers[feature], features[feature]
    if numbers.first_text and numbers.first_text[0] == row:
        raise text_fault(table, block, column, numbers)
    too_large = "the number is infinite, or too large for float64"
    raise table.fault(block, row, column, too_large if np.isinf(matrix[row, feature]) else MISSING_CAUSE)


def text_fault(table: Table, block: Block, column: int, numbers: Numbers, advice: str = "") -> TableError:
    assert numbers.first_text
    row, cell = numbers.first_text
    cause = table.why_no_number(cell, column)
    if advice and cause.partition(";")[0] == NO_NUMBER:
        cause = NO_NUMBER + advice
    return table.fault(block, row, column, f"{shortened(cell, 40)!r} {cause}")
