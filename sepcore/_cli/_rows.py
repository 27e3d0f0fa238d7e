"""Reading whole tables, for the commands that make a model from them or take one to them."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sepcore._base.text import counted, listed
from sepcore._base.units import Units
from sepcore._cli import _options
from sepcore._cli._console import Report, say
from sepcore._cli._models import FeatureMatcher, feature_names
from sepcore._model.base import Model, feature_count, replaced

if TYPE_CHECKING:
    from sepcore._cli._points import Points
    from sepcore._tables.complete_rows import Columns, RowReader, Rows
    from sepcore._tables.labels import LabelReader
    from sepcore._tables.table import Table


# A measurement rises so often in a row once in 5,040 times.
_FEWEST_RISES = 6


class Training(NamedTuple):
    """Rows to fit. The features have `names` and `units` in the file's order, and `order` in the matrix."""

    rows: Rows
    names: list[str]
    units: Units
    order: np.ndarray

    def as_table(self) -> Any:
        import pyarrow as pa

        from sepcore._tables.arrays import from_numpy

        return pa.Table.from_arrays(
            [*map(from_numpy, self.rows.matrix.T)], [self.names[at] for at in self.order]
        )

    def in_file_order(self, model: Any, **changes: Any) -> Any:
        """A partition that was fitted to the matrix, with the file's features."""
        back = np.argsort(self.order)
        if model.feature_range is not None:
            changes["feature_range"] = model.feature_range[back]
        changes |= {
            "projections": model.projections[:, back],
            "feature_names": self.names,
            "units": self.units,
        }
        return replaced(model, **changes)


def read_to_fit(arguments: argparse.Namespace, labels: LabelReader | None, report: Report) -> Training:
    """The --features, or else every other column of numbers that the first file has, from all the files."""
    from sepcore._tables.complete_rows import RowReader
    from sepcore._tables.features import UnitCheck
    from sepcore._tables.table import name_key

    reader = RowReader(
        labels, UnitCheck(), arguments.skip_missing, report, allows_negative_weights=not labels
    )
    first: list[tuple[Table, Columns]] = []
    rows = reader.gather(_rows_to_fit(arguments, reader, first))
    say_skipped(reader.skipped)
    table, columns = first[0]
    names, units = (
        [table.columns[column] for column in columns.features],
        reader.units.stated(len(columns.features)),
    )
    used = order = list(range(len(names)))
    if not arguments.features:
        used = _without_counters(table, names, rows.matrix, len(arguments.data))
        order = list(range(len(used)))
        if table.has_header:
            # The search has random starts. Sorted by name, columns give one model however they lie.
            order.sort(key=lambda at: name_key(names[used[at]]))
    rows = rows._replace(matrix=rows.matrix[:, np.array(used)[order]])
    return Training(rows, [names[at] for at in used], tuple(units[at] for at in used), np.array(order))


def _rows_to_fit(
    arguments: argparse.Namespace, reader: RowReader, first: list[tuple[Table, Columns]]
) -> Iterator[Rows]:
    """The first file settles the features, and is entered in `first`. The others must have them too."""
    from sepcore._tables.features import is_named
    from sepcore._tables.opening import open_table

    names = arguments.features or []
    for path in arguments.data:
        wanted = [*_special_names(arguments), *names]
        hints = _options.reading_hints(arguments, wanted, len(wanted) + (not names) if wanted else None)
        with open_table(path, hints) as table:
            columns = _special_columns(table, arguments)
            columns.features = table.find(names)
            if names:
                first += [] if first else [(table, columns)]
                yield from reader.read(table, columns)
                continue
            first.append((table, columns))
            taken = {columns.label, columns.weights, *table.find(arguments.exclude)}
            others = [column for column in range(len(table.columns)) if column not in taken]
            named = [column for column in others if is_named(table, column)]
            columns.candidates = [*filter(table.may_hold_numbers, named)]
            if columns.candidates:
                yield from reader.read(table, columns)
        if not columns.features:
            raise ValueError(f"{table.name}: no column of numbers is left to use as a feature")
        names = [table.columns[column] for column in columns.features]
        table.find(names)  # Refuses two features of one name, which a later file could not tell apart.
        if text := sorted({*named} - {*columns.features}):
            say(f"left out, as text or empty: {listed((table.columns[column] for column in text), 100)}")
        if index := sorted({*others} - {*named}):
            numbers = ", ".join(str(column + 1) for column in index[:100])
            say(f"left out, as an index or with no name: column {numbers}")


