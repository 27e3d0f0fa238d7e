"""The ONNX graphs: a network's dense layers, and a partition's decision."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepcore._base.extras import require
from sepcore._model.partition import Partition, cell_classes
from sepcore.export._precision import rounded, rounded_edges

INPUT, OUTPUT = "X", "Y"


class Graph:
    """Collects constants and nodes. Adding either gives the name of its value, which `unique` may change."""

    def __init__(self, unique: Callable[[str], str] = str) -> None:
        self.onnx, self._unique = require("onnx", "onnx"), unique
        self.constants: list[Any] = []
        self.nodes: list[Any] = []

    def constant(self, name: str, values: Any, dtype: Any = None) -> str:
        name = self._unique(name)
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def node(self, output: str, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        output = self._unique(output)
        self.nodes.append(
            self.onnx.helper.make_node(operator, inputs, [output], name or output, **attributes)
        )
        return output

    def finish(self, takes: tuple[Any, list[Any]], gives: tuple[Any, list[Any]]) -> Any:
        """`takes` and `gives` are the dtype and the shape of the input and of the output."""
        helper = self.onnx.helper
        ends = [
            [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)]
            for name, (dtype, shape) in ((INPUT, takes), (OUTPUT, gives))
        ]
        return helper.make_graph(self.nodes, "sepcore", *ends, self.constants)


def network_graph(layers: Sequence[tuple[Any, Any, str]], batch: int | str = "N") -> Any:
    graph, value, dtype = Graph(), INPUT, layers[0][0].dtype
    for number, (weight, bias, activation) in enumerate(layers, 1):
        weights, biases = graph.constant(f"weight{number}", weight), graph.constant(f"bias{number}", bias)
        total = OUTPUT if number == len(layers) else f"sum{number}"
        if dtype == np.float32:
            value = graph.node(total, "Gemm", value, weights, biases, name=f"layer{number}")
        else:
            # ONNX Runtime 1.17 fuses Gemm and Sigmoid into an operator that it has only for float32.
            product = graph.node(f"product{number}", "MatMul", value, weights, name=f"weigh{number}")
            value = graph.node(total, "Add", product, biases, name=f"layer{number}")
        if activation == "sigmoid":
            value = graph.node(f"units{number}", "Sigmoid", value, name=f"sigmoid{number}")
    return graph.finish((dtype, [batch, len(layers[0][0])]), (dtype, [batch, len(layers[-1][1])]))


def decision_graph(p: Partition, dtype: np.dtype[Any]) -> Any:
    graph = Graph()
    cell = add_cells(graph, p, INPUT, dtype)
    table = graph.constant("cell_classes", np.append(cell_classes(p), -1), np.int32)
    graph.node(OUTPUT, "Cast", graph.node("position", "Gather", table, cell), to=graph.onnx.TensorProto.INT64)
    return graph.finish((dtype, ["N", p.projections.shape[1]]), (np.int64, ["N"]))


def add_cells(graph: Graph, p: Partition, rows: str, dtype: np.dtype[Any]) -> str:
    """Project, and search each axis's cuts for the flat cell. No tensor is wider than the projections."""
    weights = graph.constant("projections", rounded(p.projections.T, dtype, "projections"))
    z = graph.node("z", "MatMul", rows, weights)
    intervals = _search(graph, z, p, dtype)

    strides = graph.constant("strides", [math.prod(p.shape[i + 1 :]) for i in range(len(p.shape))], np.int64)
    shares = graph.node("shares", "Mul", intervals, strides)
    # NaN or infinity in a row reaches its projections. It is sent to one more cell, after the last.
    infinity = graph.constant("infinity", np.inf, dtype)
    no_cell = graph.constant("no_cell", p.labels.size, np.int64)
    finite = graph.node("finite", "Less", graph.node("size", "Abs", z), infinity)
    shares = graph.node("checked_shares", "Where", finite, shares, no_cell)
    total = graph.node("total", "ReduceSum", shares, graph.constant("across", [1], np.int64), keepdims=0)
    return graph.node("cell", "Min", total, no_cell)


def _search(graph: Graph, z: str, p: Partition, dtype: np.dtype[Any]) -> str:
    """The interval of each row on each axis, by one unrolled binary search of all the axes."""
    edges = graph.constant("edges", rounded_edges(p, dtype))
    low = first = graph.constant("first_edges", np.cumsum((0, *p.shape[:-1])), np.int64)
    # The answer is among the `left` intervals from `low` on. An axis that is done takes steps of zero.
    left = np.array(p.shape)
    # Even with no cut at all there is one step, which gives `low` a row for each row of X.
    for step in range(max((max(p.shape) - 1).bit_length(), 1)):
        middle = graph.node(f"middle{step}", "Add", low, graph.constant(f"half{step}", left // 2, np.int64))
        edge = graph.node(f"edge{step}", "Gather", edges, middle)
        below = graph.node(f"below{step}", "Less", z, edge)
        low = graph.node(f"low{step}", "Where", below, low, middle)
        left -= left // 2
    return graph.node("intervals", "Sub", low, first)
