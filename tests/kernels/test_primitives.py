import subprocess
from pathlib import Path

from sepcore._kernels.axis import supported_backends

ROOT = Path(__file__).parents[2]


def test_the_primitives_keep_their_stated_bounds(tmp_path):
    sources = [ROOT / "tests/kernels/selftest.c", *ROOT.glob("src_c/*.c")]
    flags = ["-O2", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'src_c'}"]
    subprocess.run(["cc", *flags, *sources, "-lm", "-o", tmp_path / "selftest"], check=True)
    done = subprocess.run([tmp_path / "selftest"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert done.stdout.splitlines()[:-1] == supported_backends()
