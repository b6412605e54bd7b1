"""What costly steps wrote, by a digest of what they read."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from headrace.database import listed
from headrace.model import Document
from headrace.model.access import tokens
from headrace.model.text import escape, unescape
from headrace.store import frozen
from headrace.store.blobs import Damaged
from headrace.store.file import open_store

_SOME = "(SELECT value FROM json_each(?))"


class Overlay(Struct):
    """What a step wrote to make one part. Whatever is blank here stays as it was."""

    doc: Document
    cleared: list[str]
    """The attributes, and the fields as `fields.NAME`, that it emptied."""


class Written(Struct):
    """A step's result for one input."""

    parts: list[Overlay]
    skipped: str | None = None


class _Part(Struct, array_like=True):
    name: str
    body: bytes
    access: list[str] | None
    cleared: list[str]


class _Stored(Struct, array_like=True):
    parts: list[_Part]
    skipped: str | None


class Cache:
    """An entry lives while a document uses it.

    One that is new, or that a document has let go, is *loose* until the end of the job's sync,
    so that a renamed document finds it still there.
    """

    def __init__(self, state: Path, job: str) -> None:
        self._db = open_store(state, create=True, durable=False)
        self._job = job

    def close(self) -> None:
        self._db.close()

    def get(self, keys: Sequence[str]) -> dict[str, Written]:
        found = {}
        for key, raw in self._db.run(
            f"SELECT key, bodies FROM cache WHERE key IN {_SOME}", listed(keys)
        ):
            try:
                stored = msgpack.decode(raw, type=_Stored)
                found[key] = Written([self._thaw(part) for part in stored.parts], stored.skipped)
            except (Damaged, DecodeError):
                continue  # the step runs again, and its result mends the entry
        return found

    def put(self, results: Mapping[str, Written]) -> dict[str, Exception]:
        """Keep results. Returns the error of each that cannot be stored."""
        rows, kept, errors = [], [], {}
        for key, written in results.items():
            try:
                bodies = [frozen.freeze(overlay.doc) for overlay in written.parts]
                parts = list(map(_part, written.parts, bodies))
                rows.append((key, msgpack.encode(_Stored(parts, written.skipped))))
                kept += bodies
            except Exception as error:
                errors[key] = error
        if rows:
            keys = [key for key, _ in rows]
            with self._db.transaction():
                self._delete(keys)
                frozen.keep(self._db, kept)
                self._db.insert("INSERT INTO cache VALUES ...", rows)
                loose = [(self._job, key) for key in keys]
                self._db.insert("INSERT OR IGNORE INTO cache_loose VALUES ...", loose)
        return errors

    def use(self, output: str, keys: Mapping[str, Sequence[str]], renewed: Sequence[str]) -> None:
        """Note the entries that each document uses. The renewed ones use no others now."""
        with self._db.transaction():
            self._let_go(f"output = ? AND id IN {_SOME}", output, listed(renewed))
            self._db.insert(
                "INSERT OR IGNORE INTO cache_uses VALUES ...",
                [(self._job, output, id, key) for id, used in keys.items() for key in used],
            )

    def forget(self, output: str) -> None:
        with self._db.transaction():
            self._let_go("output = ?", output)

    def collect(self) -> None:
        """Delete the job's loose entries that no document uses."""
        unused = (
            "SELECT key FROM cache_loose loose WHERE job = ? "
            "AND NOT EXISTS (SELECT 1 FROM cache_uses WHERE key = loose.key)"
        )
        if not self._db.value("SELECT 1 FROM cache_loose WHERE job = ? LIMIT 1", self._job):
            return
        with self._db.transaction():
            for (key,) in self._db.stream(unused, self._job):
                self._delete([key])
            self._db.run("DELETE FROM cache_loose WHERE job = ?", self._job)
        self._db.shrink()

    def _let_go(self, which: str, *parameters: object) -> None:
        uses = f"FROM cache_uses WHERE job = ? AND {which}"
        self._db.run(
            f"INSERT OR IGNORE INTO cache_loose SELECT job, key {uses}", self._job, *parameters
        )
        self._db.run(f"DELETE {uses}", self._job, *parameters)

    def _delete(self, keys: list[str]) -> None:
        for (raw,) in self._db.run(
            f"DELETE FROM cache WHERE key IN {_SOME} RETURNING bodies", listed(keys)
        ):
            try:
                stored = msgpack.decode(raw, type=_Stored)
            except DecodeError:
                continue
            frozen.discard(self._db, [part.body for part in stored.parts])

    def _thaw(self, part: _Part) -> Overlay:
        doc = frozen.thaw(self._db, part.body, part=unescape(part.name))
        doc.access = part.access
        return Overlay(doc, part.cleared)


def _part(overlay: Overlay, stored: frozen.Frozen) -> _Part:
    access = None if overlay.doc.access is None else list(tokens(overlay.doc.access))
    return _Part(escape(overlay.doc.part), stored.body, access, overlay.cleared)
