"""The headers on small chips. These need cross compilers and simavr: `make test-firmware` names them."""

import numpy as np
import pytest
from compilers import CHIPS, HAS_FIRMWARE_TOOLS, LANGUAGES, cross_compile, flash_bytes, run_on_uno
from integer_cases import INTEGER_TYPES, hard_rows, spread_partition, unwarned

import sepcore
from sepcore.export import quantize, to_c

pytestmark = pytest.mark.skipif(
    not HAS_FIRMWARE_TOOLS, reason="needs the tools that `make test-firmware` names"
)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
@pytest.mark.parametrize(
    ("projections", "shape", "bits", "language"),
    [
        ([-1.0], (300,), 16, "C"),
        ([[-32767, -32766], [32767, -32766]], (9, 7), 16, "C++"),
        ([[0.5, -0.31], [0.2, 0.77]], (9, 7), 7, "C"),
        (np.linspace(-1, 0.9, 12) ** 3, (20,), 16, "C"),
        ([0.5, -0.31, 0.123], (20,), 24, "C++"),
    ],
)
def test_integers_are_exact_where_int_has_16_bits(projections, shape, bits, language, dtype, tmp_path):
    shape = shape if "16" in dtype else np.minimum(shape, 140)
    p = spread_partition(projections, shape, dtype, n_classes=300)
    unwarned(to_c, p, tmp_path / "model.h", dtype=dtype, weight_bits=bits)
    q = unwarned(quantize, p, dtype, weight_bits=bits)
    X = hard_rows(q, dtype, 90)
    np.testing.assert_array_equal(q.classes[run_on_uno(tmp_path, X, language)[0]], q.predict(X))


@pytest.mark.parametrize(("shape", "language"), [(6, "C"), ((4, 3), "C++")])
def test_floats_are_right_where_double_has_32_bits(shape, language, tmp_path):
    X, _, p = sepcore.make_separable(60, shape=shape, n_features=3, n_classes=4, seed=0)
    X, net = X.astype(np.float32), sepcore.build_network(p, scale="tight")
    to_c(net, tmp_path / "model.h", dtype="float32")
    rows = np.vstack([X, np.float32([[np.nan, 0, 0], [0, -np.inf, 0]])])
    assert run_on_uno(tmp_path, rows, language)[0].tolist() == [*p.predict(X), -1, -1]

    first_output = "__extension__({ float out[4]; model_evaluate(x_, out); (int32_t)(out[0] * 1e6f); })"
    millionths = run_on_uno(tmp_path, X, language, first_output)[0]
    np.testing.assert_allclose(millionths / 1e6, net(X)[:, 0], atol=1e-4)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("chip", CHIPS)
def test_every_kind_of_header_compiles(chip, language, tmp_path):
    p = sepcore.Partition(
        [[1, 0.3], [0, 1]], [[-np.inf, 9, 50]] * 2, [["a", "é"]] * 2, 1, feature_names=["i", "q"]
    )
    source = ""
    for dtype in [*INTEGER_TYPES, "float32"] + ["float64"] * (chip != "AVR"):
        to_c(sepcore.build_network(p), tmp_path / f"{dtype}.h", name=dtype, dtype=dtype)
        source += f'#include "{dtype}.h"\n'
    cross_compile(tmp_path, source, chip, language, "-c", "-fkeep-inline-functions")


def test_float64_is_refused_where_double_has_32_bits(abc, tmp_path):
    to_c(abc, tmp_path / "model.h")
    with pytest.raises(AssertionError, match=r"53 binary digits.*float32"):
        cross_compile(tmp_path, '#include "model.h"', "AVR", "C", "-c")


def test_three_states_take_under_a_kilobyte(tmp_path):
    p = spread_partition([[-0.22, 0.97], [0.95, -0.31], [0.72, 0.7]], (2, 2, 2), "int16", n_classes=3)
    unwarned(to_c, p, tmp_path / "model.h", dtype="int16")
    assert 50 < flash_bytes(tmp_path, "int16", "Cortex-M0") < 1000
