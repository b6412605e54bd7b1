"""The one writer that a process has for each index."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock, Timer

import tantivy
from tantivy import Document, IndexWriter, Query

from headrace.model import Tokens
from headrace.outputs.index import vector_files
from headrace.outputs.index.folder import (
    has_index,
    make_private,
    read_manifest,
    reporting_faults,
    write_manifest,
)
from headrace.outputs.index.lock import WriteLock
from headrace.outputs.index.schema import SCHEMA, any_keyword, to_entry
from headrace.outputs.index.snapshot import latest

_HEAP_BYTES = 32_000_000
_IDLE_SECONDS = 0.5

_writers: dict[tuple[int, Path], "Writer"] = {}


def writer_for(folder: Path) -> "Writer":
    folder = folder.resolve()
    # A forked child inherits its parent's writers, but not their threads.
    return _writers.setdefault((os.getpid(), folder), Writer(folder))


class Writer:
    """Makes whole commits, one at a time, so no caller's work ever hangs on another's.

    Between commits it keeps Tantivy's writer, whose merges go on in the background, until it has
    been idle for a moment or another process asks.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mutex = RLock()
        self._held: tuple[WriteLock, IndexWriter] | None = None
        self._idle: Timer | None = None

    def commit(self, entries: Mapping[str, Document | None], access: Mapping[str, Tokens]) -> None:
        """Replace or (for None) delete the records of some keys, and set the access of others."""
        with self._turn() as writer:
            writer.delete_documents_by_query(any_keyword("key", [*entries, *access]))
            for entry in entries.values():
                if entry is not None:
                    writer.add_document(entry)
            if access and (snapshot := latest(self._folder)):
                for record in snapshot.records(any_keyword("key", access)):
                    record.access = access[record.key]
                    writer.add_document(to_entry(record))
            writer.commit()

    def set_identity(self, job: str, identity: str) -> None:
        with self._turn():
            manifest = read_manifest(self._folder)
            manifest.identities[job] = identity
            write_manifest(self._folder, manifest)

    def compact(self) -> None:
        """Drop what is left of deleted records. Tantivy's binding cannot ask for a merge."""
        with self._turn() as writer:
            snapshot = latest(self._folder)
            if snapshot and any(segment.deletes for segment in snapshot.segments):
                writer.delete_documents_by_query(Query.all_query())
                for record in snapshot.records(Query.all_query()):
                    writer.add_document(to_entry(record))
                writer.commit()
        self.release()

    def release(self) -> None:
        """Let merges end, drop whatever is not committed, and leave the index to others."""
        with self._mutex:
            if self._idle:
                self._idle.cancel()
            if not self._held:
                return
            (lock, writer), self._held = self._held, None
            try:
                # Both only make searches quicker, and the next writer takes them up again.
                with suppress(ValueError, OSError):
                    writer.wait_merging_threads()
                    if lock.is_current() and (snapshot := latest(self._folder)):
                        vector_files.refresh(snapshot)
            finally:
                lock.release()

    @contextmanager
    def _turn(self) -> Iterator[IndexWriter]:
        with self._mutex, reporting_faults(self._folder, "write"):
            if self._idle:
                self._idle.cancel()
            if self._held and not (self._held[0].is_current() and has_index(self._folder)):
                self.release()
            lock, writer = self._held = self._held or self._acquire()
            try:
                yield writer
            except BaseException:
                self.release()
                raise
            if lock.is_awaited():
                self.release()
            else:
                self._idle = Timer(_IDLE_SECONDS, self.release)
                self._idle.start()

    def _acquire(self) -> tuple[WriteLock, IndexWriter]:
        make_private(self._folder)
        lock = WriteLock(self._folder)
        try:
            return lock, self._open()
        except BaseException:
            lock.release()
            raise

    def _open(self) -> IndexWriter:
        manifest = read_manifest(self._folder)
        if not has_index(self._folder):
            write_manifest(self._folder, manifest)  # first, or old identities would count again
        # Our lock stands in for Tantivy's, which a forked child of the last writer may still hold.
        (self._folder / ".tantivy-writer.lock").unlink(missing_ok=True)
        index = tantivy.Index(SCHEMA, str(self._folder))
        index.config_reader("manual")
        writer = index.writer(_HEAP_BYTES, num_threads=1)
        # A commit that was cut short leaves files under names that its repetition needs.
        writer.garbage_collect_files()
        # A new writer's first operation is numbered like the last commit, so a merge would treat
        # it as committed. Spend that number on nothing.
        writer.delete_documents_by_query(Query.empty_query())
        return writer
