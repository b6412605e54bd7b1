"""Whole documents, kept in a named collection in the state folder."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Literal

from headrace.ledger import locked
from headrace.model import (
    Context,
    HeadraceError,
    Output,
    Record,
    Rejections,
    Tokens,
    Unavailable,
)
from headrace.model.errors import describe
from headrace.store import frozen
from headrace.store.file import open_store
from headrace.store.frozen import Frozen
from headrace.store.shelf import Row, Shelf, check_name
from headrace.store.tidy import tidy


class CollectionOutput(Output):
    """A mirror follows the source's deletions. A snapshot keeps deleted documents."""

    packer = staticmethod(frozen.freeze)

    def __init__(self, collection: str, keep: Literal["mirror", "snapshot"] = "mirror") -> None:
        check_name(collection)
        self.collection, self.keep = collection, keep
        self.name = f"collection:{collection}"

    def fingerprint(self) -> object:
        return "collection", self.collection

    def target(self) -> str:
        return f"collection:{self.collection}"

    def open(self, context: Context) -> None:
        self._job, self._removed = context.job, False
        with ExitStack() as stack:
            if not context.dry_run:  # an update is merged some time before it is written
                stack.enter_context(locked(context.state, f"collection '{self.collection}'"))
            store = stack.enter_context(
                closing(open_store(context.state, create=not context.dry_run))
            )
            self._shelf, self._closing = Shelf(store, self.collection), stack.pop_all()

    def close(self) -> None:
        with self._closing:
            if self._removed:
                tidy(self._shelf.database)

    def put(self, records: Sequence[Record]) -> Rejections:
        rows = [
            (Row(r.id, r.part, r.job, r.key, r.digest, r.access), r.payload)
            for r in records
            if isinstance(r.payload, Frozen)
        ]
        owners = self._shelf.put([(row, payload) for row, payload in rows if not payload.stream])
        rejected: dict[str, Exception] = {}
        for row, payload in [(row, payload) for row, payload in rows if payload.stream]:
            try:
                if row.id not in owners:
                    owners |= self._shelf.put([(row, payload)])
            except Unavailable:
                raise
            except (HeadraceError, OSError) as error:  # the source's trouble, not an outage here
                rejected[str(row.key)] = HeadraceError(describe(error))
        if owners:
            rejected |= {r.key: _taken(owners[r.id]) for r in records if r.id in owners}
        return rejected

    def delete(self, keys: Sequence[str]) -> None:
        shelf = self._shelf
        with shelf.database.transaction():
            rows = shelf.by_key(keys)
            if self.keep == "snapshot":
                leaving = set(keys)
                siblings = shelf.rows(list({row.id for row in rows}))
                living = {
                    r.id for r in siblings if r.job == self._job and r.key and r.key not in leaving
                }
                kept = [row for row in rows if row.id not in living]
                rows = [row for row in rows if row.id in living]
                for row in kept:
                    row.key = None
                shelf.write(kept)
            shelf.remove(rows)
        self._removed = True

    def set_access(self, access: Mapping[str, Tokens]) -> None:
        with self._shelf.database.transaction():
            rows = self._shelf.by_key(list(access))
            for row in rows:
                row.access = access[str(row.key)]
            self._shelf.write(rows)

    def records(self) -> Iterator[Record]:
        """Reads every blob. A damaged document comes back without its digest."""
        for row in self._shelf.all_rows():
            if row.key and row.job == self._job:
                intact = row.body is None or frozen.intact(self._shelf.database, row.body)
                digest = row.digest if intact and row.digest else ""
                yield Record(
                    row.key, row.job, row.id, row.part, access=row.access or (), digest=digest
                )

    def identity(self) -> str | None:
        sql = "SELECT identity FROM identities WHERE collection = ? AND job = ?"
        found: str | None = self._shelf.database.value(sql, self.collection, self._job)
        return found

    def set_identity(self, identity: str) -> None:
        with self._shelf.database.transaction():
            self._shelf.create()
            sql = "INSERT OR REPLACE INTO identities VALUES (?, ?, ?)"
            self._shelf.database.run(sql, self.collection, self._job, identity)


def _taken(owner: str) -> HeadraceError:
    return HeadraceError(
        f"its id belongs to job '{owner}'; give each job its own collection or its own ids, "
        "or send updates with a `mode` step"
    )
