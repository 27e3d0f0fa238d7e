"""With no options, an export gives the model's labels on the support, at any scale and offset, or refuses."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from compilers import compile_source
from edge_cases import edge_rows, run_onnx

import sepcore
from sepcore import Partition, build_network
from sepcore._model.base import replaced
from sepcore.export import _onnx, to_c, to_onnx, to_torch

N_DRAWS = 60


def draw(seed, whole=False):
    """A model whose features have scales and offsets of their own, and rows at the edge of its support."""
    rng = np.random.default_rng(seed)
    n_axes = rng.integers(1, 4)
    n_features = n_axes + rng.choice([0, 1, 3, 30])
    scale = 10.0 ** rng.uniform(*((1.5, 3.3) if whole else (-12, 12))) * rng.uniform(0.5, 2, n_features)
    offset = rng.normal(size=n_features) * (3000 if whole else scale * 10.0 ** rng.uniform(-3, 13))
    directions = np.linalg.qr(rng.normal(size=(n_features, n_axes)))[0].T
    shape = tuple(rng.integers(2, 7, n_axes))
    inner = [np.cumsum(rng.uniform(0.3, 1, k - 1)) - k / 3 for k in shape]
    boundaries = [[-np.inf, *cuts, np.inf] for cuts in inner]
    unit = Partition(directions, boundaries, rng.integers(5, size=shape), 10.0 ** rng.uniform(-3, -0.9))
    rows = edge_rows(unit, "float64", 400, seed)
    rows += (rng.normal(size=rows.shape) @ (np.eye(n_features) - directions.T @ directions)) * (
        n_features > n_axes
    )
    X = offset + scale * rows
    X = np.rint(X).clip(-(2**15), 2**15 - 1) if whole else X
    shifts = directions / scale @ offset
    p = replaced(
        unit,
        projections=directions / scale,
        boundaries=[edges + shift for edges, shift in zip(unit.boundaries, shifts, strict=True)],
        feature_range=np.column_stack([X.min(axis=0), X.max(axis=0)]),
    )
    return p, X[p.contains(X)]


def attempts(export, whole=False):
    """What `export` gives for each draw that it does not refuse. Only extreme ones may be."""
    for seed in range(N_DRAWS):
        p, X = draw(seed, whole)
        try:
            result = export(p, seed)
        except ValueError as error:
            reach = np.abs(p.projections) @ np.abs(p.feature_range).max(axis=1)
            assert "even in float64" in str(error) and (reach / p.margin).max() > 1e12, seed
        else:
            yield seed, p, X, result


def input_type(path):
    return onnx.helper.tensor_dtype_to_np_dtype(onnx.load(path).graph.input[0].type.tensor_type.elem_type)


@pytest.mark.parametrize("build", [lambda p: p, build_network], ids=["partition", "network"])
def test_onnx(build, tmp_path):
    path, chosen = tmp_path / "model.onnx", []
    for seed, p, X, _ in attempts(lambda p, seed: to_onnx(build(p), path)):
        chosen.append(input_type(path).name)
        Y = run_onnx(path, X.astype(chosen[-1]))
        np.testing.assert_array_equal(
            p.classes[Y if Y.ndim == 1 else Y.argmax(axis=1)], p.predict(X), str(seed)
        )
    assert chosen.count("float32") > 10 and chosen.count("float64") > 20


def test_torch():
    torch = pytest.importorskip("torch")
    for seed, p, X, module in attempts(lambda p, seed: to_torch(build_network(p))):
        Y = module(torch.tensor(X, dtype=module[0].weight.dtype))
        np.testing.assert_array_equal(p.classes[Y.argmax(dim=1).numpy()], p.predict(X), str(seed))


@pytest.mark.parametrize(("dtype", "element"), [(None, "double"), ("int16", "int16_t")])
def test_c(dtype, element, tmp_path):
    def export(p, seed):
        to_c(p, tmp_path / f"m{seed}.h", name=f"m{seed}", dtype=dtype)

    cases, includes, loops = list(attempts(export, bool(dtype))), "#include <stdio.h>\n", ""
    for seed, _, X, _ in cases:
        includes += f'#include "m{seed}.h"\n'
        loops += f"""for (int i = 0; i < {len(X)}; i++) {{
            {element} x[{X.shape[1]}];
            if (fread(x, sizeof x, 1, stdin)) printf("%d ", (int)m{seed}_predict(x));
        }}"""
    program = compile_source(tmp_path, f"{includes}int main(void) {{ {loops} return 0; }}", warnings=[])
    rows = b"".join(X.astype(dtype).tobytes() for _, _, X, _ in cases)
    answers = subprocess.run([program], input=rows, capture_output=True, check=True).stdout.split()
    wanted = np.concatenate([np.searchsorted(p.classes, p.predict(X)) for _, p, X, _ in cases])
    assert list(map(int, answers)) == wanted.tolist() and len(wanted) > 3000


@pytest.mark.parametrize(
    ("a", "cut", "X"),
    [([1, -1], 0.25, [[1e7, 1e7], [1e7 + 0.5, 1e7]]), ([1], 5e9 + 50, [[5e9], [5e9 + 100]])],
)
def test_the_training_range_chooses_the_type_and_an_unproven_one_says_so(a, cut, X, tmp_path):
    path, X = tmp_path / "model.onnx", np.array(X)
    p = Partition(a, [-np.inf, cut, np.inf], [0, 1], 0.2, feature_range=np.sort(X.T))
    to_onnx(p, path)
    assert run_onnx(path, X).tolist() == [0, 1]
    with pytest.warns(UserWarning, match="twice the size of the training range.*float64"):
        to_onnx(p, path, dtype="float32")
    found = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    assert (found["holds"], found["max_abs"]) == (False, (2 * X.max(axis=0)).tolist())


def test_a_cut_beyond_float32_is_exported_in_float64(tmp_path):
    to_onnx(Partition([1], [-np.inf, 0, 1e300, np.inf], [0, 1, 2], 0.1), tmp_path / "model.onnx", max_abs=1)
    assert input_type(tmp_path / "model.onnx") == np.float64


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", ["paper", "tight"])
def test_below_the_first_boundary_the_largest_output_is_the_first_intervals(dtype, scale, tmp_path):
    net = build_network(Partition([1.0], [0, 1, 2, 3], [2, 0, 1], 0.1), scale=scale)
    to_onnx(net, tmp_path / "model.onnx", dtype=dtype)
    X = -np.geomspace(1e-3, 1e4, 20_000, dtype=dtype)[:, None]
    assert (run_onnx(tmp_path / "model.onnx", X).argmax(axis=1) == 2).all()


@pytest.mark.parametrize("limit", [1000, 1300])
def test_labels_too_long_for_the_file_are_refused(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(_onnx, "MAX_FILE_BYTES", limit)
    with pytest.raises(ValueError, match="ONNX file"):
        to_onnx(sepcore.Partition([1], [0, 1, 2], ["é" * 100, "ü" * 100], 0.1), tmp_path / "model.onnx")
