"""The fields that Headrace adds to a Solr schema, and what it makes of those that are there."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from msgspec import json

from headrace.outputs.remote import Field
from headrace.outputs.seal import instant

_EXACT = {"type": "string", "indexed": True, "stored": True, "multiValued": False}
KINDS = {
    **dict.fromkeys(("job", "id", "part", "url"), _EXACT),
    **dict.fromkeys(("title", "text"), _EXACT | {"type": "text_general"}),
    **dict.fromkeys(("access", "facets"), _EXACT | {"multiValued": True}),
    **dict.fromkeys(
        ("key", "fields", "digest", "seal"), _EXACT | {"indexed": False, "docValues": False}
    ),
}


def kind_of(schema: Any, name: str) -> Any:
    """The properties of a field and its type. A catch-all that ignores values does not count."""
    patterns = sorted(schema["dynamicFields"], key=lambda field: -len(field["name"]))
    for field in (*schema["fields"], *patterns):
        if field["name"] != "*" and fnmatchcase(name, field["name"]):
            return next(t for t in schema["fieldTypes"] if t["name"] == field["type"]) | field
    return None


def as_field(schema: Any, name: str, kind: Any) -> Field:
    copied_into = any(fnmatchcase(name, copy["dest"]) for copy in schema["copyFields"])
    columnar = kind.get("docValues", False)
    stored = kind.get("stored", True) or (columnar and kind.get("useDocValuesAsStored", True))
    return Field(
        exact=kind["class"].endswith("StrField") and (kind.get("indexed", True) or columnar),
        many=kind.get("multiValued", False),
        stored=stored and not copied_into,  # an atomic update keeps only the copies
        augmented=copied_into or "default" in kind,
        required=kind.get("required", False),
        size=int(kind.get("vectorDimension", 0)) or None,
    )


def converter(kind: Any) -> Callable[[Any], Any]:
    """Solr reads dates only in UTC, and would take an object for an update or a child."""

    def converted(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [converted(item) for item in value]
        if isinstance(value, dict):
            return json.encode(value).decode()
        return instant(value) if "Date" in kind["class"] else value

    return (lambda vector: vector) if "vectorDimension" in kind else converted
