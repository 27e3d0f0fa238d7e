import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_sdist_has_everything_that_a_build_needs(tmp_path):
    copy = tmp_path / "checkout"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "dist", "site", "*.egg-info"))
    command = [sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", tmp_path, copy]
    subprocess.run(command, check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    patterns = [
        "src_c/**/*.[ch]",
        "sepcore/py.typed",
        *(f"sepcore/**/*.{end}" for end in ("py", "pyi", "pyx", "pxd")),
    ]
    needed = {path.relative_to(ROOT).as_posix() for pattern in patterns for path in ROOT.glob(pattern)}
    assert "src_c/decide/primitives.h" in needed and needed <= packed
    assert not [name for name in packed if name.endswith(".so") or name.startswith("build/")]
    assert not (copy / "build").exists()
