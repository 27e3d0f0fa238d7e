"""A partition's decision in ONNX, run in ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest
from edge_cases import edge_rows, quietly, random_partition, run_onnx
from onnx.reference import ReferenceEvaluator

from sepcore import Partition
from sepcore.export import to_onnx

DTYPES = pytest.mark.parametrize("dtype", ["float32", "float64"])


def exported(p, folder, **options):
    quietly(to_onnx, p, folder / "model.onnx", **options)
    found = {entry.key: json.loads(entry.value) for entry in onnx.load(folder / "model.onnx").metadata_props}
    return folder / "model.onnx", found


@DTYPES
def test_equals_predict_beyond_the_stated_distance(dtype, tmp_path):
    n_covered = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        p = random_partition(rng, 1 + seed % 3)
        X = edge_rows(p, "float64")
        X = np.vstack([X, X + rng.normal(size=X.shape) * p.margin.max(), 100 * X]).astype(dtype)
        path, found = exported(p, tmp_path, dtype=dtype, max_abs=np.abs(X).max(axis=0))
        covered = np.ones(len(X), bool)
        for a, edges, distance in zip(p.projections, p.boundaries, found["cut_distance"], strict=True):
            covered &= (np.abs((X @ a)[:, None] - edges[1:-1]) > distance).all(axis=1)
        np.testing.assert_array_equal(run_onnx(path, X)[covered], p.predict(X)[covered], str(seed))
        n_covered += covered.sum()
    assert n_covered > 20_000


@DTYPES
def test_rounding_does_change_answers_within_the_stated_distance(dtype, tmp_path):
    rng = np.random.default_rng(0)
    p = Partition(rng.standard_normal(30), [-1, 0.3, 1], [0, 1], 0.1)
    (path, found), a = exported(p, tmp_path, dtype=dtype), p.projections[0]
    X = rng.standard_normal((5000, 30)) * 100
    reach = found["relative_cut_distance"] * (np.abs(X) @ np.abs(a))
    X = (X + np.outer(0.3 + reach * rng.uniform(-2, 2, len(X)) - X @ a, a / (a @ a))).astype(dtype)
    wrong = run_onnx(path, X) != p.predict(X)
    assert wrong.any() and (np.abs(X @ a - 0.3) <= reach)[wrong].all()


@DTYPES
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (5, 1), (7, 16), (17, 3)])
def test_ties_bad_rows_and_any_batch_size(shape, dtype, tmp_path):
    labels = np.char.mod("c%d", np.arange(np.prod(shape)).reshape(shape))
    p = Partition(np.eye(3)[:2], [np.arange(k + 1) / 10 for k in shape], labels, 0.01)
    path, found = exported(p, tmp_path, dtype=dtype)
    onnx.checker.check_model(path, full_check=True)
    on = (np.arange(-1, 19) / 10).astype(dtype)
    values = np.concatenate([on, np.nextafter(on, on - 1), np.nextafter(on, on + 1)])
    X = np.stack(np.meshgrid(values, values, on[:1]), axis=-1).reshape(-1, 3)
    for rows in X, X[:1], X[:0]:
        positions = run_onnx(path, rows)
        assert (positions.dtype, positions.shape) == (np.int64, (len(rows),))
        np.testing.assert_array_equal(np.array(found["classes"])[positions], p.predict(rows))
    np.testing.assert_array_equal(ReferenceEvaluator(str(path)).run(None, {"X": X})[0], run_onnx(path, X))
    bad = np.array([[np.nan, 0, 0], [0, -np.inf, 0], [0, 0, np.inf], [0, 0, np.nan], [0, 0, 0]], dtype)
    assert run_onnx(path, bad).tolist() == [-1, -1, -1, -1, 0]


@pytest.mark.parametrize("shape", [(100_000,), (300, 300)])
def test_size_grows_with_the_cuts_and_cells(shape, tmp_path):
    labels = np.arange(np.prod(shape)).reshape(shape) % 1000
    p = Partition(np.eye(len(shape)), [np.arange(k + 1) for k in shape], labels, 0.1)
    path, _ = exported(p, tmp_path)
    assert path.stat().st_size < 4 * (sum(shape) + labels.size) + 12_000
    assert [(each.domain, each.version) for each in onnx.load(path).opset_import] == [("", 13)]
    X = np.random.default_rng(0).uniform(-1, shape[0] + 1, (5000, len(shape))).astype(np.float32)
    np.testing.assert_array_equal(run_onnx(path, X), p.predict(X))


def test_an_unproven_precision_warns(tmp_path):
    p = Partition([1.0], [-np.inf, 1.7e9 + 0.5, np.inf], [0, 1], 0.4)
    with pytest.warns(UserWarning, match="keep labels right.*float64.*OpenVINO") as caught:
        to_onnx(p, tmp_path / "model.onnx", dtype="float32", max_abs=2e9)
    assert caught[0].filename == __file__
    assert [exported(p, tmp_path, max_abs=2e9, dtype=t)[1]["holds"] for t in ("f4", "f8")] == [False, True]
