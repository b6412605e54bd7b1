"""The `store` and `mode` steps: keeping documents in a collection, and updating them there."""

from contextlib import closing
from typing import Literal

from headrace.engine.process.stage import Gathering
from headrace.model import NOBODY, Context, Document, Step
from headrace.model.text import escape
from headrace.store.updates import check_mode, updated


class Store(Gathering):
    """Marks where a job branches off to a collection.

    The step itself only merges an update with the stored document, so that the whole travels on.
    """

    version = 1
    portable = True
    reads = ("id", "part", "text", "title", "url", "type", "content", "fields", "vector")

    def __init__(self, collection: str, keep: Literal["mirror", "snapshot"] = "mirror") -> None:
        self.collection, self.keep = collection, keep

    def fingerprint(self) -> object:
        return "store", self.version, self.collection

    def open(self, context: Context) -> None:
        self._context = context

    def applies(self, doc: Document) -> bool:
        return doc.mode != "replace"

    def gather(self, parts: list[Document]) -> list[Document]:
        """Every stored part travels on, since outputs delete the parts that a document lacks."""
        from headrace.store.file import open_store
        from headrace.store.shelf import Shelf

        if all(doc.mode in ("replace", "merged") for doc in parts):  # by an earlier store
            return updated([], parts)
        with closing(open_store(self._context.state, create=False)) as store:
            shelf = Shelf(store, self.collection)
            rows, stored = shelf.read(shelf.holders(parts[0].id))
        foreign = {row.part for row in rows if row.job != self._context.job}
        whole = updated(stored, parts)
        for doc in whole:
            if doc.mode == "merged" and escape(doc.part) in foreign:
                # Changes to the owner's access would never reach this job's other outputs.
                doc.access = NOBODY
        return whole


class Mode(Step):
    """Says how each document meets its predecessor in a later `store` step."""

    version = 1
    portable = True
    reads = ()

    def __init__(self, mode: Literal["replace", "partial", "append", "remove", "delete"]) -> None:
        check_mode(mode)
        self.mode = mode

    def __call__(self, doc: Document) -> Document:
        doc.mode = self.mode
        return doc
