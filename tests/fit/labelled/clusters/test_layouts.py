import numpy as np
import pytest
from symbols import as_real, nearest, noisy, pam, qam

from sepcore import fit, make_separable


def clusters(points, rows, noise):
    y = np.repeat(np.arange(len(points)), rows)
    return noisy(points[y], noise, np.random.default_rng(0)), y


def test_uneven_levels_are_cut_between_their_own_means():
    points = np.add.outer([0, 2, 7.0], [0, 2j, 5j, 7j]).ravel()
    p = fit(*clusters(points, 50, 0.1)).partition
    across, up = sorted(p.boundaries, key=len)
    assert across[1:-1] == pytest.approx([1, 4.5], abs=0.05) and up[1:-1] == pytest.approx(
        [1, 3.5, 6], abs=0.05
    )


def test_a_rectangle_of_integers_with_text_labels():
    X, y = clusters(np.add.outer(pam(8), 1j * pam(2)).ravel() * np.exp(1j), 8, 0.05)
    X = np.rint(1000 * np.column_stack([X.real, X.imag]) + 5000).astype(np.int16)
    result = fit(X, np.char.add("s", y.astype(str)))
    assert (
        result.separable and sorted(result.partition.shape) == [2, 8] and result.partition.margin.min() > 800
    )


def test_clusters_with_no_pattern_keep_room_for_noise():
    points = np.array([0, 2, 1 + 2j, 5 + 1j, -1 - 3j, 3 + 4j, -3 + 1j])
    fresh, labels = clusters(points, 2000, 0.3)
    p = fit(*clusters(points, 30, 0.02)).partition
    assert np.mean(p.predict(fresh) != labels) < np.mean(nearest(points, fresh) != labels) + 0.01


def test_one_stray_row_does_not_move_a_cut():
    X, y = clusters(qam(16), 200, 0.15)
    X[0] += 1.2
    result = fit(X, y)
    assert not result.separable and result.partition.clearance(qam(16)).min() > 0.97


def test_levels_of_unequal_width_are_cut_in_their_gaps_and_not_between_their_means():
    y = np.arange(2000) % 4
    X = np.random.default_rng(0).normal(np.array([0, 10, 22, 30])[y], np.array([0.2, 1.4, 0.3, 0.3])[y])
    assert fit(X, y).partition.margin[0] == pytest.approx((X[y == 1].min() - X[y == 0].max()) / 2)


@pytest.mark.parametrize("seed", range(8))
def test_a_few_rows_of_uneven_slabs_are_still_parted(seed):
    X, y, _ = make_separable(60, shape=4, n_features=2, seed=seed)
    assert fit(X, y).separable


@pytest.mark.parametrize(
    ("seed", "n_features", "least"), [(9, 20, 0.75), (10, 20, 0.75), (1, 30, 0.6), (3, 30, 0.6)]
)
@pytest.mark.filterwarnings("ignore:the classes have too few rows")
def test_thin_slabs_are_found_from_three_rows_each_among_many_features(seed, n_features, least):
    X, y, _ = make_separable(3060, shape=20, n_features=n_features, seed=seed)
    p = fit(X[:60], y[:60]).partition
    assert len(p.shape) == 1 and np.mean(p.predict(X[60:]) == y[60:]) > least


def test_a_flag_makes_no_strays_in_tight_clusters():
    points, rng = np.exp(1j * np.arange(12)) * np.arange(2, 14), np.random.default_rng(0)
    y = np.arange(2400) % 12
    X = np.column_stack([as_real(noisy(points[y], 0.2, rng)), rng.random(2400) < 0.35])
    assert np.mean(fit(X[:96], y[:96]).partition.predict(X) != y) < 0.002
