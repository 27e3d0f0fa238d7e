"""Sigmoid networks written down from a partition, with proven error, at close to memory speed.

After Youngjae Min and Hye Won Chung, "Shallow Neural Network can Perfectly Classify an Object following
Separable Probability Distribution", ISIT 2019.
"""

import importlib as _importlib
import typing as _typing

from sepcore import reference
from sepcore._base.outcomes import FitError, FitWarning
from sepcore._base.pickles import answer_for_moved_modules as _answer_for_moved_modules
from sepcore._base.version import __version__
from sepcore._kernels.backend import backend
from sepcore._model.certificate import Certificate
from sepcore._model.mixture import Mixture
from sepcore._model.network import Network, build_network
from sepcore._model.partition import Partition
from sepcore._model.storage import load, save
from sepcore._model.synthetic import make_separable

if _typing.TYPE_CHECKING:
    from sepcore._fit.calibration.api import calibrate
    from sepcore._fit.error_bound import error_bound
    from sepcore._fit.labelled.api import FitResult, fit
    from sepcore._fit.levels.api import find_levels
    from sepcore._fit.levels.describe import describe_levels
    from sepcore._fit.mixture.error import MixtureError, mixture_error
    from sepcore._fit.mixture.fit import fit_mixture
    from sepcore._fit.tracking.api import refit

__all__ = [
    "Certificate",
    "FitError",
    "FitResult",
    "FitWarning",
    "Mixture",
    "MixtureError",
    "Network",
    "Partition",
    "__version__",
    "backend",
    "build_network",
    "calibrate",
    "describe_levels",
    "error_bound",
    "find_levels",
    "fit",
    "fit_mixture",
    "load",
    "make_separable",
    "mixture_error",
    "reference",
    "refit",
    "save",
]

# Names that need SciPy, and their modules: imported on first use, so that the core loads only NumPy.
_LAZY_NAMES: dict[str, str] = {
    "FitResult": "._fit.labelled.api",
    "MixtureError": "._fit.mixture.error",
    "calibrate": "._fit.calibration.api",
    "describe_levels": "._fit.levels.describe",
    "error_bound": "._fit.error_bound",
    "find_levels": "._fit.levels.api",
    "fit": "._fit.labelled.api",
    "fit_mixture": "._fit.mixture.fit",
    "mixture_error": "._fit.mixture.error",
    "refit": "._fit.tracking.api",
}
_LAZY_MODULES = ("baselines", "dask", "export", "plot", "sklearn")

_answer_for_moved_modules()


def __getattr__(name: str) -> _typing.Any:
    if name in _LAZY_NAMES:
        return getattr(_importlib.import_module(_LAZY_NAMES[name], __name__), name)
    if name in _LAZY_MODULES:
        return _importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_NAMES})
