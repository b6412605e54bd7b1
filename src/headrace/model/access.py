"""Who may find a record: a list of tokens, of which a person needs any one.

A token is `public`, a principal, the name of a rule (`rule:HASH`), or several of those that must
all be held (`all:[...]`).

A source spells its principals as its own system does, and names their authority in
`Source.authority`. The engine puts that name in front, so `group:hr` becomes `corp:group:hr`.
Authorities spell them likewise, also without their name:

    ann, ann@example.com      a person, by login name or address
    group:hr                  a group, by name
    uid:1000, gid:100         POSIX ids
    S-1-5-21-…                a Windows SID, of a person or a group
    everyone                  all whom the authority knows; no authority needs to return it
    public                    anybody at all; it never gets a name in front

Principals are compared exactly, except that a denial ignores case. One without a colon is the name
that a person searches as. Jobs and steps write principals in full.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, Literal, Self, TypeAlias

from msgspec import json
from xxhash import xxh3_128_hexdigest

from headrace.model.errors import ConfigError, suggest
from headrace.model.text import escape

Access: TypeAlias = Sequence[str]
"""The principals that may read a document, or an `Acl`. Empty means nobody."""

Tokens: TypeAlias = tuple[str, ...]
"""Access as records hold it: sorted, each token once."""

Rule: TypeAlias = Sequence[Any]
"""Allows a person, denies them, or says nothing. It is one of:

    ("list", "+ann", "-bob", ...)    the first entry that names them decides
    ("first", rule, rule, ...)       the first rule that says anything decides
    ("all", rule, rule, ...)         allows if each does, and otherwise denies
    ("parent", job, id)              as the access of that document or fragment
