"""No-calls, and many files in one call."""

import itertools
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import sepcore

FEATURES = {"feature_names": ["x", "idle"], "feature_range": [[1, 3], [0, 1]]}
RULE = sepcore.Partition([1.0, 0], [-np.inf, 2, np.inf], ["neg", "pos"], 0.25, **FEATURES)
# Clear; in the margin; clear; at the end of reach; past it; far below; far in an idle feature; a gap.
ROWS = "x,idle\n1,0\n2.1,0\n3,0\n5,0\n5.1,0\n-1400,0\n1,1e6\nNA,0\n"


@pytest.mark.parametrize("model", [RULE, sepcore.build_network(RULE)], ids=["partition", "network"])
def test_no_calls_keep_their_places_and_are_counted_by_cause(run, model):
    sepcore.save(model, "rule.json")
    Path("d.csv").write_text(ROWS)
    line = ["predict", "rule.json", "d.csv", "--skip-missing"]
    plain = run(*line)
    assert plain.labels == ["neg", "pos", "pos", "pos", "pos", "neg", "neg", ""]
    assert "note: 2 rows far outside the training range" in plain.err
    outcome, expected = run(*line, "--no-call"), ["neg", "", "pos", "pos", "", "", "neg", ""]
    assert outcome.labels == expected
    for count in ("2 rows far outside", "1 row within a margin", "1 row with a missing value"):
        assert count in outcome.err
    run(*line, "--no-call", "-o", "out.npy")
    run(*line, "--no-call", "-o", "out.parquet")
    assert np.load("out.npy").tolist() == expected
    assert pq.read_table("out.parquet")["label"].to_pylist() == [label or None for label in expected]
    shown = run("show", "rule.json", "--data", "d.csv", "--skip-missing").out
    assert "no-calls: 2 far outside the training range, 1 within a margin" in shown


@pytest.mark.parametrize("seed", range(4))
def test_a_margin_is_doubtful_only_beside_another_label(run, seed):
    rng = np.random.default_rng(seed)
    labels, margin = (rng.random((3, 4, 2)) < 0.25).astype(int), np.array([0.1, 0.3, 0.2])
    rule = sepcore.Partition(
        np.eye(3), [[-np.inf, *range(1, k), np.inf] for k in labels.shape], labels, margin
    )
    sepcore.save(rule, "rule.json")
    np.save("d.npy", X := rng.uniform(0, labels.shape, (2000, 3)))
    corners = [rule.predict(X + margin * signs) for signs in itertools.product([-1, 1], repeat=3)]
    is_clear = np.ptp(corners, axis=0) == 0
    assert (is_clear & ~rule.contains(X)).any()
    expected = np.where(is_clear, rule.predict(X).astype(str), "").tolist()
    assert run("predict", "rule.json", "d.npy", "--no-call").labels == expected


def test_unsure_rows_lose_their_label_and_keep_their_probabilities(run):
    mixture = sepcore.Mixture([1, 3], 0.25, [7, 8], feature_range=[[1, 3]])
    sepcore.save(mixture, "mixture.json")
    x = np.array([1, 1.8, 2.3, 3, 1400])
    np.save("d.npy", x)
    line = ["predict", "mixture.json", "d.npy", "--min-probability", "0.9"]
    outcome = run(*line, "--probabilities")
    assert outcome.labels == ["7", "", "8", "8", "8"] and "1 row below the minimum" in outcome.err
    np.testing.assert_array_equal(
        np.array([row[1:] for row in outcome.rows[1:]], float), mixture.predict_proba(x)
    )
    assert run(*line, "--no-call").labels == ["7", "", "8", "8", ""]
    run(*line[:-1], "90").fails_with("at most 1", status=2)


@pytest.fixture
def plates(run, model):
    Path("a.csv").write_text("Plate 1\nwell;x;y;kind\nA1;1,5;2;A\nA2;3;4,25;B\n")
    pd.DataFrame({"kind": ["C"], "Y": [300], "well": [7], "X": [1500.5]}).to_parquet("b.parquet")
    pd.DataFrame({"y": [2.5], "x": [1], "kind": ["A"], "well": ["=A3"]}).to_csv(
        "=c.tsv", sep="\t", index=False
    )
    return ["a.csv", "b.parquet", "=c.tsv"]


def test_files_are_matched_by_name_and_named_in_the_output(run, plates):
    assert run("predict", "m.json", *plates, "--keep", "well").rows == [
        ["label", "well", "file"],
        ["A", "A1", "a.csv"],
        ["B", "A2", "a.csv"],
        ["C", "7", "b.parquet"],
        ["A", "'=A3", "'=c.tsv"],
    ]
    assert run("predict", "m.json", *plates[::-1], "--keep", "well", "-o", "out.parquet").status == 0
    assert pq.read_table("out.parquet")["well"].to_pylist() == ["=A3", "7", "A1", "A2"]
    assert run("predict", "m.json", *plates, "-o", "out.npy").status == 0
    assert np.load("out.npy").tolist() == [
        ("A", "a.csv"),
        ("B", "a.csv"),
        ("C", "b.parquet"),
        ("A", "=c.tsv"),
    ]
    assert "(0 of 4)" in run("show", "m.json", "--data", *plates, "--label", "kind").out


@pytest.mark.parametrize("content", ["x,y,kind\n1,2,A\n1,oops,A\n", "x,z,kind\n1,2,A\n", None])
@pytest.mark.parametrize(
    "line",
    [
        "predict m.json {}",
        "predict m.json {} -o old.csv",
        "fit {} --label kind --exclude well -o old.csv",
        "refit m.json {} -o old.csv",
        "show m.json --data {}",
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(run, plates, line, content):
    Path("old.csv").write_text("old")
    if content:
        Path("bad.csv").write_text(content)
    before = os.listdir()
    outcome = run(*line.format("a.csv b.parquet bad.csv").split())
    outcome.fails_with("bad.csv")
    assert (outcome.out, Path("old.csv").read_text(), os.listdir()) == ("", "old", before)


def test_several_files_give_the_model_of_one(run):
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=90)
    frame = pd.DataFrame({"u": rng.normal(size=90), "v": rng.normal(10 * kind), "kind": kind})
    frame.to_csv("all.csv", index=False)
    frame[:30].to_csv("a.csv", index=False)
    frame[30:60].astype(float)[["kind", "v", "u"]].to_parquet("b.parquet")
    frame[60:].assign(note="late").to_csv("c.csv", sep=";", decimal=",", index=False)
    assert run("fit", "all.csv", "--label", "kind", "-o", "one.json").status == 0
    assert run("fit", "a.csv", "b.parquet", "c.csv", "--label", "kind", "-o", "many.json").status == 0
    assert sepcore.load("many.json") == sepcore.load("one.json")


def test_a_model_without_names_takes_them_from_the_first_file(run):
    sepcore.save(sepcore.Partition([1.0, 0], [0, 5, 10], ["low", "high"], 0.1), "m.json")
    Path("a.csv").write_text("u,v\n1,9\n")
    Path("b.csv").write_text("v,u\n9,1\n")
    assert run("predict", "m.json", "a.csv", "b.csv").labels == ["low", "low"]
