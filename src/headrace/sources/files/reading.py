"""Reading a file so that its bytes and its version belong together."""

import errno
import io
import os
import stat
import time
from typing import IO

from headrace.model import Gone, Retry, Stream
from headrace.sources.files.permissions import acl_attribute

_STREAMED_ABOVE = 8 << 20
_SECOND = 1_000_000_000
_FINE_TICK = 20_000_000  # the kernel stamps files from a clock that moves every 1 to 10 ms
_COARSE_TICK = 2 * _SECOND  # FAT's
COARSE_TICK_SECONDS = _COARSE_TICK / _SECOND
_OVERLAP = "it changed while it was being read"


def version_of(status: os.stat_result, now: int | None = None) -> str | None:
    """None while a further edit could still get the same timestamps.

    The ctime cannot be set, so this also changes when an edit keeps the size and the date.
    """
    changed = status.st_ctime_ns
    age = (now or time.time_ns()) - changed
    if age < _COARSE_TICK and (age < _FINE_TICK or not changed % _SECOND):
        return None
    return _state(status)


def _state(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def size_and_time(path: str, version: object) -> tuple[int, float]:
    """From the version if there is one, which spares a look at the disk."""
    if isinstance(version, str):
        size, nanoseconds, _ = version.split(":", 2)
        return int(size), int(nanoseconds) / _SECOND
    status = os.lstat(path)
    return status.st_size, status.st_mtime


def read(path: str, listed: object) -> tuple[bytes | Stream, os.stat_result, str | None, bytes]:
    """A file's content, status, version and POSIX ACL."""
    descriptor = _open(path)
    try:
        status = os.fstat(descriptor)
        state = _state(status)
        version: str | None = state
        if state != listed:
            _check_place(path, status)
            wait_out_tick(status.st_ctime_ns)
            version = version_of(status)
        acl = acl_attribute(descriptor)
        if status.st_size > _STREAMED_ABOVE:
            return FileStream(path, status.st_size, state), status, version, acl
        content = os.read(descriptor, status.st_size + 1)
        if len(content) != status.st_size:  # some file systems read short, or give no true size
            content += io.FileIO(descriptor, closefd=False).readall()
        if _state(os.fstat(descriptor)) != state:
            raise Retry(_OVERLAP)
        return content, status, version, acl
    finally:
        os.close(descriptor)


def look(path: str, listed: object) -> tuple[os.stat_result, bytes]:
    """A file's status and POSIX ACL, without opening it."""
    acl, status = acl_attribute(path), os.lstat(path)
    if listed not in (None, _state(status)) or not stat.S_ISREG(status.st_mode):
        raise Gone
    return status, acl


def _open(path: str) -> int:
    try:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)  # a FIFO would block
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENXIO):  # it has become a link or a socket
            raise Gone from error
        raise


def _check_place(path: str, status: os.stat_result) -> None:
    """It is not the file that was listed, so it may now be reached through a link."""
    if not stat.S_ISREG(status.st_mode) or os.path.realpath(path) != path:
        raise Gone
    if not os.path.samestat(os.lstat(path), status):
        raise Retry(_OVERLAP)


def wait_out_tick(changed_ns: int, *, patient: bool = False) -> None:
    """A few milliseconds now make the version sound, and spare the next sync a read."""
    tick = _COARSE_TICK if patient and not changed_ns % _SECOND else _FINE_TICK
    remaining = changed_ns + tick - time.time_ns()
    if 0 < remaining <= tick:  # not for a file dated in the future
        time.sleep(remaining / _SECOND)


class FileStream(Stream):
    def __init__(self, path: str, size: int, state: str) -> None:
        self.path, self.size, self.state = path, size, state

    def open(self) -> IO[bytes]:
        return _Unchanged(self)


class _Unchanged(io.BufferedReader):
    """Raises on opening and on closing if the file is no longer the one that was fetched."""

    def __init__(self, stream: FileStream) -> None:
        super().__init__(io.FileIO(_open(stream.path)))
        self._state = stream.state
        if self._changed():
            self.close()

    def close(self) -> None:
        changed = not self.closed and self._changed()
        super().close()
        if changed:
            raise Retry(_OVERLAP)

    def _changed(self) -> bool:
        return _state(os.fstat(self.fileno())) != self._state
