"""The table of --points: a column of labels, and one for each coordinate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sepcore._base.text import listed

if TYPE_CHECKING:
    from sepcore._tables.labels import KnownLabels
    from sepcore._tables.table import Table


class Points(NamedTuple):
    """The sorted classes, and where each would lie."""

    path: str
    classes: np.ndarray
    by_class: dict[Any, np.ndarray]

    def labels(self) -> KnownLabels:
        """A reader that refuses labels with no point."""
        from sepcore._tables.labels import KnownLabels

        return KnownLabels(self.classes, f"{self.path} has no point for")


def read_points(path: str, label_name: str | None, of_model: np.ndarray | None = None) -> Points:
    """Labels that are among the classes `of_model` are spelt as there."""
    from sepcore._tables.complete_rows import Columns, RowReader
    from sepcore._tables.features import UnitCheck, is_named
    from sepcore._tables.labels import FoundLabels, KnownLabels
    from sepcore._tables.opening import open_table
    from sepcore._tables.table import Hints

    reader = RowReader(found := FoundLabels(), UnitCheck(), False, lambda fraction, message: None)
    with open_table(path, Hints(width=2)) as table:
        named = [column for column in range(len(table.columns)) if is_named(table, column)]
        if len(named) < 2:
            raise ValueError(f"{table.name}: --points needs a column of labels and one for each coordinate")
        label = _label_column(table, named, label_name)
        rows = reader.gather(reader.read(table, Columns([at for at in named if at != label], label)))
    classes, positions = found.settle(rows.labels, skip_missing=False)
    if (repeated := np.bincount(positions) > 1).any():
        raise ValueError(f"{path}: there are several points for {listed(classes[repeated].tolist())}")
    labels = classes[positions].tolist()
    if of_model is not None:
        known, is_text = KnownLabels(of_model), of_model.dtype.kind in "UO"
        labels = [
            (str(label) if is_text else label) if (at := known.find(label)) is None else of_model.item(at)
            for label in labels
        ]
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"{path}: the labels {listed(labels)} are not all numbers, as the model's are")
        classes = np.array(sorted(labels))
    return Points(path, classes, dict(zip(labels, rows.matrix, strict=True)))


def _label_column(table: Table, named: list[int], label_name: str | None) -> int:
    from sepcore._tables.table import name_key

    keys = {name_key(table.columns[column]): column for column in named if table.has_header}
    by_name = [keys[key] for key in (name_key(label_name or "label"), "label") if key in keys]
    return [*by_name, *(column for column in named if not table.holds_numbers(column)), named[0]][0]
