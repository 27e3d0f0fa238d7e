"""Problems that a release got wrong, each against the truth or a specialist's plain method."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from scipy.stats import norm
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.tree import DecisionTreeClassifier

from sepcore import FitError, FitWarning, Mixture, fit, fit_mixture, mixture_error

QAM = np.add.outer([-3, -1, 1, 3], [-3j, -1j, 1j, 3j]).ravel()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noisy(points, noise, rng):
    return points + rng.normal(0, noise, (len(points), 2)) @ [1, 1j]


def ring(count, radius):
    return radius * np.exp(1j * np.pi * np.arange(1, 2 * count, 2) / count)


def error(model, X, y):
    return np.mean(model.predict(X) != y)


def test_a_glitch_among_the_pilots_has_no_effect(rng):
    y = rng.integers(16, size=100)
    X = 1j * noisy(QAM[y], 0.2, rng)
    X[0] = 30 + 30j
    p, clean = fit(X, y, points=QAM).partition, fit(X[1:], y[1:], points=QAM).partition
    np.testing.assert_allclose(p.boundaries, clean.boundaries, atol=1e-3)
    np.testing.assert_array_equal(p.feature_range, clean.feature_range)


def close_pairs(rng):
    half = np.add.outer(0.0592 + 0.119 * np.arange(8), [0, 2e-4]).ravel()
    return np.add.outer(np.r_[-half, half], 1j * np.r_[-half, half]).ravel()


@pytest.mark.parametrize(
    ("make", "agreement"),
    [
        (close_pairs, 1),
        (lambda rng: np.r_[ring(4, 1), ring(12, 2.7)], 1),
        (lambda rng: np.r_[ring(4, 1), ring(12, 2.8), ring(16, 5.3)], 0.99),
        (lambda rng: rng.uniform(-1, 1, (128, 2)) @ [1, 1j], 0.98),
    ],
    ids=["close pairs", "16-APSK", "32-APSK", "random"],
)
def test_every_point_is_decided(make, agreement, rng):
    points = make(rng)
    labels, real = np.arange(len(points)), np.column_stack([points.real, points.imag])
    p, tree = fit(points, labels, points=points).partition, KDTree(real)
    assert error(p, points, labels) == 0
    near = np.tile(real, (20, 1)) + rng.normal(
        0, np.median(tree.query(real, 2)[0][:, 1]) / 6, (20 * len(real), 2)
    )
    assert 1 - error(p, near, tree.query(near)[1]) >= agreement


def test_points_that_could_never_be_decided_are_refused(rng):
    with pytest.raises(FitError, match=r"8 of the 16 points .* face 2 ways.* Mixture"):
        fit(QAM, np.arange(16), points=QAM, max_cells=8)
    with pytest.raises(FitError, match="the rows show only 1"):
        fit(QAM.real, np.arange(16), points=QAM)


def test_points_in_the_wrong_order_are_refused(rng):
    y = np.arange(320) % 16
    with pytest.raises(FitError, match="no linear map takes the rows to their points"):
        fit(noisy(QAM[y], 0.2, rng), y, points=rng.permutation(QAM))


def test_pilots_that_are_one_symbol_late_are_refused(rng):
    y = rng.integers(16, size=300)
    with pytest.raises(FitError, match="check that X and y are aligned"):
        fit(noisy(QAM[y], 0.1, rng)[1:], y[:-1], points=QAM)


@pytest.mark.parametrize("telling", [False, True])
def test_overflow_codes_do_not_bend_the_rule_and_may_tell_a_class(telling, rng):
    y = rng.integers(3, size=3000)
    clean = rng.standard_normal((3000, 3)) + 5 * np.eye(3)[y]
    X, spoilt = clean.copy(), rng.random(3000) < 0.15
    X[spoilt, 0 if telling else rng.integers(3, size=spoilt.sum())] = 9.9e37
    labels = np.where(spoilt & telling, 1, y)
    p = fit(X[:600], labels[:600]).partition
    assert error(p, clean, y) < 0.03 and (not telling or error(p, X, labels) < 0.03)


@pytest.mark.parametrize(("code", "n_features"), [(9.9e37, 40), (-999, 4)])
def test_codes_in_many_cells_leave_the_plain_rule_and_an_honest_error(code, n_features, rng):
    y = np.arange(1300) % 2
    clean = 100 + 10 * (rng.standard_normal((1300, n_features)) + 6 / n_features**0.5 * y[:, None])
    X = np.where(rng.random(clean.shape) < 0.08, code, clean)
    result = fit(X[:300], y[:300])
    assert result.partition.shape == (2,) and error(result.partition, clean, y) < 0.02
    assert result.cross_validated_error == pytest.approx(error(result.partition, X[300:], y[300:]), abs=0.08)


def test_a_missing_value_is_named_by_its_column():
    with pytest.raises(ValueError, match=r"X\[1, 1\] is nan in the column 'q'"):
        fit(pd.DataFrame({"i": [0, 1], "q": [0, np.nan]}), [0, 1])


def test_too_few_rows_for_the_classes_are_named_and_show_in_the_error(rng):
    y = rng.integers(16, size=40)
    with pytest.warns(FitWarning, match="too few rows: 40 for"):
        result = fit(noisy(QAM[y], 0.2, rng), y)
    assert result.cross_validated_error >= np.mean(np.bincount(y)[y] == 1) > 0


def test_five_qubits_get_five_projections(rng):
    y = np.arange(12_000) % 32
    bits, steps = y[:, None] >> np.arange(5) & 1, 4 * np.exp(2j * np.pi * rng.random(5))
    X = bits * steps + rng.standard_normal((len(y), 5, 2)) @ [1, 1j]
    p = fit(X[:3200], y[:3200]).partition
    thresholds = np.mean((((X / steps).real > 0.5) != bits).any(axis=1)[3200:])
    assert p.shape == (2,) * 5 and error(p, X[3200:], y[3200:]) < thresholds + 0.005


def test_thousands_of_slabs_need_no_higher_limit(rng):
    slab = np.arange(40_000) % 5000
    result = fit(slab + rng.uniform(0.1, 0.9, len(slab)), slab % 2)
    assert result.separable and result.partition.shape == (5000,)


def test_16_psk_gets_the_bayes_rule():
    m = Mixture(ring(16, 1), 0.07**2, np.arange(16))
    p = fit_mixture(m)
    assert p.shape == (2,) * 8 and mixture_error(p, m).error == pytest.approx(0.00532, rel=0.01)


@pytest.mark.parametrize("projections", [None, np.eye(4)])
def test_limit_tests_get_a_grid_on_the_features(projections, rng):
    X = rng.standard_normal((55_000, 4))
    y = (abs(X) < 2.6).all(axis=1)
    p = fit(X[:5000], y[:5000], projections=projections).partition
    tree = DecisionTreeClassifier(random_state=0).fit(X[:5000], y[:5000])
    assert p.shape == (3,) * 4 and (p.projections == np.eye(4)).all()
    assert error(p, X[5000:], y[5000:]) <= 1.2 * error(tree, X[5000:], y[5000:])


@pytest.mark.parametrize("seed", range(4))
def test_four_failed_wells_are_found(seed):
    rng = np.random.default_rng(seed)
    y = np.tile(np.repeat(range(4), [36, 16, 40, 4]), 50)
    s = np.where(y == 3, rng.uniform(0.25, 0.75, len(y)), rng.normal(1, 0.13, len(y)))
    X = s[:, None] * np.array([[2, 0.3], [1.4, 0.7], [0.4, 1.2], [1.4, 0.7]])[y] + rng.normal(
        0, 0.03, (len(y), 2)
    )
    p, peer = fit(X[:96], y[:96]).partition, LinearDiscriminantAnalysis().fit(X[:96], y[:96])
    assert error(p, X[y == 3], 3) < 0.5 and error(p, X, y) < error(peer, X, y) + 0.02
    for z, ends in zip(p.projections @ X[:96].T, p.boundaries, strict=True):
        assert z.min() < ends[1] and ends[-2] < z.max()


@pytest.mark.parametrize("seed", range(3))
def test_wrong_labels_do_not_bend_an_equaliser_without_points(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(8, size=4400)
    received = np.convolve(y - 3.5, [0.2, 1, 0.4], "same") + rng.normal(0, 0.13, len(y))
    X, y = np.lib.stride_tricks.sliding_window_view(received, 9), y[4:-4]
    given = np.where(rng.random(400) < 0.08, rng.integers(8, size=400), y[:400])
    assert error(fit(X[:400], given).partition, X[400:], y[400:]) < 0.015


@pytest.mark.parametrize("seed", range(2))
def test_limit_tests_beyond_the_caps_are_named(seed, monkeypatch):
    """With one seed the tree wins, and with the other a grid that is as cramped."""
    monkeypatch.setattr("sepcore._fit.common.inputs.DEFAULT_CELLS", 30)
    X = np.random.default_rng(seed).standard_normal((2000, 4))
    with pytest.warns(FitWarning, match="limits on more features than 16 projections and 30 cells"):
        fit(X, (abs(X) < 2).all(axis=1))


def test_a_faint_signal_among_three_classes_gets_two_cells():
    y = np.repeat([0, 1, 2], [45, 45, 8])
    X = np.concatenate([norm.ppf((np.arange(size) + 0.5) / size) for size in (45, 45, 8)]) + 0.65 * (y == 1)
    assert fit(X, y).partition.labels.tolist() == [0, 1]


def test_a_small_difference_of_large_columns_decides(rng):
    t, y = rng.uniform(0, 1e7, 2000), np.arange(2000) % 2
    X = np.column_stack([t, t + 0.5 * y + rng.normal(0, 0.03, 2000)])
    assert error(fit(X[:500], y[:500]).partition, X, y) == 0


def test_a_row_of_weight_0_is_no_row():
    X, y = load_iris(return_X_y=True)
    p, without = fit(X, y, sample_weight=1 * (y < 2)).partition, fit(X[:100], y[:100]).partition
    np.testing.assert_array_equal(p.projections, without.projections)
    np.testing.assert_array_equal(p.feature_range, without.feature_range)


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_a_column_whose_index_is_in_another_order_is_refused(name, rng):
    table = pd.DataFrame({"v": rng.random(30), "y": np.arange(30) % 2, "sample_weight": 1.0})
    ordered = table.sort_values("v")
    with pytest.raises(ValueError, match=f"the index of {name} holds the keys of X's in another order"):
        fit(ordered[["v"]], **{"y": ordered.y, name: table[name]})


def test_the_model_remembers_its_range_and_costs():
    p = fit([[0, 5], [1, 6], [4, 5], [5, 7]], [0, 0, 1, 1], class_weight={1: 20}).partition
    assert p.feature_range.tolist() == [[0, 5], [5, 7]] and p.class_costs.tolist() == [1, 20]
