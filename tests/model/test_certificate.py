import decimal
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from edge_cases import (
    edge_rows,
    quietly,
    random_network,
    random_partition,
    run_onnx,
    wanted_outputs,
    worst_error,
)

import sepcore
from sepcore import Partition, build_network
from sepcore._model.network import assemble, parts_of
from sepcore._model.stage_bounds import SIGMOID_ALLOWANCE
from sepcore.export import to_onnx

ABC = Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], 0.1)


def sigmoid(t):
    return 1 / (1 + math.exp(-t))


def exact_stage(stage, x):
    """Theorem 1's formula as the paper writes it, in decimal arithmetic."""
    slabs = stage.slabs
    codes = np.eye(slabs.n_outputs) if slabs.codes is None else slabs.codes
    z = sum(Decimal(a) * value for a, value in zip(slabs.projection.tolist(), x, strict=True))
    total = before = np.full(slabs.n_outputs, Decimal(0))
    for knot, target in zip(slabs.boundaries.tolist(), slabs.targets, strict=False):
        code = np.array([Decimal(entry) for entry in codes[target].tolist()])
        argument = min(max(Decimal(stage.scale) * (z - Decimal(knot)), Decimal(-300)), Decimal(300))
        total, before = total + (code - before) / (1 + (-argument).exp()), code
    return total


def exact_error(net, X):
    worst = Decimal(0)
    with decimal.localcontext(decimal.Context(prec=70)):
        for row, wanted in zip(X.tolist(), wanted_outputs(net, X).tolist(), strict=True):
            x = [Decimal(value) for value in row]
            output = exact_stage(
                parts_of(net).output, [exact_stage(stage, x)[0] for stage in parts_of(net).axes] or x
            )
            worst = max(worst, *(abs(g - Decimal(f)) for g, f in zip(output, wanted, strict=True)))
    return worst


def run_densely(net, X, order):
    """Every sum is taken term by term in the dtype of X, in the order that `order` picks."""
    for weight, bias, activation in net.layers:
        terms = np.concatenate(
            [X.T[:, :, None] * weight.astype(X.dtype)[:, None], np.zeros((1, len(X), len(bias)), X.dtype)]
        )
        terms[-1] = bias
        X = np.cumsum(order(terms), axis=0, dtype=X.dtype)[-1]
        if activation == "sigmoid":
            with np.errstate(over="ignore"):
                X = 1 / (1 + np.exp(-X))
    return X


@pytest.mark.parametrize("seed", range(100))
def test_bound_is_sound_in_real_arithmetic(seed):
    net = random_network(seed)
    X = edge_rows(net.partition, np.float64, 80)[:16]
    assert len(X)
    assert exact_error(net, X) <= Decimal(net.certify().error_bound) + Decimal("1e-55")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(150))
def test_bound_is_sound_in_every_runtime(seed, dtype, tmp_path):
    net = random_network(seed)
    X = edge_rows(net.partition, dtype, 300)
    assert len(X)
    certificate = net.certify(dtype, np.abs(X).max(axis=0))
    quietly(to_onnx, net, tmp_path / "model.onnx", dtype=dtype, max_abs=1)
    outputs = {
        "kernels": net(X),
        "onnx": run_onnx(tmp_path / "model.onnx", X),
        "backwards": run_densely(net, X, lambda terms: terms[::-1]),
        # All the negative terms first: the partial sums are then as large as they can be.
        "sorted": run_densely(net, X, lambda terms: np.sort(terms, axis=0)),
    }
    for runtime, output in outputs.items():
        assert worst_error(net, X, output) <= certificate.error_bound, runtime
    if certificate.labels_correct:
        np.testing.assert_array_equal(net.predict(X), net.partition.predict(X))


@pytest.mark.parametrize("seed", range(60))
def test_one_hot_bound_is_within_twice_the_worst_error(seed):
    rng = np.random.default_rng(seed)
    p = random_partition(rng, 1)
    net = build_network(p, scale=10 ** rng.uniform(-2, 1.2) / p.margin[0])
    X = edge_rows(p, np.float64, 3000)
    assert net.certify().error_bound <= 2 * (1 + 1e-6) * worst_error(net, X, net(X)) + 1e-15


