"""MessagePack that gives back every value with the type it had."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from operator import is_
from typing import Any
from uuid import UUID

from msgspec import msgpack

from headrace.model.coordinates import Coordinates


def _spelled(moment: datetime | time) -> str:
    """ISO 8601 cannot tell apart the two hours that share their times as the clocks go back."""
    return moment.isoformat() + "*" * moment.fold


def _parsed(kind: type[datetime] | type[time], text: str) -> datetime | time:
    return kind.fromisoformat(text.rstrip("*")).replace(fold=text.count("*"))


def _located(text: str) -> Coordinates:
    return Coordinates(*map(float, text.split(",")))


# A type's place in this list is its stored code, so add at the end.
_EXTENSIONS: list[tuple[type, Callable[[Any], str], Callable[[str], object]]] = [
    (datetime, _spelled, partial(_parsed, datetime)),
    (date, date.isoformat, date.fromisoformat),
    (time, _spelled, partial(_parsed, time)),
    (timedelta, lambda span: str(span // span.resolution), lambda n: int(n) * timedelta.resolution),
    (Decimal, str, Decimal),
    (UUID, str, UUID),
    (int, str, int),  # beyond 64 bits
    (str, str, str),  # with lone surrogates
    (Coordinates, lambda at: f"{float(at.lat)},{float(at.lon)}", _located),
]
_NATIVE = frozenset((str, int, float, bool, type(None)))
_PAIRS = 127
_SURROGATE = re.compile("[\ud800-\udfff]")


def pack(value: object) -> bytes:
    return msgpack.encode(tagged(value))


def pack_labelled(labels: tuple[str, ...], fields: Mapping[str, Any]) -> bytes:
    """As `pack([*labels, fields])`, but quick for the values that most fields hold."""
    if type(fields) is dict and _NATIVE.issuperset(map(type, (*labels, *fields, *fields.values()))):
        try:
            return msgpack.encode((*labels, fields))
        except (UnicodeError, OverflowError):
            pass
    return pack((*labels, fields))


def tagged(value: Any) -> object:
    kind = type(value)
    if kind is str and (value.isascii() or not _SURROGATE.search(value)):
        return value
    if kind is int and value.bit_length() < 64:
        return value
    if value is None or kind in (float, bool, bytes):
        return value
    if kind is datetime and value.tzinfo is UTC:
        return value  # MessagePack's own timestamp
    if isinstance(value, (list, tuple)):
        return list(map(tagged, value))
    if isinstance(value, (dict, Mapping)):
        if all(map(is_, map(tagged, value), value)):
            return dict(zip(value, map(tagged, value.values()), strict=True))
        return msgpack.Ext(_PAIRS, pack(list(value.items())))  # an `Ext` cannot be a key
    if isinstance(value, set | frozenset):
        return [tagged(item) for item in sorted(value)]
    if isinstance(value, Enum):
        return tagged(value.value)
    if hasattr(value, "tolist") and type(plain := value.tolist()) is not kind:  # as NumPy's have
        return tagged(plain)
    for code, (base, spell, _) in enumerate(_EXTENSIONS):
        if isinstance(value, base):
            return msgpack.Ext(code, spell(value).encode(errors="surrogatepass"))
    raise TypeError(f"a field holds a {kind.__name__}; use text, numbers, booleans, dates or lists")


def untagged(code: int, data: memoryview) -> object:
    if code == _PAIRS:
        return {_hashable(key): value for key, value in unpack(bytes(data))}
    return _EXTENSIONS[code][2](str(data, errors="surrogatepass"))


def _hashable(key: object) -> object:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


unpack: Callable[[bytes], Any] = msgpack.Decoder(ext_hook=untagged).decode
