"""Who may find a record: a list of tokens, of which a person needs any one."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from headrace.model.text import escape

Access: TypeAlias = Sequence[str]
"""The principals that may read a document. Empty means nobody."""

Tokens: TypeAlias = tuple[str, ...]
"""Access as records hold it: sorted, each token once."""

PUBLIC = "public"
NOBODY: Tokens = ()


def tokens(access: Access) -> Tokens:
    """A source has few distinct accesses among many documents, so the answers are remembered."""
    return _tokens((access,) if isinstance(access, str) else tuple(access))


@lru_cache(1024)
def _tokens(principals: tuple[str, ...]) -> Tokens:
    names = set(principals)
    try:
        plain = "".join(names).isprintable()
    except TypeError:  # numbers, as user ids often are
        plain = False
    if not plain:
        names = {name if name.isprintable() else escape(name) for name in map(str, names)}
    return tuple(sorted(names))


def narrowed(old: Tokens, new: Tokens) -> Tokens:
    """Those whom both admit. Outdated text loses readers at once, but never gains any."""
    if PUBLIC in old:
        return new
    if PUBLIC in new:
        return old
    return tuple(sorted(set(old) & set(new)))
