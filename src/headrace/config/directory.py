"""Asking the authorities who a person is, with name mapping and a short cache."""

import re
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from headrace.config.plugins import Spec, construct, split
from headrace.config.settings import at, typed
from headrace.config.state import state_folder
from headrace.model import EVERYONE, PUBLIC, Authority, ConfigError, Context, Person
from headrace.model.access import check_authority, tokens
from headrace.model.errors import describe

SYSTEM = "system"
_CACHE_SECONDS = 60
_RETRY_SECONDS = 5  # so that each search need not sit through an outage's time-out
_MOST_CACHED = 10_000


class Lookup:
    """One authority, with how names are mapped for it and how long its answers hold."""

    def __init__(
        self,
        authority: Authority,
        names: Sequence[tuple[str, str]] = (),
        cache_seconds: float = _CACHE_SECONDS,
    ) -> None:
        self.authority, self._seconds = authority, cache_seconds
        try:
            self._names = [(re.compile(pattern), into) for pattern, into in names]
            for pattern, into in self._names:
                pattern.sub(into, "")
        except (re.error, IndexError) as error:
            raise ConfigError(
                f"names needs [regular expression, replacement] pairs: {error}"
            ) from None
        self._answers: dict[str, tuple[float, Sequence[str] | str | None]] = {}
        self._opening, self._opened = threading.Lock(), False

    def mapped(self, user: str) -> str:
        """By the first pattern that matches the whole name."""
        for pattern, into in self._names:
            if match := pattern.fullmatch(user):
                return match.expand(into)
        return user

    def ask(self, user: str, context: Context) -> Sequence[str] | str | None:
        """Their principals, None for a stranger, or why there is no answer."""
        name, now = self.mapped(user), time.monotonic()
        expiry, answer = self._answers.get(name, (now, None))
        if expiry > now:
            return answer
        expiry = now + self._seconds
        try:
            self.open(context)
            found = self.authority.principals(name) if name else None
            answer = None if found is None else tokens(found)
        except Exception as error:
            answer, expiry = describe(error), time.monotonic() + min(self._seconds, _RETRY_SECONDS)
        if len(self._answers) >= _MOST_CACHED:
            self._answers = {}
        self._answers[name] = expiry, answer
        return answer

    def open(self, context: Context) -> None:
        with self._opening:
            if not self._opened:
                self.authority.open(context)
                self._opened = True

    def close(self) -> None:
        with self._opening:
            if self._opened:
                self._opened = False
                self.authority.close()


class Directory:
    """Authorities by name: objects, or tables as in `[authorities.NAME]`. Threads may share it.

    `system`, the machine's own accounts, is there unless another takes its name.
    """

    def __init__(
        self, authorities: Mapping[str, Authority | Spec] = {}, folder: Path | None = None
    ) -> None:
        self.configured = set(authorities)
        self._specs: dict[str, Authority | Spec] = {
            SYSTEM: {"type": SYSTEM, "cache_seconds": 0},  # it is quick, and has its own cache
            **authorities,
        }
        self._folder, self._lookups = folder, dict[str, Lookup]()
        for name in self._specs:
            check_authority(name)

    def lookup(self, name: str) -> Lookup:
        if name not in self._lookups:
            with at(f"authorities.{name}"):
                self._lookups.setdefault(name, _lookup(self._specs[name], self._folder))
        return self._lookups[name]

    def person(self, user: str, *, state: Path | None = None) -> Person:
        """An authority that does not know them, or cannot be reached, grants them nothing."""
        if not isinstance(user, str):
            raise ConfigError(f"a user is given by name, as text, and {user!r} is none")
        context = Context("", state or state_folder(), dry_run=True)
        principals, known_to, doubts = {PUBLIC}, set(), {}
        for name in self._specs:
            try:
                answer = self.lookup(name).ask(user, context)
            except ConfigError as error:  # such as a missing secret, which must stop no other
                answer = describe(error)
            if answer is None:
                doubts[name] = f"authority '{name}' does not know {user!r}"
            elif isinstance(answer, str):
                doubts[name] = f"authority '{name}' could not be asked ({answer})"
            else:
                principals.update(f"{name}:{principal}" for principal in (*answer, EVERYONE))
                known_to.add(name)
        if known_to or not self.configured:
            if _is_name(user):
                principals.update(tokens([user]))
            elif not known_to:
                doubts[""] = f"{user!r} is not a person's name"
            if "" not in doubts:
                known_to.add("")
        return Person(user, frozenset(principals), frozenset(known_to), doubts)

    def close(self) -> None:
        for lookup in self._lookups.values():
            lookup.close()


def _is_name(user: str) -> bool:
    """Whoever may choose their login must not get a group, or a rule, by choosing it."""
    return ":" not in user and user not in ("", EVERYONE)


def _lookup(spec: Authority | Spec, folder: Path | None) -> Lookup:
    if isinstance(spec, Authority):
        return Lookup(spec)
    kinds: dict[str, Any] = {"names": list[tuple[str, str]], "cache_seconds": float}
    if isinstance(spec, Mapping) and isinstance(spec.get("type"), Authority):
        settings = dict(spec)
        found = settings.pop("type")
    else:
        found, settings = split("authority", spec, folder)
    options = {}
    for name in kinds.keys() & settings.keys():
        with at(name):
            options[name] = typed(settings.pop(name), kinds[name])
    return Lookup(construct(Authority, found, settings, folder, also=kinds), **options)
