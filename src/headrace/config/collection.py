"""A collection, for programs: read it, update it, delete from it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain
from typing import IO, Any, Literal

from headrace.config.state import Place, state_folder
from headrace.engine.rules import stored_accesses
from headrace.ledger import LedgerFile, locked
from headrace.model import Acl, ConfigError, Document
from headrace.model.access import rules_of
from headrace.model.errors import suggest
from headrace.model.text import escape, unescape
from headrace.model.verdict import parents_in
from headrace.store import editing
from headrace.store.blobs import Damaged
from headrace.store.export import write_document
from headrace.store.fields import matches
from headrace.store.file import open_store
from headrace.store.inbox import Inbox
from headrace.store.shelf import Shelf, check_name, collections
from headrace.store.tidy import tidy
from headrace.store.transactions import discard_all


class Collection:
    """A named set of stored documents. A job takes it as its source, or as an output."""

    def __init__(
        self, name: str, state: Place = None, *, keep: Literal["mirror", "snapshot"] = "mirror"
    ) -> None:
        check_name(name)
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
            return shelf.read(shelf.holders(id))[1]

    def documents(self, where: Mapping[str, Any] | None = None) -> Iterator[Document]:
        """Every part, or with `where` those that have those field values."""
        with self._shelf() as shelf:
            for rows in shelf.parts(where):
                # If a writer got in between, the whole document was read again.
                yield from (doc for doc in shelf.read(rows)[1] if matches(doc.fields, where or {}))

    def export(self, file: IO[str], where: Mapping[str, Any] | None = None) -> None:
        """Write each part as a line of JSON, its content in base64."""
        for doc in self.documents(where):
            try:
                write_document(doc, file)
            except Damaged as error:  # large content is read only now
                raise Damaged(f"'{doc.id}' in collection '{self.name}': {error}") from None

    def update(self, docs: Iterable[Document]) -> None:
        """Apply each document by its `mode`, in order. Either all take effect or none."""
        acls = set()

        def noting_rules() -> Iterator[Document]:
            for doc in docs:
                if isinstance(doc.access, Acl) and doc.access.rules:
                    acls.add(doc.access)
                yield doc

        with self._writing(create=True) as shelf:
            shelf.create()
            for damage in editing.apply(shelf, noting_rules()).values():
                raise damage
            if acls:
                self._keep_rules(acls)

    def delete(self, *ids: str) -> int:
        """Delete documents, and return how many there were."""
        with self._writing() as shelf:
            rows = shelf.rows([escape(str(id)) for id in ids])
            shelf.remove(rows)
        return len({row.id for row in rows if row.body is not None})

    def delete_where(self, where: Mapping[str, Any]) -> tuple[int, int]:
        """Delete the parts that match. Returns the documents touched and the parts."""
        if not where:
            raise ConfigError("where names no field; to delete everything, use drop()")
        documents = parts = 0
        with self._writing() as shelf:
            for rows in shelf.parts(where):
                names = {row.part for row in rows}
                shelf.remove([row for row in shelf.rows([rows[0].id]) if row.part in names])
                documents, parts = documents + 1, parts + len(rows)
        return documents, parts

    def drop(self) -> None:
        """Delete the whole collection. A job that stores it fills it again at its next sync."""
        with self._writing() as shelf:
            shelf.destroy()
            discard_all(Inbox(shelf.database, self.name))

    def _keep_rules(self, acls: set[Acl]) -> None:
        """Rows hold only tokens, so their rules go to the ledger before the rows are committed."""
        if parents_in(rules_of(*acls)):
            raise ConfigError("only a job's documents can name a parent by its id; give its access")
        state = state_folder(self._state)
        with closing(LedgerFile(state, create=True)) as ledger:
            rules = ledger.collection_rules(self.name)
            for acl in acls:
                rules.note(acl)
            rules.save()
            rules.tidy(lambda: chain(acls, stored_accesses(state)))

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
            tidy(shelf.database)
