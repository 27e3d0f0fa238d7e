"""The ordinal hard-margin program, by Mehrotra's interior-point method.

Find the shortest a, and cuts b, with side·(a·x − b[cut]) ≥ 1 for every row. SciPy's solvers for such programs
add one constraint at a time; here the cuts are eliminated, and a step costs one small linear solve.
"""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.sample import group_means

MOST_STEPS = 60
TOLERANCE = 1e-7


def shortest_direction(
    points: np.ndarray, cuts: np.ndarray, sides: np.ndarray, start: np.ndarray
) -> np.ndarray | None:
    """The solution a, or None if the rows cannot be parted. `start` is a guess of about the right length."""
    if points.shape[1] > len(points):
        basis = np.linalg.qr(points.T)[0]
        reduced = shortest_direction(points @ basis, cuts, sides, start @ basis)
        return None if reduced is None else basis @ reduced
    length = np.linalg.norm(start)
    centres = group_means(cuts, cuts.max() + 1, np.ones(len(cuts)), points)
    with np.errstate(all="ignore"):
        try:
            solution = _Program((points - centres[cuts]) * length, cuts, sides, start / length).solve()
        except np.linalg.LinAlgError:
            return None
    return None if solution is None else solution * length


class _Program:
    def __init__(self, points: np.ndarray, cuts: np.ndarray, sides: np.ndarray, start: np.ndarray) -> None:
        self.points, self.cuts, self.sides = points, cuts, sides
        self.direction, self.offsets = start, np.zeros(cuts.max() + 1)
        self.slacks = np.maximum(np.abs(points @ start), 1)
        self.duals = 1 / self.slacks / len(points)

    def solve(self) -> np.ndarray | None:
        feasible = None
        for _ in range(MOST_STEPS):
            reached = self._reach(self.direction, self.offsets)
            gap = self.slacks @ self.duals
            if reached.min() > 1 - 1e-6:
                feasible = self.direction
                if gap < TOLERANCE * (self.direction @ self.direction):
                    break
            if not gap < 1e14:
                break
            self._step(reached - 1 - self.slacks, gap)
        return feasible

    def _reach(self, direction: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return self.sides * (self.points @ direction - offsets[self.cuts])

    def _step(self, shortfall: np.ndarray, gap: float) -> None:
        stiffness = self.duals / self.slacks
        cut_stiffness = np.bincount(self.cuts, stiffness)
        means = group_means(self.cuts, len(self.offsets), stiffness, self.points)
        centred = self.points - means[self.cuts]
        scaled = centred * np.sqrt(stiffness)[:, None]
        hessian = scaled.T @ scaled
        hessian[np.diag_indices_from(hessian)] = np.diagonal(hessian) * (1 + 1e-13) + 1

        def newton(target: np.ndarray | float) -> tuple[np.ndarray, ...]:
            pull = target / self.slacks - stiffness * shortfall
            turn = np.linalg.solve(hessian, (pull * self.sides) @ centred - self.direction)
            shift = means @ turn - np.bincount(self.cuts, pull * self.sides) / cut_stiffness
            moved = self._reach(turn, shift)
            return turn, shift, moved + shortfall, pull - stiffness * moved - self.duals

        _, _, slacks, duals = newton(0.0)
        length = self._longest(slacks, duals)
        shrinkage = (self.slacks + length * slacks) @ (self.duals + length * duals) / gap
        turn, shift, slacks, duals = newton(shrinkage**3 * gap / len(slacks) - length * slacks * duals)
        length = 0.99 * self._longest(slacks, duals)
        self.direction, self.offsets = self.direction + length * turn, self.offsets + length * shift
        self.slacks, self.duals = self.slacks + length * slacks, self.duals + length * duals

    def _longest(self, slacks: np.ndarray, duals: np.ndarray) -> float:
        """The longest step, up to 1, that leaves slacks and duals positive."""
        return 1 / max(1.0, np.max(-slacks / self.slacks), np.max(-duals / self.duals))
