import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings

import sepcore
from sepcore._kernels.axis import supported_backends

# Seeded, so that a failure is the same for everyone. `--hypothesis-profile=deep` searches afresh, and longer.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("deep", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture(params=supported_backends())
def each_backend(request, monkeypatch):
    """Models that the test builds use this kernel set."""
    monkeypatch.setattr(sepcore._kernels.backend, "_ACTIVE", request.param)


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
