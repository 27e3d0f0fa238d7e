"""Pickles name the module that defined their class. These stand-ins answer for modules that have moved."""

from __future__ import annotations

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

# The module that a released pickle names, and where its contents are now.
_MOVED = {
    "sepcore._partition": "sepcore._model.partition",
    "sepcore._network": "sepcore._model.network",
    "sepcore._certificate": "sepcore._model.certificate",
    "sepcore._mixture": "sepcore._fit.mixture",
    "sepcore._mixture.error": "sepcore._fit.mixture.error",
}


def _forward(module: str, name: str) -> Any:
    # Tools that walk sys.modules ask for names such as __file__, which must not start an import.
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(importlib.import_module(module), name)


def answer_for_moved_modules() -> None:
    for old, new in _MOVED.items():
        stand_in = sys.modules[old] = ModuleType(old)
        vars(stand_in)["__getattr__"] = partial(_forward, new)
