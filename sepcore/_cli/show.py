"""`sepcore show`: a model in words and in a picture, and its error on labelled data."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sepcore._base.atomic import atomic_path
from sepcore._base.text import counted, listed
from sepcore._cli import _options
from sepcore._cli._console import UsageError, say, write_line
from sepcore._cli._findings import findings, rounded_up
from sepcore._cli._models import describe_network, load_rule, network_of
from sepcore._cli._rows import opened_for_model, say_skipped
from sepcore._cli._rule import rule_in_words
from sepcore._model.network import partition_of

if TYPE_CHECKING:
    from sepcore import Network, Partition
    from sepcore._jobs.summary import Summary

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
    parser.add_argument("model", metavar="MODEL.json", help="a saved partition or network")
    parser.add_argument("--data", metavar="DATA", help=_options.DATA_HELP)
    parser.add_argument("--label", metavar="COLUMN", help="the data's column of true classes")
    parser.add_argument("--plot", metavar="FILE", help=f"draw to a {', '.join(_PICTURES)} file")
    _options.add_features_option(parser)
    parser.add_argument("--skip-missing", action="store_true", help="drop rows that have a missing value")
    _options.add_network_options(parser)
    _options.add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.label and not arguments.data:
        raise UsageError("--label needs --data")
    _options.refuse_overwriting(arguments.plot, arguments.data, arguments.model)
    if arguments.plot:
        _options.output_kind(arguments.plot, _PICTURES, "plot")
    model = load_rule(arguments.model)
    partition, network = partition_of(model), network_of(model, arguments)
    lines = [*rule_in_words(partition), "", *_guarantee(network)]
    plotted: list[np.ndarray] = []
    if arguments.data:
        summary = _summarise(partition, arguments)
        lines += ["", *findings(partition, summary)]
        if summary.plotted:
            plotted = summary.plotted.columns()
            if len(plotted[0]) < summary.predicted.sum():
                say(f"the plot shows {counted(len(plotted[0]), 'row')}, drawn at random")
    if arguments.plot:  # Before the text, which a closed pipe may cut short.
        _draw(arguments.plot, network, *plotted)
    for line in lines:
        write_line(line)


def _guarantee(network: Network) -> Iterator[str]:
    certificate = network.certify()
    yield f"network: {describe_network(network)}, scale {network.scale:.6g}"
    bound = rounded_up(certificate.error_bound)
    yield f"certificate: on the whole support, no output is off by more than {bound}"
    yield f"  within epsilon = {network.epsilon:g}: {'yes' if certificate.holds else 'not proven'}"
    yield f"  same labels as the partition: {'yes' if certificate.labels_correct else 'not proven'}"


def _summarise(partition: Partition, arguments: argparse.Namespace) -> Summary:
    from sepcore._jobs.summary import Summary

    summary = Summary(partition, bool(arguments.label), bool(arguments.plot))
    with opened_for_model(partition, arguments) as (table, features, label, report):
        summary.read(table, features, label, arguments.skip_missing, report)
    say_skipped(summary.skipped)
    if summary.score and summary.score.unknown:
        unknown = listed(summary.score.unknown)
        warnings.warn(f"the model has no class {unknown}; such rows count as errors", stacklevel=1)
    return summary


def _draw(
    path: str, network: Network, matrix: np.ndarray | None = None, labels: np.ndarray | None = None
) -> None:
    from sepcore.plot._overview import overview

    kind = _options.output_kind(path, _PICTURES)
    with atomic_path(path) as temporary, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        overview(network, matrix, labels).savefig(temporary, format=kind[1:], dpi=150)
    # Matplotlib warns once for each character that its font lacks.
    lacking = "the plot's font lacks some characters of the labels; name another in your matplotlibrc"
    for message in dict.fromkeys(lacking if "Glyph" in str(w.message) else str(w.message) for w in caught):
        warnings.warn(message, stacklevel=1)
    say(f"drew {path}")
