"""Sigmoid networks written down from a partition, with proven error, at close to memory speed.

After Youngjae Min and Hye Won Chung, "Shallow Neural Network can Perfectly Classify an Object following
Separable Probability Distribution", ISIT 2019.
"""

import importlib as _importlib
import typing as _typing

from . import reference
from ._backend import backend
from ._certificate import Certificate
from ._network import Network, build_network
from ._partition import Partition
from ._storage import load, save
from ._synthetic import make_separable
from ._version import __version__

if _typing.TYPE_CHECKING:
    from ._error_bound import error_bound
    from ._fit import FitResult, fit
    from ._mixture.error import MixtureError, mixture_error
    from ._mixture.fit import fit_mixture

__all__ = [
    "Certificate",
    "FitResult",
    "MixtureError",
    "Network",
    "Partition",
    "__version__",
    "backend",
    "build_network",
    "error_bound",
    "fit",
    "fit_mixture",
    "load",
    "make_separable",
    "mixture_error",
    "reference",
    "save",
]

# Names that need SciPy, and their modules: imported on first use, so that the core loads only NumPy.
_LAZY_NAMES: dict[str, str] = {
    "FitResult": "._fit",
    "MixtureError": "._mixture.error",
    "error_bound": "._error_bound",
    "fit": "._fit",
    "fit_mixture": "._mixture.fit",
    "mixture_error": "._mixture.error",
}
_LAZY_MODULES = ("baselines", "dask", "export", "plot", "sklearn")


def __getattr__(name: str) -> _typing.Any:
    if name in _LAZY_NAMES:
        return getattr(_importlib.import_module(_LAZY_NAMES[name], __name__), name)
    if name in _LAZY_MODULES:
        return _importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_NAMES})
