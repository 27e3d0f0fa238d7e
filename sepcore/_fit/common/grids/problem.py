"""What a learner of grids is given."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sepcore._base.once import cached_property
from sepcore._fit.common.grids.coordinates import Standardiser
from sepcore._fit.common.grids.grid import Limits
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.progress import Report
from sepcore._fit.common.weights import as_counts

# Directions are sought on the first number of rows, so that the time does not grow with the data. Cheaper
# steps take up to the second, and those that need every row of a fine grid the third.
SEARCHED_ROWS, MOST_ROWS, MOST_EXACT_ROWS = 8000, 2**16, 2**20
# So few rows cannot show that their labels are noise, and are fitted as they are.
FEW_ROWS = 16
# Wherever a search keeps the best few of something, or all that might be of use.
FEW, MANY = 4, 64
# With this many rows for each fitted number, chance has little say in a rule.
ROWS_PER_PARAMETER = 40
# Nats by which a rule must beat the class frequencies before the labels count as more than noise.
LEAST_EVIDENCE = 5.0
# How often chance alone may pass any one statistical test.
FALSE_ALARMS = 1e-3
# A larger rule is not worth its size unless it saves this share of the errors.
NEGLIGIBLE = 0.03


@dataclass(frozen=True)
class Problem:
    rows: Sample  # standardised, in canonical order
    limits: Limits
    rng: np.random.Generator
    report: Report
    standardiser: Standardiser

    @cached_property
    def sample(self) -> Sample:
        return self.rows.head(SEARCHED_ROWS)

    @cached_property
    def larger_sample(self) -> Sample:
        return self.rows.head(max(min(MOST_ROWS, MOST_EXACT_ROWS // self.rows.n_features), 2 * SEARCHED_ROWS))

    def on(self, rows: Sample) -> Problem:
        """The same task on other rows, in silence."""
        return replace(self, rows=rows, report=lambda *_: None)


def prepare(rows: Sample, sound: Sample | None = None) -> tuple[Sample, Standardiser]:
    """Standardise the rows, as the `sound` ones among them call for, and make their weights count rows."""
    if rows.counts is None and (rows.weights != 1).any():
        rows = replace(rows, weights=np.maximum(as_counts(rows.weights), 1e-12))
    standardiser = Standardiser.of((sound or rows).head(SEARCHED_ROWS))
    return standardiser.apply(rows), standardiser
