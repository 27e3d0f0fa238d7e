"""Imports point one way, as docs/architecture.md lays out, and no module reaches inside another."""

import ast
import graphlib
import re
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "sepcore"
SOURCES = [path for pattern in ("*.py", "*.pyx", "*.pxd") for path in PACKAGE.rglob(pattern)]


def layers():
    """The names in each row of the manual's table, from the top."""
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    table = page.partition("## Layers")[2].partition("\n## ")[0]
    rows = [line.split("|") for line in table.splitlines() if line.startswith("|")][2:]
    return {row[1].strip(): re.findall(r"`(\w+)(?:/|\.py)`", row[2]) for row in rows}


LAYERS = layers()
DEPTH = {name: depth for depth, names in enumerate(LAYERS.values()) for name in names}


def imported_names(path):
    text = path.read_text(encoding="utf-8")
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    if path.suffix != ".py":
        for source, plain in re.findall(r"^\s*(?:from (\S+) c?import|c?import (\S+))", text, re.MULTILINE):
            yield resolve_name(source or plain, package)
        return
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


IMPORTS = {
    (path.relative_to(PACKAGE).with_suffix("").parts, tuple(name.split(".")))
    for path in SOURCES
    for name in imported_names(path)
}


def part_of(name):
    """The entry of `ls sepcore` that supplies a dotted name."""
    return name[1] if name[1:] and name[1] in DEPTH else "__init__"


def folder_of(parts):
    """The deepest folder on a path within the package, or the first name if that is a module."""
    folders = [parts[:end] for end in range(1, len(parts) + 1) if PACKAGE.joinpath(*parts[:end]).is_dir()]
    return folders[-1] if folders else (part_of(("sepcore", *parts)),)


def test_the_table_lists_the_package():
    assert {path.relative_to(PACKAGE).with_suffix("").parts[0] for path in SOURCES} == set(DEPTH)


def test_cimports_are_seen():
    assert (("_kernels", "cells"), ("sepcore", "_kernels", "blocks")) in IMPORTS


def test_imports_point_down():
    assert {(a, b) for a, b in IMPORTS if b[0] == "sepcore" and DEPTH[a[0]] > DEPTH[part_of(b)]} == set()


def test_the_table_reader_knows_no_model():
    used = {part_of(b) for a, b in IMPORTS if a[0] == "_tables" and b[0] == "sepcore"}
    assert used == {"_tables", "_base"}


def test_folders_form_no_cycle():
    """A folder and one inside it may use each other; any two others may not, even through a third."""
    order = graphlib.TopologicalSorter()
    for importer, name in IMPORTS:
        if name[0] == "sepcore":
            a, b = folder_of(importer), folder_of(name[1:])
            for end in range(1, min(len(a), len(b)) + 1):
                if a[:end] != b[:end]:
                    order.add(a[:end], b[:end])
                    break
    assert len(list(order.static_order())) >= len(DEPTH)


def test_no_learner_imports_another():
    learners = {path.name for path in (PACKAGE / "_fit").iterdir() if (path / "__init__.py").exists()}
    crossings = {
        (a[1], b[2]) for a, b in IMPORTS if a[0] == "_fit" and b[1:2] == ("_fit",) and b[2] in learners
    }
    assert {(a, b) for a, b in crossings if a != b and b != "common"} == set() and crossings


def test_dependencies_stay_in_their_layers():
    anywhere = {*sys.stdlib_module_names, "numpy", "sepcore", "cython", "cpython", "libc"}
    deepest = dict.fromkeys(["scipy", "threadpoolctl"], DEPTH["_fit"])
    outside = {(a, b) for a, b in IMPORTS if b[0] not in anywhere}
    assert {(a, b) for a, b in outside if DEPTH[a[0]] > deepest.get(b[0], DEPTH["_tables"])} == set()


@pytest.mark.parametrize(
    "path", [path for path in SOURCES if path.suffix == ".py"], ids=lambda path: path.stem
)
def test_no_module_reads_the_private_attributes_of_another(path):
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    owners = {"self", *(node.name for node in nodes if isinstance(node, ast.ClassDef))}
    own = {node.attr for node in attributes if isinstance(node.value, ast.Name) and node.value.id in owners}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    # A named tuple's methods and Dask's `_meta` are public in spite of their names.
    public = {"_replace", "_asdict", "_meta"}
    read = {node.attr for node in attributes if re.match("_[a-z]", node.attr)} - public
    assert read <= own


def test_the_page_names_only_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([\w/]+\.(?:py|pyx|c|h))`", page))
    paths = [path.as_posix() for top in ("sepcore", "src_c", "tests") for path in (ROOT / top).rglob("*.*")]
    assert len(named) > 20
    assert not {name for name in named if not any(path.endswith(f"/{name}") for path in paths)}
