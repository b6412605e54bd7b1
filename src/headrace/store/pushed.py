"""A pushed record, in the form in which it travels and then waits in the inbox."""

import math
import re
import sys
from array import array
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, msgpack

from headrace.model import Document, HeadraceError
from headrace.model.errors import describe
from headrace.store import values

LARGEST_RECORD = 64 << 20
LONGEST_ID = 4096
DEEPEST_FIELD = 32
_TOO_DEEP = f"its fields are nested more than {DEEPEST_FIELD} deep"
_NESTING = frozenset((list, dict))


class Pushed(Struct, array_like=True, omit_defaults=True, gc=False):
    """Members are only ever added at the end."""

    id: Annotated[str, Meta(min_length=1, max_length=LONGEST_ID)]
    mode: Literal["replace", "partial", "append", "remove", "delete"] = "replace"
    title: str = ""
    text: str = ""
    url: str = ""
    fields: dict[str, Any] = {}
    access: list[str] | None = None
    note: str = ""
    """The sender's own, which comes back with an error."""
    part: Annotated[str, Meta(max_length=LONGEST_ID)] = ""
    type: str = ""
    content: bytes | None = None
    vector: bytes | None = None
    """32-bit floats, little-endian."""

    def document(self) -> Document:
        return Document(
            self.id,
            self.text,
            self.title,
            self.url,
            self.part,
            self.type,
            self.content,
            self.fields,
            self.access,
            _little_endian(array("f", self.vector)) if self.vector else None,
            mode=self.mode,
        )


decode = msgpack.Decoder(Pushed, ext_hook=values.untagged).decode
decode_all = msgpack.Decoder(list[Pushed], ext_hook=values.untagged).decode
split = msgpack.Decoder(list[Raw]).decode


def check(raw: Raw) -> None:
    """Raise unless the record is sure to go into a collection, since the inbox keeps its order."""
    check_size(len(raw))
    record = decode(raw)
    if not _NESTING.isdisjoint(map(type, record.fields.values())):
        _check_nested(record.fields, DEEPEST_FIELD)
    if record.vector and not math.isfinite(sum(record.document().vector or ())):
        raise HeadraceError("its vector holds NaN or infinity")


def check_size(size: int) -> None:
    if size > LARGEST_RECORD:
        raise HeadraceError(f"it is larger than {LARGEST_RECORD >> 20} MiB")


def reason_for(error: Exception) -> str:
    """The decoder names a member by its position."""
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    names = Pushed.__struct_fields__
    return re.sub(
        r"`\$\[(\d+)\]", lambda at: f"`{names[int(at[1])]}", describe(HeadraceError(error))
    )


def vector_bytes(vector: Sequence[float]) -> bytes:
    try:
        return _little_endian(array("f", iter(vector))).tobytes()
    except TypeError:
        raise HeadraceError("its vector must be a list of numbers") from None


def _little_endian(floats: "array[float]") -> "array[float]":
    if sys.byteorder == "big":
        floats.byteswap()
    return floats


def _check_nested(value: Any, depth: int) -> None:
    if depth < 0:
        raise HeadraceError(_TOO_DEEP)
    if type(value) is dict and not all(type(name) is str for name in value):
        raise HeadraceError("the names of its fields must be text")
    for item in value.values() if type(value) is dict else value:
        if type(item) in _NESTING:
            _check_nested(item, depth - 1)
