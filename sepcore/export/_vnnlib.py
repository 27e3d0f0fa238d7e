"""A benchmark with known answers for neural-network verifiers, in the VNN-COMP layout."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from sepcore._base.atomic import naming_errors
from sepcore._base.checks import whole_number
from sepcore._base.extras import require
from sepcore._base.limits import check_limit
from sepcore._kernels.mode import in_default_mode
from sepcore._model.dense import run_layers
from sepcore._model.network import Network
from sepcore.export._boxes import Box, BoxSearch, Runner
from sepcore.export._onnx import serialise
from sepcore.export._onnx_graphs import INPUT, network_graph
from sepcore.export._precision import as_network, names_of, rounded_layers
from sepcore.export._vnnlib_syntax import SYNTAXES, Syntax

MAX_PROPERTIES = 10_000
_TIMEOUT_SECONDS = 60
_ATTEMPTS = 200
_NARROW_ATTEMPTS = 8
_NETWORK = "onnx/model.onnx"
_ENTRIES = ("onnx", "vnnlib", "counterexamples", "answers.csv", "instances.csv")


@in_default_mode
def to_vnnlib(
    net: Network,
    folder: str | os.PathLike[str],
    *,
    count: int,
    seed: int | np.random.Generator | None,
    version: str = "1.0",
) -> None:
    """Write a benchmark for neural-network verifiers, whose answers are known.

    Each property says that the float32 network keeps its label on a box of inputs. Half are proven to hold
    (``unsat``) by the certificate. Each of the others (``sat``) has a counterexample that ONNX Runtime has
    confirmed, and two in three of those aim at a sliver of the box that random search misses. Needs the
    ``onnx`` extra.

    Parameters
    ----------
    net : Network
        It has cells of at least two classes, and float32 is proven to keep its labels right.
    folder : str or path
        Gets ``instances.csv``, ``answers.csv``, ``onnx/``, ``vnnlib/`` and ``counterexamples/``: all of them,
        or none. If one is there already, nothing is written.
    count : int
        The number of properties, up to 10,000. If it is odd, the extra one holds.
    seed : int or numpy.random.Generator
    version : "1.0" or "2.0"
        Of VNN-LIB, for the properties and the counterexamples. One seed gives the same boxes in both.

    Examples
    --------
    >>> import sepcore
    >>> _, _, p = sepcore.make_separable(0, shape=5, seed=0)
    >>> to_vnnlib(sepcore.build_network(p), "benchmark", count=4, seed=0)
    >>> Path("benchmark/instances.csv").read_text().splitlines()[0]
    'onnx/model.onnx,vnnlib/property_0.vnnlib,60'
    """
    if not isinstance(version, str) or version not in SYNTAXES:
        raise ValueError(f"version is {version!r:.60}; expected '1.0' or '2.0'")
    runtime = require("onnxruntime", "onnx")
    check_limit(whole_number(count, "count", 1), MAX_PROPERTIES, "properties")
    layers, rng = rounded_layers(as_network(net), np.dtype("float32")), np.random.default_rng(seed)
    # Verifiers expect a batch of exactly one row, and the search wants many.
    session = runtime.InferenceSession(
        serialise(network_graph(layers), {}), providers=["CPUExecutionProvider"]
    )
    runners: list[Runner] = [
        lambda points: session.run(None, {INPUT: points})[0],
        lambda points: run_layers(layers, points.astype(np.float64)),
    ]
    search = BoxSearch(net, runners, rng)
    draws = [search.holding] * (count - count // 2)
    draws += [partial(_draw_violated, search, narrow=i % 3 != 1) for i in range(count // 2)]
    with _staged(Path(folder)) as staging, naming_errors(os.fspath(folder)):
        (staging / _NETWORK).write_bytes(serialise(network_graph(layers, batch=1), names_of(net.partition)))
        boxes = [_insist(draws[i]) for i in rng.permutation(count)]
        _write_properties(staging, net, boxes, runners[0], SYNTAXES[version])


def _draw_violated(search: BoxSearch, narrow: bool) -> Box | None:
    """With one or two features a sliver can still be hit by chance, so keep the least hit of a few."""
    boxes = []
    for _ in range(_NARROW_ATTEMPTS if narrow else 1):
        if box := search.violated(narrow):
            boxes.append(box)
            if not box.random_hits:
                break
    return min(boxes, key=lambda box: box.random_hits, default=None)


def _insist(draw: Callable[[], Box | None]) -> Box:
    for _ in range(_ATTEMPTS):
        if box := draw():
            return box
    raise ValueError(
        "found no box on which float32 is proven to keep this network's labels right. Build it with the "
        "default epsilon and scale, and centre the inputs; net.certify('float32', max_abs) shows the bound"
    )


def _write_properties(folder: Path, net: Network, boxes: Sequence[Box], run: Runner, syntax: Syntax) -> None:
    instances, answers = [], ["onnx,vnnlib,answer,counterexample,random_hits"]
    for number, box in enumerate(boxes):
        stem = f"property_{number:0{len(str(len(boxes) - 1))}}"
        files = f"{_NETWORK},vnnlib/{stem}.vnnlib"
        _write_lines(folder / f"vnnlib/{stem}.vnnlib", syntax.property(net, box))
        instances.append(f"{files},{_TIMEOUT_SECONDS}")
        if box.counterexample is None:
            answers.append(f"{files},unsat,,")
        else:
            witness = syntax.witness(box.counterexample, run(box.counterexample[None])[0])
            _write_lines(folder / f"counterexamples/{stem}.counterexample", witness)
            answers.append(f"{files},sat,counterexamples/{stem}.counterexample,{box.random_hits}")
    _write_lines(folder / "instances.csv", instances)
    _write_lines(folder / "answers.csv", answers)


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    path.write_bytes("".join(line + "\n" for line in lines).encode("ascii"))


@contextlib.contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """Yield a place to write the entries; they move into `folder` only if the block ends without an error."""
    for entry in _ENTRIES:
        if os.path.lexists(folder / entry):
            raise FileExistsError(errno.EEXIST, "remove it, or choose another folder", str(folder / entry))
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    staging, moved = Path(tempfile.mkdtemp(prefix=".sepcore-", dir=folder)), []
    try:
        for entry in _ENTRIES[:3]:
            (staging / entry).mkdir()
        yield staging
        for entry in _ENTRIES:
            moved.append((staging / entry).rename(folder / entry))
        staging.rmdir()
    except BaseException:
        for path in moved:
            path.rename(staging / path.name)
        shutil.rmtree(staging)
        for path in created:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise
