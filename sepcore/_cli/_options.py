"""Options that several commands share."""

from __future__ import annotations

import argparse
import contextlib
import csv
import math
import os
import stat
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sepcore._base.atomic import is_stream
from sepcore._cli._console import UsageError

if TYPE_CHECKING:
    from sepcore._tables.table import Hints


_DATA_HELP = (
    "one or more files: CSV or TSV (also gzipped), .xlsx, .xls or .ods, Parquet (also a folder), .npy, "
    "or - for standard input"
)


def add_command(
    subparsers: Any, name: str, run: Callable[[argparse.Namespace], int | None], summary: str, examples: str
) -> argparse.ArgumentParser:
    """Add a command whose help ends with `examples`. `run` returns its exit status, or None for 0."""
    parser = subparsers.add_parser(
        name,
        help=summary,
        description=textwrap.fill(f"{summary[0].upper()}{summary[1:]}.", 78),
        epilog="examples:\n" + textwrap.indent(textwrap.dedent(examples).strip("\n"), "  "),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    return parser


def add_data(parser: argparse.ArgumentParser, name: str = "data") -> None:
    """The files to read, and the options for reading them."""
    parser.add_argument(name, nargs="+", metavar="DATA", help=_DATA_HELP)
    group = parser.add_argument_group("reading text files and workbooks (each is detected unless given)")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of each workbook")
    group.add_argument(
        "--delimiter", type=_delimiter, metavar="CHAR", help="between columns: , ; | tab space"
    )
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument(
        "--encoding", type=_encoding, metavar="NAME", help="such as utf-8, cp1251 or shift-jis"
    )
    group.add_argument("--header", choices=["yes", "no"], help="whether a line names the columns")
    group.add_argument("--skip-lines", type=count, default=0, metavar="N", help="ignore the first N lines")


def reading_hints(arguments: argparse.Namespace, names: Sequence[str], width: int | None = None) -> Hints:
    """The reading options, with the columns that the command hopes to find."""
    from sepcore._tables.table import Hints

    header = None if arguments.header is None else arguments.header == "yes"
    options = arguments.delimiter, arguments.decimal, arguments.encoding, header, arguments.skip_lines
    return Hints(*options, arguments.sheet, tuple(names), width)


def add_features_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--features",
        type=column_list,
        metavar="COLUMNS",
        help="the columns that hold the model's features, in its order (default: matched by name)",
    )


def add_row_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights", metavar="COLUMN", help="a column that says how many times each row counts"
    )
    parser.add_argument("--skip-missing", action="store_true", help="drop rows that have a missing value")


def add_points_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--points",
        metavar="FILE",
        help="where the classes would lie with no noise: a table of labels and coordinates",
    )


def add_fitting_options(parser: argparse.ArgumentParser) -> None:
    columns = parser.add_mutually_exclusive_group()
    columns.add_argument(
        "--features",
        type=column_list,
        metavar="COLUMNS",
        help="comma-separated columns to use (default: every other column of numbers)",
    )
    columns.add_argument(
        "--exclude",
        type=column_list,
        default=[],
        metavar="COLUMNS",
        help="columns to leave out, such as an ID",
    )
    add_row_options(parser)
    search = parser.add_argument_group("the search")
    for what in ("projections", "cells"):
        meaning = f"the most {what} (default: as many as the rows give evidence for)"
        search.add_argument(f"--max-{what}", type=count, metavar="N", help=meaning)
    search.add_argument(
        "--seed", type=count, default=0, metavar="N", help="for its random starts (default 0)"
    )


def search_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in ("max_projections", "max_cells", "seed")}
    return {name: value for name, value in given.items() if value is not None}


def refuse_shared_columns(arguments: argparse.Namespace) -> None:
    named = [getattr(arguments, "label", None), arguments.weights, *(arguments.features or ())]
    if len({*filter(None, named)}) < len([*filter(None, named)]):
        raise UsageError("--label, --weights and --features must name different columns")


def add_network_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the network that is built from the model")
    group.add_argument(
        "--epsilon",
        type=positive_number,
        metavar="NUMBER",
        help="the largest error of an output (default 0.5)",
    )
    group.add_argument(
        "--scale",
        type=_scale,
        metavar="paper|tight|NUMBER",
        help="the output stage's steepness: the paper's (default), the least that holds, or a number",
    )


def name_list(text: str) -> list[str]:
    """Comma-separated names. One that has a comma in it goes in double quotes."""
    try:
        names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    except csv.Error:
        names = []
    if not names or not all(names):
        raise argparse.ArgumentTypeError(f"expected names separated by commas, not {text!r}")
    return names


def column_list(text: str) -> list[str]:
    if len(set(names := name_list(text))) < len(names):
        raise argparse.ArgumentTypeError(f"expected distinct names, not {text!r}")
    return names


def share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number above 0 and at most 1, not {text!r}")


def positive_number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")


def output_kind(output: str, kinds: Sequence[str], what: str = "output") -> str:
    """The extension among `kinds` that `output` has. A pipe or a device that has none gets the first."""
    kind = next((kind for kind in kinds if output.lower().endswith(kind)), None)
    if kind is None and not is_stream(output):
        raise UsageError(f"the name of the {what} must end in {', '.join(kinds)}, unlike {output!r}")
    return kind or kinds[0]


def refuse_overwriting(output: str | None, *inputs: str | None) -> None:
    """Refuse an output that is one of the inputs under any name, or lies in a folder that is one."""
    for source in inputs:
        if output is None or source is None:
            continue
        with contextlib.suppress(OSError):  # What does not exist cannot be overwritten.
            inside = Path(os.path.realpath(output)).is_relative_to(os.path.realpath(source))
            if inside and os.path.isdir(source) and not is_stream(output):
                raise ValueError(f"{output}: the output would become part of the input folder {source}")
            read, written = os.stat(0 if source == "-" else source), os.stat(output)
            if stat.S_ISREG(read.st_mode) and os.path.samestat(read, written):
                raise ValueError(f"{source}: the output would overwrite this input; choose another name")


def _scale(text: str) -> str | float:
    return text if text in ("paper", "tight") else positive_number(text)


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def _delimiter(text: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(text.lower(), text)
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n.':
        raise argparse.ArgumentTypeError(f"expected one punctuation mark, tab or space, not {text!r}")
    return mark


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of an encoding") from None
    return text
