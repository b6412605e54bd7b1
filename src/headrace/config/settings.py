"""Checking a table of settings against the signature that will receive it."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from msgspec import ValidationError, convert

from headrace.model import ConfigError
from headrace.model.errors import keep_secret, suggest
from headrace.model.fingerprint import public

_VARIABLE = r"\$(\$?)\{(\w+)(?::-([^}]*))?\}"


@contextmanager
def at(key: str) -> Iterator[None]:
    """Put the key in front of any complaint from inside."""
    try:
        yield
    except ConfigError as error:
        nested = isinstance(error, _Placed)
        separator = "" if nested and str(error).startswith("[") else "." if nested else ": "
        raise _Placed(f"{key}{separator}{error}") from error.__cause__


class _Placed(ConfigError):
    """Its message begins with a key."""


def arguments(
    receiver: Callable[..., Any],
    table: Mapping[str, Any],
    folder: Path | None,
    *,
    skip: int = 0,
    also: Iterable[str] = (),
) -> dict[str, Any]:
    """The table as keyword arguments of the annotated types, paths resolved against the folder.

    The caller fills the first `skip` parameters, and has taken the keys `also` out of the table.
    """
    try:
        parameters = list(inspect.signature(receiver).parameters.values())
    except ValueError:
        raise ConfigError("its type must be written in Python; wrap it in a function") from None
    if len(parameters) < skip:
        raise ConfigError("its function must take a document")
    parameters = [p for n, p in enumerate(parameters) if n >= skip or p.kind is p.VAR_KEYWORD]
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        check_keys(table, named, also)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in table:
            raise ConfigError(f"'{name}' is missing")
    try:
        hints = get_type_hints(receiver)
    except (NameError, TypeError):  # annotations that exist only for a type checker
        hints = {}
    given = {}
    for name, value in table.items():
        with at(name):
            given[name] = typed(expanded(value, name), hints.get(name, Any), folder)
    return given


def check_keys(table: Mapping[str, Any], known: Collection[str], also: Iterable[str] = ()) -> None:
    for key in table:
        if key not in known:
            raise ConfigError(f"unknown key '{key}'; {suggest(key, [*known, *also])}")


def typed(value: Any, annotation: Any, folder: Path | None = None) -> Any:
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    if any(Path in get_args(kind) for kind in kinds) and isinstance(value, list):
        return [_path(item, folder) for item in value]
    if Path in kinds and value is not None:
        return _path(value, folder)
    try:
        return convert(value, annotation, strict=False)
    except ValidationError as error:
        message = str(error).replace(" | null", "").replace("`", "").replace("$", "")
        message = message.replace("object", "table").replace("Invalid enum", "invalid")
        if choices := [choice for choice in get_args(annotation) if isinstance(choice, str)]:
            message += f"; {suggest(str(value), choices)}"
        raise ConfigError(message[0].lower() + message[1:]) from None
    except TypeError:  # a type that TOML cannot spell is the plug-in's to check
        return value


def _path(value: Any, folder: Path | None) -> Path:
    if not isinstance(value, str | Path) or value == "" or "\0" in str(value):
        raise ConfigError("expected a path, in quotes")
    return (folder or Path()) / os.path.expanduser(value)


def expanded(value: Any, name: str = "") -> Any:
    """`${NAME}` and `${NAME:-default}` come from the environment. `$${NAME}` stays `${NAME}`."""
    if isinstance(value, dict):
        return {key: expanded(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [expanded(item, name) for item in value]
    if not isinstance(value, str):
        return value

    def variable(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        found = os.environ.get(match[2]) or match[3]
        if found is None:
            raise ConfigError(f"the environment variable {match[2]} is not set, or is empty")
        if name != "path" and found != match[3]:
            keep_secret(found)
        return found

    value = re.sub(_VARIABLE, variable, value)
    if not public({name: value}):
        keep_secret(value)
    return value
