"""Digests of settings and code, which tell when earlier work no longer holds."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType
from weakref import WeakKeyDictionary

from xxhash import xxh3_64_hexdigest

from headrace.model.errors import keep_secret, without_passwords

_CONSTANTS = (str, bytes, int, float, type(None), PurePath, date, time, timedelta, Enum)
_SECRET_NAME = r"(?i)(^|_)(password|passwd|secret|token|api_?key|access_key|credentials?|auth)$"
_ORDINARY_TOO = r"(?i)^secret$|(?<!api)(?<!auth)(?<!access)(?<!bearer)(?<!refresh)_token$"
_DEEPEST = 20
_code_digests: WeakKeyDictionary[object, str] = WeakKeyDictionary()


def fingerprint(*values: object) -> str:
    """A digest of plain values that is the same in every process."""
    return xxh3_64_hexdigest(ascii(_plain(values)).encode())


def public(settings: Mapping[str, object]) -> dict[str, object]:
    """The settings without their secrets, since a new password must not redo any work.

    From now on the secrets are kept out of messages too.
    """
    kept = {}
    for name, value in settings.items():
        if not re.search(_SECRET_NAME, name):
            kept[name] = without_passwords(value) if isinstance(value, str) else value
        elif re.search(_ORDINARY_TOO, name) and value not in os.environ.values():
            kept[name] = value  # such as `mask_token`, or the `secret` that a step is to redact
        elif isinstance(value, str):
            keep_secret(value)
    return kept


def named(function: object, args: Sequence[object], skip: int = 0) -> dict[str, object]:
    """Positional arguments by their parameters' names, which tell the secrets among them."""
    code = getattr(function, "__code__", None)
    names = code.co_varnames[skip : code.co_argcount] if code else ()
    return {names[n] if n < len(names) else str(n): arg for n, arg in enumerate(args)}


def is_setting(value: object) -> bool:
    """Whether an argument of a source or an output is a setting, rather than data or a client."""
    if isinstance(value, tuple | frozenset):
        return all(map(is_setting, value))
    if isinstance(value, list | set):
        return all(isinstance(item, _CONSTANTS) for item in value)
    if (attributes := _attributes(value)) is not None:
        return all(
            isinstance(item, (*_CONSTANTS, tuple, list, set)) for item in attributes.values()
        )
    return isinstance(value, (*_CONSTANTS, re.Pattern))


def code_of(definition: object) -> str:
    """A digest of the module that defines a class or a function.

    It is remembered, because the file may be edited while the old code is still running.
    """
    if definition not in _code_digests:
        module = sys.modules.get(getattr(definition, "__module__", ""))
        try:
            digest = xxh3_64_hexdigest(Path(getattr(module, "__file__", "") or "").read_bytes())
        except OSError:  # typed at a prompt or in a notebook
            members = vars(definition).values() if isinstance(definition, type) else [definition]
            digest = fingerprint([getattr(member, "__code__", None) for member in members])
        _code_digests[definition] = digest
    return _code_digests[definition]


def _plain(value: object, depth: int = 0) -> object:
    inner = partial(_plain, depth=depth + 1)
    match value:
        case _ if isinstance(value, _CONSTANTS):
            return value
        case _ if depth > _DEEPEST:  # it may contain itself
            return None
        case Mapping():
            return sorted(((str(key), inner(item)) for key, item in value.items()), key=ascii)
        case list() | tuple():
            return list(map(inner, value))
        case set() | frozenset():
            return sorted(map(inner, value), key=ascii)
        case CodeType():
            return inner((value.co_code, value.co_consts, value.co_names))
        case FunctionType():
            return value.__qualname__, code_of(value)
        case re.Pattern():
            return value.pattern, value.flags
    if (attributes := _attributes(value)) is not None:
        return type(value).__qualname__, inner(public(attributes))
    # Clients and connections have no stable spelling.
    return getattr(value, "__qualname__", type(value).__qualname__)


def _attributes(value: object) -> dict[str, object] | None:
    """Those of a dataclass, or of its like from msgspec, pydantic or attrs."""
    for declared in (
        "__dataclass_fields__",
        "__struct_fields__",
        "model_fields",
        "__attrs_attrs__",
    ):
        if fields := getattr(type(value), declared, None):
            names = [getattr(field, "name", field) for field in fields]
            return {name: getattr(value, name, None) for name in names}
    return None
