"""The `postgres` output. This module does not import psycopg."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from headrace.model import ConfigError, Context, Output, Record, Rejections, Tokens
from headrace.model.extras import need_extra
from headrace.outputs.guards import VectorGuard, contestable, replaced, taken
from headrace.outputs.layout import Map


class Postgres(Output):
    """Records as rows of a table. Each call is committed before it returns."""

    name = "postgres"

    def __init__(
        self,
        url: str,
        table: str = "documents",
        *,
        map: Map | None = None,
        overwrite: bool = False,
        language: str | None = None,
        password: str | None = None,
        ca: Path | None = None,
        timeout: float = 300,
    ) -> None:
        need_extra("postgres", "the postgres output", "psycopg")
        from headrace.connections.libpq import Server
        from headrace.outputs.postgres.identity import Identity
        from headrace.outputs.postgres.mapped import MappedRows
        from headrace.outputs.postgres.own import OwnRows
        from headrace.outputs.postgres.table import Table

        if not timeout > 0:
            raise ConfigError("timeout must be more than 0")
        if language and map is not None:
            raise ConfigError("language is for a table that Headrace makes; leave it out with map")
        self._table = Table(Server(url, password, ca, timeout), table)
        self._rows = OwnRows(self._table, language) if map is None else MappedRows(self._table, map)
        self._identity = Identity(self._table, self._rows.names["job"])
        self._overwrite = overwrite

    def fingerprint(self) -> object:
        return self._rows.names  # the identity tells one table from another

    def target(self) -> str:
        return f"postgresql://{self._table.server.name}/{self._table.name}"

    def open(self, context: Context) -> None:
        self._job = context.job
        self._vectors = VectorGuard(self._table.place, "table", self._rows.take_vectors)
        self._prepared = self._marked = self._filled = False
        try:
            self._rows.look()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._table.close()

    def put(self, records: Sequence[Record]) -> Rejections:
        self._prepare()
        self._notice_emptying()
        rejected = self._vectors.misfits(records)
        if not self._overwrite and (keys := contestable(record.key for record in records)):
            others = self._rows.of_others(keys, self._job)
            rejected |= {key: taken(key, job) for key, job in others.items()}
        if wanted := [record for record in records if record.key not in rejected]:
            self._rows.put(wanted)
            if not self._filled:
                self._identity.note_rows(self._job)
                self._filled = True
        return rejected

    def delete(self, keys: Sequence[str]) -> None:
        self._prepare()
        self._rows.delete(keys, self._job)
        self._identity.note_rows(self._job)
        self._filled = False

    def set_access(self, access: Mapping[str, Tokens]) -> None:
        self._prepare()
        self._rows.set_access(access, self._job)

    def records(self) -> Iterator[Record]:
        self._rows.look()
        return self._rows.records(self._job) if self._rows.complete else iter(())

    def identity(self) -> str | None:
        identity = self._identity.get(self._job) if self._rows.complete else None
        self._marked = identity is not None
        return identity

    def set_identity(self, identity: str) -> None:
        self._prepare()
        self._notice_emptying()
        self._identity.set(self._job, identity)
        self._marked, self._filled = True, False

    def optimise(self) -> None:
        self._prepare()
        self._table.vacuum()

    def access_filter(self, tokens: Sequence[str]) -> str:
        return self._rows.access_filter(tokens)

    def _prepare(self) -> None:
        if not self._prepared:
            with self._table.altering():
                self._rows.look()
                self._rows.make()
                self._identity.make()
            self._rows.look()
            self._prepared = True

    def _notice_emptying(self) -> None:
        """New rows or a new identity would hide from the next sync that the old rows are gone."""
        if self._marked and self._identity.get(self._job) is None:
            raise replaced(self._table.place)
