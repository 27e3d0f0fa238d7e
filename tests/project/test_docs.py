"""The code in the README and the manual runs, and the reference lists every public name."""

import re
import shlex
from pathlib import Path

import pytest

import sepcore
from sepcore._cli import _parser

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    """Each fenced block, after blank lines that keep its line numbers those of the page."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```(?:{language})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        try:
            exec(compile(code, page, "exec"), namespace)
        except ImportError as error:
            if error.name != "torch":
                raise


def test_the_commands_and_make_targets_exist():
    lines = [
        line for page in PAGES for block in blocks(page, "sh|console|bash") for line in block.splitlines()
    ]
    commands = [part.strip("$ ") for line in lines for part in re.split(r"[|>]", line)]
    ours = [shlex.split(command, comments=True)[1:] for command in commands if command.startswith("sepcore ")]
    assert len(ours) > 5
    for arguments in ours:
        assert arguments[-1] in ("--help", "--version") or _parser().parse_args(arguments).run
    mentioned = {
        name
        for page in PAGES
        for name in re.findall(r"(?:^|`)make ([a-z][\w-]+)", page.read_text("utf-8"), re.M)
    }
    assert (
        {"demo", "test"} <= mentioned <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))
    )


def test_the_model_files_in_the_manual_load(tmp_path):
    def loaded(text):
        (tmp_path / "model.json").write_text(text)
        return sepcore.load(tmp_path / "model.json")

    net, mixture = map(loaded, blocks(ROOT / "docs/model-files.md", "json"))
    assert net.predict([0, 5]).tolist() == mixture.predict([0, 5]).tolist() == ["low", "high"]
    assert net.scale == pytest.approx(sepcore.build_network(net.partition).scale)


def test_the_reference_lists_exactly_the_public_names():
    documented = set(re.findall(r"^::: sepcore\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE))
    public = {name for name in dir(sepcore) if not name.startswith("_")}
    package = Path(sepcore.__file__).parent
    modules = {path.stem for path in package.iterdir() if re.fullmatch(r"[a-z]+(\.py)?", path.name)}
    assert documented == public | modules
