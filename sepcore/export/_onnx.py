"""ONNX, in the few standard operators that runtimes and verifiers read."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from sepcore._base.atomic import atomic_path
from sepcore._base.extras import require
from sepcore._base.version import __version__
from sepcore._kernels.mode import in_default_mode
from sepcore._model.certificate import as_float_dtype
from sepcore._model.network import Network, partition_of
from sepcore._model.partition import Partition
from sepcore.export._onnx_graphs import decision_graph, network_graph
from sepcore.export._precision import (
    describe,
    describe_decision,
    keeps_epsilon,
    keeps_labels,
    prove,
    rounded_layers,
)

# Left alone, onnx writes its own newest versions, which older runtimes refuse. These date from 2020.
OPSET, IR_VERSION = 13, 7
_OPENVINO = "Only a runtime that keeps float64 gains by it: ONNX Runtime does, and OpenVINO on a CPU does not"


@in_default_mode
def to_onnx(
    net: Network | Partition,
    path: str | os.PathLike[str],
    *,
    dtype: DTypeLike = "float32",
    max_abs: ArrayLike | None = None,
) -> None:
    """Write a network, or a partition's decision, as an ONNX model with input ``X`` of shape (N, d).

    For a Network, the output ``Y`` has shape (N, m). The metadata holds ``classes``, ``feature_names``,
    ``codes``, ``epsilon``, ``max_abs``, ``error_bound`` and ``holds``, each as JSON.

    For a Partition, ``Y`` is int64 of shape (N,): the position in ``classes``, or -1 for a row that holds NaN
    or infinity, or whose projection overflows. In place of ``codes``, ``epsilon`` and ``error_bound``, the
    metadata holds ``margin``, and how near a cut rounding may change the answer: ``cut_distance`` and
    ``relative_cut_distance``.

    The file appears whole or not at all. Needs the ``onnx`` extra.

    Parameters
    ----------
    net : Network or Partition
        A network's dense form may have up to 2**27 weights.
    path : str or path
    dtype : "float32" or "float64"
        OpenVINO on a CPU runs a float64 file in float32 at best, which voids what is proven for it.
    max_abs : float or array_like of shape (d,), optional
        The largest ``|x_j|`` that the model will see. By default, the largest that can be certified.

    Warns
    -----
    UserWarning
        If `dtype` is not proven to keep ``net.epsilon``, or a partition's labels on its support, up to
        `max_abs`; with no `max_abs`, as far as every finite boundary.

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
    p, checked = partition_of(net, "net"), as_float_dtype(dtype)
    if isinstance(net, Network):
        graph = network_graph(rounded_layers(net, checked))
        guarantee = prove(net, checked, max_abs, keeps_epsilon(net), float64_caveat=_OPENVINO)
        metadata = describe(net, checked, guarantee)
    else:
        graph = decision_graph(p, checked)
        guarantee = prove(p, checked, max_abs, keeps_labels(p), float64_caveat=_OPENVINO)
        metadata = describe_decision(p, checked, guarantee)
    content = serialise(graph, metadata)
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def serialise(graph: Any, metadata: Mapping[str, Any]) -> bytes:
    helper = require("onnx", "onnx").helper
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="sepcore",
        producer_version=__version__,
    )
    # Labels of bytes are written as model files write them.
    encoder = json.JSONEncoder(allow_nan=False, default=lambda label: label.decode("latin-1"))
    helper.set_model_props(model, {key: encoder.encode(item) for key, item in metadata.items()})
    return model.SerializeToString()
