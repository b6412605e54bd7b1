"""What costly steps wrote, by a digest of what they read."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from headrace.database import LISTED, listed
from headrace.model import Acl, Document, Stream
from headrace.model.access import Rule, rules_of, tokens
from headrace.model.document import Mode
from headrace.model.text import escape, unescape
from headrace.store import frozen
from headrace.store.blobs import Damaged, doubt
from headrace.store.file import open_store
from headrace.store.tidy import tidy

_PAGE = 500
_decode_bodies = msgpack.Decoder(list[bytes]).decode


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
    """What a body does not hold."""

    name: str
    access: list[str] | None
    mode: Mode
    cleared: list[str]
    rules: dict[str, Rule] = {}


class _Outline(Struct, array_like=True):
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
        for key, bodies, raw in self._db.run(
            f"SELECT key, bodies, outline FROM cache WHERE key IN {LISTED}", listed(keys)
        ):
            try:
                outline = msgpack.decode(raw, type=_Outline)
                parts = zip(outline.parts, _decode_bodies(bodies), strict=True)
                found[key] = Written([self._thaw(*part) for part in parts], outline.skipped)
            except (Damaged, DecodeError, ValueError):
                continue  # the step runs again, and its result mends the entry
        return found

    def put(self, results: Mapping[str, Written]) -> dict[str, Exception]:
        """Keep results. Returns the error of each that cannot be stored."""
        rows, kept, errors = [], [], {}
        for key, written in results.items():
            try:
                parts = [frozen.freeze(overlay.doc) for overlay in written.parts]
                bodies = msgpack.encode([part.body for part in parts])
                outline = _Outline(list(map(_part, written.parts)), written.skipped)
                rows.append((key, bodies, msgpack.encode(outline)))
                kept += parts
            except Exception as error:
                errors[key] = error
        if rows:
            keys = [row[0] for row in rows]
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
            self._let_go(f"output = ? AND id IN {LISTED}", output, listed(renewed))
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
        if self._db.value("SELECT 1 FROM cache_loose WHERE job = ? LIMIT 1", self._job):
            with self._db.transaction():
                keys = (key for (key,) in self._db.stream(unused, self._job))
                while page := list(islice(keys, _PAGE)):
                    self._delete(page)
                self._db.run("DELETE FROM cache_loose WHERE job = ?", self._job)
        tidy(self._db)

    def _let_go(self, which: str, *parameters: object) -> None:
        uses = f"FROM cache_uses WHERE job = ? AND {which}"
        self._db.run(
            f"INSERT OR IGNORE INTO cache_loose SELECT job, key {uses}", self._job, *parameters
        )
        self._db.run(f"DELETE {uses}", self._job, *parameters)

    def _delete(self, keys: list[str]) -> None:
        for (bodies,) in self._db.run(
            f"DELETE FROM cache WHERE key IN {LISTED} RETURNING bodies", listed(keys)
        ):
            try:
                frozen.discard(self._db, _decode_bodies(bodies))
            except DecodeError:
                doubt(self._db)

    def _thaw(self, part: _Part, body: bytes) -> Overlay:
        doc = frozen.thaw(self._db, body, part=unescape(part.name))
        if isinstance(doc.content, Stream) and not frozen.intact(self._db, body):
            raise Damaged  # found later, it would fail the document at every sync
        doc.access, doc.mode = part.access, part.mode
        if part.rules:
            doc.access = Acl.restored(part.access or (), part.rules)
        return Overlay(doc, part.cleared)


def _part(overlay: Overlay) -> _Part:
    doc = overlay.doc
    access = None if doc.access is None else list(tokens(doc.access))
    return _Part(escape(doc.part), access, doc.mode, overlay.cleared, rules_of(doc.access))
