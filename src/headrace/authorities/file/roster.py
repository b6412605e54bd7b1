"""Who is in which group."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from unicodedata import normalize

from headrace.model import ConfigError

GROUP, _USER = "group:", "user:"


class Roster:
    """A name is one name in any case. Its principal comes in each spelling that the file has."""

    def __init__(
        self, users: Mapping[str, Iterable[str]], groups: Iterable[tuple[str, Iterable[str]]]
    ) -> None:
        """`users` gives further principals. A group may come several times."""
        self._own = defaultdict[str, set[str]](set)
        self._holders = defaultdict[str, set[str]](set)
        for user, principals in users.items():
            self._own[self._note(_USER, user)].update(map(_tidy, principals))
        listed = [(self._note(GROUP, group), members) for group, members in groups]
        known = {group for group, _ in listed}
        for group, members in listed:
            for member in map(_tidy, members):
                self._holders[self._member(member, group, known)].add(group)

    def principals(self, user: str) -> list[str] | None:
        reached = [_USER + _tidy(user).lower()]
        if reached[0] not in self._own:
            return None
        met = set(reached)
        for member in reached:
            reached += (new := self._holders.get(member, set()) - met)
            met |= new
        return sorted({principal for name in reached for principal in self._own[name]})

    def _member(self, member: str, group: str, known: set[str]) -> str:
        as_group = member.lower() if member.lower().startswith(GROUP) else GROUP + member.lower()
        if as_group == member.lower():
            if (key := self._note(GROUP, member)) not in known:  # a denial may rest on it
                raise ConfigError(f"{group} holds {member}, but there is no such group")
            return key
        if as_group in known and as_group != group:  # many people have a group of their own name
            raise ConfigError(
                f"'{member}' in {group} may be a person or a group; "
                f"write {GROUP}{member} or {_USER}{member}"
            )
        return self._note(_USER, member)

    def _note(self, kind: str, name: str) -> str:
        """Its key."""
        name = _tidy(name)
        if name.lower().startswith(kind):
            name = name[len(kind) :].strip()
        if not (name and name.isprintable()) or (kind == _USER and ":" in name):
            raise ConfigError(f"{name!r} cannot be the name of a {kind[:-1]}")
        prefix = GROUP if kind == GROUP else ""
        self._own[key := kind + name.lower()] |= {prefix + name, prefix + name.lower()}
        return key


def _tidy(name: str) -> str:
    return normalize("NFC", " ".join(name.split()))
