"""The SQL. Names are quoted, and values bound."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import sqlalchemy as sa

from headrace.sources.sql.dialects import UNTYPED, Column, Dialect
from headrace.sources.sql.rows import Roles

Keys: TypeAlias = Sequence[tuple[object, ...]]
Select: TypeAlias = sa.Select[*tuple[Any, ...]]


def relation(table: str | None, query: str | None) -> sa.FromClause:
    if table:
        schema, _, name = table.rpartition(".")
        return sa.table(name, schema=schema or None).alias("headrace_rows")
    escaped = (query or "").strip().rstrip(";").replace(":", r"\:")
    return sa.text(escaped + "\n").columns().subquery("headrace_rows")  # it may end in a comment


def no_rows(rows: sa.FromClause) -> Select:
    return sa.select(sa.text("*")).select_from(rows).where(sa.false())


class Statements:
    """A row's evidence is what its version is a digest of.

    A stamp cannot show a second edit within the same tick of its clock, or of a transaction that
    commits late. So from the horizon on, the row's digest is evidence too.
    """

    def __init__(
        self, dialect: Dialect, rows: sa.FromClause, roles: Roles, columns: Sequence[str]
    ) -> None:
        self._dialect, self._rows, self._roles, self._columns = dialect, rows, roles, columns
        self._key, self._version = _named(roles.id), _named(roles.version)
        unseen = set(roles.access) - {*roles.id, *roles.text, *roles.title, *roles.link}
        small = [name for name in columns if name not in {*unseen, *roles.content}]
        self._witnesses = dialect.witnesses(_named(small), _named(roles.content))

    def horizon(self, newest: int) -> Select:
        """The oldest stamp among the newest rows."""
        [version] = self._version
        stamps = self._select(version).where(version.is_not(None))
        return stamps.order_by(version.desc()).offset(newest - 1).limit(1)

    def sample(self) -> Select:
        return self._select(*self._key).where(*(key.is_not(None) for key in self._key)).limit(1)

    def repeated(self) -> Select:
        """The keys that several rows have."""
        return self._select(*self._key).group_by(*self._key).having(sa.func.count() > 1)

    def listing(self, horizon: object) -> Select:
        """The key, the size of the content if there is any, the access, and the evidence."""
        sizes = map(self._dialect.size, _named(self._roles.content))
        return self._select(
            *self._key, *sizes, *_named(self._roles.access), *self._evidence(horizon)
        )

    def fetch(self, keys: Keys, horizon: object, *, large: bool = False) -> Select:
        """The columns, the key, and the evidence. Of a large content, only its MD5 digest."""
        columns = [
            sa.func.md5(column) if large and name in self._roles.content else column
            for name, column in zip(self._columns, _named(self._columns), strict=True)
        ]
        return self._having(keys, self._select(*columns, *self._key, *self._evidence(horizon)))

    def piece(self, keys: Keys, start: int, size: int) -> Select:
        [content] = _named(self._roles.content)
        return self._having(keys, self._select(sa.func.substr(content, start, size)))

    def _having(self, keys: Keys, select: Select) -> Select:
        # Not every planner uses an index for a list of tuples, so the first column comes alone too.
        firsts = list(dict.fromkeys(key[0] for key in keys))
        select = select.where(self._dialect.among(self._key[0], firsts))
        if len(self._key) == 1:
            return select
        kinds = sa.types.TupleType(*[UNTYPED] * len(self._key))
        return select.where(sa.tuple_(*self._key).in_(sa.bindparam("keys", keys, kinds)))

    def _evidence(self, horizon: object) -> list[Column]:
        witnesses = self._witnesses
        if horizon is not None:
            old = self._version[0] < sa.bindparam("horizon", horizon, UNTYPED)
            witnesses = [sa.case((old, sa.null()), else_=witness) for witness in witnesses]
        return [*map(self._dialect.stamp, self._version), *witnesses]

    def _select(self, *columns: Column) -> Select:
        labelled = (column.label(f"headrace_{n}") for n, column in enumerate(columns))
        return sa.select(*labelled).select_from(self._rows)


def _named(names: Sequence[str]) -> list[Column]:
    return [sa.column(name) for name in names]
