import subprocess
from pathlib import Path

import pytest

from sepcore._kernels.axis import supported_backends

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("portable", [False, True], ids=["native", "portable"])
def test_the_primitives_keep_their_stated_bounds(tmp_path, portable):
    sources = [ROOT / "tests/kernels/selftest.c", *ROOT.glob("src_c/*.c")]
    flags = ["-O2", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'src_c'}"]
    flags += ["-DSEPCORE_PORTABLE"] * portable
    subprocess.run(["cc", *flags, *sources, "-lm", "-o", tmp_path / "selftest"], check=True)
    done = subprocess.run([tmp_path / "selftest"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert done.stdout.splitlines()[:-1] == (["baseline"] if portable else supported_backends())
