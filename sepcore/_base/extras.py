"""Optional dependencies: a missing one is named with the command that installs it."""

from __future__ import annotations

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an ImportError that names the extra which provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}, which could not be imported ({error}). Install sepcore's "
            f"'{extra}' extra: in the sepcore checkout, run pip install \".[{extra}]\"",
            name=module,
        ) from error
