"""The rows of one collection.

Each part has one row that holds its body, which belongs to the job that stored it. That job decides
its access and its deletion, and no other may replace it. A job that only sent an update has a row
without a body, so that `verify` finds what the job's ledger expects. A row without a key is one
that no job tracks: it was written by hand, or kept by a snapshot.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

from msgspec import Struct, json, structs

from headrace.database import LISTED, Database, listed
from headrace.model import NOBODY, ConfigError, Document, Tokens
from headrace.model.text import escape, unescape
from headrace.store import frozen
from headrace.store.blobs import Damaged
from headrace.store.fields import matches
from headrace.store.frozen import Frozen

_PAGE = 500
_decode_tokens = json.Decoder(Tokens | None).decode


class Row(Struct, gc=False):
    id: str
    part: str
    job: str
    key: str | None
    digest: str | None
    access: Tokens | None
    body: bytes | None = None
    provisional: bool = False
    """Updates alone made the body, so it goes to the first job that replaces it."""


class Shelf:
    def __init__(self, database: Database, name: str, *, revises: bool = True) -> None:
        self.database, self.name, self._revises = database, name, revises

    def exists(self) -> bool:
        return bool(self.database.value("SELECT 1 FROM collections WHERE name = ?", self.name))

    def create(self) -> None:
        self.database.run("INSERT OR IGNORE INTO collections VALUES (?, random())", self.name)

    def revision(self) -> int | None:
        """Changes with every write but those of a shelf made with `revises=False`."""
        found: int | None = self.database.value(
            "SELECT revision FROM collections WHERE name = ?", self.name
        )
        return found

    def known(self, ids: Sequence[str]) -> set[str]:
        """Those that have a row."""
        sql = f"SELECT id FROM documents WHERE collection = ? AND id IN {LISTED}"
        return {id for (id,) in self.database.run(sql, self.name, listed(ids))}

    def rows(self, ids: Sequence[str]) -> list[Row]:
        if len(ids) == 1:  # as for every fetch, and several times quicker
            return self._select("id = ? ORDER BY part", ids[0])
        return self._select(f"id IN {LISTED} ORDER BY id, part", listed(ids))

    def holders(self, id: str) -> list[Row]:
        """The rows with the bodies of a document's parts."""
        return self._select("id = ? AND body NOT NULL ORDER BY part", escape(str(id)))

    def documents(
        self, where: Mapping[str, Any] | None = None, job: str | None = None
    ) -> Iterator[list[Row]]:
        """The rows with a body, a document at a time, in order of id."""
        for _, rows in groupby(self.all_rows(), lambda row: row.id):
            stored = share_of(job, list(rows))
            if stored and (not where or any(_selected(row, where) for row in stored)):
                yield stored

    def parts(self, where: Mapping[str, Any] | None) -> Iterator[list[Row]]:
        """Like `documents`, but without the parts that do not match."""
        for rows in self.documents():
            if chosen := [row for row in rows if not where or _selected(row, where)]:
                yield chosen

    def all_rows(self) -> Iterator[Row]:
        """No cursor stays open, so that a long read does not pin the write-ahead log."""
        page = self._select(f"TRUE ORDER BY id, part, job LIMIT {_PAGE}")
        while page:
            yield from page
            after = page[-1].id, page[-1].part, page[-1].job
            page = self._select(
                f"(id, part, job) > (?, ?, ?) ORDER BY id, part, job LIMIT {_PAGE}", *after
            )

    def read(self, rows: list[Row]) -> tuple[list[Row], list[Document]]:
        """The parts that one document's rows hold, and the rows that they were read from.

        A writer may have replaced the rows and deleted their blobs, which is not damage.
        """
        while True:
            try:
                return rows, [self._thaw(row) for row in rows]
            except Damaged as error:
                now = self.holders(unescape(rows[0].id))
                if {row.body for row in rows} <= {row.body for row in now}:
                    raise Damaged(f"'{rows[0].id}' in collection '{self.name}': {error}") from None
                rows = now

    def put(self, rows: Sequence[tuple[Row, Frozen]]) -> dict[str, str]:
        """Store documents, each part at most once. The rows come without their bodies.

        Returns, by id, the owner of each document that was refused because it is another job's.
        """
        with self.database.transaction():
            self.create()
            existing = self.rows(list({row.id for row, _ in rows}))
            holders = {(row.id, row.part): row for row in existing if row.body is not None}
            if owners := _contested(rows, holders):
                rows = [(row, payload) for row, payload in rows if row.id not in owners]
            # A document that has come back takes the place of all that a snapshot kept of it.
            back = {(row.id, row.job) for row, _ in rows if row.key}
            stale = [row for row in existing if not row.key and (row.id, row.job) in back]
            self.remove(stale)
            kept = {(row.id, row.part): holders.pop((row.id, row.part), None) for row in stale}
            written, replaced = [], []
            for row, payload in rows:
                target = row
                if holder := holders.get((row.id, row.part)):
                    replaced.append(holder.body or b"")
                    holder.body = None
                    if holder.job != row.job:
                        written.append(holder)
                        target = holder if payload.mode == "merged" else row
                if payload.mode == "merged":
                    before = holder or kept.get((row.id, row.part))
                    target.provisional = not before or before.provisional
                target.body = None if payload.mode == "delete" else payload.body
                written.append(row)
            frozen.discard(self.database, replaced)
            frozen.keep(self.database, [payload for _, payload in rows if payload.mode != "delete"])
            self.write(written)
        return owners

    def write(self, rows: Sequence[Row]) -> None:
        """Save rows as they are, counting no blobs."""
        self._drop([row for row in rows if not (row.key or row.body)])
        self.database.insert(
            "INSERT OR REPLACE INTO documents VALUES ...",
            [self._columns(row) for row in rows if row.key or row.body],
        )

    def remove(self, rows: Sequence[Row]) -> None:
        with self.database.transaction():
            frozen.discard(self.database, [row.body for row in rows if row.body is not None])
            self._drop(rows)

    def by_key(self, keys: Sequence[str]) -> list[Row]:
        return self._select(f"key IN {LISTED}", listed(keys))

    def count(self) -> tuple[int, int]:
        """Documents and parts."""
        [(documents, parts)] = self.database.run(
            "SELECT count(DISTINCT id), count(*) FROM documents "
            "WHERE collection = ? AND body NOT NULL",
            self.name,
        )
        return documents, parts

    def destroy(self) -> None:
        rows = self.all_rows()
        with self.database.transaction():
            while page := list(islice(rows, _PAGE)):
                self.remove(page)
            self.database.run("DELETE FROM identities WHERE collection = ?", self.name)
            self.database.run("DELETE FROM collections WHERE name = ?", self.name)

    def _columns(self, r: Row) -> tuple[object, ...]:
        access = "null" if r.access is None else json.encode(r.access).decode()
        return self.name, r.id, r.part, r.job, r.key, r.digest, access, r.body, r.provisional

    def _thaw(self, row: Row) -> Document:
        doc = frozen.thaw(self.database, row.body or b"", unescape(row.id), unescape(row.part))
        doc.access = row.access
        return doc

    def _drop(self, rows: Sequence[Row]) -> None:
        """Every write passes through here."""
        if self._revises:
            sql = "UPDATE collections SET revision = random() WHERE name = ?"
            self.database.run(sql, self.name)
        sql = "DELETE FROM documents WHERE collection = ? AND id = ? AND part = ? AND job = ?"
        for row in rows:
            self.database.run(sql, self.name, row.id, row.part, row.job)

    def _select(self, condition: str, *parameters: object) -> list[Row]:
        columns = "id, part, job, key, digest, access, body, provisional"
        sql = f"SELECT {columns} FROM documents WHERE collection = ? AND {condition}"
        return [
            Row(id, part, job, key, digest, _decode_tokens(access), body, provisional)
            for id, part, job, key, digest, access, body, provisional in self.database.run(
                sql, self.name, *parameters
            )
        ]


