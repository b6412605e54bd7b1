"""Records as documents of an OpenSearch index."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import DecodeError, json

from headrace.model import Rejections, Unavailable
from headrace.outputs.bulk_api import UNSEARCHED, BulkApi
from headrace.outputs.layout import Stored

_LONGEST_FIELD = 32_000  # a term may have 32,766 bytes, and flat_object cannot pass over longer


class OpenSearch(BulkApi):
    fields_properties = {"fields": {"type": "flat_object"}, "long_fields": UNSEARCHED}

    def _create(self) -> None:
        """Vectors may come later, but the index can be made ready for them only now."""
        try:
            self._service.ask("PUT", f"/{self._path}", {"settings": {"index.knn": True}})
        except Unavailable as error:
            if "index.knn" not in str(error):  # unknown without the k-NN plug-in
                raise
            super()._create()

    def _add_vectors(self, size: int) -> None:
        method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
        try:
            self._add_property(
                "vector", {"type": "knn_vector", "dimension": size, "method": method}
            )
        except Unavailable as error:
            advice = "vectors need the k-NN plug-in, and an index made with index.knn"
            raise Unavailable(f"{advice} ({error})") from error

    def _put(self, stored: dict[str, Stored]) -> Rejections:
        errors = dict(super()._put(stored) or {})
        too_long = [id for id, error in errors.items() if 'term in field="fields' in str(error)]
        if self._layout.mapped or not too_long:
            return errors
        for id in too_long:
            del errors[id]
        return errors | dict(super()._put({id: _set_aside(stored[id]) for id in too_long}) or {})

    def _listing(self) -> Iterator[tuple[str, Stored]]:
        for id, stored in super()._listing():
            if "long_fields" in stored and not self._layout.mapped:
                with suppress(DecodeError, TypeError, KeyError):  # then it is reported as different
                    stored["fields"] |= json.decode(stored["long_fields"])
            yield id, stored


def _set_aside(stored: Stored) -> Stored:
    """Fields that are too long for filters are kept as JSON text."""
    fields = stored["fields"].items()
    long = {name: v for name, v in fields if len(json.encode([name, v])) > _LONGEST_FIELD}
    short = {name: value for name, value in fields if name not in long}
    return stored | {"fields": short, "long_fields": json.encode(long).decode()}
