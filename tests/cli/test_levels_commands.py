"""levels and refit."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sepcore


@pytest.fixture
def readings(run):
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=900)
    table = pd.DataFrame({"v": rng.normal(10 * level, 1), "level": level, "note": "ok"})
    table.to_csv("data.csv", index=False)
    table.assign(v=table.v + 4).to_csv("later.csv", index=False)
    assert run("levels", "data.csv", "--features", "v", "-o", "m.json").status == 0
    return table


def test_levels_reports_and_saves(run, readings):
    readings[["note", "v"]].to_csv("v.csv", index=False)
    status, out, err = run("levels", "v.csv", "-o", "m.json")
    assert status == 0 and "3 (3 cells along 1 projection)" in out and "left out, as text" in err
    table = np.array([line.replace("%", "").split() for line in out.splitlines()[2:5]], float)
    assert out.splitlines()[1].split() == ["label", "rows", "share", "centre", "v", "width", "v"]
    assert table[:, 1].tolist() == np.bincount(readings.level).tolist()
    assert table[:, 3] == pytest.approx(readings.groupby("level").v.median(), abs=0.02)
    assert table[:, 4] == pytest.approx([1, 1, 1], abs=0.2)
    assert "centre v" in run("show", "m.json", "--data", "v.csv").out
    assert (sepcore.load("m.json").predict(readings) == readings.level).all()


@pytest.mark.parametrize("names", ["neg,weak,pos", "neg,pos,pos", "30,20,10"])
def test_levels_take_names_from_the_lowest(run, readings, names):
    line = ["levels", "data.csv", "--features", "v", "--false-alarm", "0.001", "--names"]
    assert run(*line, names, "-o", "m.json").status == 0
    assert run("predict", "m.json", "data.csv").labels == np.take(names.split(","), readings.level).tolist()
    run(*line, "neg,pos", "-o", "new.json").fails_with("2 names", "3 levels")
    assert not Path("new.json").exists()


def test_levels_of_two_features_are_named_in_the_printed_order(run):
    rng = np.random.default_rng(0)
    places = np.array([[100, 500], [120, 506], [94, 520]])
    X = places[level := rng.integers(3, size=900)] + rng.normal(size=(900, 2))
    pd.DataFrame(X, columns=["v", "u"]).to_csv("d.csv", index=False)
    head, *lines = run("levels", "d.csv", "-o", "m.json").out.split("\n\n")[0].splitlines()[1:]
    at = re.split("  +", head.strip()).index("centre v")
    names = [f"at {places[abs(places[:, 0] - float(line.split()[at])).argmin(), 0]}" for line in lines]
    assert run("levels", "d.csv", "--names", ",".join(names), "-o", "m.json").status == 0
    assert run("predict", "m.json", "d.csv").labels == [f"at {v}" for v in places[level, 0]]


def test_a_histogram_with_a_shape(run):
    Path("h.csv").write_text("code,count\n1,50\n2,90\n3,50\n4,20\n")
    status, _, err = run("levels", "h.csv", "--weights", "count", "-o", "m.json")
    assert status == 0 and "give it with --shape" in err
    out = run("levels", "h.csv", "--weights", "count", "--shape", "2", "-o", "m.json").out
    assert [line.split()[1] for line in out.splitlines()[2:4]] == ["140", "70"]
    status, _, err = run("levels", "h.csv", "--features", "code", "--shape", "5", "-o", "new.json")
    assert status == 1 and "only 4 distinct values" in err and not Path("new.json").exists()
    assert run("levels", "h.csv", "--shape", "2,x", "-o", "m.json").status == 2


@pytest.mark.parametrize("options", [(), ("--label", "level"), ("--keep-projections",)])
def test_refit(run, readings, options):
    status, out, _ = run("refit", "m.json", "later.csv", "-o", "new.json", *options)
    assert status == 0 and ("errors:         0, from" in out) == ("--label" in options)
    assert (sepcore.load("new.json").predict(readings.v + 4) == readings.level).all()


def test_a_network_stays_one(run, readings):
    sepcore.save(sepcore.build_network(sepcore.load("m.json"), 0.01), "net.json")
    assert run("refit", "net.json", "later.csv", "-o", "new.json").status == 0
    new = sepcore.load("new.json")
    assert new.epsilon == 0.01 and (new.predict(readings.v + 4) == readings.level).all()


def test_a_mixture_follows_a_histogram(run, readings):
    mixture = sepcore.Mixture([0, 10, 20], 1.0, [0, 1, 2], feature_names=["v"])
    sepcore.save(mixture, "mixture.json")
    counts = (readings.v + 2).round(1).value_counts().rename("n")
    counts.to_csv("h.csv")
    outcome = run("refit", "mixture.json", "h.csv", "--weights", "n", "-o", "new.json")
    assert "rows:           900" in outcome.out and "3 Gaussians" in outcome.out
    assert sepcore.load("new.json").means.ravel() == pytest.approx([2, 12, 22], abs=0.2)


def test_refit_says_what_it_cannot_do(run, readings):
    readings.assign(v=np.linspace(-3, 23, len(readings)), level=7).to_csv("odd.csv", index=False)
    run("refit", "m.json", "odd.csv", "-o", "new.json").fails_with("lost the levels")
    assert not Path("new.json").exists()
    status, _, err = run("refit", "m.json", "odd.csv", "--label", "level", "-o", "other.json")
    assert status == 1 and "the model has no class 7" in err and not Path("other.json").exists()
    assert "would overwrite" in run("refit", "m.json", "later.csv", "-o", "m.json").err


def test_fit_with_points_decides_classes_that_it_has_not_seen(run):
    Path("pam.csv").write_text("symbol,amplitude\na,-3\nb,-1\nc,1\nd,3\n")
    Path("pilots.csv").write_text("v,symbol\n9.9,a\n10.1,a\n14.0,c\n14.1,c\n")
    line = ["fit", "pilots.csv", "--label", "symbol", "--points", "pam.csv", "-o"]
    assert run(*line, "m.json").status == 0
    assert sepcore.load("m.json").predict([10, 12, 14, 16]).tolist() == ["a", "b", "c", "d"]
    Path("pam.csv").write_text("a,-3\nb,-1\nd,3\n")
    run(*line, "new.json").fails_with("pilots.csv, line 4", "pam.csv has no point for 'c'")
    Path("pam.csv").write_text("x,label\n-3,a\n1,c\n3,c\n")
    run(*line, "new.json").fails_with("pam.csv", "several points for 'c'")
    run(*line, "pam.csv").fails_with("overwrite")
    assert not Path("new.json").exists()


def test_fit_without_points_says_that_40_pilots_are_too_few_for_16_symbols(run):
    rng = np.random.default_rng(0)
    sent = rng.integers(16, size=40)
    table = np.column_stack([np.column_stack(divmod(sent, 4)) + rng.normal(0, 0.1, (40, 2)), sent])
    np.savetxt("pilots.csv", table, "%g", ",", header="i,q,symbol", comments="")
    status, out, err = run("fit", "pilots.csv", "--label", "symbol", "-o", "m.json")
    assert status == 0 and "too few rows: 40 for" in err and "by cross-validation" in out
