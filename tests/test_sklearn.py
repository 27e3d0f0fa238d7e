from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sepcore import Mixture
from sepcore.sklearn import SeparableClassifier


@parametrize_with_checks([SeparableClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:max_projections and max_cells leave")
def test_a_grid_search_over_a_pipeline_finds_that_moons_need_two_projections():
    pipeline = make_pipeline(StandardScaler(), SeparableClassifier())
    search = GridSearchCV(pipeline, {"separableclassifier__max_projections": [1, 2]}, cv=2, refit=False)
    search.fit(*make_moons(600, noise=0.1, random_state=0))
    assert search.best_params_ == {"separableclassifier__max_projections": 2}
    assert search.best_score_ > 0.97


def test_probabilities_of_a_flag_are_its_shares():
    X, y = np.repeat([0, 0, 1, 1], [90, 10, 0, 50])[:, None], np.repeat(list("abab"), [90, 10, 0, 50])
    probabilities = SeparableClassifier().fit(X, y).predict_proba([[0], [1]])
    np.testing.assert_allclose(probabilities, [[0.9, 0.1], [0, 1]], atol=0.02)


def test_probabilities_agree_with_the_labels_in_empty_cells_too():
    X, y = make_moons(2400, noise=0.25, random_state=0)
    model = SeparableClassifier().fit(X[:400], y[:400])
    anywhere = np.random.default_rng(0).uniform(-4, 4, (5000, 2))
    np.testing.assert_array_equal(model.predict_proba(anywhere).argmax(axis=1), model.predict(anywhere))
    assert log_loss(y[400:], model.predict_proba(X[400:])) < 0.25


def test_the_partition_and_the_network_know_the_columns():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = SeparableClassifier(epsilon=0.01).fit(X, y)
    reordered = pd.DataFrame(X, columns=X.columns[::-1])
    np.testing.assert_array_equal(model.partition_.predict(reordered), model.predict(X))
    inside = model.partition_.contains(X)
    assert np.abs(model.network_(X) - np.eye(3)[model.predict(X)])[inside].max() <= 0.01


LINE, HALVES = np.arange(8.0)[:, None], np.arange(8) > 3


def test_a_masked_cell_is_refused_as_everywhere_else():
    masked = np.ma.masked_equal(LINE, 2)
    model = SeparableClassifier().fit(LINE, HALVES)
    for call in (model.predict, model.predict_proba, lambda X: SeparableClassifier().fit(X, HALVES)):
        with pytest.raises(ValueError, match="X has masked cells"):
            call(masked)
    with pytest.raises(ValueError, match="y has masked cells"):
        model.fit(LINE, np.ma.masked_array(HALVES, LINE[:, 0] == 2))


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, list])
def test_integers_that_float64_would_round_are_refused(wrap):
    X = wrap([[2**53], [2**53 + 1]])
    with pytest.raises(ValueError, match="cannot hold exactly"):
        SeparableClassifier().fit(X, [0, 1])
    with pytest.raises(ValueError, match="cannot hold exactly"):
        SeparableClassifier().fit(LINE, HALVES).predict(X)


def test_rows_with_names_are_matched_by_name_even_if_scikit_learn_sees_none():
    forwards, backwards = namedtuple("Row", "i q"), namedtuple("Row", "q i")
    model = SeparableClassifier().fit([forwards(x, 0.0) for x in range(8)], HALVES)
    assert model.predict([backwards(q=0.0, i=7.0), backwards(q=7.0, i=0.0)]).tolist() == [True, False]


def test_complex_columns_are_two_features():
    model = SeparableClassifier().fit(1j * LINE, HALVES)
    assert model.partition_.projections.tolist() == [[0, 1]] and model.score(1j * LINE, HALVES) == 1


@pytest.mark.parametrize("repeats", [1, np.arange(150) % 3 + 1])
def test_weights_that_sum_to_one_give_the_same_probabilities(repeats):
    X, y = load_iris(return_X_y=True)
    weights = np.ones(150) * repeats
    whole, shares = (
        SeparableClassifier().fit(X, y, sample_weight=w) for w in (weights, weights / weights.sum())
    )
    assert whole.partition_ == shares.partition_
    np.testing.assert_allclose(shares.predict_proba(X), whole.predict_proba(X))


def test_class_weight_moves_the_decision_and_the_probabilities_with_it():
    X, y = np.repeat([0, 0, 1, 1], [90, 10, 0, 50])[:, None], np.repeat(list("abab"), [90, 10, 0, 50])
    model = SeparableClassifier(class_weight={"b": 4}).fit(X, y)
    np.testing.assert_allclose(model.predict_proba([[0]]), [[90 / 130, 40 / 130]], atol=0.02)
    assert SeparableClassifier(class_weight={"b": 20}).fit(X, y).predict([[0]]) == "b"


@pytest.mark.parametrize("share", [0.5, 0.03])
def test_overlapping_classes_are_ranked_as_by_discriminant_analysis(share):
    rng = np.random.default_rng(0)
    y = rng.random(6000) < share
    X = rng.standard_normal((6000, 3)) + np.outer(y, [0, 0.6, 0.8])
    ours, theirs = (
        roc_auc_score(y[1000:], model.fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1])
        for model in (SeparableClassifier(), LinearDiscriminantAnalysis())
    )
    assert ours > theirs - 0.01


def test_probabilities_that_give_way_keep_their_order():
    y = np.arange(400) % 2
    model = SeparableClassifier().fit(np.random.default_rng(0).normal(2 * y)[:, None], y)
    model.mixture_ = Mixture([2, 4], 1, [0, 1])
    X = np.linspace(-3, 6, 200)[:, None]
    probabilities = model.predict_proba(X)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    assert (np.diff(probabilities[:, 1]) > 0).all()


def test_sharp_limits_get_sure_probabilities():
    X = np.random.default_rng(0).standard_normal((4000, 2))
    X[:, 1] = np.exp(X[:, 1])
    y = 3 * np.digitize(X[:, 0], [-1.5, -0.5, 0.5, 1.5]) + np.digitize(X[:, 1], [0.5, 2])
    model = SeparableClassifier().fit(X[:1000], y[:1000])
    probabilities = model.predict_proba(X[1000:])
    assert probabilities.max(axis=1).mean() == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.02)
    assert log_loss(y[1000:], probabilities) < 0.08


def test_points_give_probabilities_to_a_class_that_was_not_seen():
    y = np.arange(40) % 2 * 2
    model = SeparableClassifier(points=[0, 1, 2]).fit(np.random.default_rng(0).normal(5 * y, 0.5)[:, None], y)
    assert model.classes_.tolist() == [0, 1, 2] and model.predict_proba([[5]])[0, 1] > 0.99


def test_bagging_and_folds_may_lack_a_rare_class():
    X, y = (values[:102] for values in load_iris(return_X_y=True))
    bagged = BaggingClassifier(SeparableClassifier(), n_estimators=8, random_state=0).fit(X, y)
    assert bagged.score(X, y) > 0.98 and bagged.predict_proba(X).shape == (102, 3)
    assert SeparableClassifier().fit(X, y, sample_weight=1 * (y < 2)).predict_proba(X)[:100, 2].max() < 1e-6
    model = SeparableClassifier(class_weight={0: 1, 1: 2, 2: 5}).fit(X[:100], y[:100])
    assert model.score(X[:100], y[:100]) == 1