@pytest.mark.parametrize("seed", range(100))
def test_both_theorems_are_certified(seed):
    net = random_network(seed)
    assert build_network(net.partition, net.epsilon, codes=net.codes).certify().holds


def test_bound_by_hand():
    certificate = build_network(ABC, 0.2, scale=10).certify()
    assert certificate.error_bound == pytest.approx(sigmoid(-1) + sigmoid(-9), rel=1e-12)
    assert (certificate.holds, bool(certificate), certificate.labels_correct) == (False, False, True)
    assert (certificate.dtype, certificate.max_abs) == (None, None)


def test_a_constant_network_has_no_error():
    p = Partition([1.0], [-np.inf, 0, 1], ["A", "A"], 0.1)
    assert build_network(p, scale=1e-3).certify().error_bound == 0
    assert build_network(p, scale="tight").certify("float32", 10).holds


def test_the_base_10_scale_is_not_certified_at_a_small_epsilon():
    p = Partition([1.0], np.arange(21), np.arange(20), 0.1)
    net = build_network(p, 0.01, scale=10 * math.log10(math.sqrt(40) / 0.01))
    assert net.certify().error_bound == pytest.approx(0.057, abs=5e-4)
    assert not net.certify().holds


def test_the_axes_own_scales_count():
    net = build_network(sepcore.make_separable(0, shape=(5, 5), seed=0)[2])
    gentle = assemble(net.partition, net.epsilon, None, [10.0, 10.0], net.scale)
    X = edge_rows(net.partition, np.float64)
    assert net.certify().holds
    assert 0.5 < worst_error(gentle, X, gentle(X)) <= gentle.certify().error_bound


@pytest.mark.parametrize(
    ("shape", "n_features", "n_classes"), [(20, 2, None), (1024, 16, 10), ((16, 16), 8, 10)]
)
@pytest.mark.parametrize("scale", ["paper", "tight"])
def test_float32_is_certified_on_ordinary_models(shape, n_features, n_classes, scale):
    p = sepcore.make_separable(0, shape=shape, n_features=n_features, n_classes=n_classes, seed=0)[2]
    certificate = build_network(p, scale=scale).certify("float32", 100)
    assert certificate.holds and certificate.labels_correct
    assert (certificate.dtype, certificate.max_abs) == ("float32", 100)


def test_a_real_float32_failure_is_not_certified(tmp_path):
    p = sepcore.make_separable(0, n_classes=8, seed=0)[2]
    net = build_network(p, 1e-6, codes=np.random.default_rng(0).uniform(-50, 50, (8, 3)))
    X = edge_rows(p, np.float32)
    quietly(to_onnx, net, tmp_path / "model.onnx", dtype="float32")
    assert worst_error(net, X, run_onnx(tmp_path / "model.onnx", X)) > 1e-6
    assert not net.certify("float32", 100).holds
    assert net.certify("float64", 100).holds


def test_a_boundary_out_of_reach_costs_nothing():
    p = Partition([1.0], [-1e30, 0, 1, 1e30], [0, 1, 2], 0.1)
    assert build_network(p).certify("float32", 10).holds


def test_a_feature_with_no_weight_may_be_large():
    net = build_network(Partition([1.0, 0.0], [0, 1, 2], [0, 1], 0.1, feature_names=["level", "time"]))
    assert net.certify("float32", [2, 1e12]).holds
    assert not net.certify("float32", [1e12, 2]).holds
    assert net.certify("float32", pd.Series({"time": 1e12, "level": 2})).max_abs == (2, 1e12)


@pytest.mark.parametrize("max_abs", [1e38, 1e300, 1.7e308])
def test_overflow_is_never_certified(max_abs):
    assert build_network(ABC).certify("float32", max_abs).error_bound == math.inf


@pytest.mark.parametrize("size", [1e-300, 1e300])
@pytest.mark.parametrize("scale", ["paper", "tight"])
def test_extreme_units(size, scale):
    stretched = Partition([size], np.arange(4) * size, [0, 1, 2], 0.1 * size)
    for net in build_network(stretched, scale=scale), build_network(ABC, codes=np.eye(3) * size, scale=scale):
        assert net.certify().holds and net.certify("float64", 3).holds
        assert not net.certify("float32", 3).holds


