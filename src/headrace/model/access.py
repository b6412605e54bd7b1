"""Who may find a record: a list of tokens, of which a person needs any one."""

from collections.abc import Sequence
from typing import TypeAlias

Access: TypeAlias = Sequence[str]
"""The principals that may read a document. Empty means nobody."""

Tokens: TypeAlias = tuple[str, ...]
"""Access as records hold it: sorted, each token once."""

PUBLIC = "public"
NOBODY: Tokens = ()


def tokens(access: Access) -> Tokens:
    return (access,) if isinstance(access, str) else tuple(sorted(set(access)))


def narrowed(old: Tokens, new: Tokens) -> Tokens:
    """Those whom both admit. Outdated text loses readers at once, but never gains any."""
    if PUBLIC in old:
        return new
    if PUBLIC in new:
        return old
    return tuple(sorted(set(old) & set(new)))
