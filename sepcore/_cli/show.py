"""`sepcore show`: a model in words and in a picture, and its error on labelled data."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

import sepcore
from sepcore._base.text import counted, listed
from sepcore._cli import _options
from sepcore._cli._centres import centres
from sepcore._cli._console import UsageError, progress_bar, say, write_lines
from sepcore._cli._findings import findings, importance, rounded_up
from sepcore._cli._models import describe_network, describe_shape, has_probabilities, network_of
from sepcore._cli._rows import ModelRows
from sepcore._cli._rule import model_in_words
from sepcore._model.network import partition_of

if TYPE_CHECKING:
    from sepcore import Network
    from sepcore._jobs.summary import Summary
    from sepcore._model.base import Model
    from sepcore._tables.complete_rows import Rows

_EXAMPLES = """
sepcore show model.json
sepcore show model.json --data held_out.csv --label state
sepcore show model.json --data readings.csv --label state --plot model.png
"""
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "show", run, "describe a model, score it on data, or draw it", _EXAMPLES
    )
    parser.add_argument(
        "model", nargs="?", metavar="MODEL.json", help="a saved partition, network or mixture"
    )
    _options.add_data(parser, "--data")
    parser.add_argument("--label", metavar="COLUMN", help="the data's column of true classes")
    parser.add_argument("--plot", metavar="FILE", help=f"draw to a {', '.join(_PICTURES)} file")
    _options.add_features_option(parser)
    _options.add_row_options(parser)
    _options.add_network_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.model:  # --data takes all the names that follow it.
        if len(arguments.data or ()) < 2:
            raise UsageError("name a MODEL.json (see sepcore show --help)")
        arguments.model = arguments.data.pop()
    if (arguments.label or arguments.weights) and not arguments.data:
        raise UsageError("--label and --weights need --data")
    _options.refuse_shared_columns(arguments)
    _options.refuse_overwriting(arguments.plot, *(arguments.data or ()), arguments.model)
    kind = arguments.plot and _options.output_kind(arguments.plot, _PICTURES, "plot")
    model: Any = sepcore.load(arguments.model)
    summary, sample = _summarise(model, arguments) if arguments.data else (None, None)
    lines = [*findings(model, summary)] if summary else [f"classes: {listed(model.classes.tolist(), 100)}"]
    lines += ["", *model_in_words(model)]
    if not has_probabilities(model):
        partition, model = partition_of(model), network_of(model, arguments)
        lines.append("")
        if sample:
            lines += [
                "where the rows of each label lie:",
                *centres(partition, sample.matrix, sample.weights, False),
                "",
            ]
        lines += [*importance(partition, summary.spread.deviation), ""] if summary else []
        lines += [f"shape: {describe_shape(partition)}", *_guarantee(model)]
    if kind:  # Before the text, which a closed pipe may cut short.
        if summary and sample and len(sample.matrix) < summary.n_rows:
            say(f"the plot shows {counted(len(sample.matrix), 'row')}, drawn at random")
        _draw(arguments.plot, kind, model, sample)
    write_lines(lines)


def _guarantee(network: Network) -> Iterator[str]:
    certificate = network.certify()
    yield f"network: {describe_network(network)}, scale {network.scale:.6g}"
    bound = rounded_up(certificate.error_bound)
    yield f"certificate: on the whole support, no output is off by more than {bound}"
    yield f"  within epsilon = {network.epsilon:g}: {'yes' if certificate.holds else 'not proven'}"
    yield f"  same labels as the partition: {'yes' if certificate.labels_correct else 'not proven'}"


def _summarise(model: Model, arguments: argparse.Namespace) -> tuple[Summary, Rows]:
    """The summary, and its sample of rows with their labels spelt out."""
    from sepcore._jobs.summary import Summary
    from sepcore._tables.labels import KnownLabels

    summary, labels = Summary(model, bool(arguments.label)), KnownLabels(model.classes, lacking=None)
    with progress_bar() as report:
        for rows in ModelRows(model, arguments, labels, report):
            summary.add(rows)
    if not summary.n_rows:
        raise ValueError(f"every weight in column {arguments.weights!r} is 0")
    if labels.unknown:
        warnings.warn(
            f"the model has no class {listed(labels.unknown)}; such rows count as errors", stacklevel=1
        )
    sample = summary.sample.rows()
    return summary, sample if sample.labels is None else sample._replace(labels=labels.spelt(sample.labels))


def _draw(path: str, kind: str, model: Model, sample: Rows | None) -> None:
    from sepcore._jobs.doubts import NoCalls
    from sepcore.plot._overview import save_overview

    matrix = labels = no_calls = None
    if sample:
        matrix, labels, no_calls = sample.matrix, sample.labels, np.zeros(len(sample.matrix), bool)
        for rows in NoCalls(doubtful=True).find(model, matrix).values():
            no_calls |= rows
    save_overview(path, kind, model, matrix, labels, no_calls)
    say(f"drew {path}")
