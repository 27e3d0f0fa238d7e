"""`sepcore fit`: from a file of labelled rows to a model."""

from __future__ import annotations

import argparse
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._base.labels import distinct_labels, number_classes
from sepcore._base.text import counted, listed
from sepcore._cli import _options
from sepcore._cli._console import Report, UsageError, progress_bar, say, write_line
from sepcore._cli._models import describe_network, describe_shape
from sepcore._model.partition import replaced

if TYPE_CHECKING:
    from sepcore import Partition
    from sepcore._cli.jobs.complete_rows import CompleteRows
    from sepcore._fit import FitResult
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
        "--features",
        type=_options.column_list,
        metavar="COLUMNS",
        help="comma-separated columns to use (default: every other column of numbers)",
    )
    parser.add_argument(
        "--weights", metavar="COLUMN", help="a column that says how many times each row counts"
    )
    parser.add_argument("--skip-missing", action="store_true", help="drop rows that have a missing value")
    search = parser.add_argument_group("the search")
    for flag, default, meaning in (
        ("--max-projections", 4, "the most projections"),
        ("--max-cells", 4096, "the most cells"),
        ("--seed", 0, "for its random starts"),
    ):
        search.add_argument(
            flag, type=_options.count, default=default, metavar="N", help=f"{meaning} (default {default})"
        )
    _options.add_reading_options(parser)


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
            complete = _read(table, named, arguments, report)
        partition, result = _fit(table, complete, arguments, report)
        sepcore.save(partition, temporary)
    _summarise(partition, result, len(complete.matrix))
    say(f"saved {arguments.output}")


def _read(table: Table, named: list[str], arguments: argparse.Namespace, report: Report) -> CompleteRows:
    from sepcore._cli.jobs.complete_rows import read_complete_rows
    from sepcore._cli.jobs.features import is_named

    label, *required = table.find(named)
    others = [] if arguments.features else sorted(set(range(len(table.columns))) - {label, *required})
    optional = [column for column in others if is_named(table, column)]
    complete = read_complete_rows(
        table, required, optional, label, arguments.skip_missing, report, bool(arguments.weights)
    )
    if text := sorted(set(optional) - set(complete.columns)):
        say(f"left out, as text or empty: {listed((table.columns[column] for column in text), 100)}")
    if unnamed := sorted(set(others) - set(optional)):
        say(f"left out, with no name: column {', '.join(str(column + 1) for column in unnamed[:100])}")
    if complete.skipped:
        say(f"skipped {counted(complete.skipped, 'row')} with a missing value")
    return complete


def _fit(
    table: Table, complete: CompleteRows, arguments: argparse.Namespace, report: Report
) -> tuple[Partition, FitResult]:
    from sepcore._fit import fit
    from sepcore._tables.table import name_key

    first = 1 if arguments.weights else 0
    names = [table.columns[column] for column in complete.columns[first:]]
    if not names:
        raise ValueError(f"{table.name}: no column of numbers is left to use as a feature")
    table.find(names)  # Refuses two features of one name, which a later file could not tell apart.
    classes, positions = _classes(table, complete, arguments.label)
    # The search has random starts. In the order of their names, columns give one model however they lie.
    order = np.arange(len(names))
    if table.has_header and not arguments.features:
        order = np.argsort([name_key(name) for name in names], kind="stable")
    result = fit(
        complete.matrix[:, first + order],
        positions,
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


def _classes(table: Table, complete: CompleteRows, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    from sepcore._cli.jobs.labels import doubts_about, looks_continuous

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
    for heading, text in (
        ("rows", f"{rows:,}"),
        ("features", listed(partition.feature_names or ())),
        ("classes", listed(partition.classes.tolist())),
        ("shape", describe_shape(partition)),
        ("margin", ", ".join(f"{margin:.4g}" for margin in partition.margin)),
        ("network", describe_network(sepcore.build_network(partition))),
        ("training error", f"{100 * result.training_error:.4g}%"),
        ("separable", verdict),
    ):
        write_line(f"{heading + ':':16}{text}")
