"""A pen in a process of its own, for large commits.

Tantivy's binding gives up the interpreter's lock for each record that it adds. Beside a busy
thread, such as a sync's, it then waits milliseconds to have it back.
"""

import gc
import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from msgspec import msgpack

from headrace.outputs.index.changes import Changes
from headrace.outputs.index.lock import WriteLock
from headrace.outputs.index.pen import Pen

_PROGRAM = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import serve; serve()"
# Else glibc hands each commit's memory back to the kernel, and faults it in again for the next.
_KEEP_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(32 << 20)}
_DONE = b""


class Deputy:
    def __init__(self, folder: Path, lock: WriteLock) -> None:
        self._connection, theirs = Pipe()
        self._answered = True
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, folder, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                # With the lock, it ends its commit before any other begins, even if we die.
                pass_fds=(theirs.fileno(), lock.descriptor),
                env=_KEEP_HEAP | os.environ,
                start_new_session=True,  # Ctrl-C is ours to handle
            )

    def commit(self, changes: Changes) -> None:
        request = msgpack.encode(changes)
        self._answered = False
        try:
            self._connection.send_bytes(request)
            answer = self._connection.recv_bytes()
        except (EOFError, ConnectionError):
            raise OSError(f"its writing process ended with status {self._process.wait()}") from None
        if answer != _DONE:
            raise ValueError(answer.decode())
        self._answered = True

    def close(self) -> None:
        with self._connection:
            try:
                if self._answered:
                    # Hanging up is not enough while a forked child of ours holds the line.
                    self._connection.send_bytes(msgpack.encode(Changes()))
                    self._process.wait()
            finally:
                self._process.kill()
                self._process.wait()


def serve() -> None:
    gc.disable()  # commits make many objects, and no cycles
    folder, connection = Path(sys.argv[1]), Connection(int(sys.argv[2]))
    with suppress(EOFError, OSError):  # the parent is gone
        try:
            pen = Pen(folder)
            while _obey(connection, pen):
                connection.send_bytes(_DONE)
            pen.close()
        except (ValueError, OSError) as error:
            connection.send_bytes((str(error) or repr(error)).encode(errors="replace"))


def _obey(connection: Connection, pen: Pen) -> bool:
    """Make the next commit, unless there is to be none."""
    if changes := msgpack.decode(connection.recv_bytes(), type=Changes):
        pen.commit(changes)
    return bool(changes)
