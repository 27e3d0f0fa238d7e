"""fit, show and export, and the frame around all the commands."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sepcore
from sepcore._cli import COMMANDS


def three_groups(names=("a", "b", "c"), header="v,kind"):
    return (
        header
        + "\n"
        + "".join(f"{10 * g + i / 10},{name}\n" for g, name in enumerate(names) for i in range(12))
    )


@pytest.fixture
def fit(run):
    """Runs fit on a file with the given content, to m.json."""

    def fit(content, *options, label="kind"):
        Path("data.csv").write_text(content, encoding="utf-8")
        return run("fit", "data.csv", "--label", label, "-o", "m.json", *options)

    return fit


class TestFrame:
    def test_help_loads_no_extra(self, command):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *command[1:], "--help"], capture_output=True
        )
        loaded = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
        assert done.returncode == 0
        assert "sepcore._cli" in loaded
        assert not loaded & {"scipy", "pyarrow", "rich", "matplotlib", "dask", "pandas", "onnx"}

    @pytest.mark.parametrize("name", [module.__name__.rpartition(".")[2] for module in COMMANDS])
    def test_each_help_has_examples(self, run, capsys, name):
        with pytest.raises(SystemExit, match="0"):
            run(name, "--help")
        assert f"sepcore {name}" in capsys.readouterr().out.partition("examples:")[2]

    def test_the_version_names_the_kernels(self, run, capsys):
        with pytest.raises(SystemExit, match="0"):
            run("--version")
        assert capsys.readouterr().out == f"sepcore {sepcore.__version__} (kernels: {sepcore.backend()})\n"

    @pytest.mark.parametrize(
        ("arguments", "phrase"),
        [
            ("", "COMMAND"),
            ("fit d.csv -o m.json", "--label"),
            ("fit d.csv --label a --features a,b -o n.json", "different columns"),
            ("predict m.json d.csv -o out.xlsx", ".parquet"),
            ("predict m.json d.csv -o out.npy --keep a", "--keep"),
            ("predict m.json d.csv --features a", "takes 2"),
            ("predict m.json d.csv --encoding hex", "'hex'"),
            ("predict m.json d.csv --delimiter ab", "'ab'"),
            ("show m.json --label a", "--data"),
            ("show m.json --plot p.txt", ".png"),
            ("show m.json --epsilon nan", "positive"),
            ("export m.json -o m.txt", ".onnx"),
        ],
    )
    def test_bad_usage_is_status_2(self, run, model, arguments, phrase):
        run(*arguments.split()).fails_with(phrase, status=2)

    def test_a_missing_or_wrong_file_is_named(self, run, predict):
        run("predict", "m.json", "nothing.csv").fails_with("nothing.csv: No such file")
        run("predict", "m.json", "nothing\x1b.csv").fails_with("nothing\\x1b.csv: ")
        predict("x,y\n", "-o", "nowhere/out.csv").fails_with("nowhere/out.csv: No such file")
        run("predict", "data.csv", "m.json").fails_with("data.csv", "not a sepcore model")

    def test_a_missing_extra_is_named(self, command, model):
        code = "import sys; sys.modules['pyarrow'] = None; from sepcore._cli import main; sys.exit(main())"
        done = subprocess.run(
            [sys.executable, "-c", code, "predict", "m.json", "-"], capture_output=True, text=True
        )
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert "'cli' extra" in done.stderr


class TestFit:
    def test_the_report_and_the_model(self, fit, run):
        report = fit(three_groups()).out
        for line in (
            "3 (3 cells along 1 projection)",
            "2 layers, 13 parameters",
            "training error: 0%",
            "yes",
        ):
            assert line in report
        assert sepcore.load("m.json").feature_names == ("v",)
        assert run("predict", "m.json", "data.csv").labels == [*"a" * 12, *"b" * 12, *"c" * 12]

    @pytest.mark.parametrize(
        "names",
        [("007", "NA", "x"), ("1", "1.0", "01"), ("-1", "2", "10"), ("-1", "0", "+1"), ("1E1", "2E1", "10")],
    )
    def test_labels_are_kept_as_typed(self, fit, run, names):
        fit(three_groups(names))
        assert run("predict", "m.json", "data.csv").labels[::12] == list(names)
        assert "error: 0% (0 of 36)" in run("show", "m.json", "--data", "data.csv", "--label", "kind").out

    def test_plain_integers_become_integers(self, fit):
        fit(three_groups(("-1", "10", "2")))
        assert sepcore.load("m.json").classes.tolist() == [-1, 2, 10]

    def test_one_spelling_is_one_class_and_near_ones_are_pointed_out(self, fit):
        assert "'A'" in fit(three_groups(("é", "a", "A")) + "0.5, e\u0301 \n").err
        assert sepcore.load("m.json").classes.tolist() == ["A", "a", "é"]

    def test_text_empty_and_unnamed_columns_are_left_out_and_named(self, fit):
        rows = three_groups().splitlines()[1:]
        outcome = fit(
            ",v,kind,note,void\n"
            + "".join(f"{i},{row},{'NA' if i else 'x'},\n" for i, row in enumerate(rows))
        )
        assert sepcore.load("m.json").feature_names == ("v",)
        assert "'note', 'void'" in outcome.err
        assert "no name: column 1" in outcome.err

    @pytest.mark.usefixtures("small_pieces")
    @pytest.mark.parametrize(
        ("content", "phrases"),
        [
            ("v,kind\n" + "1,a\n" * 20_000 + "one,b\n", ["line 20,002, column 'v'", "'one'"]),
            ("v,w,kind\n" + "1,x,a\n" * 20_000 + "2,3,b\n", ["line 2, column 'w'", "--features"]),
            ("v,kind\n1,a\n,b\n", ["line 3, column 'v'", "--skip-missing"]),
            ("v,kind\n1,a\n2,\n,b\n", ["line 3, column 'kind'", "--skip-missing"]),
            ("v,kind\n1,a\ninf,b\n", ["line 3", "infinite"]),
            ("v,kind\n", ["no rows"]),
            ("v,kind\nx,a\n", ["no column of numbers"]),
            ("v,v,kind\n1,2,a\n", ["both called 'v'"]),
            ("v,sort\n1,a\n", ["no column 'kind'", "'sort'"]),
            ("v,kind\n" + "".join(f"1,{i / 7}\n" for i in range(50)), ["labels must be classes"]),
        ],
        ids=lambda value: value[-1] if isinstance(value, list) else "",
    )
    def test_bad_data_leaves_the_old_model(self, fit, content, phrases):
        Path("m.json").write_text("old")
        fit(content).fails_with("data.csv", *phrases)
        assert Path("m.json").read_text() == "old"

    def test_rows_with_gaps_can_be_skipped(self, fit):
        outcome = fit(three_groups() + "NA,d\n5,\n", "--skip-missing")
        assert "skipped 2 rows" in outcome.err
        assert sepcore.load("m.json").classes.tolist() == ["a", "b", "c"]

    def test_weights_count_and_are_no_feature(self, fit):
        outcome = fit("n,v,kind\n30,0,a\n10,0,b\n60,5,b\n", "--weights", "n")
        assert "training error: 10%" in outcome.out
        model = sepcore.load("m.json")
        assert (model.feature_names, model.predict([0, 5]).tolist()) == (("v",), ["a", "b"])
        fit("n,v,kind\n30,0,a\n-1,0,b\n", "--weights", "n").fails_with("line 3, column 'n'", "negative")

    def test_the_order_of_the_columns_does_not_change_the_model(self, fit):
        X, y, _ = sepcore.make_separable(200, shape=3, n_features=3, seed=0)
        frame, models = pd.DataFrame(X, columns=list("abc")).assign(kind=y), []
        for columns in ("abc", "bca"):
            fit(frame[[*columns, "kind"]].to_csv(index=False), "--max-projections", "1")
            models.append(sepcore.load("m.json"))
        assert models[1].feature_names == tuple("bca")
        np.testing.assert_array_equal(models[1].projections, models[0].projections[:, [1, 2, 0]])

    def test_a_file_without_a_header(self, fit, run):
        fit("".join(f"{i // 10},{i + 100 * (i // 10)}\n" for i in range(20)), label="column1")
        assert run("predict", "m.json", "data.csv").labels == [*"0" * 10, *"1" * 10]
        np.save("new.npy", [0, 200])
        assert run("predict", "m.json", "new.npy").labels == ["0", "1"]

    @pytest.mark.parametrize("labels", [[False, True], [1.0, 2.0], pd.Categorical(["u", "v"])], ids=str)
    def test_parquet_labels_keep_their_type(self, run, labels):
        frame = pd.DataFrame({"v": [0, 9], "kind": labels, "day": pd.Timestamp(0)}, index=[7, 3])
        pd.concat([frame] * 10).to_parquet("d.parquet")
        assert run("fit", "d.parquet", "--label", "kind", "-o", "m.json").status == 0
        model = sepcore.load("m.json")
        assert (model.feature_names, repr(model.classes.tolist())) == (("v",), repr(list(labels)))


class TestShow:
    def test_the_rule_in_words(self, run, model):
        lines = [
            " ".join(line.split()) for line in run("show", "m.json", "--epsilon", "0.01").out.splitlines()
        ]
        expected = ["z1 = x + 2*y", "cuts: 10, 2000", "margin: 0.1", "z1 < 10 -> A", "10 <= z1 < 2000 -> B"]
        assert {*expected, "2000 <= z1 -> C", "within epsilon = 0.01: yes"} <= set(lines)
        printed = next(float(line.split()[-1]) for line in lines if line.startswith("certificate"))
        proven = sepcore.build_network(model, 0.01).certify().error_bound
        assert proven <= printed <= proven * 1.001

    def test_cuts_far_from_zero_keep_their_digits(self, run):
        sepcore.save(sepcore.Partition([1.0], [-np.inf, 1.7e9 + 0.5, np.inf], [0, 1], 0.5), "m.json")
        assert "cuts: 1700000000.5\n" in run("show", "m.json").out

    def test_the_error_and_its_bound(self, run, model):
        Path("d.csv").write_text("y,kind,x\n" + "0,A,0\n" * 97 + "0,A,10\n0,B,0\n0,Z,0\n")
        outcome = run("show", "m.json", "--data", "d.csv", "--label", "kind")
        assert "100 rows, 99 in the support" in outcome.out
        assert "error: 3% (3 of 100)" in outcome.out
        bound = float(outcome.out.partition("at most ")[2].partition("%")[0]) / 100
        assert 0.0499 < stats.binom.cdf(3, 100, bound) <= 0.05
        assert "no class 'Z'" in outcome.err

    def test_numeric_classes_match_by_value(self, run):
        sepcore.save(sepcore.Partition([1.0], [0, 1, 2], [0, 1], 0.1), "m.json")
        Path("d.csv").write_text("v,k\n0.5,0.0\n1.5,1.0\n1.5,01\n")
        assert "(0 of 3)" in run("show", "m.json", "--data", "d.csv", "--label", "k").out

    def test_escape_codes_and_markup_are_shown_not_obeyed(self, run):
        partition = sepcore.Partition([1.0], [0, 1, 2], ["\x1b[2J", "[red]$a_$"], 0.1, feature_names=["a\rb"])
        sepcore.save(partition, "m.json")
        out = run("show", "m.json", "--plot", "m.png").out
        assert all(text in out for text in ("->  \\x1b[2J", "->  [red]$a_$", "1 <= a\\rb"))
        assert not {"\x1b", "\r"} & set(out)

    @pytest.mark.parametrize(
        ("shape", "name", "start"),
        [(4, "p.PNG", b"\x89PNG"), ((2, 3), "p.svg", b"<?xml"), ((2, 2, 2), "p.pdf", b"%PDF")],
    )
    def test_a_picture_for_any_number_of_projections(self, run, shape, name, start):
        X, y, partition = sepcore.make_separable(100, shape=shape, n_features=3, seed=0)
        sepcore.save(partition, "m.json")
        np.save("d.npy", np.column_stack([y, X]))
        assert (
            "(0 of 100)" in run("show", "m.json", "--data", "d.npy", "--label", "column1", "--plot", name).out
        )
        assert Path(name).read_bytes().startswith(start)


class TestFitReport:
    OVERLAP = "v,kind\n" + "0,a\n" * 90 + "0,b=x\n" * 10 + "1,b=x\n" * 30

    def test_each_class_has_its_recall_and_the_partition_its_own_size(self, fit):
        lines = [" ".join(line.split()) for line in fit(self.OVERLAP).out.splitlines()]
        assert lines[1:4] == ["class rows training recall", "a 90 100%", "b=x 40 75%"]
        starts = ("training error", "v < 0.", "shape", "network")
        places = [next(at for at, line in enumerate(lines) if line.startswith(start)) for start in starts]
        assert places == sorted(places) and places[-1] == len(lines) - 1
        assert "partition: 1 weight, 1 cut, 2 labels" in lines

    @pytest.mark.parametrize(
        ("costs", "label"), [("balanced", "a"), ("b=x=20", "b=x"), ("a=0.01, b=x=1", "b=x")]
    )
    def test_costs(self, fit, costs, label):
        assert fit(self.OVERLAP, "--class-weight", costs).status == 0
        assert sepcore.load("m.json").predict([0]) == label

    @pytest.mark.parametrize(
        ("costs", "phrase"),
        [("c=2", "names 'c'"), ("a=-1", "'a=-1'"), ("a", "not 'a'"), ("a=1,a=2", "twice")],
    )
    def test_bad_costs_are_named(self, fit, costs, phrase):
        outcome = fit(self.OVERLAP, "--class-weight", costs)
        assert outcome.status and phrase in outcome.err and not Path("m.json").exists()

    def test_a_year_is_warned_of_and_can_be_excluded(self, fit):
        content = "v,year,kind\n" + "".join(f"{i % 7},{2000 + i // 10},{i // 20}\n" for i in range(40))
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            outcome = fit(content)
        assert (
            "column 'year', which looks like a year" in outcome.err and "not needed:     'v'" in outcome.out
        )
        assert fit(content, "--exclude", "year").status == 0
        assert sepcore.load("m.json").feature_names == ("v",)
        assert "'month'" in fit(content, "--exclude", "month").err
