"""What differs between databases: connecting, digesting a row, and the meaning of errors."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import sqlalchemy as sa

from headrace.model import ConfigError, HeadraceError, Retry, Unavailable
from headrace.model.errors import keep_secret
from headrace.model.extras import need_extra

Column: TypeAlias = sa.ColumnElement[Any]

UNTYPED = sa.types.NullType()  # so that values reach the driver as they came from it
POOL: dict[str, Any] = {"max_overflow": -1}  # the engine's threads bound the connections
AUTOCOMMIT: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "skip_autocommit_rollback": True}
"""With no transaction around it, a fetch is one round trip."""


class Dialect:
    """Any database that SQLAlchemy knows. Its listing reads whole rows to digest them here."""

    streaming: dict[str, Any] = {"yield_per": 64}
    """The listing's execution options."""
    in_pieces = False
    """It has `md5`, and `substr` spares memory."""

    def __init__(self, url: str, password: str | None, ca: Path | None, timeout: float) -> None:
        try:
            self.url = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError):
            self.url = sa.URL.create("")
        if not self.url.drivername or "@" in (self.url.host or ""):
            raise ConfigError(
                'url must be like "postgresql://user@host/database" or "sqlite:///file.db", '
                "with any @ in the password written as %40"
            )
        self.url = self.url.set(password=password)
        self.ca, self.timeout = ca, timeout
        for name, value in {**self.url.query, "password": self.url.password}.items():
            if value and re.search("(?i)pass|pwd|secret|token|odbc_connect", name):
                keep_secret(str(value))
        port = f":{self.url.port}" if self.url.port else ""
        self.name = f"{self.url.host or 'localhost'}{port}/{self.url.database or ''}"
        self._prepare()

    def _prepare(self) -> None:
        if self.ca:
            raise ConfigError("ca is for PostgreSQL, MySQL and MariaDB; put TLS options in url")
        try:
            self.url.get_dialect().import_dbapi()
        except sa.exc.NoSuchModuleError:
            raise ConfigError(f"url: no database is called '{self.url.drivername}'") from None
        except ImportError as error:
            raise ConfigError(f"url: install this database's driver, {error.name}") from None

    def settle(self, folder: Path) -> None:
        """Resolve paths against the configuration's folder."""

    def engine(self) -> sa.Engine:
        return sa.create_engine(self.url)

    def witnesses(self, columns: Sequence[Column], large: Sequence[Column]) -> list[Column]:
        """Expressions of which one changes whenever any of the columns does."""
        return [*columns, *large]

    def among(self, column: Column, values: list[object]) -> Column:
        return column.in_(sa.bindparam("values", values, UNTYPED))

    def stamp(self, version: Column) -> Column:
        return version

    def size(self, content: Column) -> Column:
        return sa.null()

    def kinds(self, key: object) -> Sequence[type]:
        """The types that a key column may hold, given one of its values."""
        return [type(key)]

    def trouble(self, error: sa.exc.DBAPIError) -> HeadraceError:
        """`Retry` if it may pass, plain if one row may be at fault, else `Unavailable`."""
        if isinstance(error, sa.exc.DataError):
            return HeadraceError(str(error.orig))
        return (Retry if error.connection_invalidated else Unavailable)(
            f"{self.name}: {error.orig}"
        )


def dialect_for(url: str, password: str | None, ca: Path | None, timeout: float) -> Dialect:
    match re.split("[+:]", url)[0]:
        case "postgres" | "postgresql":
            need_extra("sql", "PostgreSQL", "psycopg")
            from headrace.sources.sql.postgres import PostgreSQL

            return PostgreSQL(url, password, ca, timeout)
        case "mysql" | "mariadb":
            need_extra("sql", "MariaDB or MySQL", "pymysql")
            from headrace.sources.sql.mysql import MySQL

            return MySQL(url, password, ca, timeout)
        case "sqlite":
            from headrace.sources.sql.sqlite import SQLite

            return SQLite(url, password, ca, timeout)
    return Dialect(url, password, ca, timeout)
