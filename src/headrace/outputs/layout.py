"""Which of a store's fields holds what: Headrace's own layout, or an existing one through `map`."""

from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias

from msgspec import DecodeError, convert, json
from msgspec.structs import replace

from headrace.model import ConfigError, Record, Unavailable
from headrace.model.errors import suggest
from headrace.outputs.seal import Seal, Sealed, bearing, summary

Map: TypeAlias = Mapping[str, str | Mapping[str, str]]
"""From attributes to fields. TOML reads an unquoted `fields.author` as a table in a table."""

Stored: TypeAlias = dict[str, Any]

ATTRIBUTES = (*(name for name in Record.__struct_fields__ if name != "payload"), "seal")
BOOKKEEPING = {"job": "headrace_job", "access": "headrace_access", "seal": "headrace_seal"}
"""Every record needs these. What `map` leaves out is added to the schema, under these names."""


class Layout:
    """Headrace's own: each attribute under its name, and a seal only beside a vector."""

    mapped = False

    def __init__(self, id: str = "id") -> None:
        self.names = {attribute: attribute for attribute in ATTRIBUTES} | {"id": id}
        """The field of each attribute."""

    @property
    def own(self) -> list[str]:
        """The attributes whose fields Headrace makes if they are missing, the vector aside."""
        return [attribute for attribute in self.names if attribute != "vector"]

    def write(self, r: Record) -> Stored:
        stored: Stored = {
            "key": r.key,
            "job": r.job,
            self.names["id"]: r.id,
            "part": r.part,
            "url": r.url,
            "title": r.title,
            "text": r.text,
            "fields": r.fields,
            "access": r.access,
            "digest": r.digest,
        }
        if r.vector:
            seal = Seal(replace(r, vector=None).checksum(), bearing(r.vector))
            stored |= {"vector": r.vector, "seal": json.encode(seal).decode()}
        return stored

    def read(self, key: str, stored: Stored) -> Record:
        """The record, whose checksum is its digest only if it is as written.

        `key` stands in when the record does not say its own.
        """
        try:
            return self._read(key, stored)
        except (DecodeError, TypeError, ValueError):  # edited into something that is no record
            return Record(key, str(self.get(stored, "job")), str(self.get(stored, "id") or ""))

    def get(self, stored: Stored, attribute: str) -> Any:
        return stored.get(self.names.get(attribute, ""))

    def only(self, attribute: str, value: object) -> Stored:
        """A stored record's fragment that holds just this."""
        return {self.names[attribute]: value}

    def _read(self, key: str, stored: Stored) -> Record:
        found = {a: stored[name] for a, name in self.names.items() if stored.get(name) is not None}
        vector, seal = found.pop("vector", None), found.pop("seal", None)
        record = convert({"key": key, "id": ""} | found, Sealed)
        if seal is None:
            record.intact = record.checksum_of_content() == record.digest and not vector
        else:
            record.intact = json.decode(seal, type=Seal).fits(record.checksum_of_content(), vector)
        record.vector = vector
        return record


class Mapped(Layout):
    """Only what `map` names is written. The seal holds the rest of what `verify` needs."""

    mapped = True

    def __init__(self, map: Map, *, nested: bool = False) -> None:
        """With `nested`, a dot in a field's name leads into an object."""
        names = (BOOKKEEPING | _checked(map)).items()
        self.names = dict(sorted(names, key=itemgetter(1)))  # an object before its members
        self.unread: Collection[str] = ()
        """Fields that the store does not give back, and that `verify` therefore passes over."""
        self.converters: Mapping[str, Callable[[Any], Any]] = {}
        """For fields whose values must first take another form."""
        self._paths = {a: name.split(".") if nested else [name] for a, name in self.names.items()}
        self._getters = {a: _getter(a) for a in self.names if a != "seal"}
        self._content = sorted(self.names.keys() - {*BOOKKEEPING, "vector"})
        self._inner = [a for a, path in self._paths.items() if path[1:] and a not in self._content]

    @property
    def own(self) -> list[str]:
        return [a for a, name in BOOKKEEPING.items() if self.names[a] == name]

    def check(self, place: str, fields: Collection[str]) -> None:
        """Refuse names that the existing schema lacks."""
        for attribute, name in self.names.items():
            if name not in fields and attribute not in self.own:
                raise Unavailable(f"map: {place} has no field '{name}'; {suggest(name, fields)}")

    def write(self, r: Record) -> Stored:
        stored: Stored = {}
        for attribute, get in self._getters.items():
            if (value := get(r)) is not None and value != "":
                converter = self.converters.get(self.names[attribute])
                self._set(stored, attribute, converter(value) if converter else value)
        direction = bearing(r.vector) if r.vector and self._reads("vector") else None
        seal = Seal(self._summary(stored), direction, r.key, r.id, r.part, r.digest)
        return self._set(stored, "seal", json.encode(seal).decode())

    def get(self, stored: Stored, attribute: str) -> Any:
        value: Any = stored if attribute in self._paths else None
        for step in self._paths.get(attribute, ()):
            value = value.get(step) if isinstance(value, dict) else None
        return value

    def only(self, attribute: str, value: object) -> Stored:
        return self._set({}, attribute, value)

    def _read(self, key: str, stored: Stored) -> Record:
        seal = json.decode(self.get(stored, "seal"), type=Seal)
        vector = self.get(stored, "vector") if self._reads("vector") else None
        return Sealed(
            *(seal.key, self.get(stored, "job"), seal.id, seal.part),
            access=self.get(stored, "access") or (),
            digest=seal.digest,
            intact=seal.fits(self._summary(stored), vector),
        )

    def _reads(self, attribute: str) -> bool:
        return attribute in self.names and self.names[attribute] not in self.unread

    def _summary(self, stored: Stored) -> str:
        for attribute in self._inner:  # they may be inside an object that is mapped whole
            stored = self._set(dict(stored), attribute, None)
        return summary([self.get(stored, a) for a in self._content if self._reads(a)])

    def _set(self, stored: Stored, attribute: str, value: object) -> Stored:
        """An object on the way may be the record's own fields, so it is copied.

        Names such as `acl.` go: an engine would read them as the same path, and add their values.
        """
        path, holder = self._paths[attribute], stored
        for parent, child in pairwise(path):
            members = holder.get(parent, {}).items()
            holder[parent] = {n: v for n, v in members if not n.startswith(f"{child}.")}
            holder = holder[parent]
        holder[path[-1]] = value
        return stored


def _checked(map: Map) -> dict[str, str]:
    names: dict[str, str] = {}
    for attribute, name in map.items():
        if isinstance(name, Mapping):
            names |= {f"{attribute}.{field}": inner for field, inner in name.items()}
        else:
            names[attribute] = name
    if not names:
        raise ConfigError('map is empty; leave it out, or write map = { text = "body" }')
    takers = {name: a for a, name in BOOKKEEPING.items() if a not in names}
    for attribute, name in names.items():
        if attribute not in ATTRIBUTES and not attribute.startswith("fields."):
            hint = suggest(attribute, [*ATTRIBUTES, "fields.NAME"])
            raise ConfigError(f"map: a record has no '{attribute}'; {hint}")
        if not (isinstance(name, str) and name.strip(".")):
            raise ConfigError(f"map: {attribute} needs the name of a field")
        if takers.setdefault(name, attribute) != attribute:
            raise ConfigError(f"map: {takers[name]} and {attribute} both go to '{name}'")
    return names


def _getter(attribute: str) -> Callable[[Record], Any]:
    field = attribute.removeprefix("fields.")
    return attrgetter(attribute) if field == attribute else lambda record: record.fields.get(field)
