"""`sepcore fit`: from a file of labelled rows to a model."""

from __future__ import annotations

import argparse
import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._base.labels import distinct_labels, number_classes
from sepcore._base.text import counted, label_text, listed, shortened
from sepcore._cli import _options
from sepcore._cli._console import Report, UsageError, progress_bar, say, write_fields, write_line
from sepcore._cli._models import describe_network, describe_shape
from sepcore._cli._rows import features_to_fit, read_to_fit
from sepcore._model.base import replaced
from sepcore._model.partition import cell_classes

if TYPE_CHECKING:
    from sepcore import Partition
    from sepcore._fit.labelled.api import FitResult
    from sepcore._tables.complete_rows import CompleteRows
    from sepcore._tables.table import Table

_EXAMPLES = """
sepcore fit readings.csv --label state -o model.json
sepcore fit birds.parquet --label species --features bill,mass --skip-missing -o model.json
zcat counts.tsv.gz | sepcore fit - --label level --weights count -o model.json
"""


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "fit", run, "find a partition that separates labelled rows", _EXAMPLES
    )
    parser.add_argument("data", metavar="DATA", help=_options.DATA_HELP)
    parser.add_argument("--label", required=True, metavar="COLUMN", help="the column of classes")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL.json", help="where to save the model")
    parser.add_argument(
        "--class-weight",
        type=_class_weight,
        metavar="balanced|LABEL=COST,...",
        help="what an error in each class costs (default 1); balanced makes every class count the same",
    )
    _options.add_fitting_options(parser, max_projections=4)
    _options.add_reading_options(parser)


def _class_weight(text: str) -> str | list[tuple[str, float]]:
    if text == "balanced":
        return text
    costs = []
    for entry in _options.column_list(text):
        label, _, cost = entry.rpartition("=")
        try:
            costs.append((label.strip(), float(cost)))
        except ValueError:
            label = ""
        if not label.strip() or not 0 <= costs[-1][1] < math.inf:
            expected = "balanced, or LABEL=COST with a cost of 0 or more"
            raise argparse.ArgumentTypeError(f"expected {expected}, not {entry!r}")
    return costs


def run(arguments: argparse.Namespace) -> None:
    from sepcore._tables.opening import open_table

    _options.refuse_overwriting(arguments.output, arguments.data)
    weights = [arguments.weights] if arguments.weights else []
    named = [arguments.label, *weights, *(arguments.features or [])]
    if len(set(named)) < len(named):
        raise UsageError("--label, --weights and --features must name different columns")
    # Opened first, so that a folder which cannot be written is reported before a long search.
    with atomic_path(arguments.output) as temporary, progress_bar() as report:
        with open_table(arguments.data, _options.reading_hints(arguments, named)) as table:
            complete = read_to_fit(table, arguments.label, arguments, report)
        partition, result = _fit(table, complete, arguments, report)
        sepcore.save(partition, temporary)
    _summarise(partition, result, len(complete.matrix))
    say(f"saved {arguments.output}")


def _fit(
    table: Table, complete: CompleteRows, arguments: argparse.Namespace, report: Report
) -> tuple[Partition, FitResult]:
    import pyarrow as pa

    from sepcore._fit.labelled.api import fit
    from sepcore._tables.arrays import from_numpy

    X, names, order = features_to_fit(table, complete, arguments)
    classes, positions = _classes(table, complete, arguments.label)
    result = fit(
        pa.Table.from_arrays(list(map(from_numpy, X.T)), [names[column] for column in order]),
        positions,
        class_weight=_costs(arguments.class_weight, classes),
        sample_weight=complete.matrix[:, 0] if arguments.weights else None,
        max_projections=arguments.max_projections,
        max_cells=arguments.max_cells,
        seed=arguments.seed,
        progress=report,
    )
    found = result.partition
    projections, labels = found.projections[:, np.argsort(order)], classes[found.labels]
    named = replaced(found, projections=projections, labels=labels, classes=classes, feature_names=names)
    return named, result


def _costs(given: str | list[tuple[str, float]] | None, classes: np.ndarray) -> Any:
    """--class-weight, with each label as its position in `classes`."""
    from sepcore._tables.labels import class_positions

    if not isinstance(given, list):
        return given
    labels, costs = zip(*given, strict=True)
    positions, unknown = class_positions(np.array(labels, object), classes)
    if unknown:
        raise ValueError(
            f"--class-weight names {listed(unknown)}; the classes are {listed(classes.tolist())}"
        )
    if len(set(positions)) < len(labels):
        raise UsageError(f"--class-weight names a class twice, among {listed(labels)}")
    return dict(zip(positions.tolist(), costs, strict=True))


def _classes(table: Table, complete: CompleteRows, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    from sepcore._tables.labels import doubts_about, looks_continuous

    assert complete.labels is not None
    present, inverse = distinct_labels(complete.labels)
    distinct = present.tolist()
    if looks_continuous(distinct, len(inverse)):
        raise ValueError(
            f"{table.name}, column {column!r}: labels must be classes, and these look like measurements "
            f"({listed(distinct, 3)})"
        )
    for doubt in doubts_about(distinct):
        warnings.warn(f"{table.name}, column {column!r}: {doubt}", stacklevel=1)
    classes, ranks = number_classes(np.array(distinct))
    return classes, ranks[inverse]


def _summarise(partition: Partition, result: FitResult, rows: int) -> None:
    verdict = "yes: every row is in the support, with its own label" if result.separable else "no"
    used = np.count_nonzero(partition.projections, axis=0)
    unused = [name for name, needed in zip(partition.feature_names or (), used, strict=True) if not needed]
    weights, cells = int(used.sum()), partition.labels.size
    cuts = sum(partition.shape) - len(partition.shape)
    write_fields(
        ("rows", f"{rows:,}"),
        ("features", listed(partition.feature_names or ())),
        *([("not needed", listed(unused))] if unused else []),
        ("classes", listed(partition.classes.tolist())),
        ("shape", describe_shape(partition)),
        ("margin", ", ".join(f"{margin:.4g}" for margin in partition.margin)),
        ("partition", f"{counted(weights, 'weight')}, {counted(cuts, 'cut')}, {counted(cells, 'label')}"),
        ("network", describe_network(sepcore.build_network(partition))),
        ("training error", f"{100 * result.training_error:.4g}%"),
        ("separable", verdict),
    )
    write_line("training recall:")
    for line in _recalls(partition, result):
        write_line(f"  {line}")


def _recalls(partition: Partition, result: FitResult) -> list[str]:
    """For each class, the share of its rows, by weight, that get their own label."""
    counts, labels = result.counts.reshape(-1, len(partition.classes)), cell_classes(partition)
    right = np.bincount(labels, counts[np.arange(len(labels)), labels], len(partition.classes))
    names = [shortened(label_text(label), 40) for label in partition.classes.tolist()]
    width = max(map(len, names))
    return [
        f"{name:{width}}  " + (f"{100 * hits / total:.4g}% of {total:,.10g}" if total else "no rows")
        for name, hits, total in zip(names, right, counts.sum(axis=0), strict=True)
    ]
