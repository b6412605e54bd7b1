"""From the records that programs send to their form on the wire, and back."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from msgspec import Raw, msgpack

from headrace.model import Document, HeadraceError
from headrace.model.access import rules_of, tokens
from headrace.model.text import storable
from headrace.store import pushed, values
from headrace.store.pushed import Pushed
from headrace.store.updates import check_mode

Sendable: TypeAlias = Document | Mapping[str, Any]

_AS_DICT, _AS_DOCUMENT = "d", "D"  # begins the note, so that a record comes back as it was sent
_MEANINGFUL = ("id", "title", "text", "url", "access", "vector", "mode", "fields")
_encode = msgpack.Encoder().encode


def packed(record: Sendable, mode: str | None, origin: str) -> Raw:
    """Raises `HeadraceError`, `TypeError` or `ValueError`, saying what is wrong with the record."""
    if isinstance(record, Document):
        doc, note = record, _AS_DOCUMENT + origin
    else:
        doc, note = _document(record, has_mode=mode is None), _AS_DICT + origin
    id: object = doc.id
    if type(id) is not str and (isinstance(id, bool) or not isinstance(id, str | int)):
        raise HeadraceError("it has no id" if id is None else "its id must be text or an integer")
    if id == "":
        raise HeadraceError("its id is empty")
    how: Any = mode or doc.mode
    wire = Pushed(str(id), how, _text(doc.title), _text(doc.text), _text(doc.url), note=note)
    if how != "replace":
        check_mode(how)
    wire.fields = {str(name): values.tagged(value) for name, value in doc.fields.items()}
    wire.part, wire.type = doc.part, doc.type
    if doc.access is not None:
        if rules_of(doc.access) or isinstance(doc.access, Mapping):
            raise HeadraceError("its access must be a list of principals")
        wire.access = list(tokens(doc.access))
    if doc.content is not None:
        pushed.check_size(doc.size)
        wire.content = doc.read()
    if doc.vector is not None:
        wire.vector = pushed.vector_bytes(doc.vector)
    pushed.check_size(len(data := _encode(wire)))
    return Raw(data)


def unpacked(raw: Raw) -> tuple[Sendable, str]:
    """The record, with the origin that it was sent with."""
    # Unchecked: the server may have refused it for breaking a limit.
    wire = Pushed(*msgpack.decode(raw, ext_hook=values.untagged))
    doc, form, origin = wire.document(), wire.note[:1], wire.note[1:]
    return doc if form == _AS_DOCUMENT else _dict(doc), origin


def _dict(doc: Document) -> dict[str, Any]:
    """The reverse of `_document`."""
    fields = dict(doc.fields)
    own = {
        "id": doc.id,
        "title": doc.title,
        "text": doc.text,
        "url": doc.url,
        "vector": doc.vector and list(doc.vector),
        "mode": doc.mode != "replace" and doc.mode,
        "fields": {name: fields.pop(name) for name in _MEANINGFUL if name in fields},
    }
    access = {} if doc.access is None else {"access": doc.access}
    return fields | {name: value for name, value in own.items() if value} | access


def _document(record: Mapping[str, Any], *, has_mode: bool) -> Document:
    """Whatever has no meaning of its own is a field."""
    fields = dict(record)
    take = fields.pop
    doc = Document(take("id", None), take("text", ""), take("title", ""), take("url", ""))
    doc.fields, doc.access, doc.vector = fields, take("access", None), take("vector", None)
    if has_mode:
        doc.mode = take("mode", None) or "replace"
    if "fields" in fields and isinstance(fields["fields"], Mapping):
        fields.update(take("fields"))
    return doc


def _text(value: object) -> str:
    if type(value) is str:
        return value if value.isascii() else storable(value)
    if isinstance(value, Mapping | list | tuple | bytes):
        raise HeadraceError(f"its title, text and url must be text, not {type(value).__name__}")
    return "" if value is None else storable(str(value))
