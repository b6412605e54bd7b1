"""POSIX ownership, modes and ACLs as rules, for every source that meets them."""

from collections.abc import Iterable, Mapping
from typing import Literal

from headrace.model.access import EVERYONE, Acl

READ, SEARCH = 4, 1
ANYONE = Acl([EVERYONE])


def posix_acl(
    wanted: int,
    uid: int,
    gid: int,
    mode: int,
    users: Mapping[int, int] = {},
    groups: Iterable[tuple[int, int]] | None = None,
) -> Acl:
    """Who has one right, `READ` or `SEARCH`, to a file or a folder. Root always has.

    With an ACL, the mode's group bits are its mask. `users` then has the bits of each named user,
    and `groups` those of each group, the owning one included.
    """
    mask = mode >> 3
    if groups is None or not mask & 7:  # Linux does not look at an ACL whose mask is empty
        users, groups = {}, [(gid, mask)]
    classes = [("uid:0", wanted), (f"uid:{uid}", mode >> 6)]
    classes += [(f"uid:{id}", bits & mask) for id, bits in sorted(users.items())]
    # Any one of a person's groups may grant, so those that do come first.
    masked = sorted((not bits & mask & wanted, id) for id, bits in groups)
    classes += [(f"gid:{id}", 0 if refused else wanted) for refused, id in masked]
    first: dict[str, bool] = {}
    for principal, bits in classes:
        first.setdefault(principal, bool(bits & wanted))
    others = bool(mode & wanted)
    kept = list(first.items())
    while kept and kept[-1][1] == others:  # so that equal rights make equal rules
        kept.pop()
    entries: list[tuple[Literal["allow", "deny"], str]] = [
        ("allow" if allowed else "deny", principal)
        for principal, allowed in kept + [(EVERYONE, True)] * others
    ]
    return Acl.ordered(entries)


def behind(folders: Iterable[Acl], file: Acl) -> Acl:
    """Those who may read a file, and search every folder on the way to it."""
    return Acl.all(*[level for level in (*folders, file) if level != ANYONE] or [ANYONE])
