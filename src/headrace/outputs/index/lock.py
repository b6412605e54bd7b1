"""Turns at writing, between processes. The kernel frees the locks of a process that dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from headrace.outputs.index.folder import descriptor

_QUEUE = ".headrace-queue.lock"


class WriteLock:
    """A lock on the folder itself, taken on construction.

    Whoever waits for it holds a second lock meanwhile. That tells the holder to give way, and
    keeps it from taking the folder straight back.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with ExitStack() as held:
            self._queue = held.enter_context(descriptor(folder / _QUEUE, os.O_RDWR | os.O_CREAT))
            self.descriptor = held.enter_context(descriptor(folder))
            """A child that inherits it holds the lock too."""
            with _locked(self._queue):
                held.enter_context(_locked(self.descriptor))
            self.release = held.pop_all().close

    def is_awaited(self) -> bool:
        try:
            with _locked(self._queue, fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True

    def is_current(self) -> bool:
        """False once the folder has been deleted or replaced."""
        try:
            return os.path.samestat(os.fstat(self.descriptor), self._folder.stat())
        except FileNotFoundError:
            return False


@contextmanager
def _locked(file: int, flags: int = 0) -> Iterator[None]:
    fcntl.flock(file, fcntl.LOCK_EX | flags)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough while a forked child lives
