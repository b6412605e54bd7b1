"""Whether a person passes a rule. Every permission model is decided here, and only here."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from msgspec import Struct

from headrace.model.access import ALL, PUBLIC, RULE, Rule, Tokens, authority_of, joined_in

Verdict: TypeAlias = tuple[bool | None, str]
"""Allowed, denied, or None if the rule says nothing of them; and what decided."""

Parents: TypeAlias = Mapping[tuple[str, str], Tokens]
"""By job and id, the access of each parent that exists and is not closed."""

_SILENT: Verdict = (None, "no entry names them")
_DEEPEST = 100


class Person(Struct, frozen=True):
    """Someone, as the authorities know them."""

    name: str
    principals: frozenset[str] = frozenset([PUBLIC])
    """In full, as records hold them."""
    known_to: frozenset[str] = frozenset()
    """The authorities that told all their principals. The empty name stands for their own."""
    doubts: Mapping[str, str] = {}
    """By authority, why it told nothing."""


class _TooDeep(Exception):
    pass


class Judge:
    """Decides for one person. What cannot be known counts against them."""

    def __init__(self, person: Person, rules: Mapping[str, Rule], parents: Parents) -> None:
        self._held, self._known_to = person.principals, person.known_to
        self._deniable = _spellings(person)
        self._rules, self._parents = rules, parents
        self._verdicts: dict[str, Verdict] = {}
        self._depth = 0

    def admits(self, access: Tokens) -> Verdict:
        """The verdict on a record, which any one of its tokens opens."""
        verdict = _SILENT
        for token in access:
            found = self.token(token)
            if found[0]:
                return found
            if verdict is _SILENT:
                verdict = found
        return verdict

    def token(self, token: str) -> Verdict:
        if token in self._held:
            return True, f"allow {token}"
        if not token.startswith((RULE, ALL)):
            return _SILENT
        if token not in self._verdicts:
            try:
                self._verdicts[token] = self._look_up(token)
            except _TooDeep:
                self._verdicts.pop(token, None)
                if self._depth:  # only the one that was asked about is known to be too deep
                    raise
                return False, f"its parents are more than {_DEEPEST} deep"
        return self._verdicts[token]

    def _look_up(self, token: str) -> Verdict:
        if self._depth >= _DEEPEST:
            raise _TooDeep
        self._verdicts[token] = False, "its parents form a circle"
        self._depth += 1
        try:
            rule = self._rules.get(token) or rule_of_joined(token)
            return self._decide(rule) if rule else (False, f"{token} is not in the ledger")
        finally:
            self._depth -= 1

    def _decide(self, rule: Rule) -> Verdict:
        kind, *parts = rule
        if kind == "list":
            return self._first_entry(parts)
        if kind == "parent":
            if (access := self._parents.get((parts[0], parts[1]))) is None:
                return False, f"its parent '{parts[1]}' is missing or closed"
            allowed, why = self.admits(access)
            return allowed, why if " in parent '" in why else f"{why} in parent '{parts[1]}'"
        reasons = []
        for part in parts:
            allowed, why = self._decide(part)
            if kind == "first" and allowed is not None:
                return allowed, why
            if kind == "all" and not allowed:
                return False, why if allowed is False or part[0] != "list" else _lacking(part)
            reasons.append(why)
        return (True, ", and ".join(dict.fromkeys(reasons))) if kind == "all" else _SILENT

    def _first_entry(self, entries: list[str]) -> Verdict:
        for entry in entries:
            name = entry[1:]
            if entry[0] == "+":
                if name in self._held:
                    return True, f"allow {name}"
                if name.startswith((RULE, ALL)) and (verdict := self.token(name))[0]:
                    return verdict
            elif name.casefold() in self._deniable:
                return False, f"deny {name}"
            elif authority_of(name) not in self._known_to:
                return False, f"deny {name}, which no authority ruled out"
        return _SILENT


def _spellings(person: Person) -> set[str]:
    """Directories ignore case and map names, and searching as `BOB` must not escape `deny bob`."""
    held = {principal.casefold() for principal in person.principals}
    return held | {principal.partition(":")[2] for principal in held if principal.count(":") == 1}


def rule_of_joined(token: str) -> Rule | None:
    """A token that joins others spells out its own rule."""
    names = joined_in(token)
    return ("all", *(("list", f"+{name}") for name in names)) if len(names) > 1 else None


def leaves(rule: Rule) -> Iterator[Rule]:
    """Its lists and its parents."""
    if rule[0] in ("list", "parent"):
        yield rule
    else:
        for part in rule[1:]:
            yield from leaves(part)


def named_by(rule: Rule) -> list[str]:
    """The principals and the tokens in its lists."""
    return [entry[1:] for kind, *entries in leaves(rule) if kind == "list" for entry in entries]


def parents_in(rules: Mapping[str, Rule]) -> set[tuple[str, str]]:
    """The job and the id of each document that they name."""
    return {(a[1], a[2]) for rule in rules.values() for a in leaves(rule) if a[0] == "parent"}


def spelled(rule: Rule) -> str:
    """For people to read."""
    kind, *parts = rule
    if kind == "parent":
        return f"as '{parts[1]}'"
    if kind == "list":
        return ", ".join(("allow " if e[0] == "+" else "deny ") + e[1:] for e in parts) or "nobody"
    return (" and " if kind == "all" else " or else ").join(f"({spelled(p)})" for p in parts)


def _lacking(rule: Rule) -> str:
    return f"no entry names them in ({spelled(rule)})"
