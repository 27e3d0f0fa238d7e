"""Options that several commands share."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Callable
from typing import Any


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
