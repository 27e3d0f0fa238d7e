"""Prepare, propose, choose and finish, each alone."""

from dataclasses import replace

import numpy as np
import pytest
from samples import problem_of, sample_of

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.problem import Candidate
from sepcore._fit.labelled.choice import choose
from sepcore._fit.labelled.pipeline import FreeAxes, GivenAxes, finish, prepare, propose

ROWS = sample_of([0, 1, 2, 10, 11], [0, 0, 0, 1, 1])
RIGHT = Grid(np.eye(1), (np.array([3.0]),), np.array([0, 1]))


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


def cut_at(*cuts, labels=(0, 1), error=0.0):
    return Candidate(Grid(np.eye(1), (np.array(cuts),), np.array(labels)), error, False)


def test_the_least_expected_error_wins_and_of_equals_the_first():
    good, equal, poor = (cut_at(3.0, error=error) for error in (0.1, 0.1, 0.2))
    assert choose([poor, good, equal], ROWS) is good


def test_of_rules_that_explain_the_rows_the_roomier_and_the_smaller_win():
    tight, roomy, larger = cut_at(3.0), cut_at(6.0), cut_at(6.0, 10.5, labels=(0, 1, 1))
    assert choose([tight, roomy], ROWS) is roomy
    assert choose([larger, roomy], ROWS) is roomy


def test_a_single_error_is_within_luck_and_many_are_not():
    rows = sample_of(np.append(np.linspace(0, 2, 100), [9, *np.linspace(10, 12, 99)]), np.arange(200) > 100)
    exact, roomy, careless = cut_at(9.5), cut_at(6.0, error=1 / 200), cut_at(6.0, error=9 / 200)
    assert choose([exact, roomy], rows) is roomy
    assert choose([exact, careless], rows) is exact


@pytest.mark.parametrize("axes", [FreeAxes(np.zeros(1, bool)), GivenAxes(np.eye(1))])
@pytest.mark.parametrize(("wants_margin", "cut", "margin"), [(True, 6, 4), (False, 3, 1)])
def test_finish_centres_a_cut_only_when_asked(axes, wants_margin, cut, margin):
    standard, standardiser = prepare(ROWS)
    grid = replace(RIGHT, cuts=((3 - standardiser.centre) / standardiser.spread,))
    grid, margins = finish(Candidate(grid, 0, wants_margin), axes, ROWS, standard, standardiser)
    assert (grid.cuts[0][0], margins[0]) == pytest.approx((cut, margin))
