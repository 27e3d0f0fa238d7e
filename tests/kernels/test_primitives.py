import subprocess
from pathlib import Path

import pytest

from sepcore._kernels import axis

ROOT = Path(__file__).parents[2]
COMPILE = ["cc", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'src_c'}"]
CHECKS, SOURCES = ROOT / "tests/kernels/selftest.c", sorted(ROOT.glob("src_c/**/*.c"))


def test_the_primitives_that_were_built_keep_their_stated_bounds(tmp_path, python):
    library = tmp_path / "selftest.so"
    subprocess.run([*COMPILE, "-O1", "-shared", "-fPIC", CHECKS, "-lm", "-o", library], check=True)
    done = python(
        f"""
        import ctypes
        ctypes.CDLL({axis.__file__!r}, ctypes.RTLD_GLOBAL)
        raise SystemExit(ctypes.CDLL({str(library)!r}).main())
        """,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[:-1] == axis.supported_backends()


def test_the_portable_primitives_keep_them_too(tmp_path):
    program = tmp_path / "selftest"
    subprocess.run(
        [*COMPILE, "-O1", "-DSEPCORE_PORTABLE", CHECKS, *SOURCES, "-lm", "-o", program], check=True
    )
    done = subprocess.run([program], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert done.stdout.splitlines()[:-1] == ["baseline"]


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_compiler_has_no_warning(source):
    subprocess.run([*COMPILE, "-fsyntax-only", source], check=True)
