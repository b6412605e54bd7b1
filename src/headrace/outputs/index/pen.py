"""Tantivy's writer. Whoever makes a pen must hold the index's lock until it is closed."""

from contextlib import closing
from pathlib import Path

import tantivy
from tantivy import Query

from headrace.outputs.index.changes import Changes
from headrace.outputs.index.schema import SCHEMA, any_key, to_document
from headrace.outputs.index.snapshot import Snapshot, latest

_HEAP_BYTES = 32_000_000
_COMPACTING_HEAP_BYTES = 128_000_000
_SMALL_SEGMENT_BYTES = _COMPACTING_HEAP_BYTES // 4  # well below what a full heap becomes


class Pen:
    def __init__(self, folder: Path, heap: int = _HEAP_BYTES) -> None:
        self._folder = folder
        # Our lock stands in for Tantivy's, which a forked child of the last writer may still hold.
        (folder / ".tantivy-writer.lock").unlink(missing_ok=True)
        index = tantivy.Index(SCHEMA, str(folder))
        index.config_reader("manual")
        self._writer = index.writer(heap, num_threads=1)
        # A commit that was cut short leaves files under names that its repetition needs.
        self._writer.garbage_collect_files()
        # A new writer's first operation is numbered like the last commit, so a merge would treat
        # it as committed. Spend that number on nothing.
        self._writer.delete_documents_by_query(Query.empty_query())

    def commit(self, changes: Changes) -> None:
        add = self._writer.add_document
        self._writer.delete_documents_by_query(any_key([*changes.entries, *changes.access]))
        for entry in changes.entries.values():
            if entry is not None:
                add(to_document(entry))
        if changes.access and (snapshot := latest(self._folder)):
            for entry in map(snapshot.entry, snapshot.matches(any_key(changes.access))):
                add(to_document(entry.with_access(changes.access[entry.key])))
        self._writer.commit()

    def rewrite(self, snapshot: Snapshot, segments: set[int]) -> None:
        """Write again the records of some segments, which Tantivy then drops as empty."""
        for page in snapshot.pages(Query.all_query()):
            addresses = [address for address in page if address.segment_ord in segments]
            keys = [snapshot.entry(address).key for address in addresses]
            self._writer.delete_documents_by_query(any_key(keys))
            for address in addresses:
                self._writer.add_document(to_document(snapshot.entry(address)))
        self._writer.commit()

    def close(self) -> None:
        """Let merges end, and drop whatever is not committed."""
        self._writer.wait_merging_threads()


def compact(snapshot: Snapshot) -> None:
    """Join small segments, and drop what is left of deleted records.

    Tantivy's binding cannot ask for a merge, so those segments are indexed anew.
    """
    segments = dict(enumerate(snapshot.segments))
    worn = {number for number, segment in segments.items() if segment.deletes}
    small = {number for number in segments if snapshot.size(number) < _SMALL_SEGMENT_BYTES}
    if worn or len(small) > 1:
        with closing(Pen(snapshot.folder, _COMPACTING_HEAP_BYTES)) as pen:
            pen.rewrite(snapshot, worn | small)
