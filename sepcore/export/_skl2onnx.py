"""Teaches skl2onnx to convert a `SeparableClassifier`, without importing it before its user does."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from sepcore._base.checks import FLOAT64
from sepcore._kernels.mode import in_default_mode
from sepcore._model.partition import cell_classes
from sepcore.export._onnx_graphs import Graph, add_cells
from sepcore.export._onnx_mixture import DenseMixture
from sepcore.export._precision import keeps_labels, prove

# Before this one, ReduceSum took its axes in another way.
_LEAST_OPSET = 13
# skl2onnx's own options for a classifier, which its parser carries out.
_OPTIONS = {"zipmap": [True, False, "columns"], "nocl": [True, False], "output_class_labels": [False, True]}


def register_with_skl2onnx(estimator: type, lead: float) -> None:
    """`lead` is the estimator's margin of probability for the partition's label."""

    def register(skl2onnx: ModuleType) -> None:
        skl2onnx.update_registered_converter(
            estimator,
            "SepcoreSeparableClassifier",
            _set_output_types,
            lambda scope, operator, container: _convert(scope, operator, container, lead),
            options=_OPTIONS,
        )

    if module := sys.modules.get("skl2onnx"):
        register(module)
    else:
        sys.meta_path.insert(0, _AfterImport("skl2onnx", register))


class _AfterImport:
    """Calls `action` once a module is imported. skl2onnx has no entry points, and is slow to import."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name, self._action, self._searching = name, action, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    self._action(module)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def _labels(scope: Any, model: Any) -> np.ndarray:
    """As skl2onnx gives them for every classifier: text, or else int64."""
    from skl2onnx.common.utils_classifier import get_label_classes

    classes = np.array(get_label_classes(scope, model).tolist())
    return classes.astype(object if classes.dtype.kind in "US" else np.int64)


def _set_output_types(operator: Any) -> None:
    from skl2onnx.common.data_types import Int64TensorType, StringTensorType

    model, (label, probabilities) = operator.raw_operator, operator.outputs
    n_rows = operator.inputs[0].get_first_dimension()
    is_text = _labels(operator.scope_inst, model).dtype == object
    label.type = (StringTensorType if is_text else Int64TensorType)([n_rows])
    probabilities.type.shape = [n_rows, len(model.classes_)]


@in_default_mode
def _convert(scope: Any, operator: Any, container: Any, lead: float) -> None:
    """Whatever the type of the input, the arithmetic is in float64, as it is in the estimator."""
    model, (label, probabilities) = operator.raw_operator, operator.outputs
    if container.target_opset < _LEAST_OPSET:
        raise ValueError(f"target_opset is {container.target_opset}; expected at least {_LEAST_OPSET}")
    p, graph = model.partition_, Graph(scope.get_unique_variable_name)
    types = graph.onnx.TensorProto
    prove(p, None, None, keeps_labels(p), candidates=[FLOAT64])
    columns = [graph.node("columns", "Cast", each.full_name, to=types.DOUBLE) for each in operator.inputs]
    rows = graph.node("rows", "Concat", *columns, axis=1)
    cell = add_cells(graph, p, rows, FLOAT64)
    # The estimator refuses a row with NaN or infinity. A graph cannot, and gives it the first label.
    position = graph.node(
        "own", "Gather", graph.constant("cell_classes", [*cell_classes(p), 0], np.int64), cell
    )
    chosen = graph.node("label", "Gather", graph.constant("classes", _labels(scope, model)), position)
    if (mixture := getattr(model, "mixture_", None)) is None:
        table = np.vstack([vars(model)["_probabilities"], np.full(len(p.classes), np.nan)])
        shares = graph.node("shares", "Gather", graph.constant("cell_probabilities", table), cell)
    else:
        dense = DenseMixture(mixture)
        prove(mixture, None, None, dense.promise(), candidates=[FLOAT64])
        shares = dense.add_to(graph, rows, FLOAT64)
        shares = _give_way(graph, shares, position, len(p.classes), lead, model.label_odds_)
    for tensor in graph.constants:
        content = graph.onnx.numpy_helper.to_array(tensor).ravel()
        container.add_initializer(tensor.name, tensor.data_type, list(tensor.dims), content)
    for node in graph.nodes:
        attributes = {each.name: graph.onnx.helper.get_attribute_value(each) for each in node.attribute}
        inputs, outputs = list(node.input), list(node.output)
        container.add_node(
            node.op_type, inputs, outputs, op_version=_LEAST_OPSET, name=node.name, **attributes
        )
    container.add_node("Identity", chosen, label.full_name, name=scope.get_unique_operator_name("Identity"))
    kind, name = (
        probabilities.type.to_onnx_type().tensor_type.elem_type,
        scope.get_unique_operator_name("Cast"),
    )
    container.add_node("Cast", shares, probabilities.full_name, name=name, to=kind)


def _give_way(graph: Graph, shares: str, position: str, n_classes: int, lead: float, odds: float) -> str:
    """Raise the share of the partition's label above its best rival's, as `predict_proba` does."""
    column = graph.node("own_column", "Reshape", position, graph.constant("column", [-1, 1], np.int64))
    is_own = graph.node("is_own", "Equal", column, graph.constant("positions", range(n_classes), np.int64))
    others = graph.node("others", "Where", is_own, graph.constant("zero", 0.0), shares)
    best = graph.node("best_rival", "ArgMax", others, axis=1)
    rival = graph.node("rival", "GatherElements", others, best, axis=1)
    gap = graph.node("gap", "Mul", graph.node("both", "Add", rival, shares), graph.constant("lead", lead))
    raised = graph.node("raised", "Max", shares, graph.node("ahead", "Add", rival, gap))
    raised = graph.node("surer", "Mul", raised, graph.constant("label_odds", odds))
    shares = graph.node("unscaled", "Where", is_own, raised, shares)
    total = graph.node("sum", "ReduceSum", shares, graph.constant("each_row", [1], np.int64))
    return graph.node("scaled", "Div", shares, total)
