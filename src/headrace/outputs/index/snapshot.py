"""One committed state of the index, which stays whole whatever the writer does next."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias, cast

import tantivy
from msgspec import Struct, json
from tantivy import DocAddress, FieldType, Query

from headrace.model import Record
from headrace.outputs.index.changes import Entry
from headrace.outputs.index.folder import TANTIVY_META, read_manifest
from headrace.outputs.index.schema import DOCUMENT_NUMBERS, SCHEMA, to_entry

Ranked: TypeAlias = list[tuple[float, DocAddress]]
"""Scores and the records that have them, best first."""

_PAGE = 20_000


class Segment(Struct):
    """An unchanging run of records, as Tantivy's own list of them describes it."""

    segment_id: str
    max_doc: int
    deletes: object = None


class _Meta(Struct):
    segments: list[Segment]


class _Outdated(Exception):
    """A commit or a merge ended while the index was being opened."""


class Snapshot:
    def __init__(self, folder: Path, meta: bytes) -> None:
        self.folder = folder
        self.searcher = tantivy.Index.open(str(folder)).searcher()
        if (folder / TANTIVY_META).read_bytes() != meta:
            raise _Outdated
        self.segments = json.decode(meta, type=_Meta).segments
        """In the order by which addresses count them."""

    def top(self, query: Query, limit: int) -> Ranked:
        # Tantivy sets memory aside for the whole limit, and panics at zero.
        limit = min(limit, self.searcher.num_docs)
        return self.searcher.search(query, limit, count=False).hits if limit > 0 else []

    def count(self, query: Query) -> int:
        return cast(int, self.searcher.search(query, 1).count)  # type: ignore[attr-defined]

    def matches(self, query: Query) -> list[DocAddress]:
        unscored = Query.const_score_query(query, 0)
        return [address for _, address in self.top(unscored, self.count(query))]

    def numbers(self, field: str, addresses: list[DocAddress]) -> list[int]:
        values = self.searcher.fast_field_values(field, addresses)
        return cast(list[int], [value or 0 for value in values])

    def entry(self, address: DocAddress) -> Entry:
        return to_entry(self.searcher.doc(address))

    def record(self, address: DocAddress) -> Record:
        return self.entry(address).to_record()

    def records(self, query: Query) -> Iterator[Record]:
        for page in self.pages(query):
            yield from map(self.record, page)

    def pages(self, query: Query) -> Iterator[list[DocAddress]]:
        """Every match. Tantivy has no cursor, so ranges of document numbers serve as pages."""
        width = DOCUMENT_NUMBERS // (self.count(query) // _PAGE + 1)
        for low in range(0, DOCUMENT_NUMBERS, width):
            high = min(low + width, DOCUMENT_NUMBERS) - 1
            page = Query.range_query(SCHEMA, "document", FieldType.Integer, low, high)
            yield self.matches(query.and_must_match(page))

    def size(self, segment: int) -> int:
        """The bytes that a segment takes on disk."""
        name = self.segments[segment].segment_id.replace("-", "")
        return sum(path.stat().st_size for path in self.folder.glob(f"{name}.*"))


_remembered = lru_cache(maxsize=4)(Snapshot)


def latest(folder: Path, *, reuse: bool = False) -> Snapshot | None:
    """The last commit, if there is an index. With `reuse`, it stays open for the next call."""
    read_manifest(folder)  # refuses a newer format
    while True:
        try:
            meta = (folder / TANTIVY_META).read_bytes()
            return (_remembered if reuse else Snapshot)(folder, meta)
        except FileNotFoundError:
            return None
        except _Outdated:
            continue
