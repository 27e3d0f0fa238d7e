"""Prepare, propose, choose and finish, each alone."""

from dataclasses import replace

import numpy as np
import pytest
from samples import problem_of, sample_of

from sepcore._fit.choice import choose
from sepcore._fit.grids.grid import Grid
from sepcore._fit.grids.problem import Candidate
from sepcore._fit.pipeline import FreeAxes, GivenAxes, finish, prepare, propose

ROWS = sample_of([0, 1, 2, 10, 11], [0, 0, 0, 1, 1])
CONSTANT = Grid.uncut(np.empty((0, 1))).labelled(ROWS)
RIGHT, WRONG = (Grid(np.eye(1), (np.array([3.0]),), np.array(labels)) for labels in ([0, 1], [1, 0]))


def test_prepare_removes_units_and_keeps_only_whole_weights():
    standard, _ = prepare(replace(ROWS, weights=np.full(5, 3.0)))
    other, _ = prepare(replace(ROWS, points=1e6 * ROWS.points + 7, weights=np.full(5, 0.25)))
    assert standard.points == pytest.approx(other.points)
    assert (standard.total, other.total) == (15, 5)


def test_proposers_learn_the_error_to_beat_until_one_is_certain():
    asked = []

    def proposer(error, certain=False):
        return lambda _, to_beat: asked.append(to_beat) or [Candidate(RIGHT, error, False, certain)]

    proposers = proposer(0.2), proposer(0.3), proposer(0.1, certain=True), proposer(0)
    assert propose(problem_of([0, 1], [0, 0]), proposers) == []
    assert len(propose(problem_of([0, 1], [0, 1]), proposers)) == 3
    assert asked == [np.inf, 0.2, 0.2]


def test_choose():
    good, equal, poor = (Candidate(RIGHT, error, False) for error in (0.1, 0.1, 0.2))
    certain = Candidate(WRONG, 0.9, False, certain=True)
    assert choose([poor, good, equal], CONSTANT, ROWS) is good
    assert choose([good, certain], CONSTANT, ROWS) is certain
    assert choose([Candidate(WRONG, 0, False)], CONSTANT, ROWS).grid is CONSTANT
    assert choose([], CONSTANT, ROWS).grid is CONSTANT


@pytest.mark.parametrize("axes", [FreeAxes(), GivenAxes(np.eye(1))])
@pytest.mark.parametrize(("wants_margin", "cut", "margin"), [(True, 6, 4), (False, 3, 1)])
def test_finish_centres_a_cut_only_when_asked(axes, wants_margin, cut, margin):
    standard, standardiser = prepare(ROWS)
    grid = replace(RIGHT, cuts=((3 - standardiser.centre) / standardiser.spread,))
    grid, margins = finish(Candidate(grid, 0, wants_margin), axes, ROWS, standard, standardiser)
    assert (grid.cuts[0][0], margins[0]) == pytest.approx((cut, margin))
