"""The ledger's file: its schema, its jobs and their locks."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import json, msgpack

from headrace.database import Database, private_folder
from headrace.ledger.book import Book
from headrace.ledger.entries import JobState
from headrace.ledger.rules import Rules
from headrace.model import Unavailable
from headrace.model.access import Rule
from headrace.model.fingerprint import fingerprint

FORMAT = 1
_SCHEMA = """
CREATE TABLE ledger (id TEXT NOT NULL, rules INTEGER NOT NULL);
INSERT INTO ledger VALUES (lower(hex(randomblob(8))), 0);
CREATE TABLE jobs (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, state BLOB NOT NULL);
CREATE TABLE documents (
    row INTEGER PRIMARY KEY, job INTEGER NOT NULL, id TEXT NOT NULL,
    stamp INTEGER, outcome TEXT, container TEXT, entry BLOB NOT NULL
);
CREATE INDEX documents_by_id ON documents (job, id, stamp);
CREATE INDEX documents_by_outcome ON documents (job, outcome) WHERE outcome NOT NULL;
CREATE INDEX documents_by_container ON documents (job, container) WHERE container NOT NULL;
CREATE TABLE claims (
    output TEXT, key TEXT, job INTEGER NOT NULL, row INTEGER NOT NULL, id TEXT NOT NULL,
    PRIMARY KEY (output, key)
) WITHOUT ROWID;
CREATE TABLE held (job INTEGER, id TEXT, PRIMARY KEY (job, id)) WITHOUT ROWID;
CREATE TABLE rules (
    holder TEXT, token TEXT, rule TEXT NOT NULL, PRIMARY KEY (token, holder)
) WITHOUT ROWID;
CREATE TABLE rule_holders (name TEXT PRIMARY KEY, kept INTEGER NOT NULL);
CREATE TABLE runs (number INTEGER PRIMARY KEY, job INTEGER NOT NULL, report BLOB NOT NULL)
"""


class Busy(Unavailable):
    """Another run holds the lock."""


class LedgerFile:
    """With `create=False`, a ledger that does not exist reads as an empty one."""

    def __init__(self, state: Path, *, create: bool) -> None:
        self._create = create
        path = (private_folder(state) if create else state) / "ledger.db"
        self._db = Database(path if create or path.exists() else None)
        self._db.install(_SCHEMA, FORMAT)
        self.id: str = self._db.value("SELECT id FROM ledger")

    def close(self) -> None:
        self._db.close()

    def books(self) -> list[Book]:
        return [
            Book(self._db, name, number, msgpack.decode(state, type=JobState))
            for name, number, state in self._db.run(
                "SELECT name, number, state FROM jobs ORDER BY number"
            )
        ]

    def book(self, job: str) -> Book:
        for book in self.books():
            if book.name == job:
                return book
        if not self._create:
            return Book(self._db, job, 0, JobState())
        self._db.run("INSERT INTO jobs VALUES (NULL, ?, ?)", job, msgpack.encode(JobState()))
        return self.book(job)

    def revision(self) -> int:
        """Changes whenever `rules` does."""
        return int(self._db.value("SELECT rules FROM ledger"))

    def rules(self) -> dict[str, Rule]:
        """Every holder's, by token."""
        pairs = self._db.value("SELECT group_concat(json_quote(token) || ':' || rule) FROM rules")
        found: dict[str, Rule] = json.decode(f"{{{pairs or ''}}}")
        return found

    def collection_rules(self, collection: str) -> Rules:
        """Only the holder of the collection's lock may write them."""
        return Rules(self._db, f"\t{collection}")  # no job's name has a tab


@contextmanager
def locked(state: Path, what: str, *, wait: bool = False) -> Iterator[None]:
    """Hold a lock that the system frees if the process dies."""
    folder = private_folder(private_folder(state) / "locks")
    descriptor = os.open(folder / fingerprint(what), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise Busy(f"{what} is in use by another run; wait for that to end") from None
        yield
    finally:
        os.close(descriptor)
