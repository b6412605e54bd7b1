"""Writing plain files so that they last, and moving them so that they replace nothing."""

import ctypes
import errno
import fcntl
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct
from xxhash import xxh3_128

from headrace.model import Unavailable

PIECE = 1 << 20
_WRITE_AHEAD = 32  # pieces between requests that the disk catch up
_FEW = 32
_AT_FDCWD, _RENAME_NOREPLACE = -100, 1
_libc = ctypes.CDLL(None, use_errno=True)


class Member(Struct, gc=False):
    """A file to be copied, or without `pieces` a folder. Its pieces can be read once."""

    name: str
    size: int = 0
    pieces: Iterable[bytes] | None = None
    mode: int = 0o666
    modified_ns: int | None = None


class File(Struct, frozen=True, array_like=True, gc=False):
    """What was written. A folder has no checksum."""

    name: str
    size: int = 0
    sha256: str | None = None
    xxh3: str | None = None
    """For reading a new copy back, which it does several times as fast."""


def stays_inside(name: str) -> bool:
    """Whether a relative path names something below the folder that it is joined to."""
    return "\0" not in name and {"", ".", ".."}.isdisjoint(name.split("/"))


def pieces_of(path: str, most: int = PIECE) -> Iterator[bytes]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)  # a FIFO would block
    try:
        while piece := os.read(descriptor, most):
            yield piece
    finally:
        os.close(descriptor)


def checksum(pieces: Iterable[bytes], algorithm: Callable[[], Any] = sha256) -> str:
    digest = algorithm()
    for piece in pieces:
        digest.update(piece)
    return str(digest.hexdigest())


def write_tree(folder: str, members: Iterable[Member]) -> list[File]:
    """Make a new folder of the members. Nothing is durable until `flush`."""
    os.mkdir(folder)
    files = []
    for member in members:
        if not stays_inside(member.name):
            raise ValueError(f"the name {member.name!r} leads out of its folder")
        path = f"{folder}/{member.name}"
        if member.pieces is None:
            os.makedirs(path, exist_ok=True)
            files.append(File(member.name))
            continue
        if "/" in member.name:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        files.append(_write(path, member, member.pieces))
    return sorted(files, key=lambda file: file.name)


def _write(path: str, member: Member, pieces: Iterable[bytes]) -> File:
    digest, quick, size = sha256(), xxh3_128(), 0
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, member.mode & 0o777 | 0o400)
    try:
        for count, piece in enumerate(pieces, 1):
            digest.update(piece)
            quick.update(piece)
            size += len(piece)
            while piece:
                piece = piece[os.write(descriptor, piece) :]
            if count % _WRITE_AHEAD == 0 and hasattr(os, "posix_fadvise"):
                # The disk then writes while we hash, and the check reads the disk, not the cache.
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        if member.modified_ns is not None:
            os.utime(descriptor, ns=(member.modified_ns, member.modified_ns))
    finally:
        os.close(descriptor)
    return File(member.name, size, digest.hexdigest(), quick.hexdigest())


def tree_paths(folder: str, files: Iterable[File]) -> set[str]:
    """All that must be flushed for a new tree to last: its files and the folders above them."""
    paths = {folder, folder.rpartition("/")[0]}
    for file in files:
        name = file.name
        while name:
            paths.add(f"{folder}/{name}")
            name = name.rpartition("/")[0]
    return paths


def flush(paths: Collection[str]) -> None:
    """Return once these files and folders, all on one file system, are on its disk."""
    at_once = len(paths) > _FEW and hasattr(_libc, "syncfs")
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if at_once:
                return _check(_libc.syncfs(descriptor), path)
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return None


def make_folder(path: Path) -> None:
    """With its parents, durably."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        flush([str(path.parent)])


def flaw(folder: str, file: File) -> str | None:
    """`missing` or `different`, unless the file is as it was written."""
    path = f"{folder}/{file.name}"
    if file.sha256 is None:
        return None if os.path.isdir(path) else "missing"
    try:
        return None if checksum(pieces_of(path)) == file.sha256 else "different"
    except (FileNotFoundError, NotADirectoryError):
        return "missing"
    except OSError:  # it cannot be read, or has become a link or a folder
        return "different"


def check_copy(folder: str, files: Iterable[File]) -> None:
    for file in files:
        # Asking for a whole piece would map a MiB of memory for each small file.
        pieces = pieces_of(f"{folder}/{file.name}", min(file.size + 1, PIECE))
        if file.xxh3 and checksum(pieces, xxh3_128) != file.xxh3:
            raise Unavailable(f"the copy of {file.name} reads back wrong; check the disk")


def rename_new(old: str, new: str) -> None:
    """Rename, but raise `FileExistsError` rather than replace anything."""
    if hasattr(_libc, "renameat2"):
        result = _libc.renameat2(
            _AT_FDCWD, os.fsencode(old), _AT_FDCWD, os.fsencode(new), _RENAME_NOREPLACE
        )
        if not result or ctypes.get_errno() not in (errno.EINVAL, errno.ENOSYS):
            return _check(result, new)
    if os.path.lexists(new):  # this file system cannot look and rename in one step
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), new)
    return os.rename(old, new)


def _check(result: int, path: str) -> None:
    if result:
        raise OSError(code := ctypes.get_errno(), os.strerror(code), path)


@contextmanager
def exclusive(folder: str, busy: str | None = None) -> Iterator[None]:
    """Lock a folder. With `busy`, raise that message instead of waiting for it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError:
            raise Unavailable(busy) from None
        yield
    finally:
        os.close(descriptor)
