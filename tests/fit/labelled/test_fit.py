import itertools

import numpy as np
import pytest
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from sepcore import FitWarning, fit, make_separable


def planted(shape, n_features, n_classes, n_rows=4000, seed=0):
    """Training rows, fresh rows and the truth."""
    X, y, p = make_separable(
        n_rows + 3000, shape=shape, n_features=n_features, n_classes=n_classes, seed=seed
    )
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], p


def accuracy(result, X, y):
    return np.mean(result.partition.predict(X) == y)


@pytest.mark.parametrize(("k", "d", "c"), [(20, 2, 20), (20, 30, 2), (19, 100, 2), (2, 50, 2), (7, 10, 3)])
def test_planted_slabs_are_recovered_with_their_margin(k, d, c):
    X, y, fresh, labels, _ = planted(k, d, c, 6000)
    result = fit(X, y)
    assert result.separable and result.training_error == 0
    assert result.partition.shape == (k,)
    assert result.partition.margin[0] >= 0.0999
    assert accuracy(result, fresh, labels) >= 0.999


def test_slabs_among_uniform_noise_in_awkward_units():
    rng = np.random.default_rng(1)
    slab = rng.integers(15, size=9000)
    latent = rng.uniform(0, 15, (9000, 30))
    latent[:, 0] = slab + rng.uniform(0.1, 0.9, 9000)
    mixing = rng.standard_normal((30, 30)) * 10 ** rng.uniform(-3, 3, 30)
    X = latent @ mixing + 1e4
    result = fit(X[:6000], slab[:6000] % 2)
    assert result.separable and result.partition.shape == (15,)
    assert result.partition.margin[0] >= 0.099 / np.linalg.norm(np.linalg.inv(mixing)[:, 0])
    assert accuracy(result, X[6000:], slab[6000:] % 2) >= 0.999


@pytest.mark.parametrize("wrong", [0, 0.05])
@pytest.mark.parametrize("shape", [(4, 4), (8, 8), (2, 20), (2, 2, 2), (3, 4, 5)])
def test_checkerboards(shape, wrong):
    X, cells, fresh, fresh_cells, _ = planted(shape, 12, None, 6000)
    colours = np.indices(shape).sum(axis=0).ravel() % 2
    result = fit(X, colours[cells] ^ (np.random.default_rng(0).random(len(X)) < wrong))
    assert sorted(result.partition.shape) == sorted(shape)
    assert result.separable == (wrong == 0)
    assert accuracy(result, fresh, colours[fresh_cells]) >= 0.995


def test_a_noisy_constellation_is_cut_along_its_axes_and_not_its_diagonals():
    rng = np.random.default_rng(0)
    symbols = rng.integers(4, size=(4000, 2))
    X = np.column_stack([symbols, np.zeros((4000, 4))]) + 0.1 * rng.standard_normal((4000, 6))
    assert fit(X @ rng.standard_normal((6, 6)), symbols @ [4, 1]).partition.shape == (4, 4)


@pytest.mark.parametrize("bits", range(2, 11))
def test_parity(bits):
    X = np.array(list(itertools.product([-1, 1], repeat=bits)))
    result = fit(X, X.prod(axis=1))
    assert result.separable and result.partition.shape == (bits + 1,)


@pytest.mark.parametrize(("n", "d", "c"), [(60, 2, 2), (300, 1, 3), (100, 150, 2), (1000, 8, 5)])
def test_noise_gets_at_most_two_cells(n, d, c):
    rng = np.random.default_rng(n)
    result = fit(rng.standard_normal((n, d)), rng.integers(c, size=n))
    assert result.partition.labels.size <= 2 and not result.separable


@pytest.mark.parametrize("seed", range(4))
def test_the_margin_is_that_of_a_hard_margin_svm(seed):
    X, y, _ = make_separable(150, shape=2, n_features=2 + 3 * seed, margin=0.3, seed=seed)
    svm = SVC(kernel="linear", C=1e8, tol=1e-7).fit(X, y)
    assert fit(X, y).partition.margin[0] == pytest.approx(1 / np.linalg.norm(svm.coef_), rel=1e-4)


@pytest.mark.parametrize("projections", [None, [2.0]])
def test_overlapping_levels_get_the_fewest_errors_possible(projections):
    rng = np.random.default_rng(0)
    level = rng.integers(8, size=4000)
    readout = np.rint(6 * level + rng.standard_normal(4000) * (2 - level / 8)).astype(int)
    counts = np.zeros((np.ptp(readout) + 1, 8))
    np.add.at(counts, (readout - readout.min(), level), 1)
    result = fit(readout, level, projections=projections)
    assert result.partition.shape == (8,)
    assert result.training_error == pytest.approx(1 - counts.max(axis=1).sum() / 4000)


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer])
def test_small_tables_keep_up_with_discriminant_analysis(load):
    X, y = load(return_X_y=True)
    lead = [
        accuracy(fit(X[train], y[train]), X[test], y[test])
        - LinearDiscriminantAnalysis().fit(X[train], y[train]).score(X[test], y[test])
        for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y)
    ]
    assert np.mean(lead) >= -0.02


