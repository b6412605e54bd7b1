"""What a person may find: their principals, and the rules in the ledger that they pass."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from headrace.config.state import CONFIG_NAME, Place, state_folder
from headrace.ledger import Book, LedgerFile
from headrace.model import ConfigError, Person, Tokens
from headrace.model.access import Rule, joined_in
from headrace.model.verdict import Judge, parents_in, spelled

if TYPE_CHECKING:
    from headrace.config.directory import Directory

_MOST_PEOPLE = 256


class Rulebook:
    """The ledger's rules at one revision, and who passed which."""

    def __init__(self, revision: int, rules: Mapping[str, Rule]) -> None:
        self.revision, self.rules = revision, rules
        self._named = sorted(parents_in(rules))
        self._answers: tuple[object, dict[object, Tokens]] = None, {}

    def parents(self, books: Sequence[Book]) -> dict[tuple[str, str], Tokens]:
        """These change without any rule changing, so they are read each time."""
        by_name = {book.name: book for book in books}
        return {
            (job, entry.id): entry.access
            for job, named in groupby(self._named, lambda parent: parent[0])
            if job in by_name
            for entry in by_name[job].lookup(id for _, id in named).values()
            if entry.access is not None and not (entry.closed or entry.gone)
        }

    def tokens(self, person: Person, books: Sequence[Book]) -> Tokens:
        parents, (before, answers) = self.parents(books), self._answers
        if parents != before or len(answers) >= _MOST_PEOPLE:
            self._answers = parents, (answers := {})
        if (key := (person.principals, person.known_to)) not in answers:
            judge = Judge(person, self.rules, parents)
            passed = [token for token in self.rules if judge.token(token)[0]]
            answers[key] = (*sorted(person.principals), *sorted(passed))
        return answers[key]


_rulebooks: dict[str, Rulebook] = {}


def tokens(user: str | Person, state: Place = None) -> list[str]:
    """A person may find the records whose `access` holds any of these.

    An authority that does not know them, or cannot be reached, is logged as a warning.
    """
    return list(tokens_of(user, state_folder(state)))


def tokens_of(user: str | Person, state: Path) -> Sequence[str]:
    with closing(LedgerFile(state, create=False)) as ledger:
        books = ledger.books()
        person = user if isinstance(user, Person) else _person(user, state, books, None)
        found = _rulebook(ledger).tokens(person, books)
    if isinstance(user, str) and person.doubts:
        import logging

        for line in warnings(person):
            logging.getLogger("headrace").warning(line)
    return found


def warnings(person: Person) -> list[str]:
    return [
        f"{doubt[0].upper()}{doubt[1:]}, so it grants nothing" for doubt in person.doubts.values()
    ]


def person_of(user: str, state: Path, config: Path | None) -> Person:
    with closing(LedgerFile(state, create=False)) as ledger:
        return _person(user, state, ledger.books(), config)


class Reasoning(Struct):
    """Whether a person finds the records with one access, and why."""

    access: Tokens
    allowed: bool
    reason: str


def reasoning(person: Person, accesses: Iterable[Tokens], state: Path) -> list[Reasoning]:
    with closing(LedgerFile(state, create=False)) as ledger:
        book = _rulebook(ledger)
        judge = Judge(person, book.rules, book.parents(ledger.books()))
    verdicts = {access: judge.admits(access) for access in accesses}
    return [
        Reasoning(access, bool(allowed), why if access else "it is closed to everybody")
        for access, (allowed, why) in verdicts.items()
    ]


def spelled_rules(accesses: Iterable[Tokens], state: Path) -> dict[str, str]:
    """In words, each rule that these name."""
    with closing(LedgerFile(state, create=False)) as ledger:
        rules = _rulebook(ledger).rules
    named = {name for access in accesses for token in access for name in joined_in(token)}
    return {token: spelled(rules[token]) for token in sorted(named & rules.keys())}


def _rulebook(ledger: LedgerFile) -> Rulebook:
    revision, known = ledger.revision(), _rulebooks.get(ledger.id)
    if known is None or known.revision != revision:
        _rulebooks.clear()  # a process seldom searches more than one state folder
        known = _rulebooks[ledger.id] = Rulebook(revision, ledger.rules())
    return known


def _person(user: str, state: Path, books: Sequence[Book], config: Path | None) -> Person:
    """With only the doubts that bear on this state folder."""
    directory = _directory(config or _config_of(state, books))
    person = directory.person(user, state=state)
    used = {book.state.authority for book in books} - {""}
    doubts = {n: why for n, why in person.doubts.items() if n in used or n in directory.configured}
    for name in sorted(used - person.known_to - doubts.keys()):
        doubts[name] = f"authority '{name}' has no [authorities.{name}] table"
    if any(user.startswith(f"{name}:") for name in used):
        person = replace(person, principals=person.principals - {user})
    return replace(person, doubts=doubts)


def _config_of(state: Path, books: Sequence[Book]) -> Path | None:
    """The file with the authorities, whose secrets must not be copied into the state folder."""
    recorded = {os.fsdecode(book.state.config) for book in books if book.state.config}
    paths = {Path(os.path.realpath(path)) for path in recorded if os.path.isfile(path)}
    if not paths and state.name == ".headrace":  # the project was moved, or its jobs are in Python
        paths = {path for path in [state.parent / CONFIG_NAME] if os.path.isfile(path)}
    having = [path for path in sorted(paths) if _directory(path).configured]
    if len(having) > 1:
        raise ConfigError(
            f"{having[0]} and {having[1]} share a state folder, and both have authorities; "
            "keep the authorities in one of them"
        )
    return having[0] if having else None


def _directory(config: Path | None) -> "Directory":
    try:
        return _directory_in(config, config.read_bytes() if config else None)
    except OSError as error:
        raise ConfigError(f"cannot read {config}: {error.strerror}") from error


@lru_cache(16)
def _directory_in(config: Path | None, text: bytes | None) -> "Directory":
    """The same for as long as the file is, so that its cache outlasts a search."""
    from headrace.config.directory import Directory

    if config is None:
        return Directory()
    from headrace.config.file import ConfigFile

    return ConfigFile(config).directory()
