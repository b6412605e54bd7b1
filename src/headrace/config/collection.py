"""A collection, for programs: read it, update it, delete from it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import IO, Any, Literal

from headrace.config.state import Place, state_folder
from headrace.ledger import locked
from headrace.model import ConfigError, Document
from headrace.model.access import tokens
from headrace.model.errors import suggest
from headrace.model.text import escape, unescape
from headrace.store import frozen
from headrace.store.export import write_document
from headrace.store.fields import merged
from headrace.store.file import open_store
from headrace.store.shelf import Row, Shelf, collections


class Collection:
    """A named set of stored documents. A job takes it as its source, or as an output."""

    def __init__(
        self, name: str, state: Place = None, *, keep: Literal["mirror", "snapshot"] = "mirror"
    ) -> None:
        self.name, self.keep, self._state = name, keep, state

    @classmethod
    def all(cls, state: Place = None) -> list["Collection"]:
        with closing(open_store(state_folder(state), create=False)) as store:
            return [cls(name, state) for name in collections(store)]

    def count(self) -> tuple[int, int]:
        """How many documents, and how many parts."""
        with self._shelf() as shelf:
            return shelf.count()

    def ids(self, where: Mapping[str, Any] | None = None) -> Iterator[str]:
        """In order. With `where`, of the documents of which some part has those field values."""
        with self._shelf() as shelf:
            yield from (unescape(rows[0].id) for rows in shelf.documents(where))

    def get(self, id: str) -> list[Document]:
        """A document's parts, or none."""
        with self._shelf() as shelf:
            return [shelf.thaw(row) for row in shelf.rows([escape(id)]) if row.body is not None]

    def documents(self, where: Mapping[str, Any] | None = None) -> Iterator[Document]:
        """Every part of the documents that `ids` names."""
        with self._shelf() as shelf:
            for rows in shelf.documents(where):
                yield from map(shelf.thaw, rows)

    def export(self, file: IO[str], where: Mapping[str, Any] | None = None) -> None:
        """Write each part as a line of JSON, its content in base64."""
        for doc in self.documents(where):
            write_document(doc, file)

    def update(self, docs: Iterable[Document]) -> None:
        """Apply each document by its `mode`, in order. Either all take effect or none."""
        with self._writing(create=True) as shelf:
            shelf.create()
            for doc in docs:
                id, holder = escape(str(doc.id)), shelf.holder(doc.id, doc.part)
                if doc.mode == "delete":
                    shelf.remove(
                        [row for row in shelf.rows([id]) if doc.part in ("", unescape(row.part))]
                    )
                    continue
                whole = (
                    doc
                    if doc.mode == "replace"
                    else merged(shelf.thaw(holder) if holder else None, doc)
                )
                access = None if whole.access is None else tokens(whole.access)
                shelf.put(
                    [(Row(id, escape(doc.part), "", None, None, access), frozen.freeze(whole))]
                )

    def delete(self, *ids: str) -> int:
        """Delete documents, and return how many there were."""
        with self._writing() as shelf:
            rows = shelf.rows([escape(id) for id in ids])
            shelf.remove(rows)
        return len({row.id for row in rows})

    def drop(self) -> None:
        """Delete the whole collection. A job that stores it fills it again at its next sync."""
        with self._writing() as shelf:
            shelf.destroy()

    @contextmanager
    def _shelf(self, *, create: bool = False) -> Iterator[Shelf]:
        with closing(open_store(state_folder(self._state), create=create)) as store:
            shelf = Shelf(store, self.name)
            if not (create or shelf.exists()):
                hint = suggest(self.name, collections(store))
                raise ConfigError(f"there is no collection '{self.name}'; {hint}")
            yield shelf

    @contextmanager
    def _writing(self, *, create: bool = False) -> Iterator[Shelf]:
        state = state_folder(self._state)
        with (
            self._shelf(create=create) as shelf,
            locked(state, f"collection '{self.name}'", wait=True),
        ):
            with shelf.database.transaction():
                yield shelf
            shelf.database.shrink()
