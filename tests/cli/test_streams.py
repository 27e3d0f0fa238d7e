"""The commands among pipes, redirections and closed streams."""

import io
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from limits import HUNG_SECONDS

import sepcore

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs bash and named pipes")


@pytest.fixture
def shell(command, model):
    """Runs a line of shell in which `sepcore` is the command."""
    Path("d.csv").write_text("x,y,kind\n" + "1,2,A\n3,4,B\n" * 5)

    def shell(line):
        script = f'sepcore() {{ {shlex.join(command)} "$@"; }}; {line}'
        return subprocess.run(["bash", "-c", script], capture_output=True, timeout=HUNG_SECONDS)

    return shell


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_a_model_on_standard_output_is_appended_without_the_report(shell, name):
    Path("log").write_text("before\n")
    done = shell(f"sepcore fit d.csv --label kind -o {name} >> log")
    assert done.returncode == 0 and b"training error" in done.stderr
    before, _, content = Path("log").read_text().partition("\n")
    Path("new.json").write_text(content)
    assert (before, sepcore.load("new.json").classes.tolist()) == ("before", ["A", "B"])
    assert not Path("-").exists()


@pytest.mark.parametrize(
    ("line", "name"),
    [("predict m.json d.csv -o", "o.csv"), ("export m.json -o", "o.onnx"), ("show m.json --plot", "o.png")],
)
def test_standard_output_gets_the_bytes_of_the_file(shell, run, line, name):
    assert run(*line.split(), name).status == 0
    assert shell(f"sepcore {line} -").stdout == Path(name).read_bytes()


@pytest.mark.parametrize("kind", ["npy", "parquet"])
def test_a_binary_format_goes_through_a_named_pipe(shell, kind):
    os.mkfifo(f"pipe.{kind}")
    done = shell(f"cat pipe.{kind} & sepcore predict m.json d.csv -o pipe.{kind}")
    content = io.BytesIO(done.stdout)
    labels = np.load(content).tolist() if kind == "npy" else pq.read_table(content)["label"].to_pylist()
    assert (done.returncode, labels) == (0, ["A", "B"] * 5)


@pytest.mark.parametrize(
    ("line", "status", "out", "err"),
    [
        ("sepcore predict m.json d.csv >&-", 1, "", "sepcore: error: standard output is closed\n"),
        ("sepcore predict m.json - <&-", 1, "", "sepcore: error: standard input is closed\n"),
        ("sepcore predict m.json d.csv -o o.csv <&- >&- 2>&- && head -2 o.csv", 0, "label\nA\n", ""),
        ("sepcore predict m.json d.csv -o o.csv 2</dev/null && head -2 o.csv", 0, "label\nA\n", ""),
        ("sepcore predict m.json nothing.csv 2>&-", 1, "", ""),
    ],
)
def test_a_closed_stream_gives_the_result_or_one_line(shell, line, status, out, err):
    done = shell(line)
    assert (done.returncode, done.stdout.decode(), done.stderr.decode()) == (status, out, err)


def test_a_named_pipe_that_loses_its_reader_is_an_error(shell):
    Path("d.csv").write_text("x,y\n" + "1,2\n" * 300_000)
    done = shell("mkfifo pipe; head -1 pipe & sepcore predict m.json d.csv -o pipe")
    assert (done.returncode, done.stderr) == (1, b"sepcore: error: pipe: Broken pipe\n")


def test_a_bad_kernel_set_is_one_line(shell):
    done = shell("SEPCORE_BACKEND=abacus sepcore --version")
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert done.stderr.startswith(b"sepcore: error: SEPCORE_BACKEND is 'abacus'")
