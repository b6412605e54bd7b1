"""Which rules are still in use."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec import json

from headrace.ledger import Book
from headrace.model import Tokens
from headrace.store.file import open_store


def accesses_in_use(book: Book, state: Path) -> Iterator[Tokens]:
    """All that a job's records may hold, and all that it may have left in a collection."""
    for entry in book.entries():
        yield entry.access or ()
        for delivery in entry.deliveries.values():
            yield from {delivery.access or (), *(sent.access for sent in delivery.records.values())}
    yield from stored_accesses(state)


def stored_accesses(state: Path) -> Iterator[Tokens]:
    with closing(open_store(state, create=False)) as store:
        for (access,) in store.run("SELECT DISTINCT access FROM documents"):
            yield json.decode(access, type=Tokens | None) or ()
