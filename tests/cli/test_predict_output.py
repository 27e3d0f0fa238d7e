"""What predict writes, and what it leaves alone when something goes wrong."""

import contextlib
import datetime
import gzip
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sepcore
from sepcore._jobs.predictions import Predictor
from sepcore._model.base import outputs_of
from sepcore._tables.npy import NpyTable

GAPPY = "id,x,y\n007,1,2\nb,,2\nc,3,4\n"


def test_every_format_holds_the_same_answers(predict, model):
    expected = sepcore.build_network(model, 0.01)([[1, 2], [3, 4]])
    options = ["--outputs", "--epsilon", "0.01", "--skip-missing"]
    rows = predict(GAPPY, *options, "--keep", "id").rows
    assert rows[0] == ["label", "output_A", "output_B", "output_C", "id"]
    assert rows[2] == ["", "", "", "", "b"]
    assert [(row[0], row[4]) for row in rows[1::2]] == [("A", "007"), ("B", "c")]
    np.testing.assert_array_equal(np.array([row[1:4] for row in rows[1::2]], float), expected)

    predict(GAPPY, *options, "--keep", "id", "-o", "out.TSV.gz")
    assert [
        line.split("\t") for line in gzip.decompress(Path("out.TSV.gz").read_bytes()).decode().splitlines()
    ] == rows

    predict(GAPPY, *options, "--keep", "id", "-o", "out.parquet")
    table = pq.read_table("out.parquet").to_pydict()
    assert (table["label"], table["id"]) == (["A", None, "B"], ["007", "b", "c"])
    assert table["output_B"] == [expected[0, 1], None, expected[1, 1]]

    predict(GAPPY, *options, "-o", "out.npy")
    array = np.load("out.npy")
    assert array["label"].tolist() == ["A", "", "B"]
    np.testing.assert_array_equal(array["outputs"], [expected[0], [np.nan] * 3, expected[1]])


