"""Exact terms: for keys, jobs and tokens, and for the field values that `where` compares.

Fields are taken in their JSON form, so a record read back gives the same terms as the original.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from msgspec import DecodeError, json

from headrace.model import ConfigError

_LONGEST_TERM = 200
_NESTED = frozenset((list, dict))
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?")


def keyword(value: str) -> str:
    """A term for any string. Tantivy would silently drop a long one."""
    if len(value) <= _LONGEST_TERM and value.isprintable():
        return value
    return "\0" + sha256(value.encode(errors="surrogatepass")).hexdigest()


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each single value of a field, with its name. Nested names are joined by dots."""
    if type(value) is list:
        for item in value:
            yield from leaves(name, item)
    elif type(value) is dict:
        for key, item in value.items():
            yield from leaves(f"{name}.{key}", item)
    else:
        yield name, value


def describe_fields(fields: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The terms that `where` finds the fields by, and the texts among them."""
    terms, texts = [], []
    values: Iterable[tuple[str, Any]] = fields.items()
    if not _NESTED.isdisjoint(map(type, fields.values())):
        values = (leaf for field in fields.items() for leaf in leaves(*field))
    for name, value in values:
        if type(value) is not str:
            terms.append(_term(name, value))
        elif not (date := _DATE.fullmatch(value)):
            terms.append(_term(name, value))
            texts.append(value)
        else:
            terms.append(_term(name, value[:10]))
            if date[1]:
                terms.append(_term(name, _instant(value)))
    return terms, texts


def wanted_terms(name: str, wanted: object) -> Iterator[str]:
    """The terms of which a record needs any one, for its field to equal what is wanted."""
    try:
        plain = json.decode(json.encode(wanted))
    except UnicodeError:  # no record holds a lone surrogate
        return
    except TypeError as error:
        raise ConfigError(f"where: {name!r} cannot be compared with {wanted!r}") from error
    for path, value in leaves(name, plain):
        if type(value) is not str:
            yield _term(path, value)
            continue
        date = _DATE.fullmatch(value)
        yield _term(path, _instant(value) if date and date[1] else value)
        # The command line has only strings, so one also stands for what it spells.
        with suppress(DecodeError):
            yield _term(path, json.decode(value.lower(), type=bool | int | float | None))


def _term(name: str, value: object) -> str:
    if type(value) is float and value.is_integer():
        value = int(value)
    kind = "=" if type(value) is str else "#"
    return keyword(f"{len(name)}:{name}{kind}{value}")


def _instant(value: str) -> str:
    """One spelling for a moment, whatever its time zone."""
    try:
        moment = datetime.fromisoformat(value)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
    except (ValueError, OverflowError):
        return value
