"""The verifier benchmark, read back by parsers that share nothing with the writer."""

import csv
import itertools
import re
from fractions import Fraction

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import sepcore
from sepcore import Partition, build_network
from sepcore.export import _vnnlib, to_vnnlib

vnnlib = pytest.importorskip("vnnlib", reason="the reference parser has no build for this processor")
pytest.importorskip("vnnlib.compat")

ABC = Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], 0.1)


def parse(path):
    """SMT-LIB s-expressions, as nested lists."""
    stack = [[]]
    for token in re.findall(r"[()]|[^\s()]+", re.sub(";.*", "", path.read_text())):
        if token == "(":
            stack.append([])
        elif token == ")":
            stack[-2].append(stack.pop())
        else:
            assert re.fullmatch(r"-?\d+\.\d+|[XY]_\d+|[<>]=|and|or|assert|declare-const|Real", token)
            stack[-1].append(token)
    (forms,) = stack
    return forms


def value_of(term, values):
    if isinstance(term, str):
        return values[term] if term in values else float(term)
    operands = [value_of(operand, values) for operand in term[1:]]
    if term[0] in ("and", "or", "assert"):
        return (np.any if term[0] == "or" else np.all)(operands, axis=0)
    return {"<=": np.less_equal, ">=": np.greater_equal}[term[0]](*operands)


class Property:
    def __init__(self, path):
        forms = parse(path)
        self.declared = [form[1] for form in forms if form[0] == "declare-const"]
        self.assertions = [form for form in forms if form[0] == "assert"]
        limits = {(form[1][0], form[1][1]): form[1][2] for form in self.assertions if form[1][0] != "or"}
        inputs = [name for name in self.declared if name.startswith("X")]
        self.lower, self.upper = (np.float32([limits[sign, x] for x in inputs]) for sign in (">=", "<="))
        assert all(Fraction(text) == Fraction(float(np.float32(text))) for text in limits.values())

    def is_met(self, X, Y):
        values = dict(zip(self.declared, np.hstack([X, Y]).astype(np.float64).T, strict=True))
        return value_of(["and", *self.assertions], values)

    def corners(self):
        return np.array(list(itertools.product(*zip(self.lower, self.upper, strict=True))))

    def samples(self, n_rows):
        return np.random.default_rng(0).uniform(self.lower, self.upper, (n_rows, len(self.lower)))


def separable(shape, n_features, n_classes):
    return sepcore.make_separable(0, shape=shape, n_features=n_features, n_classes=n_classes, seed=2)[2]


