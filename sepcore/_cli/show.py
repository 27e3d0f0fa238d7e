"""`sepcore show`: a model in words and in a picture, and its error on labelled data."""

from __future__ import annotations

import argparse
import itertools
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sepcore._base.atomic import atomic_path
from sepcore._base.text import counted, formula, label_text, listed, shortened
from sepcore._cli import _options
from sepcore._cli._console import UsageError, say, write_line
from sepcore._cli._models import (
    describe_network,
    describe_shape,
    digits_for,
    load_rule,
    network_of,
)
from sepcore._cli._rows import read_for_model
from sepcore._model.network import partition_of
from sepcore._model.partition import cell_classes, replaced

if TYPE_CHECKING:
    from sepcore import Network, Partition

_EXAMPLES = """
sepcore show model.json
sepcore show model.json --data held_out.csv --label state
sepcore show model.json --data readings.csv --label state --plot model.png
"""
_MOST_CELLS = 1 << 16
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
    lines = [*_rule(partition), "", *_guarantee(network)]
    matrix = labels = None
    if arguments.data:
        complete = read_for_model(partition, arguments)
        matrix = complete.matrix
        inside = int(np.count_nonzero(partition.contains(matrix)))
        lines += ["", f"data: {counted(len(matrix), 'row')}, {inside:,} in the support"]
        if complete.labels is not None:
            labels, score = _score(partition, matrix, complete.labels)
            lines += score
    if arguments.plot:  # Before the text, which a closed pipe may cut short.
        _draw(network, matrix, labels, arguments.plot)
    for line in lines:
        write_line(line)


def _rule(partition: Partition) -> Iterator[str]:
    yield f"shape: {describe_shape(partition)}"
    yield f"classes: {listed(partition.classes.tolist(), 100)}"
    intervals = []
    for axis, (weights, boundaries, margin) in enumerate(
        zip(partition.projections, partition.boundaries, partition.margin, strict=True), 1
    ):
        digits = digits_for(boundaries, margin)
        edges = [f"{edge:.{digits}g}" for edge in boundaries]
        yield ""
        yield f"z{axis} = {formula(weights.tolist(), partition.feature_names, digits)}"
        yield f"  cuts: {', '.join(edges[1:-1]) or 'none'}"
        yield f"  margin: {margin:.4g}"
        if np.isfinite(boundaries[[0, -1]]).any():
            yield f"  the support ends a margin inside {edges[0]} and {edges[-1]}"
        intervals.append(_intervals(f"z{axis}", edges[1:-1]))
    yield ""
    yield "labels:"
    for cell in itertools.islice(np.ndindex(partition.shape), _MOST_CELLS):
        conditions = "  and  ".join(texts[index] for texts, index in zip(intervals, cell, strict=True))
        yield f"  {conditions}  ->  {shortened(label_text(partition.labels[cell]), 200)}"
    if partition.labels.size > _MOST_CELLS:
        yield f"  and {partition.labels.size - _MOST_CELLS:,} more cells"


def _intervals(name: str, cuts: list[str]) -> list[str]:
    """Each interval as a condition, padded so that the conditions line up."""
    if not cuts:
        return [f"any {name}"]
    width = max(map(len, cuts))
    lower = ["", *(f"{cut} <= " for cut in cuts)]
    upper = [*(f" < {cut}" for cut in cuts), ""]
    return [f"{low:>{width + 4}}{name}{high:<{width + 3}}" for low, high in zip(lower, upper, strict=True)]


def _guarantee(network: Network) -> Iterator[str]:
    certificate = network.certify()
    yield f"network: {describe_network(network)}, scale {network.scale:.6g}"
    bound = _rounded_up(certificate.error_bound)
    yield f"certificate: on the whole support, no output is off by more than {bound}"
    yield f"  within epsilon = {network.epsilon:g}: {'yes' if certificate.holds else 'not proven'}"
    yield f"  same labels as the partition: {'yes' if certificate.labels_correct else 'not proven'}"


def _rounded_up(bound: float) -> str:
    """A bound stays one when it is printed."""
    import decimal

    return f"{decimal.Context(prec=4, rounding=decimal.ROUND_UP).create_decimal(bound):g}"


def _score(partition: Partition, matrix: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The labels as the model spells them, and its error in words."""
    from sepcore._cli.jobs.labels import class_positions
    from sepcore._fit.error_bound import error_bound

    classes = partition.classes
    positions, unknown = class_positions(labels, classes)
    if unknown:
        warnings.warn(f"the model has no class {listed(unknown)}; such rows count as errors", stacklevel=1)
    numbered = replaced(partition, labels=cell_classes(partition).reshape(partition.shape), classes=None)
    wrong = int(np.count_nonzero(numbered.predict(matrix) != positions))
    bound = error_bound(numbered, matrix, positions)
    return np.array([*classes.tolist(), *unknown], dtype=object)[positions], [
        f"error: {100 * wrong / len(matrix):.4g}% ({wrong:,} of {len(matrix):,})",
        f"true error: at most {_rounded_up(100 * bound)}% with 95% confidence, "
        "if the model was not fitted to these rows",
    ]


def _draw(network: Network, matrix: np.ndarray | None, labels: np.ndarray | None, path: str) -> None:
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
