"""Shared fixtures. This file imports none of the extras, since the core is also tested without them."""

import csv
import ctypes
import io
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from limits import HUNG_SECONDS

import sepcore
from sepcore._cli import main
from sepcore._kernels.axis import supported_backends

# Seeded, so that a failure is the same for everyone. `--hypothesis-profile=deep` searches afresh, and longer.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("deep", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")

UNDER_WINE = os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("not_under_wine") if UNDER_WINE else ():
        pytest.skip(mark.args[0])
    if UNDER_WINE and ("client" in item.fixturenames or item.path.name == "test_cluster.py"):
        pytest.skip("Dask's scheduler waits for Windows' coarse clock to tick, which Wine's never does")


@pytest.fixture(params=supported_backends())
def each_backend(request, monkeypatch):
    """Models that the test builds use this kernel set."""
    monkeypatch.setattr(sepcore._kernels.backend, "_ACTIVE", request.param)


@pytest.fixture(scope="session")
def cc():
    """The command that compiles C for the system that the tests run on."""
    command = shlex.split(os.environ.get("CC", "cc"))
    if not shutil.which(command[0]):
        pytest.skip("there is no C compiler")
    return command


@pytest.fixture
def abc():
    return sepcore.Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], 0.1)


@pytest.fixture
def python():
    """Runs a program in a fresh interpreter."""

    def run(program, check=True, **environment):
        command = [sys.executable, "-c", textwrap.dedent(program)]
        done = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=HUNG_SECONDS
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.reader(io.StringIO(self.out, newline="")))

    @property
    def labels(self):
        return [row[0] for row in self.rows[1:]]

    def fails_with(self, *phrases, status=1):
        assert self.status == status, self
        last = self.err.splitlines()[-1]
        assert last.startswith("sepcore: error: ")
        assert all(phrase in last for phrase in phrases), last


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def command(run, monkeypatch):
    """The start of the argument list that runs sepcore in a process of its own."""
    home = str(Path(sepcore.__file__).parents[1])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([home, os.environ.get("PYTHONPATH", home)]))
    return [sys.executable, "-m", "sepcore"]


@pytest.fixture
def model(run):
    """m.json: A where x + 2y < 10, B up to 2000, C beyond."""
    partition = sepcore.Partition(
        [1.0, 2.0], [-np.inf, 10, 2000, np.inf], ["A", "B", "C"], 0.1, feature_names=["x", "y"]
    )
    sepcore.save(partition, "m.json")
    return partition


@pytest.fixture
def predict(run, model):
    """Runs predict with m.json on a file with the given content."""

    def predict(content, *options, name="data.csv"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("predict", "m.json", name, *options)

    return predict


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a file of a hundred kilobytes arrive in many chunks, cut at odd places."""
    monkeypatch.setattr("sepcore._tables.stream.PIECE_BYTES", 1021)
