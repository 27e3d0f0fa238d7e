"""Turn each axis and move its cuts to fit the labels, by Newton's method on a soft model.

Near a cut, a row falls on its label's side with probability η + (1 − 2η)·σ(distance × sharpness). The
share η of stray labels keeps a wrong one, however far from the cut, from pulling on it.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from sepcore._fit.common.grids.grid import Grid, sides
from sepcore._fit.common.grids.problem import SEARCHED_ROWS
from sepcore._fit.common.grids.sample import BLOCK_ROWS, Sample, group_sums
from sepcore._fit.common.progress import still_working

SHARPNESSES = 2.0 ** np.arange(1, 11)
RIDGE = 1e-5  # keeps the sharpness finite where the classes are separable
# Beyond this many logits from its cut a row has no pull.
SATURATED = 9.0
MOST_STEPS = 10


def polish(grid: Grid, sample: Sample, ridge: float | None = None, relabel: bool = True) -> Grid:
    grid = grid.labelled(sample) if relabel else grid
    for axis in range(grid.n_axes):
        if len(grid.cuts[axis]):
            grid = _polish_axis(grid, axis, sample, ridge or RIDGE)
    return grid


def _loss(logits: np.ndarray, weights: np.ndarray, stray: float) -> float:
    return -float(weights @ np.log(stray + (1 - 2 * stray) * expit(logits)))


def _polish_axis(grid: Grid, axis: int, sample: Sample, ridge: float) -> Grid:
    projected = grid.project(sample.points)
    nearest, side = sides(grid, axis, projected, sample.labels)
    rows = np.flatnonzero(side)
    if len(rows) < 2:
        return grid
    distances = side[rows] * (projected[axis, rows] - grid.cuts[axis][nearest[rows]])
    sharpness, stray = _first_guess(distances[:BLOCK_ROWS], sample.weights[rows[:BLOCK_ROWS]])
    rows = rows[np.abs(distances) * sharpness < 4 * SATURATED][: 2 * SEARCHED_ROWS]
    if not len(rows):
        return grid
    model = _SoftCuts(sample.take(rows), nearest[rows], side[rows], stray, ridge)
    direction, cuts = model.fit(sharpness * grid.directions[axis], sharpness * grid.cuts[axis])
    length = np.linalg.norm(direction)
    if not length > 0:
        return grid
    return grid.with_axis(axis, direction / length, np.sort(cuts) / length)


def _first_guess(distances: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The sharpness, on the blunt side, and the share of strays, judged far from the cuts."""
    far = np.abs(distances) >= np.median(np.abs(distances))
    stray = float(np.clip(np.average(distances[far] < 0, weights=weights[far]), 0.002, 0.2))
    losses = [_loss(sharpness * distances, weights, stray) for sharpness in SHARPNESSES]
    likely = np.flatnonzero(losses <= np.min(losses) + 0.01 * weights.sum())
    return float(SHARPNESSES[likely[0]]), stray


class _SoftCuts:
    """Rows, each tied to one side of one cut. The length of a direction is its sharpness."""

    def __init__(
        self, sample: Sample, nearest: np.ndarray, side: np.ndarray, stray: float, ridge: float
    ) -> None:
        self.points, self.weights, self.ridge = sample.points, sample.weights, ridge
        self.nearest, self.side, self.stray = nearest, side.astype(float), stray

    def fit(self, direction: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, loss = self._evaluate(direction, cuts)
        for _ in range(MOST_STEPS):
            still_working()
            turn, shift = self._newton_step(direction, len(cuts), logits)
            for length in (1.5, 0.6, 0.15):
                trial = direction + length * turn, cuts + length * shift
                trial_logits, trial_loss = self._evaluate(*trial)
                if trial_loss < loss:
                    break
            else:
                break
            gain, loss, logits, (direction, cuts) = loss - trial_loss, trial_loss, trial_logits, trial
            if gain < 0.5:
                break
        return direction, cuts

    def _evaluate(self, direction: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, float]:
        logits = self.side * (self.points @ direction - cuts[self.nearest])
        return logits, _loss(logits, self.weights, self.stray) + self.ridge * (direction @ direction) / 2

    def _newton_step(self, direction: np.ndarray, n_cuts: int, logits: np.ndarray) -> tuple[np.ndarray, ...]:
        rows = np.flatnonzero(np.abs(logits) < SATURATED)
        points, nearest, right = self.points[rows], self.nearest[rows], expit(logits[rows])
        genuine = (1 - 2 * self.stray) * right
        pull = self.weights[rows] * genuine / (self.stray + genuine) * (1 - right)
        stiffness = pull * right
        pull *= self.side[rows]
        # The cuts are eliminated first: each follows the mean of the rows that hold it.
        cut_stiffness = np.bincount(nearest, stiffness, n_cuts) + 1e-2
        cut_pull = np.bincount(nearest, pull, n_cuts)
        means = group_sums(nearest, n_cuts, stiffness, points) / cut_stiffness[:, None]
        scaled = points * np.sqrt(stiffness)[:, None]
        hessian = scaled.T @ scaled - (means.T * cut_stiffness) @ means
        hessian[np.diag_indices_from(hessian)] += self.ridge + 1e-9 * np.trace(hessian)
        turn = np.linalg.solve(hessian, pull @ points - cut_pull @ means - self.ridge * direction)
        return turn, means @ turn - cut_pull / cut_stiffness
