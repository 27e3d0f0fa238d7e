"""`sepcore predict`: a label for each row of a file of any size."""

from __future__ import annotations

import argparse
import collections
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import sepcore
from sepcore._base.text import counted
from sepcore._cli import _options
from sepcore._cli._console import Report, UsageError, progress_bar, say
from sepcore._cli._models import FeatureMatcher, feature_names, has_probabilities, network_of
from sepcore._cli._process import STANDARD_OUTPUT, is_standard_output
from sepcore._model.base import Model, Outputs, classifier_of, feature_count, outputs_of

if TYPE_CHECKING:
    import pyarrow as pa

    from sepcore._jobs.predictions import Predictor
    from sepcore._tables.table import Hints, Table
    from sepcore._tables.writers import Answers

_EXAMPLES = """
sepcore predict model.json new.csv | head
sepcore predict model.json huge.csv.gz -o labels.parquet --keep id,time
sepcore predict model.json plates/*.xlsx -o calls.csv --keep well --no-call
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
    _options.add_data(parser)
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
    parser.add_argument(
        "--no-call",
        action="store_true",
        help="give an empty label to a row within a margin, or far outside the training range",
    )
    parser.add_argument(
        "--min-probability",
        type=_options.share,
        metavar="P",
        help="give an empty label to a row whose likeliest class, in a mixture, is less probable than this",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run Parquet data on this Dask cluster")
    _options.add_network_options(parser)


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    to_file = output is not None and not is_standard_output(output)
    _options.refuse_overwriting(output or STANDARD_OUTPUT, *arguments.data, arguments.model)
    kind = _options.output_kind(output or STANDARD_OUTPUT, _KINDS)
    if kind == ".npy" and arguments.keep:
        raise UsageError("--keep needs CSV or Parquet output")

    from sepcore._jobs.doubts import NoCalls
    from sepcore._jobs.predictions import Predictor
    from sepcore._tables.features import UnitCheck
    from sepcore._tables.writers import write_answers

    model, outputs = _models(arguments)
    no_calls = NoCalls(arguments.no_call, arguments.min_probability)
    predictor = Predictor(model, outputs, [], [], arguments.skip_missing, no_calls, UnitCheck(model.units))
    files = _Files(predictor, arguments)
    with contextlib.ExitStack() as stack:
        tables = stack.enter_context(contextlib.closing(files.tables()))
        first = next(tables)
        types = files.kept_types(first, is_typed=kind == ".parquet")
        layout = predictor.layout(arguments.keep, types, arguments.data if len(arguments.data) > 1 else [])
        answers = files.answers(itertools.chain([first], tables), types if kind == ".parquet" else [])
        stack.enter_context(contextlib.closing(answers))
        # A bar would be drawn through the rows themselves.
        tally = _Tally(stack.enter_context(progress_bar(to_file or not os.isatty(1))))
        write_answers(output, kind, layout, tally.counting(answers))
    tally.say_doubts(arguments.no_call)
    if to_file:
        say(f"wrote {counted(tally.rows, 'row')} to {output}")


def _models(arguments: argparse.Namespace) -> tuple[Model, Outputs | None]:
    """What gives the labels, and what gives the columns after them."""
    model = sepcore.load(arguments.model)
    if has_probabilities(model):
        if arguments.outputs:
            raise UsageError(f"{arguments.model} holds a mixture, which has --probabilities and no --outputs")
        return model, outputs_of(model) if arguments.probabilities else None
    if arguments.probabilities or arguments.min_probability:
        flag = "--probabilities" if arguments.probabilities else "--min-probability"
        raise UsageError(f"{flag} needs a mixture; make one from {arguments.model} with `sepcore calibrate`")
    return classifier_of(model), outputs_of(network_of(model, arguments)) if arguments.outputs else None


class _Files:
    """The files to label, each read on its own terms."""

    def __init__(self, predictor: Predictor, arguments: argparse.Namespace) -> None:
        self._predictor, self._arguments, model = predictor, arguments, predictor.model
        names = feature_names(model, arguments.features) or arguments.keep
        hints = _options.reading_hints(arguments, names, feature_count(model))
        self._hints: Hints = dataclasses.replace(hints, keep_empty_rows=arguments.skip_missing)

    def tables(self) -> Generator[Table, None, None]:
        from sepcore._tables.opening import open_table

        for path in self._arguments.data:
            with open_table(path, self._hints) as table:
                yield table

    def kept_types(self, first: Table, is_typed: bool) -> list[pa.DataType]:
        """The type of each kept column. If the output `is_typed`, that is text unless all files agree."""
        import pyarrow as pa

        from sepcore._tables.opening import open_table

        def types_in(table: Table) -> list[pa.DataType]:
            return [*map(table.cell_type, table.find(self._arguments.keep))]

        types = types_in(first)
        for path in self._arguments.data[1:] if is_typed else ():
            others = [pa.string()] * len(types)
            if types != others and (os.path.isfile(path) or os.path.isdir(path)):  # A pipe is read only once.
                with open_table(path, self._hints) as table:
                    others = types_in(table)
            types = [
                kind if kind == other else pa.string() for kind, other in zip(types, others, strict=True)
            ]
        return types

    def answers(self, tables: Iterable[Table], types: list[pa.DataType]) -> Generator[Answers, None, None]:
        from sepcore._jobs.predictions import with_file

        arguments, paths = self._arguments, self._arguments.data
        matcher = FeatureMatcher(self._predictor.model, arguments.features)
        for table, path in zip(tables, paths, strict=True):
            keep = table.find(arguments.keep)
            predictor = dataclasses.replace(self._predictor, features=matcher.columns(table, keep), keep=keep)
            if arguments.scheduler:
                from sepcore._jobs.cluster import answers_from_cluster

                batches = answers_from_cluster(arguments.scheduler, predictor, table)
            else:
                batches = predictor.answers(table)
            with contextlib.closing(batches):
                yield from with_file(batches, path, types) if len(paths) > 1 else batches


class _Tally:
    def __init__(self, report: Report) -> None:
        self._report, self.rows = report, 0
        self._doubts: collections.Counter[str] = collections.Counter()

    def counting(self, batches: Iterable[Answers]) -> Iterator[Answers]:
        for answers in batches:
            self.rows += len(answers.positions)
            self._doubts += answers.doubts
            self._report(answers.fraction_done, counted(self.rows, "row"))
            yield answers

    def say_doubts(self, no_call: bool) -> None:
        from sepcore._jobs.doubts import FAR

        for cause, rows in self._doubts.most_common():
            if cause == FAR and not no_call:
                say(f"sepcore: note: {counted(rows, 'row')} {cause}; --no-call leaves such labels empty")
            else:
                say(f"{counted(rows, 'row')} {cause} got an empty label")
