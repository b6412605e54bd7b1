"""Selecting documents by their fields."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any


def matches(fields: Mapping[str, Any], where: Mapping[str, Any]) -> bool:
    """Each named field holds one of the wanted values. Text matches a value's spelling."""
    return all(
        any(_equal(held, one) for held in _held(fields, name) for one in values_of(wanted))
        for name, wanted in where.items()
    )


def values_of(field: Any) -> list[Any]:
    if hasattr(field, "tolist"):  # as NumPy's have
        field = field.tolist()
    if field is None:
        return []
    return list(field) if isinstance(field, list | tuple | set | frozenset) else [field]


def _held(fields: Mapping[str, Any], name: str) -> list[Any]:
    """Dots reach into nested values, as in a search."""
    if name in fields:
        return values_of(fields[name])
    outer, _, inner = name.partition(".")
    nested = [value for value in values_of(fields.get(outer)) if isinstance(value, Mapping)]
    return [value for mapping in nested for value in _held(mapping, inner)]


def _equal(held: object, wanted: object) -> bool:
    if not isinstance(wanted, str) or isinstance(held, str):
        return held == wanted
    with suppress(ValueError):
        if isinstance(held, datetime):
            return wanted == held.date().isoformat() or datetime.fromisoformat(wanted) == held
        if isinstance(held, float):
            return float(wanted) == held
    return wanted.lower() == str(held).lower()
