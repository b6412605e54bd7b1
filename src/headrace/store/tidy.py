"""Giving back the space of what nothing uses."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from msgspec import DecodeError, msgpack

from headrace.database import Database
from headrace.store import blobs, frozen


def tidy(database: Database) -> None:
    """Call it after deleting, outside any transaction."""
    if blobs.in_doubt(database):
        with database.transaction():
            uses = Counter(name for body in _bodies(database) for name in frozen.blobs_of(body))
            blobs.recount(database, uses)
    if database.value("PRAGMA freelist_count"):
        database.shrink()


def _bodies(database: Database) -> Iterator[bytes]:
    for (body,) in database.stream("SELECT body FROM documents WHERE body NOT NULL"):
        yield body
    for (bodies,) in database.stream("SELECT bodies FROM cache"):
        with suppress(DecodeError):
            yield from msgpack.decode(bodies, type=list[bytes])
