"""Records as documents of an Elasticsearch index."""

from typing import Any

from headrace.model import Unavailable
from headrace.outputs.bulk_api import KEYWORD, BulkApi


class Elasticsearch(BulkApi):
    fields_properties = {"fields": KEYWORD | {"type": "flattened"}}

    def _add_vectors(self, size: int) -> None:
        kind = {"type": "dense_vector", "dims": size, "index": True, "similarity": "cosine"}
        self._add_property("vector", kind)

    def _first_page(self, search: dict[str, object]) -> Any:
        """From version 9.2 it leaves vectors out unless asked. Earlier ones refuse the question."""
        try:
            return super()._first_page(search | {"_source": {"exclude_vectors": False}})
        except Unavailable:
            return super()._first_page(search)
