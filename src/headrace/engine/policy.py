"""From the access that a source or a step gives to the one that records get."""

from typing import Literal, TypeAlias

from msgspec import Struct

from headrace.model import Access, Tokens
from headrace.model.access import appended, narrowed, scoped, tokens

AccessMode: TypeAlias = Literal["fallback", "append", "override"]


class Inherited(tuple[str, ...]):
    """The document's own access, as opposed to one that a step set, even an equal one."""

    __slots__ = ()


class Assumed(Inherited):
    """The source gave none, so a step may supply it."""

    __slots__ = ()


class Policy(Struct, frozen=True):
    job: str
    authority: str
    default: Tokens
    mode: AccessMode

    def given(self, access: Access | None) -> Tokens | None:
        """What the source gave, as the ledger keeps it."""
        return None if access is None else scoped(access, self.authority, self.job)

    def effective(self, given: Tokens | None) -> Tokens:
        if given is None or self.mode == "override":
            return self.default
        return given if self.mode == "fallback" else appended(given, self.default)

    def assumes(self, given: Tokens | None) -> bool:
        return given is None and self.mode != "override"

    def shaping(self) -> object:
        """What only a fetch can apply, since parts may come with an access of their own."""
        return self.authority, self.mode, self.mode == "append" and self.default


def limited(before: Access | None, after: Access | None, job: str, grants: bool) -> Access | None:
    """The access of what a step made. It has no reader that its input lacked, unless it grants."""
    if after is None or (isinstance(after, Inherited) and after == before):
        return before
    own = scoped(after, "", job)
    if grants or before is None or type(before) is Assumed:
        return own
    return narrowed(tokens(before), own)
