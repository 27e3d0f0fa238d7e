"""`sepcore predict`: a label for each row of a file of any size."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import sepcore
from sepcore._base.text import counted
from sepcore._cli import _options
from sepcore._cli._console import Report, UsageError, progress_bar, say
from sepcore._cli._models import feature_columns, feature_names, network_of
from sepcore._cli._process import STANDARD_OUTPUT, is_standard_output
from sepcore._model.base import Model, Outputs, classifier_of, feature_count, outputs_of

if TYPE_CHECKING:
    from sepcore._tables.writers import Answers

_EXAMPLES = """
sepcore predict model.json new.csv | head
sepcore predict model.json huge.csv.gz -o labels.parquet --keep id,time
sepcore predict model.json samples.npy -o outputs.npy --outputs --epsilon 0.01
sepcore predict mixture.json shots.csv -o states.csv --probabilities
sepcore predict model.json dataset/ -o labels.parquet --scheduler tcp://127.0.0.1:8786
"""
_KINDS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".npy")


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "predict", run, "label every row of a file, in order", _EXAMPLES
    )
    parser.add_argument("model", metavar="MODEL.json", help="a saved partition, network or mixture")
    parser.add_argument("data", metavar="DATA", help=_options.DATA_HELP)
    parser.add_argument(
        "-o", "--output", metavar="OUT", help=f"a {', '.join(_KINDS)} file (default: CSV on standard output)"
    )
    parser.add_argument("--outputs", action="store_true", help="write the network's outputs after the label")
    parser.add_argument(
        "--probabilities",
        action="store_true",
        help="write a mixture's probability for each class after the label",
    )
    parser.add_argument(
        "--keep",
        type=_options.column_list,
        default=[],
        metavar="COLUMNS",
        help="copy these columns to the output",
    )
    _options.add_features_option(parser)
    parser.add_argument(
        "--skip-missing", action="store_true", help="give a row with a missing value an empty label"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run Parquet data on this Dask cluster")
    _options.add_network_options(parser)
    _options.add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    to_file = output is not None and not is_standard_output(output)
    _options.refuse_overwriting(output or STANDARD_OUTPUT, arguments.data, arguments.model)
    kind = _options.output_kind(output or STANDARD_OUTPUT, _KINDS)
    if kind == ".npy" and arguments.keep:
        raise UsageError("--keep needs CSV or Parquet output")

    from sepcore._jobs.predictions import Predictor
    from sepcore._tables.opening import open_table
    from sepcore._tables.writers import write_answers

    model, outputs = _models(arguments)
    names, count = feature_names(model, arguments.features), feature_count(model)
    with contextlib.ExitStack() as stack:
        hints = _options.reading_hints(arguments, names or arguments.keep, count)
        table = stack.enter_context(open_table(arguments.data, hints))
        keep = table.find(arguments.keep)
        features = feature_columns(table, model, arguments.features, keep)
        predictor = Predictor(model, outputs, features, keep, arguments.skip_missing)
        if arguments.scheduler:
            from sepcore._jobs.cluster import answers_from_cluster

            batches = answers_from_cluster(arguments.scheduler, predictor, table)
        else:
            batches = predictor.answers(table)
        stack.enter_context(contextlib.closing(batches))
        # A bar would be drawn through the rows themselves.
        tally = _Tally(stack.enter_context(progress_bar(to_file or not os.isatty(1))))
        write_answers(output, kind, predictor.layout(table, arguments.keep), tally.counting(batches))
    if tally.skipped:
        say(f"{counted(tally.skipped, 'row')} with a missing value got an empty label")
    if to_file:
        say(f"wrote {counted(tally.rows, 'row')} to {output}")


def _models(arguments: argparse.Namespace) -> tuple[Model, Outputs | None]:
    """What gives the labels, and what gives the columns after them."""
    model = sepcore.load(arguments.model)
    if isinstance(model, sepcore.Mixture):
        if arguments.outputs:
            raise UsageError(f"{arguments.model} holds a mixture, which has --probabilities and no --outputs")
        return model, outputs_of(model) if arguments.probabilities else None
    if arguments.probabilities:
        raise UsageError(
            f"--probabilities needs a mixture; make one from {arguments.model} with `sepcore calibrate`"
        )
    return classifier_of(model), outputs_of(network_of(model, arguments)) if arguments.outputs else None


class _Tally:
    def __init__(self, report: Report) -> None:
        self._report = report
        self.rows = self.skipped = 0

    def counting(self, batches: Iterable[Answers]) -> Iterator[Answers]:
        for answers in batches:
            self.rows += len(answers.positions)
            self.skipped += answers.skipped
            self._report(answers.fraction_done, counted(self.rows, "row"))
            yield answers
