"""Writing a file does what the shell's `>` would, and leaves it either old or new."""

import errno
import os
import tempfile
from pathlib import Path

import pytest

import sepcore
from sepcore._base import atomic
from sepcore._base.atomic import atomic_path

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")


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
        os.seteuid(os.getuid())
        assert not list(Path(folder).glob(".*"))


def become_ordinary_user():
    if os.geteuid() == 0:
        os.seteuid(NOBODY)


def test_a_read_only_file_is_refused_before_the_work(old):
    old.chmod(0o444)
    become_ordinary_user()
    with pytest.raises(PermissionError, match="file'"), atomic_path(old):
        pytest.fail("the block ran")
    assert old.read_text() == "the old"


def test_a_private_file_is_never_readable_by_others(old):
    old.chmod(0o600)
    with atomic_path(old) as staged:
        assert staged.stat().st_mode & 0o777 == 0o600
    assert old.stat().st_mode & 0o777 == 0o600


def test_a_new_file_follows_the_umask(old):
    write(old.with_name("new"))
    assert old.with_name("new").stat().st_mode == old.stat().st_mode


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
