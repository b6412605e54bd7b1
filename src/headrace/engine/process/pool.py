"""A run's worker processes, which it shares evenly with the state folder's other runs."""

import fcntl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from pathlib import Path

from headrace.database import private_folder
from headrace.engine.job import Definition
from headrace.engine.process.sandbox import Sandbox
from headrace.model import Unavailable
from headrace.model.fingerprint import fingerprint

_FULL_SHARES = 2  # so that a run which mostly waits for its source leaves no core idle
_RECOUNT_SECONDS = 1


class Pool:
    """Two runs have all their workers, four have half each, and so on. None has less than one.

    A run counts from when it first needs a worker, by a lock that the system frees if it dies.
    """

    def __init__(self, job: Definition, state: Path) -> None:
        self._job, self._marks = job, state / "locks" / "working"
        self._mark = ExitStack()
        self._home = copy_context()  # of the run's own thread, which may be keeping a worker
        self._idle: list[Sandbox] = []
        self._lent: set[Sandbox] = set()
        self._changed, self._closed = threading.Condition(), False
        self._runs, self._recount_at = 0, 0.0

    @contextmanager
    def lend(self) -> Iterator[Sandbox]:
        with self._changed:
            while not self._closed and len(self._lent) >= self._share():
                self._changed.wait(_RECOUNT_SECONDS)
            if self._closed:
                raise Unavailable("the sync has ended")
            sandbox = self._idle.pop() if self._idle else self._home.run(Sandbox, self._job.limits)
            self._lent.add(sandbox)
        try:
            yield sandbox
        finally:
            with self._changed:
                self._lent.remove(sandbox)
                self._idle.append(sandbox)
                while not self._closed and self._idle and self._size() > self._share():
                    self._idle.pop(0).close()
                self._changed.notify()

    def close(self) -> None:
        with self._changed, self._mark:
            self._closed = True
            for sandbox in [*self._idle, *self._lent]:
                sandbox.close()
            self._changed.notify_all()

    def _size(self) -> int:
        return len(self._idle) + len(self._lent)

    def _share(self) -> int:
        if not self._runs:
            path = private_folder(self._marks) / fingerprint(self._job.name)
            path.touch(0o600)
            fcntl.flock(self._mark.enter_context(path.open("rb")), fcntl.LOCK_SH)
        if self._recount_at <= (now := time.monotonic()):
            self._runs = max(1, sum(map(_is_locked, self._marks.glob("*"))))
            self._recount_at = now + _RECOUNT_SECONDS
        return max(1, self._job.workers * _FULL_SHARES // max(self._runs, _FULL_SHARES))


def _is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
