"""Writing that treats its target as the shell's `>` does, except that a file appears whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from sepcore._base.interrupts import raise_pending

_MOST_LINKS = 40  # As many as Linux follows.
_COPY_BYTES = 1 << 20
_OWNER_ONLY = 0o600
# Only a write fails in these ways, and it does not say to which file.
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file to write. Its content reaches `path` only if the block ends without an error.

    An existing file must be writable, and keeps its owner, permissions and links. A pipe, a device or a name
    for an open descriptor, such as /dev/stdout, is written to and never replaced.
    """
    name = os.fspath(path)
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(_stream(name)) if is_stream(name) else None
        with naming_errors(name):
            target = os.path.realpath(name)
            exists = stream is not None or _check_writable(name, target)
            try:
                staged, mode = stack.enter_context(_staged(None if stream else target, private=exists))
            except OSError:
                if not exists:
                    raise
                # A file may be writable in a folder that is not.
                staged, mode = stack.enter_context(_staged(None, private=True))
        try:
            yield staged
        except OSError as error:
            if str(error.filename) == str(staged) or (not error.filename and error.errno in _NO_ROOM):
                error.filename = name
            raise
        raise_pending()
        with naming_errors(name):
            if stream:
                _copy(staged, stream)
                return
            with staged.open("r+b") as written:  # Windows syncs only what is open for writing.
                os.fsync(written.fileno())
            if not exists:
                if mode & _OWNER_ONLY != _OWNER_ONLY:
                    staged.chmod(mode)
                os.replace(staged, target)
            elif not _replaced(target, staged):
                with open(os.open(name, os.O_WRONLY | os.O_CREAT, 0o666), "wb", buffering=0) as old:
                    _overwrite(old, staged)


@contextlib.contextmanager
def atomic_file(path: str, rewinds: bool = False) -> Iterator[IO[bytes]]:
    """Like `atomic_path`, but open. A pipe gets the bytes as they come, unless the writer `rewinds`."""
    try:
        if is_stream(path) and not rewinds:
            with _stream(path) as stream:
                yield stream
        else:
            with atomic_path(path) as staged, staged.open("wb") as file:
                yield file
    except OSError as error:  # A failed write, such as to a full disk, does not say which file it was.
        error.filename = error.filename or path
        raise


def descriptor_named(path: str) -> int | None:
    """The descriptor of this process that `path` stands for, as /dev/stdout does for 1."""
    if sys.platform == "win32":  # It has no such names, but the command line writes "-" as this one.
        return 1 if path == "/dev/stdout" else None
    folders = {os.path.realpath(folder) for folder in ("/dev/fd", "/proc/self/fd", "/proc/thread-self/fd")}
    for _ in range(_MOST_LINKS):
        folder, last = os.path.split(path)
        if last.isdecimal() and os.path.realpath(folder) in folders:
            return int(last)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def is_stream(path: str) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor."""
    special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return special or descriptor_named(path) is not None


@contextlib.contextmanager
def _stream(name: str) -> Iterator[IO[bytes]]:
    descriptor = descriptor_named(name)
    # What Python has printed but not yet written comes first.
    if printed := {1: sys.__stdout__, 2: sys.__stderr__}.get(descriptor or 0):
        printed.flush()
    with naming_errors(name):
        # Opening a descriptor's file anew would lose its position, and that it appends.
        stream = open(name if descriptor is None else os.dup(descriptor), "wb")  # noqa: SIM115
    try:
        yield stream
    finally:
        with naming_errors(name):
            stream.close()


def _check_writable(name: str, target: str) -> bool:
    """Whether the file exists. It is opened but not emptied, so that the system says if we may write it."""
    try:
        os.close(os.open(name, os.O_WRONLY))
    except FileNotFoundError:
        # `target` passes through a folder that does not exist, as in "nowhere/../file". The system does not.
        folder, last = os.path.split(name)
        if not last or not os.path.isdir(folder or os.curdir) or os.path.lexists(target):
            raise
        return False
    return True


@contextlib.contextmanager
def _staged(beside: str | None, private: bool) -> Iterator[tuple[Path, int]]:
    """A new, empty file, next to another or among the temporary files, and the mode that the umask gave."""
    if beside is None:
        import tempfile

        beside = os.path.join(tempfile.gettempdir(), "sepcore")
    folder, last = os.path.split(beside)
    staged = Path(folder, f".{last[:40]}.{os.urandom(6).hex()}.tmp")
    try:  # A signal may come as soon as the file exists.
        staged.touch(_OWNER_ONLY if private else 0o666, exist_ok=False)
        mode = stat.S_IMODE(staged.stat().st_mode)
        if mode & _OWNER_ONLY != _OWNER_ONLY:  # The writer has yet to open it.
            staged.chmod(mode | _OWNER_ONLY)
        yield staged, mode
    finally:
        staged.unlink(missing_ok=True)


def _replaced(target: str, staged: Path) -> bool:
    """Rename `staged` over the file `target`, if nothing but the content changes by that."""
    try:
        status = os.stat(target)
        if status.st_nlink != 1 or _attributes(target) != _attributes(staged):
            return False
        if sys.platform == "win32":
            import ctypes

            # Unlike a rename, this keeps the old file's access control list.
            return bool(ctypes.windll.kernel32.ReplaceFileW(target, str(staged), None, 0, None, None))
        os.chown(staged, status.st_uid, status.st_gid)
        staged.chmod(stat.S_IMODE(status.st_mode))
        os.replace(staged, target)
    except OSError:  # The file is another user's, or a mount point, or in a folder that we cannot change.
        staged.chmod(_OWNER_ONLY)
        return False
    return True


def _attributes(file: str | Path) -> dict[str, bytes]:
    """The extended attributes, among which are access control lists."""
    try:
        return {key: os.getxattr(file, key) for key in os.listxattr(file)} if sys.platform == "linux" else {}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}


def _overwrite(old: IO[bytes], staged: Path) -> None:
    """Copy into a file that cannot be replaced, in an order that leaves it either old or new."""
    old_size = old.seek(0, os.SEEK_END)
    try:
        # The part that needs more room goes first, so a full disk is met while the old bytes still stand.
        _copy(staged, old, start=old_size)
    except BaseException:
        old.truncate(old_size)
        raise

    def finish() -> None:
        old.seek(0)
        _copy(staged, old)
        old.truncate()
        os.fsync(old.fileno())

    try:
        finish()
    except (KeyboardInterrupt, SystemExit):  # There is no way back now.
        finish()
        raise


def _copy(source: Path, target: IO[bytes], start: int = 0) -> None:
    with source.open("rb") as file:
        file.seek(start)
        while piece := file.read(_COPY_BYTES):
            while piece:  # An unbuffered write may take only a part.
                piece = piece[target.write(piece) :]


@contextlib.contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Report a failure under the user's name for the file, not under a temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, name) from None
