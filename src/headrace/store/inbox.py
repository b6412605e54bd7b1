"""Batches of pushed records, kept in order from their arrival until the outputs have them."""

from collections.abc import Iterator

from msgspec import Struct, msgpack

from headrace.database import Database

_RECORD_COST = 100  # or a load of tiny records would fill the memory
_DISCARDED = 0  # no batch has this number


class Batch(Struct, frozen=True):
    position: int
    ingest: str
    """Who sent it, or committed it."""
    records: int
    size: int
    applied: bool
    """It is in the collection."""


class Inbox:
    """One collection's queue. Positions only rise."""

    def __init__(self, database: Database, collection: str) -> None:
        self.database, self.collection = database, collection

    def add(self, ingest: str, data: bytes, records: int) -> None:
        with self.database.transaction():
            self.database.run(
                "INSERT INTO inbox VALUES (NULL, ?, ?, ?, ?, ?, FALSE)",
                *(self.collection, self.keep(data), ingest, records, len(data)),
            )

    def keep(self, data: bytes) -> int:
        """Store a batch outside the queue, so that a commit need not copy it."""
        number: int = self.database.value(
            "INSERT INTO batches VALUES (NULL, ?) RETURNING number", data
        )
        return number

    def end(self) -> int:
        """No batch, past or present, has a higher position."""
        return self.database.value("SELECT seq FROM sqlite_sequence WHERE name = 'inbox'") or 0

    def batches(self, after: int = 0) -> Iterator[Batch]:
        """Those that arrive meanwhile too."""
        sql = (
            "SELECT position, ingest, records, size, applied FROM inbox "
            "WHERE collection = ? AND position > ? ORDER BY position LIMIT 8"
        )
        while rows := self.database.run(sql, self.collection, after):
            after = rows[-1][0]
            yield from (Batch(*row) for row in rows)

    def load(self, after: int, size: int) -> list[Batch]:
        """The next batches, up to about this size. Either all are applied or none."""
        load: list[Batch] = []
        for batch in self.batches(after):
            if size <= 0 or (load and batch.applied != load[0].applied):
                break
            load.append(batch)
            size -= batch.size + _RECORD_COST * batch.records
        return load

    def data(self, batch: Batch) -> bytes:
        """A list of records in MessagePack, which is empty if the batch has been discarded."""
        sql = "SELECT data FROM inbox JOIN batches ON number = batch WHERE position = ?"
        return self.database.value(sql, batch.position) or msgpack.encode([])

    def note_applied(self, through: int) -> None:
        sql = "UPDATE inbox SET applied = 1 WHERE collection = ? AND NOT applied AND position <= ?"
        self.database.run(sql, self.collection, through)

    def waiting(self, ingest: str) -> int:
        """How many of an ingest's records are not yet in the collection."""
        return self._unapplied("total(records)", "ingest = ?", ingest)

    def backlog(self) -> int:
        """How many bytes are not yet in the collection."""
        return self._unapplied("total(size)")

    def applied(self) -> int:
        """The position up to which all is in the collection."""
        with self.database.snapshot():
            return (self._unapplied("min(position)") or self.end() + 1) - 1

    def discarded(self) -> int:
        """The position of the last batch that can no longer be read."""
        sql = "SELECT position FROM inbox WHERE collection = ? AND batch = ?"
        return self.database.value(sql, self.collection, _DISCARDED) or 0

    def discard(self, through: int) -> None:
        """The last of them leaves an empty entry behind, for `discarded`."""
        sql = "SELECT max(position) FROM inbox WHERE collection = ? AND position <= ? AND applied"
        if (last := self.database.value(sql, self.collection, through) or 0) > self.discarded():
            with self.database.unhurried():
                self.delete(last)
                sql = "INSERT INTO inbox VALUES (?, ?, ?, '', 0, 0, TRUE)"
                self.database.run(sql, last, self.collection, _DISCARDED)

    def delete(self, through: int) -> None:
        """Applied or not. Call it within a transaction."""
        chosen = "FROM inbox WHERE collection = ? AND position <= ?"
        for sql in (
            f"DELETE FROM batches WHERE number IN (SELECT batch {chosen})",
            f"DELETE {chosen}",
        ):
            self.database.run(sql, self.collection, through)

    def _unapplied(self, what: str, condition: str = "TRUE", *parameters: object) -> int:
        sql = f"SELECT {what} FROM inbox WHERE collection = ? AND NOT applied AND {condition}"
        return int(self.database.value(sql, self.collection, *parameters) or 0)
