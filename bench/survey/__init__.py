"""Families of random problems, each judged against the planted truth or a specialist's ten-line method.

A family is a function from a random generator to a `Verdict`, marked with `family`. It draws one problem,
runs a learner with its defaults and judges the answer. There is a module of families for each learner.
"""

import importlib
import pkgutil
import warnings
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import sepcore


class Verdict(NamedTuple):
    right: bool
    # The problem and the figures behind the verdict, for whoever replays the draw.
    detail: str = ""


class Outcome(NamedTuple):
    kind: str  # "right", "wrong", "warned" or "refused"
    detail: str


FAMILIES: dict[str, Callable[[np.random.Generator], Verdict]] = {}


def family(draw):
    """List a function under the name of its module and its own, such as ``fit.pilots``."""
    FAMILIES[f"{draw.__module__.rpartition('.')[2]}.{draw.__name__}"] = draw
    return draw


def all_families():
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{__name__}.{module.name}")
    return FAMILIES


def run_draw(name, seed, number):
    """A wrong answer is wrong with a warning too. A family that expects a refusal catches it itself."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode()), number])
    draw = all_families()[name]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            right, detail = draw(rng)
        except sepcore.FitError as error:
            return Outcome("refused", str(error))
        except Exception as error:
            return Outcome("wrong", repr(error))
    if right and caught:
        return Outcome("warned", f"{detail}; {caught[0].message}")
    return Outcome("right" if right else "wrong", detail)
