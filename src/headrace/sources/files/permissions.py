"""Who can open a file: its owner, mode and POSIX ACL, and those of every folder on the way."""

import errno
import os
import struct
from functools import lru_cache
from pathlib import PurePath

from headrace.model import Acl
from headrace.model.posix import ANYONE, READ, SEARCH, behind, posix_acl

_ATTRIBUTE = "system.posix_acl_access"
_HEADER, _ENTRY = 4, struct.Struct("<HHI")  # a version; then a tag, the bits and an id for each
_USER, _OWNING_GROUP, _GROUP = 2, 4, 8
_HAS_ACLS = hasattr(os, "getxattr")


def way_to(folder: str) -> str:
    """The folders from `/` down to this one that keep anybody out, a word for each.

    It is the `access_version` of the files there, since their own ctime covers the rest.
    """
    way = ""
    for path in map(str, [*reversed(PurePath(folder).parents), folder]):
        way = way_into(way, path, os.stat(path))
    return way


def way_into(way: str, folder: str | int, status: os.stat_result) -> str:
    word = _word(status, acl_attribute(folder))
    return way if _acl(word, SEARCH) == ANYONE or word in way.split() else f"{way} {word}"


def readers(way: str, status: os.stat_result, acl: bytes) -> Acl:
    return _readers(way, _word(status, acl))


def acl_attribute(file: str | int) -> bytes:
    try:
        return os.getxattr(file, _ATTRIBUTE) if _HAS_ACLS else b""
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return b""
        raise


def _word(status: os.stat_result, acl: bytes) -> str:
    return f"{status.st_uid}:{status.st_gid}:{status.st_mode & 0o777}:{acl.hex()}"


@lru_cache(4096)
def _readers(way: str, word: str) -> Acl:
    return behind([_acl(folder, SEARCH) for folder in way.split()], _acl(word, READ))


@lru_cache(4096)
def _acl(word: str, wanted: int) -> Acl:
    *numbers, attribute = word.split(":")
    uid, gid, mode = map(int, numbers)
    if not attribute:
        return posix_acl(wanted, uid, gid, mode)
    entries = list(_ENTRY.iter_unpack(bytes.fromhex(attribute)[_HEADER:]))
    users = {id: bits for tag, bits, id in entries if tag == _USER}
    groups = [(id, bits) for tag, bits, id in entries if tag == _GROUP]
    groups += [(gid, bits) for tag, bits, _ in entries if tag == _OWNING_GROUP]
    return posix_acl(wanted, uid, gid, mode, users, groups)
