"""The C header, compiled and run."""

import ctypes
import os
import re
import subprocess

import numpy as np
import pytest
from compilers import compile_source
from edge_cases import AWKWARD_TEXT, edge_rows, quietly, random_network, worst_error

import sepcore
from sepcore import Partition, build_network
from sepcore.export import _c, to_c

ABC = Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], 0.1)
DTYPES = pytest.mark.parametrize("dtype", ["float32", "float64"])


class Compiled:
    """Several models in one shared library."""

    def __init__(self, folder, models, dtype):
        self.models, self.dtype = models, dtype
        real, source = {"float32": "float", "float64": "double"}[dtype], ""
        for i, model in enumerate(models):
            quietly(to_c, model, folder / f"m{i}.h", name=f"m{i}", dtype=dtype)
            evaluate = f"m{i}_evaluate(x, out + row * m{i}_N_OUTPUTS)"
            source += f"""
                #include "m{i}.h"
                void run{i}(int n, const {real} *x, int32_t *labels, {real} *out) {{
                    for (int row = 0; row < n; row++, x += m{i}_N_FEATURES) {{
                        labels[row] = m{i}_predict(x);
                        {evaluate if isinstance(model, sepcore.Network) else "(void)out"};
                    }}
                }}
            """
        # Under an emulator, only the cross compiler makes a library that this process can load.
        options, compiler = ["-std=c99", "-O1", "-shared", "-fPIC"], os.environ.get("CC", "cc")
        self.library = ctypes.CDLL(str(compile_source(folder, source, *options, compiler=compiler)))

    def run(self, i, X):
        model, X = self.models[i], np.ascontiguousarray(X, self.dtype)
        width = model(X[:0]).shape[1] if isinstance(model, sepcore.Network) else 0
        labels, outputs = np.empty(len(X), np.int32), np.empty((len(X), width), self.dtype)
        self.library[f"run{i}"](len(X), X.ctypes, labels.ctypes, outputs.ctypes)
        return labels, outputs


@DTYPES
def test_outputs_stay_within_the_bound_and_labels_within_the_comment(dtype, tmp_path):
    nets = [random_network(seed) for seed in range(40)]
    compiled, proven = Compiled(tmp_path, nets, dtype), 0
    for i, net in enumerate(nets):
        X = edge_rows(net.partition, dtype)
        labels, outputs = compiled.run(i, X)
        assert worst_error(net, X, outputs) <= net.certify(dtype, np.abs(X).max(axis=0)).error_bound, i
        comment = (tmp_path / f"m{i}.h").read_text().replace("\n *", "")
        if recorded := re.search(r"max_abs = (\S+),", comment):
            covered = np.abs(X).max(axis=1) <= np.float64(recorded[1])
            np.testing.assert_array_equal(labels[covered], net.partition.predict(X[covered]))
            proven += covered.sum()
    assert proven > 1000


@DTYPES
def test_matches_everywhere(dtype, tmp_path):
    nets = []
    for shape in 20, (4, 3), (2, 1, 3):
        p = sepcore.make_separable(0, shape=shape, n_features=3, n_classes=3, seed=0)[2]
        unbounded = [[-np.inf, *edges[1:-1], np.inf] for edges in p.boundaries]
        nets += [build_network(p), build_network(p, scale=0.3, codes=[[1, 2], [0, -1], [3, 0]])]
        nets.append(build_network(Partition(p.projections, unbounded, p.labels, 0.1), scale="tight"))
    compiled = Compiled(tmp_path, nets, dtype)
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((3000, 3)) * rng.choice([1, 10, 1e30], (3000, 1))).astype(dtype)
    for i, net in enumerate(nets):
        labels, outputs = compiled.run(i, X)
        np.testing.assert_array_equal(labels, net.partition.predict(X))
        np.testing.assert_allclose(outputs, net(X), atol={"float32": 1e-3, "float64": 1e-11}[dtype], rtol=0)


@DTYPES
def test_ties_extremes_and_missing_values(dtype, tmp_path):
    cuts = Partition([1.0, 0.0], [0, 0.1, 0.7, 1, 2], [0, 1, 2, 3], 0.01)
    cancelling = Partition([8.0, -4.0], [-np.inf, 0, np.inf], [0, 1], 0.1)
    compiled = Compiled(tmp_path, [cuts, build_network(cancelling)], dtype)
    on = cuts.boundaries[0].astype(dtype)
    X = np.stack([np.concatenate([on, np.nextafter(on, on - 1), np.nextafter(on, on + 1)]), np.zeros(15)], 1)
    np.testing.assert_array_equal(compiled.run(0, X)[0], cuts.predict(X))

    top = np.finfo(dtype).max
    labels, outputs = compiled.run(1, [[top, top], [-top, -top], [top / 4, top]])
    assert labels.tolist() == [1, 0, 0] and outputs.tolist() == [[0, 1], [1, 0], [1, 0]]

    bad = [[np.nan, 0], [0.5, np.nan], [0.5, np.inf], [-np.inf, 0]]
    assert compiled.run(0, bad)[0].tolist() == compiled.run(1, bad)[0].tolist() == [-1] * 4
    assert np.isnan(compiled.run(1, bad)[1]).all()


