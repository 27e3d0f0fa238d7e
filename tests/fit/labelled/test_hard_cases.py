"""Small versions of the benchmark's cases, in which a rule with no training error can be a bad one."""

import hard_cases
import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from symbols import pam, psk, qam

from sepcore import fit

SHAPES = [(qam(4), [2, 2]), (qam(32), [6, 6]), (qam(256), [16, 16]), (psk(8), [2] * 4), (pam(5), [5])]


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize(("rows", "noise"), [(20, 0.05), (3, 0)])
@pytest.mark.parametrize(("points", "shape"), SHAPES)
def test_a_clean_constellation_survives_noise(points, shape, rows, noise, rng):
    p, ours, best = hard_cases.clean_constellation(points, rng, rows, noise, 10_000)
    assert sorted(p.shape) == shape and ours <= best + 0.005


@pytest.mark.parametrize("points", [pam(8), qam(16), qam(128), qam(256), psk(8)])
def test_given_points_need_few_pilots(points, rng):
    rows = hard_cases.gain_and_phase(points, 100, rng, fresh_rows=20_000)
    _, ours, theirs = hard_cases.beside_least_squares(*rows, points, given=True)
    assert ours <= 1.3 * theirs + 10


@pytest.mark.parametrize(("points", "shape"), SHAPES)
def test_five_rows_a_class_are_enough_without_points(points, shape, rng):
    rows = hard_cases.gain_and_phase(points, 5 * len(points), rng, 5, 20_000)
    p, ours, theirs = hard_cases.beside_least_squares(*rows, points, given=False)
    assert sorted(p.shape) == shape and ours <= 2 * theirs + 10


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("pilots", [100, 10_000])
def test_an_equaliser_keeps_up_with_least_squares(pilots, given, rng):
    rows = hard_cases.interference(pam(4), pilots, rng, 5, 300_000)
    p, ours, theirs = hard_cases.beside_least_squares(*rows, pam(4), given)
    assert p.shape == (4,) and ours <= 1.3 * theirs + 10


@pytest.mark.parametrize("given", [True, False])
def test_complex_windows_are_equalised_from_100_pilots(given, rng):
    points, y = qam(16), rng.permutation(np.arange(20_100) % 16)
    received = np.convolve(points[y], [0.1j, 1, 0.3 - 0.2j, 0.1], "same") + rng.normal(
        0, 0.2, (len(y), 2)
    ) @ [1, 1j]
    X, y = np.lib.stride_tricks.sliding_window_view(received, 11), y[5:-5]
    p, ours, theirs = hard_cases.beside_least_squares(X[:100], y[:100], X[100:], y[100:], points, given)
    assert p.shape == (4, 4) and ours <= 1.3 * theirs + 10


@pytest.mark.parametrize("way", [100, 100.5, "copies", "class_weight"])
def test_a_rare_class_is_not_memorised(way, rng):
    p, ours, theirs = hard_cases.rare_class(way, rng)
    assert p.shape == (2,) and ours >= theirs - 0.03


def test_wide_traces_get_the_linear_rule_without_a_search(rng):
    X, y, fresh, labels = hard_cases.traces(150, rng, rows=3000)
    messages = []
    p = fit(X, y, progress=lambda _, message: messages.append(message)).partition
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(X, y)
    assert hard_cases.accuracy(p, fresh, labels) >= peer.score(fresh, labels) - 0.005
    assert "looking for clusters" in messages and "searching" not in messages


def test_wide_slabs_with_a_strong_linear_trend_are_still_searched(rng):
    slab = rng.integers(6, size=3000)
    X = np.column_stack([slab + rng.uniform(0.1, 0.9, 3000), rng.normal(0, 2, (3000, 129))])
    result = fit(X, np.array([0, 0, 1, 0, 1, 1])[slab])
    assert result.separable and result.partition.shape == (4,)


@pytest.mark.parametrize(
    "case",
    [
        hard_cases.clean_16_qam,
        hard_cases.thresholds_on_integers,
        hard_cases.rounding_column,
        hard_cases.timestamp_column,
        hard_cases.rare_flags,
    ],
)
def test_traps(case, rng):
    result, met = case(rng)
    assert met, result


@pytest.mark.parametrize(("shape", "margin"), [((2500,), 0.1), ((64, 40), 0), ((9, 10, 11), 0.1)])
def test_fine_checkerboards_are_exact(shape, margin, rng):
    result, met = hard_cases.checkerboard(shape, rng, rows=10, margin=margin)
    assert met, result