def _without_counters(table: Table, names: list[str], matrix: np.ndarray, n_files: int) -> list[int]:
    """The features that do not merely count the rows. In rows sorted by class, a counter would decide."""
    from sepcore._fit.common.suspects import names_a_counter, rises_evenly

    counters, varying = [], []
    sweeps: list[int] = []
    for at, (name, values) in enumerate(zip(names, matrix.T, strict=True)):
        if values.min() == values.max():
            continue
        # With such a name it need not be even, may start again in each file, and may have been shuffled.
        if names_a_counter(name) and (_keeps_rising(values, n_files) or rises_evenly(np.sort(values))):
            counters.append(at)
        elif rises_evenly(values) or rises_evenly(-values):
            (sweeps if table.has_header else counters).append(at)
        else:
            varying.append(at)
    if sweeps and varying:
        raise ValueError(
            f"{table.name}: {listed(names[at] for at in sweeps)} moves in even steps from row to row, so it "
            "may be a counter or a swept setting; name the columns to use with --features, or --exclude it"
        )
    if not counters or not (sweeps or varying):
        return list(range(len(names)))
    say(f"left out, as a counter or a clock: {listed(names[at] for at in counters)}; --features can name it")
    return [at for at in range(len(names)) if at not in counters]


def _keeps_rising(values: np.ndarray, n_files: int) -> bool:
    rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
    return bool(falls < n_files and rises >= _FEWEST_RISES * (1 + falls))


def _special_names(arguments: argparse.Namespace) -> list[str]:
    return [name for name in (getattr(arguments, "label", None), arguments.weights) if name]


def _special_columns(table: Table, arguments: argparse.Namespace) -> Columns:
    """Those of --label and --weights."""
    from sepcore._tables.complete_rows import Columns

    found = table.find(_special_names(arguments))
    return Columns(
        [], found[0] if getattr(arguments, "label", None) else None, found[-1] if arguments.weights else None
    )


@dataclasses.dataclass
class ModelRows:
    """The rows of all the files, with a model's features, and any --label and --weights."""

    model: Model
    arguments: argparse.Namespace
    labels: LabelReader
    report: Report
    units: Units = ()

    def __iter__(self) -> Iterator[Rows]:
        from sepcore._tables.complete_rows import RowReader
        from sepcore._tables.features import UnitCheck
        from sepcore._tables.opening import open_table

        model, arguments = self.model, self.arguments
        names, count = feature_names(model, arguments.features), feature_count(model)
        special = _special_names(arguments)
        hints = _options.reading_hints(arguments, [*(names or ()), *special], count + len(special))
        reader = RowReader(self.labels, UnitCheck(model.units), arguments.skip_missing, self.report)
        matcher = FeatureMatcher(model, arguments.features)
        for path in arguments.data:
            with open_table(path, hints) as table:
                columns, spare = _special_columns(table, arguments), table.find(special)
                columns.features = matcher.columns(table, spare)
                if both := {*spare} & {*columns.features}:
                    name = table.columns[both.pop()]
                    raise ValueError(
                        f"{table.name}: column {name!r} cannot be both a feature and the label or weight"
                    )
                yield from reader.read(table, columns)
        self.units = reader.units.stated(count)
        say_skipped(reader.skipped)


def read_for_model(
    model: Model, arguments: argparse.Namespace, report: Report, points: Points | None = None
) -> tuple[Rows, Units]:
    """All rows, with the labels as the model or the points spell them, and the features' units."""
    from sepcore._tables.complete_rows import Rows
    from sepcore._tables.labels import KnownLabels

    classes, labels = (
        (points.classes, points.labels()) if points else (model.classes, KnownLabels(model.classes))
    )
    batches = ModelRows(model, arguments, labels, report)
    rows = Rows.joined(list(batches))
    return rows._replace(labels=None if rows.labels is None else classes[rows.labels]), batches.units


def say_skipped(n_rows: int) -> None:
    if n_rows:
        say(f"skipped {counted(n_rows, 'row')} with a missing value")
