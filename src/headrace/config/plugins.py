"""Making a plug-in from a type and its settings."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from headrace.config.registry import EXAMPLES, Kind, find
from headrace.config.settings import arguments, at, typed
from headrace.model import ConfigError, Output, Source, Step
from headrace.model.errors import describe
from headrace.model.fingerprint import public
from headrace.model.functions import FunctionStep

P = TypeVar("P")
Spec = str | Mapping[str, Any]
"""A type, or a table of a type and its settings."""

_PACE = {"concurrency": int, "rate": float, "host_rate": float}


def make_source(spec: Spec, folder: Path | None = None) -> Source:
    """Any source takes the settings that pace it, and the name of its authority."""
    found, settings = split("source", spec, folder)
    authority = settings.pop("authority", None)
    pace = {name: settings.pop(name) for name in _PACE if name in settings}
    source = construct(Source, found, settings, folder, also=[*_PACE, "authority"])
    if authority is not None:
        with at("authority"):
            source.authority = typed(authority, str)
    for name, value in pace.items():
        with at(name):
            setattr(source, name, number := typed(value, _PACE[name]))
            if not number > 0:
                raise ConfigError("it must be more than 0")
    return source


def make_output(spec: Spec, folder: Path | None = None) -> Output:
    return construct(Output, *split("output", spec, folder), folder, also=["key"])


def make_step(spec: Spec, folder: Path | None = None) -> Step:
    """A step that has a name can be imported by a worker, so it is isolated unless it says no."""
    found, settings = split("step", spec, folder)
    if callable(found) and not isinstance(found, type | Step):
        found = FunctionStep(found)
    if isinstance(found, FunctionStep):
        step: Step = found.configured(**arguments(found.function, settings, folder, skip=1))
    else:
        step = construct(Step, found, settings, folder)
    if step.isolated is None and not step.portable:
        step.isolated = True
    return step


def split(kind: Kind, spec: Spec, folder: Path | None) -> tuple[Any, dict[str, Any]]:
    settings = {"type": spec} if isinstance(spec, str) else spec
    if not isinstance(settings, Mapping) or not isinstance(settings.get("type"), str):
        raise ConfigError(f"the {kind} needs a type, as in {EXAMPLES[kind]}")
    rest = dict(settings)
    return find(kind, rest.pop("type"), folder), rest


def construct(
    base: type[P],
    found: Callable[..., Any],
    settings: dict[str, Any],
    folder: Path | None,
    also: Iterable[str] = (),
) -> P:
    if isinstance(found, base):
        if settings:
            raise ConfigError(
                f"it names an object, which takes no settings such as '{min(settings)}'"
            )
        return found
    if not callable(found) or (isinstance(found, type) and not issubclass(found, base)):
        raise ConfigError(f"its type must be a subclass of headrace.{base.__name__}")
    if getattr(found, "nested_rules", None):
        from headrace.config.rules import with_rules

        settings = with_rules(found, settings, folder)
    if isinstance(found, type):
        receiver = found.__init__ if found.__init__ is not object.__init__ else lambda self: None  # type: ignore[misc]
        given = arguments(receiver, settings, folder, skip=1, also=also)
    else:
        given = arguments(found, settings, folder, also=also)
    try:
        plugin = found(**given)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(describe(error)) from error
    if not isinstance(plugin, base):
        raise ConfigError(f"its type must give a headrace.{base.__name__}")
    if isinstance(found, type) and hasattr(plugin, "note_settings"):  # a rule has no fingerprint
        plugin.note_settings(public(given))
    return plugin
