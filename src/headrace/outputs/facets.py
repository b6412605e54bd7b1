"""A bounded schema for engines in which every new name of a field would be a field for ever."""

from msgspec import json, to_builtins

from headrace.model import Record
from headrace.outputs.index.values import leaves
from headrace.outputs.layout import Layout, Stored

_LONGEST_FACET = 200


class Faceted(Layout):
    """`fields` is JSON text, and `facets` lists each of its values as `name=value`, for filters."""

    def write(self, r: Record) -> Stored:
        stored = super().write(r)
        stored["fields"] = json.encode(r.fields).decode()
        stored["facets"] = [
            facet
            for field in to_builtins(r.fields).items()
            for name, value in leaves(*field)
            if len(facet := f"{name}={_spelled(value)}") <= _LONGEST_FACET
        ]
        return stored

    def _read(self, key: str, stored: Stored) -> Record:
        return super()._read(key, stored | {"fields": json.decode(stored.get("fields", "{}"))})


def _spelled(value: object) -> str:
    return value if type(value) is str else json.encode(value).decode()
