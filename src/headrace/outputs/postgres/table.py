"""The connection to a table, and what the catalogue says of it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import psycopg
from msgspec import Struct
from psycopg.sql import Identifier

from headrace.connections.libpq import Connection, Server
from headrace.model import ConfigError

_LONGEST_NAME = 63
_LOCK = int.from_bytes(b"headrace")
_COLUMNS = """
SELECT attname, format_type(atttypid, atttypmod), format_type(atttypid, -1), atttypmod, attnotnull,
    attgenerated != '' OR attidentity = 'a', attidentity != '' OR atthasdef,
    bool_or(indexrelid IS NOT NULL), coalesce(bool_or(indisprimary), false)
FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indkey[0] = attnum
    AND indnkeyatts = 1 AND indisunique AND indimmediate AND indpred IS NULL
WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
GROUP BY 1, 2, 3, 4, 5, 6, 7
"""
_DURABLY = """SELECT set_config('synchronous_commit', 'local', false)
WHERE current_setting('synchronous_commit') = 'off'"""


class Column(Struct):
    type: str
    """Such as `character varying(20)`."""
    kind: str
    """The type without its modifier."""
    modifier: int
    """For a vector, its size. Without one, -1."""
    required: bool
    generated: bool
    has_default: bool
    unique: bool
    primary: bool


def quoted(*names: str) -> str:
    return Identifier(*names).as_string()


class Table:
    """Connects on first use, and again after a connection was lost. Parameters are $1, $2."""

    def __init__(self, server: Server, name: str) -> None:
        *self._schema, _ = names = name.split(".")
        if len(names) > 2 or not all(0 < len(n.encode()) <= _LONGEST_NAME for n in names):
            raise ConfigError(
                f"table must be NAME or SCHEMA.NAME, each up to {_LONGEST_NAME} bytes"
            )
        self.server, self.name = server, name
        self.place, self.sql = f"table '{name}'", quoted(*names)
        self._connection: Connection | None = None
        self._twin: Table | None = None

    def beside(self, name: str) -> str:
        """The SQL for another object of the same schema."""
        return quoted(*self._schema, name)

    def columns(self) -> dict[str, Column]:
        """There are none if the table does not exist."""
        return {name: Column(*facts) for name, *facts in self.run(_COLUMNS, self.sql)}

    def run(self, statement: str, *parameters: object) -> list[Any]:
        with self._connected() as connection:
            cursor = psycopg.RawCursor(connection).execute(statement.encode(), parameters or None)
            return cursor.fetchall() if cursor.description else []

    def run_both(self, statement: str, first: object, second: object) -> None:
        """On two connections at once, since the server gives each only one core."""
        twin = self._twin = self._twin or Table(self.server, self.name)
        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(twin.run, statement, second)
            self.run(statement, first)
            other.result()

    def stream(self, statement: str, *parameters: object) -> Iterator[Any]:
        with self._connected() as connection:
            yield from psycopg.RawCursor(connection).stream(statement.encode(), parameters)

    @contextmanager
    def altering(self) -> Iterator[None]:
        """A transaction that waits its turn, since jobs that start together make the same table."""
        with self._connected() as connection, connection.transaction():
            self.run(f"SELECT pg_advisory_xact_lock({_LOCK})")
            yield

    @contextmanager
    def unhurried(self) -> Iterator[None]:
        """For work that grows with the table."""
        with self._connected() as connection:
            timeout, connection.timeout = connection.timeout, None
            try:
                yield
            finally:
                connection.timeout = timeout

    def vacuum(self) -> None:
        with self.unhurried():
            self.run(f"VACUUM (ANALYZE) {self.sql}")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        if self._twin:
            self._twin.close()

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            if not self._connection or self._connection.closed:
                self._connection = self.server.connect()
                self._connection.execute(_DURABLY)
            yield self._connection
        except psycopg.Error as error:
            raise self.server.trouble(error) from error
