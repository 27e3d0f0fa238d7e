"""`sepcore fit`: from a file of labelled rows to a model."""

from __future__ import annotations

import argparse
import math
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._base.text import counted, listed
from sepcore._cli import _options
from sepcore._cli._console import (
    Report,
    UsageError,
    aligned,
    amount,
    fields,
    percent,
    progress_bar,
    say,
    write_lines,
)
from sepcore._cli._models import class_names, describe_network, describe_shape
from sepcore._cli._points import read_points
from sepcore._cli._rows import Training, read_to_fit, say_skipped
from sepcore._cli._rule import model_in_words
from sepcore._model.partition import cell_classes

if TYPE_CHECKING:
    from sepcore import Partition
    from sepcore._fit.labelled.api import FitResult

_EXAMPLES = """
sepcore fit readings.csv --label state -o model.json
sepcore fit birds.parquet --label species --features bill,mass --skip-missing -o model.json
sepcore fit pilots.csv --label symbol --points qam16.csv -o model.json
zcat counts.tsv.gz | sepcore fit - --label level --weights count -o model.json
"""
# Of one class under two spellings, half or more of the rarer's rows get the other. This is halfway to none.
_MOST_CONFUSED = 0.25


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "fit", run, "find a partition that separates labelled rows", _EXAMPLES
    )
    _options.add_data(parser)
    parser.add_argument("--label", required=True, metavar="COLUMN", help="the column of classes")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL.json", help="where to save the model")
    parser.add_argument(
        "--class-weight",
        type=_class_weight,
        metavar="balanced|LABEL=COST,...",
        help="what an error in each class costs (default 1); balanced makes every class count the same",
    )
    _options.add_points_option(parser)
    _options.add_fitting_options(parser)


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
    _options.refuse_overwriting(arguments.output, *arguments.data, arguments.points)
    _options.refuse_shared_columns(arguments)
    # Opened first, so that a folder which cannot be written is reported before a long search.
    with atomic_path(arguments.output) as temporary, progress_bar() as report:
        training, classes, points = _read(arguments, report)
        result = sepcore.fit(
            training.as_table(),
            classes[training.rows.labels],
            class_weight=_costs(arguments.class_weight, classes),
            points=points,
            sample_weight=training.rows.weights,
            progress=report,
            **_options.search_options(arguments),
        )
        _refuse_slips(result, _labels_place(arguments))
        # Text was kept as objects while every row had its own.
        found, plain = (
            result.partition,
            np.array(classes.tolist(), None if classes.dtype == object else classes.dtype),
        )
        partition = training.in_file_order(found, labels=found.labels.astype(plain.dtype), classes=plain)
        lines = [*_report(partition, result)]
        sepcore.save(partition, temporary)
    write_lines(lines)
    say(f"saved {arguments.output}")


def _read(
    arguments: argparse.Namespace, report: Report
) -> tuple[Training, np.ndarray, dict[Any, Any] | None]:
    """The rows, whose labels are positions in the classes; the classes; and their points, if given."""
    from sepcore._tables.labels import MISSING, FoundLabels, looks_continuous, words_for_missing

    if arguments.points:
        points = read_points(arguments.points, arguments.label)
        return read_to_fit(arguments, points.labels(), report), points.classes, points.by_class
    labels = FoundLabels()
    training = read_to_fit(arguments, labels, report)
    classes, positions = labels.settle(training.rows.labels, arguments.skip_missing)
    rows = training.rows._replace(labels=positions).where(positions != MISSING)
    say_skipped(len(positions) - len(rows.matrix))
    place = _labels_place(arguments)
    if looks_continuous(classes.tolist(), len(positions)):
        looks = f"these look like measurements ({listed(classes.tolist(), 3)})"
        raise ValueError(f"{place}: labels must be classes, and {looks}")
    if words := words_for_missing(classes.tolist()):
        doubt = f"{listed(words)} counts as a class; among words, only an empty label is missing"
        warnings.warn(f"{place}: {doubt}", stacklevel=1)
    return training._replace(rows=rows), classes, None


def _labels_place(arguments: argparse.Namespace) -> str:
    return f"{', '.join(arguments.data[:3])}{', ...' * (len(arguments.data) > 3)}, column {arguments.label!r}"


def _refuse_slips(result: FitResult, place: str) -> None:
    """Labels such as pos and Pos are two classes, as genotypes are, only if the rows tell them apart."""
    from sepcore._tables.labels import spelt_alike

    classes, given = result.partition.classes.tolist(), cell_classes(result.partition)
    counts = result.counts.reshape(-1, len(classes))
    for group in spelt_alike(classes):
        alike = f"{place}: the labels {listed(classes[at] for at in group)} are spelt alike"
        for own in group:
            confused = counts[np.isin(given, group) & (given != own), own].sum()
            if confused > _MOST_CONFUSED * counts[:, own].sum():
                raise ValueError(f"{alike}, and so are their rows; give them one spelling, or distinct names")
        warnings.warn(f"{alike}, and count as different classes", stacklevel=1)


def _costs(given: str | list[tuple[str, float]] | None, classes: np.ndarray) -> Any:
    """--class-weight, with each label as `classes` spells it."""
    from sepcore._tables.labels import KnownLabels

    if not isinstance(given, list):
        return given
    known, costs = KnownLabels(classes), {}
    for label, cost in given:
        if (position := known.find(label)) is None:
            raise ValueError(f"--class-weight names {label!r}; the classes are {listed(classes.tolist())}")
        if classes.item(position) in costs:
            raise UsageError(f"--class-weight names the class {label!r} twice")
        costs[classes.item(position)] = cost
    return costs


def _report(partition: Partition, result: FitResult) -> Iterator[str]:
    counts, labels = result.counts.reshape(-1, len(partition.classes)), cell_classes(partition)
    totals = counts.sum(axis=0)
    right = np.bincount(labels, counts[np.arange(len(labels)), labels], len(partition.classes))
    recalls = zip(class_names(partition), map(amount, totals), map(percent, right, totals), strict=True)
    yield from ["rows per class:", *aligned([("class", "rows", "training recall"), *recalls]), ""]
    held_out = result.cross_validated_error
    verdict = "yes: every row is in the support, with its own label" if result.separable else "no"
    yield from fields(
        ("rows", amount(totals.sum())),
        ("training error", percent(result.training_error, 1)),
        *([] if held_out is None else [("expected error", f"{percent(held_out, 1)}, by cross-validation")]),
        ("separable", verdict),
    )
    yield from ["", *model_in_words(partition, brief=True), ""]
    used = np.count_nonzero(partition.projections, axis=0)
    unused = [name for name, needed in zip(partition.feature_names or (), used, strict=True) if not needed]
    sizes = {
        "weight": used.sum(),
        "cut": sum(partition.shape) - len(partition.shape),
        "label": partition.labels.size,
    }
    yield from fields(
        ("features", listed(partition.feature_names or ())),
        *([("not needed", listed(unused))] if unused else []),
        ("shape", describe_shape(partition)),
        ("partition", ", ".join(counted(int(size), noun) for noun, size in sizes.items())),
        ("network", _network_size(partition)),
    )


def _network_size(partition: Partition) -> str:
    """A partition whose network passes a limit is still worth saving."""
    try:
        return describe_network(sepcore.build_network(partition))
    except ValueError as error:
        return f"none: {error}"