@pytest.mark.parametrize(
    "labels",
    [np.array([-1, 5], np.int8), np.array([False, True]), np.array([2.0, 1.0]), np.array(["é", "b"], object)],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(predict, labels):
    sepcore.save(sepcore.Partition([1.0], [0, 1, 2], labels, 0.1), "m.json")
    assert predict("x\n0\n2\n").labels == [*map(str, labels.tolist())]
    predict("x\n0\n2\n", "-o", "out.npy")
    assert np.load("out.npy").tolist() == labels.tolist()
    predict("x\n0\nNA\n2\n", "-o", "out.parquet", "--skip-missing")
    assert not pa.types.is_dictionary(pq.read_schema("out.parquet").types[0])
    first, gap, last = pq.read_table("out.parquet")["label"].to_pylist()
    assert [repr(first), gap, repr(last)] == [repr(labels.item(0)), None, repr(labels.item(1))]


def test_a_network_classifies_with_its_partition_and_keeps_its_codes(predict):
    labels = np.arange(9).reshape(3, 3)
    partition = sepcore.Partition(np.eye(2), [[0, 1, 2, 3]] * 2, labels, 0.1)
    network = sepcore.build_network(partition, codes=labels.reshape(9, 1))
    sepcore.save(network, "m.json")
    assert network.predict([[1.0, 0.5]]) != 3
    assert predict("1,0.5\n", "--outputs").rows == [
        ["label", "output_1"],
        ["3", str(network([[1, 0.5]]).item())],
    ]


def test_kept_columns_keep_their_type_and_name(run, model):
    day = datetime.date(2020, 1, 2)
    pq.write_table(
        pa.table({"x": [1], "y": [2.5], "label": [day], "n": pa.nulls(1, pa.string())}), "d.parquet"
    )
    assert run("predict", "m.json", "d.parquet", "--keep", "label,x,n").rows == [
        ["predicted_label", "label", "x", "n"],
        ["A", "2020-01-02", "1", ""],
    ]
    run("predict", "m.json", "d.parquet", "--keep", "label,x", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == [{"predicted_label": "A", "label": day, "x": 1}]


def test_formulas_stay_text_and_signed_numbers_stay_numbers(predict):
    sepcore.save(sepcore.Partition([1.0], [0, 1, 2], ["=1+1", 'a,"b"'], 0.1, feature_names=["x"]), "m.json")
    outcome = predict("x,@n\n0,+1\n2,@SUM(A1)\n0,-2+3\n0,-2.5\n0,a;=b\n", "--keep", "@n")
    assert outcome.rows == [
        ["label", "'@n"],
        ["'=1+1", "+1"],
        ['a,"b"', "'@SUM(A1)"],
        ["'=1+1", "'-2+3"],
        ["'=1+1", "-2.5"],
        ["'=1+1", "a;=b"],
    ]
    assert '"a;=b"' in outcome.out


@pytest.mark.parametrize("label", ["+1", "-1", "+", "+0.5", "+1e-3", "-inf", "+1 000", "-5%", " -1"])
def test_a_signed_number_is_no_formula(predict, label):
    sepcore.save(sepcore.Partition([1.0], [0, 1], [label], 0.1), "m.json")
    assert predict("x\n0\n").labels == [label]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.npy"])
def test_a_late_error_leaves_the_old_output(predict, name):
    Path(name).write_text("old")
    predict("x,y\n" + "1,2\n" * 30_000 + "1,oops\n", "-o", name).fails_with("line 30,002")
    assert Path(name).read_text() == "old"
    assert sorted(os.listdir()) == ["data.csv", "m.json", name]


@pytest.mark.parametrize(("length", "outputs"), [(3000, False), (1, True)])
def test_long_labels_and_many_outputs_come_in_small_batches(length, outputs, run):
    labels = [f"{number:0{length}}" for number in range(500)]
    partition = sepcore.Partition([1.0], np.arange(501), labels, 0.1)
    np.save("d.npy", np.zeros(20_000))
    predictor = Predictor(
        partition, outputs_of(sepcore.build_network(partition)) if outputs else None, [0], [], False
    )
    sizes = [len(answers.positions) for answers in predictor.answers(NpyTable("d.npy", "d.npy"))]
    assert sum(sizes) == 20_000
    assert max(sizes) * (length + 8 * 500 * outputs) < 10_000_000


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege")
def test_the_input_is_never_the_output(predict):
    predict("x,y\n1,2\n")
    os.symlink("data.csv", "soft.csv")
    os.link("data.csv", "hard.csv")
    os.link("m.json", "model.csv")
    for name in ("data.csv", "./data.csv", "soft.csv", "hard.csv", "model.csv"):
        predict("x,y\n1,2\n", "-o", name).fails_with("overwrite")
    assert Path("data.csv").read_text() == "x,y\n1,2\n"


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals, limits and terminals")
class TestAsAProcess:
    @pytest.fixture
    def start(self, command, model):
        Path("big.csv").write_text("x,y\n" + "1,2\n" * 1_000_000)
        return [*command, "predict", "m.json"]

    def test_standard_input_may_be_any_format(self, start):
        pq.write_table(pa.table({"x": [3], "y": [4]}), "d.parquet")
        for content in (gzip.compress(b"x,y\n3,4\n"), Path("d.parquet").read_bytes()):
            done = subprocess.run([*start, "-"], input=content, capture_output=True)
            assert (done.stdout, done.stderr) == (b"label\nB\n", b"")

    def test_standard_output_may_not_be_the_input(self, start):
        with open("big.csv", "ab") as file:
            done = subprocess.run([*start, "big.csv"], stdout=file, stderr=subprocess.PIPE)
        assert (done.returncode, Path("big.csv").stat().st_size) == (1, 4_000_004)

    def test_a_closed_pipe_ends_quietly(self, start):
        with subprocess.Popen([*start, "big.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"label\n"
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)

    @pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
    def test_a_failed_write_leaves_the_old_output(self, start, name):
        import resource

        Path(name).write_text("old")
        done = subprocess.run(
            [*start, "big.csv", "-o", name],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        )
        assert (done.returncode, done.stderr) == (1, f"sepcore: error: {name}: File too large\n")
        assert Path(name).read_text() == "old"
        assert not list(Path().glob(".*"))

    @pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
    def test_a_signal_leaves_the_old_output(self, start, number):
        number = getattr(signal, number)
        Path("out.csv").write_text("old")
        with subprocess.Popen(
            [*start, "-", "-o", "out.csv"],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A shell starts background jobs with SIGINT ignored, and children inherit that.
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        ) as process:
            process.stdin.write(Path("big.csv").read_bytes())
            process.stdin.flush()
            while process.poll() is None and not any(path.stat().st_size for path in Path().glob(".*.tmp")):
                time.sleep(0.02)
            process.send_signal(number)
            _, err = process.communicate()
        assert process.returncode == 128 + number
        assert b"Traceback" not in err
        assert Path("out.csv").read_text() == "old"
        assert not list(Path().glob(".*"))

    def test_a_terminal_gets_a_bar_and_none_of_the_files_escape_codes(self, start):
        import pty

        def on_terminal(*arguments):
            ours, theirs = pty.openpty()
            environment = os.environ | {"TERM": "xterm", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}
            with subprocess.Popen([*start, *arguments], stdout=theirs, stderr=theirs, env=environment):
                os.close(theirs)
                shown = b""
                with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
                    while piece := terminal.read(4096):
                        shown += piece
            return shown

        assert b"100%" in on_terminal("big.csv", "-o", "out.csv")
        Path("d.csv").write_text("x,y,n\n1,2,\x1b[31mred\n")
        assert on_terminal("d.csv", "--keep", "n") == b"label,n\r\nA,\\x1b[31mred\r\n"
