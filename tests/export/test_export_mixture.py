"""A mixture in ONNX Runtime, against SciPy's densities."""

import json

import numpy as np
import onnx
import pytest
from edge_cases import run_onnx
from scipy.special import softmax
from scipy.stats import multivariate_normal

from sepcore import Mixture
from sepcore.export import to_onnx


def exported(m, X, path, **options):
    to_onnx(m, path, **options)
    onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    return run_onnx(path, X.astype(dtype)), {
        each.key: json.loads(each.value) for each in model.metadata_props
    }


def test_probabilities_are_within_the_stated_bound_at_any_scale_and_offset(tmp_path):
    types = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        count, width, scale = rng.integers(1, 9), rng.integers(1, 4), 10.0 ** rng.uniform(-9, 9)
        offset = rng.choice([0, 10.0 ** rng.uniform(0, 8)])
        means, roots = rng.normal(size=(count, width)), rng.normal(size=(count, width, width)) / 2
        covariances, weights = (
            roots @ roots.transpose(0, 2, 1) + np.eye(width) / 4,
            rng.dirichlet(np.ones(count)),
        )
        labels = rng.permutation(count) if seed % 2 else rng.integers(3, size=count)
        projections = np.linalg.qr(rng.normal(size=(5, width)))[0].T if seed % 3 else None
        m = Mixture(
            (means + offset) * scale, covariances * scale**2, labels, weights, projections=projections
        )
        z = rng.uniform(-2, 2, (300, width))
        X = (z + offset) * scale @ (np.eye(width) if projections is None else projections)
        Y, found = exported(m, X, tmp_path / "model.onnx", max_abs=np.abs(X).max())
        scores = [multivariate_normal(*each).logpdf(z) for each in zip(means, covariances, strict=True)]
        wanted = softmax(np.transpose(scores) + np.log(weights), axis=1) @ (labels[:, None] == m.classes)
        assert np.abs(Y - wanted).max() <= found["error_bound"] <= 1e-3, seed
        assert found["classes"] == m.classes.tolist()
        types.add(Y.dtype.name)
    assert types == {"float32", "float64"}


def test_dependent_projections_a_class_with_no_weight_and_bad_rows(tmp_path):
    A = np.array([[1.0, 0], [0, 1], [1, 1]])
    m = Mixture(np.eye(3, 2) @ A.T, [A @ A.T] * 3, list("abc"), [1, 0, 2], projections=A)
    X = np.array([[0.3, 0.1], [2, -1], [np.nan, 0], [0, np.inf]])
    for rows in X, X[:0]:
        Y, _ = exported(m, rows, tmp_path / "model.onnx")
        np.testing.assert_allclose(Y, m.predict_proba(rows, nan_policy="propagate"), atol=1e-3)


def test_an_unproven_precision_is_refused_or_warns(tmp_path):
    m = Mixture([5e9, 5e9 + 100], 100.0, [0, 1])
    assert exported(m, np.array([[5e9 + 50]]), tmp_path / "model.onnx")[0] == pytest.approx(0.5)
    with pytest.warns(UserWarning, match="probabilities within 0.001.*float64"):
        assert not exported(m, np.zeros((1, 1)), tmp_path / "model.onnx", dtype="float32")[1]["holds"]
    with pytest.raises(ValueError, match="even in float64"):
        to_onnx(m, tmp_path / "model.onnx", max_abs=1e15)