def test_curved_classes_and_the_margin_where_none_holds_every_row():
    X, y = datasets.make_circles(3600, noise=0.12, factor=0.5, random_state=0)
    result = fit(X[:600], y[:600])
    by_radius = np.mean((np.hypot(*X[600:].T) < 0.75) == y[600:])
    assert accuracy(result, X[600:], y[600:]) > by_radius - 0.02
    assert not result.separable
    assert 0.985 <= result.partition.contains(X[:600]).mean() < 1


def test_many_rows_are_searched_by_sample_and_all_separated():
    X, y, _ = make_separable(60_000, shape=(5, 4), n_features=6, margin=0.002, seed=0)
    result = fit(X, y)
    assert result.separable and sorted(result.partition.shape) == [4, 5]
    assert result.partition.margin.min() >= 0.00199


def test_a_rare_class_is_not_lost_in_the_sample():
    X = np.random.default_rng(0).uniform(-1, 1, (50_000, 3))
    X[:, 0] += 0.1 * np.sign(X[:, 0])
    X[:4, 0] += 4
    assert fit(X, np.digitize(X[:, 0], [0, 2])).separable


def test_given_projections_are_kept_in_order_even_if_idle():
    X, y, fresh, labels, p = planted((5, 3), 6, 4)
    given = np.vstack([3 * p.projections, np.ones(6)])
    result = fit(X, y, projections=given)
    np.testing.assert_allclose(result.partition.projections, given / np.linalg.norm(given, axis=1)[:, None])
    assert result.separable and result.partition.shape == (5, 3, 1)
    assert accuracy(result, fresh, labels) == 1


def test_hundreds_of_slabs_along_a_given_projection():
    X, y, p = make_separable(12_000, shape=600, n_features=3, n_classes=2, seed=0)
    result = fit(X, y, projections=p.projections)
    assert result.separable and result.partition.shape == (600,)


@pytest.mark.parametrize(("axes", "cells"), [(1, 4096), (4, 6), (2, 1)])
def test_limits_are_kept_and_named_if_they_spoil_the_answer(axes, cells):
    X, y, *_ = planted((4, 4), 3, 3, 600)
    with pytest.warns(FitWarning, match="2 projections and 16 cells would leave 0.0%"):
        p = fit(X, y, max_projections=axes, max_cells=cells).partition
    assert len(p.shape) <= axes and p.labels.size <= cells


def test_the_result_describes_the_training_rows():
    X, y = datasets.make_blobs(300, centers=3, cluster_std=3, random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 3, 300)
    result = fit(X, y, sample_weight=weights)
    p = result.partition
    counts = np.zeros((p.labels.size, 3))
    np.add.at(counts, (p.assign(X), y), weights)
    np.testing.assert_allclose(result.counts, counts.reshape(*p.shape, 3))
    assert result.training_error == pytest.approx(np.average(p.predict(X) != y, weights=weights))
    np.testing.assert_allclose(np.linalg.norm(p.projections, axis=1), 1)
    assert all((axis[0], axis[-1]) == (-np.inf, np.inf) for axis in p.boundaries)


def test_a_weight_is_a_repeated_row_in_any_order():
    X, y = datasets.make_moons(200, noise=0.2, random_state=0)
    rng = np.random.default_rng(0)
    repeats = rng.integers(4, size=200)
    rows = rng.permutation(np.repeat(np.arange(200), repeats))
    weighted, repeated = fit(X, y, sample_weight=repeats, seed=3), fit(X[rows], y[rows], seed=3)
    assert weighted.partition == repeated.partition
    np.testing.assert_array_equal(weighted.counts, repeated.counts)


def test_weights_that_sum_to_one_give_the_same_fit():
    X, y, *_ = planted(4, 3, 4, 400)
    assert fit(X, y, sample_weight=np.full(400, 1 / 400)).partition == fit(X, y).partition


def test_progress(capsys):
    X, y, *_ = planted(4, 3, 4, 400)
    calls = []
    fit(X, y, progress=lambda done, message: calls.append((done, message)))
    assert calls == sorted(calls, key=lambda call: call[0]) and calls[-1] == (1, "done")
    assert capsys.readouterr().err == ""
    fit(X, y, progress=True)
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.endswith("100% done\n")
