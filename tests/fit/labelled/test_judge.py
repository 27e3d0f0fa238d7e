import numpy as np
import pytest
from samples import sample_of

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.labelled.judge import Candidate, Freedom, Judge

ROWS = sample_of(np.arange(200), np.arange(200) >= 100)


def cut_at(place, regions=2, again=None):
    def grid(at):
        return Grid(np.eye(1), (np.array([at]),), np.arange(2))

    return Candidate(grid(place), lambda _: grid(place if again is None else again), regions, Freedom.MEANS)


def winner(*candidates):
    judge = Judge(ROWS, np.random.default_rng(0))
    for candidate in candidates:
        judge.offer(candidate)
    return candidates.index(judge.best)


def test_a_larger_rule_must_be_clearly_better():
    assert winner(cut_at(101.5), cut_at(99.5, regions=9)) == 0
    assert winner(cut_at(109.5), cut_at(99.5, regions=9)) == 1


def test_a_simpler_rule_wins_a_tie_and_no_more():
    assert winner(cut_at(99.5, regions=9), cut_at(99.5)) == 1
    assert winner(cut_at(99.5, regions=9), cut_at(101.5)) == 0


def test_a_rule_is_judged_by_what_it_learns_without_the_rows():
    assert winner(cut_at(109.5), cut_at(99.5, again=119.5)) == 0


@pytest.mark.parametrize("count", [1, 50])
def test_each_row_is_held_out_once_but_for_the_only_one_of_a_class(count):
    rows = Sample(np.arange(41.0)[:, None], np.arange(41, dtype=np.intc) // 20, np.r_[[count] * 40, 1.0], 3)
    held_out = np.zeros(41)

    def relearn(part):
        held_out[:] += rows.weights - np.bincount(part.points[:, 0].astype(int), part.weights, 41)
        return cut_at(19.5).rule

    assert (
        Judge(rows, np.random.default_rng(0)).error(Candidate(cut_at(0.0).rule, relearn, 0, Freedom.NONE))
        == 0
    )
    np.testing.assert_allclose(held_out, [count] * 40 + [0], atol=1e-9)
