import os
import subprocess
import sys
import textwrap

import pytest

import sepcore
from sepcore._kernels.axis import supported_backends


@pytest.fixture(params=supported_backends())
def each_backend(request, monkeypatch):
    """Models that the test builds use this kernel set."""
    monkeypatch.setattr(sepcore._backend, "_ACTIVE", request.param)


@pytest.fixture
def abc():
    return sepcore.Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], 0.1)


@pytest.fixture
def python():
    """Runs a program in a fresh interpreter."""

    def run(program, check=True, **environment):
        command = [sys.executable, "-c", textwrap.dedent(program)]
        done = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=200
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run
