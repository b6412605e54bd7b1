"""Filters written as FIELD=VALUE."""

from collections.abc import Iterable

from headrace.model import ConfigError


def conditions(pairs: Iterable[str]) -> dict[str, list[str]]:
    """Several values for one field mean any of them."""
    where: dict[str, list[str]] = {}
    for pair in pairs:
        field, equals, value = pair.partition("=")
        if not (field.strip() and equals):
            raise ConfigError(f"where takes FIELD=VALUE, not {pair!r}")
        where.setdefault(field.strip(), []).append(value)
    return where
