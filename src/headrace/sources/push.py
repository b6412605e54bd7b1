"""Records that programs push. They pass from the inbox into a collection, and on from there."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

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
from headrace.model.errors import describe
from headrace.model.text import escape, unescape
from headrace.sources.collection import CollectionSource, ref_of, version_of
from headrace.store import editing, pushed
from headrace.store.blobs import Damaged
from headrace.store.file import open_store
from headrace.store.inbox import Batch, Inbox
from headrace.store.shelf import Shelf, check_name

_LOAD_BYTES = 5 << 20
_INLINE_BYTES = 1000  # a blob of its own would cost such a text more than it saves
T = TypeVar("T")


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
        self.delivered: int | None = None
        """A server's word that the ledger knows the outcome of all up to here. Batches past it
        stay in the inbox even if they have been delivered."""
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
        revision, position = cursor
        readable = self._inbox.discarded() <= position <= self._inbox.applied()
        if revision != self._shelf.revision() or not readable:
            raise CursorExpired("the collection was changed, or restored, apart from this job")
        # A failed record holds the cursor back, but it is tried again without its batch.
        self.reached = max(position, self.delivered or 0)
        yield Checkpoint((revision, self.reached))
        if not self._dry_run:
            self._inbox.discard(position if self.delivered is None else self.delivered)
        for position, items in _ahead(self._loads(self.reached, self.enough)):
            yield from items
            yield Checkpoint((revision, position))
            self.reached = position

    def scan(self, checkpoint: None) -> Iterator[Item]:
        """Pushed deletions are named, so that the sweep does not take them for an accident."""
        self._inbox.discard(self.delivered or 0)
        self.reached = end = self._inbox.end()
        for position, items in self._loads(0, lambda position, _: position >= end):
            yield from (item for item in items if isinstance(item, Deletion | Notice))
            self.reached = max(position, end)
        yield from super().scan(None)

    def _loads(
        self, after: int, enough: Callable[[int, int], bool]
    ) -> Iterator[tuple[int, list[Item]]]:
        """Several batches at a time: one large write dirties far fewer pages than many small."""
        size = 0
        while batches := self._inbox.load(after, _LOAD_BYTES):
            after, size = batches[-1].position, size + sum(batch.size for batch in batches)
            yield after, list(self._take(batches))
            if enough(after, size):
                return

    def _take(self, batches: list[Batch]) -> Iterator[Item]:
        docs = [r.document() for b in batches for r in pushed.decode_all(self._inbox.data(b))]
        if batches[0].applied:
            yield from self._as_stored(docs)
        elif self._dry_run:
            yield Notice(f"{len(docs):,} pushed records are waiting to be applied")
        else:
            yield from self._apply(docs, batches[-1].position)

    def _apply(self, docs: list[Document], through: int) -> Iterator[Item]:
        docs.sort(key=attrgetter("id"))  # keeps writes to indexes local, and each id's own order
        with self._shelf.database.unhurried():  # the inbox keeps the batches safe meanwhile
            rows = editing.add_new(self._shelf, docs, _INLINE_BYTES)
            rest = [doc for doc, row in zip(docs, rows, strict=True) if not row]
            unmerged = editing.apply(self._shelf, rest, _INLINE_BYTES)
            self._inbox.note_applied(through)
        for id, error in unmerged.items():
            reason = "its stored version is damaged" if type(error) is Damaged else describe(error)
            self.left_out[id] = f"it cannot be merged: {reason}; push the whole record"
            yield Notice(f"an update of '{id}' was left out: {reason}", problem=True)
        for doc, row in zip(docs, rows, strict=True):
            if row:
                doc.version = version_of([row])
                yield [doc] if doc.part else doc
        yield from self._as_stored(rest)

    def _as_stored(self, docs: list[Document]) -> Iterator[Item]:
        ids = list(dict.fromkeys(escape(doc.id) for doc in docs))
        rows = [row for row in self._shelf.rows(ids) if row.body]
        stored = {id: list(parts) for id, parts in groupby(rows, lambda row: row.id)}
        for id in ids:
            yield ref_of(stored[id]) if id in stored else Deletion(unescape(id))


def _ahead(loads: Iterator[T]) -> Iterator[T]:
    """SQLite writes the next load, without the interpreter's lock, while the engine takes this."""
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(next, loads, None)
        while load := following.result():
            following = pool.submit(next, loads, None)
            yield load
