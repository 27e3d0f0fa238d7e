"""ONNX and PyTorch, and what all the exports share."""

import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from edge_cases import AWKWARD_TEXT, edge_rows, quietly, random_network, run_onnx, worst_error

import sepcore
from sepcore import Partition, build_network
from sepcore.export import to_c, to_onnx, to_torch, to_vnnlib

ABC = Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], 0.1)
TIMESTAMPS = Partition([1.0], [-np.inf, 1.7e9 + 0.5, np.inf], [0, 1], 0.4)
TOLERANCE = {"float32": 2e-3, "float64": 1e-11}


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def network_and_rows(shape, dtype, **options):
    X, _, p = sepcore.make_separable(500, shape=shape, n_features=3, n_classes=4, seed=1)
    anywhere = X + np.random.default_rng(0).standard_normal(X.shape)
    return build_network(p, **options), anywhere.astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [20, (4, 3), (2, 3, 2)])
@pytest.mark.parametrize("codes", [None, [[0, 1], [2, -1], [3, 3], [-2, 0.5]]])
def test_onnx_matches_everywhere_at_any_batch_size(shape, dtype, codes, tmp_path):
    net, X = network_and_rows(shape, dtype, codes=codes)
    to_onnx(net, tmp_path / "model.onnx", dtype=dtype)
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    for rows in X, X[:1], X[:0]:
        output = run_onnx(tmp_path / "model.onnx", rows)
        assert output.dtype == dtype
        np.testing.assert_allclose(output, net(rows), atol=TOLERANCE[dtype], rtol=0)


@pytest.mark.parametrize(("dtype", "linear"), [("float32", ["Gemm"]), ("float64", ["MatMul", "Add"])])
def test_onnx_is_pinned_and_standard(dtype, linear, tmp_path):
    to_onnx(build_network(ABC), tmp_path / "model.json", dtype=dtype)
    model = onnx.load_from_string((tmp_path / "model.json").read_bytes())
    assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (7, [("", 13)])
    assert [node.op_type for node in model.graph.node] == [*linear, "Sigmoid", *linear]
    assert (len(model.graph.input), len(model.graph.output)) == (1, 1)


@pytest.mark.parametrize(
    ("labels", "recorded"),
    [
        (AWKWARD_TEXT, sorted(AWKWARD_TEXT)),
        ([True, False], [False, True]),
        ([2**62 + 1, -1], [-1, 2**62 + 1]),
        ([b"\xff", b"a"], ["a", "ÿ"]),
    ],
)
def test_onnx_keeps_labels_and_names(labels, recorded, tmp_path):
    p = Partition(np.ones(9), np.arange(len(labels) + 1), labels, 0.1, feature_names=AWKWARD_TEXT)
    to_onnx(build_network(p), tmp_path / "model.onnx")
    found = metadata(tmp_path / "model.onnx")
    assert (found["classes"], found["feature_names"]) == (recorded, AWKWARD_TEXT)


def test_the_largest_certified_max_abs_is_recorded(tmp_path):
    net = build_network(ABC, 0.01)
    to_onnx(net, tmp_path / "model.onnx")
    found = metadata(tmp_path / "model.onnx")
    assert (
        found["holds"]
        and found["error_bound"] == net.certify("float32", found["max_abs"]).error_bound <= 0.01
    )
    assert not net.certify("float32", 1.0001 * found["max_abs"]).holds


@pytest.mark.parametrize("export", [to_onnx, to_c])
@pytest.mark.parametrize(
    ("net", "max_abs", "message"),
    [
        (build_network(TIMESTAMPS), None, r"takes 1.7e\+09 to reach every boundary.*float64, or centre"),
        (build_network(ABC), 1e8, "for the given max_abs.*float64, or centre"),
        (build_network(ABC, 1e-9), None, r"for any input. To mend that, export in float64($|\. Only)"),
    ],
)
def test_an_unproven_precision_warns_with_the_cure(export, net, max_abs, message, tmp_path):
    with pytest.warns(UserWarning, match=message) as caught:
        export(net, tmp_path / "model", dtype="float32", max_abs=max_abs)
    assert [warning.filename for warning in caught] == [__file__]
    assert ("OpenVINO" in str(caught[0].message)) == (export is to_onnx)
    export(net, tmp_path / "model", dtype="float64", max_abs=max_abs)


@pytest.mark.parametrize(
    ("net", "message"),
    [(build_network(ABC, scale=0.5), "too gentle"), (build_network(ABC, 1e-20), "larger epsilon")],
)
def test_float64_is_not_advised_where_it_would_not_help(net, message, tmp_path):
    for export in to_onnx, to_c:
        with pytest.raises(ValueError, match=message):
            export(net, tmp_path / "model.onnx")
    with pytest.warns(UserWarning, match=message):
        to_onnx(net, tmp_path / "model.onnx", dtype="float32")
    found = metadata(tmp_path / "model.onnx")
    assert (found["holds"], found["max_abs"], found["error_bound"]) == (False, None, None)


