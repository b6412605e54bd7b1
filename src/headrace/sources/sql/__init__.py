"""The `sql` source. This module imports no driver, and not SQLAlchemy."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from headrace.model import ConfigError, Context, Document, Item, Ref, Source
from headrace.model.extras import need_extra
from headrace.sources.sql.rows import Roles

# Raise it with every change to this package that alters what some row yields.
REVISION = 1


class Sql(Source):
    """Each row of a table or a query is a document.

    Every sync lists each row's id and version, and fetches in batches those that differ. With no
    cursor and no clock, neither a late commit nor a tie nor a time zone can hide a change.
    """

    portable = True
    batch = 1000

    def __init__(
        self,
        url: str,
        *,
        table: str | None = None,
        query: str | None = None,
        id: str | list[str] = "id",
        version: str | None = None,
        recheck: int = 1000,
        text: str | list[str] | None = None,
        title: str | list[str] | None = None,
        content: str | None = None,
        media_type: str | None = None,
        link: str | None = None,
        access: str | list[str] | None = None,
        password: str | None = None,
        ca: Path | None = None,
        timeout: float = 300,
    ) -> None:
        need_extra("sql", "the sql source", "sqlalchemy")
        if bool(table) == bool(query):
            raise ConfigError('give either table = "NAME" or query = "SELECT ..."')
        if not id:
            raise ConfigError("id must name the column, or the columns, that tell rows apart")
        if not (timeout > 0 and recheck > 0):
            raise ConfigError("timeout and recheck must be more than 0")
        from headrace.sources.sql.dialects import dialect_for
        from headrace.sources.sql.reader import Reader

        roles = Roles.of(id, version, text, title, content, media_type, link, access)
        self._dialect = dialect_for(url, password, ca, timeout)
        self._reader = Reader(self._dialect, table, query, roles, recheck)
        if content:  # a large file waits on disk only while the process that fetched it holds it
            self.portable, self.concurrency = False, 4
        self._fingerprint = "sql", REVISION, self._dialect.name, table, query, roles

    def fingerprint(self) -> object:
        return self._fingerprint

    def open(self, context: Context) -> None:
        self._dialect.settle(context.config.parent if context.config else Path())
        self._reader.open(context)

    def close(self) -> None:
        self._reader.close()

    def scan(self, checkpoint: Any) -> Iterator[Item]:
        return self._reader.listing()

    def fetch(self, ref: Ref) -> list[Document]:
        [found] = self.fetch_many([ref])
        if isinstance(found, Exception):
            raise found
        return found

    def fetch_many(self, refs: Sequence[Ref]) -> list[list[Document] | Exception]:
        return self._reader.fetch(refs)
