import copy
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepcore import Mixture, Network, Partition, build_network, load, save

MODELS = Path(__file__).parent / "saved"
GRID_TEXT = (MODELS / "version1-network.json").read_text()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def test_files_of_format_version_1_still_open():
    p = load(MODELS / "version1-partition.json")
    assert p == Partition([1.0], [0, 1, 2, 3], np.int16([7, -2, 7]), 0.1) and p.labels.dtype == np.int16
    net = load(MODELS / "version1-network.json")
    assert net.partition == Partition(
        [[1, 0.1], [-0.0, 2]],
        [[-np.inf, 0, np.inf], [0, 1, 2.5, 4]],
        [["é", "b", 'c"'], ["b", "é", "b"]],
        [0.1, 0.25],
        classes=["a, unused", "b", 'c"', "é"],
        feature_names=["x", "µ"],
    )
    assert (net.epsilon, net.scale, net.codes.tolist()) == (0.01, 40.0, [[0, 0], [0, 1], [1, 0], [1, 1]])
    assert net.layers[0][0][0].tolist() == pytest.approx([0, 35.24627, 0, 0, 0])
    assert net.predict([[-1, 0.25], [-1, 1.5], [1, 0.25]]).tolist() == ["é", 'c"', "b"]


def test_files_of_format_version_2_still_open():
    m = load(MODELS / "version2-mixture.json")
    assert m == Mixture(
        [[0, 0], [2, 0], [2, 0.1]],
        [np.eye(2), np.eye(2), [[4, 1], [1, 9]]],
        ["ground", "é", "é"],
        [0.5, 0.375, 0.125],
        projections=[[1, 1, 0], [0, 0, 0.5]],
        feature_names=["i", "q", "µ"],
    )
    assert m.predict([[0.25, 0.25, 0], [1, 1, 0]]).tolist() == ["ground", "é"]


def test_a_file_has_the_oldest_version_that_can_hold_it(path, abc):
    for model, version in ((abc, 1), (build_network(abc), 1), (Mixture([0, 1], 0, [0, 1]), 2)):
        save(model, path)
        assert json.loads(path.read_text())["version"] == version and load(path) == model
    path.write_text(path.read_text().replace('"version": 2', '"version": 1'))
    with pytest.raises(ValueError, match="inconsistent: kind is 'mixture'"):
        load(path)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([-128, 127], "i1"),
        np.array([0, 2**64 - 1], "u8"),
        np.array([-(2**63), 2**63 - 1]),
        np.array([1, 2], "f2"),
        np.array(["007", "1.0"], "U9"),
        np.array(["inf", '\ud800 "\n😀']),
        np.array(["", "a\0"], object),
        np.array([b"\xff", b"a\0b"]),
    ],
    ids=lambda labels: labels.dtype.str,
)
@pytest.mark.parametrize("n", [1, 2])
def test_round_trip_is_exact(path, labels, n):
    projections = [[1 / 3, -0.0, 5e-324], [1e300, 2, 3]][:n]
    boundaries = [[-np.inf, 0.1 + 0.2, np.inf], [0, 1]][:n]
    p = Partition(projections, boundaries, labels.reshape(2, *[1] * (n - 1)), np.pi / 30)
    for model in (p, build_network(p), build_network(p, 1e-3, codes=[[1 / 3], [-1e-7]], scale=np.e)):
        save(model, path)
        json.loads(path.read_text(), parse_constant=pytest.fail)
        assert load(path) == model
        back = getattr(load(path), "partition", load(path))
        assert back.labels.dtype == labels.dtype and back.projections.tobytes() == p.projections.tobytes()
    m = Mixture(np.eye(2, n) / 3, 5e-324, labels, [0.1, 0.7], projections=projections)
    save(m, path)
    assert load(path) == m and load(path).labels.dtype == labels.dtype


def test_scales_are_read_not_derived(path):
    document = json.loads(GRID_TEXT)
    document["network"]["axis_scales"] = [3, 5]
    path.write_text(json.dumps(document))
    assert load(path).layers[0][0][1].tolist() == pytest.approx([0, 0.3, 10, 10, 10])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_saved_again_by_an_editor(path, encoding):
    text = json.dumps(json.loads(GRID_TEXT), indent="\t", ensure_ascii=False, sort_keys=True)
    path.write_text(f"\n{text}\n\n", encoding, newline="\r\n")
    assert load(path) == load(MODELS / "version1-network.json")


