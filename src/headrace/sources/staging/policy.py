"""The rules of a staging area, and the judgement that they pass on one product."""

from collections.abc import Sequence

from headrace.model import ConfigError
from headrace.sources.staging import snapshot
from headrace.sources.staging.errors import Reject, Wait
from headrace.sources.staging.product import Product
from headrace.sources.staging.rule import RuleLike, Rules, apply, every, listed, name_of, texts
from headrace.sources.staging.tidying import Delete
from headrace.sources.staging.xml import Malformed


class Policy:
    def __init__(
        self,
        preconditions: Rules,
        metadata: Rules,
        required: Sequence[str] | str,
        before: Rules,
        success: Rules,
        failure: Rules,
    ) -> None:
        self._preconditions, self._extractors = listed(preconditions), listed(metadata)
        self._required, self._before = texts(required), listed(before)
        self._actions = {
            "archived": _keyed("success", listed(success)),
            "rejected": _keyed("failure", listed(failure)),
        }
        early = every([*self._preconditions, *self._extractors, *self._before])
        if any(rule.removes for rule in early):
            raise ConfigError("delete and move go in success or failure, not before the ingest")
        if any(isinstance(rule, Delete) for rule in every(listed(failure))):
            raise ConfigError("deleting a rejected product or its sidecar would lose it; use move")
        rules = early + every([*listed(success), *listed(failure)])
        self.suffixes = tuple(dict.fromkeys(suffix for rule in rules for suffix in rule.suffixes))
        heeded = {suffix for rule in early for suffix in rule.suffixes}
        self.late_suffixes = tuple(suffix for suffix in self.suffixes if suffix not in heeded)
        """Those that have no say in the ingest, so that an action may write them."""
        self.folders = [folder for rule in rules for folder in rule.folders]

    def describe(self, product: Product) -> None:
        """Check that it is ready, and gather its metadata."""
        for suffix, seen in product.seen.items():
            snapshot.settle(product.location + suffix, seen)
        try:
            apply(self._preconditions, product)
        except (Reject, Malformed) as error:
            raise Wait(str(error)) from error
        apply(self._extractors, product)
        product.complete_metadata()
        if missing := [key for key in self._required if not product.first(key)]:
            raise Reject(f"it has no {', '.join(missing)} in its metadata")

    def admit(self, product: Product) -> None:
        if self._before:
            apply(self._before, product)
            product.complete_metadata()
        product.digest_sidecars()

    def outstanding(self, product: Product) -> list[tuple[str, RuleLike]]:
        """The actions that it still has coming, each with its key in the journal."""
        actions = self._actions.get(product.stage, {})
        return [(key, action) for key, action in actions.items() if key not in product.done]


def _keyed(phase: str, actions: list[RuleLike]) -> dict[str, RuleLike]:
    """By kind and number, so that adding one kind of action does not repeat the others."""
    names = [name_of(action) for action in actions]
    return {
        f"{phase} {names[n]} {names[:n].count(names[n])}": action
        for n, action in enumerate(actions)
    }
