"""A table that somebody else made, filled through `map`."""

from collections.abc import Callable
from typing import Any

from msgspec import json

from headrace.model import Record, Unavailable
from headrace.outputs.layout import Map, Mapped
from headrace.outputs.postgres.rows import TEXTS, Rows, stored_key
from headrace.outputs.postgres.table import Column, Table, quoted
from headrace.outputs.seal import instant

_VECTORS = ("vector", "halfvec", "real[]", "double precision[]")
_TIMESTAMPS = ("timestamp with time zone", "timestamp without time zone")
_NUMBERS = ("smallint", "integer", "bigint", "numeric", "real", "double precision")
_FAITHFUL = (*_NUMBERS, *_TIMESTAMPS, "date", "boolean", "json", "jsonb")
"""These give back what they were given, unless a modifier makes them round it."""


class MappedRows(Rows):
    def __init__(self, table: Table, map: Map) -> None:
        self._layout = layout = Mapped(map)
        added = {layout.names[a]: "text[]" if a == "access" else "text" for a in layout.own}
        super().__init__(table, layout.names, added)

    def _vet(self) -> None:
        place, columns, layout = self._table.place, self._columns, self._layout
        if not columns:
            raise Unavailable(f"there is no {place}; create it, or leave out map to have it made")
        layout.check(place, columns)
        self._key = self._key_column()
        written = {self._key, *self.names.values()}
        for name, column in columns.items():
            if flaw := self._flaw(name, column, name in written):
                raise Unavailable(f"map: the column '{name}' of {place} {flaw}")
        content = {
            name: columns[name]
            for attribute, name in self.names.items()
            if name in columns and attribute not in ("key", "vector", "seal")
        }
        layout.converters = {name: _converter(column.kind) for name, column in content.items()}
        layout.unread = {self._key, *(n for n, column in content.items() if not _faithful(column))}

    def _key_column(self) -> str:
        primary = next((name for name, column in self._columns.items() if column.primary), None)
        name = self.names.get("key", primary)
        if not (name and self._columns[name].unique):
            raise Unavailable(
                f"map: {self._table.place} needs one unique column for the key; "
                'give it a primary key, or name one as in map = { key = "url" }'
            )
        for attribute, taken in self.names.items():
            if taken == name and attribute != "key":
                raise Unavailable(
                    f"map: the primary key '{name}' holds the record's key; take {attribute} "
                    f'out of map, and set key = "{{{attribute}}}"'
                )
        return name

    def _flaw(self, name: str, column: Column, written: bool) -> str | None:
        if written and column.generated:
            return "is generated, so it cannot be written"
        if not written and column.required and not (column.has_default or column.generated):
            return "needs a value; map something to it, or give it a default"
        if name == self.names.get("vector") and column.kind.rpartition(".")[2] not in _VECTORS:
            return "is not for vectors"
        if name == self.names["seal"] and column.kind not in TEXTS:
            return "must be text"
        return None

    def _row(self, record: Record) -> dict[str, Any]:
        return self._layout.write(record) | {self._key: stored_key(record.key)}

    def _readable(self) -> str:
        names = self.names.items()
        return ", ".join(quoted(name) + "::real[]" * (a == "vector") for a, name in names)

    def _record(self, key: str, row: dict[str, Any]) -> Record:
        return self._layout.read(key, row)


def _faithful(column: Column) -> bool:
    kind = column.kind.removesuffix("[]")
    return kind in TEXTS or (kind in _FAITHFUL and column.modifier < 0)


def _converter(kind: str) -> Callable[[Any], Any]:
    """A field may have one value or several, and a time without a zone is in UTC."""
    if kind.endswith("[]"):
        item = _converter(kind.removesuffix("[]"))
        return lambda value: list(map(item, value if isinstance(value, list | tuple) else [value]))
    if kind in TEXTS:
        return _text
    if kind in _TIMESTAMPS:
        return instant
    if kind == "date":
        return lambda value: str(value)[: len("2024-05-01")]
    return lambda value: value


def _text(value: object) -> object:
    if isinstance(value, list | tuple):
        return ", ".join(str(_text(item)) for item in value if item is not None)
    return json.encode(value).decode() if isinstance(value, dict) else value
