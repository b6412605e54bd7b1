"""One SQLite file, as the ledger, the store and the `sqlite` output all use it."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import json

from headrace.model import Unavailable

LISTED = "(SELECT value FROM json_each(?))"
_LOCK_SECONDS = 120
_CACHE_BYTES, _LOG_BYTES = 12 << 20, 32 << 20
_MANY_ROWS, _FEW_ROWS = 2000, 200  # in one statement; each size is compiled and kept
_OF_THE_DATA = (sqlite3.DataError, sqlite3.IntegrityError, sqlite3.ProgrammingError)


def private_folder(path: Path) -> Path:
    """Make the state folder, or one inside it, for its owner alone.

    A folder that is in use for other things keeps its mode: all that we put in it is private too.
    """
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        if path.stat().st_mode & 0o077 and not any(path.iterdir()):
            path.chmod(0o700)
    except OSError as error:
        raise Unavailable(
            f"cannot keep state in {path}: {error.strerror}; choose another folder with --state"
        ) from error
    return path


def listed(values: Iterable[object]) -> str:
    """Any number of values as one parameter, for `IN {LISTED}`."""
    return json.encode(list(values)).decode()


class Database:
    """A connection that threads may share. Without a path, an empty one in memory."""

    def __init__(self, path: Path | None, *, durable: bool = True, page_size: int = 4096) -> None:
        self.path = path
        self._guard = _Guard(path)
        if path and not path.exists():
            path.touch(0o600)  # it will hold what others may not read; SQLite's logs inherit this
        with self._guard:
            self._connection = sqlite3.connect(
                path or ":memory:",
                timeout=_LOCK_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        self.run(f"PRAGMA page_size = {page_size}")
        self.run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        # A batch of random ids dirties much of an index, which should be written only once.
        self.run(f"PRAGMA cache_size = -{_CACHE_BYTES >> 10}")
        self.run(f"PRAGMA wal_autocheckpoint = {_LOG_BYTES // page_size}")
        self.run("PRAGMA journal_size_limit = 67108864")

    def install(self, schema: str, version: int) -> None:
        """Create the tables in a new file, and refuse a file from a later release."""
        found = self.value("PRAGMA user_version")
        if found > version:
            raise Unavailable(
                f"{self.path} has format {found}, but this Headrace reads only up to {version}; "
                "upgrade Headrace"
            )
        if found == 0:
            self.run("PRAGMA auto_vacuum = INCREMENTAL")
            self.share()
            with self.transaction():
                if self.value("PRAGMA user_version") == 0:  # unless another process was first
                    for statement in schema.split(";"):
                        self.run(statement)
                    self.run(f"PRAGMA user_version = {version}")

    def share(self) -> None:
        """Let readers and a writer work at the same time."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                self.run("PRAGMA journal_mode = WAL")
                return
            except Unavailable as error:  # SQLite does not wait for this one lock by itself
                busy = getattr(error.__cause__, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def unhurried(self) -> Iterator[None]:
        """A transaction that a power cut may undo, whole, until a later one is flushed."""
        with self._guard:
            usual = self.value("PRAGMA synchronous")
            self.run("PRAGMA synchronous = NORMAL")
            try:
                with self.transaction():
                    yield
            finally:
                self.run(f"PRAGMA synchronous = {usual}")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Within the block, reads see nothing that another process writes meanwhile."""
        self.run("BEGIN")
        try:
            yield
        finally:
            self.run("ROLLBACK")

    def shrink(self) -> None:
        """Give the space of deleted rows back to the file system."""
        with self._guard:
            self._connection.executescript("PRAGMA incremental_vacuum")

    def close(self) -> None:
        with self._guard:
            self._connection.close()

    def run(self, sql: str, *parameters: object) -> list[Any]:
        with self._guard:
            return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *parameters)
        return rows[0][0] if rows else None

    def stream(self, sql: str, *parameters: object) -> Iterator[Any]:
        with self._guard:
            cursor = self._connection.execute(sql, parameters)
        while True:
            with self._guard:
                rows = cursor.fetchmany(64)
            if not rows:
                return
            yield from rows

    def insert(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        """Run a statement that says `VALUES ...` over the rows.

        Many rows go in each statement: `executemany` would take the GIL back after every one.
        """
        start = 0
        while left := len(rows) - start:
            some = rows[start : start + (_MANY_ROWS if left >= _MANY_ROWS else _FEW_ROWS)]
            start += len(some)
            values = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self.run(sql.replace("...", values), *chain.from_iterable(some))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. One inside another is part of the outer one."""
        with self._guard:
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield


class _Guard:
    """Lets one thread in at a time, and names the file in its errors."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._lock = path, threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._lock.release()
        if (
            error
            and isinstance(error, sqlite3.DatabaseError)
            and not isinstance(error, _OF_THE_DATA)
        ):
            raise Unavailable(f"cannot use {self._path}: {error}") from error
