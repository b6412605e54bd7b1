"""The `fields` step: rename, drop and set fields."""

from collections import Counter
from copy import copy
from fnmatch import fnmatchcase
from typing import Any

from headrace.model import ConfigError, Document, Step


class Fields(Step):
    """Renames, then drops, then sets. Renames happen at once, so two fields can swap names."""

    version = 1
    portable = True
    reads = ("fields",)

    def __init__(
        self,
        *,
        set: dict[str, Any] | None = None,
        rename: dict[str, str] | None = None,
        drop: str | list[str] | None = None,
    ) -> None:
        self._set = set or {}
        self._rename = rename or {}
        self._drop = [drop] if isinstance(drop, str) else drop or []

        for name, value in self._set.items():
            items = value if isinstance(value, list) else [value]
            if any(isinstance(item, dict | list) for item in items):
                raise ConfigError(
                    f"set.{name} must be a value or a flat list of values; "
                    "put a field name that holds a dot in quotes"
                )
        for name, count in Counter(self._rename.values()).items():
            if count > 1:
                raise ConfigError(f"rename gives {count} fields the name '{name}'; keep one")

    def __call__(self, doc: Document) -> Document:
        fields = {name: value for name, value in doc.fields.items() if name not in self._rename}
        fields |= {new: doc.fields[old] for old, new in self._rename.items() if old in doc.fields}
        doc.fields = {
            name: value
            for name, value in fields.items()
            if not any(fnmatchcase(name, glob) for glob in self._drop)
        }
        # A later step may change a list in place, which must not reach other documents.
        doc.fields |= {name: copy(value) for name, value in self._set.items()}
        return doc
