"""The one contract of extractors, preconditions and actions."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

from headrace.model import ConfigError
from headrace.sources.staging.errors import Reject
from headrace.sources.staging.product import Product

Verdict: TypeAlias = Mapping[str, Any] | bool | None
RuleLike: TypeAlias = Callable[[Product], Verdict]
Rules: TypeAlias = Sequence[RuleLike] | RuleLike

_PLACEHOLDER = re.compile(r"\{(\{)|\{([\w./-]+)\}")


class Rule:
    """Does something with a product. A plain function of the product will do as well.

    It returns metadata to add, False for "no", or nothing. It may raise `Wait` or `Reject`.
    """

    suffixes: Sequence[str] = ()
    """The endings of the sidecars that it uses. Such files are never products."""
    folders: Sequence[Path] = ()
    """Where it writes. Products are not looked for there."""
    repeatable: bool = False
    """A second run changes nothing, so the journal need not hear of each one at once."""
    removes: bool = False
    """It takes files out of staging, which is allowed only once their fate is settled."""
    checks_product: bool = False
    """It calls `product.confirm()` itself, and writes no sidecar."""
    nested_rules: Sequence[str] = ()
    """The settings that hold further rules."""
    inner: Sequence[RuleLike] = ()
    """Those rules."""

    def __call__(self, product: Product) -> Verdict:
        raise NotImplementedError(f"{type(self).__name__} needs a __call__ method")


def listed(rules: Rules) -> list[RuleLike]:
    found = list(rules) if isinstance(rules, list | tuple) else [rules]
    for rule in found:
        if isinstance(rule, type) or not callable(rule):
            raise ConfigError(f"a rule is a function or an object such as Delete(), not {rule!r}")
    return found  # type: ignore[return-value]


def every(rules: Iterable[RuleLike]) -> list[Rule]:
    """The rules that are objects, with those inside them."""
    found = [rule for rule in rules if isinstance(rule, Rule)]
    return found + [inner for rule in found for inner in every(rule.inner)]


def name_of(rule: RuleLike) -> str:
    rule = getattr(rule, "func", rule)
    return getattr(rule, "__name__", type(rule).__name__)


def apply(rules: Iterable[RuleLike], product: Product) -> None:
    for rule in rules:
        verdict = rule(product) if product.stage == "new" else _act(rule, product)
        if verdict is False:
            raise Reject(f"it did not pass {name_of(rule)}")
        if verdict is not None and isinstance(verdict, Mapping):
            product.update(verdict)


def _act(action: RuleLike, product: Product) -> Verdict:
    """An action never meets a file that has taken the product's place."""
    if getattr(action, "checks_product", False):
        return action(product)
    product.confirm()
    try:
        return action(product)
    finally:
        if product.stage == "archived":
            product.adopt_sidecars()


def filled(template: str, product: Product, **more: str) -> str:
    """`{Key}` is a key's first value, and `{{` a brace. See also `path`, `id` and `reason`."""
    own = {"path": product.location, "id": product.id, "reason": product.reason} | more
    fallback = {"Filename": product.filename, "ProductName": product.filename}

    def value(match: re.Match[str]) -> str:
        if match[1] or match[2] in own:
            return match[1] or own[match[2]]
        if not (found := product.first(match[2]) or fallback.get(match[2])):
            raise Reject(f"it has no {match[2]} in its metadata")
        return found

    return _PLACEHOLDER.sub(value, template)


def dotted(suffix: str) -> str:
    """`met` and `.met` mean the same."""
    if "/" in suffix or not suffix.strip("."):
        raise ConfigError(f"a sidecar's suffix is an ending such as '.met', not {suffix!r}")
    return "." + suffix if suffix[0].isalnum() else suffix


def texts(values: Sequence[str] | str) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


class When(Rule):
    """Runs `then` for products that match, and `otherwise` for the rest. Bare, it is a group.

    mime and name are globs, such as `image/*` and `*.hdf`. passes are rules that must say yes.
    """

    nested_rules = ("then", "otherwise", "passes")

    def __init__(
        self,
        then: Rules,
        *,
        mime: Sequence[str] | str = (),
        name: Sequence[str] | str = (),
        passes: Rules = (),
        otherwise: Rules = (),
    ) -> None:
        self._then, self._otherwise, self._passes = listed(then), listed(otherwise), listed(passes)
        self._types, self._names = texts(mime), texts(name)
        self.inner = self._then + self._otherwise + self._passes

    def __call__(self, product: Product) -> None:
        apply(self._then if self._matches(product) else self._otherwise, product)

    def _matches(self, product: Product) -> bool:
        for globs, value in ((self._types, product.type), (self._names, product.filename)):
            if globs and not any(fnmatchcase(value.lower(), glob.lower()) for glob in globs):
                return False
        try:
            apply(self._passes, product)
        except Reject:
            return False
        return True