def share_of(job: str | None, rows: Sequence[Row]) -> list[Row]:
    """Of one document's rows, those with a body: all, or those that a job stored or updated.

    The job gets another's part closed to everybody, just as its `store` step passed it on.
    """
    stored = [row for row in rows if row.body is not None]
    if job is None or (len(rows) == 1 and rows[0].job == job):
        return stored
    updated = {r.part for r in rows if r.job == job and (r.digest or "").startswith(frozen.UPDATE)}
    return [
        row if row.job == job else structs.replace(row, access=NOBODY)
        for row in stored
        if row.job == job or row.part in updated
    ]


def check_name(name: str) -> None:
    if not (name and name.isprintable()):
        raise ConfigError(f"{name!r} cannot name a collection; use printable characters")


def _contested(
    rows: Sequence[tuple[Row, Frozen]], holders: Mapping[tuple[str, str], Row]
) -> dict[str, str]:
    """Taking a part over would lose it at the taker's deletion, unknown to the owner's ledger."""
    return {
        row.id: holder.job
        for row, payload in (rows if holders else ())
        if payload.mode == "replace"
        and (holder := holders.get((row.id, row.part)))
        and holder.job != row.job
        and holder.key
        and not holder.provisional
    }


def _selected(row: Row, where: Mapping[str, Any]) -> bool:
    try:
        return matches(frozen.fields_of(row.body or b""), where)
    except Damaged:
        return True  # so that reading it names the damage


def collections(database: Database) -> list[str]:
    return [name for (name,) in database.run("SELECT name FROM collections ORDER BY name")]
