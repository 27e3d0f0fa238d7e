"""Small labelled rows for the stages of a fit, and a score for levels that were found without labels."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sepcore._fit.common.grids.coordinates import Standardiser
from sepcore._fit.common.grids.grid import Limits
from sepcore._fit.common.grids.problem import Problem
from sepcore._fit.common.grids.sample import Sample


def sample_of(points, labels):
    labels = np.asarray(labels, np.intc)
    points = np.asarray(points, float).reshape(len(labels), -1)
    return Sample(points, labels, np.ones(len(labels)), int(labels.max()) + 1)


def problem_of(points, labels, cells=4096):
    rows = sample_of(points, labels)
    return Problem(
        rows,
        Limits(4, cells),
        np.random.default_rng(0),
        lambda *_: None,
        Standardiser(np.zeros(rows.n_features), np.ones(rows.n_features)),
    )


def checkerboard(n_rows=600):
    """Three by two cells with gaps, on the first two of three features, and the cells' classes."""
    rng = np.random.default_rng(0)
    cells = rng.integers([3, 2], size=(n_rows, 2))
    points = np.column_stack(
        [cells - [1, 0.5] + rng.uniform(-0.3, 0.3, cells.shape), rng.normal(size=n_rows)]
    )
    return points, cells.sum(axis=1) % 2


def qam(rng, count, noise, side=8):
    """Square QAM at odd whole numbers, and each symbol's cell."""
    level = rng.integers(side, size=(count, 2))
    return rng.normal(2 * level - (side - 1), noise) @ [1, 1j], level @ [side, 1]


def share_right(found, labels):
    """Under the best renaming, one to one."""
    table = np.zeros((found.max() + 1, labels.max() + 1))
    np.add.at(table, (found, labels), 1)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)
