"""The shares of the classes that make some rows likeliest.

With L for a row's likelihoods under the classes, the shares maximise Σ ln(L·shares) - n Σ shares over shares
that are not negative, and then add up to 1. That is concave, and Newton's method takes a few passes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray

SETTLED = 1e-10
MOST_PASSES = 200
# A step leaves a class at least this much of its share, since a few rows may have no other class to turn to.
LEAST_KEPT = 0.01
# The objective is self-concordant, so a full step with a squared Newton decrement under this is sure to gain.
SAFE_DECREMENT = 0.25
# Relative to the curvature. It keeps classes that the rows cannot tell apart at equal shares.
RIDGE = 1e-10


class Point(NamedTuple):
    objective: float
    # Σ L / (L·shares) - n, and the negative of its derivative.
    gradient: FloatArray
    curvature: FloatArray
    n_rows: int


def likeliest_shares(likelihoods: Callable[[], Iterable[FloatArray]], n_classes: int) -> FloatArray:
    """Each call of `likelihoods` gives blocks (rows, classes), in which each row may have any scale."""

    def examine(shares: FloatArray) -> Point:
        total, sums, curvature, n = 0.0, np.zeros(n_classes), np.zeros((n_classes, n_classes)), 0
        for block in likelihoods():
            mixed = block @ shares
            ratios = block / mixed[:, None]
            total, n = total + np.log(mixed).sum(), n + len(block)
            sums += np.ones(len(block)) @ ratios
            curvature += ratios.T @ ratios
        if not n:
            raise ValueError("X has no finite rows, so there are no shares to estimate")
        return Point(total - n * shares.sum(), sums - n, curvature, n)

    # One step of expectation-maximisation gives every class about the right size, however rare it is.
    equal = np.full(n_classes, 1 / n_classes)
    here = examine(equal)
    shares = np.maximum(equal * (1 + here.gradient / here.n_rows), SETTLED * LEAST_KEPT)
    here, length = examine(shares), 1.0
    for _ in range(MOST_PASSES):
        target = _newton_target(here, shares)
        step = target - shares
        if np.abs(step).max() <= SETTLED:
            return target / target.sum()
        trial = np.maximum(shares + length * step, LEAST_KEPT * shares)
        there = examine(trial)
        if there.objective >= here.objective or step @ here.curvature @ step < SAFE_DECREMENT:
            shares, here, length = trial, there, 1.0
        else:
            length /= 2
    raise ArithmeticError(f"the shares did not settle in {MOST_PASSES} passes over X")


def _newton_target(here: Point, shares: FloatArray) -> FloatArray:
    """The best shares under the quadratic model, by block principal pivoting (Júdice and Pires, 1994)."""
    curvature = here.curvature + np.diag(RIDGE * (here.curvature.diagonal() + here.n_rows))
    is_free, fewest, chances = np.ones(len(shares), bool), math.inf, 0
    while True:
        step = np.where(is_free, 0, -shares)
        pull = here.gradient - curvature @ step
        step[is_free] = np.linalg.solve(curvature[np.ix_(is_free, is_free)], pull[is_free])
        pull = here.gradient - curvature @ step
        wrong = np.flatnonzero(
            np.where(is_free, shares + step < -(SETTLED**1.5), pull > SETTLED * here.n_rows)
        )
        if not len(wrong):
            return np.maximum(shares + step, 0)
        # Swapping all at once is quick but may cycle. Swapping only the last cannot.
        fewest, chances = (len(wrong), 3) if len(wrong) < fewest else (fewest, chances - 1)
        is_free[wrong if chances > 0 else wrong[-1]] ^= True
