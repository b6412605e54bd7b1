"""The archive's SQLite file: its products, and the journal of what is left to do for each."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from headrace.database import LISTED, Database, listed
from headrace.model import Unavailable
from headrace.model.text import escape, unescape
from headrace.store.disk import File

Metadata: TypeAlias = dict[str, list[str]]

FORMAT = 1
_SCHEMA = """
CREATE TABLE products (
    number INTEGER PRIMARY KEY, label TEXT NOT NULL UNIQUE, id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL, version INTEGER NOT NULL, folder TEXT NOT NULL UNIQUE,
    received REAL NOT NULL, metadata TEXT NOT NULL, files TEXT NOT NULL
);
CREATE INDEX products_by_name ON products (name);
CREATE TABLE identity (token TEXT NOT NULL);
INSERT INTO identity VALUES (lower(hex(randomblob(16))));
CREATE TABLE deleted (label TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE journal (area TEXT NOT NULL, path TEXT NOT NULL, entry TEXT NOT NULL,
    UNIQUE (area, path))
"""
_PAGE = 1000


class Archived(Struct, gc=False):
    """One version of a product."""

    id: str
    name: str
    version: int
    folder: str
    """Its folder in the archive."""
    received: float
    metadata: Metadata
    files: list[File]

    @property
    def label(self) -> str:
        """What people and indexes call it: `name`, then `name@2`."""
        return self.name.replace("@", "@@") + f"@{self.version}" * (self.version > 1)

    @property
    def structure(self) -> str:
        """In OODT's words: `Flat` for a file, `Hierarchical` for a folder."""
        return self.metadata.get("ProductStructure", ["Flat"])[0]


class Catalogue:
    """Without a path, an empty one."""

    def __init__(self, path: Path | None) -> None:
        self._db = Database(path)
        try:
            self._db.install(_SCHEMA, FORMAT)
        except Unavailable:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def identity(self) -> str:
        """A random token that tells it from any other catalogue."""
        return str(self._db.value("SELECT token FROM identity"))

    def products(self) -> Iterator[Archived]:
        return map(_archived, self._pages("*"))

    def labelled(self, text: str) -> Archived | None:
        rows = self._db.run("SELECT * FROM products WHERE label = ?", escape(text))
        return _archived(rows[0]) if rows else None

    def labels(self) -> Iterator[tuple[str, str]]:
        """Each product's label and id, without the cost of its metadata."""
        return ((unescape(label), id) for _, label, id in self._pages("number, label, id"))

    def deleted_labels(self) -> list[str]:
        return [unescape(label) for (label,) in self._db.run("SELECT label FROM deleted")]

    def with_ids(self, ids: Iterable[str]) -> dict[str, Archived]:
        rows = self._db.run(
            f"SELECT * FROM products WHERE id IN {LISTED}", listed(map(escape, ids))
        )
        return {row[2]: _archived(row) for row in rows}

    def latest(self, names: Iterable[str]) -> dict[str, Archived]:
        sql = f"SELECT *, max(version) FROM products WHERE name IN {LISTED} GROUP BY name"
        found = (_archived(row) for row in self._db.run(sql, listed(map(escape, names))))
        return {product.name: product for product in found}

    def in_folder(self, folder: str) -> Archived | None:
        rows = self._db.run("SELECT * FROM products WHERE folder = ?", escape(folder))
        return _archived(rows[0]) if rows else None

    def has(self, name: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM products WHERE name = ? LIMIT 1", escape(name)))

    def add(self, products: Sequence[Archived]) -> None:
        with self._db.transaction():
            self._db.insert("INSERT INTO products VALUES ...", list(map(_row, products)))
            self._db.run(
                "DELETE FROM deleted "
                "WHERE EXISTS (SELECT 1 FROM products WHERE label = deleted.label)"
            )

    def remove(self, product: Archived) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM products WHERE id = ?", product.id)
            self._db.run("INSERT OR IGNORE INTO deleted VALUES (?)", escape(product.label))

    def journal(self, area: str) -> dict[str, Any]:
        """The entries of one staging area, by path."""
        rows = self._db.run("SELECT path, entry FROM journal WHERE area = ? ORDER BY rowid", area)
        return {unescape(path): json.loads(entry) for path, entry in rows}

    def note(self, area: str, entries: dict[str, Any]) -> None:
        """Write entries to the journal, all at once. None removes one."""
        kept = [(area, escape(path), _encode(e)) for path, e in entries.items() if e is not None]
        gone = [escape(path) for path, entry in entries.items() if entry is None]
        with self._db.transaction():
            self._db.insert("INSERT OR REPLACE INTO journal VALUES ...", kept)
            self._db.run(
                f"DELETE FROM journal WHERE area = ? AND path IN {LISTED}", area, listed(gone)
            )

    def _pages(self, columns: str) -> Iterator[Any]:
        """No cursor stays open, so that a long read does not pin the write-ahead log."""
        sql = f"SELECT {columns} FROM products WHERE number > ? ORDER BY number LIMIT {_PAGE}"
        after = 0
        while rows := self._db.run(sql, after):
            yield from rows
            after = rows[-1][0]


def _encode(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # a file's name may hold lone surrogates
        return json.dumps(value, default=msgspec.structs.astuple)


def _row(product: Archived) -> tuple[object, ...]:
    return (
        None, escape(product.label), product.id, escape(product.name), product.version,
        product.folder, product.received, _encode(product.metadata), _encode(product.files),
    )  # fmt: skip


def _archived(row: Sequence[Any]) -> Archived:
    id, name, version, folder, received, metadata, files = row[2:9]
    members = [File(*file) for file in json.loads(files)]
    return Archived(id, unescape(name), version, folder, received, json.loads(metadata), members)
