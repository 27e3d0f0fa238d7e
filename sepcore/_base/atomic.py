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

_MOST_LINKS = 40  # As many as Linux follows.
_COPY_BYTES = 1 << 20


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file to write. Its content reaches `path` only if the block ends without an error.

    An existing file must be writable, and keeps its owner, permissions and links. A pipe, a device or a name
    for an open descriptor, such as /dev/stdout, is written to and never replaced.
    """
    name = os.fspath(path)
    if is_stream(name):
        with _stream(name) as stream, _staged(None, private=True) as staged:
            yield staged
            with _naming_errors(name):
                _copy(staged, stream)
        return
    target = os.path.realpath(name)
    with contextlib.ExitStack() as stack:
        with _naming_errors(name):
            old = stack.enter_context(_existing(name))
            try:
                staged = stack.enter_context(_staged(target, private=old is not None))
            except OSError:
                if old is None:
                    raise
                # A file may be writable in a folder that is not.
                staged = stack.enter_context(_staged(None, private=True))
        yield staged
        with _naming_errors(name):
            with staged.open("rb") as written:
                os.fsync(written.fileno())
            if old is None:
                os.replace(staged, target)
            elif not _replaced(target, old.fileno(), staged):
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
    with _naming_errors(name):
        # Opening a descriptor's file anew would lose its position, and that it appends.
        stream = open(name if descriptor is None else os.dup(descriptor), "wb")  # noqa: SIM115
    try:
        yield stream
    finally:
        with _naming_errors(name):
            stream.close()


def _existing(name: str) -> contextlib.AbstractContextManager[IO[bytes] | None]:
    """The file, opened for writing but not emptied, so that the system decides whether we may."""
    try:
        return open(os.open(name, os.O_WRONLY), "wb", buffering=0)
    except FileNotFoundError:
        if not os.path.basename(name):
            raise
        return contextlib.nullcontext()


@contextlib.contextmanager
def _staged(beside: str | None, private: bool) -> Iterator[Path]:
    """A new, empty file, next to another or else in the folder for temporary files."""
    if beside is None:
        import tempfile

        beside = os.path.join(tempfile.gettempdir(), "sepcore")
    folder, last = os.path.split(beside)
    staged = Path(folder, f".{last[:40]}.{os.urandom(6).hex()}.tmp")
    staged.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        yield staged
    finally:
        staged.unlink(missing_ok=True)


def _replaced(target: str, old: int, staged: Path) -> bool:
    """Rename `staged` over the open file `old`, if nothing but the content changes by that."""
    status = os.fstat(old)
    try:
        if status.st_nlink != 1 or _attributes(old) != _attributes(staged):
            return False
        os.chown(staged, status.st_uid, status.st_gid)
        staged.chmod(stat.S_IMODE(status.st_mode))
        os.replace(staged, target)
    except OSError:  # The file is another user's, or a mount point, or in a folder that we cannot change.
        staged.chmod(0o600)
        return False
    return True


def _attributes(file: int | Path) -> dict[str, bytes]:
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
def _naming_errors(name: str) -> Iterator[None]:
    """Report a failure under the user's name for the file, not under a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
