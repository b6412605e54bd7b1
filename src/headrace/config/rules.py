"""Making a staging area's rules from their types and settings."""

from collections.abc import Mapping
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from headrace.config.plugins import Spec, construct, split
from headrace.config.settings import arguments, at
from headrace.sources.staging.rule import Rule, RuleLike


def make_rule(spec: Spec, folder: Path | None = None) -> RuleLike:
    """A function's settings are its parameters after the product."""
    found, settings = split("rule", spec, folder)
    if callable(found) and not isinstance(found, type | Rule):
        return update_wrapper(partial(found, **arguments(found, settings, folder, skip=1)), found)
    return construct(Rule, found, settings, folder)


def with_rules(owner: Any, settings: Mapping[str, Any], folder: Path | None) -> dict[str, Any]:
    """The settings, with rules in place of the types and tables that stand for them."""
    made = dict(settings)
    for name in settings.keys() & owner.nested_rules:
        specs, made[name] = made[name], []
        for position, spec in enumerate(specs if isinstance(specs, list | tuple) else [specs]):
            with at(name), at(f"[{position}]"):
                made[name].append(spec if callable(spec) else make_rule(spec, folder))
    return made
