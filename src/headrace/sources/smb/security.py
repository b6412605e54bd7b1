"""Who a Windows security descriptor lets in. The layout is that of MS-DTYP, section 2.4."""

import struct
from collections.abc import Collection, Iterator
from typing import Literal

from headrace.model import HeadraceError
from headrace.model.access import EVERYONE, Acl

_GENERIC_ALL, _GENERIC_EXECUTE, _GENERIC_READ = 1 << 28, 1 << 29, 1 << 31
READ = 0x1 | _GENERIC_READ | _GENERIC_ALL
"""The rights that each include reading a file's data."""
TRAVERSE = 0x20 | _GENERIC_EXECUTE | _GENERIC_ALL
"""Likewise for passing through a folder."""

_DACL_PRESENT, _INHERIT_ONLY = 0x4, 0x8
_ALLOW, _DENY, _CONDITIONAL_DENY = 0, 1, 10
_CONDITIONAL_ALLOWS = (5, 9, 11)
_EVERY_LOGIN = {"S-1-1-0", "S-1-5-2", "S-1-5-11"}  # Everyone, Network, Authenticated Users
_LOCAL_USERS, _OWNER_RIGHTS = "S-1-5-32-545", "S-1-3-4"
_UNIX = {"S-1-22-1": "uid", "S-1-22-2": "gid"}

_Entry = tuple[Literal["allow", "deny"], str]


def holders(descriptor: bytes, right: int, everyone: Collection[str] = ()) -> Acl:
    """Those who have a right. `everyone` names further SIDs that all people hold."""
    try:
        control, owner, _, _, dacl = struct.unpack_from("<2xHIIII", descriptor)
        if not (control & _DACL_PRESENT and dacl):
            return Acl([EVERYONE])  # no list at all, as opposed to an empty one
        owner_sid = _sid(descriptor, owner) if owner else ""
        return Acl.ordered(_entries(descriptor, dacl, right, owner_sid, everyone))
    except struct.error:
        raise HeadraceError("its security descriptor is damaged") from None


def _entries(
    descriptor: bytes, dacl: int, right: int, owner: str, everyone: Collection[str]
) -> Iterator[_Entry]:
    (count,), at = struct.unpack_from("<4xH", descriptor, dacl), dacl + 8
    rightless: list[str] = []
    for _ in range(count):
        kind, flags, size, mask = struct.unpack_from("<BBHI", descriptor, at)
        if size < 16:
            raise struct.error
        entry, at = descriptor[at : at + size], at + size
        if flags & _INHERIT_ONLY or kind in _CONDITIONAL_ALLOWS or (mask and not mask & right):
            continue
        if kind not in (_ALLOW, _DENY, _CONDITIONAL_DENY):
            yield "deny", EVERYONE  # it may deny anybody
            return
        sid = _sid(entry, 8)
        names = _principals(owner if sid == _OWNER_RIGHTS else sid)
        if not mask:  # how Samba shows a POSIX owner or group that is denied what others may do
            rightless += names if kind == _ALLOW else []
        elif sid in _EVERY_LOGIN or sid in everyone or (kind != _ALLOW and sid == _LOCAL_USERS):
            yield from (("deny", name) for name in rightless)
            yield "allow" if kind == _ALLOW else "deny", EVERYONE
            return
        else:
            yield from (("allow" if kind == _ALLOW else "deny", name) for name in names)


def _principals(sid: str) -> list[str]:
    """Samba makes SIDs of POSIX ids, which an authority may know in either spelling."""
    domain, _, number = sid.rpartition("-")
    return [sid, f"{_UNIX[domain]}:{number}"] if domain in _UNIX else [sid] if sid else []


def _sid(data: bytes, at: int) -> str:
    revision, count, authority = struct.unpack_from("BB6s", data, at)
    numbers = struct.unpack_from(f"<{count}I", data, at + 8)
    return "-".join(map(str, ("S", revision, int.from_bytes(authority), *numbers)))
