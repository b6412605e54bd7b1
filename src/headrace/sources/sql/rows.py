"""What each column is for, and the document that a row makes."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Self

from msgspec import DecodeError, Struct, json, structs

from headrace.model import Document, HeadraceError, Stream, Unavailable
from headrace.model.errors import suggest

_LONGEST_BINARY_FIELD = 64  # identifiers and digests, but no files
_AS_THEY_ARE = {str, int, bool, date, time, timedelta}
_encode = json.Encoder(enc_hook=str).encode


class Roles(Struct, frozen=True):
    """The columns that each setting names."""

    id: tuple[str, ...]
    version: tuple[str, ...]
    text: tuple[str, ...]
    title: tuple[str, ...]
    content: tuple[str, ...]
    media_type: tuple[str, ...]
    link: tuple[str, ...]
    access: tuple[str, ...]

    @classmethod
    def of(cls, *settings: str | Sequence[str] | None) -> Self:
        return cls(*((s,) if isinstance(s, str) else tuple(s or ()) for s in settings))

    def among(self, columns: Sequence[str]) -> Self:
        """As the database spells them, which may be in another case."""
        known = {name.lower(): name for name in columns} | {name: name for name in columns}

        def find(setting: str, name: str) -> str:
            if found := known.get(name) or known.get(name.lower()):
                return found
            raise Unavailable(f"{setting}: there is no column '{name}'; {suggest(name, columns)}")

        settings = structs.asdict(self).items()
        return self.of(*([find(setting, name) for name in names] for setting, names in settings))


class Layout:
    """Reads rows that begin with the given columns."""

    def __init__(self, roles: Roles, columns: Sequence[str]) -> None:
        def places(names: Iterable[str]) -> list[tuple[str, int]]:
            return [(name, columns.index(name)) for name in names]

        used = {*roles.text, *roles.title, *roles.content, *roles.media_type, *roles.link}
        used |= set(roles.access) - set(roles.id)
        self._fields = places(name for name in columns if name not in used)
        self._text, self._title = places(roles.text), places(roles.title)
        self._content, self._access = places(roles.content), places(roles.access)
        self._type, self._link = places(roles.media_type), places(roles.link)

    def parts(self, id: str, version: str, row: Sequence[Any]) -> list[Document]:
        """A row with both text and a file, or with several files, has a part for each file."""
        fields = {name: value for name, n in self._fields if (value := _typed(row[n])) is not None}
        doc = Document(id, fields=fields, version=version)
        if self._title:
            doc.title = _joined(row, self._title, " ")
        if self._link:
            doc.url = _joined(row, self._link, "")
        if self._access:
            doc.access = principals([row[n] for _, n in self._access])
        files = [(name, row[n]) for name, n in self._text if type(row[n]) is bytes and row[n]]
        if self._content:
            files += [(name, row[n]) for name, n in self._content if row[n]]
        if self._text or self._content:
            doc.text = _joined(row, self._text, "\n\n")
        else:
            doc.text = "\n".join([f"{name}: {_spelled(value)}" for name, value in fields.items()])
        if not files:
            return [doc]
        parts = [doc] if doc.text else []
        for name, data in files:
            part = doc.replace(part=name if parts else "", text="")
            part.content = data if isinstance(data, bytes | Stream) else _spelled(data).encode()
            part.type = _joined(row, self._type, "")
            parts.append(part)
        return parts


def principals(cells: Sequence[Any]) -> list[str]:
    """Each cell is an array, a JSON array, or names between commas. NULL is nobody."""
    names: list[Any] = []
    for cell in cells:
        if isinstance(cell, str) and cell.lstrip().startswith(("[", "{", '"')):
            try:
                cell = json.decode(cell)
            except (DecodeError, RecursionError):
                raise HeadraceError("its access begins like JSON, but is none") from None
        elif isinstance(cell, str):
            cell = [] if cell == "null" else [name.strip() for name in cell.split(",")]
        names += cell if isinstance(cell, list) else [cell]
    if any(isinstance(name, list | dict | bool) for name in names):
        raise HeadraceError("its access must be a list of names")
    return [spelled for name in names if (spelled := _spelled(_typed(name)))]


def _joined(row: Sequence[Any], places: list[tuple[str, int]], separator: str) -> str:
    if len(places) == 1 and type(text := row[places[0][1]]) is str:  # the usual case, quickly
        return text
    cells = [row[n] for _, n in places if type(row[n]) is not bytes]
    return separator.join(filter(None, map(_spelled, cells)))


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spelled, value))
    return "" if value is None else str(_typed(value) if isinstance(value, dict) else value)


def _typed(value: Any) -> Any:
    """The value as a field holds it, or None if it can hold none."""
    if value is None or type(value) in _AS_THEY_ARE:
        return value
    match value:
        case datetime():
            return value.astimezone(UTC) if value.tzinfo else value
        case float():
            return value if math.isfinite(value) else None
        case Decimal():
            return _number(value)
        case bytes():
            return value.hex() if len(value) <= _LONGEST_BINARY_FIELD else None
        case list():
            return [typed for item in value if (typed := _typed(item)) is not None]
        case dict():
            return _encode(value).decode()
    return str(value)


def _number(value: Decimal) -> int | float | str | None:
    """Text if no number would keep all its digits."""
    if not value.is_finite():
        return None
    if value.as_tuple().exponent == 0 and abs(value) < 2**63:
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else str(value)
