"""What a model remembers: its range, its units and its class costs."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from sepcore import Mixture, Partition, build_network, load, save
from sepcore._base.units import same_unit

SAVED = Path(__file__).parent / "saved"
KNOWN = {"feature_names": ["v", "i"], "feature_range": [[0.5, 3.25], [-1, 1]], "units": ["V", None]}
P = Partition([1.0, 0.0], [-np.inf, 2, np.inf], ["lo", "hi"], 0.1, class_costs=[3, 1], **KNOWN)
M = Mixture([[1, 0], [3, 0]], 0.25, ["lo", "hi"], **KNOWN)
MODELS = [P, build_network(P), M]


def test_files_of_format_version_3_still_open():
    assert load(SAVED / "version3-partition.json") == P and load(SAVED / "version3-mixture.json") == M


@pytest.mark.parametrize("model", MODELS)
def test_files_and_pickles_keep_them(model, tmp_path):
    save(model, tmp_path / "m.json")
    for back in load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model)):
        assert back == model and back.units == ("V", None)
        assert back.feature_range.tolist() == KNOWN["feature_range"]


@pytest.mark.parametrize(
    ("known", "version"),
    [
        ({}, 1),
        ({"units": [None], "class_costs": [2, 2]}, 1),
        ({"units": ["V"]}, 3),
        ({"class_costs": [2, 1]}, 3),
        ({"feature_range": [[0, 2]]}, 3),
    ],
)
def test_a_file_has_the_oldest_version_that_holds_it(known, version, tmp_path):
    p, plain = (Partition([1.0], [0, 1, 2], [0, 1], 0.1, **it) for it in (known, {}))
    save(p, tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text())["version"] == version
    assert load(tmp_path / "m.json") == p and (p == plain) == (version == 1)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"feature_range": [0, 1]}, r"feature_range has shape \(2,\)"),
        ({"feature_range": [[1, 0]]}, "least value first"),
        ({"feature_range": [[0, np.inf]]}, r"feature_range\[0, 1\] is inf"),
        ({"units": "V"}, "units is 'V'"),
        ({"units": ["V", "A"]}, "units has 2 entries"),
        ({"units": [1]}, r"units\[0\] is 1"),
        ({"class_costs": [1, -1]}, r"class_costs\[1\] is -1"),
    ],
)
def test_bad_ones_are_named(known, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Partition([1.0], [0, 1, 2], [0, 1], 0.1, **known)


@pytest.mark.parametrize("model", MODELS)
def test_other_units_are_refused_and_none_pass(model):
    pint, rows = pytest.importorskip("pint"), np.array([[1.0, 0], [3, 0]])
    for X in rows, pint.Quantity(rows, "volt"), [pint.Quantity(row, "V") for row in rows]:
        assert model.predict(X).tolist() == ["lo", "hi"]
    for call in model.predict, model.count:
        with pytest.raises(ValueError, match="'v' in 'mV', but the model was fitted in 'V'"):
            call(pint.Quantity(rows, "mV"))
    with pytest.raises(ValueError, match=r"mixes the units \['V', 'mV'\]"):
        model.predict([pint.Quantity(rows[0], "V"), pint.Quantity(rows[1], "mV")])


def test_spellings_of_a_unit():
    alike = [("(V)", "Volts"), ("µS", "uS"), ("kΩ", "kOhm"), ("millivolt", "[mV]"), ("m / s", "m/sec")]
    assert all(same_unit(*pair) for pair in alike)
    assert not any(same_unit(*pair) for pair in [("mV", "MV"), ("V", "mV"), ("s", "S"), ("mVolt", "Volt")])
