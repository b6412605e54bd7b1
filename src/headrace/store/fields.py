"""Updating a document's fields, and selecting documents by them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from headrace.model import Document

_ATTRIBUTES = ("text", "title", "url", "type")


def merged(stored: Document | None, update: Document) -> Document:
    """Applying an update twice gives the same as applying it once, so a crash does no harm."""
    doc = (stored or Document(update.id, part=update.part)).replace(mode="merged")
    if update.access is not None:
        doc.access = update.access
    if update.mode == "partial":
        for name in _ATTRIBUTES:
            setattr(doc, name, getattr(update, name) or getattr(doc, name))
        doc.content = doc.content if update.content is None else update.content
        doc.vector = doc.vector if update.vector is None else update.vector
    for name, value in update.fields.items():
        held, given = _values(doc.fields.get(name)), _values(value)
        if update.mode == "append":
            for item in given:
                held += [item] * (item not in held)
            value = held
        elif update.mode == "remove":
            kept = [item for item in held if item not in given]
            value = doc.fields.get(name) if kept == held else kept or None
        if value is None:
            doc.fields.pop(name, None)
        else:
            doc.fields[name] = value
    return doc


def matches(fields: Mapping[str, Any], where: Mapping[str, Any]) -> bool:
    """Each named field holds one of the wanted values. Text matches a value's spelling."""
    return all(
        any(_equal(held, one) for held in _values(fields.get(name)) for one in _values(wanted))
        for name, wanted in where.items()
    )


def _equal(held: object, wanted: object) -> bool:
    if not isinstance(wanted, str) or isinstance(held, str):
        return held == wanted
    if isinstance(held, datetime):
        return wanted in (held.isoformat(), held.date().isoformat())
    return wanted.lower() == str(held).lower()


def _values(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
