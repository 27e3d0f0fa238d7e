"""ONNX, in the few standard operators that runtimes and verifiers read."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sepcore._base.atomic import atomic_path
from sepcore._base.extras import require
from sepcore._base.version import __version__
from sepcore._model.certificate import as_float_dtype
from sepcore._model.network import Network
from sepcore.export._precision import describe, keeps_epsilon, prove, rounded_layers

# Left alone, onnx writes its own newest versions, which older runtimes refuse. These date from 2020.
OPSET, IR_VERSION = 13, 7
INPUT, OUTPUT = "X", "Y"


def to_onnx(
    net: Network,
    path: str | os.PathLike[str],
    *,
    dtype: DTypeLike = "float32",
    max_abs: ArrayLike | None = None,
) -> None:
    """Write the network as an ONNX model, with input ``X`` of shape (N, d) and output ``Y`` of shape (N, m).

    The metadata holds ``classes``, ``feature_names``, ``codes``, ``epsilon``, ``max_abs``, ``error_bound``
    and ``holds``, each as JSON. The file appears whole or not at all. Needs the ``onnx`` extra.

    Parameters
    ----------
    net : Network
        Its dense form may have up to 2**27 weights.
    path : str or path
    dtype : "float32" or "float64"
    max_abs : float or array_like of shape (d,), optional
        The largest ``|x_j|`` that the model will see. By default, the largest that can be certified.

    Warns
    -----
    UserWarning
        If `dtype` is not proven to keep ``net.epsilon`` up to `max_abs`; with no `max_abs`, as far as every
        finite boundary.

    Examples
    --------
    >>> import onnxruntime, sepcore
    >>> p = sepcore.Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1)
    >>> to_onnx(sepcore.build_network(p, 0.001), "model.onnx")
    >>> session = onnxruntime.InferenceSession("model.onnx")
    >>> session.run(None, {"X": np.float32([[0.5], [1.5]])})[0].argmax(axis=1).tolist()
    [0, 1]
    """
    require("onnx", "onnx")
    layers, checked = rounded_layers(net, dtype), as_float_dtype(dtype)
    content = serialise(layers, describe(net, checked, prove(net, keeps_epsilon(net), checked, max_abs)))
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def serialise(
    layers: Sequence[tuple[Any, Any, str]], metadata: Mapping[str, Any], batch: int | str = "N"
) -> bytes:
    onnx = require("onnx", "onnx")
    helper = onnx.helper
    tensors: list[Any] = []
    nodes, value = [], INPUT
    for number, (weight, bias, activation) in enumerate(layers, 1):
        names = [f"weight{number}", f"bias{number}"]
        tensors += map(onnx.numpy_helper.from_array, (weight, bias), names)
        inputs, value = [value, *names], OUTPUT if number == len(layers) else f"sum{number}"
        if weight.dtype == np.float32:
            nodes.append(helper.make_node("Gemm", inputs, [value], name=f"layer{number}"))
        else:
            # ONNX Runtime 1.17 fuses Gemm and Sigmoid into an operator that it has only for float32.
            product = f"product{number}"
            nodes.append(helper.make_node("MatMul", inputs[:2], [product], name=f"weigh{number}"))
            nodes.append(helper.make_node("Add", [product, inputs[2]], [value], name=f"layer{number}"))
        if activation == "sigmoid":
            inputs, value = [value], f"units{number}"
            nodes.append(helper.make_node("Sigmoid", inputs, [value], name=f"sigmoid{number}"))
    element = onnx.TensorProto.FLOAT if layers[0][0].dtype == np.float32 else onnx.TensorProto.DOUBLE
    graph = helper.make_graph(
        nodes,
        "sepcore",
        [helper.make_tensor_value_info(INPUT, element, [batch, len(layers[0][0])])],
        [helper.make_tensor_value_info(OUTPUT, element, [batch, len(layers[-1][1])])],
        tensors,
    )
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
