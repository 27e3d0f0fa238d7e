import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from symbols import as_real, nearest, noisy, pam, psk, qam

from sepcore import fit

RNG = np.random.default_rng(0)
LEVELS = {"low": -1, "mid": 0, "high": 1}
PILOTS = {"X": [0.0, 0.1, 9.9, 10.0], "y": ["low", "low", "high", "high"], "points": LEVELS}


def anywhere(points):
    real = as_real(points)
    return RNG.uniform(-1.5, 1.5, (20_000, real.shape[1])) * np.abs(real).max()


def fitted_to_themselves(points, **options):
    return fit(as_real(points), np.arange(len(points)), points=points, **options).partition


@pytest.mark.parametrize(
    ("points", "options"),
    [
        (np.array([5.0, -1, 0, 0.25]), {}),
        (qam(64) * np.exp(0.3j), {}),
        (qam(32), {}),
        (qam(512), {}),
        (psk(8), {}),
        (psk(16), {"max_projections": 8}),
        (pam(4) * (1 + 1j), {}),
        (np.array([[0, 0], [4, 0], [2.0, 9]]), {}),
        (np.indices((2, 3, 2)).reshape(3, -1).T - 0.5, {}),
    ],
    ids=["uneven", "turned", "cross", "large cross", "8-PSK", "16-PSK", "a line", "triangle", "box"],
)
@pytest.mark.filterwarnings("ignore:too few pilots")
def test_the_partition_is_the_nearest_point_rule(points, options):
    X = anywhere(points)
    np.testing.assert_array_equal(fitted_to_themselves(points, **options).predict(X), nearest(points, X))


def test_points_typed_to_a_few_digits_get_the_same_shape():
    assert fitted_to_themselves((psk(8) * np.exp(0.2j)).round(4)).shape == (2, 2, 2, 2)
    assert fitted_to_themselves((qam(64) * np.exp(0.2j) / 42**0.5).round(5)).shape == (8, 8)


@pytest.mark.parametrize(
    ("points", "limits", "agreement"),
    [
        (psk(16), (4, 4096), 0.99),
        (qam(32), (2, 36), 0.995),
        (np.eye(6), (4, 4096), 0.9),
    ],
)
@pytest.mark.filterwarnings("ignore:too few pilots")
def test_a_rule_beyond_the_limits_gets_a_close_one_within_them(points, limits, agreement):
    p = fitted_to_themselves(points, max_projections=limits[0], max_cells=limits[1])
    X = np.repeat(as_real(points), 300, axis=0)
    X += RNG.normal(0, 0.15 * pdist(as_real(points)).min(), X.shape)
    assert len(p.shape) <= limits[0] and p.labels.size <= limits[1]
    assert np.mean(p.predict(X) == nearest(points, X)) >= agreement


@pytest.mark.parametrize("wrap", [dict, pd.Series])
def test_a_class_that_was_never_seen_is_decided(wrap):
    result = fit(**PILOTS | {"points": wrap(LEVELS)})
    assert result.partition.classes.tolist() == ["high", "low", "mid"]
    assert result.partition.predict([2, 3, 7, 8]).tolist() == ["low", "mid", "mid", "high"]
    assert result.separable and result.counts.sum(axis=0).tolist() == [2, 2, 0]


def test_a_costly_class_pushes_its_borders_away_by_the_textbook_amount():
    y = np.arange(40_000) % 2
    p = fit(2 * y + RNG.normal(0, 0.5, len(y)), y, points=[-1, 1], class_weight={1: 10}).partition
    assert p.boundaries[0][1] == pytest.approx(1 - 0.5**2 * np.log(10) / 2, abs=0.02)


def test_a_few_wrong_pilots_and_a_wild_one_do_not_bend_the_map():
    points, y = qam(64), RNG.integers(64, size=300)
    X = noisy(points[y], 0.05, RNG)
    X[0], y[1:10] = 1e9, RNG.integers(64, size=9)
    p = fit(X, y, points=points).partition
    assert p.clearance(points).min() > 0.97 and (p.predict(points) == np.arange(64)).all()


def test_too_few_pilots_get_a_regularised_fit_and_a_warning():
    y = np.arange(1020) % 2
    X = RNG.standard_normal((1020, 40)) + y[:, None]
    with pytest.warns(UserWarning, match="too few pilots: 20 rows for 40 features") as caught:
        p = fit(X[:20], y[:20], points=[0, 1]).partition
    assert caught[0].filename == __file__
    assert np.mean(p.predict(X[20:]) == y[20:]) > 0.97


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": {"low": 0, "mid": 1}}, r"no point for the label\(s\) 'high'"),
        ({"points": [0, 1]}, r"no point for the label\(s\) 'high', 'low'"),
        ({"points": LEVELS | {"mid": 1.0}}, r"points\['mid'\] and points\['high'\] are equal"),
        ({"points": dict.fromkeys(LEVELS, 0)}, r"points\['low'\] and points\['\w+'\] are equal"),
        ({"points": LEVELS | {"mid": np.nan}}, r"points\['mid'\] is \[?nan"),
        ({"points": LEVELS | {"mid": [0, 1]}}, r"points\['mid'\] has shape \(2,\)"),
        ({"points": LEVELS | {"mid": "0"}}, r"points\['mid'\] is '0'"),
        ({"points": {}}, "two classes or more"),
        ({"points": 3}, r"points has shape \(\)"),
        ({"projections": [1]}, "points and projections"),
        ({"y": ["low"] * 4}, "at least two classes"),
        ({"X": [1] * 4}, "at least two classes that differ"),
    ],
)
def test_bad_points_are_refused_by_entry(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(**PILOTS | change)
