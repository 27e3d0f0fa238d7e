"""Imports point one way, as docs/architecture.md lays out."""

import ast
import graphlib
import sys
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "sepcore"
LAYERS = [
    "__main__ _cli _tables _reproduce export plot dask sklearn",
    "__init__ _fit _mixture _error_bound baselines",
    "reference _storage _synthetic _network _certificate _bounds _dense _codes _theorems _partition",
    "_runner _rows _backend",
    "_kernels",
    # Helpers that know nothing of models.
    "_geometry _labels _numbers _limits _immutable _atomic _extras _text _version",
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
EDGES, FITTING = 0, 1


def imports():
    """Each (part of the package, dotted name that it imports), wherever in a file the import stands."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[1], alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                yield from ((parts[1], f"{module}.{alias.name}") for alias in node.names)


def inner_imports():
    for importer, name in imports():
        root, imported, *_ = f"{name}.".split(".")
        if root == "sepcore" and imported != importer:
            yield importer, imported if imported in DEPTH else "__init__"


def test_every_part_has_a_layer():
    assert {importer for importer, _ in imports()} <= set(DEPTH)


def test_imports_point_down():
    assert {(a, b) for a, b in inner_imports() if DEPTH[a] > DEPTH[b]} == set()


def test_there_are_no_cycles():
    order = graphlib.TopologicalSorter()
    for importer, imported in inner_imports():
        order.add(importer, imported)
    assert len(list(order.static_order())) > len(LAYERS)


def test_dependencies_stay_in_their_layers():
    deepest = dict.fromkeys([*sys.stdlib_module_names, "numpy", "sepcore"], len(LAYERS)) | {"scipy": FITTING}
    assert {(a, b) for a, b in imports() if DEPTH[a] > deepest.get(b.partition(".")[0], EDGES)} == set()
