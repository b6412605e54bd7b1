"""The `store` and `mode` steps: keeping documents in a collection, and updating them there."""

from contextlib import closing
from typing import Literal

from headrace.model import NOBODY, Context, Document, Step


class Store(Step):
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
        return doc.mode in ("partial", "append", "remove")

    def __call__(self, doc: Document) -> Document:
        from headrace.store.fields import merged
        from headrace.store.file import open_store
        from headrace.store.shelf import Shelf

        with closing(open_store(self._context.state, create=False)) as store:
            shelf = Shelf(store, self.collection)
            row = shelf.holder(doc.id, doc.part)
            result = merged(shelf.thaw(row) if row else None, doc)
        if row and row.job != self._context.job:
            # Changes to the owner's access would never reach this job's other outputs.
            result.access = NOBODY
        return result


class Mode(Step):
    """Says how each document meets its predecessor in a later `store` step."""

    version = 1
    portable = True
    reads = ()

    def __init__(self, mode: Literal["partial", "append", "remove", "delete"]) -> None:
        self.mode = mode

    def __call__(self, doc: Document) -> Document:
        doc.mode = self.mode
        return doc
