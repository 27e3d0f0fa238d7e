"""Which columns of a table a model reads, and how they become a matrix."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from sepcore._base.text import counted, listed, shortened
from sepcore._tables.table import Block, Numbers, Table, TableError


def match_features(
    table: Table, names: Sequence[str] | None, count: int, spare: Sequence[int] = ()
) -> list[int]:
    """The columns for a model with `count` features: by name, or else in order if the width fits.

    `spare` are columns that the command uses for something else.
    """
    # A model fitted to a file without a header knows its features as column1, column2, ...
    numbered = names is not None and all(re.fullmatch(r"column[0-9]+", name) for name in names)
    if names is not None and table.has_header and (not numbered or set(names) <= set(table.columns)):
        return table.find(names)
    columns = list(range(len(table.columns)))
    if len(columns) == count and all(is_named(table, column) for column in columns):
        return columns
    if names is not None and numbered and not table.has_header and set(names) <= set(table.columns):
        return table.find(names)
    columns = [column for column in columns if table.holds_numbers(column) and is_named(table, column)]
    if len(columns) != count:
        columns = [column for column in columns if column not in spare]
    if len(columns) == count:
        return columns
    unnamed = "the model's features have no names" if table.has_header else "the file has no header"
    raise TableError(
        f"{table.name}: {unnamed}, and the model takes {counted(count, 'feature')} where the file has "
        f"{counted(len(table.columns), 'column')} ({listed(table.columns)}); choose them with --features"
        + table.advice()
    )


def is_named(table: Table, column: int) -> bool:
    """False for the row numbers that pandas and R save beside a table."""
    return not re.fullmatch(
        r"|__index_level_[0-9]+__|__null_dask_index__|Unnamed: [0-9]+", table.columns[column]
    )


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
    fault = infinite_fault if np.isinf(matrix[row, feature]) else missing_fault
    raise fault(table, block, row, column)


def text_fault(table: Table, block: Block, column: int, numbers: Numbers, advice: str = "") -> TableError:
    assert numbers.first_text
    row, cell = numbers.first_text
    return table.fault(block, row, column, f"{shortened(cell, 40)!r} {table.why_no_number(cell)}{advice}")


def missing_fault(table: Table, block: Block, row: int, column: int) -> TableError:
    return table.fault(block, row, column, "the value is missing; --skip-missing passes over such rows")


def infinite_fault(table: Table, block: Block, row: int, column: int) -> TableError:
    return table.fault(block, row, column, "the number is infinite, or too large for float64")
