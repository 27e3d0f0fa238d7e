import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_moons
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sepcore.sklearn import SeparableClassifier


@parametrize_with_checks([SeparableClassifier()])
@pytest.mark.filterwarnings("ignore:sample_weight averages under 1")
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_finds_that_moons_need_two_projections():
    pipeline = make_pipeline(StandardScaler(), SeparableClassifier())
    search = GridSearchCV(pipeline, {"separableclassifier__max_projections": [1, 2]}, cv=2)
    search.fit(*make_moons(300, noise=0.1, random_state=0))
    assert search.best_params_ == {"separableclassifier__max_projections": 2}
    assert search.best_score_ > 0.97


def test_probabilities_are_smoothed_counts():
    X, y = np.repeat([0, 0, 1, 1], [90, 10, 0, 50])[:, None], np.repeat(list("abab"), [90, 10, 0, 50])
    probabilities = SeparableClassifier().fit(X, y).predict_proba([[0], [1]])
    np.testing.assert_allclose(probabilities, [[0.9, 0.1], [0, 1]], atol=1e-3)
    assert probabilities.min() > 0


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
