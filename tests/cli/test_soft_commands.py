import numpy as np
import pyarrow.parquet as pq
import pytest

import sepcore

MIXTURE = sepcore.Mixture([[0, 0], [1, 0], [5, 5]], 0.5, ["b", "=a", "b"], feature_names=["x", "y"])
ROWS = "id,y,x\n7,0,0.1\n8,,1\n9,0,0.9\n"
EXPECTED = MIXTURE.predict_proba([[0.1, 0], [0.9, 0]])


@pytest.fixture
def files(run, model, tmp_path):
    sepcore.save(MIXTURE, "mixture.json")
    (tmp_path / "rows.csv").write_text(ROWS)


@pytest.mark.parametrize("labelled", [True, False])
def test_calibrate_saves_what_the_function_gives(run, model, tmp_path, labelled):
    rng = np.random.default_rng(0)
    y = rng.choice(["A", "B"], 300)
    X = rng.normal(size=(300, 2)) + np.where(y == "A", 2.5, 4.5)[:, None]
    lines = [f"{label},{second!r},{first!r}\n" for label, (first, second) in zip(y, X.tolist(), strict=True)]
    (tmp_path / "d.csv").write_text("state,y,x\n" + "".join(lines))
    done = run("calibrate", "m.json", "d.csv", "-o", "out.json", *["--label", "state"][: 2 * labelled])
    assert done.status == 0 and "no row has the class 'C'" in done.err
    m = sepcore.load("out.json")
    assert m == sepcore.calibrate(model, X, y if labelled else None)
    loss = -np.log(m.predict_proba(X)[np.arange(300), (y == "B").astype(int)]).mean()
    assert (f"{loss:.4g} nats" in done.out) == labelled


def test_calibrate_with_points_and_weights(run, tmp_path):
    rule = sepcore.Partition([1.0], [-np.inf, 11, 13, np.inf], ["1", "2", "x"], 0.1, feature_names=["v"])
    sepcore.save(rule, "m.json")
    (tmp_path / "pam.csv").write_text("level,amplitude\n1,-3\n2,-1\nx,1\ny,3\n")
    v = np.round(np.arange(-6, 7) / 10 + np.array([[10], [12], [16]]), 1).ravel()
    y, n = np.repeat(["1", "2", "y"], 13), np.tile(np.round(100 * np.exp(-(np.arange(-6, 7) ** 2) / 12)), 3)
    (tmp_path / "d.csv").write_text("v,level,n\n" + "".join(map("{},{},{}\n".format, v, y, n)))
    options = ["--label", "level", "--points", "pam.csv", "--weights", "n", "-o", "out.json"]
    assert f"{n.sum():,.0f}" in run("calibrate", "m.json", "d.csv", *options).out
    points = {"1": [-3], "2": [-1], "x": [1], "y": [3]}
    assert sepcore.load("out.json") == sepcore.calibrate(rule, v, y, points=points, sample_weight=n)
    assert sepcore.load("out.json").means.ravel() == pytest.approx([10, 12, 14, 16], abs=0.01)


def test_calibrate_refuses_unknown_labels_and_leaves_no_file(run, files, tmp_path):
    done = run("calibrate", "m.json", "rows.csv", "-o", "out.json", "--label", "id", "--skip-missing")
    done.fails_with("rows.csv, line 2, column 'id'", "no class 7")
    assert not (tmp_path / "out.json").exists()


def test_labels_and_probabilities_as_text(run, files):
    assert run("predict", "mixture.json", "rows.csv", "--skip-missing").labels == ["b", "", "'=a"]
    rows = run(
        "predict", "mixture.json", "rows.csv", "--probabilities", "--skip-missing", "--keep", "id"
    ).rows
    assert rows[0] == ["label", "probability_=a", "probability_b", "id"] and rows[2] == ["", "", "", "8"]
    assert np.array_equal(np.array([rows[1][1:3], rows[3][1:3]], float), EXPECTED)
    run("predict", "mixture.json", "rows.csv", "--probabilities").fails_with("line 3")


def test_probabilities_in_binary_files(run, files):
    for name in ("out.parquet", "out.npy"):
        assert (
            run("predict", "mixture.json", "rows.csv", "--probabilities", "--skip-missing", "-o", name).status
            == 0
        )
    assert pq.read_table("out.parquet")["probability_b"].to_pylist() == [EXPECTED[0, 1], None, EXPECTED[1, 1]]
    assert np.array_equal(np.load("out.npy")["probabilities"][::2], EXPECTED)


def test_the_wrong_kind_of_model_is_named(run, files):
    run("predict", "m.json", "rows.csv", "--probabilities").fails_with("sepcore calibrate", status=2)
    run("predict", "mixture.json", "rows.csv", "--outputs").fails_with("holds a mixture", status=2)
    run("predict", "m.json", "rows.csv", "--min-probability", "0.9").fails_with("calibrate", status=2)
    run("calibrate", "mixture.json", "rows.csv", "-o", "out.json").fails_with("holds a mixture")
