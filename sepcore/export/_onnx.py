"""ONNX, in the few standard operators that runtimes and verifiers read."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sepcore._base.atomic import atomic_path
from sepcore._base.extras import require
from sepcore._base.limits import check_limit
from sepcore._base.version import __version__
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import as_model
from sepcore._model.mixture import Mixture
from sepcore._model.network import Network
from sepcore._model.partition import Partition
from sepcore.export._onnx_graphs import INPUT, OUTPUT, Graph, decision_graph, network_graph
from sepcore.export._onnx_mixture import DenseMixture
from sepcore.export._precision import (
    describe,
    describe_decision,
    keeps_epsilon,
    keeps_labels,
    names_of,
    prove,
    rounded_layers,
)

# Left alone, onnx writes its own newest versions, which older runtimes refuse. These date from 2020.
OPSET, IR_VERSION = 13, 7
# Protocol buffers end at 2 GiB. A mebibyte is left for the graph's structure.
MAX_FILE_BYTES = 2**31 - 2**20
# Labels of bytes are written as model files write them.
_JSON = json.JSONEncoder(allow_nan=False, default=lambda label: label.decode("latin-1"))
_OPENVINO = "Only a runtime that keeps float64 gains by it: ONNX Runtime does, and OpenVINO on a CPU does not"


@in_default_mode
def to_onnx(
    net: Network | Partition | Mixture,
    path: str | os.PathLike[str],
    *,
    dtype: DTypeLike | None = None,
    max_abs: ArrayLike | None = None,
) -> None:
    """Write a model as an ONNX file with the input ``X``, of shape (N, d), and the output ``Y``.

    For a Network, ``Y`` is its outputs, of shape (N, m). For a Mixture it is its probabilities, of shape
    (N, c). For a Partition it is int64 of shape (N,): the position in ``classes``, or -1 for a row that holds
    NaN or infinity, or whose projection overflows. The metadata holds the names and what is proven, as JSON.

    The file appears whole or not at all. Needs the ``onnx`` extra.

    Parameters
    ----------
    net : Network, Partition or Mixture
        The dense form of a network or a mixture may have up to 2**27 weights.
    path : str or path
    dtype : "float32" or "float64", optional
        The type of ``X`` and of the arithmetic. By default float32 where that is proven, else float64.
        OpenVINO on a CPU runs a float64 file in float32 at best, which voids what is proven for it.
    max_abs : float or array_like of shape (d,), optional
        The largest ``|x_j|`` that the proof must cover. By default twice the size of ``feature_range``, or
        if there is none, enough to reach every boundary.

    Raises
    ------
    ValueError
        If no `dtype` is given, and neither is proven to keep a network's ``epsilon``, a partition's labels on
        its support, or a mixture's probabilities within 1e-3.

    Warns
    -----
    UserWarning
        If the `dtype` that is given is not proven. The metadata's ``holds`` is then false.

    Examples
    --------
    >>> import numpy as np, onnxruntime, sepcore
    >>> p = sepcore.Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1)
    >>> to_onnx(sepcore.build_network(p, 0.001), "model.onnx")
    >>> session = onnxruntime.InferenceSession("model.onnx")
    >>> session.run(None, {"X": np.float32([[0.5], [1.5]])})[0].argmax(axis=1).tolist()
    [0, 1]
    >>> to_onnx(p, "decision.onnx")
    >>> onnxruntime.InferenceSession("decision.onnx").run(None, {"X": np.float32([[0.99], [1]])})[0].tolist()
    [0, 1]
    """
    _check_labels(as_model(net, "net").classes)
    if isinstance(net, Network):
        guarantee = prove(net, dtype, max_abs, keeps_epsilon(net), float64_caveat=_OPENVINO)
        graph, metadata = network_graph(rounded_layers(net, guarantee.dtype)), describe(net, guarantee)
    elif isinstance(net, Partition):
        guarantee = prove(net, dtype, max_abs, keeps_labels(net), float64_caveat=_OPENVINO)
        graph, metadata = decision_graph(net, guarantee.dtype), describe_decision(net, guarantee)
    else:
        dense, parts = DenseMixture(net), Graph()
        chosen, covered, holds = prove(net, dtype, max_abs, dense.promise(), float64_caveat=_OPENVINO)
        parts.node(OUTPUT, "Identity", dense.add_to(parts, INPUT, chosen))
        graph = parts.finish((chosen, ["N", dense.weights.shape[2]]), (chosen, ["N", dense.n_classes]))
        bound = dense.error_bound(chosen, covered) if holds else None
        metadata = {**names_of(net), "max_abs": covered, "error_bound": bound, "holds": holds}
    content = serialise(graph, metadata)
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def _check_labels(classes: NDArray[Any]) -> None:
    """Refuse labels that are too long for the file, from a count that stops at the limit."""
    if classes.dtype.kind in "OSU":
        size = 0
        for label in classes:
            size += len(_JSON.encode(label.item() if isinstance(label, np.generic) else label))
            if size > MAX_FILE_BYTES:
                raise ValueError("the labels are too long for an ONNX file, which holds less than 2 GiB")


def serialise(graph: Any, metadata: Mapping[str, Any]) -> bytes:
    helper = require("onnx", "onnx").helper
    texts = {key: _JSON.encode(item) for key, item in metadata.items()}
    check_limit(graph.ByteSize() + sum(map(len, texts.values())), MAX_FILE_BYTES, "bytes in an ONNX file")
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="sepcore",
        producer_version=__version__,
    )
    helper.set_model_props(model, texts)
    return model.SerializeToString()
