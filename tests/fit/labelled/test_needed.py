import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from symbols import as_real, noisy, qam

from sepcore import fit
from sepcore._fit.common.suspects import names_a_counter, resemblances, rises_evenly

RNG = np.random.default_rng(0)
LABELS = np.arange(400) % 2
SYMBOLS = np.arange(400) % 16


@pytest.mark.parametrize(
    ("X", "y", "options"),
    [
        (RNG.standard_normal((400, 2)) + 1.5 * LABELS[:, None], LABELS, {}),
        (as_real(noisy(qam(16)[SYMBOLS], 0.2, RNG)), SYMBOLS, {}),
        (as_real(noisy(qam(16)[SYMBOLS], 0.2, RNG)), SYMBOLS, {"points": qam(16)}),
        (*make_moons(400, noise=0.15, random_state=0), {}),
    ],
    ids=["overlap", "clusters", "points", "curved"],
)
def test_columns_of_noise_get_no_weight_whatever_their_scale(X, y, options):
    noise = np.random.default_rng(1).standard_normal((400, 3)) * [1e-9, 1, 1e9]
    p = fit(np.hstack([X, noise]), y, **options).partition
    assert p.projections.any(axis=0).tolist() == [True, True, False, False, False]


def test_of_two_copies_of_a_column_one_is_enough():
    x = RNG.normal(2 * LABELS)
    assert np.count_nonzero(fit(np.column_stack([x, 3 * x]), LABELS).partition.projections) == 1


def test_many_faint_features_are_kept_because_they_add_up():
    X = RNG.standard_normal((400, 40)) + 0.25 * LABELS[:, None]
    assert fit(X, LABELS).partition.projections.all()


@pytest.mark.parametrize(
    ("column", "look"),
    [
        (np.arange(1, 401), "a row number"),
        (np.arange(400) * 0.02 + RNG.uniform(0, 0.002, 400), "a counter or clock"),
        (np.arange(400) // 100 + 2007, "a year"),
        (np.arange(400) * 60.5 + 1.7e9, "a date"),
        (np.arange(400) // 20 + 20240101, "a date"),
    ],
)
def test_a_suspect_column_that_is_used_is_named(column, look):
    table = pd.DataFrame({"level": RNG.standard_normal(400), "c": column})
    with pytest.warns(UserWarning, match=f"uses the column 'c', which looks like {look}"):
        fit(table, np.arange(400) >= 200)


def test_names_are_suspect_too_but_not_columns_that_are_all_alike():
    readings = RNG.integers(1950, 2030, (50, 3))
    assert resemblances(readings, None) == [None] * 3
    assert resemblances(readings, ["Year", "cell_id", "humid"]) == ["a year", "a row number", None]


def test_large_readings_are_not_taken_for_microseconds():
    steps = np.sort(RNG.random(50))
    columns = np.column_stack([0.9e15 + 1.2e15 * steps, 1.7e15 + 1e13 * steps, steps])
    assert resemblances(columns, None) == [None, "a date", None]


@pytest.mark.parametrize("step", [0, 2e4])
def test_a_frequency_is_not_taken_for_a_date(step):
    readings = np.random.default_rng(0).normal([1.57542e9, 0], [2e3, 1], (400, 2))
    assert resemblances(readings + step * LABELS[:, None], None) == [None, None]


def test_shuffled_times_are_dates():
    assert (
        resemblances(np.random.default_rng(0).random((400, 2)) * [1e6, 1] + [1.7e9, 0], None)[0] == "a date"
    )


def test_sorted_readings_are_no_counter():
    assert rises_evenly(np.delete(np.arange(100), [5, 50, 51]))
    assert not rises_evenly(np.sort(RNG.random(100))) and not rises_evenly(np.arange(100) // 2)


def test_names_of_counters_are_whole_words():
    assert all(map(names_a_counter, ["id", "time_s", "Time (s)", "sampleID", "Unnamed: 0", "", None]))
    assert not any(map(names_a_counter, ["humid", "lifetime", "bias_V", "温度"]))


def test_a_margin_on_more_rows_than_are_searched_keeps_only_its_features():
    X = np.random.default_rng(2).uniform(-1, 1, (20_000, 4))
    result = fit(X, X[:, 0] + 2 * X[:, 1] > 0)
    assert result.separable and result.partition.projections.any(axis=0).tolist() == [
        True,
        True,
        False,
        False,
    ]
