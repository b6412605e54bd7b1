"""Copies of the vectors, laid out to be scanned: one file for each of Tantivy's segments.

A file holds the size of each record's vector as a 32-bit integer, and then the vectors. Segments
never change, so a file is right or absent, and without it a search reads the records themselves.
"""

from array import array
from collections.abc import Iterator
from pathlib import Path

from tantivy import DocAddress, Query

from headrace.outputs.index.folder import make_private, replace_file
from headrace.outputs.index.snapshot import Snapshot

_FOLDER = "vectors"
_SUFFIX = ".f32"


def path_of(snapshot: Snapshot, segment: int) -> Path:
    return snapshot.folder / _FOLDER / (snapshot.segments[segment].segment_id + _SUFFIX)


def refresh(snapshot: Snapshot) -> None:
    """Write the files that are missing, and delete those whose segments are gone."""
    wanted = {}
    if snapshot.count(Query.exists_query("dimensions")):
        make_private(snapshot.folder / _FOLDER)
        wanted = {path_of(snapshot, segment): segment for segment in range(len(snapshot.segments))}
    present = set((snapshot.folder / _FOLDER).glob("*-*-*-*-*.*"))  # named by UUID; drafts too
    for path in present - wanted.keys():
        path.unlink()
    for path in wanted.keys() - present:
        replace_file(path, _content(snapshot, wanted[path]))


def stored_vector(snapshot: Snapshot, address: DocAddress) -> bytes:
    vector: bytes = snapshot.searcher.doc(address)["vector"][0]
    return vector


def _content(snapshot: Snapshot, segment: int) -> Iterator[bytes]:
    # Deleted records are included: a search on an earlier snapshot still sees them.
    addresses = [DocAddress(segment, doc) for doc in range(snapshot.segments[segment].max_doc)]
    sizes = snapshot.numbers("dimensions", addresses)
    yield array("I", sizes).tobytes()
    for address, size in zip(addresses, sizes, strict=True):
        if size:
            yield stored_vector(snapshot, address)
