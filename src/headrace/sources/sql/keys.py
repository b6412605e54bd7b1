"""From a row's key to its document's id, and back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product
from typing import Any, TypeAlias
from urllib.parse import quote, unquote
from uuid import UUID

Kinds: TypeAlias = Sequence[Sequence[type]]
"""For each column of the key, the types that it may hold."""

_PARSERS: dict[type, Callable[[str], object]] = {
    int: lambda text: int(text) if -(2**63) <= int(text) < 2**63 else text,  # SQLite's range
    float: float,
    bool: lambda text: text == "True",
    bytes: bytes.fromhex,
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    Decimal: Decimal,
    UUID: UUID,
}


def id_of(key: Sequence[Any]) -> str:
    """Empty if a value is missing. Several are joined by commas, each percent-encoded."""
    if len(key) == 1:
        return "" if key[0] is None else _spelled(key[0])
    return "" if None in key else ",".join([quote(_spelled(value)) for value in key])


def keys_of(id: str, kinds: Kinds) -> list[tuple[object, ...]]:
    """The keys that the id may stand for."""
    texts = [id] if len(kinds) == 1 else [unquote(text) for text in id.split(",")]
    return list(product(*map(_values, texts, kinds))) if len(texts) == len(kinds) else []


def _values(text: str, kinds: Sequence[type]) -> list[object]:
    values = []
    for kind in kinds:
        with suppress(ValueError, ArithmeticError):
            value = _PARSERS.get(kind, str)(text)
            if _spelled(value) == text:
                values.append(value)
    return values or [text]  # such as the date `infinity`, which the database can read itself


def _spelled(value: object) -> str:
    if isinstance(value, str | int):
        return str(value)
    if isinstance(value, datetime):  # or the id would move with the server's time zone
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)
