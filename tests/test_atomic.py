"""Writing a file does what the shell's `>` would, and leaves it either old or new."""

import contextlib
import errno
import importlib
import os
import signal
import tempfile
from pathlib import Path

import pytest

import sepcore
from sepcore._base import atomic
from sepcore._base.atomic import atomic_path
from sepcore._cli._process import cleanup_on_termination

NOBODY = 65534
IS_ROOT = os.name != "nt" and os.geteuid() == 0
as_root = pytest.mark.skipif(not IS_ROOT, reason="only root can act as two users")
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions, links or descriptors")


def write(path, content="new"):
    with atomic_path(path) as staged:
        staged.write_text(content)


@pytest.fixture
def old():
    """A file in a folder that every user may write."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "file")
        path.write_text("the old")
        yield path
        if IS_ROOT:
            os.seteuid(0)
        assert not list(Path(folder).glob(".*"))


def become_ordinary_user():
    if IS_ROOT:
        os.seteuid(NOBODY)


@pytest.mark.not_under_wine("Wine lets root write any file")
def test_a_read_only_file_is_refused_before_the_work(old):
    old.chmod(0o444)
    become_ordinary_user()
    with pytest.raises(PermissionError, match="file'"), atomic_path(old):
        pytest.fail("the block ran")
    assert old.read_text() == "the old"


@posix
def test_a_private_file_is_never_readable_by_others(old):
    old.chmod(0o600)
    with atomic_path(old) as staged:
        assert staged.stat().st_mode & 0o777 == 0o600
    assert old.stat().st_mode & 0o777 == 0o600


@posix
@pytest.mark.parametrize("umask", [0o022, 0o077, 0o277, 0o777])
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(old, umask):
    old.chmod(0o666)
    become_ordinary_user()
    before = os.umask(umask)
    try:
        write(old)
        with atomic_path(old.with_name("new")) as staged:
            write(staged)
    finally:
        os.umask(before)
    new = old.with_name("new").stat()
    assert (new.st_mode & 0o777, new.st_size) == (0o666 & ~umask, 3)
    assert (old.stat().st_mode & 0o777, old.read_text()) == (0o666, "new")


@posix
@pytest.mark.parametrize("name", ["nowhere/../file", "nowhere/../new", "link"])
def test_no_path_leads_through_a_folder_that_does_not_exist(old, name):
    old.with_name("link").symlink_to("nowhere/../file")
    with pytest.raises(FileNotFoundError, match=name):
        write(f"{old.parent}/{name}")
    assert old.read_text() == "the old" and sorted(os.listdir(old.parent)) == ["file", "link"]


@posix
@pytest.mark.parametrize(
    "line",
    [
        "export m.json -o out.onnx",
        "export m.json -o out.h",
        "fit d.csv --label kind -o out.json",
        *(f"predict m.json d.csv -o out.{kind}" for kind in ("csv", "csv.gz", "npy", "parquet")),
        *(f"show m.json --plot out.{kind}" for kind in ("png", "pdf")),
    ],
)
def test_a_full_disk_is_reported_under_the_name_of_the_file(run, model, line):
    import resource

    importlib.import_module("matplotlib.font_manager")  # It may have a cache to write first.
    Path("d.csv").write_text("x,y,kind\n" + "1,2,A\n3,4,B\n" * 9)
    output = Path(line.split()[-1])
    output.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        outcome = run(*line.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    outcome.fails_with(f"error: {output}: File too large")
    assert output.read_text() == "old" and not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
@pytest.mark.parametrize("then", ["carries on", "fails otherwise"])
def test_a_signal_that_a_library_drops_still_ends_the_command(old, number, ending, then):
    before = signal.signal(number, signal.SIG_DFL)
    try:
        with pytest.raises(ending), cleanup_on_termination(), atomic_path(old) as staged:
            staged.write_text("new")
            with contextlib.suppress(ending):
                signal.raise_signal(number)
            if then == "fails otherwise":
                raise ImportError
    finally:
        signal.signal(number, before)
    assert old.read_text() == "the old"
    write(old)


def test_a_signal_just_after_the_temporary_file_appears_leaves_none(old, monkeypatch):
    touch = Path.touch

    def interrupted(path, *arguments, **options):
        touch(path, *arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "touch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(old)
    assert os.listdir(old.parent) == ["file"]


def test_a_second_signal_does_not_cut_the_cleaning_short():
    cleaned = False
    with pytest.raises(SystemExit, match="143"), cleanup_on_termination():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleaned = True
    assert cleaned


@as_root
@pytest.mark.parametrize(
    ("writer", "folder_mode"), [(0, 0o777), *((NOBODY, m) for m in (0o777, 0o1777, 0o755))]
)
def test_another_users_file_stays_theirs(old, writer, folder_mode):
    os.chown(old, 1234, 4321)
    old.chmod(0o666)
    old.parent.chmod(folder_mode)
    os.seteuid(writer)
    write(old)
    status = old.stat()
    assert (old.read_text(), status.st_uid, status.st_gid, status.st_mode & 0o777) == (
        "new",
        1234,
        4321,
        0o666,
    )


@posix
@pytest.mark.parametrize("content", ["", "new", "longer than the old"])
def test_every_link_gets_the_content(old, content):
    os.link(old, old.with_name("hard"))
    old.with_name("soft").symlink_to("hard")
    write(old.with_name("soft"), content)
    assert old.read_text() == content
    assert old.samefile(old.with_name("hard")) and old.with_name("soft").is_symlink()


def test_extended_attributes_stay(old):
    try:
        os.setxattr(old, "user.origin", b"bench 2")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    write(old)
    assert (old.read_text(), os.getxattr(old, "user.origin")) == ("new", b"bench 2")


def test_a_mount_point_is_written_in_place(old, monkeypatch):
    def busy(*paths):
        raise OSError(errno.EBUSY, "busy")

    monkeypatch.setattr(os, "replace", busy)
    write(old)
    assert old.read_text() == "new"


@pytest.mark.parametrize(
    ("failing_copy", "error", "left"),
    [(0, OSError(errno.ENOSPC, "full"), "the old"), (1, KeyboardInterrupt(), "longer than the old")],
)
def test_writing_in_place_leaves_no_mixture(old, monkeypatch, failing_copy, error, left):
    os.link(old, old.with_name("hard"))
    copy, calls = atomic._copy, iter(range(9))

    def cut_short(source, target, start=0):
        if next(calls) == failing_copy:
            target.write(b"??")
            raise error
        copy(source, target, start)

    monkeypatch.setattr(atomic, "_copy", cut_short)
    with pytest.raises(type(error)):
        write(old, "longer than the old")
    assert old.read_text() == left


@pytest.mark.parametrize("name", ["", "new/", "file/", "."])
def test_what_cannot_be_a_file_is_refused(old, name):
    with pytest.raises(OSError):
        write(name and f"{old.parent}/{name}")
    assert os.listdir(old.parent) == ["file"]


@posix
@pytest.mark.parametrize("linked", [False, True])
def test_a_descriptor_is_written_where_it_stands(old, abc, linked):
    with old.open("a") as log:
        name = f"/dev/fd/{log.fileno()}"
        if linked:
            os.symlink(name, name := old.with_name("link"))
        with pytest.raises(ZeroDivisionError), atomic_path(name) as staged:
            staged.write_text("half")
            raise ZeroDivisionError
        sepcore.save(abc, name)
        log.write("the end")
    sepcore.save(abc, old.with_name("model"))
    assert old.read_text() == f"the old{old.with_name('model').read_text()}the end"
