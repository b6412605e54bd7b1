"""The dialect of SQLite."""

import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa
from xxhash import xxh3_128_digest

from headrace.model import ConfigError, HeadraceError, Unavailable
from headrace.sources.sql.dialects import POOL, Column, Dialect

_STEPS_BETWEEN_CHECKS = 1_000_000


class SQLite(Dialect):
    def _prepare(self) -> None:
        if self.url.host or self.url.database in (None, "", ":memory:"):
            raise ConfigError('url must be "sqlite:///relative.db" or "sqlite:////absolute.db"')
        self.name = str(self.url.database)
        self.settle(Path())

    def settle(self, folder: Path) -> None:
        self._path = (folder / Path(self.name).expanduser()).absolute()

    def engine(self) -> sa.Engine:
        return sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.QueuePool, **POOL)

    def _connect(self) -> sqlite3.Connection:
        if not self._path.is_file():
            raise Unavailable(f"there is no file {self._path}; correct url")
        address = f"file:{quote(bytes(self._path))}?mode=ro"
        connection = sqlite3.connect(address, self.timeout, uri=True, check_same_thread=False)
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.create_function("headrace_digest", 1, lambda b: b and xxh3_128_digest(b))
        _limit_waits(connection, self.timeout)
        return connection

    def witnesses(self, columns: Sequence[Column], large: Sequence[Column]) -> list[Column]:
        """Or each page of the listing would hold all its files."""
        return [*columns, *(sa.func.headrace_digest(sa.cast(file, sa.BLOB)) for file in large)]

    def size(self, content: Column) -> Column:
        return sa.func.length(content)

    def kinds(self, key: object) -> Sequence[type]:
        return [str, int, float, bytes]  # any column may hold any

    def trouble(self, error: sa.exc.DBAPIError) -> HeadraceError:
        if getattr(error.orig, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT:
            wait = f"no answer within {self.timeout:g} seconds; if it needs longer, raise timeout"
            return Unavailable(f"{self.name}: {wait}")
        return super().trouble(error)


def _limit_waits(connection: sqlite3.Connection, seconds: float) -> None:
    """Interrupt a statement that gives no row for so long. SQLite's own time-out is for locks."""
    since = time.monotonic()

    def renew(_: object, row: object = None) -> object:
        nonlocal since
        since = time.monotonic()
        return row

    connection.set_trace_callback(renew)
    connection.row_factory = renew
    connection.set_progress_handler(
        lambda: time.monotonic() - since > seconds, _STEPS_BETWEEN_CHECKS
    )
