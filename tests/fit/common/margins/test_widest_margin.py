import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.margins.program import shortest_direction
from sepcore._fit.common.margins.widest import least_gaps, widen


@pytest.mark.parametrize("seed", range(5))
def test_the_margin_is_that_of_a_general_solver(seed):
    rng = np.random.default_rng(seed)
    slabs, points = np.arange(30) % 3, rng.uniform(-0.4, 0.4, (30, 3))
    points[:, 0] += slabs
    rows = [
        np.append(point, -np.eye(2)[cut]) * (1 if slab > cut else -1)
        for point, slab in zip(points, slabs, strict=True)
        for cut in range(2)
    ]
    best = minimize(
        lambda v: v[:3] @ v[:3], [10, 0, 0, 5, 15], constraints=LinearConstraint(rows, 1), tol=1e-10
    )
    grid = widen(Grid(np.eye(1, 3), (np.array([0.5, 1.5]),)), points, np.ones(3))
    assert least_gaps(grid, points)[0] == pytest.approx(best.fun**-0.5, rel=1e-4)


def test_interleaved_rows_have_no_margin():
    sides = np.array([-1.0, 1, -1])
    assert shortest_direction(np.arange(3.0)[:, None], np.zeros(3, np.intp), sides, np.ones(1)) is None