def test_a_refused_export_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    wide = build_network(Partition([1.0], np.arange(10**5 + 1), np.arange(10**5), 0.1))
    huge = build_network(Partition([1e300], [0, 1, 2], [0, 1], 0.1))
    for export, model, options, error, message in [
        (to_onnx, wide, {}, ValueError, "134,217,728"),
        (to_onnx, huge, {"dtype": "float32"}, ValueError, "overflow float32"),
        (to_c, huge, {"dtype": "float32"}, ValueError, "overflow float32"),
        (to_onnx, "model.json", {}, TypeError, "expected a Partition, a Network or a Mixture"),
        (to_onnx, huge.partition, {"dtype": "float32"}, ValueError, "overflow float32"),
        (to_onnx, ABC, {"dtype": "int16"}, ValueError, "float32"),
        (to_c, "model.json", {}, TypeError, "expected a Partition or a Network"),
        (to_c, ABC, {"dtype": "int32"}, ValueError, "float32.*uint16"),
        (to_onnx, TIMESTAMPS, {"max_abs": 1e17}, ValueError, "even in float64.*centre"),
    ]:
        with pytest.raises(error, match=message):
            quietly(export, model, path, **options)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("onnx", "onnx", lambda net, path: to_onnx(net, path)),
        ("onnxruntime", "onnx", lambda net, path: to_vnnlib(net, path, count=2, seed=0)),
        ("torch", "torch", lambda net, path: to_torch(net)),
    ],
)
def test_a_missing_extra_is_named(module, extra, call, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install .*\[{extra}\]"):
        call(build_network(ABC), tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [20, (4, 3)])
def test_torch_matches_everywhere(torch, shape, dtype):
    net, X = network_and_rows(shape, dtype)
    state = torch.get_rng_state()
    module = to_torch(net, dtype=getattr(torch, dtype))
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_allclose(module(torch.from_numpy(X)).detach(), net(X), atol=TOLERANCE[dtype], rtol=0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_torch_stays_within_the_bound(torch, dtype):
    for seed in range(60):
        net = random_network(seed)
        X = edge_rows(net.partition, dtype)
        output = quietly(to_torch, net, dtype=dtype, max_abs=1)(torch.from_numpy(X)).detach().numpy()
        assert worst_error(net, X, output) <= net.certify(dtype, np.abs(X).max(axis=0)).error_bound, seed


def test_torch_warns_too(torch):
    with pytest.warns(UserWarning, match="float64"):
        to_torch(build_network(TIMESTAMPS), dtype="float32")


def test_torch_files_load_without_sepcore(torch, tmp_path):
    module = to_torch(build_network(ABC))
    torch.save(module, tmp_path / "module.pt")
    torch.save(module.state_dict(), tmp_path / "state.pt")
    for content in pickle.dumps(module), pickle.dumps(module[:2]), (tmp_path / "module.pt").read_bytes():
        assert b"sepcore" not in content
    script = """if True:
        import sys, torch
        from torch.nn import Linear, Sequential, Sigmoid
        sys.modules["sepcore"] = None
        trusted = torch.load("module.pt", weights_only=False)
        with torch.serialization.safe_globals([Sequential, Linear, Sigmoid]):
            checked = torch.load("module.pt")
        state, plain = torch.load("state.pt"), Sequential(Linear(1, 3), Sigmoid(), Linear(3, 3))
        plain.load_state_dict(state)
        for module, names in (trusted, trusted), (checked, checked), (plain, state):
            print(names.classes[module(torch.tensor([[1.5]])).argmax()])
    """
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "B\nB\nB\n", result.stderr


@pytest.mark.parametrize("labels", [AWKWARD_TEXT[:3], [2**62 + 1, -1, 0], [b"\xff", b"a", b"b"]])
def test_torch_state_dict_restores_the_classes_with_the_weights(torch, labels, tmp_path):
    p = Partition([1.0], [5, 6, 7, 8], labels, 0.1, feature_names=["volts"])
    saved, module = to_torch(build_network(p, 0.01)), to_torch(build_network(ABC))
    torch.save(copy.deepcopy(saved).state_dict(), tmp_path / "state.pt")
    module.load_state_dict(torch.load(tmp_path / "state.pt"))
    assert [module.classes[i] for i in module(torch.tensor([[5.5], [6.5], [7.5]])).argmax(dim=1)] == labels
    assert (module.feature_names, module.epsilon, module.max_abs) == (["volts"], 0.01, saved.max_abs)


def test_torch_module_still_acts_as_a_plain_sequential(torch):
    module = to_torch(build_network(ABC))
    module.load_state_dict(dict(module.state_dict()))
    assert module.classes == ["A", "B", "C"]
    assert list(module[:2].state_dict()) == ["0.weight", "0.bias"]
    assert len(torch.nn.Sequential(module).state_dict(destination={})) == 4
    assert copy.deepcopy(module)[0].weight is not module[0].weight


@pytest.mark.parametrize("shape", [5, (3, 2)])
def test_torch_module_learns_boundaries_that_have_drifted(torch, shape):
    X, y, p = sepcore.make_separable(600, shape=shape, seed=0)
    module = to_torch(build_network(p, scale="tight"))
    X, y = torch.tensor(X + 0.3 * p.projections.sum(axis=0), dtype=torch.float32), torch.tensor(y)
    before = (module(X).argmax(dim=1) == y).float().mean()
    optimiser = torch.optim.Adam(module.parameters(), lr=0.02)
    for _ in range(300):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(X), y).backward()
        optimiser.step()
    assert all(parameter.grad.abs().max() > 0 for parameter in module.parameters())
    assert before < 0.9 and (module(X).argmax(dim=1) == y).float().mean() > 0.98
