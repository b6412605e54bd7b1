"""How a file or a folder stood when it was first looked at, and reading just that."""

import fcntl
import os
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from headrace.sources.files.reading import wait_out_tick
from headrace.sources.staging.errors import Changed, Wait
from headrace.store.disk import PIECE, Member

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a FIFO would block
_NETWORKED = ("nfs", "cifs", "smb")


class State(NamedTuple):
    mode: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int

    def survives_in(self, other: "State") -> bool:
        """The same but for what a rename, chmod, a link or a neighbour's deletion alters."""
        same = self.inode == other.inode and stat.S_IFMT(self.mode) == stat.S_IFMT(other.mode)
        return same and (stat.S_ISDIR(self.mode) or self[2:4] == other[2:4])


Snapshot: TypeAlias = dict[str, State]
"""By path below the thing itself, which is "". Empty if it does not exist."""


def _state(status: os.stat_result) -> State:
    return State(
        status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )


def look(path: str) -> Snapshot:
    try:
        found = {"": (top := _state(os.lstat(path)))}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    folders = [""] if stat.S_ISDIR(top.mode) else []
    while folders:
        prefix = folders.pop()
        for name in os.listdir(f"{path}/{prefix}"):
            with suppress(FileNotFoundError):
                state = found[prefix + name] = _state(os.lstat(f"{path}/{prefix}{name}"))
                if stat.S_ISDIR(state.mode):
                    folders.append(f"{prefix}{name}/")
    return found


def alike(then: Snapshot, now: Snapshot) -> bool:
    """Only the content can tell whether they differ in more than mode and links."""
    return then.keys() == now.keys() and all(then[name].survives_in(now[name]) for name in now)


def below(path: str, name: str) -> str:
    return f"{path}/{name}" if name else path


def age(snapshot: Snapshot) -> float:
    """Seconds since anything in it changed."""
    return time.time() - max(state.changed_ns for state in snapshot.values()) / 1e9


def settle(path: str, snapshot: Snapshot) -> None:
    """Make sure that it can be copied whole, and that any later write will show in its state."""
    for name, state in snapshot.items():
        wait_out_tick(state.changed_ns, patient=True)
        if stat.S_ISREG(state.mode):
            if _open_for_writing(below(path, name)):
                raise Wait("it is still open for writing")
        elif not stat.S_ISDIR(state.mode):
            raise Wait(f"{name or os.path.basename(path)} is a link or a special file")


def _open_for_writing(path: str) -> bool:
    """Linux refuses a read lease on such a file. It tells only the file's owner and root."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    descriptor = os.open(path, _READ)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the default signal would kill us
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) and not _networked(os.fstat(descriptor).st_dev)
    finally:
        os.close(descriptor)
    return False


def _networked(device: int) -> bool:
    """Network file systems refuse leases for reasons of their own."""
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    return any(
        mount.split()[2] == number and mount.partition(" - ")[2].startswith(_NETWORKED)
        for mount in mounts
    )


def read(path: str, state: State) -> Iterator[bytes]:
    """The file's bytes. Raises at their end unless all the while it stood as `state` says."""
    try:
        descriptor = os.open(path, _READ)
    except FileNotFoundError:
        raise Changed from None
    try:
        left = state.size
        while left and (piece := os.read(descriptor, min(left, PIECE))):
            left -= len(piece)
            yield piece
        if left or _state(os.fstat(descriptor)) != state:
            raise Changed
    finally:
        os.close(descriptor)


def members(path: str, snapshot: Snapshot, name: str) -> Iterator[Member]:
    """A file under the given name, or what a folder holds."""
    for inner, state in snapshot.items():
        if not stat.S_ISDIR(state.mode):
            pieces = read(below(path, inner), state)
            yield Member(inner or name, state.size, pieces, state.mode, state.modified_ns)
        elif inner:
            yield Member(inner)
    if stat.S_ISDIR(snapshot[""].mode) and look(path) != snapshot:
        raise Changed
