"""Reading a whole table, for the commands that make a model from it or take one to it."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sepcore._base.text import counted, listed
from sepcore._cli import _options
from sepcore._cli._console import Report, progress_bar, say
from sepcore._cli._models import feature_columns, feature_names

if TYPE_CHECKING:
    from sepcore import Partition
    from sepcore._tables.complete_rows import CompleteRows
    from sepcore._tables.table import Table


def read_to_fit(
    table: Table, label_name: str | None, arguments: argparse.Namespace, report: Report
) -> CompleteRows:
    """The --weights, if any, and then the --features, or else every other column of numbers."""
    from sepcore._tables.complete_rows import read_complete_rows
    from sepcore._tables.features import is_named

    label = table.find([label_name])[0] if label_name else None
    required = table.find([*([arguments.weights] if arguments.weights else []), *(arguments.features or [])])
    taken = {label, *required, *table.find(arguments.exclude)}
    others = [] if arguments.features else sorted(set(range(len(table.columns))) - taken)
    optional = [column for column in others if is_named(table, column)]
    complete = read_complete_rows(
        table, required, optional, label, arguments.skip_missing, report, bool(arguments.weights)
    )
    if text := sorted(set(optional) - set(complete.columns)):
        say(f"left out, as text or empty: {listed((table.columns[column] for column in text), 100)}")
    if unnamed := sorted(set(others) - set(optional)):
        say(f"left out, with no name: column {', '.join(str(column + 1) for column in unnamed[:100])}")
    say_skipped(complete.skipped)
    return complete


def features_to_fit(
    table: Table, complete: CompleteRows, arguments: argparse.Namespace
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The matrix to fit, the features' names as they lie in the table, and their order in the matrix."""
    from sepcore._tables.table import name_key

    first = 1 if arguments.weights else 0
    names = [table.columns[column] for column in complete.columns[first:]]
    if not names:
        raise ValueError(f"{table.name}: no column of numbers is left to use as a feature")
    table.find(names)  # Refuses two features of one name, which a later file could not tell apart.
    # The search has random starts. In the order of their names, columns give one model however they lie.
    order = np.arange(len(names))
    if table.has_header and not arguments.features:
        order = np.argsort([name_key(name) for name in names], kind="stable")
    return complete.matrix[:, first + order], names, order


@contextlib.contextmanager
def opened_for_model(
    partition: Partition, arguments: argparse.Namespace
) -> Iterator[tuple[Table, list[int], list[int], Report]]:
    """The file `arguments.data`, the columns of the features, that of --label if any, and a progress bar."""
    from sepcore._tables.opening import open_table

    names, count = feature_names(partition, arguments.features), partition.projections.shape[1]
    named = [arguments.label] if arguments.label else []
    hints = _options.reading_hints(arguments, [*(names or ()), *named], count + len(named))
    with open_table(arguments.data, hints) as table, progress_bar() as report:
        label = table.find(named)
        features = feature_columns(table, partition, arguments.features, label)
        if set(label) & set(features):
            raise ValueError(
                f"{table.name}: column {arguments.label!r} cannot be both the label and a feature"
            )
        yield table, features, label, report


def read_for_model(partition: Partition, arguments: argparse.Namespace) -> CompleteRows:
    """The model's features from the file `arguments.data`, and the labels if --label names a column."""
    from sepcore._tables.complete_rows import read_complete_rows

    with opened_for_model(partition, arguments) as (table, features, label, report):
        complete = read_complete_rows(
            table, features, [], label[0] if label else None, arguments.skip_missing, report
        )
    say_skipped(complete.skipped)
    return complete


def say_skipped(n_rows: int) -> None:
    if n_rows:
        say(f"skipped {counted(n_rows, 'row')} with a missing value")


def read_with_classes(
    partition: Partition, arguments: argparse.Namespace
) -> tuple[np.ndarray, np.ndarray | None]:
    """X and y as `read_for_model` finds them, with the labels as the model spells them."""
    from sepcore._tables.labels import class_positions

    complete = read_for_model(partition, arguments)
    if complete.labels is None:
        return complete.matrix, None
    positions, unknown = class_positions(complete.labels, partition.classes)
    if unknown:
        raise ValueError(
            f"column {arguments.label!r}: the model has no class {listed(unknown)}; "
            f"its classes are {listed(partition.classes.tolist())}"
        )
    return complete.matrix, partition.classes[positions]
