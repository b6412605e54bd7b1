"""Finding a person and their groups in the usual schemas: RFC 4519, RFC 2307 and its successor."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice

from headrace.authorities.ldap.connection import Entry, Searcher, escaped
from headrace.model import Unavailable

ROOT = ("defaultNamingContext", "namingContexts", "supportedCapabilities")
"""What a server is asked about itself."""

_MOST_GROUPS = 20_000
_TERMS = 200  # in one filter, which keeps it below the 256 kB that OpenLDAP takes from anybody
_SIDS = ("sambaSID", "ipaNTSecurityIdentifier")
_LOCKS = ("nsAccountLock", "pwdAccountLockedTime", "pwdEndTime", "shadowExpire", "sambaAcctFlags")
_LOCKED_FOR_GOOD = "000001010000"  # any other time is a lock-out after wrong passwords
_OTHER_KINDS = re.compile(r".*:.*|[Ss]-1-[\d-]+|public", re.DOTALL)
_DN = re.compile(r"[\w.-]+=.*,.*=", re.DOTALL)  # as a group's name, it would pose as another group


class Tree:
    """Groups are found by searching for their members, so no list of members is ever read."""

    name_attributes: Sequence[str] = ("uid",)
    person_filter = "(objectClass=*)"
    person_attributes: Sequence[str] = ("uid", "uidNumber", "gidNumber", *_SIDS, *_LOCKS)
    group_filter = (
        "(|(objectClass=groupOfNames)(objectClass=groupOfUniqueNames)"
        "(objectClass=groupOfMembers)(objectClass=posixGroup)(objectClass=group))"
    )
    group_attributes: Sequence[str] = ("cn", "gidNumber", *_SIDS)

    def __init__(
        self,
        searcher: Searcher,
        base: str,
        group_base: str,
        name_attribute: str | None,
    ) -> None:
        self.searcher, self.base, self.group_base = searcher, base, group_base
        if name_attribute:
            self.name_attributes = (name_attribute,)

    def principals(self, user: str, user_filter: str | None) -> set[str] | None:
        person = self._person(user, user_filter)
        if person is None or self.disabled(person):
            return None
        names = [n for n in person.texts(*self.name_attributes) if not _OTHER_KINDS.fullmatch(n)]
        return {
            *spellings("", names),
            *spellings("uid:", person.texts("uidNumber")),
            *spellings("gid:", person.texts("gidNumber")),
            *self.memberships(person),
        }

    def disabled(self, person: Entry) -> bool:
        now = time.strftime("%Y%m%d%H%M%S", time.gmtime())
        return (
            any(value.lower() == "true" for value in person.texts("nsAccountLock"))
            or any(at.startswith(_LOCKED_FOR_GOOD) for at in person.texts("pwdAccountLockedTime"))
            or any(end[:14] <= now for end in person.texts("pwdEndTime"))
            or any(0 < int(day) * 86400 <= time.time() for day in person.texts("shadowExpire"))
            or any("D" in flags for flags in person.texts("sambaAcctFlags"))
        )

    def memberships(self, person: Entry) -> Iterator[str]:
        yield from person.texts(*_SIDS)
        terms = [
            *_holding([person]),
            *(f"(memberUid={escaped(name)})" for name in person.texts("uid")),
            *(f"(gidNumber={escaped(primary)})" for primary in person.texts("gidNumber")),
        ]
        for group in self._nested(terms):
            yield f"group:{group.dn.lower()}"  # for names that several groups share
            yield from spellings("group:", filterfalse(_DN.match, group.texts("cn")))
            yield from spellings("gid:", group.texts("gidNumber"))
            yield from group.texts(*_SIDS)

    def _nested(self, terms: list[str]) -> Iterable[Entry]:
        """The groups that match any term, and all that hold those, a level at a time."""
        found: dict[str, Entry] = {}
        while terms:
            level = []
            for group in self.matching(terms):
                if found.setdefault(group.dn.lower(), group) is group:
                    level.append(group)
                if len(found) > _MOST_GROUPS:
                    raise Unavailable(f"a person cannot be in more than {_MOST_GROUPS:,} groups")
            terms = _holding(level)
        return found.values()

    def matching(self, terms: Sequence[str]) -> Iterator[Entry]:
        for start in range(0, len(terms), _TERMS):
            filter = f"(&{self.group_filter}(|{''.join(terms[start : start + _TERMS])}))"
            yield from self.searcher.search(self.group_base, filter, self.group_attributes)

    def _person(self, user: str, user_filter: str | None) -> Entry | None:
        by_name = "".join(f"({name}={{user}})" for name in self.name_attributes)
        filter = (user_filter or f"(|{by_name})").replace("{user}", escaped(user))
        attributes = sorted({*self.name_attributes, *self.person_attributes})
        matches = self.searcher.search(self.base, f"(&{self.person_filter}{filter})", attributes)
        found = list(islice(matches, 2))
        if len(found) > 1:
            raise Unavailable(
                f"'{user}' names both '{found[0].dn}' and '{found[1].dn}'; "
                "narrow base or user_filter"
            )
        return found[0] if found else None


def spellings(prefix: str, names: Iterable[str]) -> set[str]:
    """Directories ignore case, and principals do not, so each comes in lower case too."""
    return {prefix + spelling for name in names for spelling in (name, name.lower())}


def _holding(members: Iterable[Entry]) -> list[str]:
    return [f"({name}={escaped(m.dn)})" for m in members for name in ("member", "uniqueMember")]


def default_base(root: Entry) -> str:
    trees = root.texts("defaultNamingContext") or root.texts("namingContexts")
    if len(trees) != 1:
        raise Unavailable(f"set base to where the people are: {' or '.join(trees) or 'a DN'}")
    return trees[0]
