"""The estimator through skl2onnx, alone and in pipelines, run in ONNX Runtime."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sepcore.export._skl2onnx import register_with_skl2onnx
from sepcore.sklearn import SeparableClassifier

skl2onnx = pytest.importorskip("skl2onnx")
X, Y = load_iris(return_X_y=True)
# Rows between the classes too, where the partition and the mixture may disagree.
ROWS = np.vstack([X, X + np.random.default_rng(0).normal(0, 0.5, X.shape)])


def run(model, rows, **options):
    converted = skl2onnx.to_onnx(model, rows[:1], **options)
    onnx.checker.check_model(converted)
    return onnxruntime.InferenceSession(converted.SerializeToString()).run(None, {"X": rows})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("labels", [Y + 2**40, np.array(["a", "é", "c"])[Y], Y == 1])
def test_alone_and_after_a_scaler(dtype, labels):
    rows = ROWS.astype(dtype)
    for model in SeparableClassifier(), make_pipeline(StandardScaler(), SeparableClassifier()):
        found, shares = run(model.fit(X, labels), rows, options={"zipmap": False})
        assert found.tolist() == model.predict(rows).tolist() and shares.dtype == dtype
        np.testing.assert_allclose(shares, model.predict_proba(rows), atol=1e-4)
        assert (model.classes_[shares.argmax(axis=1)] == found).all()


def test_raised_odds_of_the_label_are_converted_too():
    model = SeparableClassifier().fit(X, Y)
    model.label_odds_ = 20.0
    shares = run(model, ROWS, options={"zipmap": False})[1]
    np.testing.assert_allclose(shares, model.predict_proba(ROWS), atol=1e-9)


def test_by_default_it_gives_a_map_for_each_row_as_other_classifiers_do():
    model = GridSearchCV(SeparableClassifier(), {"max_projections": [1]}, cv=2)
    model, rows = model.fit(X, np.array(["a", "b", "c"])[Y]), ROWS.astype(np.float32)
    for each in model, model.best_estimator_:
        found, maps = run(each, rows)
        assert list(found) == model.predict(rows).tolist()
        np.testing.assert_allclose(
            [[row[c] for c in "abc"] for row in maps], model.predict_proba(rows), atol=1e-4
        )


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_an_estimator_that_a_release_pickled():
    model = pickle.loads((Path(__file__).parents[1] / "model/pickles/d2caa53-classifier.pickle").read_bytes())
    rows = np.random.default_rng(0).normal(0, 3, (200, model.n_features_in_))
    found, shares = run(model, rows, options={"zipmap": False}, target_opset=13)
    assert found.tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(shares, model.predict_proba(rows))


def test_skl2onnx_may_be_imported_later(python):
    python("""
        import importlib.util, sys
        from sepcore.sklearn import SeparableClassifier
        assert importlib.util.find_spec("skl2onnx") and "skl2onnx" not in sys.modules
        import skl2onnx
        assert skl2onnx.get_model_alias(SeparableClassifier)
    """)


def test_skl2onnx_may_be_imported_first():
    class Estimator(SeparableClassifier):
        pass

    register_with_skl2onnx(Estimator, 0.0)
    assert skl2onnx.get_model_alias(Estimator) == skl2onnx.get_model_alias(SeparableClassifier)
