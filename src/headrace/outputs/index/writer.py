"""The one writer that a process has for each index."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock, Timer
from typing import TYPE_CHECKING

from headrace.outputs.index import dictionary, vector_files
from headrace.outputs.index.changes import Changes
from headrace.outputs.index.folder import (
    has_index,
    make_private,
    read_manifest,
    reporting_faults,
    write_manifest,
)
from headrace.outputs.index.lock import WriteLock
from headrace.outputs.index.pen import Pen
from headrace.outputs.index.snapshot import Snapshot, latest

if TYPE_CHECKING:
    from headrace.outputs.index.deputy import Deputy

_IDLE_SECONDS = 0.5
_LARGE_COMMIT = 2500  # so many records repay the start of a process

_writers: dict[tuple[int, Path], "Writer"] = {}


def writer_for(folder: Path) -> "Writer":
    folder = folder.resolve()
    # A forked child inherits its parent's writers, but not their threads.
    return _writers.setdefault((os.getpid(), folder), Writer(folder))


class Writer:
    """Makes whole commits, one at a time, so no caller's work ever hangs on another's.

    Between commits it keeps its pen, whose merges go on in the background, until it has been idle
    for a moment or another process asks.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mutex = RLock()
        self._lock: WriteLock | None = None
        self._pen: Pen | Deputy | None = None
        self._idle: Timer | None = None

    def commit(self, changes: Changes) -> None:
        with self._turn() as lock:
            if len(changes) >= _LARGE_COMMIT:
                from headrace.outputs.index.deputy import Deputy

                if not isinstance(self._pen, Deputy):
                    self._close_pen()
                    self._pen = Deputy(self._folder, lock)
            self._pen = self._pen or Pen(self._folder)
            self._pen.commit(changes)

    def set_identity(self, job: str, identity: str) -> None:
        with self._turn():
            manifest = read_manifest(self._folder)
            manifest.identities[job] = identity
            write_manifest(self._folder, manifest)

    def at_rest(self, task: Callable[[Snapshot], None]) -> None:
        """Run a task on the last commit, once merges have ended and while nobody writes."""
        with self._turn():
            self._close_pen()
            if snapshot := latest(self._folder):
                task(snapshot)
        self.release()

    def release(self) -> None:
        """Let merges end, drop whatever is not committed, and leave the index to others."""
        with self._mutex:
            if self._idle:
                self._idle.cancel()
            if not self._lock:
                return
            lock, self._lock = self._lock, None
            try:
                self._close_pen()
                with suppress(ValueError, OSError):  # searches can do without these files
                    if lock.is_current() and (snapshot := latest(self._folder)):
                        dictionary.drop_outdated(snapshot)
                        vector_files.refresh(snapshot)
            finally:
                lock.release()

    @contextmanager
    def _turn(self) -> Iterator[WriteLock]:
        with self._mutex, reporting_faults(self._folder, "write"):
            if self._idle:
                self._idle.cancel()
            if self._lock and not (self._lock.is_current() and has_index(self._folder)):
                self.release()
            try:
                lock = self._lock or self._acquire()
                yield lock
            except BaseException:
                self.release()
                raise
            if lock.is_awaited():
                self.release()
            else:
                self._idle = Timer(_IDLE_SECONDS, self.release)
                self._idle.start()

    def _acquire(self) -> WriteLock:
        make_private(self._folder)
        self._lock = WriteLock(self._folder)
        manifest = read_manifest(self._folder)
        if not has_index(self._folder):
            write_manifest(self._folder, manifest)  # first, or old identities would count again
            self._pen = Pen(self._folder)  # which creates the index
        return self._lock

    def _close_pen(self) -> None:
        pen, self._pen = self._pen, None
        if pen:
            with suppress(ValueError, OSError):  # the next pen takes up a merge that failed
                pen.close()
