"""Where the rows of each label lie."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sepcore._base.text import label_text, printable, shortened
from sepcore._cli._console import aligned, amount, percent
from sepcore._cli._models import column_names
from sepcore._cli._rule import axis_name, place

if TYPE_CHECKING:
    from sepcore import Partition

# More columns of either kind fit no screen.
_MOST_AXES = 4


def centres(
    partition: Partition, X: np.ndarray, weights: np.ndarray | None, with_rows: bool
) -> Iterator[str]:
    """The table of `describe_levels`. The medians of the features, by which people know a level, lead."""
    from sepcore._fit.levels.describe import describe_levels

    levels = describe_levels(partition, X, sample_weight=weights)
    columns = [
        ["label", *(shortened(printable(label_text(label)), 40) for label in levels["label"].tolist())]
    ]
    if with_rows:
        columns += [
            ["rows", *map(amount, levels["rows"])],
            ["share", *(percent(x, 1) for x in levels["share"])],
        ]
    by_name: dict[str, list[list[str]]] = {}
    if 1 < X.shape[1] <= _MOST_AXES:
        features = describe_levels(partition, X, sample_weight=weights, in_features=True)
        for at, name in enumerate(column_names(partition)):
            medians = features[f"centre_{at}"]
            by_name[name] = [[f"centre {name}", *(place(x, np.ptp(medians) / 10) for x in medians)]]
    for axis in range(min(len(partition.shape), _MOST_AXES)):
        name, weight = axis_name(partition, axis)
        widths = levels[f"width_{axis}"] / abs(weight)
        by_name[name] = [
            [f"centre {name}", *map(place, levels[f"centre_{axis}"] / weight, widths)],
            [f"width {name}", *(place(width, width, 3) for width in widths)],
        ]
    columns += (column for pair in by_name.values() for column in pair)
    return aligned([*zip(*columns, strict=True)])
