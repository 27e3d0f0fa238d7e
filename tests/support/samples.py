"""Small labelled rows for the stages of a fit."""

import numpy as np

from sepcore._fit.grids.grid import Limits
from sepcore._fit.grids.problem import Problem
from sepcore._fit.grids.sample import Sample


def sample_of(points, labels):
    labels = np.asarray(labels, np.intc)
    points = np.asarray(points, float).reshape(len(labels), -1)
    return Sample(points, labels, np.ones(len(labels)), int(labels.max()) + 1)


def problem_of(points, labels, cells=4096):
    rows = sample_of(points, labels)
    return Problem(
        rows, Limits(4, cells), np.random.default_rng(0), lambda *_: None, np.ones(rows.n_features)
    )


def checkerboard(n_rows=600):
    """Three by two cells with gaps, on the first two of three features, and the cells' classes."""
    rng = np.random.default_rng(0)
    cells = rng.integers([3, 2], size=(n_rows, 2))
    points = np.column_stack(
        [cells - [1, 0.5] + rng.uniform(-0.3, 0.3, cells.shape), rng.normal(size=n_rows)]
    )
    return points, cells.sum(axis=1) % 2
