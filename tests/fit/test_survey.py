"""A small seeded slice of `make survey`."""

import warnings

import pytest
import survey

import sepcore

DRAWS = 2


@pytest.mark.parametrize("number", range(DRAWS))
@pytest.mark.parametrize("name", survey.all_families())
def test_a_draw_comes_right(name, number):
    outcome = survey.run_draw(name, 0, number)
    assert outcome.kind == "right", outcome.detail


@pytest.mark.parametrize("number", [1, 84, 89])
def test_a_table_whose_long_tails_widen_its_range_has_not_jumped(number):
    outcome = survey.run_draw("refit.tables", 24611, number)
    assert outcome.kind == "right", outcome.detail


def refuses(rng):
    raise sepcore.FitError("lost")


def warns_and_is(right):
    return lambda rng: warnings.warn("poor", sepcore.FitWarning, stacklevel=1) or survey.Verdict(right)


@pytest.mark.parametrize(
    ("draw", "kind"),
    [(refuses, "refused"), (warns_and_is(True), "warned"), (warns_and_is(False), "wrong"), (len, "wrong")],
)
def test_a_warning_excuses_no_wrong_answer(monkeypatch, draw, kind):
    monkeypatch.setitem(survey.FAMILIES, "trial", draw)
    assert survey.run_draw("trial", 0, 0).kind == kind
