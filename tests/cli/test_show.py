"""What `sepcore show` says of a rule, and of the data that it streams."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import sepcore
from sepcore._jobs import summary
from sepcore._tables.complete_rows import Rows


def section(text, heading):
    """The words of each line under a heading."""
    return [line.split() for line in text.partition(heading)[2].partition("\n\n")[0].splitlines()[1:]]


def show(run, partition, frame=None, *options):
    sepcore.save(partition, "m.json")
    if frame is None:
        return run("show", "m.json")
    frame.to_csv("d.csv", index=False)
    return run("show", "m.json", "--data", "d.csv", *options)


def test_neighbours_with_one_label_share_a_line(run):
    labels = [["a", "a", "b"], ["a", "a", "b"], ["c", "c", "c"]]
    p = sepcore.Partition(
        [[1, 0, 0], [0, 0, 2]], [range(4)] * 2, labels, 0.1, feature_names=["u", "idle", "v"]
    )
    out = show(run, p).out
    assert [" ".join(words) for words in section(out, "labels:")] == [
        "u < 2 and v < 1 -> a",
        "u < 2 and 1 <= v -> b",
        "2 <= u and any v -> c",
    ]
    assert "idle" not in out


@pytest.mark.parametrize("seed", range(5))
def test_the_printed_rule_gives_every_cell_its_label_once(run, seed):
    labels = np.random.default_rng(seed).integers(0, 2, (3, 4, 5))
    weights = [1, -2, 0.5]
    p = sepcore.Partition(np.diag(weights), [range(k + 1) for k in labels.shape], labels, 0.1)
    lines = [" ".join(words).split(" -> ") for words in section(show(run, p).out, "labels:")]
    assert len(lines) < labels.size
    for cell in np.ndindex(labels.shape):
        for offset in (0, 0.5):  # A row on a cut belongs to the cell above it.
            row = {f"x{axis + 1}": (at + offset) / weights[axis] for axis, at in enumerate(cell)}
            met = [label for rule, label in lines if eval(re.sub(r"any x\d", "True", rule), row)]
            assert met == [str(labels[cell])]


def test_the_answer_comes_first_and_the_network_last(run, abc):
    out = show(run, abc, pd.DataFrame({"x": [0.5, 2.5], "y": ["A", "B"]}), "--label", "y").out
    places = [
        out.index(text) for text in ("rows per class", "error: 50%", "->  A", "network:", "certificate")
    ]
    assert places == sorted(places) and places[0] == 0
    assert run("show", "--data", "d.csv", "m.json", "--label", "y").out == out


@pytest.mark.parametrize("kind", ["partition", "network", "mixture"])
def test_a_weight_is_so_many_rows(run, abc, kind):
    mixture = sepcore.Mixture([0.5, 1.5, 2.5], 0.1, ["A", "B", "C"])
    model = {"partition": abc, "network": sepcore.build_network(abc), "mixture": mixture}[kind]
    frame = pd.DataFrame({"x": [0.5, 1.05, 2.5, 1.5, 9], "y": list("AACBA"), "n": [5, 2, 3, 1, 0]})
    weighted = show(run, model, frame, "--label", "y", "--weights", "n").out
    assert "error: 18.18% (2 of 11)" in weighted
    repeated = frame.loc[frame.index.repeat(frame.n), ["x", "y"]]
    assert weighted == show(run, model, repeated, "--label", "y").out
    halved = show(run, model, frame.assign(n=frame.n / 2), "--label", "y", "--weights", "n").out
    assert "error: 18.18% (1 of 5.5)" in halved and "true error" not in halved


def test_a_mixture_in_the_names_of_its_features(run):
    mixture = sepcore.Mixture([[0, 10], [4, 30]], 0.25, ["off", "on"], [3, 1], feature_names=["i", "q"])
    assert section(show(run, mixture).out, "the most probable")[1:] == [
        ["off", "75%", "0", "0.5", "10", "0.5"],
        ["on", "25%", "4", "0.5", "30", "0.5"],
    ]


def test_a_rare_class_that_is_missed_shows(run, monkeypatch):
    monkeypatch.setattr("sepcore._tables.stream.PIECE_BYTES", 5000)
    rng = np.random.default_rng(0)
    y = np.where(rng.random(20_000) < 0.01, "rare", "usual")
    frame = pd.DataFrame(
        {"v": rng.normal(size=len(y)) + 2 * (y == "rare"), "t": 1e9 + np.arange(len(y)), "y": y}
    )
    p = sepcore.Partition([2, -1e-9], [-np.inf, 5, np.inf], ["usual", "rare"], 0.1, feature_names=["v", "t"])
    out = show(run, p, frame, "--label", "y").out
    expected = confusion_matrix(y, p.predict(frame))
    assert section(out, "confusion matrix") == [
        ["rare", "usual"],
        *([name, *(f"{n:,}" for n in row)] for name, row in zip(["rare", "usual"], expected, strict=True)),
    ]
    name, predicted, _, true, recall = section(out, "rows per class")[1]
    assert (name, int(predicted), int(true)) == ("rare", expected[:, 0].sum(), expected[0].sum())
    assert float(recall[:-1]) == pytest.approx(100 * expected[0, 0] / expected[0].sum(), rel=1e-3)
    matters = {name: float(size) for _, name, size in section(out, "how much each feature matters")}
    assert matters == pytest.approx({"v": 2 * frame.v.std(), "t": -1e-9 * frame.t.std()}, rel=5e-3)


def test_rows_per_class_without_labels(run, abc):
    out = show(run, abc, pd.DataFrame({"x": [0.5, 0.6, 2.5, 0.7]})).out
    assert section(out, "rows per class")[1:] == [["A", "3", "75%"], ["B", "0", "0%"], ["C", "1", "25%"]]


@pytest.mark.parametrize("n_classes", [40, 2000])
def test_many_classes_and_a_label_that_the_model_lacks(run, n_classes):
    p = sepcore.Partition([1.0], range(n_classes + 1), range(n_classes), 0.1)
    frame = pd.DataFrame({"x": [0.5, 1.5, 1.5, 1.5, 2.5], "y": [0, 1, 7, 7, -1]})
    outcome = show(run, p, frame, "--label", "y")
    assert "error: 60% (3 of 5)" in outcome.out and "no class -1" in outcome.err
    assert section(outcome.out, "rows per class")[8] == ["7", "0", "0%", "2", "0%"]
    listed = [["7", "1", "2"], ["(other)", "2", "1"]] if n_classes == 40 else []
    assert section(outcome.out, "confusion matrix")[1:] == listed


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("1,A\n,B\n", [], "line 3, column 'x': the value is missing"),
        ("1,A\n2,\n", [], "line 3, column 'y': the value is missing"),
        ("1,A\nten,B\n", ["--skip-missing"], "'ten' is not a number"),
        ("1,\n2,\n", ["--skip-missing"], "the column of labels is empty"),
        (",A\n2,\n", ["--skip-missing"], "every row has a missing value"),
        ("1,B\n,A\n2,\n", ["--skip-missing"], "skipped 2 rows"),
    ],
)
def test_gaps(run, rows, options, message):
    sepcore.save(sepcore.Partition([1.0], [0, 1, 2], ["A", "B"], 0.1, feature_names=["x"]), "m.json")
    Path("d.csv").write_text("x,y\n" + rows)
    outcome = run("show", "m.json", "--data", "d.csv", "--label", "y", *options)
    assert message in outcome.err and outcome.status == ("skipped" not in message)


def test_a_long_file_is_never_held_whole(run, abc):
    sepcore.save(abc, "m.json")
    np.save("d.npy", np.ones(12_000_000, np.int8))
    tracemalloc.start()
    try:
        assert "12,000,000 rows" in run("show", "m.json", "--data", "d.npy").out
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


def test_a_plot_gets_an_even_share_of_too_many_rows(monkeypatch):
    monkeypatch.setattr(summary, "_SAMPLED_ROWS", 4000)
    sample = summary.RandomRows(1)
    for block in np.split(np.arange(100_000), 50):
        sample.add(Rows(block[:, None], -block, None))
    rows, labels, _ = sample.rows()
    assert 1800 < len(rows) <= 4000 and np.array_equal(rows[:, 0], -labels)
    assert np.bincount(rows[:, 0] // 25_000) / len(rows) == pytest.approx([0.25] * 4, abs=0.03)
