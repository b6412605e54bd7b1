"""The documents of a collection."""

from collections.abc import Iterator, Sequence
from typing import Any

from xxhash import xxh3_64, xxh3_64_hexdigest

from headrace.model import Context, Document, Gone, Item, Ref, Retry, Source, Unavailable
from headrace.model.errors import suggest
from headrace.model.text import escape, unescape
from headrace.store.file import open_store
from headrace.store.shelf import Row, Shelf, collections, share_of


class CollectionSource(Source):
    """With `where`, only the documents of which some part has those field values."""

    portable = True
    stored_by: str | None = None
    """Only what this job stored or updated."""

    def __init__(self, name: str, where: dict[str, Any] | None = None) -> None:
        self.name, self.where = name, where
        self._connection: Shelf | None = None

    def fingerprint(self) -> object:
        return "collection", self.name

    def open(self, context: Context) -> None:
        self._state = context.state
        if not self._shelf.exists():
            hint = suggest(self.name, collections(self._shelf.database))
            self.close()
            raise Unavailable(f"there is no collection '{self.name}'; {hint}")

    def close(self) -> None:
        if self._connection:
            self._connection.database.close()
            self._connection = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connection": None}

    def scan(self, checkpoint: None) -> Iterator[Item]:
        for rows in self._shelf.documents(self.where, self.stored_by):
            yield ref_of(rows)

    def fetch(self, ref: Ref) -> list[Document]:
        wanted = share_of(self.stored_by, self._shelf.rows([escape(ref.id)]))
        rows, parts = self._shelf.read(wanted)
        if rows != wanted:
            raise Retry("it changed while it was being read", after=0)
        if not rows:
            raise Gone
        parts[0].version = version_of(rows)
        return parts

    @property
    def _shelf(self) -> Shelf:
        self._connection = self._connection or Shelf(
            open_store(self._state, create=False), self.name
        )
        return self._connection


def ref_of(rows: Sequence[Row]) -> Ref:
    return Ref(unescape(rows[0].id), version_of(rows), access=rows[0].access)


def version_of(rows: Sequence[Row]) -> str:
    """The ref carries the access, unless the parts differ in it."""
    if len(rows) == 1:
        return xxh3_64_hexdigest(rows[0].part.encode() + b"\0" + (rows[0].body or b""))
    mixed, hasher = len({row.access for row in rows}) > 1, xxh3_64()
    for row in rows:
        hasher.update(f"{row.part}\0{mixed and row.access}\0".encode() + (row.body or b""))
    return hasher.hexdigest()
