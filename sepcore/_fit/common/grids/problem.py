"""What a proposer is given, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sepcore._fit.common.grids.coordinates import Standardiser
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.progress import Report
from sepcore._fit.common.weights import LEAST_COST, MOST_COUNTED

# Directions and models are sought on this many rows, so that their time does not grow with the data.
SEARCHED_ROWS = 8000
# So few rows cannot show that their labels are noise, and are taken at their word.
FEW_ROWS = 16


@dataclass(frozen=True)
class Problem:
    rows: Sample  # standardised, in canonical order
    limits: Limits
    rng: np.random.Generator
    report: Report
    units: np.ndarray  # each feature's spread before it was standardised

    @cached_property
    def sample(self) -> Sample:
        return self.rows.head(SEARCHED_ROWS)


@dataclass(frozen=True)
class Candidate:
    grid: Grid  # labelled, in the coordinates of the problem's rows
    expected_error: float  # on new rows
    wants_margin: bool  # if it has no error, the widest margin would serve it better than where it is
    certain: bool = False  # nothing is left to find, so no later proposer is asked


# The number is the least expected error so far: a proposer may skip work that cannot beat it.
Proposer = Callable[[Problem, float], Iterable[Candidate]]


def prepare(rows: Sample) -> tuple[Sample, Standardiser]:
    """Standardise. Whole weights count repeated rows; others only compare them, so they are to average 1."""
    counts = (rows.weights == np.rint(rows.weights)).all() and rows.total < MOST_COUNTED
    if rows.sightings is None and not counts:
        rows = replace(rows, weights=np.maximum(rows.weights / rows.weights.mean(), LEAST_COST))
    standardiser = Standardiser.of(rows.head(SEARCHED_ROWS))
    return standardiser.apply(rows), standardiser
