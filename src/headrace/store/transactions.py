"""Pushed records that wait outside the inbox until their transaction is committed.

An ingest that does not end properly breaks its transaction, which can then only be rolled back:
otherwise a later commit would let in the rest without it.
"""

import time

from headrace.model import ConfigError
from headrace.store.inbox import Inbox

IDLE_DAYS = 7


class Transaction:
    """One ingest's hold on a transaction. Without a name, it is that ingest's alone."""

    def __init__(self, inbox: Inbox, name: str | None) -> None:
        self._inbox, self._db, self.name = inbox, inbox.database, name
        with self._db.transaction():
            _break_idle(inbox)
            [(self._number, self.is_new)] = self._db.run(
                "INSERT INTO transactions VALUES (NULL, ?, ?, 1, 0, NULL) "
                "ON CONFLICT DO UPDATE SET ingests = ingests + 1 RETURNING number, NOT used",
                inbox.collection,
                name,
            )
            self._update("used = ?", time.time())

    def add(self, data: bytes, records: int) -> None:
        with self._db.transaction():
            self._check()
            row = self._inbox.keep(data), self._number, records, len(data)
            self._db.run("INSERT INTO uncommitted VALUES (?, ?, ?, ?)", *row)

    def leave(self) -> None:
        """Keep it open for further ingests."""
        with self._db.transaction():
            self._check()
            self._update("ingests = ingests - 1, used = ?", time.time())

    def commit(self, ingest: str) -> int:
        """Queue all its batches at once, and return how many records they hold."""
        with self._db.transaction():
            if others := self._check() - 1:
                self.leave()
            else:
                return self._queue(ingest)
        raise StillOpen(
            f"transaction '{self.name}' is still open, as {others} more ingests are writing to it; "
            "commit when they have ended"
        )

    def roll_back(self) -> None:
        with self._db.transaction():
            _break(self._inbox, "", "number = ?", self._number)
            self._db.run("DELETE FROM transactions WHERE number = ?", self._number)

    def abandon(self, reason: str) -> None:
        with self._db.transaction():
            self._update("ingests = ingests - 1")
            _break(self._inbox, reason, "number = ?", self._number)

    def _queue(self, ingest: str) -> int:
        mine = f"FROM uncommitted WHERE owner = {self._number}"
        records = int(self._db.value(f"SELECT total(records) {mine}"))
        self._db.run(
            f"INSERT INTO inbox SELECT NULL, ?, batch, ?, records, size, 0 {mine} ORDER BY batch",
            self._inbox.collection,
            ingest,
        )
        self._db.run(f"DELETE {mine}")
        self.roll_back()
        return records

    def _check(self) -> int:
        """Returns how many ingests hold it."""
        sql = "SELECT ingests, broken FROM transactions WHERE number = ?"
        if not (rows := self._db.run(sql, self._number)):
            what = f"transaction '{self.name}'" if self.name else "the transaction"
            raise ConfigError(f"{what} has been rolled back")
        if reason := rows[0][1]:
            raise ConfigError(
                f"transaction '{self.name}' is broken, as {reason}; roll it back and send it again"
            )
        return int(rows[0][0])

    def _update(self, changes: str, *parameters: object) -> None:
        sql = f"UPDATE transactions SET {changes} WHERE number = ?"
        self._db.run(sql, *parameters, self._number)


class StillOpen(ConfigError):
    """The commit was refused, but the ingest has left its records in the transaction."""


def break_interrupted(inbox: Inbox) -> None:
    """For a server that is starting: the ingests of the last one will never end."""
    with inbox.database.transaction():
        _break_idle(inbox)
        _break(inbox, "the server stopped during one of its ingests", "ingests")
        sql = "UPDATE transactions SET ingests = 0 WHERE collection = ?"
        inbox.database.run(sql, inbox.collection)


def discard_all(inbox: Inbox) -> None:
    """For a collection that is being deleted: what waits for it would bring it back."""
    _break(inbox, "its collection was deleted", "TRUE")
    inbox.delete(inbox.end())


def _break_idle(inbox: Inbox) -> None:
    since = time.time() - IDLE_DAYS * 24 * 3600
    _break(inbox, f"it was idle for {IDLE_DAYS} days", "NOT ingests AND used < ?", since)


def _break(inbox: Inbox, reason: str, condition: str, *parameters: object) -> None:
    chosen = f"collection = ? AND broken IS NULL AND {condition}"
    held = f"FROM uncommitted WHERE owner IN (SELECT number FROM transactions WHERE {chosen})"
    run, parameters = inbox.database.run, (inbox.collection, *parameters)
    run(f"DELETE FROM batches WHERE number IN (SELECT batch {held})", *parameters)
    run(f"DELETE {held}", *parameters)
    run(f"UPDATE transactions SET broken = ? WHERE {chosen}", reason, *parameters)
    run("DELETE FROM transactions WHERE name IS NULL AND broken NOT NULL")