def test_a_million_classes_need_no_dense_form():
    p = Partition([1.0], np.arange(10**6 + 1), np.arange(10**6), 0.1)
    net = build_network(p, scale="tight")
    assert net.scale == pytest.approx(build_network(ABC, scale="tight").scale)
    assert net.certify("float64", 1e6).holds


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("float32",), ValueError, "go together"),
        ((None, 1), ValueError, "go together"),
        (("float16", 1), ValueError, "expected 'float32' or 'float64'"),
        (("nonsense", 1), ValueError, "expected 'float32' or 'float64'"),
        (("float32", -1), ValueError, "not negative"),
        (("float32", np.nan), ValueError, "finite"),
        (("float32", [1, 2]), ValueError, r"shape \(2,\)"),
        (("float32", "1"), TypeError, "text"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        build_network(ABC).certify(*arguments)


@pytest.mark.parametrize(
    ("width", "epsilon", "least"),
    [
        (1, 0.5, 2.86),
        (1, 0.01, 45.95),
        (1, 1e-6, 138.16),
        (0.3, 0.5, 7.56),
        (0.3, 0.01, 46.05),
        (0.3, 1e-6, 138.16),
    ],
)
def test_tight_scale_is_near_the_least_that_works(width, epsilon, least):
    p = Partition([1.0], np.arange(21) * width, np.arange(20), 0.1)
    assert least <= build_network(p, epsilon, scale="tight").scale <= 1.05 * least


@pytest.mark.parametrize("seed", range(60))
def test_tight_scale_is_the_least_that_is_proven(seed):
    given = random_network(seed)
    p, codes = given.partition, np.eye(len(given.partition.classes)) if given.codes is None else given.codes
    distances = np.abs(codes[:, None] - codes).max(axis=2)
    target = 0.98 * min(given.epsilon, distances[distances > 0].min(initial=np.inf) / 2)

    def bound(scale):
        return build_network(p, given.epsilon, codes=given.codes, scale=scale).certify().error_bound

    scale = build_network(p, given.epsilon, codes=given.codes, scale="tight").scale
    assert bound(scale) <= target
    assert bound(0.999 * scale) > target or bound(1e-300) <= target


def test_tight_scale_keeps_labels_when_epsilon_would_not():
    net = build_network(ABC, 5.0, scale="tight")
    assert net.certify().error_bound == pytest.approx(0.49)


def test_tight_scale_of_graded_codes_does_not_grow_with_k():
    def scale(k):
        p = Partition([1.0], np.arange(k + 1), np.arange(k), 0.1)
        return build_network(p, codes=np.arange(k)[:, None], scale="tight").scale

    assert scale(20_000) == pytest.approx(scale(20))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("runtime", ["onnxruntime", "torch"])
def test_sigmoids_stay_well_within_their_allowance(runtime, dtype, tmp_path):
    x = np.append(np.random.default_rng(0).uniform(-40, 40, 5000), [-1e30, -200, 0, 200, 1e30]).astype(dtype)
    if runtime == "torch":
        torch = pytest.importorskip("torch")
        y = torch.sigmoid(torch.from_numpy(x)).numpy()
    else:
        unit = build_network(Partition([1.0], [0, 1], [0], 0.1), scale=1)
        quietly(to_onnx, unit, tmp_path / "unit.onnx", dtype=dtype)
        y = run_onnx(tmp_path / "unit.onnx", x[:, None])[:, 0]
    exact = [1 / (1 + (-Decimal(value)).exp()) for value in np.clip(x, -200, 200).tolist()]
    worst = max(abs(Decimal(got) - value) for got, value in zip(y.tolist(), exact, strict=True))
    assert worst <= SIGMOID_ALLOWANCE / 2 * float(np.finfo(dtype).eps) / 2


def test_a_wide_window_of_one_class_is_covered():
    """No step is active, so the only error is that of adding thousands of small weights."""
    p = Partition([1.0], [-np.inf, *range(5000)], np.zeros(5000, int), 0.1)
    net, X = build_network(p, scale=0.002), np.arange(0.5, 4999, 50, dtype=np.float32)
    assert worst_error(net, X, net(X)) <= net.certify("float32", 5000).error_bound < 1e-6
