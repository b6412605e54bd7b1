"""Active Directory, which knows people and groups by their security identifiers (SIDs)."""

import time
from collections.abc import Iterator
from struct import unpack_from

from headrace.authorities.ldap.connection import Entry
from headrace.authorities.ldap.tree import Tree, spellings
from headrace.model import Unavailable

_CAPABILITY = "1.2.840.113556.1.4.800"
_DISABLED = 2
_SECONDS_FROM_1601_TO_1970 = 11_644_473_600
# Everyone, Network, Authenticated Users and This Organization: a logon adds these.
_IMPLICIT = ("S-1-1-0", "S-1-5-2", "S-1-5-11", "S-1-5-15")
_BUILT_IN = "S-1-5-32-"
# What joining a domain does on each machine: Domain Admins become its Administrators, and
# Domain Users its Users.
_JOINED = {512: "S-1-5-32-544", 513: "S-1-5-32-545"}


class ActiveDirectory(Tree):
    name_attributes = ("sAMAccountName", "userPrincipalName")
    person_filter = "(sAMAccountType=805306368)"  # not computers, contacts or groups
    person_attributes = (
        *("objectSid", "sIDHistory", "uidNumber", "gidNumber"),
        *("userAccountControl", "accountExpires"),
    )
    group_filter = "(objectClass=group)"
    group_attributes = ("sAMAccountName", "sIDHistory", "gidNumber")

    @staticmethod
    def serves(root: Entry) -> bool:
        return _CAPABILITY in root.texts("supportedCapabilities")

    def disabled(self, person: Entry) -> bool:
        flags = int(self._needed(person, "userAccountControl")[0])
        expiry = int(self._needed(person, "accountExpires")[0])  # in tenths of a microsecond
        expired = expiry and expiry / 1e7 - _SECONDS_FROM_1601_TO_1970 <= time.time()
        return bool(flags & _DISABLED or expired)

    def memberships(self, person: Entry) -> Iterator[str]:
        """The server works out the nested and primary groups, as it would for a logon."""
        domain = sid_text(self._needed(person, "objectSid")[0]).rpartition("-")[0]
        token = self._needed(self.searcher.read(person.dn, ["tokenGroups"]), "tokenGroups")
        sids = set(map(sid_text, token))
        for group in self.matching([f"(objectSid={sid})" for sid in sorted(sids)]):
            sids.update(map(sid_text, group.raw("sIDHistory")))
            yield from spellings("group:", group.texts("sAMAccountName"))
            yield from spellings("gid:", group.texts("gidNumber"))
        yield from map(sid_text, person.raw("objectSid", "sIDHistory"))
        yield from _IMPLICIT
        # A domain's built-in groups count on its controllers only. File servers have their own.
        yield from (sid for sid in sids if not sid.startswith(_BUILT_IN))
        yield from (local for rid, local in _JOINED.items() if f"{domain}-{rid}" in sids)

    def _needed(self, entry: Entry, attribute: str) -> list[bytes]:
        if values := entry.raw(attribute):
            return values
        raise Unavailable(
            f"{self.searcher.server} does not show the {attribute} of '{entry.dn}'; "
            "let user read it, and ask a controller of that domain on port 389 or 636"
        )


def sid_text(sid: bytes) -> str:
    """The `S-1-5-…` form of a binary SID (MS-DTYP 2.4.2)."""
    if len(sid) < 8 or len(sid) != 8 + 4 * sid[1]:
        raise Unavailable(f"the directory gave a damaged SID: {sid.hex()}")
    issuer = int.from_bytes(sid[2:8], "big")
    parts = (sid[0], issuer if issuer < 1 << 32 else f"0x{issuer:012X}")
    return "-".join(map(str, ("S", *parts, *unpack_from(f"<{sid[1]}I", sid, 8))))