def test_every_truncation_says_so(path):
    for length in range(len(GRID_TEXT.rstrip())):
        path.write_text(GRID_TEXT[:length])
        with pytest.raises(ValueError, match=r"model\.json: the file is truncated"):
            load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 4', "version 4, newer"),
        ('"version": 1', '"version": "1"', "inconsistent: version"),
        ('"format": "sepcore"', '"format": "other"', "not a sepcore model"),
        ('"kind": "network"', '"kind": "partition"', "inconsistent: kind"),
        ('"scale": 40.0', '"scale": NaN', "not valid JSON"),
        ('"scale": 40.0', '"scale": 4 0', "not valid JSON"),
        ('"scale": 40.0', '"scale": -1', "inconsistent: scale is -1"),
        ('"scale": 40.0', '"scale": 1, "scale": 2', "'scale' appears twice"),
        ('"margin"', '"margins"', "'margin' is missing"),
        ("2.5, 4.0", "4.0", r"inconsistent: labels has shape \(2, 3\)"),
        ("2.5, 4.0", "2.5, true", "boundaries holds True"),
        ('"U9"', '"U2"', "does not fit its dtype"),
        ('"U9"', '"V9"', "unknown dtype"),
        ('"U9"', '"U99999999"', "bytes of classes are too many"),
        ("{", "x,y\n1,2\n{", "not a sepcore model"),
        pytest.param(
            '["a, unused", "b", "c\\"", "\\u00e9"]', "[" * 40 + '"a"' + "]" * 40, "dimensions", id="40-d"
        ),
        pytest.param("40.0", "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_damage_is_named(path, old, new, message):
    assert old in GRID_TEXT
    path.write_text(GRID_TEXT.replace(old, new, 1))
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_huge_file_is_refused_unread(path):
    path.write_text("{")
    os.truncate(path, 2**31)
    with pytest.raises(ValueError, match="bytes in a model file are too many"):
        load(path)


def test_a_failed_save_leaves_the_old_file(path, abc, monkeypatch):
    path.write_text("old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(abc, path)
    assert path.read_text() == "old" and os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX links and permissions")
def test_saving_through_a_link_keeps_the_link_and_the_permissions(path, abc):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    save(abc, link)
    assert link.is_symlink() and load(path) == abc and path.stat().st_mode & 0o777 == 0o600


def load_or_explain(path):
    """A file that loads is a model that works, and that says what the file said."""
    try:
        model = load(path)
    except ValueError as error:
        assert str(error).startswith(f"{path}: ")
        return
    p = model.partition if isinstance(model, Network) else model
    section = json.loads(path.read_bytes())["mixture" if isinstance(p, Mixture) else "partition"]
    assert p.labels.tolist() == section["labels"]["values"]
    try:
        assert (
            model.predict(np.ones((1, (p.means if p.projections is None else p.projections).shape[1])))
            in p.classes
        )
    except ValueError as error:
        assert "has no density" in str(error)
    save(model, path)
    assert load(path) == model


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=3)
    | st.sampled_from([10**400, "inf", "-inf", "int8", "uint64", "S1", "U0", "object", "float16", "bool"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@given(st.data(), st.sampled_from(sorted(MODELS.iterdir())))
def test_fuzzed_fields(tmp_path, data, source):
    document = json.loads(source.read_text())
    for _ in range(8):
        changed = copy.deepcopy(document)
        parent, key = data.draw(st.sampled_from(list(places(changed))))
        parent[key] = data.draw(JSON_VALUES)
        (tmp_path / "model.json").write_text(json.dumps(changed))
        load_or_explain(tmp_path / "model.json")


@given(st.integers(0, len(GRID_TEXT)), st.integers(0, 4), st.binary(max_size=4))
def test_fuzzed_bytes(tmp_path, start, length, replacement):
    content = GRID_TEXT.encode()
    (tmp_path / "model.json").write_bytes(content[:start] + replacement + content[start + length :])
    load_or_explain(tmp_path / "model.json")
