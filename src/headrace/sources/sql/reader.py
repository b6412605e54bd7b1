"""Listing rows, and fetching them in batches."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from headrace.model import Context, Document, Gone, HeadraceError, Item, Notice, Ref, Unavailable
from headrace.sources.remote.downloads import Downloads
from headrace.sources.sql import statements
from headrace.sources.sql.dialects import Dialect
from headrace.sources.sql.keys import Kinds, id_of, keys_of
from headrace.sources.sql.large import PIECE, download
from headrace.sources.sql.rows import Layout, Roles, principals
from headrace.sources.sql.spool import read_ahead

_BATCH_BYTES = 8 << 20
_FIRST_BATCH = 100
_MOST_PARAMETERS = 30_000  # SQLite takes 32,766
_UNREADABLE_ID = "its id is not valid UTF-8, so it cannot be looked up; use hex() in a query"


class Reader:
    def __init__(
        self, dialect: Dialect, table: str | None, query: str | None, roles: Roles, recheck: int
    ) -> None:
        self._dialect, self._table, self._query = dialect, table, query
        self._wanted, self._recheck = roles, recheck
        self._horizon: object = None
        self._fitting = _FIRST_BATCH
        """How many rows make a batch, to judge by the last one."""

    def __getstate__(self) -> dict[str, object]:
        return {k: v for k, v in vars(self).items() if k not in ("_engine", "_sql")}

    @cached_property
    def _engine(self) -> sa.Engine:
        return self._dialect.engine()

    @cached_property
    def _sql(self) -> statements.Statements:
        rows = statements.relation(self._table, self._query)
        return statements.Statements(self._dialect, rows, self._roles, self._columns)

    def open(self, context: Context) -> None:
        self.close()
        try:
            with self._connected() as connection:
                rows = statements.relation(self._table, self._query)
                with connection.execute(statements.no_rows(rows)) as result:
                    self._columns = list(result.keys())
                    types = [column[1] for column in result.cursor.description or ()]
            for name, count in Counter(self._columns).most_common(1):
                if count > 1:
                    raise Unavailable(f"the query has two columns '{name}'; rename one with AS")
            self._roles = self._wanted.among(self._columns)
        except Exception:
            self.close()
            raise
        self._layout = Layout(self._roles, self._columns)
        # A new column, or a new type, changes the fields of every row.
        self._seed = xxh3_64_intdigest(ascii((self._columns, types)).encode())
        self._kinds: Kinds = []
        self._downloads = Downloads(context) if self._roles.content else None

    def close(self) -> None:
        vars(self).pop("_sql", None)
        if engine := vars(self).pop("_engine", None):
            engine.dispose()

    def listing(self) -> Iterator[Item]:
        unnamed = 0

        def pages() -> Generator[list[Ref], None, None]:
            nonlocal unnamed
            with self._connected() as connection:
                connection.execution_options(**self._dialect.streaming)
                with connection.execute(self._sql.listing(self._horizon)) as result:
                    for rows in result.partitions():
                        yield (refs := self._refs(rows, repeated))
                        unnamed += len(rows) - len(refs)

        with self._connected() as connection:
            repeated = set(map(id_of, connection.execute(self._sql.repeated())))
            if self._roles.version:
                self._horizon = connection.scalar(self._sql.horizon(self._recheck))
        yield from read_ahead(pages())
        if unnamed:
            reason = f"{unnamed} of the rows have no id; fill it in, or leave them out in a query"
            yield Notice(reason, problem=True)

    def fetch(self, refs: Sequence[Ref]) -> list[list[Document] | Exception]:
        """For as many of the first refs as fit in memory."""
        refs = self._batch(refs)
        try:
            rows = self._rows(refs)
        except HeadraceError as error:
            if type(error) is not HeadraceError:
                raise
            # A value that cannot be read must fail only its own row.
            return [error] if len(refs) == 1 else self.fetch(refs[: len(refs) // 2])
        start = len(self._columns)
        end = start + len(self._roles.id)
        found: dict[str, list[Sequence[Any]]] = {}
        size = 1
        for row in rows:
            found.setdefault(id_of(row[start:end]), []).append(row)
            size += sum([len(cell) for cell in row[:start] if isinstance(cell, str | bytes)])
        if rows:
            self._fitting = max(
                1, min(len(rows) * _BATCH_BYTES // size, 10 * self._fitting, 10_000)
            )
        return [self._parts(ref.id, found.get(ref.id, []), end) for ref in refs]

    def _refs(self, rows: Iterable[Sequence[Any]], repeated: set[str]) -> list[Ref]:
        roles, version = self._roles, self._version
        size = len(roles.id)
        access = size + len(roles.content)
        evidence = access + len(roles.access)
        refs = []
        for row in rows:
            if id := id_of(row[:size]):
                refs.append(ref := Ref(id, version(row[evidence:])))
                if roles.content:
                    ref.size = row[size]
                if id in repeated:  # only a fetch can tell whether its rows agree
                    ref.version = None
                elif roles.access:
                    try:
                        ref.access = principals(row[access:evidence])
                    except HeadraceError:  # closed, until the fetch tells what is wrong
                        ref.access, ref.version = (), None
        return refs

    def _version(self, evidence: Sequence[Any]) -> str:
        return xxh3_64_hexdigest(repr(evidence).encode(), self._seed)

    def _batch(self, refs: Sequence[Ref]) -> Sequence[Ref]:
        size = 0
        for count, ref in enumerate(refs := refs[: self._fitting]):
            if (size := size + (ref.size or 0)) > _BATCH_BYTES:
                return refs[: count or 1]
        return refs

    def _rows(self, refs: Sequence[Ref]) -> list[Sequence[Any]]:
        with self._connected() as connection:
            kinds = self._kinds = self._kinds or self._key_kinds(connection)
            rows = self._large(connection, refs[0]) if len(refs) == 1 else None
            return rows or self._select(connection, [ref.id for ref in refs], kinds)

    def _large(self, connection: sa.Connection, ref: Ref) -> list[Sequence[Any]] | None:
        """The row, if it has a large file, with a stream in that one's place."""
        if not (self._downloads and self._dialect.in_pieces and (ref.size or 0) > PIECE):
            return None
        keys, place = keys_of(ref.id, self._kinds), self._columns.index(self._roles.content[0])
        rows = connection.execute(self._sql.fetch(keys, self._horizon, large=True)).all()
        if len(rows) != 1 or not (row := list(rows[0]))[place]:
            return None
        row[place] = download(connection, self._sql, keys, row[place], self._downloads.new())
        return [tuple(row)] if row[place] else None

    def _key_kinds(self, connection: sa.Connection) -> Kinds:
        """Tried on one row, since a row that its id does not find would be taken for deleted."""
        for _ in range(3):  # it may really have been deleted
            sample = connection.execute(self._sql.sample()).first() or ()
            kinds = [self._dialect.kinds(value) for value in sample]
            if not sample or self._select(connection, [id_of(sample)], kinds):
                return kinds
        raise Unavailable("id: rows cannot be looked up by this column; cast it to text in a query")

    def _select(
        self, connection: sa.Connection, ids: list[str], kinds: Kinds
    ) -> list[Sequence[Any]]:
        keys = [key for id in ids for key in keys_of(id, kinds)]
        step = _MOST_PARAMETERS // (len(kinds) + 1)
        selects = (
            self._sql.fetch(keys[n : n + step], self._horizon) for n in range(0, len(keys), step)
        )
        return [tuple(row) for select in selects for row in connection.execute(select).all()]

    def _parts(self, id: str, rows: list[Sequence[Any]], end: int) -> list[Document] | Exception:
        if not rows:
            return HeadraceError(_UNREADABLE_ID) if "\ufffd" in id else Gone()
        if len(rows) > 1 and len(set(map(repr, rows))) > 1:
            return HeadraceError(f"{len(rows)} rows have this id; add a column to id")
        try:
            return self._layout.parts(id, self._version(rows[0][end:]), rows[0])
        except (HeadraceError, OverflowError) as error:
            return error

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:  # its own message would quote the SQL and the values
            raise self._dialect.trouble(error) from error
