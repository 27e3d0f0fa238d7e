"""`sepcore export`: a model as an ONNX file or a C header."""

from __future__ import annotations

import argparse
from typing import Any

import sepcore
from sepcore._cli import _options
from sepcore._cli._console import UsageError, say
from sepcore._cli._models import load_rule, network_of
from sepcore._model.network import partition_of

_EXAMPLES = """
sepcore export model.json -o model.onnx --max-abs 100
sepcore export model.json -o model.onnx --dtype float64 --epsilon 0.01
sepcore export model.json -o decision.onnx --decision
sepcore export model.json -o readout.h --name readout --dtype int16
"""


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "export", run, "write a model as an ONNX file or a C header", _EXAMPLES
    )
    parser.add_argument("model", metavar="MODEL.json", help="a saved partition or network")
    parser.add_argument("-o", "--output", required=True, metavar="FILE.onnx|FILE.h", help="the file to write")
    parser.add_argument(
        "--dtype",
        choices=["float32", "float64", "int8", "uint8", "int16", "uint16"],
        help="the type of the input (default: float32 for ONNX, float64 for C); an integer type gives a C "
        "header with no floating point",
    )
    parser.add_argument(
        "--decision",
        action="store_true",
        help="export the partition, as predict uses it, instead of the network",
    )
    parser.add_argument(
        "--max-abs",
        type=_options.positive_number,
        metavar="NUMBER",
        help="the largest size of any input, for the proof that rounding does no harm",
    )
    parser.add_argument("--name", help="the prefix of the C header's names (default: model)")
    _options.add_network_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _options.refuse_overwriting(arguments.output, arguments.model)
    kind = _options.output_kind(arguments.output, (".h", ".onnx") if arguments.name else (".onnx", ".h"))
    if arguments.name and kind == ".onnx":
        raise UsageError("--name is for a C header")
    whole = arguments.dtype not in (None, "float32", "float64")
    if whole and kind == ".onnx":
        raise UsageError(f"--dtype {arguments.dtype} is for a C header")
    decision = arguments.decision or whole
    if decision and (arguments.epsilon or arguments.scale):
        raise UsageError(
            "--epsilon and --scale are for a network, which --decision or an integer type leaves out"
        )

    from sepcore.export import to_c, to_onnx

    given = {name: getattr(arguments, name) for name in ("dtype", "max_abs", "name")}
    options = {name: value for name, value in given.items() if value is not None}
    saved = load_rule(arguments.model)
    model = partition_of(saved) if decision else network_of(saved, arguments)
    (to_onnx if kind == ".onnx" else to_c)(model, arguments.output, **options)
    say(f"wrote {arguments.output}")
    if kind == ".onnx" and isinstance(model, sepcore.Network) and model.depth == 4:
        say(
            "note: near a boundary, a 4-layer network can give the label of an unrelated cell. For noisy "
            "input, add --decision, which exports the rule that predict uses"
        )
