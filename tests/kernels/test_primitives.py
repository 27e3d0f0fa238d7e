import os
import subprocess
from pathlib import Path

import pytest

from sepcore._kernels import axis

pytestmark = pytest.mark.skipif(os.name == "nt", reason="a library there cannot leave symbols to its loader")
ROOT = Path(__file__).parents[2]
FLAGS = ["-ffp-contract=off", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'src_c'}"]
CHECKS, SOURCES = ROOT / "tests/kernels/selftest.c", sorted(ROOT.glob("src_c/**/*.c"))


def run_checks(folder, python, command, beside=None):
    library = folder / "selftest.so"
    subprocess.run([*command, *FLAGS, "-O1", "-shared", "-fPIC", CHECKS, "-lm", "-o", library], check=True)
    program = f"""
        import ctypes
        ctypes.CDLL({beside!r}, ctypes.RTLD_GLOBAL)
        raise SystemExit(ctypes.CDLL({str(library)!r}).main())
    """
    done = python(program, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_primitives_that_were_built_keep_their_stated_bounds(tmp_path, python, cc):
    done = run_checks(tmp_path, python, cc, beside=axis.__file__)
    assert done.stdout.splitlines()[:-1] == axis.supported_backends()


def test_the_portable_primitives_keep_them_too(tmp_path, python, cc):
    done = run_checks(tmp_path, python, [*cc, "-DSEPCORE_PORTABLE", *SOURCES])
    assert done.stdout.splitlines()[:-1] == ["baseline"]


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_compiler_has_no_warning(source, cc):
    subprocess.run([*cc, *FLAGS, "-fsyntax-only", source], check=True)
