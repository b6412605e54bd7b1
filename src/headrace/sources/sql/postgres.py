"""The dialect of PostgreSQL."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.adapt import Buffer, Loader

from headrace.connections.libpq import Connection, Server
from headrace.model import Forbidden, HeadraceError
from headrace.sources.sql.dialects import AUTOCOMMIT, POOL, UNTYPED, Column, Dialect


class PostgreSQL(Dialect):
    streaming = {"yield_per": 10_000, "isolation_level": "READ COMMITTED"}  # a cursor needs one
    in_pieces = True

    def __init__(self, url: str, password: str | None, ca: Path | None, timeout: float) -> None:
        self._server = Server(url, password, ca, timeout)
        self.name = self._server.name

    def engine(self) -> sa.Engine:
        options = POOL | AUTOCOMMIT | {"use_native_hstore": False}
        return sa.create_engine("postgresql+psycopg://", creator=self._connect, **options)

    def _connect(self) -> Connection:
        connection = self._server.connect()
        for name in ("date", "timestamp", "timestamptz", "time", "timetz", "interval"):
            connection.adapters.register_loader(name, _TimeOrText)
        return connection

    def witnesses(self, columns: Sequence[Column], large: Sequence[Column]) -> list[Column]:
        """As part of a row's text, a file would be spelled out in hexadecimal first."""
        row = sa.cast(sa.func.row(*columns), sa.Text)
        return [sa.func.md5(column) for column in (row, *large)]

    def among(self, column: Column, values: list[object]) -> Column:
        """One array is much quicker to bind than a thousand parameters."""
        return column == sa.func.any(sa.bindparam("values", values, UNTYPED))

    def stamp(self, version: Column) -> Column:
        return sa.cast(version, sa.Text)

    def size(self, content: Column) -> Column:
        return sa.func.octet_length(content)

    def kinds(self, key: object) -> Sequence[type]:
        return [bytes if isinstance(key, bytes) else str]  # text takes on the column's type

    def trouble(self, error: sa.exc.DBAPIError) -> HeadraceError:
        assert isinstance(error.orig, psycopg.Error)
        trouble = self._server.trouble(error.orig)
        denied = isinstance(error.orig, psycopg.errors.InsufficientPrivilege)
        return Forbidden(str(trouble)) if denied else trouble


class _TimeOrText(Loader):
    """Python has no `infinity`, `24:00` or year 10000, so those stay text."""

    def __init__(self, oid: int, context: Any = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, self.format)
        assert usual
        self._load = usual(oid, context).load

    def load(self, data: Buffer) -> object:
        try:
            return self._load(data)
        except (psycopg.DataError, NotImplementedError):  # the latter for an unusual DateStyle
            return str(data, "utf-8")
