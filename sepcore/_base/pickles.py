"""A pickle names the module of its class. Ours name public modules, so that the private ones can move."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

# Pickles of earlier releases name these modules, which no longer exist, and where their contents are now.
_MOVED = {
    "sepcore._partition": "sepcore",
    "sepcore._network": "sepcore._model.network",
    "sepcore._certificate": "sepcore",
    "sepcore._mixture": "sepcore",
    "sepcore._mixture.error": "sepcore",
    "sepcore._fit.api": "sepcore",
}


def public(module: str = "sepcore") -> Callable[[T], T]:
    """Make a class go by the name under which users import it."""

    def rename(cls: T) -> T:
        cls.__module__ = module
        return cls

    return rename


def forward(module: str, name: str) -> Any:
    # Tools that walk sys.modules ask for names such as __file__, which must not start an import.
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(importlib.import_module(module), name)


def answer_for_moved_modules() -> None:
    for old, new in _MOVED.items():
        stand_in = sys.modules[old] = ModuleType(old)
        vars(stand_in)["__getattr__"] = partial(forward, new)
