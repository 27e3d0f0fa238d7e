"""What the columns of a table mean to the commands: units, counters, booleans and labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sepcore

RNG = np.random.default_rng(0)
KIND = np.repeat([0, 1], 30)
V = (2 * KIND + RNG.uniform(0, 1, 60)).round(3)
FRAME = pd.DataFrame({"v": V, "kind": KIND})


def fit(run, content, *options):
    Path("d.csv").write_bytes((content if isinstance(content, str) else content.to_csv(index=False)).encode())
    return run("fit", "d.csv", "--label", "kind", "-o", "m.json", *options)


def under(unit):
    return FRAME.to_csv(index=False).replace("v,kind", f"v,kind\n{unit},")


def in_cells(unit):
    return FRAME.assign(v=[f"{v} {unit}" for v in V]).to_csv(index=False)


@pytest.mark.parametrize("content", [under("(V)"), under("[V]"), under("V"), in_cells("V")])
def test_a_model_takes_the_units_of_its_file(run, content):
    assert fit(run, content).status == 0
    model = sepcore.load("m.json")
    assert model.units == ("V",) and model.predict(V).tolist() == KIND.tolist()
    for same in (under("Volts"), in_cells("V"), FRAME.to_csv(index=False)):
        Path("new.csv").write_text(same)
        assert run("predict", "m.json", "new.csv").labels == [*map(str, KIND)]


@pytest.mark.parametrize("other", [under("(mV)"), in_cells("mV")], ids=["line", "cells"])
@pytest.mark.parametrize(
    "line",
    [
        "predict m.json new.csv -o out.csv",
        "show m.json --data new.csv",
        "refit m.json new.csv -o out.csv",
        "calibrate m.json new.csv -o out.csv",
        "fit d.csv new.csv --label kind -o out.csv",
        "levels d.csv new.csv --features v -o out.csv",
    ],
)
def test_other_units_are_refused(run, line, other):
    model = sepcore.Partition([1.0], [-np.inf, 1.5, np.inf], [0, 1], 0.1, feature_names=["v"], units=["V"])
    sepcore.save(model, "m.json")
    Path("d.csv").write_text(under("V"))
    Path("new.csv").write_text(other)
    run(*line.split()).fails_with("new.csv", "'mV'", "'V'")
    assert not Path("out.csv").exists()


def test_units_and_ranges_follow_their_columns(run):
    text = FRAME.assign(a=1000 + RNG.normal(size=60)).to_csv(index=False).replace("kind,a", "kind,a\nV,,mA")
    assert fit(run, text).status == 0
    model = sepcore.load("m.json")
    assert (model.feature_names, model.units) == (("v", "a"), ("V", "mA"))
    assert model.feature_range is None or model.feature_range[0, 1] < 4 < model.feature_range[1, 0]


def test_mixed_units_are_refused_and_wells_are_names(run):
    fit(run, in_cells("V") + "900 mV,1\n").fails_with("line 62, column 'v'", "'900 mV'")
    wells = [f"{i // 8 + 1}{'ABCDEFGH'[i % 8]}" for i in range(60)]
    assert "as text or empty: 'well'" in fit(run, FRAME.assign(well=wells)).err


@pytest.mark.parametrize("words", [("False", "True"), ("FALSE", "TRUE")])
def test_true_and_false_are_one_and_zero(run, words):
    assert fit(run, FRAME.assign(v=np.take(words, KIND))).status == 0
    assert sepcore.load("m.json").predict([0, 1]).tolist() == [0, 1]
    assert run("predict", "m.json", "d.csv").labels == [*map(str, KIND)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", np.arange(60)),
        ("time_s", np.arange(60) / 10 + RNG.uniform(0, 0.01, 60)),
        ("Elapsed (s)", np.arange(60) // 4),
        ("timestamp", np.cumsum(RNG.exponential(size=60))),
        ("sampleID", RNG.permutation(60)),
    ],
)
def test_a_counter_is_left_out_unless_it_is_named_or_alone(run, name, values):
    frame = FRAME.assign(**{name: values})
    assert f"counter or a clock: {name!r}" in fit(run, frame).err
    assert sepcore.load("m.json").feature_names == ("v",)
    for content, options in ((frame, ["--features", name]), (frame.drop(columns="v"), [])):
        assert fit(run, content, *options).status == 0
        assert sepcore.load("m.json").feature_names == (name,)


def test_an_even_column_of_another_name_may_be_a_setting(run):
    frame = FRAME.assign(bias=np.linspace(5, -5, 60))
    fit(run, frame).fails_with("'bias'", "--features")
    run("levels", "d.csv", "--exclude", "kind", "-o", "m.json").fails_with("'bias'", "--features")
    assert fit(run, frame, "--exclude", "bias").status == 0
    assert fit(run, FRAME.assign(rise_time=RNG.normal(size=60), w=np.sort(RNG.normal(size=60)))).status == 0
    assert sepcore.load("m.json").feature_names == ("v", "rise_time", "w")


def test_a_counter_with_no_name(run):
    FRAME.to_csv("d.csv", header=False)
    assert "'column1'" in run("fit", "d.csv", "--label", "column3", "-o", "m.json").err
    assert sepcore.load("m.json").feature_names == ("column2",)


def test_the_index_of_a_frame_is_no_feature(run):
    FRAME.set_index(pd.Index(V[::-1], name="depth")).to_parquet("d.parquet")
    assert run("fit", "d.parquet", "--label", "kind", "-o", "m.json").status == 0
    assert sepcore.load("m.json").feature_names == ("v",)


@pytest.mark.usefixtures("small_pieces")
def test_a_column_whose_numbers_start_late(run):
    content = (
        "v,w,kind\n" + "0,,0\n" * 20_000 + "".join(f"{v},{-v},{k}\n" for v, k in zip(V, KIND, strict=True))
    )
    fit(run, content).fails_with("line 2, column 'w'", "--skip-missing")
    assert "skipped 20,000 rows" in fit(run, content, "--skip-missing").err
    assert sepcore.load("m.json").feature_names == ("v", "w")


def test_whole_numbers_are_one_class_however_written(run):
    fit(run, FRAME.assign(kind=[f"{k}{'.0' * (i % 2)}" for i, k in enumerate(KIND)]))
    assert repr(sepcore.load("m.json").classes.tolist()) == "[0, 1]"
    sepcore.save(sepcore.Partition([1.0], [0, 1.5, 3], ["0.0", "1.0"], 0.1, feature_names=["v"]), "m.json")
    assert "(0 of 60)" in run("show", "m.json", "--data", "d.csv", "--label", "kind").out


@pytest.mark.parametrize("slip", ["POS", "pos.", "ｐｏｓ"])
def test_a_slip_of_typing_is_no_class(run, slip):
    labels = np.take(["neg", "pos"], KIND).astype(object)
    labels[np.argsort(V)[[40, 50]]] = slip
    fit(run, FRAME.assign(kind=labels)).fails_with("d.csv, column 'kind'", repr(slip), "one spelling")
    assert not Path("m.json").exists()


def test_na_among_numbers_is_missing(run):
    content = FRAME.to_csv(index=False) + "0.5,NA\n"
    fit(run, content).fails_with("line 62, column 'kind'", "--skip-missing")
    assert "skipped 1 row" in fit(run, content, "--skip-missing").err
    assert sepcore.load("m.json").classes.tolist() == [0, 1]
    show = ["show", "m.json", "--data", "d.csv", "--label", "kind"]
    run(*show).fails_with("line 62, column 'kind'", "--skip-missing")
    assert "(0 of 60)" in run(*show, "--skip-missing").out


def test_labels_that_predict_guarded_are_known_again(run):
    fit(run, FRAME.assign(kind=np.take(["-x", "+x"], KIND)))
    assert run("predict", "m.json", "d.csv", "--keep", "v", "-o", "out.csv").status == 0
    assert "'+x" in Path("out.csv").read_text()
    assert "(0 of 60)" in run("show", "m.json", "--data", "out.csv", "--label", "label").out
    assert run("refit", "m.json", "out.csv", "--label", "label", "-o", "new.json").status == 0


@pytest.mark.parametrize(
    ("names", "rows"),
    [(("column2", "column1"), "0.5,9.5\n9.5,0.5\n"), (("column3", "column2"), "0.5,9.5\n9.5,0.5\n")],
)
def test_numbered_features_keep_their_order(run, names, rows):
    sepcore.save(sepcore.Partition([1.0, 0], [0, 5, 10], ["low", "high"], 0.1, feature_names=names), "m.json")
    Path("d.csv").write_text(rows)
    assert run("predict", "m.json", "d.csv").labels == ["high", "low"]


@pytest.mark.parametrize("preamble", ["Model,DPO4034\n", "Model,DPO4034\nRecord Length,10000\nLabel,\n"])
@pytest.mark.parametrize("units", ["", "s,V\n"])
def test_the_header_is_the_line_nearest_the_numbers(run, preamble, units):
    Path("d.csv").write_text(
        f"{preamble}TIME,CH1\n{units}" + "".join(f"{i}e-6,{v}\n" for i, v in enumerate(V))
    )
    assert run("levels", "d.csv", "--shape", "2", "-o", "m.json").status == 0
    assert sepcore.load("m.json").feature_names == ("CH1",)