"""

Inherit: TypeAlias = Literal["both_permit", "child_override", "parent_override"]

PUBLIC = "public"
EVERYONE = "everyone"
NOBODY: Tokens = ()
RULE, ALL = "rule:", "all:"
KINDS = ("group", "uid", "gid")
"""Of principal, as in `group:hr`."""

_SIGNS = {"allow": "+", "deny": "-"}
_INHERIT = ("both_permit", "child_override", "parent_override")
_MOST_PAIRS = 1000
_MOST_JOINED = 8


class Acl(tuple[str, ...]):
    """Access that a list of readers cannot express. It goes wherever such a list does.

        Acl(allow=["group:staff"], deny=["bob"])        a denial wins
        Acl.ordered([("allow", sid), ("deny", other)])  the first match wins, as in NTFS
        Acl.all(share, folder, file)                    each must allow
        Acl(allow=["ann"], parent="handbook")           so must the document `handbook`

    A `parent` is an access, or the id of a document or a `Fragment` of the same job. An id is
    looked up at each search, so a change to the parent rewrites no child, and a parent that is
    missing or closed denies. Without `allow`, whoever is not denied is left to the parent.

    As a tuple it holds its tokens. Making one costs a hash, so a source should reuse equal ones.
    """

    rules: Mapping[str, Rule]
    """What its tokens stand for."""

    def __new__(
        cls,
        allow: Iterable[str] | None = None,
        deny: Iterable[str] = (),
        *,
        parent: Access | str | None = None,
        inherit: Inherit = "both_permit",
    ) -> Self:
        if inherit not in _INHERIT:
            raise ConfigError(f"inherit cannot be '{inherit}'; {suggest(str(inherit), _INHERIT)}")
        if isinstance(allow, Acl) or isinstance(deny, Acl):
            raise ConfigError("allow and deny take principals; join rules with Acl.all or parent=")
        own = ("list", *_signed("-", tokens(deny)), *_signed("+", tokens(allow or ())))
        if parent is None:
            return cls._of(own)
        above, rules = _parent(parent), rules_of(parent)
        if inherit == "parent_override":
            return cls._of(("first", above, own), rules)
        kind = "first" if allow is None or inherit == "child_override" else "all"
        return cls._of((kind, own, above), rules)

    @classmethod
    def ordered(cls, entries: Iterable[tuple[Literal["allow", "deny"], str]]) -> Self:
        """The first entry that names a person decides. Reaching the end lets nobody in."""
        first: dict[str, str] = {}
        for effect, principal in entries:
            if effect not in _SIGNS:
                raise ConfigError(f"an entry is ('allow' or 'deny', principal), not {effect!r}")
            first.setdefault(tokens([principal])[0], _SIGNS[effect])
        return cls._of(("list", *(sign + name for name, sign in first.items())))

    @classmethod
    def all(cls, *levels: Access) -> Self:
        """Those whom every level allows. Without any level, nobody."""
        distinct = list(dict.fromkeys(map(tokens, levels))) or [NOBODY]
        distinct = [level for level in distinct if PUBLIC not in level] or [(PUBLIC,)]
        parts = list(map(rule_of, distinct))
        return cls._of(("all", *parts) if len(parts) > 1 else parts[0], rules_of(*distinct))

    @classmethod
    def _of(cls, rule: Rule, rules: Mapping[str, Rule] = {}) -> Self:
        if rule[0] == "list" and all(entry[0] == "+" for entry in rule[1:]):
            return cls.restored(sorted({entry[1:] for entry in rule[1:]}), rules)
        token = RULE + xxh3_128_hexdigest(json.encode(rule))
        return cls.restored([token], {**rules, token: rule})

    @classmethod
    def restored(cls, held: Iterable[str], rules: Mapping[str, Rule]) -> Self:
        """From its tokens and its `rules`."""
        acl = tuple.__new__(cls, held)
        acl.rules = rules
        return acl

    def __reduce__(self) -> tuple[Any, ...]:
        return Acl.restored, (tuple(self), self.rules)


def tokens(access: Iterable[str]) -> Tokens:
    """A source has few distinct accesses among many documents, so the answers are remembered."""
    if type(access) is Acl:
        return access
    if isinstance(access, dict):  # its keys would pass for principals
        raise ConfigError("an access is a list of principals, or Acl(allow=[...], deny=[...])")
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


def rules_of(*accesses: object) -> dict[str, Rule]:
    """The rules that came along. Tokens read back from the ledger or a collection bring none."""
    return {t: rule for acl in accesses if type(acl) is Acl for t, rule in acl.rules.items()}


def rule_of(access: Access) -> Rule:
    held = tokens(access)
    rule = rules_of(held).get(held[0]) if len(held) == 1 else None
    return rule or ("list", *_signed("+", held))


def narrowed(old: Tokens, new: Tokens) -> Tokens:
    """Those whom both admit. Outdated text loses readers at once, but never gains any."""
    if PUBLIC in old or old == new:
        return new
    if PUBLIC in new:
        return old
    return _with_rules(_narrowed(tuple(old), tuple(new)), old, new)


@lru_cache(1024)
def _narrowed(old: Tokens, new: Tokens) -> Tokens:
    """One person may hold a token of each. Past the limits, such people are left out."""
    common = set(old) & set(new)
    only_old, only_new = set(old) - common, set(new) - common
    if len(only_old) * len(only_new) > _MOST_PAIRS:
        return tuple(sorted(common))
    terms = {frozenset(joined_in(token)) for token in common}
    for one, other in product(only_old, only_new):
        term = {*joined_in(one), *joined_in(other)}
        # Whoever holds another principal of an authority holds its `everyone` too.
        term -= {own for name in term if (own := f"{authority_of(name)}:{EVERYONE}") != name}
        if len(term) <= _MOST_JOINED and sum(":" not in name for name in term) < 2:  # one name each
            terms.add(frozenset(term))
    least = [term for term in terms if len(term) == 1 or not any(t < term for t in terms)]
    return tuple(
        sorted(ALL + json.encode(sorted(t)).decode() if len(t) > 1 else min(t) for t in least)
    )


def joined_in(token: str) -> list[str]:
    """The tokens that this one requires together, which for most is just itself."""
    if token.startswith(ALL + '["'):
        try:
            return json.decode(token.removeprefix(ALL), type=list[str])
        except ValueError:  # a principal that only looks like one
            pass
    return [token]


def appended(given: Tokens, extra: Tokens) -> Tokens:
    """With further readers. The denials of `extra` hold against those given too."""
    if not rules_of(extra):
        return _with_rules(tokens((*given, *extra)), given)
    return Acl._of(("first", rule_of(extra), rule_of(tuple(given))), rules_of(given, extra))


def authority_of(principal: str) -> str:
    """Empty for a bare name."""
    authority, colon, _ = principal.partition(":")
    return authority if colon else ""


def check_authority(name: str) -> None:
    if not re.fullmatch(r"[\w.-]+", name) or name in KINDS or f"{name}:" in (RULE, ALL):
        raise ConfigError(
            f"{name!r} cannot name an authority; use letters, digits and dashes, as in 'corp', "
            "but none of rule, all, group, uid and gid"
        )


def scoped(access: Access, authority: str, job: str) -> Tokens:
    """With the authority's name on each principal and the job's on each parent, if not yet so."""
    held = tokens(access)
    return _scoped(held, authority, job) if authority or type(held) is Acl else held


@lru_cache(4096, typed=True)
def _scoped(held: Tokens, authority: str, job: str) -> Tokens:
    rules = rules_of(held)
    found: dict[str, Rule] = {}

    def name(token: str) -> str:
        if token in rules:
            acl = Acl._of(rewritten(rules[token]))
            found.update(acl.rules)
            return acl[0]
        if token.startswith(ALL) and len(names := joined_in(token)) > 1:
            return ALL + json.encode(sorted(map(name, names))).decode()
        if not authority or token == PUBLIC or token.startswith((RULE, f"{authority}:")):
            return token
        return f"{authority}:{token}"

    def rewritten(rule: Rule) -> Rule:
        kind, *rest = rule
        if kind == "parent":
            return kind, rest[0] or job, rest[1]
        if kind == "list":
            return kind, *(entry[0] + name(entry[1:]) for entry in rest)
        return kind, *map(rewritten, rest)

    names = tokens([name(token) for token in held])
    return Acl.restored(names, found) if found else names


def _parent(parent: Access | str) -> Rule:
    """The engine fills in the job."""
    return ("parent", "", escape(str(parent))) if isinstance(parent, str | int) else rule_of(parent)


def _with_rules(held: Tokens, *origins: Tokens) -> Tokens:
    return Acl.restored(held, rules) if (rules := rules_of(*origins)) else held


def _signed(sign: str, names: Iterable[str]) -> list[str]:
    return [sign + name for name in names]