@DTYPES
def test_labels_differ_only_as_near_a_boundary_as_the_comment_says(dtype, tmp_path):
    rng = np.random.default_rng(0)
    p = Partition(rng.standard_normal(30), [-1, 0.3, 1], [0, 1], 0.1)
    compiled, a = Compiled(tmp_path, [p], dtype), p.projections[0]
    relative = float(re.search(r"within (\S+) \*", (tmp_path / "m0.h").read_text())[1])
    X = rng.standard_normal((5000, 30)) * 100
    offsets = relative * (np.abs(X) @ np.abs(a)) * rng.uniform(-2, 2, len(X))
    X = (X + np.outer(0.3 + offsets - X @ a, a / (a @ a))).astype(dtype)
    wrong = X[compiled.run(0, X)[0] != p.predict(X)]
    assert len(wrong)
    assert (np.abs(wrong @ a - 0.3) <= relative * (np.abs(wrong) @ np.abs(a))).all()


@pytest.mark.parametrize(
    "command", ["gcc -std=c99", "g++ -xc++ -std=c++11", "clang -std=c99", "clang -xc++ -std=c++20"]
)
@pytest.mark.parametrize("dtype", ["float64", "int16"])
def test_models_share_a_program_and_text_stays_text(command, dtype, tmp_path):
    compiler, *options = command.split()
    p = Partition(np.ones(9), np.arange(10), AWKWARD_TEXT, 0.1, feature_names=AWKWARD_TEXT)
    to_c(p, tmp_path / "a.h", name="text", dtype=dtype)
    to_c(ABC, tmp_path / "unused_integers.h", name="whole", dtype="uint8")
    to_c(build_network(ABC), tmp_path / "b.h", name="Text", dtype="float32")
    to_c(build_network(sepcore.make_separable(0, shape=(2, 2), seed=0)[2]), tmp_path / "unused.h")
    source = """
        #include "a.h"
        #include "b.h"
        #include "a.h"
        #include "unused.h"
        #include "unused_integers.h"
        #include <stdio.h>
        int main(void) {
            const float x[] = {2.5f};
            for (int32_t i = 0; i < text_N_CLASSES; i++)
                printf("%s|%s|", text_class_name(i), text_feature_name(i));
            printf("%s", Text_class_name(Text_predict(x)));
            return text_class_name(-1) || text_class_name(9) || Text_feature_name(0);
        }
    """
    program = compile_source(tmp_path, source, "-O2", *options, compiler=compiler)
    printed = subprocess.run([program], capture_output=True, check=True).stdout.decode()
    pairs = zip(sorted(AWKWARD_TEXT), AWKWARD_TEXT, strict=True)
    assert printed == "".join(f"{label}|{name}|" for label, name in pairs) + "C"


@pytest.mark.parametrize(
    ("first", "other", "second"),
    [("float64", Partition([1.0], [0, 1, 2], [0, 1], 0.1), "float64"), ("uint8", ABC, "int16")],
)
def test_two_models_of_one_name_do_not_compile(first, other, second, tmp_path):
    to_c(ABC, tmp_path / "a.h", dtype=first)
    to_c(other, tmp_path / "b.h", dtype=second)
    with pytest.raises(AssertionError, match="redefin"):
        compile_source(tmp_path, '#include "a.h"\n#include "b.h"\n', "-c")


def test_many_classes_need_no_dense_form(tmp_path):
    net = build_network(Partition([1.0], np.arange(70_001), np.arange(70_000), 0.1))
    labels, outputs = Compiled(tmp_path, [net], "float64").run(0, [[69_999.5], [300.5]])
    assert labels.tolist() == outputs.argmax(axis=1).tolist() == [69_999, 300]


def test_a_partition_warns_when_float_cannot_keep_its_labels(tmp_path):
    p = Partition([1.0], [-np.inf, 1.7e9 + 0.5, np.inf], [0, 1], 0.4)
    with pytest.warns(UserWarning, match="keep labels right.*float64"):
        to_c(p, tmp_path / "model.h", dtype="float32", max_abs=2e9)
    assert "NOT PROVEN" in (tmp_path / "model.h").read_text().replace("\n *", "")


@pytest.mark.parametrize("name", ["", "2fast", "my-model", "a b", "é", "x\n", "_Bool", None])
def test_a_name_must_be_an_identifier(name, tmp_path):
    with pytest.raises(ValueError, match="C identifier"):
        to_c(ABC, tmp_path / "model.h", name=name)


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_c, "MAX_TABLE_ENTRIES", 9)
    with pytest.raises(ValueError, match="10 table entries"):
        to_c(ABC, tmp_path / "model.h")
