"""Comparing what the source says with the ledger, to decide what a document needs."""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from headrace.engine.deliver import changes
from headrace.engine.deliver.changes import NOTHING, Change
from headrace.engine.job import Definition
from headrace.engine.process.fetching import version_text
from headrace.engine.process.tasks import Held, Product, Result, Seen, Trouble
from headrace.engine.route import Route
from headrace.ledger import Delivery, Entry, Failure, Rules
from headrace.model import NOBODY, Ref, Tokens
from headrace.model.fingerprint import fingerprint
from headrace.model.text import storable, unescape

Changes = Iterator[tuple[Route, Change]]
_SET_ASIDE_SECONDS = 6 * 3600
_NOTHING_HELD = Held()


class Planner:
    def __init__(self, job: Definition, routes: Sequence[Route], rules: Rules) -> None:
        self._job, self._routes, self._rules, self._policy = job, routes, rules, job.policy
        outputs = sorted((route.name, route.fingerprint) for route in routes)
        self.setup = int(fingerprint(job.source.fingerprint(), outputs, self._policy), 16)
        """Stands for the whole configuration."""
        self._last_access: object = None
        self._access_text = ""

    def stamp(self, id: str, ref: Ref) -> int:
        """One number for all that would make any output stale."""
        access = ref.access if ref.access_version is None else ref.access_version
        if access is not self._last_access:  # neighbours in a listing mostly share theirs
            self._access_text = _digest(ref.access_version) or _text(self._policy.given(access))
            self._last_access = access if isinstance(access, str | tuple | None) else object()
        text = f"{id}\0{ref.version}\0{self._access_text}"  # as `_stamp`, but a call is costly here
        return xxh3_64_intdigest(text.encode(errors="surrogatepass"), self.setup) >> 1

    def access_changes(self, ref: Ref, entry: Entry) -> Changes:
        """What the listing alone tells us to change. It goes ahead of any content."""
        entry.access_version = _digest(ref.access_version)
        if ref.access is not None:
            self._note_access(entry, self._policy.given(ref.access), listed=True)
        for route in self._routes:
            if (old := entry.deliveries.get(route.name)) and old.access != self._access(entry):
                current = self._current(route, old, entry, version_text(ref.version), ref)
                yield route, self._restricting(route, old, entry, current)

    def unread_changes(self, ref: Ref, entry: Entry, *, forbidden: bool = False) -> Changes:
        """Without a fetch, close the records of a changed document whose access comes with one."""
        version = version_text(ref.version)
        changed = entry.access_listed or version not in (None, entry.version)
        unknown = changed and ref.access is None and entry.access is not None
        if forbidden or (unknown and self._policy.mode != "override"):
            entry.closed = True
            for route in self._routes:
                if old := entry.deliveries.get(route.name):
                    yield route, closing(route, old, ref)

    def stale(self, ref: Ref, entry: Entry) -> dict[str, Held]:
        """The outputs that need the document fetched, with what each holds."""
        if not entry.deliveries:
            return dict.fromkeys([route.name for route in self._routes], _NOTHING_HELD)
        version, stale = version_text(ref.version), {}
        for route in self._routes:
            old = entry.deliveries.get(route.name, NOTHING)
            if old.bound and old.access != self._access(entry):
                stale[route.name] = (
                    Held(old.basis, old.access) if old.access is not None else Held()
                )
            elif not self._current(route, old, entry, version, ref):
                stale[route.name] = Held(old.basis, old.access if old.bound else None)
        return stale

    def waiting(self, ref: Ref, entry: Entry) -> str | None:
        """Why a failed document is not to be tried now."""
        failure = entry.failure
        if failure is None or failure.stamp != self._stamp(entry.id, ref.version):
            return None
        if self._job.retries.spent(failure.attempts, time.time() - failure.since):
            return f"{failure.reason} (given up; `sync --full` tries again)"
        return f"{failure.reason} (not yet due again)" if failure.due > time.time() else None

    def outcome_changes(self, ref: Ref, entry: Entry, result: Result) -> Changes:
        """Note in the entry what the fetch found, and say what each output needs."""
        seen = result.seen
        if isinstance(seen, Trouble):
            yield from self.unread_changes(ref, entry, forbidden=seen.kind == "forbidden")
            return
        self._note(ref, entry, self._completed(entry, seen) if seen.unread else seen)
        access = self._access(entry)
        self._rules.note(access)
        # A document with children is fetched every time, since only it can name them.
        version = None if seen.children else seen.version
        for route in self._routes:
            old = entry.deliveries.get(route.name, NOTHING)
            product = result.products.get(route.name)
            stamp = route.stamp(version, entry.access_listed)
            keys = result.cache_keys.get(route.name)
            if not isinstance(product, Product):
                if old is NOTHING and not keys:
                    continue
                current = product is None and stamp is not None and stamp == old.stamp
                change = self._restricting(route, old, entry, current)
                change.cache_keys, change.cache_adds = keys, True
            elif product.records is None:
                change = self._restricting(route, replace(old, stamp=stamp), entry, True)
            else:
                change = changes.replacing(
                    old, product, access, stamp, route.state.epoch, in_place=route.in_place
                )
                change.cache_keys, change.cache_adds = keys or [], bool(self._job.replays)
            yield route, change

    def failure(self, ref: Ref, entry: Entry, troubles: Sequence[Trouble]) -> Failure:
        stamp, now = self._stamp(entry.id, ref.version), time.time()
        last = entry.failure if entry.failure and entry.failure.stamp == stamp else None
        asked = max(trouble.after or 0 for trouble in troubles)
        fatal = any(trouble.kind == "fatal" for trouble in troubles)
        if fatal and last and last.fatal and ref.version is not None:
            asked = _SET_ASIDE_SECONDS  # or every sync would sit through its time limit again
        return Failure(
            "; ".join(dict.fromkeys(trouble.reason for trouble in troubles)),
            version_text(ref.version),
            storable(ref.url or ""),
            stamp,
            attempts=last.attempts + 1 if last else 1,
            since=last.since if last else now,
            due=now + asked if asked else 0,
            fatal=fatal,
        )

    def seal(self, entry: Entry) -> None:
        """Give the entry its stamp if every output is in step with its version and access."""
        entry.stamp = None
        if entry.version is None or entry.failure or entry.gone:
            return
        access = self._access(entry)
        for route in self._routes:
            old = entry.deliveries.get(route.name, NOTHING)
            if old.access != access or old.stamp != route.stamp(entry.version, entry.access_listed):
                return
        entry.closed &= bool(self._job.replays)
        listed = entry.access_version or _text(self._given(entry) if entry.access_listed else None)
        entry.stamp = self._stamp(entry.id, entry.version, listed)

    def _stamp(self, id: str, version: object, access: str = "") -> int:
        text = f"{id}\0{version}\0{access}"
        return xxh3_64_intdigest(text.encode(errors="surrogatepass"), self.setup) >> 1

    def _completed(self, entry: Entry, seen: Seen) -> Seen:
        """Skipping a document for one output must not lose what a fetch for another found."""
        seen = replace(seen, container=entry.container)
        if seen.version is not None and seen.version == entry.version:
            seen.content, seen.size, seen.type = (
                entry.content or seen.content,
                entry.size,
                entry.type,
            )
            if seen.access is None and not entry.access_listed:
                seen.access = entry.access
                return seen
        if seen.access is None:  # only a fetch can tell, so no delivery may go without one
            entry.deliveries = {n: replace(d, stamp=None) for n, d in entry.deliveries.items()}
            seen.access = None if entry.access is None else NOBODY
        return seen

    def _note(self, ref: Ref, entry: Entry, seen: Seen) -> None:
        entry.version = seen.version
        self._note_access(entry, seen.access, listed=ref.tells_access)
        if self._job.replays:  # a stored copy tells nothing more of the source's document
            return
        entry.closed = False
        if entry.content != seen.content:
            entry.changes += entry.content is not None
            entry.changed = time.time()
        entry.content, entry.size, entry.type = seen.content, seen.size, seen.type
        entry.container, entry.hub = seen.container, bool(seen.children)

    def _note_access(self, entry: Entry, access: Tokens | None, *, listed: bool) -> None:
        self._rules.note(access)
        entry.access_listed = listed
        entry.stored_access = access if self._job.replays else None
        if self._job.replays not in entry.deliveries:  # or the source's own is on record
            entry.access = access

    def _given(self, entry: Entry) -> Tokens | None:
        return entry.stored_access if self._job.replays else entry.access

    def _access(self, entry: Entry) -> Tokens:
        return self._policy.effective(self._given(entry))

    def _current(
        self, route: Route, old: Delivery, entry: Entry, version: str | None, ref: Ref
    ) -> bool:
        if version is None or version != entry.version or entry.gone:
            return False
        listed = ref.tells_access
        return listed == entry.access_listed and old.stamp == route.stamp(version, listed)

    def _restricting(self, route: Route, old: Delivery, entry: Entry, current: bool) -> Change:
        return changes.restricting(
            old, self._access(entry), current=current, in_place=route.in_place
        )


def _text(access: Tokens | None) -> str:
    return "" if access is None else "\0".join(("", *access, ""))


@lru_cache(64)
def _digest(access_version: str | None) -> str | None:
    return None if access_version is None else xxh3_64_hexdigest(ascii(access_version).encode())


def remembered(entry: Entry) -> Ref:
    """A ref by which to ask the source about a document that no listing has just named."""
    access = entry.access if entry.access_listed else None
    id: Any = int(entry.id) if entry.numeric else unescape(entry.id)
    return Ref(id, access=access, hub=entry.hub)


def narrowing(access: Tokens, route: Route, old: Delivery, ref: Ref) -> Change:
    """Take readers from the records until a fetch shows that they are current."""
    if old is NOTHING:
        return Change(None)
    old = replace(old, stamp=None)
    return changes.restricting(old, access, current=False, in_place=route.in_place)


closing = partial(narrowing, NOBODY)


def deleting(route: Route, old: Delivery, ref: Ref) -> Change:
    return changes.removing(old)
