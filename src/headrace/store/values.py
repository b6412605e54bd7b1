"""MessagePack that gives back every value with the type it had."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from msgspec import msgpack

# A type's place in this list is its stored code, so add at the end.
_EXTENSIONS: list[tuple[type, Callable[[Any], str], Callable[[str], object]]] = [
    (datetime, datetime.isoformat, datetime.fromisoformat),
    (date, date.isoformat, date.fromisoformat),
    (time, time.isoformat, time.fromisoformat),
    (timedelta, lambda span: str(span // span.resolution), lambda n: int(n) * timedelta.resolution),
    (Decimal, str, Decimal),
    (UUID, str, UUID),
    (int, str, int),  # beyond 64 bits
    (str, str, str),  # with lone surrogates
]


def pack(value: object) -> bytes:
    return msgpack.encode(_tagged(value))


def _tagged(value: Any) -> object:
    kind = type(value)
    if kind is str and value.isascii():
        return value
    if kind is int and value.bit_length() < 64:
        return value
    if value is None or kind in (float, bool, bytes):
        return value
    if isinstance(value, list | tuple):
        return [_tagged(item) for item in value]
    if isinstance(value, Mapping):
        return {_tagged(key): _tagged(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return [_tagged(item) for item in sorted(value)]
    if isinstance(value, Enum):
        return _tagged(value.value)
    for code, (base, spell, _) in enumerate(_EXTENSIONS):
        if isinstance(value, base):
            return msgpack.Ext(code, spell(value).encode(errors="surrogatepass"))
    raise TypeError(f"a field holds a {kind.__name__}; use text, numbers, booleans, dates or lists")


def _untagged(code: int, data: memoryview) -> object:
    return _EXTENSIONS[code][2](str(data, errors="surrogatepass"))


unpack: Callable[[bytes], Any] = msgpack.Decoder(ext_hook=_untagged).decode