NETWORKS = {
    "slabs": build_network(separable(20, 2, None)),
    "tight": build_network(separable(8, 5, 2), scale="tight"),
    "grid": build_network(separable((4, 3), 3, 4)),
    "codes": build_network(separable(6, 3, 3), codes=[[0, -1], [2, 1], [5, 0.1]]),
    "one feature": build_network(Partition([-2.0], [-np.inf, 0, np.inf], ['"a"', "b\n"], 0.1)),
    "nearly dependent": build_network(
        Partition(
            [[1, 0, 0], [0, 1, 0], [1, 1, 1e-13]],
            [[-np.inf, cut, np.inf] for cut in (1, 2, 3)],
            np.arange(8).reshape(2, 2, 2),
            [1e-3, 2e-2, 5e-2],
        )
    ),
    "dependent": build_network(
        Partition([[1, 0], [0, 1], [1, 1]], [[-np.inf, 0, np.inf]] * 3, np.arange(8).reshape(2, 2, 2), 0.05)
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_answer_is_right(name, tmp_path):
    net = NETWORKS[name]
    to_vnnlib(net, tmp_path, count=8, seed=0)
    instances = list(csv.reader((tmp_path / "instances.csv").read_text().splitlines()))
    answers = list(csv.DictReader((tmp_path / "answers.csv").read_text().splitlines()))
    assert instances == [[row["onnx"], row["vnnlib"], "60"] for row in answers]
    assert sorted(row["answer"] for row in answers) == ["sat"] * 4 + ["unsat"] * 4

    model = str(tmp_path / answers[0]["onnx"])
    onnx.checker.check_model(model, full_check=True)
    runtimes, missed = [onnxruntime.InferenceSession(model), ReferenceEvaluator(model)], []
    for row in answers:
        unsafe = Property(tmp_path / row["vnnlib"])
        X = unsafe.samples(5000)
        hit = unsafe.is_met(X, net(X)).any()
        if row["answer"] == "unsat":
            corners = unsafe.corners()
            assert net.partition.contains(corners).all() and np.ptp(net.partition.assign(corners)) == 0
            Y = np.vstack([runtimes[0].run(None, {"X": x[None]})[0] for x in corners])
            assert not hit and not unsafe.is_met(corners, Y).any()
            continue
        stored = dict(parse(tmp_path / row["counterexample"])[0])
        assert list(stored) == unsafe.declared
        x, y = np.split(np.float32([list(stored.values())]), [len(unsafe.lower)], axis=1)
        with np.errstate(all="ignore"):
            outputs = [y, net(x.astype(np.float64)), *(each.run(None, {"X": x})[0] for each in runtimes)]
        assert all(unsafe.is_met(x, output).all() for output in outputs)
        missed.append(not hit)
    assert sum(missed) >= (1 if name == "one feature" else 3)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_seed_fixes_every_byte(tmp_path):
    for name, seed in ("a", 0), ("b", 0), ("c", 1):
        to_vnnlib(NETWORKS["grid"], tmp_path / "new" / name, count=3, seed=seed)
    a, b, c = (contents(tmp_path / "new" / name) for name in "abc")
    assert a == b != c
    assert len(a) == 3 + 3 + 1


@pytest.mark.parametrize("name", ["slabs", "grid", "codes", "one feature"])
def test_the_official_parser_reads_the_same_properties_in_version_2(name, tmp_path):
    net, old, new = NETWORKS[name], tmp_path / "1", tmp_path / "2"
    to_vnnlib(net, old, count=4, seed=0)
    to_vnnlib(net, new, count=4, seed=0, version="2.0")
    for same in "answers.csv", "instances.csv", "onnx/model.onnx":
        assert (old / same).read_bytes() == (new / same).read_bytes()
    session = onnxruntime.InferenceSession(str(new / "onnx/model.onnx"))
    for row in csv.DictReader((new / "answers.csv").read_text().splitlines()):
        query, wanted = vnnlib.parse_query_file(str(new / row["vnnlib"])), Property(old / row["vnnlib"])
        (network,), (case,) = query.networks, vnnlib.compat.transform(query)
        assert [(end.name, end.shape, end.dtype) for end in (*network.inputs, *network.outputs)] == [
            (end.name, end.shape, vnnlib.DType.F32) for end in (*session.get_inputs(), *session.get_outputs())
        ]
        assert case.input_box == list(zip(wanted.lower.tolist(), wanted.upper.tolist(), strict=True))

        def is_unsafe(Y, polytopes=case.output_constraints):
            return np.any([(Y @ np.transpose(each.coeff_matrix) <= each.rhs).all(1) for each in polytopes], 0)

        X = wanted.samples(2000).astype(np.float32)
        rng, codes = np.random.default_rng(0), np.eye(net(X).shape[1]) if net.codes is None else net.codes
        Y = rng.normal(rng.choice(codes, len(X)), 0.5).astype(np.float32)
        assert 0 < is_unsafe(Y).mean() < 1
        np.testing.assert_array_equal(is_unsafe(Y), wanted.is_met(X, Y))
        if row["answer"] == "sat":
            first, *lines = (new / row["counterexample"]).read_text().splitlines()
            second = lines.pop(X.shape[1])
            assert (first, second) == (f"X float32 [1,{X.shape[1]}]", f"Y float32 [1,{Y.shape[1]}]")
            assert lines == list(dict(parse(old / row["counterexample"])[0]).values())
            assert is_unsafe(session.run(None, {"X": np.float32([lines[: X.shape[1]]])})[0]).all()


@pytest.mark.parametrize("version", ["3.0", 2, None])
def test_an_unknown_version_is_refused(version, tmp_path):
    with pytest.raises(ValueError, match=r"expected '1\.0' or '2\.0'"):
        to_vnnlib(build_network(ABC), tmp_path, count=2, seed=0, version=version)


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "instances.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"instances\.csv"):
        to_vnnlib(build_network(ABC), tmp_path, count=2, seed=0)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("net", "count", "message"),
    [
        (build_network(ABC), 0, "at least 1"),
        (build_network(ABC), 10**9, "10,000"),
        (build_network(Partition([1.0], [0, 1, 2], [7, 7], 0.1)), 2, "same label"),
        (build_network(ABC, scale=0.1), 2, "found no box"),
        (build_network(Partition([1.0], [-np.inf, 1.7e9, np.inf], [0, 1], 0.4)), 2, "centre the inputs"),
    ],
)
def test_a_refusal_leaves_nothing(net, count, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        to_vnnlib(net, tmp_path / "new" / "folder", count=count, seed=0)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    def fail(path, lines):
        raise OSError("no space left")

    monkeypatch.setattr(_vnnlib, "_write_lines", fail)
    with pytest.raises(OSError, match="no space"):
        to_vnnlib(build_network(ABC), tmp_path, count=2, seed=0)
    assert not list(tmp_path.iterdir())
