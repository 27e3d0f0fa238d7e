"""The same network in general runtimes, each on one thread, and the memory floor."""

import timeit

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

# A peer gets whichever of these suits it best: the bytes of its widest layer in one chunk.
CHUNK_BYTES = (2**16, 2**18, 2**20, 2**22)


def in_numpy(layers):
    def forward(x):
        for weight, bias, activation in layers:
            x = x @ weight
            x += bias
            if activation == "sigmoid":
                # In place and through tanh: the fastest form in NumPy, since exp is slow where it overflows.
                x *= 0.5
                np.tanh(x, out=x)
                x *= 0.5
                x += 0.5
        return x

    return forward


def onnx_session(layers):
    nodes, constants, value = [], [], "x"
    for i, (weight, bias, activation) in enumerate(layers):
        constants += [numpy_helper.from_array(weight, f"w{i}"), numpy_helper.from_array(bias, f"b{i}")]
        nodes.append(helper.make_node("Gemm", [value, f"w{i}", f"b{i}"], [value := f"sum{i}"]))
        if activation == "sigmoid":
            nodes.append(helper.make_node("Sigmoid", [value], [value := f"unit{i}"]))
    element = helper.np_dtype_to_tensor_dtype(layers[0][0].dtype)
    ends = [[helper.make_tensor_value_info(name, element, [None, None])] for name in ("x", value)]
    graph = helper.make_graph(nodes, "peer", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def in_onnxruntime(layers):
    session = onnx_session(layers)
    return lambda x: session.run(None, {"x": x})[0]


RUNTIMES = {"NumPy": in_numpy, "ONNX Runtime": in_onnxruntime}


def cast_layers(net, dtype):
    return [(weight.astype(dtype), bias.astype(dtype), activation) for weight, bias, activation in net.layers]


def chunked(forward, X, row_bytes, seconds=0.25):
    """Return a function that runs `forward` in its best chunk size, and the rows that it covers.

    A slow peer gets only as many rows as take about `seconds`, which if anything favours it.
    """
    costs = {}
    for chunk_bytes in CHUNK_BYTES:
        chunk = X[: max(chunk_bytes // row_bytes, 1)]
        costs[len(chunk)] = (
            min(timeit.repeat(lambda x=chunk: forward(x), number=3, repeat=4)) / 3 / len(chunk)
        )
    size = min(costs, key=costs.get)
    n_rows = max(min(int(seconds / costs[size]), len(X)) // size, 1) * size
    sample = forward(X[:size])

    def run():
        out = np.empty((n_rows, *sample.shape[1:]), sample.dtype)
        for start in range(0, n_rows, size):
            out[start : start + size] = forward(X[start : start + size])
        return out

    return run, n_rows


def memory_floor(X, shape, dtype):
    """Read X once, then allocate and fill the output."""
    X.view(np.uint32).max()
    np.empty(shape, dtype).fill(0)
