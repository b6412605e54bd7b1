"""What a person may find: their principals, and the rules in the ledger that they pass."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import replace

from headrace.config.authorities import directory_of
from headrace.config.glance import job_states, while_unchanged
from headrace.config.state import Place, state_folder
from headrace.ledger import JobState, LedgerFile
from headrace.model import Person, Tokens
from headrace.model.access import ALL, KINDS, RULE, Rule, authority_of, joined_in
from headrace.model.verdict import Judge, Parents, named_by, parents_in, spelled

if TYPE_CHECKING:
    from headrace.config.directory import Directory

_MOST_PEOPLE = 256


class Reasoning(Struct):
    """Whether a person finds the records with one access, and why."""

    access: Tokens
    allowed: bool
    reason: str


def tokens(user: str | Person, state: Place = None) -> list[str]:
    """A person may find the records whose `access` holds any of these.

    An authority that does not know them, or cannot be reached, is logged as a warning.
    """
    return list(tokens_of(user, state_folder(state)))


def tokens_of(user: str | Person, state: Path) -> Sequence[str]:
    person = user if isinstance(user, Person) else person_of(user, state)
    if person is not user and person.doubts:
        import logging

        for line in warnings(person):
            logging.getLogger("headrace").warning(line)
    return _rulebook(state).tokens(person)


def person_of(user: str, state: Path, directory: "Directory | None" = None) -> Person:
    """With only the doubts that bear on this state folder."""
    jobs = job_states(state).values()
    directory = directory or directory_of(state, jobs)
    person = directory.person(user, state=state)
    used = _authorities_used(jobs, state)
    relevant = {"", *used, *directory.configured}
    doubts = {name: why for name, why in person.doubts.items() if name in relevant}
    for name in sorted(used - person.known_to - doubts.keys()):
        doubts[name] = (
            f"a job's access has '{name}:…' without an authority, as in 'corp:{name}:…'"
            if name in KINDS
            else f"authority '{name}' has no [authorities.{name}] table"
        )
    return replace(person, doubts=doubts)


def warnings(person: Person) -> list[str]:
    return [f"{why[0].upper()}{why[1:]}, so it grants nothing" for why in person.doubts.values()]


def reasoning(person: Person, accesses: Iterable[Tokens], state: Path) -> list[Reasoning]:
    book = _rulebook(state)
    judge = Judge(person, book.rules, book.parents)
    verdicts = {access: judge.admits(access) for access in accesses}
    return [
        Reasoning(access, bool(allowed), why if access else "it is closed to everybody")
        for access, (allowed, why) in verdicts.items()
    ]


def spelled_rules(accesses: Iterable[Tokens], state: Path) -> dict[str, str]:
    """In words, each rule that these name."""
    rules = _rulebook(state).rules
    named = {name for access in accesses for token in access for name in joined_in(token)}
    return {token: spelled(rules[token]) for token in sorted(named & rules.keys())}


class _Rulebook:
    """A ledger's rules and their parents at one moment, and who passed which."""

    def __init__(
        self, rules: Mapping[str, Rule], named: Sequence[tuple[str, str]], parents: Parents
    ) -> None:
        self.rules, self.named, self.parents = rules, named, parents
        self._answers: dict[object, Tokens] = {}

    def tokens(self, person: Person) -> Tokens:
        found = self._answers.get(key := (person.principals, person.known_to))
        if found is None:
            if len(self._answers) >= _MOST_PEOPLE:
                self._answers = {}
            judge = Judge(person, self.rules, self.parents)
            passed = [token for token in self.rules if judge.token(token)[0]]
            found = self._answers[key] = (*sorted(person.principals), *sorted(passed))
        return found


_by_revision: WeakValueDictionary[int, _Rulebook] = WeakValueDictionary()


@while_unchanged
def _rulebook(ledger: LedgerFile) -> _Rulebook:
    """Most of a sync's writes change no rule and no parent, and then the answers still hold."""
    book = _by_revision.get(revision := ledger.revision())
    rules = book.rules if book else ledger.rules()
    named = book.named if book else sorted(parents_in(rules))
    parents = _parents(ledger, named)
    if not (book and book.parents == parents):
        book = _Rulebook(rules, named, parents)
        if revision == ledger.revision():  # or these rules may be of a later one
            _by_revision[revision] = book
    return book


def _parents(ledger: LedgerFile, named: Sequence[tuple[str, str]]) -> Parents:
    """An empty access is also what is left of one that could not be read, denials and all."""
    return {
        (job, entry.id): entry.access
        for job, ids in groupby(named, lambda parent: parent[0])
        for entry in ledger.book(job).lookup(id for _, id in ids).values()
        if entry.access and not (entry.closed or entry.gone)
    }


def _authorities_used(jobs: Iterable[JobState], state: Path) -> set[str]:
    """Those of the jobs' sources, and those that the jobs' own access names."""
    used = set()
    for job in jobs:
        if job.access_mode != "override":
            used.add(job.authority)
        for token in job.access or ():
            rule = _rulebook(state).rules.get(token) if token.startswith((RULE, ALL)) else None
            names = named_by(rule) if rule else [token]
            used.update(authority_of(name) for name in names if not name.startswith((RULE, ALL)))
    return used - {""}
