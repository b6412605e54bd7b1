"""Records that programs push. They pass from the inbox into a collection, and on from there."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import groupby, takewhile
from typing import Any

from headrace.ledger import locked
from headrace.model import (
    Checkpoint,
    Context,
    CursorExpired,
    Deletion,
    Document,
    Item,
    Notice,
)
from headrace.model.text import escape, unescape
from headrace.sources.collection import CollectionSource, ref_of, version_of
from headrace.store import editing, pushed
from headrace.store.file import open_store
from headrace.store.inbox import Batch, Inbox
from headrace.store.shelf import Shelf, check_name


class Push(CollectionSource):
    """The inbox is the change feed. By default the collection has the job's name."""

    def __init__(self, collection: str | None = None) -> None:
        if collection is not None:
            check_name(collection)
        super().__init__(collection or "")
        self.collection = collection
        self.reached = 0
        """The inbox's position up to which the last sync read."""
        self.enough: Callable[[int, int], bool] = lambda position, size: False
        """Whether a sync that has come this far, through so many bytes, should end."""
        self.keep_after: int | None = None
        """Batches past this position stay in the inbox even if they have been delivered."""
        self.left_out: dict[str, str] = {}
        """By id, why an update could not be merged."""

    def fingerprint(self) -> object:
        return "push", self.collection

    def open(self, context: Context) -> None:
        self.name, self._dry_run = self.collection or context.job, context.dry_run
        with ExitStack() as stack:
            if not context.dry_run:
                stack.enter_context(locked(context.state, f"collection '{self.name}'"))
            store = open_store(context.state, create=not context.dry_run)
            stack.callback(store.close)
            self._connection = Shelf(store, self.name, revises=False)
            self._inbox = Inbox(store, self.name)
            if not (context.dry_run or self._shelf.exists()):
                self._shelf.create()
            self._closing = stack.pop_all()

    def close(self) -> None:
        self._closing.close()

    def cursor(self) -> tuple[int | None, int]:
        return self._shelf.revision(), self._inbox.applied()

    def changes(self, cursor: Any) -> Iterator[Item]:
        revision, self.reached = cursor
        if revision != self._shelf.revision() or self.reached > self._inbox.applied():
            raise CursorExpired("the collection was changed, or restored, apart from the inbox")
        if not self._dry_run:
            kept = self.reached if self.keep_after is None else self.keep_after
            self._inbox.discard(min(self.reached, kept))
        size = 0
        for batch in self._inbox.batches(self.reached):
            yield from self._take(batch)
            yield Checkpoint((revision, batch.position))
            self.reached, size = batch.position, size + batch.size
            if self.enough(self.reached, size):
                return

    def scan(self, checkpoint: None) -> Iterator[Item]:
        """Pushed deletions are named, so that the sweep does not take them for an accident."""
        self.reached = self._inbox.end()
        for batch in takewhile(lambda b: b.position <= self.reached, self._inbox.batches()):
            for item in self._take(batch):
                if isinstance(item, Deletion | Notice):
                    yield item
        yield from super().scan(None)

    def _take(self, batch: Batch) -> Iterator[Item]:
        docs = [record.document() for record in pushed.decode_all(self._inbox.data(batch))]
        if self._dry_run and not batch.applied:
            yield Notice(f"{len(docs):,} pushed records are waiting to be applied")
            return
        if not batch.applied:
            with self._shelf.database.unhurried():  # the inbox keeps the batch safe meanwhile
                rows = editing.add_new(self._shelf, docs)
                rest = [doc for doc, row in zip(docs, rows, strict=True) if not row]
                damage = editing.apply(self._shelf, rest)
                self._inbox.note_applied(batch)
            for id, error in damage.items():
                self.left_out[id] = "its stored version is damaged; push the whole record"
                yield Notice(f"an update was left out: {error}", problem=True)
            for doc, row in zip(docs, rows, strict=True):
                if row:
                    doc.version = version_of([row])
                    yield [doc] if doc.part else doc
            docs = rest
        yield from self._as_stored(docs)

    def _as_stored(self, docs: list[Document]) -> Iterator[Item]:
        ids = list(dict.fromkeys(escape(doc.id) for doc in docs))
        rows = [row for row in self._shelf.rows(ids) if row.body]
        stored = {id: list(parts) for id, parts in groupby(rows, lambda row: row.id)}
        for id in ids:
            yield ref_of(stored[id]) if id in stored else Deletion(unescape(id))
