"""The integer header, compiled and run under UndefinedBehaviorSanitizer."""

import re
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from compilers import compile_source
from integer_cases import INTEGER_TYPES, every_row, hard_rows, spread_partition, unwarned
from oracles import dot

from sepcore import Partition, build_network
from sepcore.export import quantize, to_c

DTYPES = pytest.mark.parametrize("dtype", INTEGER_TYPES)


def header_of(p, folder, dtype, **options):
    unwarned(to_c, p, folder / "model.h", dtype=dtype, **options)
    return (folder / "model.h").read_text().replace("\n *", "")


def build(folder, dtype, cases):
    """One program for all the (partition, bits). Its argument says which of them answers the rows."""
    source = "#include <stdio.h>\n#include <stdlib.h>\n"
    loops = ""
    for i, (p, bits) in enumerate(cases):
        unwarned(to_c, p, folder / f"m{i}.h", name=f"m{i}", dtype=dtype, weight_bits=bits)
        source += f'#include "m{i}.h"\n'
        loops += f"""
            for ({dtype}_t x[m{i}_N_FEATURES]; chosen == {i} && fread(x, sizeof x, 1, stdin);) {{
                const int32_t answer = m{i}_predict(x);
                fwrite(&answer, sizeof answer, 1, stdout);
            }}
        """
    source += f"int main(int argc, char **argv) {{ int chosen = atoi(argv[argc - 1]); {loops} return 0; }}"
    program = compile_source(folder, source, "-std=c99", "-fsanitize=undefined", "-fno-sanitize-recover")

    def run(i, X):
        result = subprocess.run([program, str(i)], input=X.tobytes(), capture_output=True)
        assert result.returncode == 0, result.stderr
        return np.frombuffer(result.stdout, np.int32)

    return run


@DTYPES
def test_equals_the_quantised_partition(dtype, tmp_path):
    rng = np.random.default_rng(0)
    cases = [
        (spread_partition(projections, shape, dtype, n_classes), bits)
        for projections, shape, n_classes, bits in [
            ([1.0], (40,), 7, 16),
            ([-0.37], (700 if "16" in dtype else 140,), 700, 16),
            ([[2.5], [-1]], (1, 5), 7, 16),
            ([0.3, 0.9], (1,), 7, 16),
            ([[-32767, -32766], [32767, -32766], [32767, 32766]], (9, 4, 5), 300, 16),
            (rng.normal(size=(2, 2)), (300, 300) if "16" in dtype else (99, 99), 70_000, 16),
            (rng.normal(size=(2, 2)), (8, 8), 64, 5),
            (rng.normal(size=(2, 2)), (8, 8), 64, 32),
            ([1, 1e-9, 0, -1e-4], (30,), 7, 16),
            ([-32767, -32767, -32766], (30,), 7, 16),
            (rng.normal(size=(3, 20)), (4, 5, 6), 7, 8),
            (rng.uniform(0.9, 1, 1000), (20,), 7, 16),
        ]
    ]
    run = build(tmp_path, dtype, cases)
    for i, (p, bits) in enumerate(cases):
        q, n_features = unwarned(quantize, p, dtype, weight_bits=bits), p.projections.shape[1]
        small = n_features * np.iinfo(dtype).bits <= 16
        X = every_row(dtype, n_features) if small else hard_rows(q, dtype, 1500)
        np.testing.assert_array_equal(q.classes[run(i, X)], q.predict(X), str(i))


@pytest.mark.parametrize(
    ("weights", "dtype", "bits"),
    [
        ([1], "int8", 8),
        ([-1], "int8", 16),  # -(-128) is 128
        ([1], "uint8", 16),
        ([1], "int16", 16),
        ([-1], "int16", 32),
        ([1], "uint16", 32),
        ([255, 1], "int8", 16),  # down to -32768 exactly
        ([-255, -1], "int8", 32),
        ([127, 1, -128], "uint8", 16),
        ([128, 1], "uint8", 32),
        ([32767, 32767, 2], "int16", 32),  # down to -2**31 exactly
        ([-32767, -32767, -2], "int16", 64),
        ([32767, 1, -32767], "uint16", 32),
        ([32767, 2], "uint16", 64),
    ],
)
def test_the_accumulator_is_the_narrowest_that_cannot_overflow(weights, dtype, bits, tmp_path):
    header = header_of(Partition(weights, [-np.inf, 1, np.inf], [0, 1], 0.1), tmp_path, dtype)
    assert f"The accumulator has {bits} bits" in header and f"int{bits}_t z = 0;" in header
    assert "on every input, at a distance of 0" in header


@DTYPES
@pytest.mark.parametrize("max_abs", [None, [100, 40.5, 7]])
def test_answers_change_only_within_the_stated_distance(dtype, max_abs, tmp_path):
    p = spread_partition([0.83, -0.41, 0.29], (12,), "int8" if max_abs else dtype, n_classes=12)
    header = header_of(p, tmp_path, dtype, weight_bits=4, max_abs=max_abs)
    distance = Fraction(re.findall(r"distance (?:of|is) ([\d.e+-]*\d)", header)[-1])
    limits, reach = np.iinfo(dtype), np.array(max_abs or [2**16] * 3, int)
    lowest, highest = np.maximum(-reach, limits.min), np.minimum(reach, limits.max)
    X = np.random.default_rng(0).integers(lowest, highest + 1, (4000, 3))
    changed = X[unwarned(quantize, p, dtype, weight_bits=4).predict(X) != p.predict(X)]
    cuts = [Fraction(cut) for cut in p.boundaries[0][1:-1]]
    worst = max(min(abs(dot(p.projections[0], x) - cut) for cut in cuts) for x in np.unique(changed, axis=0))
    assert distance / 4 < worst <= distance


def test_a_network_gives_its_partition_and_no_floating_point(abc, tmp_path):
    header = header_of(build_network(abc), tmp_path, np.int16)
    assert header == header_of(abc, tmp_path, "int16")
    assert "int32_t model_predict(const int16_t *x)" in header
    assert not re.search("float|double|math", header)
